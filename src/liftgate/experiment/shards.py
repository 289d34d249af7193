"""The cells that stay on disk, where a log has too many for memory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Generic, Self, TypeVar

from liftgate.core.progress import track
from liftgate.core.workers import THIS_PROCESS, Result, Threads, Workers
from liftgate.experiment.cells import Cells
from liftgate.experiment.contents import Contents

Whole = TypeVar("Whole", bound=Contents)
# Each holds a block of cells.
BLOCK_THREADS = Threads(4)


@dataclass(frozen=True, eq=False)
class Shard(Generic[Whole]):
    """A handle that is small enough to send to a worker, which reads the file itself."""

    path: Path | Cells
    # Exact for a whole log. For a subset it is estimated from the cells in memory, and may be 0.
    rows: int
    # The experiment that these cells belong to, without cells.
    header: Whole
    # What was done to that experiment's cells since, in order.
    changes: tuple[Callable[[Whole], Whole], ...] = ()

    @classmethod
    def beside(cls, whole: Whole, rows: dict[Path, int] | dict[Cells, int]) -> tuple[Self, ...]:
        no_cells = whole.cells.take(whole.cells.arm[:0])
        header = replace(whole, cells=no_cells, lost=None, new_rows=None, row_sample=None)
        return tuple(cls(path, people, header) for path, people in rows.items())

    def then(self, change: Callable[[Whole], Whole], share: float = 1.0) -> Self:
        """`share` is that of the people whom the change keeps."""
        return replace(self, rows=round(self.rows * share), changes=(*self.changes, change))

    def load(self) -> Whole:
        cells = self.path if isinstance(self.path, Cells) else Cells.load(self.path)
        part = replace(self.header, cells=cells)
        for change in self.changes:
            part = change(part)
        return part


def map_shards(
    function: Callable[[Whole], Result], shards: Sequence[Shard[Whole]], workers: Workers
) -> Iterator[Result]:
    """Its result for each shard, in order. Workers read the files themselves."""
    if shards:
        readers = BLOCK_THREADS if workers is THIS_PROCESS else workers
        results = readers.map(partial(_of_loaded, function), shards)
        yield from track(results, "Blocks on disk", len(shards))


def _of_loaded(function: Callable[[Whole], Result], shard: Shard[Whole]) -> Result:
    return function(shard.load())
