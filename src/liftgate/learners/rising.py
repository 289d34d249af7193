"""A rising curve through noisy points."""

import numpy as np

from liftgate.core.arrays import Floats, sum_by
from liftgate.estimation.ranking import Ranking

# The slope within a step, as a share of the curve's size: enough to keep the ranking, no more.
_TILT = 1e-3


def rising_curve(scores: Floats, values: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """Points of a strictly rising curve from `scores` to the weighted mean of `values`.

    It is an isotonic regression on slices of equal size. A bare one would let a single person
    set the value at either end.
    """
    from scipy.optimize import isotonic_regression

    ranking = Ranking.of(scores, weight)
    slices = int(np.clip(np.sqrt(weight.sum()) / 3, 2, 500))
    rank = 1 - (ranking.edges[:-1] + ranking.edges[1:]) / 2
    part = np.unique((rank * slices).astype(np.int64), return_inverse=True)[1]
    part_of_cell = part[ranking.group_of_cell]
    size = sum_by(part_of_cell, weight)
    steps = isotonic_regression(sum_by(part_of_cell, weight * values) / size, weights=size).x
    # A step runs from its slice's lowest score to its highest, so the cut-off falls between slices.
    rising_scores, rising_part = ranking.scores[::-1], part[::-1]
    changes = np.flatnonzero(np.diff(rising_part))
    ends = np.unique(np.concatenate([[0, len(part) - 1], changes, changes + 1]))
    inputs, outputs = rising_scores[ends], steps[rising_part[ends]]
    # New people can score beyond anybody here, and must keep their order too.
    reach = 100 * (np.ptp(inputs) or abs(inputs[0]) or 1.0)
    inputs = np.concatenate([[inputs[0] - reach], inputs, [inputs[-1] + reach]])
    tilt = np.concatenate([[-1.0], rank[::-1][ends] - 0.5, [1.0]])
    return inputs, np.pad(outputs, 1, mode="edge") + _TILT * np.abs(steps).max() * tilt
