"""Each arm's size, mean and plain effect."""

from dataclasses import dataclass, replace

import numpy as np

from liftgate.compression.moments import Moments
from liftgate.core.arrays import Floats, sum_by
from liftgate.core.estimate import Estimate
from liftgate.core.groups import members
from liftgate.estimation.effects import AverageEffects
from liftgate.experiment import Experiment
from liftgate.validation.cross_tables import numbered
from liftgate.validation.result import ArmSummary, UniformPolicy

# The mean of fewer rows gives somebody's outcome away.
_FEWEST_IN_MEAN = 3


@dataclass(frozen=True, eq=False)
class PropensityWeights:
    """Sums by arm of one over the probability of the arm taken, and of its square."""

    totals: Floats
    squares: Floats

    @classmethod
    def of(cls, experiment: Experiment) -> "PropensityWeights | None":
        """None unless every probability is known."""
        cells, arms, propensity = experiment.cells, len(experiment.arms), experiment.propensity
        if experiment.audit.rows_without_probabilities or not (len(cells) and propensity.min() > 0):
            return None
        weight = cells.count / propensity
        return cls(sum_by(cells.arm, weight, arms), sum_by(cells.arm, weight / propensity, arms))

    @property
    def effective_rows(self) -> Floats:
        """For each arm, the equally weighted rows that would be as precise (Kish)."""
        return self.totals**2 / np.maximum(self.squares, 1e-300)

    @property
    def effective_sample_size(self) -> float:
        return float(self.totals.sum() ** 2 / self.squares.sum())


def by_design(experiment: Experiment) -> Experiment:
    """The fewest cells that give the same figures for arms: one per design row and arm."""
    cells = experiment.cells
    if cells.unit is not None or cells.logged_propensity is not None:
        return experiment
    keys, group = numbered(cells.design.astype(np.int64) * len(experiment.arms) + cells.arm)
    _, moments = Moments(cells.mean, cells.count, cells.squares).pooled(group, len(keys))
    count, mean, squares = moments.filled()
    pooled = replace(cells.take(members(group, len(keys))), count=count, mean=mean, squares=squares)
    return replace(experiment, cells=pooled)


def summarise_arms(
    experiment: Experiment, weighting: PropensityWeights | None
) -> dict[str, ArmSummary]:
    cells, lost, rows = experiment.cells, experiment.lost, experiment.arm_rows
    arms = len(experiment.arms)
    means = sum_by(cells.arm, cells.count * cells.mean, arms) / np.maximum(rows, 1)
    missing = np.zeros(arms) if lost is None else sum_by(lost.arm, lost.count, arms)
    effects: list[Estimate | None] = [None] * arms
    weighted = means
    if weighting and np.isfinite(means).all():
        average = AverageEffects(experiment)
        effects, weighted = average.estimates, average.means
        weighted = np.where(np.isnan(weighted), means, weighted)
    shown = (rows >= _FEWEST_IN_MEAN) & np.isfinite(means)
    return {
        name: ArmSummary(
            rows=int(rows[arm]),
            share=float(rows[arm] / max(experiment.rows, 1)),
            mean=float(means[arm]) if shown[arm] else None,
            weighted_mean=float(weighted[arm]) if shown[arm] else None,
            effect=effects[arm] if shown[arm] and shown[0] else None,
            effective_rows=float(weighting.effective_rows[arm]) if weighting else None,
            missing_outcomes=int(missing[arm]),
        )
        for arm, name in enumerate(experiment.arms)
    }


def uniform_policy(
    experiment: Experiment, weighting: PropensityWeights | None
) -> UniformPolicy | None:
    cells = experiment.cells
    if weighting is None or cells.logged_propensity is None or not np.isfinite(cells.mean).all():
        return None
    total = float((cells.count * cells.mean / experiment.propensity).sum())
    return UniformPolicy(
        inverse_propensity=total / len(experiment.arms) / experiment.rows,
        self_normalised=total / float(weighting.totals.sum()),
    )
