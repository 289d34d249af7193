"""The outcome that a person would have whatever their arm, and the noise around it.

Outcomes here are in standard deviations, so nothing depends on their unit or origin.
"""

from dataclasses import replace

import numpy as np

from liftgate.core.arrays import Floats, Integers, sum_by
from liftgate.estimation.baseline import outcome_trees
from liftgate.experiment import CompressedLog
from liftgate.learners.auto.groups import Groups, predict_rows
from liftgate.learners.auto.loss import RLoss
from liftgate.learners.auto.shrinkage import ONE_OUTPUT
from liftgate.learners.auto.smooth import SmoothFit, fit_smooth
from liftgate.learners.auto.sums import Layout
from liftgate.learners.auto.task import MemberTask
from liftgate.learners.auto.terms import Terms, normal_scores
from liftgate.learners.auto.trees import Boosted, learning_rate
from liftgate.models import Predictor, Sum
from liftgate.models.binned import CODES, WithIndex

# Where the outcome hardly varies, a few rare events would otherwise outweigh all other rows. So
# variances get a floor, which falls with the root of the rows between these bounds.
_FLOOR, _FLOOR_BOUNDS = 25.0, (0.05, 0.25)


def design_effect(experiment: CompressedLog, loss: RLoss) -> float:
    """How much clusters, and people who return, raise the variance of the loss's gradient."""
    if experiment.cells.unit is None:
        return 1.0
    of_cells = replace(loss, imbalance=np.ones(1)).target()
    by_output = [experiment.design_effect(total, of_cells.squares) for total in of_cells.total.T]
    return max(float(np.mean(by_output)), 1.0)


def fit_baseline(
    experiment: CompressedLog, groups: Groups, terms: Terms, outcome: Floats, squares: Floats
) -> tuple[Predictor, Floats, SmoothFit]:
    """A smooth model plus the usual trees on what it leaves, its predictions, and the first.

    The trees also see the smooth model's prediction, so they can bend it as a logistic or
    logarithmic link would. Only they need folds: it has too few parameters to learn anybody's luck.
    """
    loss = RLoss.of_mean(experiment.cells.count, outcome, squares)
    loss = replace(loss, design_effect=design_effect(experiment, loss))
    target = groups.pooled(loss.target())
    layout = Layout.choose(groups, terms, target, with_pairs=False)
    found = fit_smooth(MemberTask.of(groups, layout, ONE_OUTPUT, loss))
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


def relative_variance(code: Integers, residuals: RLoss) -> Floats:
    """The outcome's variance at each code of the baseline, over its mean.

    It is about p(1 - p) for a binary outcome and grows with the mean for a count or revenue, but
    is learned, so it does not depend on how the outcome is coded.
    """
    count, squared = residuals.count, residuals.outcome**2
    people = sum_by(code, count, CODES)
    observed = sum_by(code, residuals.squares + count * squared, CODES)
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
    floor = np.clip(_FLOOR / np.sqrt(people.sum()), *_FLOOR_BOUNDS)
    variance: Floats = (np.exp(design @ slopes) + floor) / (1 + floor)
    return variance
