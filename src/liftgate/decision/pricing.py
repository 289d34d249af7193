"""A trained policy's prices under other terms, found on the sample that it keeps."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from liftgate.core.arrays import Floats
from liftgate.core.errors import SettingsError
from liftgate.decision.economics import Economics
from liftgate.decision.exploring import less_exploring, with_exploring
from liftgate.decision.problem import PER_PERSON, AllocationProblem
from liftgate.decision.sample import SAMPLED_PEOPLE
from liftgate.decision.slack import targeted_slack, untargeted_slack, with_slack
from liftgate.decision.solver import solve

if TYPE_CHECKING:
    from liftgate.decision.policy import Policy


def under(trained: "Policy", economics: Economics) -> "Policy":
    if economics == trained.economics:
        return trained
    if any(economics.per_outcome) and trained.side_models.level is None:
        raise SettingsError(
            "policy.costs has a cost per_outcome, which needs a model of the outcome itself, and "
            "this policy was trained without one. Train and promote a new one, or remove that cost."
        )
    policy, arm = replace(trained, economics=economics), trained.fixed
    if arm and policy.sample.context_for(economics) is not None:
        then, today = (untargeted_problem(each).mean_gains()[arm] for each in (trained, policy))
        if today <= 0 < then:
            # It went to everybody because it paid, and at these prices it does not.
            policy = replace(policy, fixed=0)
    return repriced(policy)


def repriced(policy: "Policy") -> "Policy":
    """With the slack and the threshold that its sample gives."""
    policy, sample, economics = with_guardrail_slack(policy), policy.sample, policy.economics
    problem = policy.problem(
        economics.offers(sample.forecast, sample.best_context(economics)), sample.count
    )
    if policy.fixed is not None and economics.is_plain and not economics.eligible:
        return replace(policy, shadow_prices=solve(problem), own_prices_from=None)
    if sample.is_of_averages and problem.limits and policy.fixed is None:
        # One mean person says nothing of who is keenest, so the earlier prices stand.
        return replace(policy, own_prices_from=0)
    is_known = all(name in sample.context for name in economics.extra_columns.context)
    return replace(policy, shadow_prices=solve(problem), own_prices_from=SAMPLED_PEOPLE * is_known)


def leaving_room(policy: "Policy", share: float) -> "Policy":
    """With stored prices under which a list keeps its limits while `share` of it is explored."""
    sample, economics = policy.sample, policy.economics
    offers = economics.offers(sample.forecast, sample.best_context(economics))
    problem = policy.problem(offers, sample.count)
    if not share or not problem.hard_limits:
        return policy
    usage = problem.usage_of_shares(with_exploring(0.0, problem.gains > -np.inf, share))
    for limit in problem.exceeded(usage):
        if limit.setting in PER_PERSON:
            raise SettingsError(
                f"Exploring {share:.4g} of people alone exceeds {limit.setting}. "
                "Explore less, or raise that limit."
            )
    left = less_exploring(problem, usage, share)
    if not any(limit.hard for limit in left.exceeded(policy.shadow_prices.usage(left))):
        return policy
    return replace(policy, shadow_prices=solve(left))


def with_guardrail_slack(policy: "Policy") -> "Policy":
    economics, sample, variances = policy.economics, policy.sample, _variances(policy)
    if not economics.guardrails:
        return replace(policy, slack={})
    offers = economics.offers(sample.forecast, sample.best_context(economics))
    if policy.fixed is None:
        slack = targeted_slack(offers, lambda o: economics.problem(o, sample.count), variances)
    else:
        slack = untargeted_slack(economics.problem(offers, sample.count), variances)
    return replace(policy, slack=slack)


def untargeted_problem(policy: "Policy") -> AllocationProblem:
    """The problem if each arm had its average effect on everybody."""
    economics, sample = policy.economics, policy.sample
    forecast = replace(sample.forecast, effects=np.array([policy.average_effects]))
    offers = economics.offers(forecast, sample.best_context(economics))
    slack = untargeted_slack(economics.problem(offers, sample.count), _variances(policy))
    return economics.problem(with_slack(offers, slack), sample.count)


def _variances(policy: "Policy") -> dict[str, Floats]:
    return {name: np.array(rail.variances) for name, rail in policy.side_models.guardrails.items()}
