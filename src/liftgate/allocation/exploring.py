"""Arms drawn at random with known probabilities, so that every draw keeps the hard limits.

With a share, exploration is uniform: a person's probability of an arm is (1 − share) × the
policy's choice + share / their allowed arms. With `auto`, it follows a `Softmax`.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Final, Literal

import numpy as np
from numpy.random import Generator

from liftgate.allocation.dealing import Propensities, kinds_of
from liftgate.allocation.problem import ROUNDING, SPEND, AllocationProblem, Limit
from liftgate.allocation.rounding import totals_by_kind
from liftgate.allocation.shadow_prices import ShadowPrices
from liftgate.allocation.softmax import Softmax
from liftgate.core.arrays import Flags, Floats, Integers
from liftgate.core.errors import SettingsError

AUTO: Final = "auto"
Explore = float | Literal["auto"]

# Where people differ in cost, a draw's spend is kept this many standard deviations below the
# limit. The draw in 30,000 that still exceeds it is made again, which hardly moves the chances.
_DEVIATIONS = 4.0
_MOST_DRAWS = 50


@dataclass(frozen=True, eq=False)
class Lottery:
    """Everybody's probabilities, and the prices behind them."""

    propensities: Propensities
    shadow_prices: ShadowPrices


def parse_explore(given: Any) -> Explore:
    if str(given).strip().lower() == AUTO:
        return AUTO
    with suppress(TypeError, ValueError):
        if given is not True and 0 <= float(given) <= 1:
            return float(given)
    raise SettingsError(f"explore takes auto, or a share between 0 and 1, not {given!r:.40}.")


def with_exploring(shares: Floats | float, allowed: Flags, share: float) -> Floats:
    """The chance of each arm, rows × arms, if `share` of people get a random allowed one."""
    chances: Floats = (1 - share) * shares + share * allowed / allowed.sum(axis=1, keepdims=True)
    return chances


def uniform_lottery(
    plan: Callable[[AllocationProblem], ShadowPrices], share: float, problem: AllocationProblem
) -> Lottery:
    """`plan` gives the prices under the limits that are left once the random arms are paid for."""
    kind, example = kinds_of(problem)
    at_random = with_exploring(0.0, problem.allowed[example], share)
    totals = [(totals_by_kind(problem, limit, kind) * at_random).sum() for limit in problem.limits]
    usage = np.array(totals) / problem.people
    for limit, used in zip(problem.limits, usage, strict=True):
        if limit.hard and limit in problem.exceeded(usage):
            raise SettingsError(
                f"Exploring {share:.4g} of {problem.people:,.0f} rows takes "
                f"{used * problem.people:,.6g}, which alone exceeds the "
                f"{limit.bound * problem.people:,.6g} that {limit.setting} leaves for it. "
                "Explore less, use --explore auto, or raise that limit."
            )
    shadow_prices = plan(less_exploring(problem, usage, share))
    picks = shadow_prices.picks(problem)
    kind, example = kinds_of(problem, picks)
    planned = shadow_prices.shares_of(picks[:, example], problem.arms)
    chances = with_exploring(planned, problem.allowed[example], share)
    return Lottery(Propensities(chances, kind), shadow_prices)


def softmax_lottery(softmax: Softmax, problem: AllocationProblem) -> Lottery:
    priced, propensities = softmax.within_limits(problem.pro_rata())
    return Lottery(propensities, ShadowPrices((priced.rule,)))


def draw(
    problem: AllocationProblem,
    lottery_of: Callable[[AllocationProblem], Lottery],
    random: Generator,
) -> tuple[Integers, Lottery]:
    """Each row's arm. The lottery is planned with a reserve on each limit for the draw's luck."""
    problem.require_solvable()
    everybody_in_control = Propensities(np.eye(1, problem.arms), np.zeros(len(problem), np.int8))
    reserves = _reserves(problem, everybody_in_control)
    lottery = lottery_of(_less(problem, reserves))
    if (needed := _reserves(problem, lottery.propensities)) != reserves:
        lottery = lottery_of(_less(problem, needed))
    for _ in range(_MOST_DRAWS):
        arm = lottery.propensities.draw(random)
        if not (over := [limit for limit in problem.exceeded(problem.usage(arm)) if limit.hard]):
            return arm, lottery
    raise SettingsError(f"No random draw kept {over[0].setting}. Explore less, or raise it.")


def _reserves(problem: AllocationProblem, propensities: Propensities) -> list[float]:
    """For each limit, how far above its expectation a draw's total use may lie."""

    def reserve(limit: Limit) -> float:
        if len(limit.use) == 1 and problem.people == len(problem):
            # A limit on people is a whole number, and rounding never passes one.
            return float(np.abs(limit.use).sum()) if limit.resource == SPEND else 0.0
        chance, use = propensities.by_row, problem.count[:, None] * limit.use
        typical = (chance * use).sum(axis=0) / np.maximum(chance.sum(axis=0), ROUNDING)
        apart = np.where(chance > 0, use - typical, 0.0)
        variance = ((chance * apart**2).sum(axis=1) - (chance * apart).sum(axis=1) ** 2).sum()
        spread = _DEVIATIONS * np.sqrt(max(variance, 0.0)) + np.abs(apart).max()
        return float(np.abs(typical).sum() + spread)

    return [reserve(limit) if limit.hard else 0.0 for limit in problem.limits]


def _less(problem: AllocationProblem, reserves: list[float]) -> AllocationProblem:
    return less_exploring(problem, np.array(reserves) / problem.people, 0.0)


def less_exploring(problem: AllocationProblem, usage: Floats, share: float) -> AllocationProblem:
    """The problem for those who are not explored, once the others have had `usage` per person."""

    def left(limit: Limit, used: float) -> Limit:
        bound, list_bound = (
            max(bound - used, 0.0) / max(1 - share, ROUNDING)
            for bound in (limit.bound, limit.list_bound)
        )
        return replace(limit, bound=bound, list_bound=list_bound) if limit.hard else limit

    return replace(problem, limits=tuple(map(left, problem.limits, usage.tolist())))
