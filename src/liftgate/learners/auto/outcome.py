"""The outcome that a person would have whatever their arm, and the noise around it.

Outcomes here are in standard deviations, so nothing depends on their unit or origin.
"""

from dataclasses import dataclass, replace

import numpy as np

from liftgate.core.arrays import Floats, sum_by
from liftgate.estimation.baseline import outcome_trees
from liftgate.experiment import Experiment
from liftgate.learners.auto.groups import Groups, Target, predict_rows
from liftgate.learners.auto.problem import MemberTask
from liftgate.learners.auto.shrinkage import ONE_OUTPUT
from liftgate.learners.auto.smooth import SmoothFit, fit_smooth
from liftgate.learners.auto.sums import Layout
from liftgate.learners.auto.terms import Terms, normal_scores
from liftgate.learners.auto.trees import Boosted, learning_rate
from liftgate.learners.support import average_effects
from liftgate.models import Predictor, Sum
from liftgate.models.binned import CODES, WithIndex

_LEAST_VARIANCE = 0.05
# A stratum's mean is shrunk as if by this many more people, so it is never mostly one's own.
_PRIOR_PEOPLE = 30


@dataclass(frozen=True, eq=False)
class Residuals:
    """Each cell's mean and centred sum of squares."""

    mean: Floats
    squares: Floats

    def limit(self, count: Floats) -> float:
        """Beyond it lie only the wildest few, so that no one large purchase makes a segment."""
        sizes = np.abs(self.mean)
        place = len(sizes) - 1 - int(np.sqrt(len(sizes)) / 2)
        spread = np.sqrt((count @ sizes**2 + self.squares.sum()) / count.sum())
        return float(max(4 * spread, np.partition(sizes, place)[place]))


@dataclass(frozen=True, eq=False)
class Levels:
    """What the arm, the stratum and the design add to an outcome that has lost its baseline."""

    arms: Floats
    strata: Floats
    designs: Floats

    @classmethod
    def of(cls, experiment: Experiment, left: Floats) -> "Levels":
        cells, arms = experiment.cells, average_effects(experiment, left)
        left, found = left - arms[cells.arm], []
        sizes = len(experiment.strata), len(experiment.design.probabilities)
        for part, size in zip((cells.stratum, cells.design), sizes, strict=True):
            mean = cells.count @ left / experiment.rows
            people = sum_by(part, cells.count, size) + _PRIOR_PEOPLE
            found.append(mean + sum_by(part, cells.count * (left - mean), size) / people)
            left -= found[-1][part]
        return cls(arms, *found)

    def residuals(self, experiment: Experiment, left: Floats, scale: float) -> Residuals:
        cells = experiment.cells
        levels = self.arms[cells.arm] + self.strata[cells.stratum] + self.designs[cells.design]
        return Residuals(left - levels, cells.squares / scale**2)


def design_effect(experiment: Experiment, of_cells: Target) -> float:
    """How much clusters, and people who return, raise the variance of a sum."""
    by_unit = [experiment.unit_squares(total, of_cells.squares) for total in of_cells.total.T]
    return max(float(np.mean(by_unit) / max(of_cells.squares.sum(), 1e-12)), 1.0)


def fit_baseline(
    experiment: Experiment, groups: Groups, terms: Terms, outcome: Residuals
) -> tuple[Predictor, Floats, SmoothFit]:
    """A smooth model plus the usual trees on what it leaves, its predictions, and the first.

    The trees also see the smooth model's prediction, so they can bend it as a logistic or
    logarithmic link would. Only they need folds: it has too few parameters to learn anybody's luck.
    """
    count = experiment.cells.count
    of_cells = Target(
        count, (count * outcome.mean)[:, None], count * outcome.mean**2 + outcome.squares
    )
    target = groups.pooled(of_cells)
    target = replace(target, squares=target.squares * design_effect(experiment, of_cells))
    layout = Layout.choose(groups, terms, target, with_pairs=False)
    found = fit_smooth(MemberTask(groups, layout, target, ONE_OUTPUT, np.ones(len(groups))), False)
    assert found is not None
    smooth = found.model
    start = predict_rows(smooth, groups.codes)[:, 0]
    indexed, edges = groups.with_index(start)
    grower = outcome_trees(indexed.codes, groups.categorical, groups.people, learning_rate(groups))
    boosted = Boosted.of(grower, groups, target.total[:, 0] / target.weight - start)
    if not (trees := boosted.refitted()):
        return smooth, start, found
    return (
        WithIndex(smooth, edges, Sum((smooth, *trees), (1.0, 1.0))),
        start + boosted.out_of_fold,
        found,
    )


def relative_variance(groups: Groups, residuals: Residuals, count: Floats) -> Floats:
    """The outcome's variance at each code of the baseline, over its mean.

    It is about p(1 - p) for a binary outcome and grows with the mean for a count or revenue, but
    is learned, so it does not depend on how the outcome is coded.
    """
    code, squared = groups.codes[:, -1], residuals.mean**2
    people = sum_by(code, groups.people, CODES)
    observed = sum_by(code, groups.sum(residuals.squares + count * squared), CODES)
    mean = observed.sum() / people.sum()
    if mean <= 1e-12:
        return np.ones(CODES)
    dispersion = max(float(count @ squared**2) / people.sum() / mean**2 - 1, 2.0)
    score = normal_scores(people)
    design = np.column_stack([np.ones(CODES), score, (score**2 - 1) / 2])
    penalty = dispersion * np.diag([0.0, 4.0, 25.0])
    # A Poisson regression by Newton's method, with short steps.
    slopes = np.zeros(3)
    for _ in range(12):
        expected = people * np.exp(design @ slopes)
        gradient = design.T @ (observed / mean - expected) - penalty @ slopes
        step = np.linalg.solve((design.T * expected) @ design + penalty, gradient)
        slopes += np.clip(step, -0.5, 0.5)
    variance: Floats = (np.exp(design @ slopes) + _LEAST_VARIANCE) / (1 + _LEAST_VARIANCE)
    return variance
