"""Arms drawn at random with known chances, so that every draw keeps the hard limits.

A person's chance of an arm is (1 − share) × the policy's choice + share / their allowed arms.
People with the same chances are of one kind. Each kind's expected people by arm are rounded
without bias, and dealt out at random, so every arm's total is within one of its expectation.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.random import Generator

from liftgate.core.arrays import Flags, Floats, Integers
from liftgate.core.errors import SettingsError
from liftgate.core.groups import group_rows, hash_rows, members
from liftgate.decision.problem import ROUNDING, SPEND, AllocationProblem, Limit
from liftgate.decision.rounding import totals_by_kind
from liftgate.decision.shadow_prices import ShadowPrices

# Chances are rounded in whole multiples of one over this, so that their sums are exact.
_UNIT = 1 << 40
# Where people differ in cost, a draw's spend is kept this many standard deviations below the
# limit. The draw in 30,000 that still exceeds it is made again, which hardly moves the chances.
_DEVIATIONS = 4.0
_MOST_DRAWS = 50


@dataclass(frozen=True, eq=False)
class Chances:
    # Kinds × arms, and the kind of each row.
    of_kind: Floats
    kind: Integers

    def take(self, rows: Integers | slice) -> "Chances":
        return Chances(self.of_kind, self.kind[rows])

    @property
    def by_row(self) -> Floats:
        return self.of_kind[self.kind]


def require_share(share: float) -> None:
    if not 0 <= share <= 1:
        raise SettingsError(f"The share to explore must be between 0 and 1, not {share:g}.")


def with_exploring(shares: Floats | float, allowed: Flags, share: float) -> Floats:
    """The chance of each arm, rows × arms, if `share` of people get a random allowed one."""
    chances: Floats = (1 - share) * shares + share * allowed / allowed.sum(axis=1, keepdims=True)
    return chances


def explore(
    problem: AllocationProblem,
    plan: Callable[[AllocationProblem], ShadowPrices],
    share: float,
    random: Generator,
) -> tuple[Integers, Chances, ShadowPrices]:
    """Each row's arm and chances. `plan` gives the threshold under the limits that are left."""
    at_random = _chances(problem, None, 1.0)
    reserves = [
        _reserve(problem, limit, _chances(problem, None, share)) for limit in problem.limits
    ]
    shadow_prices = plan(_after_exploring(problem, share, at_random, reserves))
    chances = _chances(problem, shadow_prices, share)
    needed = [_reserve(problem, limit, chances) for limit in problem.limits]
    if needed != reserves:
        shadow_prices = plan(_after_exploring(problem, share, at_random, needed))
        chances = _chances(problem, shadow_prices, share)
    for _ in range(_MOST_DRAWS):
        arm = _dealt(chances, random)
        if not (over := [limit for limit in problem.exceeded(problem.usage(arm)) if limit.hard]):
            return arm, chances, shadow_prices
    raise SettingsError(f"No random draw kept {over[0].setting}. Explore less, or raise it.")


def _chances(
    problem: AllocationProblem, shadow_prices: ShadowPrices | None, share: float
) -> Chances:
    """Under `threshold`, or else under control for all who are not explored."""
    allowed, rows = problem.gains > -np.inf, len(problem)
    picks = (
        np.zeros((1, rows), dtype=np.int16)
        if shadow_prices is None
        else shadow_prices.picks(problem)
    )
    keys = [*picks, *(column.astype(np.int8) for column in allowed.T if not column.all())]
    kind, kinds = group_rows(keys, rows) or (pd.factorize(hash_rows(keys, rows))[0], None)
    example = members(kind, kinds or int(kind.max()) + 1)
    planned = (shadow_prices or ShadowPrices()).shares_of(picks[:, example], problem.arms)
    compact = kind.astype(np.min_scalar_type(-len(example)))
    return Chances(with_exploring(planned, allowed[example], share), compact)


def _reserve(problem: AllocationProblem, limit: Limit, chances: Chances) -> float:
    """How far above its expectation a draw's total use may lie."""
    if not limit.hard:
        return 0.0
    if len(limit.use) == 1 and problem.people == len(problem):
        # A limit on people is a whole number, and rounding never passes one.
        return float(np.abs(limit.use).sum()) if limit.resource == SPEND else 0.0
    chance, use = chances.by_row, problem.count[:, None] * limit.use
    typical = (chance * use).sum(axis=0) / np.maximum(chance.sum(axis=0), ROUNDING)
    apart = np.where(chance > 0, use - typical, 0.0)
    variance = ((chance * apart**2).sum(axis=1) - (chance * apart).sum(axis=1) ** 2).sum()
    spread = _DEVIATIONS * np.sqrt(max(variance, 0.0)) + np.abs(apart).max()
    return float(np.abs(typical).sum() + spread)


def _after_exploring(
    problem: AllocationProblem, share: float, at_random: Chances, reserves: list[float]
) -> AllocationProblem:
    """The limits that are left for the policy's choices, once the random arms are paid for."""
    problem.require_solvable()
    taken = []
    for limit, reserve in zip(problem.limits, reserves, strict=True):
        everybody = (totals_by_kind(problem, limit, at_random.kind) * at_random.of_kind).sum()
        used, most = share * float(everybody) + reserve, limit.bound * problem.people
        if limit.hard and used > most * (1 + ROUNDING):
            raise SettingsError(
                f"Exploring {share:.4g} of {problem.people:,.0f} rows takes up to {used:,.6g}, "
                f"which alone exceeds the {most:,.6g} that {limit.setting} allows. "
                "Explore less, or raise that limit."
            )
        taken.append(used / problem.people)
    return less_exploring(problem, np.array(taken), share)


def less_exploring(problem: AllocationProblem, usage: Floats, share: float) -> AllocationProblem:
    """The problem for those who are not explored, once the others have had `usage` per person."""

    def left(limit: Limit, used: float) -> Limit:
        bound, list_bound = (
            max(bound - used, 0.0) / max(1 - share, ROUNDING)
            for bound in (limit.bound, limit.list_bound)
        )
        return replace(limit, bound=bound, list_bound=list_bound) if limit.hard else limit

    return replace(problem, limits=tuple(map(left, problem.limits, usage.tolist())))


def _dealt(chances: Chances, random: Generator) -> Integers:
    kinds, arms = chances.of_kind.shape
    people = rounded_without_bias(chances.of_kind, np.bincount(chances.kind), random)
    shuffled = random.permutation(len(chances.kind))
    arm = np.empty(len(shuffled), dtype=np.int16)
    in_order = np.repeat(np.tile(np.arange(arms, dtype=np.int16), kinds), people.ravel())
    arm[shuffled[np.argsort(chances.kind[shuffled], kind="stable")]] = in_order
    return arm


def rounded_without_bias(chances: Floats, size: Integers, random: Generator) -> Integers:
    """People by kind and arm, with the expectation `chances × size`. Each kind's total is exact,
    and each arm's is its expectation rounded up or down.

    Fractions are moved round a cycle of the table, up and down in turn, until one is whole. That
    leaves every total as it was, and the direction is drawn so that no entry drifts.
    """
    # Python's integers, since the products can pass 64 bits.
    units = np.floor(chances * _UNIT).astype(np.int64).astype(object)
    units[:, 0] += _UNIT - units.sum(axis=1)
    table = units * size.astype(object)[:, None]
    # One more row makes every arm's total whole, so that each fraction lies on a cycle.
    table = np.vstack([table, -table.sum(axis=0) % _UNIT])
    # Rows are the nodes from 0, and arms those from -1 down.
    links: dict[int, set[int]] = {}
    for row, arm in np.argwhere(table % _UNIT != 0).tolist():
        links.setdefault(row, set()).add(~arm)
        links.setdefault(~arm, set()).add(row)
    for start in list(links):
        while links[start]:
            cycle = _cycle(links, start)
            rising, falling = cycle[::2], cycle[1::2]
            up, down = (
                min([-table[e] % _UNIT for e in one] + [table[e] % _UNIT for e in other])
                for one, other in ((rising, falling), (falling, rising))
            )
            step = up if random.integers(up + down) < down else -down
            for turn, (row, arm) in enumerate(cycle):
                table[row, arm] += -step if turn % 2 else step
                if not table[row, arm] % _UNIT:
                    links[row].remove(~arm)
                    links[~arm].remove(row)
    people: Integers = (table[:-1] // _UNIT).astype(np.int64)
    return people


def _cycle(links: dict[int, set[int]], start: int) -> list[tuple[int, int]]:
    """The entries, as (row, arm), of the first cycle met on a walk from `start`."""
    path = [start]
    while True:
        node = next(other for other in links[path[-1]] if [other] != path[-2:-1])
        if node in path:
            nodes = path[path.index(node) :]
            pairs = zip(nodes, [*nodes[1:], node], strict=True)
            return [(max(pair), ~min(pair)) for pair in pairs]
        path.append(node)
