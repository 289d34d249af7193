"""Fitting what allocation needs besides the scores: the outcome's level, and guardrails' effects.

The allocator picks whoever looks cheap and harmless, so any noise in these predictions would show
as overspending or harm. They are therefore calibrated out of fold, unless the method shrinks its
own, as `auto` does.
"""

from dataclasses import replace

import numpy as np

from liftgate.core.arrays import Floats, Integers, sum_by
from liftgate.decision import Calibration
from liftgate.decision.sample import sampled_cells
from liftgate.decision.side_models import GuardrailModel, LevelModel, SideModels, calibrated
from liftgate.estimation.baseline import outcome_trees
from liftgate.estimation.contrast import arm_weights, contrast
from liftgate.estimation.doubly_robust import DoublyRobustScores
from liftgate.estimation.outliers import without_outliers
from liftgate.estimation.precision import wave_precision
from liftgate.experiment import CompressedLog
from liftgate.learners.bases.task import regroup
from liftgate.learners.cross_fitting import calibrations
from liftgate.learners.methods import MethodChoice, method_of
from liftgate.learners.recipe import LearnerRecipe
from liftgate.learners.support import comparable
from liftgate.models import Booster, Constant, Model, Predictor, Sum

_SELF_CALIBRATED = ("auto", "best_arm")
# Sequential validation judges about this share of a log's rows.
_JUDGED_SHARE = 0.75
_FOLDS = 3
_MOST_LEVEL_CELLS = 300_000
_FEWEST_LEVEL_CELLS = 100
# How far the slope of an arm's outcome on the baseline is expected to lie from 1.
_SLOPE_SPREAD = 0.2


def fit_side_models(
    method: MethodChoice,
    experiment: CompressedLog,
    sample: CompressedLog,
    recipe: LearnerRecipe,
    model: Model,
    curves: tuple[Calibration, ...],
) -> SideModels:
    """For a policy whose `model` and calibration `curves` this method fitted on `sample`."""
    level = None
    if recipe.needs_level:
        level = _level(sample, model, curves or _curves(method, sample, recipe))
    outcomes = (guardrail.outcome for guardrail in recipe.economics.guardrails)
    return SideModels(
        level, {o: _guardrail(method, experiment.of_outcome(o), recipe) for o in outcomes}
    )


def _curves(
    method: MethodChoice, experiment: CompressedLog, recipe: LearnerRecipe
) -> tuple[Calibration, ...]:
    if method in _SELF_CALIBRATED:
        return ()
    return calibrations(method_of(method).learner, experiment, recipe)


def _guardrail(method: MethodChoice, whole: CompressedLog, recipe: LearnerRecipe) -> GuardrailModel:
    experiment = whole.sample()
    cells = experiment.cells
    if method_of(method).family == "assignment" or callable(method):
        # These learn who is worth an arm's cost, or were written for the main outcome.
        method, recipe = "auto", replace(recipe, params={})
    elif method in ("response", "two_model_ratio", "class_transform"):
        method = "two_model"
    if not cells.squares.any() and not np.ptp(cells.mean):
        method = "best_arm"
    winsorized, chosen = without_outliers(experiment), method_of(method)
    model = chosen.learner(whole if chosen.reads_partitions else winsorized, recipe).model
    curves = _curves(method, winsorized, recipe)
    some, people = sampled_cells(cells.count)
    predicted = calibrated(model.predict(cells.features[some]), curves)
    shifts, variances = np.zeros((2, len(experiment.arms)))
    dr_scores, cell_weights = DoublyRobustScores.unadjusted(experiment), wave_precision(experiment)
    # These rows may be a part of their waves, of which the gate sees more.
    in_waves = sum(experiment.log_waves[wave] for wave in np.unique(experiment.wave))
    judged = (experiment.settings.holdout or _JUDGED_SHARE) * in_waves
    # More rows of the same clusters add less than rows of other clusters would.
    totals = cells.count * dr_scores.residual
    noise = totals, totals * dr_scores.residual + dr_scores.squares
    if experiment.thinned_to < 1:
        sampled = replace(experiment, thinned_to=1.0).design_effect(*noise)
        judged *= sampled / experiment.design_effect(*noise)
    for arm in range(1, len(experiment.arms)):
        # As the gate measures it: a wave that explored little adds little, and takes nothing away.
        known = comparable(experiment, arm)
        eligible = np.average(known, weights=cells.count * cell_weights)
        weights = known[:, None] * arm_weights(len(experiment.arms), arm)
        measured = contrast(dr_scores, weights, cell_weights=cell_weights)
        among = people * known[some] if known[some].any() else people
        shifts[arm] = measured.value / eligible - np.average(predicted[:, arm], weights=among)
        variances[arm] = measured.standard_error**2 / eligible * experiment.rows / judged
    return GuardrailModel(model, curves, tuple(shifts.tolist()), tuple(variances.tolist()))


def _level(experiment: CompressedLog, model: Model, curves: tuple[Calibration, ...]) -> LevelModel:
    """Trees for the outcome less its predicted effect, and a straight line on them for each arm."""
    # Cells are in random order.
    cells, arms = experiment.cells.take(slice(_MOST_LEVEL_CELLS)), len(experiment.arms)
    effects = calibrated(model.predict(cells.features), curves)
    untreated = cells.mean - effects[np.arange(len(cells)), cells.arm]
    origin, scale = np.average(untreated, weights=cells.count), experiment.outcome_spread
    target, fold = (untreated - origin) / scale, regroup(experiment.fold[: len(cells)], _FOLDS)
    trees: Predictor = Constant((0.0,))
    predicted = np.zeros(len(cells))
    if cells.features.shape[1] and len(cells) >= _FEWEST_LEVEL_CELLS and fold.max():
        grower = outcome_trees(cells.features, experiment.schema.categorical, cells.count, 0.1)
        fitted = grower.cross_fit(target, fold, most_rounds=150)
        if fitted.rounds:
            for booster in fitted.boosters:
                booster.best_iteration = fitted.rounds
            parts = tuple(map(Booster.of, fitted.boosters))
            trees, predicted = Sum(parts, (1 / len(parts),) * len(parts)), fitted.out_of_fold
    intercepts, slopes = _lines(predicted, target, cells.count, cells.arm, arms)
    by_arm = Sum(
        (trees,), (tuple((scale * slopes).tolist()),), tuple((origin + scale * intercepts).tolist())
    )
    return LevelModel(by_arm, curves, 0.0 if experiment.cells.mean.min() >= 0 else None)


def _lines(
    predicted: Floats, target: Floats, count: Floats, arm: Integers, arms: int
) -> tuple[Floats, Floats]:
    """Each arm's intercept and slope, for a `target` whose variance is about 1."""
    people = np.maximum(sum_by(arm, count, arms), 1)
    centres, means = (sum_by(arm, count * values, arms) / people for values in (predicted, target))
    apart, prior = predicted - centres[arm], _SLOPE_SPREAD**-2
    slopes = (sum_by(arm, count * apart * target, arms) + prior) / (
        sum_by(arm, count * apart**2, arms) + prior
    )
    return means - slopes * centres, slopes
