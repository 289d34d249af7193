"""Dealing more cells than memory holds into random shards, by way of piles on disk."""

import math
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from liftgate.experiment.cells import Cells

_CELLS_PER_SHARD = 1 << 19
# Each part adds a file to every pile, so a larger log is dealt in several rounds.
_MOST_PILES = 256


def dealt(
    parts: Iterable[Cells], expected: float, folder: Path, random: np.random.Generator
) -> Iterator[Cells]:
    """About `expected` cells in shards, each of which is a fair sample however they were sorted."""
    count = int(np.clip(math.ceil(expected / _CELLS_PER_SHARD), 1, _MOST_PILES))
    piles: list[list[Path]] = [[] for _ in range(count)]
    sizes = np.zeros(count, dtype=np.int64)
    with TemporaryDirectory(prefix="piles-", dir=folder) as scratch:
        for number, cells in enumerate(parts):
            drawn = random.integers(count, size=len(cells), dtype=np.uint8)
            order, more = drawn.argsort(kind="stable"), np.bincount(drawn, minlength=count)
            sizes += more
            for pile, (start, stop) in enumerate(pairwise([0, *np.cumsum(more)])):
                if stop > start:
                    piles[pile].append(Path(scratch, f"{pile}-{number}.npz"))
                    cells.take(order[start:stop]).save(piles[pile][-1])
        for paths, size in zip(piles, sizes.tolist(), strict=True):
            if size > 2 * _CELLS_PER_SHARD:
                yield from dealt(_picked_up(paths, _CELLS_PER_SHARD), size, folder, random)
            else:
                yield from _picked_up(paths, size)


def _picked_up(paths: list[Path], fewest: int) -> Iterator[Cells]:
    """The files' cells, at least so many at a time. The files are removed."""
    held: list[Cells] = []
    for path in paths:
        held.append(Cells.load(path))
        path.unlink()
        if path == paths[-1] or sum(map(len, held)) >= fewest:
            yield Cells.join(held)
            held = []
