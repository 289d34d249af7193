"""A log's rows in partitions, each of which holds all rows of its people or clusters.

A log that is small, or compresses well, has one partition, which stays in memory. The partitions
of any other are scratch files. Their number follows from the data alone, never from the machine.
"""

import pickle
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from liftgate.compression.cell_table import CellTable
from liftgate.compression.memory import bytes_per_cell
from liftgate.core.arrays import Hashes, Integers, mix
from liftgate.core.progress import track
from liftgate.core.workers import Result, Threads
from liftgate.schema.roles import ExtraColumns

# What the cells that are held together may take, with room to train on them.
_BYTES_IN_MEMORY = 1e9
# Fewer cells would be too small a sample to train on, however wide they are.
_FEWEST_CELLS_IN_MEMORY = 500_000
PARTITIONS_IN_MEMORY = 8
# Each thread holds a partition.
PARTITION_THREADS = Threads(4)
# Any number but the hash of a seed, so that partitions have nothing to do with buckets.
_SALT = np.uint64(0x5A3D1F7E9B2C4867)
_POSITION_BITS = 16


def cells_in_memory(features: int, extra_columns: ExtraColumns) -> int:
    """The most cells that stay in one partition, or that a sample takes."""
    fitting = int(_BYTES_IN_MEMORY / bytes_per_cell(features, extra_columns))
    return max(fitting, _FEWEST_CELLS_IN_MEMORY)


def position_of(units: Hashes) -> Integers:
    return (mix(units ^ _SALT) >> np.uint64(64 - _POSITION_BITS)).astype(np.uint16)


@dataclass(frozen=True, eq=False)
class TableInMemory:
    table: CellTable

    def map(self, function: Callable[[CellTable], Result], changes: bool = False) -> list[Result]:
        return [function(self.table)]

    def by_cluster(self) -> "TableInMemory":
        return self


@dataclass(frozen=True, eq=False)
class TablesOnDisk:
    """`folder` is private to this process and short-lived, which makes pickles safe there."""

    folder: Path
    count: int

    @classmethod
    def of(cls, tables: Iterable[CellTable], folder: Path, count: int) -> "TablesOnDisk":
        """Each row goes to the partition that its "position" gives."""
        folder.mkdir(exist_ok=True)
        for table in tables:
            position = table.columns.pop("position").astype(np.int64)
            partition = (position * count >> _POSITION_BITS).astype(np.uint16)
            order = partition.argsort(kind="stable")
            for number, (start, stop) in enumerate(pairwise([0, *np.bincount(partition).cumsum()])):
                _append(table.subset(order[start:stop]), folder / str(number))
        return cls(folder, count)

    def map(self, function: Callable[[CellTable], Result], changes: bool = False) -> list[Result]:
        """Its result for each partition that has rows. With `changes`, what it does lasts."""

        def apply(path: Path) -> Result:
            result = function(table := _read(path))
            if changes:
                path.unlink()
                _append(table, path)
            return result

        paths = self._paths()
        return list(track(PARTITION_THREADS.map(apply, paths), "Partitions prepared", len(paths)))

    def by_cluster(self) -> "TablesOnDisk":
        """The same rows, with those of a cluster together instead of those of an id."""

        def moved() -> Iterator[CellTable]:
            for path in self._paths():
                table = _read(path)
                table["position"] = position_of(table["unit"])
                path.unlink()
                yield table

        return self.of(moved(), self.folder / "by cluster", self.count)

    def _paths(self) -> list[Path]:
        return [path for n in range(self.count) if (path := self.folder / str(n)).exists()]


Tables = TableInMemory | TablesOnDisk


def _append(table: CellTable, path: Path) -> None:
    if len(table):
        with path.open("ab") as file:
            pickle.dump(table, file, pickle.HIGHEST_PROTOCOL)


def _read(path: Path) -> CellTable:
    pieces = []
    with path.open("rb") as file:
        while file.peek(1):
            pieces.append(pickle.load(file))
    table = CellTable.join(pieces)
    table.partition = int(path.name)
    return table
