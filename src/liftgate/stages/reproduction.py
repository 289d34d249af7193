"""One run of dvc.yaml, stage by stage, for a flow's tasks to call."""

import json
import logging
import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import date
from graphlib import TopologicalSorter
from itertools import takewhile
from typing import NoReturn

from dvc.exceptions import DvcException
from dvc.repo import Repo
from ruamel.yaml import YAML

from liftgate.core.errors import LiftgateError, SettingsError, ShownError, ShownTransientError
from liftgate.core.storage import locked, read_params
from liftgate.project.folder import Project
from liftgate.stages.decision import announce_failure, forget_decision, read_decision
from liftgate.stages.running import as_stage

_current: ContextVar["Reproduction | None"] = ContextVar("reproduction", default=None)


class Reproduction:
    """DVC decides what is stale and runs each stage's command, as in `dvc repro`."""

    def __init__(self, project: Project, thread: ThreadPoolExecutor) -> None:
        # DVC ignores Ctrl+C while it waits for a command in the main thread.
        self._project, self._thread = project, thread
        # By name, as DVC finds them from any folder.
        self._targets: dict[str, str] = {}
        self._started: dict[str, Future[None]] = {}
        self._has_decided, self._environment = False, _environment()

    def stages(self) -> list[str]:
        """In order. Raises if params.yaml or dvc.yaml cannot be run."""
        if not self._targets:
            with as_stage(self._project, "prepare"):
                forget_decision(self._project)
                _check_params(self._project)
                self._targets = _stages_in_order(self._project)
        return list(self._targets)

    def start_ahead(self) -> None:
        """Work while Prefect starts. `promote` waits, so that a flow run records each decision."""
        # The flow meets the same error, and reports it.
        with suppress(LiftgateError, OSError):
            previous = None
            for stage in takewhile(lambda name: name != "promote", self.stages()):
                previous = self._thread.submit(self._reproduce, stage, previous)
                self._started[stage] = previous

    def finish(self, stage: str) -> None:
        """Run a stage, or wait for it if it has started. After a failure it can be called again."""
        running = self._started.pop(stage, None) or self._thread.submit(self._reproduce, stage)
        try:
            running.result()
        except DvcException as error:
            self._started.clear()
            self._raise_failure(stage, error)
        self._has_decided |= stage == "promote"

    def _reproduce(self, stage: str, previous: Future[None] | None = None) -> None:
        if previous is not None:
            previous.result()
        print(f"[{self.stages().index(stage) + 1}/{len(self._targets)}] {stage}", file=sys.stderr)
        with Repo(str(self._project.root)) as repository:
            repository.reproduce(self._targets[stage], single_item=True, run_env=self._environment)

    def _raise_failure(self, stage: str, error: DvcException) -> NoReturn:
        decision = read_decision(self._project)
        if decision and decision["status"] == "failed":
            raise (ShownTransientError if decision["retry"] else ShownError)(decision["reason"])
        print(f"Error: {_with_causes(error)}", file=sys.stderr)
        reason = (
            f"DVC could not finish the stage {stage}; its message is in the run's output. "
            "A stage that was killed may have run out of memory."
        )
        # A stage of the user's own that follows the gate must not hide the gate's decision.
        if not self._has_decided:
            announce_failure(self._project, stage, reason, retry=True)
        raise ShownTransientError(reason)


@contextmanager
def reproducing(project: Project) -> Iterator[Reproduction]:
    """Start a run when the last one has ended, or join the one that the caller has started."""
    if started := _current.get():
        yield started
        return
    logging.getLogger("dvc").setLevel(logging.WARNING)
    with locked(project.local / "run.lock", "another run"):
        thread = ThreadPoolExecutor(1)
        reproduction = Reproduction(project, thread)
        token = _current.set(reproduction)
        try:
            yield reproduction
        finally:
            _current.reset(token)
            thread.shutdown(cancel_futures=True)


def _check_params(project: Project) -> None:
    """DVC stops at a params.yaml that it cannot take, before any stage could say why."""
    read_params(project.params)
    for key, day in _dates(YAML(typ="safe").load(project.params)):
        raise SettingsError(
            f"params.yaml: {key}: DVC takes a date only in quotes, so write '{day}'."
        )


def _dates(content: object, key: str = "") -> Iterator[tuple[str, date]]:
    if isinstance(content, date):
        yield key, content
    elif isinstance(content, dict):
        for name, value in content.items():
            yield from _dates(name, key)
            yield from _dates(value, f"{key}.{name}".lstrip("."))
    elif isinstance(content, list):
        for value in content:
            yield from _dates(value, key)


def _stages_in_order(project: Project) -> dict[str, str]:
    """The stages of dvc.yaml, the user's own included, each after those that it needs."""

    def read() -> dict[str, str]:
        with Repo(str(project.root)) as repository:
            graph = repository.index.graph
            wanted = repository.stage.collect(str(project.root / "dvc.yaml"))
            order = TopologicalSorter({stage: graph.successors(stage) for stage in wanted})
            found = [stage for stage in order.static_order() if stage.cmd]
        targets = [f"{stage.path}:{stage.name}" for stage in found]
        own = f"{project.root / 'dvc.yaml'}:"
        return {target.removeprefix(own): target for target in targets}

    # DVC writes these two in place, so a crash or a full disk can cut them short. Without
    # dvc.lock, stages run again or come from the run cache, so no result is lost.
    holders, lock = project.root / ".dvc/tmp/rwlock", project.root / "dvc.lock"
    try:
        json.loads(holders.read_bytes())
    except (FileNotFoundError, ValueError):
        holders.unlink(missing_ok=True)
    with suppress(DvcException):
        return read()
    aside = project.local / "torn.dvc.lock"
    with suppress(FileNotFoundError):
        aside.unlink(missing_ok=True)
        shutil.move(lock, aside)
    try:
        return read()
    except DvcException as error:
        with suppress(FileNotFoundError):
            shutil.move(aside, lock)
        raise SettingsError(f"DVC cannot read this project: {_with_causes(error)}") from None


def _with_causes(error: BaseException) -> str:
    return f"{error}: {_with_causes(error.__cause__)}" if error.__cause__ else str(error)


def _environment() -> dict[str, str]:
    # DVC runs commands in the login shell, and a service account's is `nologin`.
    shell = shutil.which(os.environ.get("SHELL", "sh"))
    if not shell or subprocess.run([shell, "-c", "exit 0"], capture_output=True).returncode:
        os.environ["SHELL"] = "/bin/sh"
    # dvc.yaml calls `liftgate`, which must be this one even if its environment is not activated.
    folders = [sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)]
    return {"PATH": os.pathsep.join(folders)}
