"""Whole people from fractional shares, within every hard limit."""

import numpy as np
import pandas as pd

from liftgate.allocation.problem import ROUNDING, AllocationProblem, Limit
from liftgate.allocation.shadow_prices import ShadowPrices
from liftgate.core.arrays import Floats, Hashes, Integers, mix, rows_of, sum_by, taken, uniform
from liftgate.core.groups import hash_rows, members

# Keeps tie-breaking independent of the hash that picks the holdout.
_TIE_SALT = np.uint64(0x7469655F73616C74)


def tie_draws(keys: Hashes) -> Floats:
    """A number in [0, 1) per id or row number. Among tied people, low numbers are treated first."""
    return uniform(mix(keys.astype(np.uint64, copy=False) ^ _TIE_SALT))


def drawn_arms(shares: Floats, draws: Floats) -> Integers:
    """Each row's arm from its `shares` (rows × arms) and its own draw in [0, 1), control last."""
    passed = (np.cumsum(shares[:, 1:], axis=1) <= draws[:, None]).sum(axis=1)
    return np.asarray((passed + 1) % shares.shape[1], dtype=np.int16)


def totals_by_kind(problem: AllocationProblem, limit: Limit, kind: Integers) -> Floats:
    """Kinds × arms: the limit's use if all rows of a kind got the arm."""
    if len(limit.use) == 1:
        return sum_by(kind, problem.count)[:, None] * limit.use
    return np.column_stack([sum_by(kind, problem.count * use) for use in limit.use.T])


def whole_people(
    problem: AllocationProblem,
    shadow_prices: ShadowPrices,
    keys: Hashes,
    by_rank: bool,
) -> Integers:
    """Each row's arm. Tied rows are settled by a hash of their `keys`. `by_rank` fills each limit
    to the last person. Otherwise no row affects another, unless a limit is hit."""
    picks = shadow_prices.picks(problem)
    arm: Integers = picks[0].copy()
    tied = np.flatnonzero((picks != picks[0]).any(axis=0))
    drawn = tie_draws(keys[tied])
    if len(tied) and not by_rank:
        arm[tied] = drawn_arms(shadow_prices.shares_of(picks[:, tied], problem.arms), drawn)
    elif len(tied):
        arm[tied] = 0
        room = (
            np.array([limit.bound for limit in problem.limits]) * (1 + ROUNDING)
        ) - problem.usage(arm)
        arm[tied] = _ranked(
            problem.take(tied), shadow_prices, picks[:, tied], drawn, room * problem.people
        )
    for limit in problem.spend_last:
        if limit.hard:
            _trim(problem, limit, arm, tied[np.argsort(-drawn)])
    return arm


def _ranked(
    tied: AllocationProblem,
    shadow_prices: ShadowPrices,
    picks: Integers,
    draws: Floats,
    room: Floats,
) -> Integers:
    """Among rows that the rules treat alike, round each arm's people down, and then up for as long
    as each limit has `room`."""
    kind = pd.factorize(hash_rows(list(picks), len(tied)))[0]
    size = sum_by(kind, tied.count)
    wanted = shadow_prices.shares_of(picks[:, members(kind, len(size))], tied.arms) * size[:, None]
    people = np.floor(wanted)
    people[:, 0] = size - people[:, 1:].sum(axis=1)
    totals = [totals_by_kind(tied, limit, kind) for limit in tied.hard_limits]
    use = np.reshape(totals, (len(totals), *people.shape)) / size[:, None]
    room = room[[limit.hard for limit in tied.limits]] - (use * people).sum(axis=(1, 2))
    for arm in tied.preference or range(1, tied.arms):
        for each in np.flatnonzero(wanted[:, arm] > people[:, arm]):
            needs = use[:, each, arm]
            if people[each, 0] and ((needs <= room) | (needs <= 0)).all():
                people[each, [0, arm]] += -1, 1
                room -= needs
    order, control_last = np.lexsort((draws, kind)), np.roll(np.arange(tied.arms), -1)
    place = np.searchsorted(np.cumsum(people[:, control_last]), np.cumsum(tied.count[order]))
    arms = np.empty(len(tied), dtype=np.int16)
    arms[order] = control_last[place % tied.arms]
    return arms


def _trim(problem: AllocationProblem, limit: Limit, arm: Integers, first: Integers) -> None:
    """Give control to as many as it takes to keep `limit`: to the rows `first`, and then to those
    who gain least for what they use."""
    use = problem.count * taken(limit.use, arm)
    excess = use.sum() - limit.bound * problem.people * (1 + ROUNDING)
    if excess <= 0:
        return
    order = first[use[first] > 0]
    if use[order].sum() < excess:
        rest = np.setdiff1d(np.flatnonzero(use > 0), order)
        returns = taken(rows_of(problem.gains, rest), arm[rest]) * problem.count[rest] / use[rest]
        order = np.concatenate([order, rest[np.argsort(returns, kind="stable")]])
    arm[order[: np.searchsorted(np.cumsum(use[order]), excess) + 1]] = 0
