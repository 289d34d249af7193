"""The member for outcomes that are sharp and well predicted: a model of each arm's (a T-learner).

Its trees split wherever the outcome does, so they find an effect that hides among those splits with
far fewer rows than a model of the effect needs.
"""

import numpy as np

from liftgate.core.arrays import Floats
from liftgate.core.errors import NotEstimableError
from liftgate.experiment import Experiment
from liftgate.learners.auto import budgets
from liftgate.learners.auto.effects import Effects
from liftgate.learners.auto.groups import FOLDS, Groups, predict_rows
from liftgate.learners.auto.loss import RLoss
from liftgate.learners.outcome import fit_two_model
from liftgate.learners.recipe import LearnerRecipe
from liftgate.models import Columns, Predictor, Sum

# The standard errors by which they must lead after each fold. Stopping early saves much time.
_LEAST_LEADS = np.linspace(0, 1.5, FOLDS)


def with_outcome_models(
    effects: Effects,
    sample: Experiment,
    groups: Groups,
    loss: RLoss,
    of_arms: Floats,
    recipe: LearnerRecipe,
) -> Effects:
    """`effects`, averaged with the T-learner's as far as those predict better out of fold.

    `of_arms` turns effects into the contrasts of `loss`.
    """
    cells = np.flatnonzero(groups.of_cell < budgets.OUTCOME_MODEL_GROUPS)
    some, loss = sample.filter(cells, recount=False), loss.take(cells)
    group, shape = groups.of_cell[cells], (len(groups), len(of_arms))
    fitted, fold = effects.predicted(shape)[group] @ of_arms, groups.fold[group]
    models, held_out = [], np.zeros_like(fitted)
    for number, least_lead in enumerate(_LEAST_LEADS):
        own, judged = fold == number, np.flatnonzero(fold <= number)
        if own.all() or not own.any():
            return effects
        try:
            model = fit_two_model(some.filter(~own, recount=False), recipe).model
        except NotEstimableError:
            return effects
        assert isinstance(model, Predictor)
        models.append(Columns((model,), tuple(range(1, len(some.arms)))))
        held_out[own] = predict_rows(models[-1], some.cells.features[own]) @ of_arms
        lead, error = loss.take(judged).lead(fitted[judged], held_out[judged])
        if lead <= least_lead * error:
            return effects
    mean = Sum(tuple(models), (1 / FOLDS,) * FOLDS)
    predicted = predict_rows(mean, sample.cells.features[groups.example])
    share = lead / loss.distance(fitted, predicted[group] @ of_arms)
    return effects.mixed_with(Effects((mean,), (1.0,), {"outcomes": predicted}), share)
