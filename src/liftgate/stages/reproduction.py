"""One run of dvc.yaml, which starts before Prefect is ready to follow it."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from typing import NoReturn

from liftgate.core.errors import ShownError, ShownTransientError
from liftgate.core.storage import locked
from liftgate.core.tether import tethered
from liftgate.project.folder import Project

_current: ContextVar["Reproduction | None"] = ContextVar("reproduction", default=None)


class Reproduction:
    """The stages run ahead in another process, but `promote` waits until it is asked for.

    So nothing is promoted without a flow run to record it and to send its notice.
    """

    def __init__(self, project: Project, lock: int) -> None:
        self.project, self._lock, self._running = project, lock, ExitStack()
        self._has_decided = False
        self._start("")

    def stages(self) -> list[str]:
        """In order. Raises if params.yaml or dvc.yaml cannot be run."""
        if self._has_failed:
            self._start("")
        return list(json.loads(self._answer("prepare")))

    def finish(self, stage: str) -> None:
        """Wait for the next stage. If it failed, calling again runs it again."""
        if self._has_failed:
            self._start(stage)
            self._answer(stage)
        if stage == "promote":
            assert self._process.stdin is not None
            with suppress(BrokenPipeError):
                os.write(self._process.stdin.fileno(), b"\n")
        self._answer(stage)
        self._has_decided |= stage == "promote"

    def close(self) -> None:
        self._running.close()

    def _start(self, first: str) -> None:
        self._has_failed = False
        self._process = self._running.enter_context(
            tethered(
                "liftgate.stages.reproducer", first, cwd=self.project.root, pass_fds=[self._lock]
            )
        )

    def _answer(self, stage: str) -> str:
        assert self._process.stdout is not None
        answer: str = self._process.stdout.readline().strip()
        if answer in ("failed", ""):
            self._has_failed = True
            self.close()
            self._raise_failure(stage, was_killed=not answer)
        return answer

    def _raise_failure(self, stage: str, *, was_killed: bool) -> NoReturn:
        from liftgate.stages.decision import announce_failure, read_decision

        decision = read_decision(self.project)
        if decision and decision["status"] == "failed":
            raise (ShownTransientError if decision["retry"] else ShownError)(decision["reason"])
        reason = f"DVC could not finish the stage {stage}; its message is in the run's output."
        if was_killed:
            reason = f"The stage {stage} was killed, perhaps for want of memory."
            print(f"Error: {reason}", file=sys.stderr)
        # A stage of the user's own that follows the gate must not hide the gate's decision.
        if not self._has_decided:
            announce_failure(self.project, stage, reason, retry=True)
        raise ShownTransientError(reason)


@contextmanager
def reproducing(project: Project) -> Iterator[Reproduction]:
    """Start a run when the last one has ended, or join the one that the caller has started."""
    if started := _current.get():
        yield started
        return
    with locked(project.local / "run.lock", "another run") as lock:
        reproduction = Reproduction(project, lock)
        token = _current.set(reproduction)
        try:
            yield reproduction
        finally:
            _current.reset(token)
            reproduction.close()
