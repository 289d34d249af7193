"""A log's rows in partitions, each of which holds all rows of its people or clusters.

A log that is small, or compresses well, has one partition, which stays in memory. The partitions
of any other are scratch files. Their number follows from the data alone, never from the machine.
"""

import pickle
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Protocol

import numpy as np

from liftgate.compression.cell_table import CellTable
from liftgate.compression.memory import bytes_per_cell
from liftgate.core.arrays import Hashes, Integers, mix
from liftgate.core.progress import track
from liftgate.core.workers import Result, Threads

POSITION = "position"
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


def cells_in_memory(columns: int) -> int:
    """The most cells of so many columns that stay in one partition, or that a sample takes."""
    return max(int(_BYTES_IN_MEMORY / bytes_per_cell(columns)), _FEWEST_CELLS_IN_MEMORY)


def position_of(units: Hashes) -> Integers:
    return (mix(units ^ _SALT) >> np.uint64(64 - _POSITION_BITS)).astype(np.uint16)


def partition_of(positions: Integers, count: int) -> Integers:
    return (positions.astype(np.int64) * count >> _POSITION_BITS).astype(np.uint16)


class Tables(Protocol):
    def map(
        self, function: Callable[[int, CellTable], Result], *, changes: bool = False
    ) -> Iterator[Result]:
        """Its result for the number and table of each partition that has rows, in order. With
        `changes`, what it does to the table lasts."""
        ...

    def by_cluster(self) -> "Tables":
        """The same rows, with those of a cluster together instead of those of an id."""
        ...


@dataclass(frozen=True, eq=False)
class TableInMemory:
    table: CellTable

    def map(
        self, function: Callable[[int, CellTable], Result], *, changes: bool = False
    ) -> Iterator[Result]:
        yield function(0, self.table)

    def by_cluster(self) -> Tables:
        return self


@dataclass(frozen=True, eq=False)
class TablesOnDisk:
    """`folder` is private to this process and short-lived, which makes pickles safe there."""

    folder: Path
    count: int

    def add(self, table: CellTable) -> None:
        """Append each row to the partition that its position gives."""
        partition = partition_of(table.keys.pop(POSITION), self.count)
        order = partition.argsort(kind="stable")
        for number, (start, stop) in enumerate(pairwise([0, *np.bincount(partition).cumsum()])):
            if stop > start:
                self._write(number, table.subset(order[start:stop]), "ab")

    def map(
        self, function: Callable[[int, CellTable], Result], *, changes: bool = False
    ) -> Iterator[Result]:
        numbers = self._numbers()
        results = PARTITION_THREADS.map(partial(self._apply, function, changes), numbers)
        return track(results, "Partitions prepared", len(numbers))

    def by_cluster(self) -> Tables:
        regrouped = TablesOnDisk(self.folder / "by cluster", self.count)
        regrouped.folder.mkdir()
        for number in self._numbers():
            table = self._read(number)
            table.keys[POSITION] = position_of(table.keys["unit"])
            regrouped.add(table)
            self._path(number).unlink()
        return regrouped

    def _apply(
        self, function: Callable[[int, CellTable], Result], changes: bool, number: int
    ) -> Result:
        result = function(number, table := self._read(number))
        if changes:
            self._path(number).unlink()
            if len(table):
                self._write(number, table, "wb")
        return result

    def _numbers(self) -> list[int]:
        return [number for number in range(self.count) if self._path(number).exists()]

    def _path(self, number: int) -> Path:
        return self.folder / str(number)

    def _write(self, number: int, table: CellTable, mode: str) -> None:
        with self._path(number).open(mode) as file:
            pickle.dump(table, file, pickle.HIGHEST_PROTOCOL)

    def _read(self, number: int) -> CellTable:
        pieces = []
        with self._path(number).open("rb") as file:
            while file.peek(1):
                pieces.append(pickle.load(file))
        return CellTable.join(pieces)
