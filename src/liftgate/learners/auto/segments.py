"""The member for many people in few segments: a shrunken mean for each combination of values.

It adds up tables over single features, pairs, triples and all features. Each table's variance is
chosen by marginal likelihood, so a table that holds only noise is left out.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from liftgate.core.arrays import Floats, Integers, sum_by
from liftgate.core.groups import members
from liftgate.learners.auto import budgets
from liftgate.learners.auto.loss import Target
from liftgate.learners.auto.task import Fit, MemberTask
from liftgate.models import Sum
from liftgate.models.binned import Lookup, segment_keys

# A number with at most this many values makes segments, as a category does.
_FEW_VALUES = 32
_FEWEST_PEOPLE_A_SEGMENT = 5
_SWEEPS = 3
_VARIANCES = np.geomspace(0.01, 1e5, 24)
# The log Bayes factor that lets a table in.
_SCEPTICS_EVIDENCE = 3.0


def fit_segments(task: MemberTask) -> Fit | None:
    groups, target, baseline = task.groups, task.target, task.groups.codes.shape[1] - 1
    most_segments = groups.people.sum() / _FEWEST_PEOPLE_A_SEGMENT
    coarse = [
        int(place)
        for place in task.layout.ranking[: budgets.SEGMENT_FEATURES]
        if place not in (baseline, *groups.overflowing)
        and (
            place in groups.categorical
            or len(groups) <= most_segments
            or np.count_nonzero(groups.shares(place)) <= _FEW_VALUES
        )
    ]
    room = np.clip(budgets.SEGMENT_WORK / target.total.size, 1, budgets.SEGMENT_TABLES)
    found = {}
    for cross in _crosses(coarse, int(room)):
        segment, keys = pd.factorize(segment_keys(groups.codes, cross), sort=True)
        if len(keys) <= most_segments:
            found[cross] = keys, segment.astype(np.int32)
    segments = [segment for _, segment in found.values()]
    tables = _backfit(target, segments)
    parts = tuple(
        Lookup(cross, keys, table, groups.codes[members(segment, len(keys))][:, list(cross)])
        for (cross, (keys, segment)), table in zip(found.items(), tables, strict=True)
        if table.any()
    )
    return Fit(Sum(parts, (1.0,) * len(parts))) if parts else None


def _crosses(features: list[int], room: int) -> list[tuple[int, ...]]:
    """Sets of features, smallest first, and then all of them. The first features go first."""
    crosses: list[tuple[int, ...]] = []
    for size in range(1, min(len(features), 4)):
        sets = sorted(combinations(range(len(features)), size), key=max)[: room // 3]
        crosses += [tuple(features[place] for place in places) for places in sets]
    return [*crosses, tuple(features)] if features else []


def _backfit(target: Target, segments: Sequence[Integers]) -> list[Floats]:
    """For each cross, segments × outputs."""
    weight, left = target.weight, target.centred().total.T.copy()
    noise = target.noise
    sizes = [sum_by(segment, weight) for segment in segments]
    tables = [np.zeros((len(left), len(size))) for size in sizes]
    for _ in range(_SWEEPS):
        for table, segment, size in zip(tables, segments, sizes, strict=True):
            totals = np.array([sum_by(segment, output) for output in left]) + table * size
            change = shrunk_means(totals, size, noise) - table
            if change.any():
                table += change
                left -= change.take(segment, axis=1) * weight
        if not any(table.any() for table in tables):
            break
    return [np.ascontiguousarray(table.T) for table in tables]


def shrunk_means(totals: Floats, sizes: Floats, noise: float) -> Floats:
    """Outputs × segments: means under the likeliest normal prior; 0 without clear evidence."""
    ratios = _VARIANCES[:, None] / sizes.mean()
    factors = ratios / (1 + ratios * sizes)
    evidence = (totals**2 @ factors.T / noise - np.log1p(ratios * sizes).sum(axis=1)) / 2
    if evidence.max(axis=1).sum() < _SCEPTICS_EVIDENCE + len(totals) / 2:
        return np.zeros_like(totals)
    means: Floats = totals * factors[evidence.argmax(axis=1)]
    return means
