"""The steps of `auto`, in order."""

from dataclasses import replace
from functools import reduce

import numpy as np
from threadpoolctl import threadpool_limits

from liftgate.core.arrays import Floats
from liftgate.experiment import CompressedLog
from liftgate.experiment.totals import add
from liftgate.learners.auto.averages import fit_averages
from liftgate.learners.auto.baseline import design_effect
from liftgate.learners.auto.contrasts import Contrasts
from liftgate.learners.auto.effects import Effects
from liftgate.learners.auto.groups import pool
from liftgate.learners.auto.hurdle import outcome_parts
from liftgate.learners.auto.levels import with_levels
from liftgate.learners.auto.loss import RLoss
from liftgate.learners.auto.members import CLEAR_VARIATION
from liftgate.learners.auto.outcome_models import suits_outcome_models, with_outcome_models
from liftgate.learners.auto.parts import fit_part
from liftgate.learners.auto.recency import latest_change
from liftgate.learners.auto.sampling import draw_sample
from liftgate.learners.auto.terms import build_terms
from liftgate.learners.auto.training_rows import TrainingRows
from liftgate.learners.best_arm import fit_best_arm
from liftgate.learners.recipe import Fitted, LearnerRecipe
from liftgate.models import Binned, Constant, Scores
from liftgate.models.binned import Bins

_FEWEST_PEOPLE = 40


def fit_auto(experiment: CompressedLog, recipe: LearnerRecipe) -> Fitted:
    sample, expansion = draw_sample(experiment)
    if sample.rows >= _FEWEST_PEOPLE and sample.schema.features and np.ptp(sample.cells.mean):
        # BLAS sums in an order that depends on its number of threads.
        with threadpool_limits(1, user_api="blas"):
            groups, bins = pool(sample)
            if len((terms := build_terms(groups)).term):
                contrasts = Contrasts.of(sample)
                rows = TrainingRows(experiment, sample, expansion, groups, bins, terms, contrasts)
                return _fit(rows, recipe)
    return replace(fit_best_arm(sample, recipe), details={"members": {}})


def _fit(rows: TrainingRows, recipe: LearnerRecipe) -> Fitted:
    sample = rows.sample
    learned = reduce(add, (fit_part(rows, part, recipe.workers) for part in outcome_parts(sample)))
    loss = rows.contrasts.loss(sample, learned.residual, learned.squares)
    loss = replace(loss, design_effect=design_effect(sample, loss))
    effects = with_levels(_on_features(learned.effects, rows.bins), rows, loss)
    if learned.evidence > CLEAR_VARIATION / 2 and suits_outcome_models(rows, loss):
        effects = with_outcome_models(effects, rows, loss, LearnerRecipe(recipe.economics))

    offset, averages, variance = fit_averages(rows, loss, learned.constant, effects)
    if rows.contrasts.change is None:
        predicted = rows.predicted(effects) + offset
        change = latest_change(rows, predicted, learned.baseline, loss.design_effect)
        if change is not None:
            return _fit(replace(rows, contrasts=replace(rows.contrasts, change=change)), recipe)
    variance += _variance_of_other_members(rows, loss, effects)
    details: dict[str, object] = {"members": effects.shares(rows.groups.people)}
    if rows.contrasts.change is not None:
        is_since = rows.contrasts.is_current(sample)
        details["changed_in"] = sample.waves[sample.wave[is_since].min()]
    return Fitted(
        Scores(effects.model(offset)) if effects.models else Constant((0.0, *offset.tolist())),
        details,
        np.r_[0.0, averages],
        variances=_on_features(learned.variances, rows.bins).model(variance),
    )


def _on_features(on_codes: Effects, bins: Bins) -> Effects:
    if not on_codes.models:
        return on_codes
    return replace(on_codes, models=(Binned(bins, on_codes.model()),), weights=(1.0,))


def _variance_of_other_members(rows: TrainingRows, loss: RLoss, effects: Effects) -> Floats:
    """For each arm, the mean squared error of the members that have no posterior variance.

    For a shrinkage estimate, that is about its covariance with its own residuals.
    """
    predicted = rows.predicted(effects)
    others = predicted - effects.by_member.get("smooth", 0.0)
    covariance, _ = loss.lead(rows.by_cell(predicted), rows.by_cell(others))
    share = max(covariance, 0) / loss.distance(rows.by_cell(others), np.zeros(1))
    spread = np.average((others - others.mean(axis=0)) ** 2, axis=0, weights=rows.groups.people)
    return np.asarray(share * spread)
