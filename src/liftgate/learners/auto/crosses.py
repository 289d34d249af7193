"""The member for many people in few segments: a shrunken mean for each combination of values.

It adds up tables over single features, pairs, triples and all features. Each table's variance is
chosen by marginal likelihood, so a table that holds only noise is left out.
"""

from collections.abc import Sequence
from itertools import combinations
from math import comb

import numpy as np

from liftgate.arrays import Floats, Integers, sum_by
from liftgate.learners.auto.groups import Groups, Member, Target
from liftgate.models import Sum
from liftgate.models.binned import Lookup, segment_keys

_FEWEST_PEOPLE_A_GROUP = 5
# Tables × groups × outputs, which the time grows with.
_WORK = 2e7
_MOST_TABLES = 100
_SWEEPS = 3
_VARIANCES = np.geomspace(0.01, 1e5, 24)
# The log Bayes factor that lets a table in.
_LEAST_SUPPORT = 3.0


def fit_crosses(groups: Groups, target: Target) -> Member | None:
    """None if segments are too small, or no table helps. The last feature is left out."""
    room = min(_WORK / target.total.size, _MOST_TABLES)
    crosses = _crosses(groups.codes.shape[1] - 1, room)
    if not crosses or groups.people.sum() < _FEWEST_PEOPLE_A_GROUP * len(groups):
        return None
    found = [np.unique(segment_keys(groups.codes, cross), return_inverse=True) for cross in crosses]
    segments = [segment for _, segment in found]
    tables = _backfit(target, segments, held_out=slice(0, 0))
    parts = tuple(
        Lookup(cross, keys, table)
        for cross, (keys, _), table in zip(crosses, found, tables, strict=True)
        if table.any()
    )
    if not parts:
        return None
    out_of_fold = np.zeros(target.total.shape, dtype=np.float32)
    for rows in groups.folds:
        for table, segment in zip(_backfit(target, segments, rows), segments, strict=True):
            out_of_fold[rows] += table[segment[rows]]
    return Member(Sum(parts, (1.0,) * len(parts)), out_of_fold)


def _crosses(features: int, room: float) -> list[tuple[int, ...]]:
    """Sets of features, smallest first: as many sizes as fit, and then all features."""
    crosses: list[tuple[int, ...]] = []
    for size in range(1, min(features, 4)):
        if len(crosses) + comb(features, size) < room:
            crosses += combinations(range(features), size)
    return [*crosses, tuple(range(features))] if room >= 1 else []


def _backfit(target: Target, segments: Sequence[Integers], held_out: slice) -> list[Floats]:
    """For each cross, segments × outputs."""
    weight, left = target.weight.copy(), target.total.T.copy()
    weight[held_out], left[:, held_out] = 0, 0
    left -= np.outer(left.sum(axis=1) / weight.sum(), weight)
    noise = max(target.squares.sum() / target.weight.sum(), 1e-12)
    sizes = [sum_by(segment, weight) for segment in segments]
    tables = [np.zeros((len(left), len(size))) for size in sizes]
    for _ in range(_SWEEPS):
        for table, segment, size in zip(tables, segments, sizes, strict=True):
            totals = np.array([sum_by(segment, output) for output in left]) + table * size
            change = _shrunk(totals, size, noise) - table
            if change.any():
                table += change
                left -= change.take(segment, axis=1) * weight
    return [np.ascontiguousarray(table.T) for table in tables]


def _shrunk(totals: Floats, sizes: Floats, noise: float) -> Floats:
    """Means under the likeliest normal prior. Its variance is a multiple of a mean's noise."""
    ratios = _VARIANCES[:, None] / sizes.mean()
    pulls = ratios / (1 + ratios * sizes)
    support = (totals**2 @ pulls.T / noise - np.log1p(ratios * sizes).sum(axis=1)) / 2
    if support.max(axis=1).sum() < _LEAST_SUPPORT + len(totals) / 2:
        return np.zeros_like(totals)
    means: Floats = totals * pulls[support.argmax(axis=1)]
    return means
