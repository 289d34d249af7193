"""Ten slices by one arm's score, with the plain averages of that arm and of control."""

from dataclasses import dataclass

import numpy as np

from liftgate.core.arrays import Floats, sum_by
from liftgate.core.estimate import Estimate
from liftgate.estimation.contrast import Contrast, pooled
from liftgate.estimation.doubly_robust import DoublyRobustScores
from liftgate.estimation.ranking import Ranking
from liftgate.experiment import Experiment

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


def deciles(experiment: Experiment, ranking: Ranking, predicted: Floats) -> list[Decile]:
    """For the second arm. Decile 1 is the top of `ranking`; `predicted` is each cell's effect."""
    coarse = ranking.coarsened(_CUTS)
    expected = sum_by(coarse.group_of_cell, experiment.cells.count * predicted) / experiment.rows
    outcomes, group = pooled(
        DoublyRobustScores.inverse_propensity(experiment), coarse.group_of_cell
    )
    table = []
    for number in range(1, 11):
        share = coarse.share_between(_CUTS[number - 1], _CUTS[number])
        mean_predicted = float(10 * expected @ share)
        table.append(_decile(outcomes.experiment, number, share[group], mean_predicted))
    return table


def _decile(experiment: Experiment, number: int, share: Floats, predicted: float) -> Decile:
    cells = experiment.cells
    members = [share * (cells.arm == side) for side in (1, 0)]
    treated_rows, control_rows = (float(member @ cells.count) for member in members)
    if min(treated_rows, control_rows) < _FEWEST_ROWS:
        reason = f"Not estimable: {treated_rows:.4g} treated and {control_rows:.4g} control rows"
        return Decile(number, predicted, treated_rows, control_rows, not_estimable=reason)
    centred = cells.mean - experiment.outcome_mean
    means, influences, slopes = [], [], []
    for member in members:
        weight = member / experiment.propensity
        slopes.append(weight * experiment.rows / (weight @ cells.count))
        means.append(float(slopes[-1] @ (cells.count * centred)) / experiment.rows)
        influences.append(slopes[-1] * (centred - means[-1]))

    both = (members[0] + members[1]) / (treated_rows + control_rows)
    together = float(both @ (cells.count * centred))
    variance = both @ (cells.count * (centred - together) ** 2 + cells.squares)

    def estimate(value: float, influence: Floats, slope: Floats, alike: float) -> Estimate:
        """`alike` is the value if the two arms did not differ."""
        error = experiment.average(influence, slope**2 * cells.squares).standard_error
        pooled_error = np.sqrt(variance * (cells.count @ slope**2)) / experiment.rows
        return Contrast(value, error, float(pooled_error), alike).estimate()

    origin = experiment.outcome_mean
    return Decile(
        number,
        predicted,
        treated_rows,
        control_rows,
        estimate(origin + means[0], influences[0], slopes[0], origin + together),
        estimate(origin + means[1], influences[1], slopes[1], origin + together),
        estimate(means[0] - means[1], influences[0] - influences[1], slopes[0] - slopes[1], 0.0),
    )
