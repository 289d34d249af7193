"""What an arm does to the same person's next outcome, where arms are drawn again in each wave.

Each wave then compares people with the same past, so it credits an arm with a purchase that it
only brought forward. The earlier arm was randomized too, so its effect can be estimated.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from liftgate.core.arrays import Flags, Floats, Integers, ratio, sum_by, taken
from liftgate.core.groups import cross_sums, distinct, hash_rows
from liftgate.experiment import CompressedLog
from liftgate.experiment.cells import Cells


@dataclass(frozen=True, eq=False)
class NextWave:
    """What is usual in the next wave. It is fitted once, since the means of a partition that holds
    few clusters would absorb the very effect that is sought."""

    last: int
    # Waves × arms. A later wave's own features may show the earlier arm's work, so they must not
    # adjust its outcomes.
    means: Floats
    # By wave, the line of the next surplus on the baseline, which only removes noise.
    centres: Floats
    slopes: Floats

    @classmethod
    def fit(cls, experiment: CompressedLog, baseline: Floats) -> "NextWave | None":
        """None where nobody's arm is drawn again: a wave then holds all earlier effects."""
        cells, waves = experiment.cells, len(experiment.waves)
        if cells.unit is None or waves < 2 or not experiment.settings.unit_columns:
            return None
        visits, count, origin = _Visits.of(cells), cells.count, experiment.outcome_mean
        if not (visits.returns & (visits.arm[1:] != visits.arm[:-1])).any():
            return None
        shape = waves, len(experiment.arms)
        totals, people = (
            cross_sums(cells.wave, cells.arm, count * each, shape)
            for each in (cells.mean - origin, 1.0)
        )
        means = origin + ratio(totals, people)
        centres = ratio(sum_by(cells.wave, count * baseline, waves), people.sum(axis=1))
        predictor, later = baseline - centres[cells.wave], visits.next_surplus(cells, means)
        products, squares = (
            sum_by(cells.wave, count * predictor * each, waves) for each in (later, predictor)
        )
        return cls(int(cells.wave.max()), means, centres, ratio(products, squares))

    def surplus(self, cells: Cells, baseline: Floats) -> Floats:
        """Per cell, how far its people's outcome in their next wave lies above what is usual there.
        It is NaN in the last wave. `baseline` is each cell's expected outcome."""
        later = _Visits.of(cells).next_surplus(cells, self.means)
        later -= self.slopes[cells.wave] * (baseline - self.centres[cells.wave])
        return np.where(cells.wave < self.last, later, np.nan)


class _Visits(NamedTuple):
    """Each unit's waves, in order of unit and time."""

    # The cells that have a unit, and the visit of each.
    cells: Integers
    of_cell: Integers
    arm: Integers
    # For each visit but the last, whether the next is of the same unit.
    returns: Flags

    @classmethod
    def of(cls, cells: Cells) -> "_Visits":
        assert cells.unit is not None
        known = np.flatnonzero(cells.unit)
        first, visit = distinct(hash_rows([cells.unit[known], cells.wave[known]], len(known)))
        order = np.lexsort((cells.wave[known[first]], cells.unit[known[first]]))
        unit, arm = cells.unit[known[first[order]]], cells.arm[known[first[order]]]
        return cls(known, np.argsort(order)[visit], arm, unit[1:] == unit[:-1])

    def next_surplus(self, cells: Cells, means: Floats) -> Floats:
        surplus, later = cells.mean - means[cells.wave, cells.arm], np.zeros(len(cells))
        totals, people = (
            sum_by(self.of_cell, (cells.count * each)[self.cells]) for each in (surplus, 1.0)
        )
        later[self.cells] = (np.append(totals[1:] * self.returns, 0.0) / people)[self.of_cell]
        return later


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
