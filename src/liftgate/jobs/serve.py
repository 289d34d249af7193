"""The service on a project: its champion, its params.yaml and its decision log."""

import os
import sys
from contextlib import closing
from functools import partial

from liftgate.decision.columns import refuse_clashes
from liftgate.jobs.score import deployment
from liftgate.project.config import load_config
from liftgate.project.copies import stamp
from liftgate.project.folder import Project
from liftgate.project.registry import open_registry
from liftgate.project.sent import decision_log, ship_decisions
from liftgate.serving.app import Service, listen, run
from liftgate.serving.decider import Decider
from liftgate.serving.log import DecisionLog
from liftgate.serving.settings import TOKEN_VARIABLE, Period


def serve(project: Project, host: str, port: int, explore: float, period: Period) -> None:
    token = os.environ.get(TOKEN_VARIABLE, "").strip() or None
    with listen(host, port, token) as listener:
        champion = ChampionWatcher(project, explore, period)
        # Refuses to start with no policy in use.
        champion.registry.version()
        decider = champion.decider()
        with closing(DecisionLog.open(decision_log(project))) as log:
            service = Service(
                decider, log, champion.decider, partial(ship_decisions, project), token
            )
            name = f"[{host}]" if ":" in host else host
            address = f"http://{name}:{listener.getsockname()[1]}"
            print(f"Serving {decider} on {address}", file=sys.stderr)
            run(service.app(), listener)


class ChampionWatcher:
    """Loads a policy again only when the champion or params.yaml has changed."""

    def __init__(self, project: Project, explore: float, period: Period) -> None:
        self._project, self._explore, self._period = project, explore, period
        self.registry, self._params = open_registry(project), stamp(project.params)
        self._loaded: tuple[object, Decider] | None = None

    def decider(self) -> Decider:
        params = stamp(self._project.params)
        if params != self._params:
            self.registry, self._params = open_registry(self._project), params
        number = self.registry.history().champion
        if self._loaded is None or self._loaded[0] != (number, params):
            config = load_config(self._project.params)
            in_use = None if number is None else deployment(self.registry.version(number), config)
            if in_use is not None:
                # Refuses a share to explore that the limits cannot pay for.
                in_use.decide_each([], self._explore)
                # A request and its answer are logged as one row.
                logged = [*dict.fromkeys([*in_use.policy.columns, *config.data.features])]
                refuse_clashes(in_use.policy, logged, self._explore > 0)
            context = list((config.extra_columns | config.data.extra_columns).context)
            made = Decider(in_use, config.data, context, self._explore, self._period)
            self._loaded = (number, params), made
        return self._loaded[1]
