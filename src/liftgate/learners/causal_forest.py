"""An honest causal forest: no tree's leaves are valued on the people who chose its splits."""

from dataclasses import replace
from functools import partial

import numpy as np

from liftgate.core.arrays import Flags, sum_by
from liftgate.core.boosting import threads_for
from liftgate.core.progress import track
from liftgate.experiment import CompressedLog
from liftgate.learners.bases.task import Examples, Task, regroup
from liftgate.learners.bases.trees import ForestParams, grow
from liftgate.learners.effect import residual_on_residual
from liftgate.learners.meta import Scored, assemble
from liftgate.learners.recipe import Fitted, LearnerRecipe
from liftgate.learners.trial import Trial, trials
from liftgate.models import Booster, Constant, Predictor, Sum

_MOST_SUBFORESTS = 5
# A leaf's effect is pulled toward the average as if this many more people had shown that.
_PRIOR_PEOPLE = 5.0


def fit_causal_forest(experiment: CompressedLog, recipe: LearnerRecipe) -> Fitted:
    params = ForestParams.from_params(recipe.params)
    found = trials(experiment, adjusted=True)
    scored = []
    for trial in found:
        arms = track(trial.others, "Growing forests", len(trial.others))
        scored.append(Scored.by_arm(trial, [_forest(trial, arm, params, recipe) for arm in arms]))
    return assemble(found, scored)


def _forest(trial: Trial, arm: int, params: ForestParams, recipe: LearnerRecipe) -> Predictor:
    """A mean of subforests. Each splits on half of the folds, and every fold has both roles."""
    task = residual_on_residual(*trial.pair(arm))
    average = float(np.average(task.target, weights=task.weight))
    task = replace(task, target=task.target - average, fold=regroup(task.fold, _MOST_SUBFORESTS))
    folds = int(task.fold.max()) + 1
    subforests: tuple[Predictor, ...] = (Constant((0.0,)),)
    if folds > 1:
        trees = -(-params.n_estimators // folds)
        subforests = tuple(
            recipe.workers.map(partial(_subforest, task, params, trees), range(folds))
        )
    return Sum(
        subforests, (trial.scale / len(subforests),) * len(subforests), trial.scale * average
    )


def splitting_half(task: Task, subforest: int) -> Flags:
    folds = int(task.fold.max()) + 1
    half: Flags = (task.fold - subforest) % folds < (folds + 1) // 2
    return half


def _subforest(task: Task, params: ForestParams, trees: int, subforest: int) -> Predictor:
    splits = splitting_half(task, subforest)
    params = params.model_copy(update={"random_state": (params.random_state + subforest) % 2**31})
    return honest_trees(task.filter(splits).pooled(), task.filter(~splits).pooled(), params, trees)


def honest_trees(
    splitting: Examples, valuing: Examples, params: ForestParams, trees: int
) -> Predictor:
    if len(splitting.target) < 2:
        return Constant((0.0,))
    settings = params.for_forest(splitting, leaf_people=max(10, np.sqrt(splitting.people) / 2))
    booster = grow(splitting, settings, trees)
    threads, totals = threads_for(len(valuing.target)), valuing.weight * valuing.target
    for tree in range(booster.num_trees()):
        found = booster.predict(valuing.features, tree, 1, pred_leaf=True, num_threads=threads)
        leaf = np.ravel(found)
        leaves = booster.dump_model(1, tree)["tree_info"][0]["num_leaves"]
        people = sum_by(leaf, valuing.weight, leaves) + _PRIOR_PEOPLE
        for place, value in enumerate(sum_by(leaf, totals, leaves) / people):
            booster.set_leaf_output(tree, place, value)
    return Booster.of(booster)
