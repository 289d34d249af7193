"""The count, mean and centred sum of squares of each cell's outcomes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from liftgate.core.arrays import Columns, Floats, Integers, sum_by
from liftgate.core.groups import blocks, members

# The columns that hold them. The last two are cells × other outcomes. Where a table has no count
# and no squares, every cell is one person.
MOMENTS = ("count", "mean", "squares", "other_means", "other_squares")
# Where the average group has fewer people than this, their count and total fit in so many bits.
_CROWD, _PACKED_BITS = 100, (17, 20)


def pool_moments(columns: Columns, group: Integers, groups: int) -> tuple[Integers, Columns]:
    """The groups that have anybody, and their moments."""
    count = columns.get("count")
    used, *main = pool_outcome(group, groups, columns["mean"], count, columns.get("squares"))
    pooled: list[NDArray[Any]] = main
    if "other_means" in columns:
        means = columns["other_means"].T
        squares = columns["other_squares"].T if "other_squares" in columns else [None] * len(means)
        others = (
            pool_outcome(group, groups, mean, count, own)[2:]
            for mean, own in zip(means, squares, strict=True)
        )
        pooled += map(np.column_stack, zip(*others, strict=True))
    return used, dict(zip(MOMENTS, pooled, strict=False))


def pool_outcome(
    group: Integers,
    groups: int,
    mean: Floats,
    count: Floats | None = None,
    squares: Floats | None = None,
) -> tuple[Integers, Floats, Floats, Floats]:
    """The groups that have anybody, with their count, mean and squares."""
    if count is None and _are_small_counts(mean):
        # Their sums are exact, and around the nearest whole number no digit is lost.
        used, people, totals, raw_squares = _whole_sums(group, groups, mean)
        whole = np.rint(totals / people)
        around_whole = raw_squares - whole * (2 * totals - people * whole)
        return used, people, totals / people, around_whole - (totals - people * whole) ** 2 / people

    def total_distance(origin: Floats, power: int) -> Floats:
        terms = np.empty(len(group))
        for block in blocks(len(group)):
            terms[block] = (mean[block] - origin.take(group[block])) ** power
        if count is not None:
            terms *= count
        if power == 2 and squares is not None:
            terms += squares
        return sum_by(group, terms, groups)

    # Distances from a member of the group keep their digits when the outcome is far from zero.
    people = np.bincount(group, count, groups).astype(np.float64, copy=False)
    used, member = np.flatnonzero(people > 0), mean.take(members(group, groups))
    means = member + total_distance(member, 1) / np.maximum(people, 1)
    return used, people[used], means[used], total_distance(means, 2)[used]


def _whole_sums(
    group: Integers, groups: int, values: Floats
) -> tuple[Integers, Floats, Floats, Floats]:
    """The groups that have anybody, and their sums of 1, `values` and their squares."""
    if len(group) < _CROWD * groups and values.min() >= 0:
        # Reaching a group takes most of the time, so the three sums share one integer.
        packed, (first, second) = np.zeros(groups, dtype=np.int64), _PACKED_BITS
        for block in blocks(len(group)):
            whole = values[block].astype(np.int64)
            np.add.at(packed, group[block], ((((whole * whole) << second) + whole) << first) + 1)
        packed = packed[used := np.flatnonzero(packed != 0)]
        people, rest = 1.0 * (packed & (2**first - 1)), packed >> first
        totals, squares = 1.0 * (rest & (2**second - 1)), 1.0 * (rest >> second)
        # A sum that outgrew its bits leaves its total short.
        wanted = len(values), values.sum(), np.einsum("c,c->", values, values)
        if (people.sum(), totals.sum(), squares.sum()) == wanted:
            return used, people, totals, squares
    people = np.bincount(group).astype(np.float64)
    used = np.flatnonzero(people > 0)
    return used, people[used], sum_by(group, values)[used], sum_by(group, np.square(values))[used]


def _are_small_counts(values: Floats) -> bool:
    """Whole numbers of 16 bits. The squares of a chunk of them add up within a float's 53 bits."""
    with np.errstate(invalid="ignore"):
        parts = (values[block] for block in blocks(len(values)))
        return len(values) <= 1 << 22 and all((p.astype(np.int16) == p).all() for p in parts)
