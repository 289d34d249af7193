"""What a batch's outcomes show: the gain beside the promise, and each guardrail's change."""

from collections.abc import Callable
from dataclasses import asdict
from statistics import NormalDist

import numpy as np

from liftgate.core.errors import NotEstimableError
from liftgate.core.estimate import Z_95, Estimate
from liftgate.decision import Deployment, Guardrail, PricedModel
from liftgate.estimation.contrast import contrast, over_control
from liftgate.estimation.doubly_robust import DoublyRobustScores
from liftgate.evaluation.value import Valuation
from liftgate.experiment import CompressedLog
from liftgate.monitoring.health import Alert, GuardrailChange
from liftgate.report.wording import PER, exactly, per_thousand

# The batch as an experiment on one outcome, or None if that outcome has not arrived.
Wave = Callable[[str], CompressedLog | None]

# The chance of an alert when the promise holds; and of any when every guardrail just holds.
_SIGNIFICANCE = 0.01
# A shortfall matters from this share of the promise.
_MATERIAL = 0.25


def check_gain(
    deployment: Deployment, wave_of: Wave, promised: Estimate | None, alerts: list[Alert]
) -> tuple[Estimate | None, str]:
    """The net gain per person over control, and its message. A shortfall is added to `alerts`."""
    policy, same_terms = deployment.policy, deployment.is_on_trained_terms
    try:
        if (wave := wave_of(policy.outcome)) is None:
            return None, f"No outcomes ({policy.outcome!r}) yet, so no realised gain."
        dr_scores, allocation = DoublyRobustScores.doubly_robust(wave), policy.allocate(wave)
        valued = Valuation(dr_scores, policy.economics, allocation, wave.arms[0], allocation)
        realised = valued.checked().gain_over_control
    except NotEstimableError as error:
        return None, f"The realised gain cannot be estimated. {error}"
    message = f"The realised gain is {per_thousand(asdict(realised))}"
    if promised:
        message += f"; {per_thousand(asdict(promised))} was promised"
        message += "" if same_terms else ", on other terms than today's"
    message += "."
    if young := wave.audit.rows_too_young:
        message += f" {young:,} rows are younger than data.outcome_window, and were left out."
    if falls_short(realised, promised if same_terms else None):
        message += " It loses" if realised.high < 0 else " It falls short"
        message += ": add this batch to the data, and `liftgate run`."
        alerts.append(Alert("realised_gain", message))
    return realised, message


def falls_short(realised: Estimate, promised: Estimate | None) -> bool:
    """Whether the gain is really and materially below the promise, or below 0 if there is none."""
    promise = promised or Estimate.normal(0, 0)
    # The sides of the two intervals that face each other; they are wider for rare outcomes.
    reach = np.hypot(realised.high - realised.value, promise.value - promise.low)
    noise = reach * NormalDist().inv_cdf(1 - _SIGNIFICANCE) / Z_95
    return bool(promise.value - realised.value > max(noise, _MATERIAL * abs(promise.value)))


def check_guardrail(
    policy: PricedModel, wave_of: Wave, guardrail: Guardrail, alerts: list[Alert]
) -> GuardrailChange:
    """If the harm is proven to pass the limit, that is added to `alerts`."""
    name, is_rise = guardrail.outcome, guardrail.direction > 0
    limit = guardrail.direction * guardrail.limit
    try:
        if (wave := wave_of(name)) is None:
            message = f"No outcomes ({name!r}) yet, so that guardrail is not checked."
            return GuardrailChange(name, limit, None, message)
        weights = over_control(policy.allocate(wave).shares)
        change = contrast(DoublyRobustScores.doubly_robust(wave), weights).estimate()
    except NotEstimableError as error:
        message = f"The guardrail on {name!r} cannot be checked. {error}"
        return GuardrailChange(name, limit, None, message)
    message = (
        f"The policy changes {name!r} by {per_thousand(asdict(change))}, and its guardrail allows "
        f"a {'rise' if is_rise else 'fall'} of {exactly(PER * guardrail.limit)}."
    )
    reach = change.value - change.low if is_rise else change.high - change.value
    z = NormalDist().inv_cdf(1 - _SIGNIFICANCE / len(policy.economics.guardrails))
    if guardrail.direction * change.value - reach * z / Z_95 > guardrail.limit:
        message += " It is broken: add this batch to the data and `liftgate run`, or roll back."
        alerts.append(Alert("guardrail", message))
    return GuardrailChange(name, limit, change, message)
