"""Progress of long work, on standard error."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator

from liftgate.core.workers import Item

_SECONDS_BETWEEN_LINES = 5.0


def track(
    items: Iterable[Item],
    doing: str,
    total: int | None = None,
    size: Callable[[Item], int] = lambda _: 1,
) -> Iterator[Item]:
    """Yield `items`, printing a line every few seconds. Quick work prints nothing.

    Lines rather than a bar, because stages run under DVC and Prefect, which keep logs.
    """
    last_line, done = time.monotonic(), 0
    for item in items:
        done += size(item)
        yield item
        if time.monotonic() - last_line >= _SECONDS_BETWEEN_LINES:
            print(f"{doing}: {done:,}" + (f" of {total:,}" if total else ""), file=sys.stderr)
            last_line = time.monotonic()
