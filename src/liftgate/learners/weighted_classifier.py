"""Assignment as classification: which of an arm and control earns more, weighted by how much."""

from dataclasses import replace

import numpy as np

from liftgate.core.arrays import sum_by
from liftgate.decision import Economics
from liftgate.decision.averages import at_mean_prices
from liftgate.experiment import CompressedLog
from liftgate.learners.bases.task import Base, Task
from liftgate.learners.effect import balanced, fit_pairs
from liftgate.learners.meta import Scored, fit_meta
from liftgate.learners.recipe import Fitted, LearnerRecipe
from liftgate.learners.trial import Trial
from liftgate.models import Sum


def weighted_classifier(trial: Trial, base: Base, recipe: LearnerRecipe) -> Scored:
    tasks = (_votes(trial, arm, recipe.economics) for arm in trial.others)
    scored = Scored.by_arm(trial, fit_pairs(trial, base, recipe, tasks))
    # Scores rise with the outcome, also where a lower one is better.
    sign = float(recipe.economics.direction)
    return replace(scored, scores=Sum((scored.scores,), (sign,), -sign / 2))


def _votes(trial: Trial, arm: int, economics: Economics) -> Task:
    """A person who earned more than expected votes for their own arm, and one who earned less
    for the other. The vote weighs the difference, so no weight is negative."""
    pair, treated = trial.pair(arm)
    weight = balanced(pair, treated)
    extra = float(economics.costs[trial.arms[arm]]) - float(economics.costs[0])
    cost = extra / (abs(float(economics.outcome_value)) * trial.scale)
    earned = economics.direction * pair.target - cost * treated
    earned -= np.average(earned, weights=weight)
    # A group's votes on both sides follow from its moments. Their difference is exact.
    key = (pair.pattern * 2 + treated) * (int(pair.fold.max()) + 1) + pair.fold
    group = np.unique(key, return_inverse=True)[1]
    square = sum_by(group, weight * (earned**2 + pair.variance)) / sum_by(group, weight)
    cast = np.maximum(np.sqrt(square), 1e-9)[group]
    share = (1 + np.where(treated, earned, -earned) / cast) / 2
    return replace(
        pair, target=share, variance=share * (1 - share), weight=weight * cast, probability=True
    )


def fit_weighted_classifier(experiment: CompressedLog, recipe: LearnerRecipe) -> Fitted:
    recipe = replace(recipe, economics=at_mean_prices(recipe.economics, experiment))
    return fit_meta(weighted_classifier, experiment, recipe, ranks_only=True, adjusted=True)
