"""A season: a first experiment of 3,000 to 10,000 people, then twelve weekly lists of that size."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from benchmarks import worlds

WEEKS = 12
# Where effects change at once, this is the first list on which they have.
CHANGE_WEEK = 5
KINDS = ("steady", "reverses", "fades", "moves", "limited")


@dataclass(frozen=True)
class Season:
    """In a `limited` season every arm but control has a cost, the budget treats three people in
    ten, and the last arm has places for one in ten. An effect that `fades` ends as a small harm."""

    kind: str
    seed: int

    @cached_property
    def world(self):
        return worlds.draw(self.seed, (3_000, 10_000), lambda rows: WEEKS * rows)

    @property
    def size(self):
        return len(self.world.log)

    @property
    def arms(self):
        return self.world.arms

    @cached_property
    def _effects(self):
        return self.world.means - self.world.means[:, :1]

    @cached_property
    def _spread(self):
        return self._effects[:, 1:].std(axis=0).mean()

    @cached_property
    def costs(self):
        treated = np.arange(len(self.arms)) > 0
        return 0.2 * self._spread * treated if self.kind == "limited" else 0.0 * treated

    @property
    def terms(self):
        """The keys of `policy:`."""
        if self.kind != "limited":
            return {}
        return {
            "costs": dict(zip(self.arms[1:], self.costs[1:].tolist(), strict=True)),
            "total_budget": float(0.3 * self.size * self.costs[1]),
            "capacity": {self.arms[-1]: self.size // 10},
            "list_size": self.size,
        }

    def first_log(self):
        return self.world.log.assign(id=np.arange(self.size), week=0)

    def _rows(self, week):
        return slice((week - 1) * self.size, week * self.size)

    def people(self, week):
        """The list of a week, from 1."""
        ids = week * self.size + np.arange(self.size)
        return self.world.people[self._rows(week)].reset_index(drop=True).assign(id=ids, week=week)

    def means(self, week):
        """People × arms: the true mean outcome."""
        rows = self._rows(week)
        effects = self._effects[rows]
        if self.kind == "reverses" and week >= CHANGE_WEEK:
            effects = -effects
        if self.kind == "moves" and week >= CHANGE_WEEK:
            effects = self.world.other_effects[rows]
        if self.kind == "fades":
            harm = 0.5 * self._spread * (np.arange(len(self.arms)) > 0)
            effects = effects - week / WEEKS * (effects + harm)
        means = self.world.means[rows, :1] + effects
        if self.world.outcome == "continuous":
            return means
        return means.clip(0.001 * self._unit, 0.999 * self._unit)

    @property
    def _unit(self):
        return worlds.BASKET if self.world.outcome == "revenue" else 1.0

    def outcomes(self, week, arm):
        """Every loop meets the same luck."""
        mean = self.means(week)[np.arange(self.size), arm] / self._unit
        return worlds.outcomes(self.world.outcome, mean, np.random.default_rng([self.seed, week]))

    def earned(self, week, arm):
        """The true net gain per person of what was sent, which must keep the limits."""
        if terms := self.terms:
            assert self.costs[arm].sum() <= terms["total_budget"] * (1 + 1e-9)
            assert (arm == len(self.arms) - 1).sum() <= self.size // 10
        return float(self._gains(week)[np.arange(self.size), arm].mean())

    def _gains(self, week):
        means = self.means(week)
        return means - means[:, :1] - self.costs

    @property
    def even_shares(self):
        """A random arm, as far as the limits allow."""
        shares = np.full(len(self.arms), 1 / len(self.arms))
        if self.terms:
            shares[1:] = min(shares[1], 0.29 / (len(self.arms) - 1))
            shares[-1] = min(shares[-1], 0.099)
            shares[0] = 1 - shares[1:].sum()
        return shares

    def random_gain(self, week):
        return float(self._gains(week).mean(axis=0) @ self.even_shares)

    def oracle_gain(self, week):
        gains = self._gains(week)[:, 1:]
        if not self.terms:
            return float(gains.max(axis=1).clip(min=0).mean())
        person, arm = np.nonzero(gains > 0)
        one_arm = sparse.csr_array((np.ones(len(arm)), (person, np.arange(len(arm)))))
        uses = sparse.vstack([one_arm, [np.ones(len(arm))], [arm == gains.shape[1] - 1]])
        bounds = [*np.ones(one_arm.shape[0]), 0.3 * self.size, self.size // 10]
        found = linprog(-gains[person, arm] / self._spread, uses, bounds)
        return float(-found.fun * self._spread / self.size)
