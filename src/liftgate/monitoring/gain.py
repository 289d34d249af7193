"""What a batch's outcomes show: the gain beside the promise, and each guardrail's change."""

from dataclasses import asdict
from statistics import NormalDist

import numpy as np

from liftgate.core.estimate import Estimate
from liftgate.decision import Guardrail, PricedModel
from liftgate.estimation.contrast import Z_95, contrast, over_control
from liftgate.estimation.doubly_robust import DoublyRobustScores
from liftgate.evaluation.value import Valuation
from liftgate.experiment import Experiment
from liftgate.report.wording import per_thousand

# The chance of an alert when the promise holds; and of any when every guardrail just holds.
_SIGNIFICANCE = 0.01
# A shortfall matters from this share of the promise.
_MATERIAL = 0.25


def in_words(estimate: Estimate) -> str:
    return per_thousand(asdict(estimate))


def realised_gain(policy: PricedModel, wave: Experiment) -> Estimate:
    """The policy's net gain per person over control, at each person's prices."""
    dr_scores, allocation = DoublyRobustScores.doubly_robust(wave), policy.allocate(wave)
    return (
        Valuation(dr_scores, policy.economics, allocation, wave.arms[0], allocation)
        .checked()
        .gain_over_control
    )


def falls_short(realised: Estimate, promised: Estimate | None) -> bool:
    """Whether the gain is really and materially below the promise, or below 0 if there is none."""
    promise = promised or Estimate.normal(0, 0)
    # The sides of the two intervals that face each other; they are wider for rare outcomes.
    reach = np.hypot(realised.high - realised.value, promise.value - promise.low)
    noise = reach * NormalDist().inv_cdf(1 - _SIGNIFICANCE) / Z_95
    return bool(promise.value - realised.value > max(noise, _MATERIAL * abs(promise.value)))


def outcome_change(policy: PricedModel, wave: Experiment) -> Estimate:
    """What the policy does to the wave's outcome, per person, before any value or cost."""
    weights = over_control(policy.allocate(wave).shares)
    return contrast(DoublyRobustScores.doubly_robust(wave), weights).estimate()


def is_broken(guardrail: Guardrail, change: Estimate, guardrails: int) -> bool:
    """Whether the harm is proven to pass the limit."""
    reach = change.value - change.low if guardrail.direction > 0 else change.high - change.value
    noise = reach * NormalDist().inv_cdf(1 - _SIGNIFICANCE / guardrails) / Z_95
    return guardrail.direction * change.value - noise > guardrail.limit
