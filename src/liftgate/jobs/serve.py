"""The service on a project: what is in use there, its params.yaml and its decision log."""

import os
import sys
import time
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial

from liftgate.core.errors import TransientError
from liftgate.decision import Explore
from liftgate.decision.columns import refuse_clashes
from liftgate.decision.contacts import Contacts
from liftgate.jobs.score import in_use, mailings_since
from liftgate.project.config import Config, load_config
from liftgate.project.copies import stamp
from liftgate.project.folder import Project
from liftgate.project.following import RegistryFollower
from liftgate.project.sent import decision_log, ship_decisions
from liftgate.serving.app import Service, listen, run
from liftgate.serving.chores import Chore, in_background
from liftgate.serving.decider import Decider
from liftgate.serving.log import DecisionLog
from liftgate.serving.settings import TOKEN_VARIABLE, QuotaPeriod
from liftgate.sources.times import microseconds

_SECONDS_TO_START = 120
# Each shipment is a file in the ledger.
_SECONDS_BETWEEN_SHIPMENTS = 900
_NOT_READ = None, None, 0.0


def serve(project: Project, host: str, port: int, explore: Explore, period: QuotaPeriod) -> None:
    token = os.environ.get(TOKEN_VARIABLE, "").strip() or None
    with listen(host, port, token) as listener:
        try:
            starting = in_background(partial(ChampionWatcher, project, explore, period))
            watcher = starting.result(_SECONDS_TO_START)
        except TimeoutError:
            raise TransientError("The registry did not answer, so nothing is served.") from None
        ship = partial(ship_decisions, project)
        chores = [
            Chore("following the champion", watcher.look, every=1, deadline=5),
            Chore("reading recent contacts", watcher.read_contacts, every=5, deadline=300),
            Chore("shipping decisions", ship, _SECONDS_BETWEEN_SHIPMENTS, 300, at_exit=True),
        ]
        with closing(DecisionLog.open(decision_log(project))) as log:
            name = f"[{host}]" if ":" in host else host
            address = f"http://{name}:{listener.getsockname()[1]}"
            print(
                f"Serving {watcher.decider} on {address}",
                *watcher.decider.remarks,
                sep="\n",
                file=sys.stderr,
            )
            run(Service(lambda: watcher.decider, log, chores, token).app(), listener)


class ChampionWatcher:
    """Keeps `decider` up with the registry and params.yaml. A fault leaves it as it is."""

    decider: Decider

    def __init__(self, project: Project, explore: Explore, period: QuotaPeriod) -> None:
        self._project, self._explore, self._period = project, explore, period
        self._follower, self._contacts = RegistryFollower(project), Contacts.among([])
        # The cooldown for which contacts were last read, the lists sent until then, and the time.
        self._contacts_read: tuple[timedelta | None, object, float] = _NOT_READ
        self._params, self._config = stamp(project.params), load_config(project.params)
        self._history = self._follower.history(self._config.registry.url)
        self.decider = self._load(self._config)

    def look(self) -> None:
        """Load a policy again if the history or params.yaml has changed."""
        before, fault = self.decider, None
        try:
            if (params := stamp(self._project.params)) != self._params:
                self._follow(load_config(self._project.params))
                self._params = params
        except Exception as error:
            # A mistake in params.yaml must not hold up a withdrawal.
            fault = error
        try:
            self._follow(self._config)
        except Exception:
            if any(map(self._follower.latest.was_removed, self.decider.versions)):
                self.decider = replace(self.decider, deployment=None)
            raise
        finally:
            if str(self.decider) != str(before):
                print(f"Serving {self.decider}.", *self.decider.remarks, sep="\n", file=sys.stderr)
        if fault:
            raise fault

    def _follow(self, config: Config) -> None:
        history = self._follower.history(config.registry.url)
        if config is not self._config or history != self._history:
            self.decider, self._config, self._history = self._load(config), config, history

    def _load(self, config: Config) -> Decider:
        deployment = in_use(self._follower.registry, config, self._explore)
        # The registry may have vanished meanwhile, which looks like a rollback.
        self._follower.history(config.registry.url)
        for side in deployment.sides if deployment else ():
            # Refuses a share to explore that the limits cannot pay for.
            side.decide_each([], self._explore)
            # A request and its answer are logged as one row.
            logged = [*dict.fromkeys([*side.policy.columns, *config.data.features])]
            refuse_clashes(side.policy, logged, bool(self._explore))
        if config.policy.cooldown_span != self._contacts_read[0]:
            self.read_contacts(config)
        context = list(config.context)
        return Decider(
            deployment, config.data, context, self._explore, self._period, lambda: self._contacts
        )

    def read_contacts(self, config: Config | None = None) -> None:
        """For the cooldown: when a list comes or goes, and as often as other services ship."""
        config = config or self._config
        if (span := config.policy.cooldown_span) is None:
            self._contacts_read = _NOT_READ
            return
        # A list counts once it is in the index, which is written after its rows.
        sent = self._follower.registry.store.under("records/sent")
        lists = [sent.under(folder).sizes() for folder in ("index/lists", "retracted")]
        *read_for, when = self._contacts_read
        if read_for != [span, lists] or time.monotonic() > when + _SECONDS_BETWEEN_SHIPMENTS:
            since = microseconds(datetime.now(UTC) - span)
            self._contacts = Contacts.among(mailings_since(self._project, config, since))
            self._contacts_read = span, lists, time.monotonic()
