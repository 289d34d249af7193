"""Arms that a policy was not trained on: each is a weighted sum of the arms that it knows."""

from dataclasses import replace
from typing import TypeVar, cast

import numpy as np

from liftgate.core.arrays import Floats
from liftgate.decision.economics import Economics
from liftgate.decision.offers import Forecast
from liftgate.decision.priced_model import PricedModel
from liftgate.decision.settings import PolicySettings
from liftgate.decision.side_models import Calibration, GuardrailModel, SideModels
from liftgate.models import Model, Predictor, Scores, Sum
from liftgate.models.binned import Mixed
from liftgate.models.offers import kriging_weights
from liftgate.schema.labels import match_label
from liftgate.schema.offers import Catalogue, new_offers
from liftgate.schema.settings import DataSettings

AnyPolicy = TypeVar("AnyPolicy", bound=PricedModel)


def giving_new_offers(policy: AnyPolicy, data: DataSettings, settings: PolicySettings) -> AnyPolicy:
    """A policy that was trained at these settings, with the catalogue's new offers open."""
    offering = with_new_offers(policy, data)
    return policy if offering is policy else offering.under(settings, None, data.eligible)


def with_new_offers(policy: AnyPolicy, data: DataSettings) -> AnyPolicy:
    """With the offers of the catalogue that it lacks. Closed until `under` prices them."""
    new = new_offers(data.offers, policy.arms)
    new = tuple(arm for arm in new if data.arms is None or match_label(arm, data.arms) is not None)
    if not new:
        return policy
    economics = replace(policy.economics, arms=policy.arms + new)
    return with_closed_arms(policy, economics, data.offers)


def with_closed_arms(policy: AnyPolicy, economics: Economics, catalogue: Catalogue) -> AnyPolicy:
    """The policy for all the arms of `economics`, of which nobody gets those that are new to it.

    A new arm's predictions are those that its attributes suggest, or control's without a catalogue.
    """
    is_known = np.isin(economics.arms, policy.arms)
    closed = (*policy.economics.closed, *np.array(economics.arms)[~is_known].tolist())
    economics = replace(economics, closed=closed)
    return _for_arms(policy, economics, *kriging_weights(catalogue, economics.arms, is_known))


def without_new_offers(policy: AnyPolicy, arms: int) -> AnyPolicy:
    """The policy for its first so many arms, if the others are offers that it never saw."""
    if len(policy.arms) <= arms or any(policy.arm_rows[arms:]):
        return policy
    kept, new, settings = policy.arms[:arms], policy.arms[arms:], policy.economics.settings
    policy = policy.under(settings, kept)
    economics = replace(policy.economics, arms=kept, settings=settings.without_arms(new), closed=())
    return _for_arms(policy, economics, np.eye(len(policy.arms), arms), np.zeros(arms))


def _for_arms(
    policy: AnyPolicy, economics: Economics, weights: Floats, novelty: Floats
) -> AnyPolicy:
    """`weights` is the policy's arms × those of `economics`."""
    arms, is_known = economics.arms, np.isin(economics.arms, policy.arms)
    nearest = 1 + weights[1:].argmax(axis=0)
    forecast, level, sample = policy.sample.forecast, policy.side_models.level, policy.sample

    def mixed(model: Model) -> Model:
        return Scores(Mixed(cast(Predictor, model), weights[:, 1:]), model.ranks_only)

    def curves(known: tuple[Calibration, ...]) -> tuple[Calibration, ...]:
        return known and tuple(known[arm - 1] for arm in nearest[1:])

    def of_all(by_arm: tuple[float, ...], matrix: Floats = weights) -> tuple[float, ...]:
        return tuple((by_arm @ matrix).tolist())

    if level is not None:
        by_arm = Mixed(cast(Predictor, level.model), weights)
        level = replace(level, model=by_arm, calibrations=curves(level.calibrations))
    guardrails = {
        name: GuardrailModel(
            mixed(rail.model),
            curves(rail.calibrations),
            of_all(rail.shifts),
            of_all(rail.variances, np.abs(weights)),
        )
        for name, rail in policy.side_models.guardrails.items()
    }
    variances = policy.variances
    if variances is not None:
        # A new offer may differ from what was expected as much as the known ones differ.
        effects = forecast.effects[:, 1:] if len(policy.arms) > 2 else forecast.effects
        unknown = novelty[1:] * np.average(effects.var(axis=1, ddof=1), weights=sample.count)
        variances = Sum((Mixed(variances, np.abs(weights[1:, 1:])),), (1.0,), (*unknown.tolist(),))
    forecast = Forecast(
        forecast.effects @ weights,
        None if forecast.levels is None else forecast.levels @ weights,
        {name: effects @ weights for name, effects in forecast.side_effects.items()},
    )
    return replace(
        policy,
        arms=arms,
        economics=economics,
        model=mixed(policy.model),
        variances=variances,
        calibrations=curves(policy.calibrations),
        side_models=SideModels(level, guardrails),
        sample=replace(sample, forecast=forecast),
        average_effects=of_all(policy.average_effects),
        arm_rows=of_all(policy.arm_rows, weights * is_known),
        slack={name: of_all(charges, np.abs(weights)) for name, charges in policy.slack.items()},
        fixed=None if policy.fixed is None else arms.index(policy.arms[policy.fixed]),
    )
