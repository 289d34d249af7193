"""What an arm does to the same person's next outcome, where arms are drawn again in each wave.

Each wave then compares people with the same past, so it credits an arm with a purchase that it
only brought forward. The earlier arm was randomized too, so its effect can be estimated.
"""

import numpy as np

from liftgate.core.arrays import Floats, Integers, ratio, sum_by, taken
from liftgate.core.groups import distinct, hash_rows
from liftgate.experiment import CompressedLog


def next_wave_surplus(experiment: CompressedLog, baseline: Floats) -> Floats | None:
    """Per cell, how far its people's outcome in their next wave lies above what is usual there.

    It is NaN in the last wave. `baseline` is each cell's expected outcome, and only removes noise.
    None where nobody's arm is drawn again: a wave then holds the effects of all before it.
    """
    cells, arms = experiment.cells, len(experiment.arms)
    if cells.unit is None or len(experiment.waves) < 2 or not experiment.settings.unit_columns:
        return None
    known = np.flatnonzero(cells.unit)
    first, visit = distinct(hash_rows([cells.unit[known], cells.wave[known]], len(known)))
    # Visits are a unit's waves, here in order of unit and time.
    order = np.lexsort((cells.wave[known[first]], cells.unit[known[first]]))
    unit, arm = cells.unit[known[first[order]]], cells.arm[known[first[order]]]
    returns = unit[1:] == unit[:-1]
    if not (returns & (arm[1:] != arm[:-1])).any():
        return None
    visit = np.argsort(order)[visit]
    # A later wave's own features may show the earlier arm's work, so they must not adjust it.
    surplus = _centred(experiment, cells.mean, cells.wave.astype(np.int64) * arms + cells.arm)
    totals, people = (sum_by(visit, (cells.count * each)[known]) for each in (surplus, 1.0))
    later = np.zeros(len(cells))
    later[known] = (np.append(totals[1:] * returns, 0.0) / people)[visit]
    later = _less_predicted(experiment, later, baseline)
    return np.where(cells.wave < cells.wave.max(), later, np.nan)


def carry_over(
    experiment: CompressedLog, surplus: Floats, worth: Floats, cell_weights: Floats
) -> Floats | float:
    """Each cell's score for what a contrast adds to the next wave.

    `worth` is cells × arms, or one row for all: two policies' difference in shares, times what an
    outcome is worth. The last wave has no next one yet, so it gets the others' mean. They carry
    the error of that mean too.
    """
    cells, followed = experiment.cells, ~np.isnan(surplus)
    people = cells.count * cell_weights
    if not people[followed].any():
        return 0.0
    own = taken(np.atleast_2d(worth), cells.arm) / experiment.propensity * surplus
    mean = np.average(own[followed], weights=people[followed])
    scale = people.sum() / people[followed].sum()
    scores: Floats = mean + np.where(followed, scale * (own - mean), 0.0)
    return scores


def _centred(experiment: CompressedLog, values: Floats, group: Integers) -> Floats:
    count = experiment.cells.count
    return values - ratio(sum_by(group, count * values), sum_by(group, count))[group]


def _less_predicted(experiment: CompressedLog, values: Floats, predictor: Floats) -> Floats:
    """`values` less their line on `predictor`, fitted in each wave."""
    count, wave = experiment.cells.count, experiment.cells.wave
    predictor = _centred(experiment, predictor, wave)
    slopes = ratio(sum_by(wave, count * predictor * values), sum_by(wave, count * predictor**2))
    return values - slopes[wave] * predictor
