"""The outcome that each person would have whatever their arm, and the noise around it."""

from dataclasses import dataclass

import numpy as np

from liftgate.arrays import Floats, sum_by
from liftgate.experiment import Experiment
from liftgate.learners.auto.boosting import Growth, fit_boosted
from liftgate.learners.auto.groups import Groups, Target
from liftgate.learners.auto.smooth import fit_smooth, screen
from liftgate.learners.auto.terms import build_terms, normal_scores
from liftgate.models import Predictor, Sum
from liftgate.models.binned import CODES, WithIndex
from liftgate.workers import Workers

_LEAST_VARIANCE = 0.05


@dataclass(frozen=True, eq=False)
class Baseline:
    predictor: Predictor
    # For each group, without its own fold.
    out_of_fold: Floats


def fit_baseline(groups: Groups, target: Target, workers: Workers) -> Baseline:
    """A smooth model, then trees on what it leaves. They also see its prediction, so they can
    bend it as a logistic or logarithmic link would."""
    screened = screen(groups, build_terms(groups, last_is_baseline=False), target)
    smooth, _ = fit_smooth(groups, target, screened, np.ones(1))
    predicted = smooth.out_of_fold[:, 0].astype(np.float64)
    indexed, edges = groups.with_index(predicted)
    left = Target(
        target.weight, target.total - (target.weight * predicted)[:, None], target.squares
    )
    people = groups.people.sum()
    growth = Growth(
        leaves=int(np.clip(np.sqrt(people) / 8, 4, 24)),
        rate=0.15 if len(groups) < 500_000 else 0.4,
        rounds=150 if len(groups) < 40_000 else 60 if len(groups) < 500_000 else 15,
        patience=5,
        leaf_people=max(10.0, np.sqrt(people) / 4),
    )
    trees = fit_boosted(indexed, left, growth, workers, average=False)
    if trees is None:
        return Baseline(smooth.predictor, predicted)
    both = Sum((smooth.predictor, trees.predictor), (1.0, 1.0))
    return Baseline(WithIndex(smooth.predictor, edges, both), predicted + trees.out_of_fold[:, 0])


def relative_variance(
    experiment: Experiment, groups: Groups, residual: Floats, squares: Floats
) -> Floats:
    """The outcome's variance at each code of the baseline, over its mean.

    It is about p(1 - p) for a binary outcome and grows with the mean for a count or revenue, but
    is learned, so it does not depend on how the outcome is coded.
    """
    count, code = experiment.cells.count, groups.codes[:, -1]
    people = sum_by(code, groups.people, CODES)
    observed = sum_by(code, groups.sum(squares + count * residual**2), CODES)
    mean = observed.sum() / people.sum()
    if mean <= 1e-12:
        return np.ones(CODES)
    dispersion = max(float(count @ (residual**2) ** 2) / people.sum() / mean**2 - 1, 2.0)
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
