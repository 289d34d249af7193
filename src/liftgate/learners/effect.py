"""Methods that model each arm's effect over control directly."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from liftgate.core.arrays import Flags, Floats
from liftgate.core.errors import SettingsError
from liftgate.core.progress import track
from liftgate.learners.bases.task import (
    Base,
    Task,
    cross_predict,
    fit_without_folds,
    predict_held_out,
    predict_patterns,
    regroup,
)
from liftgate.learners.meta import Scored, fit_meta
from liftgate.learners.outcome import arm_models
from liftgate.learners.recipe import LearnerRecipe
from liftgate.learners.trial import Trial
from liftgate.models import Columns, Predictor, Sum

_R_FOLDS = 3
_DR_FOLDS = 2


def class_transform(trial: Trial, base: Base, recipe: LearnerRecipe) -> Scored:
    if not trial.outcome.probability:
        raise SettingsError(
            "class_transform needs a binary outcome, which takes exactly two values. "
            "Use method: transformed_outcome, which does the same for any outcome."
        )
    models = fit_pairs(trial, base, recipe, (_agreement(*trial.pair(arm)) for arm in trial.others))
    effects = Sum((Columns(tuple(models)),), (2 * trial.scale,), -trial.scale)
    return replace(Scored.by_arm(trial, models), scores=effects)


def transformed_outcome(trial: Trial, base: Base, recipe: LearnerRecipe) -> Scored:
    tasks = (doubly_robust(*trial.pair(arm)) for arm in trial.others)
    return _effects(trial, fit_pairs(trial, base, recipe, tasks))


def x_learner(trial: Trial, base: Base, recipe: LearnerRecipe) -> Scored:
    outcomes, control = arm_models(trial, base, recipe), trial.of_arm(0)

    def imputed(task: Task, other_arm: int, sign: int) -> Task:
        other = predict_patterns(outcomes[other_arm], task.features, task.pattern)
        return replace(task, target=sign * (task.target - other), probability=False)

    on_treated = fit_pairs(
        trial, base, recipe, (imputed(trial.of_arm(arm), 0, 1) for arm in trial.others)
    )
    on_control = fit_pairs(trial, base, recipe, (imputed(control, arm, -1) for arm in trial.others))
    people = np.bincount(trial.arm, trial.outcome.count)
    # The smaller arm's effects were imputed from the larger arm's model, so they count for more.
    shares = (people[1:] / (people[1:] + people[0])).tolist()
    sides = zip(on_treated, on_control, shares, strict=True)
    return _effects(trial, [Sum((one, other), (1 - share, share)) for one, other, share in sides])


def r_learner(trial: Trial, base: Base, recipe: LearnerRecipe) -> Scored:
    def task(arm: int) -> Task:
        pair, treated = trial.pair(arm)
        expected = cross_predict(base, pair, _R_FOLDS, recipe.workers)
        return residual_on_residual(replace(pair, target=pair.target - expected), treated)

    # Each task already uses the workers, so the tasks are made before any is handed out.
    tasks = [task(arm) for arm in track(trial.others, "Cross-fitting arms", len(trial.others))]
    return _effects(trial, fit_pairs(trial, base, recipe, tasks))


def dr_learner(trial: Trial, base: Base, recipe: LearnerRecipe) -> Scored:
    trial = replace(
        trial, outcome=replace(trial.outcome, fold=regroup(trial.outcome.fold, _DR_FOLDS))
    )
    models = [
        list(fit_without_folds(base, trial.of_arm(arm), _DR_FOLDS, recipe.workers))
        for arm in track(range(len(trial.arms)), "Cross-fitting arms", len(trial.arms))
    ]

    def task(arm: int) -> Task:
        pair, treated = trial.pair(arm)
        if_treated, if_not = (predict_held_out(models[each], pair) for each in (arm, 0))
        return doubly_robust(pair, treated, if_treated, if_not)

    return _effects(trial, fit_pairs(trial, base, recipe, map(task, trial.others)))


def doubly_robust(
    pair: Task, treated: Flags, if_treated: Floats | float = 0.0, if_not: Floats | float = 0.0
) -> Task:
    """A target whose mean is the effect, whatever outcomes are predicted for the two arms.

    The predictions are first moved to each arm's mean. So even without any, the target is centred,
    and adding a constant to the outcome changes nothing.
    """
    residual = pair.target - np.where(treated, if_treated, if_not)
    sizes = np.bincount(treated, pair.weight)
    offsets = np.bincount(treated, pair.weight * residual) / sizes
    slope = np.where(treated, 1 / sizes[1], -1 / sizes[0]) * sizes.sum()
    modelled = if_treated - if_not + offsets[1] - offsets[0]
    target = modelled + slope * (residual - np.where(treated, offsets[1], offsets[0]))
    return replace(pair, target=target, variance=slope**2 * pair.variance, probability=False)


def residual_on_residual(pair: Task, treated: Flags) -> Task:
    """Nie and Wager's loss as a weighted regression, for an outcome that is a residual already."""
    arm_residual = treated - np.average(treated, weights=pair.weight)
    centred = pair.target - np.average(pair.target, weights=pair.weight)
    return replace(
        pair,
        target=centred / arm_residual,
        variance=pair.variance / arm_residual**2,
        weight=pair.weight * arm_residual**2,
        probability=False,
    )


def balanced(pair: Task, treated: Flags) -> Floats:
    """Weights under which the two arms are the same size, and the average person weighs 1."""
    sizes = np.bincount(treated, pair.weight)
    weight: Floats = pair.weight * (sizes.sum() / 2 / sizes)[treated.astype(np.int8)]
    return weight


def fit_pairs(
    trial: Trial, base: Base, recipe: LearnerRecipe, tasks: Iterable[Task]
) -> list[Predictor]:
    models = recipe.workers.map(base, (replace(task, is_effect=True) for task in tasks))
    return list(track(models, "Fitting effects", len(trial.others)))


def _agreement(pair: Task, treated: Flags) -> Task:
    """1 for those who responded to the arm, and for those who did not respond without it."""
    target = np.where(treated, pair.target, 1 - pair.target)
    return replace(pair, target=target, weight=balanced(pair, treated))


def _effects(trial: Trial, models: list[Predictor]) -> Scored:
    return Scored.by_arm(trial, [trial.as_effect(model) for model in models])


fit_class_transform = partial(fit_meta, class_transform)
fit_transformed_outcome = partial(fit_meta, transformed_outcome)
fit_x_learner = partial(fit_meta, x_learner)
fit_r_learner = partial(fit_meta, r_learner)
fit_dr_learner = partial(fit_meta, dr_learner)
