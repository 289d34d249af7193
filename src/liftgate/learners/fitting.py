"""Train a method and turn its model into a policy."""

from dataclasses import replace
from functools import partial
from typing import Any

from liftgate.core.errors import SettingsError
from liftgate.core.workers import THIS_PROCESS, Workers
from liftgate.decision import Economics, PolicySettings, PricedModel
from liftgate.decision.new_offers import giving_new_offers, with_closed_arms
from liftgate.decision.policy import Policy
from liftgate.estimation.fingerprint import rows_fingerprint
from liftgate.estimation.outliers import without_outliers
from liftgate.experiment import CompressedLog, Experiment
from liftgate.experiment.experiment import log_of
from liftgate.learners.cross_fitting import calibrations
from liftgate.learners.keywords import parse_keywords
from liftgate.learners.methods import MethodChoice, method_name, method_of
from liftgate.learners.recipe import Fitted, LearnerRecipe
from liftgate.learners.settings import TrainSettings
from liftgate.learners.side_models import fit_side_models
from liftgate.learners.support import average_effects, comparable_arms
from liftgate.learners.tuning import tune


def fit(train: Experiment, *, workers: Workers = THIS_PROCESS, **keys: Any) -> Policy:
    """Learn a policy from training rows, without validating them or judging it.

    Args:
        train: The rows to learn from, such as the first part of `Experiment.split`.
        workers: Where independent fits run. By default, in this process.
        **keys: Keys of `train:` and `policy:` in params.yaml.
    """
    log = log_of(train, "fit")
    settings, terms = parse_keywords(keys, policy=PolicySettings).values()
    return Policy(giving_new_offers(fit_policy(log, settings, terms, workers), log.settings, terms))


def fit_policy(
    train: CompressedLog,
    settings: TrainSettings,
    policy: PolicySettings,
    workers: Workers = THIS_PROCESS,
    needs_level: bool = False,
) -> PricedModel:
    """A policy for the experiment's arms. Nobody gets one that cannot be compared with control."""
    if not method_of(settings.method).has_params and (settings.params or settings.tune):
        raise SettingsError(
            f"{method_name(settings.method)} has nothing to set or tune. Remove train.params and "
            "train.tune, or name a method that takes them, such as x_learner."
        )
    train.require_probabilities()
    if policy.extra_columns:
        train = train.carrying(policy.extra_columns)
    sample = train.sample()
    needs_level |= any(cost.per_outcome for cost in policy.costs.values())
    economics, known = Economics.for_experiment(policy, sample), comparable_arms(sample)
    if known is not sample:
        terms = policy.without_arms([arm for arm in train.arms if arm not in known.arms])
        trained = fit_policy(known, settings, terms, workers, needs_level)
        trained = with_closed_arms(trained, economics, train.settings.offers)
        return replace(trained, training=rows_fingerprint(sample))
    recipe = LearnerRecipe(
        economics, settings.base, settings.params, workers, settings.calibration, needs_level
    )
    # With no features, all that any method can learn is which arm is best.
    method = settings.method if train.schema.features else "best_arm"
    tuning = {}
    if settings.tune is not None and train.schema.features:
        family, winsorized = method_of(method).family, without_outliers(sample)
        tuning["tuned"] = tune(partial(_train, method), family, winsorized, recipe, settings.tune)
        recipe = replace(recipe, params=settings.params | tuning["tuned"]["params"])
    trained = _train(method, train, recipe)[0]
    return replace(trained, details=trained.details | tuning, training=rows_fingerprint(sample))


def _train(
    method: MethodChoice, train: CompressedLog, recipe: LearnerRecipe
) -> tuple[PricedModel, Fitted]:
    sample = train.sample() if callable(method) else without_outliers(train.sample())
    # First, because it refuses rows that lack an arm.
    effects = average_effects(sample)
    learner = method_of(method).learner
    fitted = learner(train if method_of(method).reads_partitions else sample, recipe)
    curves = calibrations(learner, sample, recipe) if fitted.model.ranks_only else ()
    policy = PricedModel.build(
        sample,
        fitted.model,
        recipe.economics,
        method=method_name(method),
        variances=fitted.variances,
        average_effects=effects if fitted.average_effects is None else fitted.average_effects,
        calibrations=curves,
        side_models=fit_side_models(method, train, sample, recipe, fitted.model, curves),
        details=fitted.details,
    )
    policy = replace(policy, arm_rows=tuple(train.arm_rows.tolist()))
    return policy.single_arm() if method == "best_arm" else policy, fitted
