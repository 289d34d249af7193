"""A solution of the allocation problem, in a form that applies to new people.

The programme's dual puts a price on each limit, and a person takes the allowed arm with the largest
gain − Σ price · use. People who are tied at those prices are split by mixing rules whose prices lie
just either side.
"""

from dataclasses import dataclass, field

import numpy as np

from liftgate.allocation.problem import TREATED, AllocationProblem, Limit
from liftgate.core.arrays import Floats, Integers, rows_of
from liftgate.core.groups import blocks

# A charge below this share of the largest only breaks ties.
_TIE_BREAKING = 1e-4
_BLOCK_ROWS = 8192


@dataclass(frozen=True)
class PriceRule:
    # In money per unit of each resource. A resource that is not named is free.
    prices: dict[str, float] = field(default_factory=dict)
    # The share of people to whom this rule applies.
    weight: float = 1.0

    @property
    def hurdle(self) -> float:
        """The price of being treated at all."""
        return self.prices.get(TREATED, 0.0)

    def offers(self, problem: AllocationProblem, rows: slice = slice(None)) -> Floats:
        """Each arm's gain less its charges, but for the hurdle."""
        charges: Floats | float = 0.0
        for limit in problem.limits:
            if limit.resource != TREATED and (price := self.prices.get(limit.resource)):
                charges = charges + price * rows_of(limit.use, rows)
        return problem.gains[rows] - charges

    def picks(self, problem: AllocationProblem) -> Integers:
        """Each row's arm. A tie goes to control, or else follows `problem.preference`."""
        first, *others = problem.preference or range(1, problem.arms)
        arm = np.full(len(problem), first, dtype=np.int16)
        for block in blocks(len(problem), _BLOCK_ROWS):
            offers, picked = self.offers(problem, block), arm[block]
            best = offers[:, first].copy()
            for other in others:
                np.putmask(picked, offers[:, other] > best, other)
                np.maximum(best, offers[:, other], out=best)
            picked *= best > self.hurdle
        return arm


@dataclass(frozen=True)
class ShadowPrices:
    rules: tuple[PriceRule, ...] = (PriceRule(),)

    @property
    def prices(self) -> dict[str, float]:
        """The rules' mean price of each resource that has one."""
        prices: dict[str, float] = {}
        for rule in self.rules:
            for resource, price in rule.prices.items():
                prices[resource] = prices.get(resource, 0.0) + rule.weight * price
        return {resource: price for resource, price in prices.items() if price > 0}

    def picks(self, problem: AllocationProblem) -> Integers:
        """The arm that each rule picks, rules × rows."""
        return np.stack([rule.picks(problem) for rule in self.rules])

    def shares_of(self, picks: Integers, arms: int) -> Floats:
        """The chance of each arm, rows × arms, given `picks`."""
        rows = np.arange(picks.shape[1])
        shares = np.zeros((len(rows), arms))
        for rule, picked in zip(self.rules, picks, strict=True):
            shares[rows, picked] += rule.weight
        # Where the rules agree the share is exactly 1, whatever their weights add up to.
        agreed = (picks == picks[0]).all(axis=0)
        shares[agreed, picks[0, agreed]] = 1.0
        return shares

    def shares(self, problem: AllocationProblem) -> Floats:
        return self.shares_of(self.picks(problem), problem.arms)

    def usage(self, problem: AllocationProblem) -> Floats:
        """Each limit's use per person."""
        by_rule = (rule.weight * problem.usage(rule.picks(problem)) for rule in self.rules)
        return sum(by_rule, np.zeros(len(problem.limits)))

    def binding(self, problem: AllocationProblem) -> list[Limit]:
        """The limits that keep somebody from the arm they would get otherwise."""
        prices = self.prices
        if not (problem.at_random and prices and problem.limits):
            charges = [
                prices.get(lim.resource, 0) * max(lim.use.max(), -lim.use.min())
                for lim in problem.limits
            ]
            least = _TIE_BREAKING * max(charges, default=0.0)
            return [lim for lim, c in zip(problem.limits, charges, strict=True) if c > least]
        usage = dict(zip(problem.limits, ShadowPrices().usage(problem), strict=True))
        return [max(usage, key=lambda limit: usage[limit] / max(limit.list_bound, 1e-300))]

    def pushed_out(self, problem: AllocationProblem, shares: Floats) -> Floats:
        """Where these prices were solved on these very people, whoever takes up a resource pushes
        somebody at the margin out. This is each row's part in that, in money."""
        prices, pushed_out = self.prices, np.zeros(len(problem))
        for limit in () if problem.at_random else problem.limits:
            pushed_out += prices.get(limit.resource, 0.0) * (shares * limit.use).sum(axis=1)
        return pushed_out

    def displacement(self, problem: AllocationProblem, shares: Floats) -> Floats:
        """`pushed_out` as a loss, centred."""
        pushed_out = self.pushed_out(problem, shares)
        centred: Floats = (problem.count * pushed_out).sum() / problem.people - pushed_out
        return centred
