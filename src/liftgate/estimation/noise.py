"""What all the rows say about the outcome's noise. It backs up errors that rest on a few."""

from dataclasses import dataclass

import numpy as np

from liftgate.core.arrays import Floats, ratio, sum_by
from liftgate.experiment import CompressedLog

# An outcome counts as an amount, such as revenue, while fewer people than this are below zero.
_REFUNDS = 0.01
# An arm's large amounts may be twice the others' by chance. The excess counts five times, since a
# hundred lognormal amounts with σ = 2 show only a fraction of their true skew.
_ALIKE, _UNSEEN_TAIL = 2.0, 5.0
# Against the people whom a contrast concerns, the variance among all counts as this many, or as
# enough people to hold this many responders.
_PRIOR_PEOPLE = 1_000
_PRIOR_RESPONDERS = 3


@dataclass(frozen=True, eq=False)
class Noise:
    # Of a residual.
    variance: float
    # People for each one on the rarer side of a binary outcome; 1 for any other.
    rarity: float
    # By arm, the third cumulant over the second: how the variance of a mean grows with that mean.
    skew: Floats
    # By arm, what a heavy tail that its rows barely show may add to that.
    tail: Floats

    @classmethod
    def of(cls, experiment: CompressedLog, residual: Floats, squares: Floats) -> "Noise":
        cells, arms = experiment.cells, len(experiment.arms)
        variance = float(cells.count @ residual**2 + squares.sum()) / experiment.rows
        people = np.maximum(experiment.arm_rows, 1)
        mean = sum_by(cells.arm, cells.count * cells.mean, arms) / people
        none = np.zeros(arms)
        if experiment.binary:
            rarer = min(experiment.outcome_mean, 1 - experiment.outcome_mean)
            return cls(variance, 1 / max(rarer, 1 / experiment.rows), 1 - 2 * mean, none)
        if cells.count[cells.mean < 0].sum() > _REFUNDS * experiment.rows:
            return cls(variance, 1.0, none, none)
        # Cells hold two moments. An amount that is 0 or else one size has the least skew for them.
        spread = cells.count * (cells.mean - mean[cells.arm]) ** 2 + cells.squares
        size = ratio(sum_by(cells.arm, spread, arms) / people, mean)
        return cls(variance, 1.0, np.maximum(size - mean, 0) * (mean > 0), _tails(experiment))

    def least_variance(self, people: Floats) -> Floats:
        """Where two policies differ on a few `people`, those may hold no buyer and no variance."""
        prior = max(_PRIOR_PEOPLE, _PRIOR_RESPONDERS * self.rarity)
        # Half, so that it does not bind by chance where they are like everybody.
        return self.variance / 2 * prior / (prior + people)


def _tails(experiment: CompressedLog) -> Floats:
    """Where one arm's amounts run far larger than all others', the others say nothing of its tail.
    A sample that missed its rarest amounts then understates both its mean and its variance."""
    cells, arms = experiment.cells, len(experiment.arms)
    totals = cells.count * cells.mean
    squares = totals * cells.mean + cells.squares
    # The least sum of cubes that a cell's two moments allow, if no refund offsets its amounts.
    cubes = squares * np.minimum(ratio(squares, totals), np.sqrt(squares))
    cubes, squares = (sum_by(cells.arm, each, arms) for each in (cubes, squares))
    own, others = ratio(cubes, squares), ratio(cubes.sum() - cubes, squares.sum() - squares)
    return _UNSEEN_TAIL * np.maximum(own - _ALIKE * others, 0)
