"""Methods that model the mean outcome under each arm."""

from dataclasses import replace
from functools import partial

import numpy as np

from liftgate.core.errors import SettingsError
from liftgate.core.progress import track
from liftgate.learners.bases.task import Base
from liftgate.learners.meta import Scored, fit_meta
from liftgate.learners.recipe import LearnerRecipe
from liftgate.learners.trial import Trial
from liftgate.models import AgainstFirst, Columns, EachArm, Predictor, Sum
from liftgate.schema.features import Feature, Schema

# No prediction counts as less than this share of the mean outcome in a ratio.
_RATIO_FLOOR = 0.01


def arm_models(trial: Trial, base: Base, recipe: LearnerRecipe) -> list[Predictor]:
    """A model of the standardised outcome in each arm."""
    arms = len(trial.arms)
    models = recipe.workers.map(base, map(trial.of_arm, range(arms)))
    return list(track(models, "Fitting arms", arms))


def two_model(trial: Trial, base: Base, recipe: LearnerRecipe) -> Scored:
    models = arm_models(trial, base, recipe)
    # A logistic model's coefficients stay in log odds.
    units = 1.0 if trial.outcome.probability else trial.scale
    shown: dict[str, Predictor] = {
        name: Sum((model,), (units,)) for name, model in zip(trial.names, models, strict=True)
    }
    return _contrasted(trial, Columns(tuple(models)), shown)


def two_model_ratio(trial: Trial, base: Base, recipe: LearnerRecipe) -> Scored:
    task = trial.outcome
    mean = trial.origin + trial.scale * np.average(task.target, weights=task.weight)
    if mean <= 0 or trial.origin + trial.scale * task.target.min() < -1e-6 * mean:
        raise SettingsError(
            "two_model_ratio needs an outcome that is never negative and sometimes positive. "
            "Use method: two_model, which takes the difference."
        )
    scored = two_model(trial, base, recipe)
    assert scored.outcomes is not None
    return replace(scored, scores=AgainstFirst(scored.outcomes, _RATIO_FLOOR * float(mean)))


def response(trial: Trial, base: Base, recipe: LearnerRecipe) -> Scored:
    """Ranks by the outcome under each arm, relative to the experiment's mean or lowest value."""
    scored = two_model(trial, base, recipe)
    assert isinstance(scored.outcomes, Sum)
    # Adding the origin would cost the digits that tell people apart, where it is huge.
    outcomes = replace(scored.outcomes, offset=0.0)
    return replace(scored, scores=Columns((outcomes,), tuple(trial.others)))


def s_learner(trial: Trial, base: Base, recipe: LearnerRecipe) -> Scored:
    task, arms = trial.outcome, len(trial.arms)
    keys, pattern = np.unique(task.pattern * arms + trial.arm, return_inverse=True)
    features = np.empty((len(keys), task.features.shape[1] + 1), dtype=np.float32)
    features[:, :-1], features[:, -1] = task.features.take(keys // arms, axis=0), keys % arms
    schema = Schema((*task.schema.features, Feature("(arm)", "category", trial.names)))
    model = base(replace(task, schema=schema, features=features, pattern=pattern))
    shown = Sum((model,), (1.0 if task.probability else trial.scale,))
    return replace(_contrasted(trial, EachArm(model, arms), {"all arms": shown}), schema=schema)


def _contrasted(trial: Trial, standardised: Predictor, shown: dict[str, Predictor]) -> Scored:
    outcomes = Sum((standardised,), (trial.scale,), trial.origin)
    return Scored(trial.as_effect(AgainstFirst(standardised)), shown, outcomes)


fit_two_model = partial(fit_meta, two_model)
fit_two_model_ratio = partial(fit_meta, two_model_ratio, ranks_only=True)
fit_response = partial(fit_meta, response, ranks_only=True)
fit_s_learner = partial(fit_meta, s_learner)
