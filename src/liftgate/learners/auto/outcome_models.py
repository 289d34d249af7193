"""The member for outcomes that are sharp and well predicted: a model of each arm's (a T-learner).

Its trees split wherever the outcome does, so they find an effect that hides among those splits with
far fewer rows than a model of the effect needs.
"""

from dataclasses import replace

import numpy as np

from liftgate.core.arrays import Flags
from liftgate.core.errors import NotEstimableError
from liftgate.experiment import CompressedLog
from liftgate.learners.auto import budgets
from liftgate.learners.auto.effects import Effects
from liftgate.learners.auto.groups import FOLDS, predict_rows
from liftgate.learners.auto.loss import RLoss
from liftgate.learners.auto.training_rows import TrainingRows
from liftgate.learners.outcome import fit_two_model
from liftgate.learners.recipe import LearnerRecipe
from liftgate.models import Columns, Predictor

# The share of the outcome's variance that the baseline must explain.
_WELL_PREDICTED = 0.1
# The standard errors by which they must lead after each fold. Stopping early saves much time.
_LEAST_LEADS = np.linspace(0, 1.5, FOLDS)
# Rows count if their propensities give at most so many times the variance of the evenest share.
_MOST_VARIANCE, _EVENEST_SHARE = 3.0, 0.02
# The folds take fewer and longer steps than the final fit.
_QUICK = {"n_estimators": 35, "learning_rate": 0.2}


def suits_outcome_models(rows: TrainingRows, loss: RLoss) -> bool:
    unexplained = (loss.count @ loss.outcome**2 + loss.squares.sum()) / rows.sample.rows
    is_well_predicted = unexplained < (1 - _WELL_PREDICTED) * rows.sample.outcome_spread**2
    return bool(is_well_predicted) and rows.whole.rows < budgets.OUTCOME_MODEL_ROWS


def with_outcome_models(
    effects: Effects, rows: TrainingRows, loss: RLoss, recipe: LearnerRecipe
) -> Effects:
    """`effects`, averaged with the T-learner's as far as those predict better out of fold."""
    sample, groups = rows.sample, rows.groups
    # On rows from before a change, the stale effects would win.
    is_even = _has_even_propensities(sample) & rows.contrasts.is_current(sample)
    last = np.unique(groups.of_cell[is_even])[: budgets.OUTCOME_MODEL_GROUPS].max(initial=-1)
    cells = np.flatnonzero(is_even & (groups.of_cell <= last))
    some, loss = sample.filter(cells, recount=False), loss.take(cells)
    fitted, fold = rows.by_cell(rows.predicted(effects))[cells], groups.fold[groups.of_cell[cells]]
    held_out, quick = np.zeros_like(fitted), replace(recipe, params=_QUICK)
    for number, least_lead in enumerate(_LEAST_LEADS):
        own, judged = fold == number, np.flatnonzero(fold <= number)
        if own.all() or not own.any():
            return effects
        try:
            model = _t_learner(some.filter(~own, recount=False), quick)
        except NotEstimableError:
            return effects
        held_out[own] = rows.contrasts.of_effects(predict_rows(model, some.cells.features[own]))
        lead, error = loss.take(judged).lead(fitted[judged], held_out[judged])
        if lead <= least_lead * error:
            return effects
    model = _t_learner(some, recipe)
    predicted = predict_rows(model, sample.cells.features[groups.example])
    share = lead / loss.distance(fitted, rows.by_cell(predicted)[cells])
    return effects.mixed_with(Effects((model,), (1.0,), {"outcomes": predicted}), share)


def _has_even_propensities(rows: CompressedLog) -> Flags:
    """The T-learner weights people by inverse propensities, so explored lists would add noise."""
    chances = rows.design.probabilities
    inverse = np.divide(1, chances, out=np.zeros_like(chances), where=chances != 0)
    variance = np.nan_to_num(inverse.sum(axis=1), nan=np.inf)[rows.cells.design]
    usual = np.quantile(variance, _EVENEST_SHARE, method="lower")
    return np.asarray(np.isfinite(variance) & (variance <= _MOST_VARIANCE * usual))


def _t_learner(rows: CompressedLog, recipe: LearnerRecipe) -> Predictor:
    model = fit_two_model(rows, recipe).model
    assert isinstance(model, Predictor)
    return Columns((model,), tuple(range(1, len(rows.arms))))
