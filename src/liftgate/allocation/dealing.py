"""Drawing everybody's arm with known probabilities, so that each arm's total is all but fixed.

People with the same probabilities are of one kind. Each kind's expected people by arm are rounded
without bias (dependent rounding) and dealt out at random, so every arm's total is within one of
its expectation. Independent draws would have to stay far below each capacity.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.random import Generator

from liftgate.allocation.problem import AllocationProblem
from liftgate.core.arrays import Floats, Integers
from liftgate.core.groups import group_rows, hash_rows, members

# Probabilities are rounded in whole multiples of one over this, so that their sums are exact.
_UNIT = 1 << 30


@dataclass(frozen=True, eq=False)
class Propensities:
    """Each row's probability of each arm."""

    # Kinds × arms, and the kind of each row.
    of_kind: Floats
    kind: Integers

    def take(self, rows: Integers | slice) -> "Propensities":
        return Propensities(self.of_kind, self.kind[rows])

    @property
    def by_row(self) -> Floats:
        return self.of_kind[self.kind]

    def draw(self, random: Generator) -> Integers:
        """Each row's arm."""
        kinds, arms = self.of_kind.shape
        people = rounded_without_bias(self.of_kind, np.bincount(self.kind), random)
        shuffled = random.permutation(len(self.kind))
        arm = np.empty(len(shuffled), dtype=np.int16)
        in_order = np.repeat(np.tile(np.arange(arms, dtype=np.int16), kinds), people.ravel())
        arm[shuffled[np.argsort(self.kind[shuffled], kind="stable")]] = in_order
        return arm


def kinds_of(
    problem: AllocationProblem, keys: Iterable[Integers] = ()
) -> tuple[Integers, Integers]:
    """The kind of each row, and one row of each kind. Rows of a kind have the same keys and the
    same allowed arms."""
    columns, rows = [*keys, *problem.allowed.T.view(np.int8)], len(problem)
    kind, kinds = group_rows(columns, rows) or (pd.factorize(hash_rows(columns, rows))[0], None)
    example = members(kind, kinds or int(kind.max()) + 1)
    return kind.astype(np.min_scalar_type(-len(example))), example


def rounded_without_bias(chances: Floats, size: Integers, random: Generator) -> Integers:
    """People by kind and arm, with the expectation `chances × size`. Each kind's total is exact,
    and each arm's is its expectation rounded up or down.

    Fractions are moved round a cycle of the table, up and down in turn, until one is whole. That
    leaves every total as it was, and the direction is drawn so that no entry drifts.
    """
    units = np.floor(chances * _UNIT).astype(np.int64)
    units[:, 0] += _UNIT - units.sum(axis=1)
    table = units * size[:, None]
    # One more row makes every arm's total whole, so that each fraction lies on a cycle.
    table = np.vstack([table, -table.sum(axis=0) % _UNIT]).copy(order="F")
    _round_short_cycles(table, random)
    _round_other_cycles(table, random)
    people: Integers = table[:-1] // _UNIT
    return people


def _shift(table: Integers, rows: Integers, arms: Integers, random: Generator) -> None:
    """Move fractions round cycles that share no entry. Each column of `rows` and `arms` is one."""
    sign = np.resize([1, -1], len(rows))[:, None]
    signed = sign * table[rows, arms]
    up, down = (-signed % _UNIT).min(axis=0), (signed % _UNIT).min(axis=0)
    table[rows, arms] += sign * np.where(random.integers(up + down) < down, up, -down)


def _round_short_cycles(table: Integers, random: Generator) -> None:
    """Cycles of two rows and two arms, many at a time. At most one row per pair of arms is left."""
    for one, other in combinations(range(table.shape[1]), 2):
        arms, rows = np.array([[one], [other], [other], [one]]), np.arange(len(table))
        while True:
            rows = rows[table[rows, one] % _UNIT != 0]
            rows = rows[table[rows, other] % _UNIT != 0]
            if len(rows) < 2:
                break
            first, second = rows[: len(rows) - 1 : 2], rows[1::2]
            _shift(table, np.stack([first, first, second, second]), arms, random)


def _round_other_cycles(table: Integers, random: Generator) -> None:
    # Rows are the nodes from 0, and arms those from -1 down.
    links: dict[int, set[int]] = {}
    for row, arm in np.argwhere(table % _UNIT != 0).tolist():
        links.setdefault(row, set()).add(~arm)
        links.setdefault(~arm, set()).add(row)
    for start in list(links):
        while links[start]:
            cycle = _cycle(links, start)
            rows, arms = np.array(cycle).T
            _shift(table, rows[:, None], arms[:, None], random)
            for row, arm in cycle:
                if not table[row, arm] % _UNIT:
                    links[row].remove(~arm)
                    links[~arm].remove(row)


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
