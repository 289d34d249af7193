"""Allocation as a linear programme.

With x(i, a) the share of row i that gets arm a:

    maximise    Σ count(i) · gain(i, a) · x(i, a)
    subject to  Σ count(i) · use(i, a, c) · x(i, a) ≤ bound(c) · Σ count(i)   for each limit c

Gains and uses are on top of control, so control for all is always a solution, worth 0.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from liftgate.core.arrays import Flags, Floats, Integers, rows_of, sum_by, taken
from liftgate.core.errors import SettingsError

SPEND = "spend"
TREATED = "treated"
# The settings whose limit is the same share of any batch, however small.
PER_PERSON = ("policy.budget", "policy.max_share")
# Sums of shares carry rounding error, which must not count as exceeding a limit.
ROUNDING = 1e-12


def whole(people: float) -> int:
    return math.floor(people * (1 + ROUNDING))


def treated_use(arms: int) -> Floats:
    return 1 - np.eye(1, arms)


@dataclass(frozen=True, eq=False)
class Limit:
    # What is limited. Shadow prices are stored under these names.
    resource: str
    # Where params.yaml sets it.
    setting: str
    # (Rows or 1) × arms.
    use: Floats
    # Per person.
    bound: float
    # A total, such as a capacity, is looser per person on a part of a list than on the whole.
    # This is the bound on the whole.
    list_bound: float
    # False for a guardrail, which holds for the list on average and is not enforced on a batch.
    hard: bool = True


@dataclass(frozen=True, eq=False)
class AllocationProblem:
    # Rows × arms, in money; minus infinity where an arm is not allowed.
    gains: Floats
    count: Floats
    limits: tuple[Limit, ...] = ()
    # The arms but control, in the order in which they win a tie; by default their own.
    preference: tuple[int, ...] = ()
    # If True, one arm has a positive gain and goes to a random share: nobody is chosen.
    at_random: bool = False

    def __len__(self) -> int:
        return len(self.gains)

    @property
    def arms(self) -> int:
        return int(self.gains.shape[1])

    @cached_property
    def allowed(self) -> Flags:
        return self.gains > -np.inf

    @cached_property
    def people(self) -> float:
        return float(self.count.sum())

    @property
    def hard_limits(self) -> list[Limit]:
        return [limit for limit in self.limits if limit.hard]

    @property
    def spend_last(self) -> list[Limit]:
        """The order in which to settle limits. Taking away an arm that is cheaper than control adds
        to the spend."""
        return sorted(self.limits, key=lambda limit: (limit.hard, limit.resource == SPEND))

    def take(self, rows: Integers | Flags | slice) -> "AllocationProblem":
        limits = tuple(replace(limit, use=rows_of(limit.use, rows)) for limit in self.limits)
        return replace(self, gains=self.gains[rows], count=self.count[rows], limits=limits)

    def pro_rata(self) -> "AllocationProblem":
        """With each total cut down to these people's part of the list."""
        limits = (replace(limit, bound=min(limit.bound, limit.list_bound)) for limit in self.limits)
        return replace(self, limits=tuple(limits))

    def portion(self, share: float) -> "AllocationProblem":
        """With this share of each limit. A limit on people stays a whole number."""

        def cut(limit: Limit) -> Limit:
            bound = share * limit.bound
            if limit.hard and limit.resource != SPEND:
                bound = whole(bound * self.people) / self.people
            return replace(limit, bound=bound, list_bound=share * limit.list_bound)

        return self if share == 1 else replace(self, limits=tuple(map(cut, self.limits)))

    def usage(self, arm: Integers) -> Floats:
        """Each limit's use per person, if each row gets `arm`."""
        people = sum_by(arm, self.count, self.arms)
        totals = [
            (people * use[0] if len(use) == 1 else self.count * taken(use, arm)).sum()
            for use in (limit.use for limit in self.limits)
        ]
        return np.array(totals, dtype=np.float64) / self.people

    def usage_of_shares(self, shares: Floats) -> Floats:
        """Each limit's use per person, under `shares` (rows × arms)."""
        return np.array([self.use_of(limit, shares) for limit in self.limits], dtype=np.float64)

    def use_of(self, limit: Limit, shares: Floats) -> float:
        return float((self.count * (shares * limit.use).sum(axis=1)).sum() / self.people)

    def exceeded(self, usage: Floats) -> list[Limit]:
        return [
            limit
            for limit, used in zip(self.limits, usage, strict=True)
            if used > limit.bound + ROUNDING * abs(limit.bound)
        ]

    def affordable_share(self, usage: Floats) -> float:
        """The share of those whom an allocation treats who can keep their arm, drawn at random."""
        self.require_solvable()
        over = self.exceeded(usage)
        pairs = zip(self.limits, usage.tolist(), strict=True)
        return float(min((limit.bound / used for limit, used in pairs if limit in over), default=1))

    def reach(self) -> Floats:
        """For each arm alone, the share of the eligible who can get it, drawn at random."""
        usage = [self.mean(limit.use * self.allowed) for limit in self.limits]
        by_arm = np.reshape(usage, (len(usage), self.arms)).T
        return np.array([self.affordable_share(used) for used in by_arm])

    def best_single_arm(self) -> int:
        """The arm that earns most when it goes to its `reach`."""
        return int(np.argmax(self.mean_gains() * self.reach()))

    def mean_gains(self) -> Floats:
        """Each arm's gain per person, if it goes to all who are eligible."""
        return self.mean(np.where(self.allowed, self.gains, 0.0))

    def mean(self, table: Floats | Flags) -> Floats:
        """Per person, each column of a table of rows × arms."""
        means: Floats = np.einsum("r,ra->a", self.count, table) / self.people
        return means

    def require_solvable(self) -> None:
        for limit in self.limits:
            if limit.bound < 0:
                raise SettingsError(
                    f"{limit.setting} is below the cost of control for all, by {-limit.bound:.4g} "
                    "per person. Raise it, or lower control's cost in policy.costs."
                )


def stacked(tables: Sequence[Floats], rows: Sequence[int]) -> Floats:
    """Tables of (rows or 1) × arms, one below the other. One row stands for all if it can."""
    if all(len(table) == 1 and np.array_equal(table, tables[0]) for table in tables):
        return tables[0]
    parts = zip(tables, rows, strict=True)
    return np.concatenate([np.broadcast_to(table, (size, table.shape[1])) for table, size in parts])
