"""An arm for everybody in a batch: one for each person, and within every hard limit."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from liftgate.core.arrays import Hashes, Integers
from liftgate.core.groups import hash_rows
from liftgate.decision import exploring
from liftgate.decision.exploring import Chances
from liftgate.decision.offers import Offers
from liftgate.decision.pricing import leaving_room
from liftgate.decision.problem import PER_PERSON, AllocationProblem
from liftgate.decision.rounding import tie_draws, whole_people
from liftgate.decision.shadow_prices import ShadowPrices

if TYPE_CHECKING:
    from liftgate.decision.policy import Policy


@dataclass(frozen=True, eq=False)
class Assignment:
    arm: Integers
    # Only when exploring.
    chances: Chances | None = None
    # The prices that decided.
    shadow_prices: ShadowPrices = field(default_factory=ShadowPrices)
    # The settings of the limits that held somebody back.
    binding: tuple[str, ...] = ()
    # Where a limit per person binds: those exceeded at the stored prices, and the rows moved.
    exceeded: tuple[str, ...] = ()
    moved: int = 0
    # Rows whose id an earlier row has.
    repeats: int = 0

    def take(self, rows: Integers | slice) -> "Assignment":
        return replace(self, arm=self.arm[rows], chances=self.chances and self.chances.take(rows))


def has_repeats(ids: Hashes) -> bool:
    ordered = np.sort(ids)
    return bool((ordered[1:] == ordered[:-1]).any())


def assign_batch(
    policy: "Policy",
    offers: Offers,
    ids: Hashes | None = None,
    explore: float = 0.0,
    seed: int | None = None,
) -> Assignment:
    """An arm for each row of `offers`. The share `explore` gets a random one.

    Rows with one id get one arm, which all of them must allow. Each counts towards the limits,
    since each may be acted on.
    """
    exploring.require_share(explore)
    rows = len(offers.gains)
    if not rows:
        return Assignment(np.zeros(0, dtype=np.int16))
    if policy.economics.has_totals and not policy.economics.is_whole_list(rows):
        policy = leaving_room(policy, explore)
    if ids is None or not has_repeats(ids):
        problem = policy.problem(offers, np.broadcast_to(1.0, rows), batch=rows)
        return _assign(policy, problem, ids, explore, seed)
    person, distinct = pd.factorize(ids)
    count = np.bincount(person).astype(np.float64)
    problem = policy.problem(offers.pooled(person, count), count, batch=rows)
    assigned = _assign(policy, problem, distinct, explore, seed)
    return replace(assigned.take(person), repeats=rows - len(count))


def _assign(
    policy: "Policy",
    problem: AllocationProblem,
    ids: Hashes | None,
    explore: float,
    seed: int | None,
) -> Assignment:
    if not (explore or problem.limits):
        return Assignment(policy.shadow_prices.rules[0].picks(problem))
    keys = np.arange(len(problem), dtype=np.uint64) if ids is None else ids
    economics, batch = policy.economics, round(problem.people)
    solved: list[AllocationProblem] = []

    def plan(left: AllocationProblem) -> ShadowPrices:
        solved.append(left)
        return policy.threshold_for(left, batch)

    if explore:
        # The batch is part of the seed, so a scheduled command with one seed still draws afresh.
        content = int(hash_rows([keys, problem.gains[:, -1]], len(keys)).sum(dtype=np.uint64))
        random = np.random.default_rng(None if seed is None else [seed, content])
        arm, chances, shadow_prices = exploring.explore(problem, plan, explore, random)
    else:
        shadow_prices, chances = plan(problem), None
        in_part = economics.has_totals and shadow_prices is policy.shadow_prices
        arm = whole_people(problem, shadow_prices, lambda rows: tie_draws(keys[rows]), not in_part)
    binding = tuple(limit.setting for limit in shadow_prices.binding(problem))
    assignment = Assignment(arm, chances, shadow_prices, binding)
    if shadow_prices is policy.shadow_prices or not set(binding) & set(PER_PERSON):
        return assignment
    stored, left = policy.shadow_prices, solved[-1]
    over = tuple(limit.setting for limit in left.exceeded(stored.usage(left)) if limit.hard)
    chosen = shadow_prices.rules[0].picks(problem) if explore else arm
    moved = problem.count[(stored.picks(problem) != chosen).all(axis=0)].sum()
    return replace(assignment, exceeded=over, moved=int(moved))
