"""What an arm does to the same person's later outcomes, where arms are drawn again in each wave.

Each wave then compares people with the same past, so it credits an arm with a purchase that it
only brought forward. The earlier arm was randomized too, so its effect can be estimated.
"""

import numpy as np

from liftgate.core.arrays import Floats, Integers, sum_by
from liftgate.core.estimate import Estimate
from liftgate.core.groups import distinct, hash_rows
from liftgate.experiment import Experiment

# How many later waves of a person are added up. One is the most precise; more catch a slower loss.
_HORIZONS = (1, 3)
# One-sided 2.5%, shared between the horizons.
_STANDARD_ERRORS = 2.24


def carry_over(
    experiment: Experiment, weights: Floats, baseline: Floats | None = None
) -> Estimate | None:
    """Per row, what the choices in `weights` add to later waves, over the least favourable horizon.

    `weights` is cells × arms, or one row for all: two policies' difference in shares, times what
    an outcome is worth. `baseline` is each cell's expected outcome, and only removes noise.
    None where nobody's arm is drawn again: a wave then holds the effects of all before it.
    """
    cells, arms = experiment.cells, len(experiment.arms)
    if cells.unit is None or len(experiment.waves) < 2:
        return None
    known = np.flatnonzero(cells.unit)
    first, visit = distinct(hash_rows([cells.unit[known], cells.wave[known]], len(known)))
    # Visits are a unit's waves, here in order of unit and time.
    order = np.lexsort((cells.wave[known[first]], cells.unit[known[first]]))
    unit, arm = cells.unit[known[first[order]]], cells.arm[known[first[order]]]
    if not ((unit[1:] == unit[:-1]) & (arm[1:] != arm[:-1])).any():
        return None
    visit = np.argsort(order)[visit]
    # A later wave's own features may show the earlier arm's work, so they must not adjust it.
    surplus = _centred(experiment, cells.mean, cells.wave.astype(np.int64) * arms + cells.arm)
    totals, people = (
        sum_by(visit, (cells.count * surplus)[known]),
        sum_by(visit, cells.count[known]),
    )
    followed = cells.wave < cells.wave.max()
    scale = experiment.rows / cells.count[followed].sum()
    taken = np.broadcast_to(weights, (len(cells), arms))[np.arange(len(cells)), cells.arm]
    later, estimates = np.zeros(len(unit)), []
    for lag in range(1, max(_HORIZONS) + 1):
        later[:-lag] += totals[lag:] * (unit[lag:] == unit[:-lag])
        if lag in _HORIZONS:
            each = np.zeros(len(cells))
            each[known] = (later / people)[visit]
            if baseline is not None:
                each = _less_predicted(experiment, each, baseline * followed)
            estimates.append(experiment.average(scale * taken / experiment.propensity * each))
    return min(estimates, key=lambda each: each.value / max(each.standard_error, 1e-300))


def _centred(experiment: Experiment, values: Floats, group: Integers) -> Floats:
    count = experiment.cells.count
    means = sum_by(group, count * values) / np.maximum(sum_by(group, count), 1)
    centred: Floats = values - means[group]
    return centred


def _less_predicted(experiment: Experiment, values: Floats, predictor: Floats) -> Floats:
    """`values` less their line on `predictor`, fitted in each wave."""
    count, wave = experiment.cells.count, experiment.cells.wave
    predictor = _centred(experiment, predictor, wave)
    spread = np.maximum(sum_by(wave, count * predictor**2), 1e-300)
    rest: Floats = values - (sum_by(wave, count * predictor * values) / spread)[wave] * predictor
    return rest


def undoes(gain: Estimate, extra_columns: Estimate | None, margin: float = 0.0) -> bool:
    """Whether later waves clearly lose, and the rest of `gain` is not clearly above `margin`."""
    if (
        extra_columns is None
        or extra_columns.value + _STANDARD_ERRORS * extra_columns.standard_error >= 0
    ):
        return False
    error = float(np.hypot(gain.standard_error, extra_columns.standard_error))
    return Estimate.normal(gain.value + extra_columns.value, error).low <= margin
