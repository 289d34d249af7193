"""What a policy explores with: its softmax, or prices that leave room for a random share."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from liftgate.allocation.exploring import AUTO, Explore, less_exploring, with_exploring
from liftgate.allocation.problem import PER_PERSON, AllocationProblem
from liftgate.allocation.softmax import Softmax
from liftgate.allocation.solver import solve
from liftgate.core.arrays import Floats
from liftgate.core.errors import SettingsError
from liftgate.decision.offers import Offers
from liftgate.decision.priced_model import PricedModel

# Each person's probability of each arm, whoever else is being decided.
ProbabilityRule = Callable[[Offers], Floats]


def probability_rule(policy: PricedModel, explore: Explore) -> ProbabilityRule:
    """Its prices keep the limits on the policy's sample of people, exploration included."""
    if explore == AUTO:
        problem = softmax_problem(policy, policy.sample_offers, policy.sample.count)
        softmax, _ = softmax_of(policy).within_limits(problem)
        return lambda offers: softmax.probabilities(softmax_problem(policy, offers, _ones(offers)))
    share, prices = explore, leaving_room(policy, explore).shadow_prices

    def probabilities(offers: Offers) -> Floats:
        shares = prices.shares(policy.problem(offers, _ones(offers)))
        return with_exploring(shares, offers.allowed, share) if share else shares

    return probabilities


def _ones(offers: Offers) -> Floats:
    return np.ones(len(offers.gains))


def leaving_room(policy: PricedModel, share: float) -> PricedModel:
    """With stored prices that keep a list's limits while `share` of it is explored."""
    if not share:
        return policy
    problem = policy.problem(policy.sample_offers, policy.sample.count)
    usage = problem.usage_of_shares(with_exploring(0.0, problem.allowed, share))
    for limit in problem.exceeded(usage):
        if limit.setting in PER_PERSON:
            raise SettingsError(
                f"Exploring {share:.4g} of people alone exceeds {limit.setting}. "
                "Explore less, use --explore auto, or raise that limit."
            )
    left = less_exploring(problem, usage, share)
    if not any(limit.hard for limit in left.exceeded(policy.shadow_prices.usage(left))):
        return policy
    return replace(policy, shadow_prices=solve(left))


def softmax_of(policy: PricedModel) -> Softmax:
    """For `softmax_problem`, before any limit."""
    typical = policy.economics.prices_in(policy.sample.typical_context(policy.economics))
    value = abs(float(typical.value[0, 0])) or 1.0
    return Softmax.of(np.array(policy.arm_rows), value * policy.outcome_spread, policy.is_proven)


def softmax_problem(
    policy: PricedModel, offers: Offers, count: Floats, batch: int | None = None
) -> AllocationProblem:
    """As `policy.problem`, with gains in money. A fixed arm is level with each person's best, so
    others are tried where the scores favour them. Control for all explores only the floors."""
    problem, arm = (
        policy.economics.problem(offers.with_slack(policy.slack), count, batch),
        policy.fixed,
    )
    if arm is None:
        return problem
    if arm == 0:
        gains = np.where(problem.allowed, np.finfo(np.float32).min, -np.inf)
        gains[:, 0] = 0.0
    else:
        gains, allowed = problem.gains.copy(), problem.allowed[:, arm]
        gains[allowed, arm] = gains.max(axis=1)[allowed]
    return replace(problem, gains=gains)
