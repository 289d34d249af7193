"""Train a method and turn its model into a policy."""

from dataclasses import replace
from functools import partial
from typing import Any

from liftgate.core.errors import SettingsError, suggest
from liftgate.core.workers import THIS_PROCESS, Workers
from liftgate.decision import Economics, Policy, PolicySettings
from liftgate.estimation.fingerprint import rows_fingerprint
from liftgate.estimation.outliers import without_outliers
from liftgate.experiment import Experiment
from liftgate.experiment.experiment import require_experiment
from liftgate.learners.cross_fitting import calibrations
from liftgate.learners.methods import MethodChoice, method_name, method_of
from liftgate.learners.recipe import Fitted, LearnerRecipe
from liftgate.learners.settings import TrainSettings
from liftgate.learners.side_models import fit_side_models
from liftgate.learners.support import average_effects
from liftgate.learners.tuning import tune


def fit(train: Experiment, *, workers: Workers = THIS_PROCESS, **keys: Any) -> Policy:
    """Learn a policy from training rows. `keys` are those of `train:` and `policy:`."""
    require_experiment(train, "fit")
    known = [*TrainSettings.model_fields, *PolicySettings.model_fields]
    for key in keys:
        if key not in known:
            raise SettingsError(f"fit: unknown key {key!r}. {suggest(key, known)}")
    policy = {key: keys.pop(key) for key in PolicySettings.model_fields if key in keys}
    settings = TrainSettings.parse(keys, "train")
    settings.require_base_is_used()
    return fit_policy(train, settings, PolicySettings.parse(policy, "policy"), workers)


def fit_policy(
    train: Experiment,
    settings: TrainSettings,
    policy: PolicySettings,
    workers: Workers = THIS_PROCESS,
) -> Policy:
    if not method_of(settings.method).has_params and (settings.params or settings.tune):
        raise SettingsError(
            f"{method_name(settings.method)} has nothing to set or tune. Remove train.params and "
            "train.tune, or name a method that takes them, such as x_learner."
        )
    train.require_probabilities()
    if policy.extra_columns:
        train = train.carrying(policy.extra_columns)
    economics, winsorized = Economics.for_experiment(policy, train), without_outliers(train)
    recipe = LearnerRecipe(economics, settings.base, settings.params, workers, settings.calibration)
    # With no features, all that any method can learn is which arm is best.
    method = settings.method if train.schema.features else "best_arm"
    tuned = None
    if settings.tune is not None and train.schema.features:
        tuned = tune(
            partial(_train, method), method_of(method).family, winsorized, recipe, settings.tune
        )
        recipe = replace(recipe, params=settings.params | tuned["params"])
    trained = _train(method, train if callable(method) else winsorized, recipe)[0]
    details = trained.details if tuned is None else {**trained.details, "tuned": tuned}
    return replace(trained, details=details, training=rows_fingerprint(train))


def _train(method: MethodChoice, train: Experiment, recipe: LearnerRecipe) -> tuple[Policy, Fitted]:
    # First, because it refuses rows that lack an arm.
    effects = average_effects(train)
    learner = method_of(method).learner
    fitted = learner(train, recipe)
    curves = calibrations(learner, train, recipe) if fitted.model.ranks_only else ()
    policy = Policy.build(
        train,
        fitted.model,
        recipe.economics,
        method=method_name(method),
        average_effects=effects if fitted.average_effects is None else fitted.average_effects,
        calibrations=curves,
        side_models=fit_side_models(method, train, recipe, fitted.model, curves),
        details=fitted.details,
    )
    return policy.single_arm() if method == "best_arm" else policy, fitted
