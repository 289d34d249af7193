"""The count, mean and centred sum of squares of each cell's outcomes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from liftgate.core.arrays import Floats, Hashes, Integers, sum_by
from liftgate.core.groups import blocks, groups_of_runs, members, sorted_runs

# Where the average group has fewer people than this, their count and total fit in so many bits.
_CROWD, _PACKED_BITS = 100, (17, 20)


@dataclass(frozen=True, eq=False)
class Moments:
    """Outcomes by cell. Without `count` and the squares, every cell is one person."""

    mean: Floats
    count: Floats | None = None
    squares: Floats | None = None
    # Cells × other outcomes, where there are any.
    other_means: Floats | None = None
    other_squares: Floats | None = None

    def columns(self) -> dict[str, NDArray[Any]]:
        return {name: column for name, column in vars(self).items() if column is not None}

    def take(self, which: NDArray[Any] | slice) -> "Moments":
        return Moments(**{name: column[which] for name, column in self.columns().items()})

    def counted(self) -> "Moments":
        """The same moments with nothing left implied."""
        if self.count is not None:
            return self
        cells, others = len(self.mean), self.other_means
        zeros = None if others is None else np.zeros(others.shape)
        return replace(self, count=np.ones(cells), squares=np.zeros(cells), other_squares=zeros)

    def filled(self) -> tuple[Floats, Floats, Floats]:
        """Count, mean and squares."""
        columns = self.counted().columns()
        return columns["count"], columns["mean"], columns["squares"]

    @staticmethod
    def join(parts: Sequence["Moments"]) -> "Moments":
        if any(part.count is not None for part in parts):
            parts = [part.counted() for part in parts]
        columns = [part.columns() for part in parts]
        return Moments(**{name: np.concatenate([c[name] for c in columns]) for name in columns[0]})

    def pooled(self, group: Integers, groups: int) -> tuple[Integers, "Moments"]:
        """The groups that have anybody, and their moments."""
        used, count, mean, squares = _pool_outcome(group, groups, self)
        if self.other_means is None:
            return used, Moments(mean, count, squares)
        spreads = self.other_squares
        others = [
            _pool_outcome(
                group,
                groups,
                Moments(means, self.count, None if spreads is None else spreads[:, place]),
            )[2:]
            for place, means in enumerate(self.other_means.T)
        ]
        other_means, other_squares = map(np.column_stack, zip(*others, strict=True))
        return used, Moments(mean, count, squares, other_means, other_squares)

    def pooled_by_hash(self, hashes: Hashes) -> tuple[Integers, "Moments"]:
        """A member and the moments of each group of equal hashes, in their order."""
        order, begins = sorted_runs(hashes)
        if begins.all():
            return order, self.take(order)
        member, group = groups_of_runs(order, begins)
        return member, self.pooled(group, len(member))[1]


def _pool_outcome(
    group: Integers, groups: int, cells: Moments
) -> tuple[Integers, Floats, Floats, Floats]:
    """The groups that have anybody, with their count, mean and squares."""
    if cells.count is None and _are_small_counts(cells.mean):
        used, people, totals, squares = _whole_sums(group, groups, cells.mean)
        mean = totals / people
        whole = np.rint(mean)
        # Around the nearest whole number, no digit is lost.
        around_whole = squares - whole * (2 * totals - people * whole)
        return used, people, mean, around_whole - (totals - people * whole) ** 2 / people
    count = np.bincount(group, cells.count, groups).astype(np.float64, copy=False)
    used, origin = np.flatnonzero(count > 0), cells.mean.take(members(group, groups))
    mean, squares = _pool(group, np.maximum(count, 1), cells, origin)
    return used, count[used], mean[used], squares[used]


def _pool(group: Integers, people: Floats, cells: Moments, origin: Floats) -> tuple[Floats, Floats]:
    """Each group's mean and squares. Distances from an `origin` within it keep their digits when
    the outcome is far from zero."""
    terms = np.empty(len(group))
    for block in blocks(len(group)):
        terms[block] = cells.mean[block] - origin.take(group[block])
    if cells.count is not None:
        terms *= cells.count
    mean = origin + sum_by(group, terms, len(people)) / people
    for block in blocks(len(group)):
        terms[block] = np.square(cells.mean[block] - mean.take(group[block]))
    if cells.count is not None and cells.squares is not None:
        terms *= cells.count
        terms += cells.squares
    return mean, sum_by(group, terms, len(people))


def _whole_sums(
    group: Integers, groups: int, values: Floats
) -> tuple[Integers, Floats, Floats, Floats]:
    """The groups that have anybody, and their sums of 1, `values` and their squares, all exact."""
    if len(group) < _CROWD * groups and values.min() >= 0:
        # Reaching a group takes most of the time, so the three sums share one integer.
        packed, (first, second) = np.zeros(groups, dtype=np.int64), _PACKED_BITS
        for block in blocks(len(group)):
            whole = values[block].astype(np.int64)
            np.add.at(packed, group[block], ((((whole * whole) << second) + whole) << first) + 1)
        used = np.flatnonzero(packed != 0)
        packed = packed[used]
        people, rest = packed & (2**first - 1), packed >> first
        sums = [
            each.astype(np.float64) for each in (people, rest & (2**second - 1), rest >> second)
        ]
        # A sum that outgrew its bits leaves its total short.
        wanted = len(values), values.sum(), np.einsum("c,c->", values, values)
        if all(each.sum() == total for each, total in zip(sums, wanted, strict=True)):
            return used, sums[0], sums[1], sums[2]
    count = np.bincount(group, minlength=groups).astype(np.float64)
    used = np.flatnonzero(count > 0)
    return used, count[used], sum_by(group, values)[used], sum_by(group, np.square(values))[used]


def _are_small_counts(values: Floats) -> bool:
    """Whole numbers of 16 bits. The squares of a chunk of them add up within a float's 53 bits."""
    with np.errstate(invalid="ignore"):
        parts = (values[block] for block in blocks(len(values)))
        return len(values) <= 1 << 22 and all((p.astype(np.int16) == p).all() for p in parts)
