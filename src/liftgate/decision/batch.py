"""An arm for everybody in a batch: one for each person or cluster, and within every hard limit."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd

from liftgate.allocation.dealing import Propensities
from liftgate.allocation.exploring import (
    AUTO,
    Explore,
    Lottery,
    draw,
    softmax_lottery,
    uniform_lottery,
)
from liftgate.allocation.problem import PER_PERSON, AllocationProblem
from liftgate.allocation.rounding import whole_people
from liftgate.allocation.shadow_prices import ShadowPrices
from liftgate.core.arrays import Floats, Hashes, Integers
from liftgate.core.errors import SettingsError
from liftgate.core.groups import hash_rows
from liftgate.decision.contacts import Cooldown
from liftgate.decision.offers import Offers
from liftgate.decision.people import People, read_people
from liftgate.decision.priced_model import PricedModel
from liftgate.decision.propensities import leaving_room, softmax_of, softmax_problem
from liftgate.schema.features import require_values
from liftgate.schema.rows import Rows


@dataclass(frozen=True, eq=False)
class SharedUnits:
    """The ids or clusters of a batch in which some have several rows."""

    of_row: Integers
    # For each unit: its rows, and their mean offers.
    sizes: Floats
    offers: Offers

    def shared_offers(self, row: int) -> Offers | None:
        """Those that decide this row, unless it is alone."""
        unit = self.of_row[[row]]
        return self.offers.take(unit) if self.sizes[unit[0]] > 1 else None


@dataclass(frozen=True, eq=False)
class Assignment:
    arm: Integers
    # Only when exploring.
    propensities: Propensities | None = None
    # The prices that decided.
    shadow_prices: ShadowPrices = field(default_factory=ShadowPrices)
    # The settings of the limits that held somebody back.
    binding: tuple[str, ...] = ()
    # The limits per person that the stored prices would exceed, and the rows that this moved.
    exceeded: tuple[str, ...] = ()
    moved: int = 0
    # Rows whose id or cluster an earlier row has.
    repeats: int = 0
    units: SharedUnits | None = None

    def take(self, rows: Integers | slice) -> "Assignment":
        propensities = self.propensities and self.propensities.take(rows)
        units = self.units and replace(self.units, of_row=self.units.of_row[rows])
        return replace(self, arm=self.arm[rows], propensities=propensities, units=units)


def has_repeats(units: Hashes) -> bool:
    ordered = np.sort(units)
    return bool((ordered[1:] == ordered[:-1]).any())


def assign_rows(
    policy: PricedModel,
    rows: Rows,
    cooldown: Cooldown | None = None,
    explore: Explore = 0.0,
    seed: int | None = None,
) -> tuple[People, Assignment]:
    """Read and decide a whole batch that lies in memory."""
    people = read_people(policy, rows, cooldown)
    require_values(people.missing, len(rows))
    return people, assign_batch(policy, people.offers, people.units, explore, seed)


def assign_batch(
    policy: PricedModel,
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
        offers, count = offers.pooled(unit, count), np.bincount(unit).astype(np.float64)
    keys = np.arange(len(count), dtype=np.uint64) if units is None else units
    if explore == AUTO:
        problem = softmax_problem(policy, offers, count, rows).portion(portion)
        assigned = _drawn(problem, partial(softmax_lottery, softmax_of(policy)), keys, seed)
    else:
        if policy.economics.has_totals and not policy.economics.is_whole_list(rows):
            policy = leaving_room(policy, explore)
        problem = policy.problem(offers, count, rows).portion(portion)
        if explore:
            plan = partial(policy.prices_for, batch=rows)
            assigned = _drawn(problem, partial(uniform_lottery, plan, explore), keys, seed)
        else:
            assigned = _best(policy, problem, keys)
        assigned = _beside(policy.shadow_prices, problem, assigned)
    if unit is None:
        return assigned
    return replace(
        assigned.take(unit), repeats=rows - len(count), units=SharedUnits(unit, count, offers)
    )


def _best(policy: PricedModel, problem: AllocationProblem, keys: Hashes) -> Assignment:
    if not problem.limits:
        return Assignment(policy.shadow_prices.rules[0].picks(problem))
    prices = policy.prices_for(problem, problem.people)
    is_part = policy.economics.has_totals and prices is policy.shadow_prices
    arm = whole_people(problem, prices, keys, by_rank=not is_part)
    return Assignment(arm, None, prices, _binding(prices, problem))


def _drawn(
    problem: AllocationProblem,
    lottery_of: Callable[[AllocationProblem], Lottery],
    keys: Hashes,
    seed: int | None,
) -> Assignment:
    """The batch is part of the seed, so a scheduled command with one seed still draws afresh."""
    if not (seed is None or (isinstance(seed, int | np.integer) and seed >= 0)):
        raise SettingsError(f"seed takes a whole number from 0 up, not {seed!r:.40}.")
    content = int(hash_rows([keys, problem.gains[:, -1]], len(keys)).sum(dtype=np.uint64))
    random = np.random.default_rng(None if seed is None else [seed, content])
    arm, lottery = draw(problem, lottery_of, random)
    prices = lottery.shadow_prices
    return Assignment(arm, lottery.propensities, prices, _binding(prices, problem))


def _beside(stored: ShadowPrices, problem: AllocationProblem, assigned: Assignment) -> Assignment:
    """With what it took to keep the limits per person on this batch."""
    own, binding = assigned.shadow_prices, set(assigned.binding) & set(PER_PERSON)
    if own is stored or not binding:
        return assigned
    exceeded = (limit.setting for limit in problem.exceeded(stored.usage(problem)))
    chosen = assigned.arm if assigned.propensities is None else own.rules[0].picks(problem)
    moved = problem.count[(stored.picks(problem) != chosen).all(axis=0)].sum()
    return replace(assigned, exceeded=tuple(s for s in exceeded if s in binding), moved=int(moved))


def _binding(prices: ShadowPrices, problem: AllocationProblem) -> tuple[str, ...]:
    return tuple(limit.setting for limit in prices.binding(problem))
