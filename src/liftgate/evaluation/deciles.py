"""Ten slices by one arm's score, with the plain averages of that arm and of control."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from liftgate.core.arrays import Floats, sum_by
from liftgate.core.estimate import Estimate
from liftgate.estimation.intervals import Contrast
from liftgate.evaluation.curves import RankedArm
from liftgate.experiment import CompressedLog

_CUTS = np.linspace(0, 1, 11)
# A variance needs two people.
_FEWEST_ROWS = 2


@dataclass(frozen=True)
class Decile:
    """Ties that straddle a cut are shared, so rows can be fractional."""

    decile: int
    predicted: float
    treated_rows: float
    control_rows: float
    treated_mean: Estimate | None = None
    control_mean: Estimate | None = None
    difference: Estimate | None = None
    not_estimable: str | None = None


def deciles(arm: RankedArm, predicted: Floats) -> list[Decile]:
    """Decile 1 is the top of the ranking. `predicted` is each cell's effect."""
    coarse, count = arm.ranking.coarsened(_CUTS), arm.ranking.count
    expected = 10 * sum_by(coarse.group_of_cell, count * predicted) / count.sum()
    outcomes, group = arm.dr_scores.inverse_propensity(0.0).pooled(coarse.group_of_cell)
    shares = (coarse.share_between(*ends) for ends in pairwise(_CUTS))
    return [
        _decile(outcomes.experiment, number, share[group], float(expected @ share))
        for number, share in enumerate(shares, start=1)
    ]


def _decile(experiment: CompressedLog, number: int, share: Floats, predicted: float) -> Decile:
    """Tables have a row for the treated, and one for control."""
    cells, origin = experiment.cells, experiment.outcome_mean
    members = share * (cells.arm == np.array([[1], [0]]))
    treated_rows, control_rows = (members @ cells.count).tolist()
    if min(treated_rows, control_rows) < _FEWEST_ROWS:
        reason = f"Not estimable: {treated_rows:.4g} treated and {control_rows:.4g} control rows"
        return Decile(number, predicted, treated_rows, control_rows, not_estimable=reason)
    centred, weights = cells.mean - origin, members / experiment.propensity
    weights /= (weights @ cells.count)[:, None]
    means, both = weights @ (cells.count * centred), members.sum(0) / (treated_rows + control_rows)
    together = float(both @ (cells.count * centred))
    variance = both @ (cells.count * (centred - together) ** 2 + cells.squares)

    def estimate(*signs: int) -> Estimate:
        """Of the two means, summed with these signs."""
        slope, influence = signs @ weights, signs @ (weights * (centred - means[:, None]))
        error = experiment.average(influence, slope**2 * cells.squares).standard_error
        errors = error * experiment.rows, float(np.sqrt(variance * (cells.count @ slope**2)))
        value = float(signs @ means + sum(signs) * origin)
        return Contrast(value, *errors, without_effect=sum(signs) * (origin + together)).estimate()

    estimates = estimate(1, 0), estimate(0, 1), estimate(1, -1)
    return Decile(number, predicted, treated_rows, control_rows, *estimates)
