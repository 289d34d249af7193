"""The work that the service repeats beside its requests, and what is going wrong."""

import asyncio
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass

from liftgate.core.errors import public_message
from liftgate.core.workers import Result

_MOST_SECONDS_BEFORE_RETRY = 10


class Problems(dict[str, str]):
    """By the name of each job that is failing, the reason. Each reason is printed once."""

    def note(self, name: str, reason: str) -> None:
        if self.get(name) != reason:
            print(f"Trouble with {name}: {reason}", file=sys.stderr)
        self[name] = reason


def in_background(work: Callable[[], Result]) -> "Future[Result]":
    """In a thread that the process does not wait for, since a store may never answer."""
    future: Future[Result] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


@dataclass(frozen=True)
class Chore:
    name: str
    work: Callable[[], None]
    # In seconds: the pause after each time, and how long it may take before that is a problem.
    every: float
    deadline: float
    # Whether it is done once more when the service stops.
    at_exit: bool = False

    async def repeat(self, problems: Problems) -> None:
        while True:
            await self.attempt(problems)
            has_failed = self.name in problems
            await asyncio.sleep(
                min(self.every, _MOST_SECONDS_BEFORE_RETRY) if has_failed else self.every
            )

    async def attempt(self, problems: Problems) -> None:
        late = f"There is no answer after {self.deadline:g} seconds."
        alarm = asyncio.get_running_loop().call_later(self.deadline, problems.note, self.name, late)
        try:
            await asyncio.wrap_future(in_background(self.work))
            problems.pop(self.name, None)
        except Exception as error:
            problems.note(self.name, public_message(error))
        finally:
            alarm.cancel()
