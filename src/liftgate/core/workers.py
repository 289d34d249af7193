"""Where independent pieces of work run."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Protocol, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_ONE_CORE = ContextVar("one_core", default=False)


class Workers(Protocol):
    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Results in the order of `items`. `function` is pure, and may run in another process."""
        ...


@dataclass(frozen=True)
class Threads:
    """For work that spends its time in NumPy and Arrow, which release the interpreter's lock."""

    most: int

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        if self.most == 1 or (count := min(self.most, usable_cores())) == 1:
            yield from map(function, items)
            return
        with ThreadPoolExecutor(count) as pool:
            alone: Callable[[Item], Result] = partial(on_one_core, function)
            yield from in_order(lambda item: pool.submit(alone, item), items, count + 1)


THIS_PROCESS = Threads(1)


def in_order(
    submit: Callable[[Item], Any],
    items: Iterable[Item],
    in_flight: int,
    result: Callable[[Any], Any] = Future.result,
) -> Generator[Any, None, None]:
    """The results of the futures that `submit` makes, with few of them pending at a time."""
    pending: deque[Any] = deque()
    try:
        for item in items:
            pending.append(submit(item))
            if len(pending) >= in_flight:
                yield result(pending.popleft())
        while pending:
            yield result(pending.popleft())
    finally:
        for future in pending:
            future.cancel()


def on_one_core(function: Callable[[Item], Result], item: Item) -> Result:
    """One of many pieces of work that run side by side, which therefore starts no threads."""
    token = _ONE_CORE.set(True)
    try:
        return function(item)
    finally:
        _ONE_CORE.reset(token)


def usable_cores() -> int:
    return 1 if _ONE_CORE.get() else _cores_of_process()


@cache
def _cores_of_process() -> int:
    """Within a container's CPU limit, which joblib reads, and OMP_NUM_THREADS, which Arrow does."""
    import joblib
    import pyarrow

    return int(min(joblib.cpu_count(), pyarrow.cpu_count()))
