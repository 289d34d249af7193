"""An arm for everybody in a batch: one for each person or cluster, and within every hard limit."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd

from liftgate.core.arrays import Hashes, Integers
from liftgate.core.groups import hash_rows
from liftgate.decision.allocator import Allocator
from liftgate.decision.dealing import Propensities
from liftgate.decision.exploring import AUTO, Explore, draw, softmax_lottery, uniform_lottery
from liftgate.decision.offers import Offers
from liftgate.decision.problem import PER_PERSON, AllocationProblem
from liftgate.decision.rounding import whole_people
from liftgate.decision.shadow_prices import ShadowPrices


@dataclass(frozen=True, eq=False)
class Assignment:
    arm: Integers
    # Only when exploring.
    propensities: Propensities | None = None
    # The prices that decided.
    shadow_prices: ShadowPrices = field(default_factory=ShadowPrices)
    # The settings of the limits that held somebody back.
    binding: tuple[str, ...] = ()
    # Where a limit per person binds: those exceeded at the stored prices, and the rows moved.
    exceeded: tuple[str, ...] = ()
    moved: int = 0
    # Rows whose id or cluster an earlier row has.
    repeats: int = 0

    def take(self, rows: Integers | slice) -> "Assignment":
        propensities = self.propensities and self.propensities.take(rows)
        return replace(self, arm=self.arm[rows], propensities=propensities)


def has_repeats(units: Hashes) -> bool:
    ordered = np.sort(units)
    return bool((ordered[1:] == ordered[:-1]).any())


def assign_batch(
    policy: Allocator,
    offers: Offers,
    units: Hashes | None = None,
    explore: Explore = 0.0,
    seed: int | None = None,
    portion: float = 1.0,
) -> Assignment:
    """An arm for each row of `offers`, within this `portion` of each limit.

    Rows of one unit get one arm, which all of them must allow. Each counts towards the limits,
    since each may be acted on.
    """
    rows = len(offers.gains)
    if not rows:
        return Assignment(np.zeros(0, dtype=np.int16))
    unit, count = None, np.broadcast_to(1.0, rows)
    if units is not None and has_repeats(units):
        unit, units = pd.factorize(units)
        count = np.bincount(unit).astype(np.float64)
        offers = offers.pooled(unit, count)
    keys = np.arange(len(count), dtype=np.uint64) if units is None else units
    if explore == AUTO:
        problem = policy.softmax_problem(offers, count, rows).portion(portion)
        random = _generator(seed, keys, problem)
        arm, lottery = draw(problem, partial(softmax_lottery, policy.softmax), random)
        prices = lottery.shadow_prices
        assigned = Assignment(arm, lottery.propensities, prices, _binding(prices, problem))
    else:
        if policy.economics.has_totals and not policy.economics.is_whole_list(rows):
            policy = policy.leaving_room(explore)
        problem = policy.problem(offers, count, rows).portion(portion)
        assigned = _at_best_prices(policy, problem, keys, explore, seed)
    return assigned if unit is None else replace(assigned.take(unit), repeats=rows - len(count))


def _at_best_prices(
    policy: Allocator, problem: AllocationProblem, keys: Hashes, share: float, seed: int | None
) -> Assignment:
    """Everybody gets their best arm, but for the `share` who get a random one."""
    stored = policy.shadow_prices
    if not (share or problem.limits):
        return Assignment(stored.rules[0].picks(problem))
    left = problem

    def plan(remaining: AllocationProblem) -> ShadowPrices:
        nonlocal left
        left = remaining
        return policy.prices_for(remaining, round(problem.people))

    if share:
        random = _generator(seed, keys, problem)
        arm, lottery = draw(problem, partial(uniform_lottery, plan, share), random)
        prices, propensities = lottery.shadow_prices, lottery.propensities
    else:
        prices, propensities = plan(problem), None
        is_part = policy.economics.has_totals and prices is stored
        arm = whole_people(problem, prices, keys, by_rank=not is_part)
    assignment = Assignment(arm, propensities, prices, _binding(prices, problem))
    if prices is stored or not set(assignment.binding) & set(PER_PERSON):
        return assignment
    over = tuple(limit.setting for limit in left.exceeded(stored.usage(left)) if limit.hard)
    chosen = prices.rules[0].picks(problem) if share else arm
    moved = problem.count[(stored.picks(problem) != chosen).all(axis=0)].sum()
    return replace(assignment, exceeded=over, moved=int(moved))


def _binding(prices: ShadowPrices, problem: AllocationProblem) -> tuple[str, ...]:
    return tuple(limit.setting for limit in prices.binding(problem))


def _generator(seed: int | None, keys: Hashes, problem: AllocationProblem) -> np.random.Generator:
    """The batch is part of the seed, so a scheduled command with one seed still draws afresh."""
    content = int(hash_rows([keys, problem.gains[:, -1]], len(keys)).sum(dtype=np.uint64))
    return np.random.default_rng(None if seed is None else [seed, content])
