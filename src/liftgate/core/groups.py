"""Finding equal rows among parallel arrays."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from liftgate.core.arrays import Flags, Floats, Hashes, Integers, hash_columns, mix
from liftgate.core.workers import Result, Threads

# Rows per step of a chain of array operations, so that it stays in the processor's cache.
_BLOCK = 1 << 15
# With at most this many possible combinations, a combination's number can index an array.
_MOST_SLOTS = 1 << 23
_PROBED_ROWS = 1 << 15
# Below this many blocks, threads cost more than they save. More threads only wait for each other.
_FEWEST_THREADED_BLOCKS, _MOST_THREADS = 16, 8


def blocks(rows: int | slice, size: int = _BLOCK) -> Iterator[slice]:
    """Consecutive slices of at most `size` rows that cover so many rows, or a slice of them."""
    first, stop = (rows.start or 0, rows.stop) if isinstance(rows, slice) else (0, rows)
    return (slice(start, min(start + size, stop)) for start in range(first, stop, size))


def map_blocks(
    function: Callable[[slice], Result], rows: int, size: int = _BLOCK
) -> Iterator[Result]:
    """Its result for each of `blocks`, in order, on all cores."""
    if rows < _FEWEST_THREADED_BLOCKS * size:
        return map(function, blocks(rows, size))
    return Threads(_MOST_THREADS).map(function, blocks(rows, size))


def by_blocks(
    function: Callable[[slice], NDArray[Any]], rows: int, size: int = _BLOCK
) -> NDArray[Any]:
    """The rows that `function` gives for each block, as one array."""
    if rows <= size:
        return function(slice(0, rows))
    whole = None
    for block, part in zip(blocks(rows, size), map_blocks(function, rows, size), strict=True):
        whole = np.empty_like(part, shape=(rows, *part.shape[1:])) if whole is None else whole
        whole[block] = part
    assert whole is not None
    return whole


def take_rows(array: NDArray[Any], places: Integers) -> NDArray[Any]:
    """`take`, on all cores."""
    array = np.ascontiguousarray(array)
    taken = np.empty((len(places), *array.shape[1:]), array.dtype)

    def fill(block: slice) -> None:
        # Any mode but the default writes without a buffer.
        array.take(places[block], axis=0, out=taken[block], mode="wrap")

    list(map_blocks(fill, len(places), 4 * _BLOCK))
    return taken


def cross_sums(
    row: Integers, column: Integers, values: Floats | None, shape: tuple[int, ...]
) -> Floats:
    """The table of sums of `values` by `row` and `column`; of counts, without values."""
    sums = np.zeros(shape[0] * shape[1])
    for part in blocks(len(row), max(2 * _BLOCK, len(sums))):
        slot = np.multiply(row[part], shape[1], dtype=np.intp)
        slot += column[part]
        sums += np.bincount(slot, None if values is None else values[part], len(sums))
    return sums.reshape(shape)


def members(group: Integers, groups: int) -> Integers:
    """The last row of each group, or 0 for an empty one."""
    member = np.zeros(groups, dtype=np.intp)
    for block in blocks(len(group)):
        member[group[block]] = np.arange(block.start, block.stop)
    return member


def hash_rows(columns: Sequence[NDArray[Any]], rows: int) -> Hashes:
    """`hash_columns`, block by block, which is several times as fast on millions of rows."""
    return by_blocks(
        lambda block: hash_columns((c[block] for c in columns), block.stop - block.start), rows
    )


def sorted_runs(hashes: Hashes) -> tuple[Integers, Flags]:
    """The rows in the order of their hashes, equal ones as they came; and where each begins."""
    # Sorting values is three times as fast as sorting positions, so the low bits carry the row.
    low = np.uint64((1 << len(hashes).bit_length()) - 1)
    packed = hashes & ~low
    for block in blocks(len(hashes)):
        packed[block] |= np.arange(block.start, block.stop, dtype=np.uint64)
    packed.sort()
    packed &= low
    order = packed.view(np.int64)
    ordered = take_rows(hashes, order)
    if (ordered[1:] < ordered[:-1]).any():
        # A few differ in those bits alone. A stable sort is quick on what is nearly in order.
        again = ordered.argsort(kind="stable")
        order, ordered = order.take(again), ordered.take(again)
    begins = np.ones(len(hashes), dtype=bool)
    begins[1:] = ordered[1:] != ordered[:-1]
    return order, begins


def distinct(hashes: Hashes) -> tuple[Integers, Integers]:
    """The first row with each distinct hash, in the order of hashes, and the group of each row."""
    return groups_of_runs(*sorted_runs(hashes))


def groups_of_runs(order: Integers, begins: Flags) -> tuple[Integers, Integers]:
    group = np.empty(len(order), dtype=np.intp)
    group[order] = np.cumsum(begins, dtype=np.uint32 if len(order) < 2**32 else np.intp) - 1
    return order if begins.all() else order[begins], group


@dataclass(frozen=True, eq=False)
class Grid:
    """All combinations of some columns' values, each of which has a number: its slot."""

    columns: Sequence[NDArray[Any]]
    # By the place of each column that holds few whole numbers: those from 0, and a bound on them.
    digits: dict[int, tuple[Integers, int]]
    slots: int

    @classmethod
    def of(cls, columns: Sequence[NDArray[Any]]) -> "Grid":
        digits, slots = {}, 1
        for place, column in enumerate(columns):
            if (coded := _small_codes(column)) and slots * coded[1] < 2**63:
                digits[place] = coded
                slots *= coded[1]
        return cls(columns, digits, slots)

    @property
    def is_small(self) -> bool:
        """Whether the slots tell all rows apart, and can index an array."""
        return len(self.digits) == len(self.columns) and self.slots <= _MOST_SLOTS

    def numbers(self, rows: int) -> Integers:
        number = np.empty(rows, dtype=np.int64)
        for block in blocks(rows):
            slot = np.zeros(block.stop - block.start, np.int32 if self.is_small else np.int64)
            for codes, size in self.digits.values():
                slot *= size
                slot += codes[block]
            number[block] = slot
        return number

    def values(self, slots: Integers) -> list[NDArray[Any]]:
        """Each column's value in these slots of a small grid."""
        found, left = [], slots.astype(np.int32)
        for place, (codes, size) in reversed(self.digits.items()):
            column, higher = self.columns[place], left // size
            lowest = column[:1] - codes[:1] if column.dtype.kind == "f" else 0
            found.append((left - higher * size + lowest).astype(column.dtype))
            left = higher
        return found[::-1]

    def groups(self, rows: int) -> tuple[Integers, int] | None:
        """As `group_rows`."""
        if not self.is_small and rows > _PROBED_ROWS:
            drawn = mix(np.arange(_PROBED_ROWS, dtype=np.uint64)) % np.uint64(rows)
            sample = np.sort(pd.unique(drawn))
            hashes = hash_rows([column[sample] for column in self.columns], len(sample))
            if len(pd.unique(hashes)) > 0.999 * len(sample):
                return None
        number = self.numbers(rows)
        if not self.is_small or self.slots > 16 * rows:
            others = [c for place, c in enumerate(self.columns) if place not in self.digits]
            group, found = pd.factorize(hash_rows([number, *others], rows) if others else number)
            return group, len(found)
        taken = np.zeros(self.slots, dtype=bool)
        taken[number] = True
        rank = np.cumsum(taken, dtype=np.int32)
        for block in blocks(rows):
            number[block] = rank.take(number[block]) - 1
        return number, int(rank[-1])


def group_rows(columns: Sequence[NDArray[Any]], rows: int) -> tuple[Integers, int] | None:
    """The group of each row, which equal rows share, and the number of groups.

    None where a sample shows that hardly any two rows are equal, as with continuous features.
    """
    return Grid.of(columns).groups(rows)


def _small_codes(column: NDArray[Any]) -> tuple[Integers, int] | None:
    """The column as whole numbers from 0, and a bound on them, where its values allow that."""
    if column.dtype == np.uint64:
        return None
    if column.dtype.kind != "f":
        return column, int(column.max(initial=0)) + 1
    if not len(column) or (column[:64] != np.floor(column[:64])).any():
        return None
    low, high = column.min(), column.max()
    if not -(2**14) < low <= high < 2**14:
        return None
    whole = column.astype(np.int16)
    return (whole - np.int16(low), int(high - low) + 1) if (whole == column).all() else None
