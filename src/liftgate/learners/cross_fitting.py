"""Judging a model on training rows that it did not see."""

from dataclasses import replace
from functools import partial

import numpy as np

from liftgate.core.arrays import Flags, Floats
from liftgate.core.errors import NotEstimableError
from liftgate.core.progress import track
from liftgate.core.workers import THIS_PROCESS
from liftgate.decision import Calibration
from liftgate.estimation.doubly_robust import DoublyRobustScores
from liftgate.experiment import CompressedLog
from liftgate.learners.bases.task import regroup
from liftgate.learners.recipe import Learner, LearnerRecipe
from liftgate.learners.rising import rising_curve
from liftgate.learners.support import comparable

_MOST_FOLDS = 5


def held_out_folds(experiment: CompressedLog) -> list[Flags]:
    """The cells of each fold that can be spared: the other folds still hold every arm."""
    fold, arm = regroup(experiment.fold, _MOST_FOLDS), experiment.cells.arm
    folds = [fold == number for number in range(fold.max() + 1)]
    arms = len(experiment.arms)
    spared = [cells for cells in folds if np.bincount(arm[~cells], minlength=arms).all()]
    if not spared:
        raise NotEstimableError(
            f"Not estimable: {experiment.rows:,} training rows are too few to cross-validate, as "
            "tuning and the methods that only rank must. Use method: two_model without train.tune."
        )
    return spared


def aipw_effects(dr_scores: DoublyRobustScores, arm: int) -> Floats:
    """Each cell's AIPW score for an arm minus that for control."""
    experiment = dr_scores.experiment
    sign = (experiment.cells.arm == arm).astype(np.float64) - (experiment.cells.arm == 0)
    average = dr_scores.arm_offsets[arm] - dr_scores.arm_offsets[0]
    effects: Floats = average + sign * dr_scores.residual / experiment.propensity
    return effects


def calibrations(
    learner: Learner, experiment: CompressedLog, recipe: LearnerRecipe
) -> tuple[Calibration, ...]:
    """For each arm but control, the curve from out-of-fold scores to effects."""
    folds = held_out_folds(experiment)
    score = partial(_held_out_scores, learner, experiment, replace(recipe, workers=THIS_PROCESS))
    scores = np.concatenate(list(track(recipe.workers.map(score, folds), "Folds", len(folds))))
    cells = np.concatenate([np.flatnonzero(fold) for fold in folds])
    dr_scores, curves = DoublyRobustScores.doubly_robust(experiment), []
    for arm in range(1, len(experiment.arms)):
        known = comparable(experiment, arm)[cells]
        used = cells[known]
        inputs, outputs = rising_curve(
            scores[known, arm], aipw_effects(dr_scores, arm)[used], experiment.cells.count[used]
        )
        curves.append(Calibration(tuple(inputs.tolist()), tuple(outputs.tolist())))
    return tuple(curves)


def _held_out_scores(
    learner: Learner, experiment: CompressedLog, recipe: LearnerRecipe, held_out: Flags
) -> Floats:
    model, patterns = learner(experiment.filter(~held_out), recipe).model, experiment.patterns
    present, of_cell = np.unique(patterns.of_cell[held_out], return_inverse=True)
    return model.predict(experiment.cells.features[patterns.example[present]])[of_cell]
