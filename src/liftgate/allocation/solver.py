"""The prices that solve an allocation problem, by Dantzig and Wolfe's decomposition.

Any set of prices gives a rule, with a value and a use of each limit. A small programme finds the
best mix of the rules seen so far, and its duals are the next prices to try. Every mix on the way
keeps the limits, and the last has at most one rule more than there are limits.
"""

from dataclasses import replace

import numpy as np

from liftgate.allocation.problem import TREATED, AllocationProblem, Limit, treated_use
from liftgate.allocation.shadow_prices import PriceRule, ShadowPrices
from liftgate.core.arrays import Flags, Floats, Integers, sum_by, taken
from liftgate.core.groups import blocks, group_rows, members

# Above this many rows, a sample says who is near the margin, and only they are searched over.
_MOST_DIRECT_ROWS = 8192
_SAMPLE_STEP = 8
# The share of rows taken to be near the margin, times the root of the sample's size.
_MARGIN_WIDTH = 8.0
# As a share of the value with no limits.
_TOLERANCE = 1e-13
_SMALLEST_PIVOT = 1e-11
# The mix's duals swing widely, so new prices stay this close to the best so far.
_STEADINESS = 0.6
_MOST_RULES_PER_LIMIT = 300


def solve(problem: AllocationProblem) -> ShadowPrices:
    """The prices that earn most within the limits."""
    if not problem.limits or not len(problem):
        return ShadowPrices()
    problem.require_solvable()
    usage = ShadowPrices().usage(problem)
    if not problem.exceeded(usage):
        return ShadowPrices()
    if problem.at_random:
        return random_share(problem.affordable_share(usage))
    return _solve_near_margin(_pooled(problem))


def random_share(share: float) -> ShadowPrices:
    """For a problem `at_random`: the prices that treat this share of the eligible."""
    rules = (PriceRule({}, share), PriceRule({TREATED: 1.0}, 1 - share))
    return ShadowPrices(tuple(rule for rule in rules if rule.weight > 0))


def _pooled(problem: AllocationProblem) -> AllocationProblem:
    """The same problem, with equal rows as one."""
    tables = [problem.gains, *(limit.use for limit in problem.limits if len(limit.use) > 1)]
    groups = group_rows([column for table in tables for column in table.T[1:]], len(problem))
    if groups is None:
        return problem
    return replace(problem.take(members(*groups)), count=sum_by(groups[0], problem.count))


def _solve_near_margin(problem: AllocationProblem) -> ShadowPrices:
    if len(problem) <= _MOST_DIRECT_ROWS:
        return _Mix(problem).best()
    sample = problem.take(slice(None, None, _SAMPLE_STEP))
    guess = PriceRule(_solve_near_margin(sample).prices)
    arm, lead = guess.picks(problem), _leads(problem, guess)
    share = _MARGIN_WIDTH / np.sqrt(len(sample))
    near = lead <= np.quantile(lead[::_SAMPLE_STEP], share, method="lower")
    while True:
        shadow_prices = _Mix(_with_rest_pooled(problem, near, arm)).best()
        moved = ~near & (shadow_prices.picks(problem) != arm).any(axis=0)
        if not moved.any():
            return shadow_prices
        near |= moved


def _leads(problem: AllocationProblem, rule: PriceRule) -> Floats:
    """How far each row's best arm is ahead of its next best."""
    leads = np.empty(len(problem))
    for block in blocks(len(problem)):
        offers = rule.offers(problem, block)
        best = np.full(len(offers), rule.hurdle)
        second = np.full(len(offers), -np.inf)
        for offer in offers.T[1:]:
            np.maximum(second, np.minimum(best, offer), out=second)
            np.maximum(best, offer, out=best)
        leads[block] = best - second
    return leads


def _with_rest_pooled(problem: AllocationProblem, near: Flags, arm: Integers) -> AllocationProblem:
    """The rows `near` the margin, and for each arm one mean row of all others who take it."""
    arms, far = problem.arms, problem.count * ~near
    people = sum_by(arm, far, arms)
    present, kept = np.flatnonzero(people), np.flatnonzero(near)

    def with_means(table: Floats, other_arms: float) -> Floats:
        means = np.full((len(present), arms), other_arms)
        totals = sum_by(arm, far * taken(table, arm), arms)
        means[:, 0] = 0.0
        means[np.arange(len(present)), present] = totals[present] / people[present]
        return np.concatenate([table[kept], means])

    return replace(
        problem,
        gains=with_means(problem.gains, -np.inf),
        count=np.concatenate([problem.count[kept], people[present]]),
        limits=tuple(
            limit if len(limit.use) == 1 else replace(limit, use=with_means(limit.use, 0.0))
            for limit in problem.limits
        ),
    )


class _Mix:
    """The programme over rules, by the revised simplex method. It starts again from its last basis
    after each new rule, which takes microseconds where a general solver takes milliseconds.

    A column holds a rule's excess over each limit and a 1, or a limit's slack. Values and uses are
    scaled to about 1, and so are the prices here.
    """

    def __init__(self, problem: AllocationProblem) -> None:
        if all(limit.resource != TREATED for limit in problem.limits):
            # Never reached, but its price gives the first rule: control for all.
            treated = Limit(TREATED, "", treated_use(problem.arms), 2.0, 2.0)
            problem = replace(problem, limits=(*problem.limits, treated))
        self.problem = replace(problem, gains=np.asfortranarray(problem.gains))
        limits, size = problem.limits, len(problem.limits)
        self.value_scale = self._value(PriceRule().picks(problem)) or 1.0
        self.use_scales = np.array([np.abs(limit.use).mean() or 1.0 for limit in limits])
        self.bounds = np.array([limit.bound for limit in limits])
        nobody = np.array([limit.resource == TREATED for limit in limits]) * self.use_scales
        self.prices = [*np.zeros((size, size)), 2 * nobody * problem.gains.max() / self.value_scale]
        self.columns, self.values = np.eye(size + 1), np.zeros(size + 1)
        self.columns[:-1, -1] = -self.bounds / self.use_scales
        self.basis = np.arange(size + 1)

    def best(self) -> ShadowPrices:
        steadiest, lowest_ceiling = np.zeros(len(self.use_scales)), np.inf
        for _ in range(_MOST_RULES_PER_LIMIT * len(self.use_scales)):
            duals, earned = self._optimise()
            for steadiness in (_STEADINESS, 0.0):
                prices = duals + steadiness * (steadiest - duals)
                value, column = self._column(prices)
                # No allocation within the limits earns more than this.
                ceiling = value - prices @ column[:-1]
                if ceiling < lowest_ceiling:
                    steadiest, lowest_ceiling = prices, float(ceiling)
                is_new = not (column == self.columns.T).all(axis=1).any()
                if is_new and value - duals @ column[:-1] > earned + _TOLERANCE:
                    self.prices.append(prices)
                    self.columns = np.column_stack([self.columns, column])
                    self.values = np.append(self.values, value)
                    break
            else:
                break
        return self._shadow_prices(duals)

    def _optimise(self) -> tuple[Floats, float]:
        """Move to the best mix of the rules so far, and give its prices and its value."""
        # Late rules differ by one person, which shows only once their common value is taken off.
        common = self.values[self.basis].max()
        values, visited = self.values - common * self.columns[-1], set()
        while True:
            inverse = np.linalg.inv(self.columns[:, self.basis])
            duals = values[self.basis] @ inverse
            improvement = values - duals @ self.columns
            improvement[self.basis] = 0
            # Rounding error can lead in a circle.
            if improvement.max() <= _TOLERANCE or (key := frozenset(self.basis)) in visited:
                return np.maximum(duals[:-1], 0), float(duals[-1] + common)
            visited.add(key)
            entering = int(improvement.argmax())
            weights, change = np.maximum(inverse[:, -1], 0), inverse @ self.columns[:, entering]
            falling = np.flatnonzero(change > _SMALLEST_PIVOT * np.abs(change).max())
            # Of those that reach 0 first, the fastest: it leaves the best-conditioned basis.
            order = np.lexsort((-change[falling], weights[falling] / change[falling]))
            self.basis[falling[order[0]]] = entering

    def _rule(self, prices: Floats) -> PriceRule:
        in_money = (prices * self.value_scale / self.use_scales).tolist()
        pairs = zip(self.problem.limits, in_money, strict=True)
        return PriceRule({limit.resource: price for limit, price in pairs if price > 0})

    def _value(self, arm: Integers) -> float:
        problem = self.problem
        return float((problem.count * taken(problem.gains, arm)).sum() / problem.people)

    def _column(self, prices: Floats) -> tuple[float, Floats]:
        arm = self._rule(prices).picks(self.problem)
        excess = (self.problem.usage(arm) - self.bounds) / self.use_scales
        return self._value(arm) / self.value_scale, np.append(excess, 1.0)

    def _shadow_prices(self, duals: Floats) -> ShadowPrices:
        weights = np.linalg.inv(self.columns[:, self.basis])[:, -1]
        mixed = (self.basis >= len(duals)) & (weights > _TOLERANCE)
        return ShadowPrices(
            tuple(
                replace(self._nearest_rule(self.prices[place], duals), weight=float(weight))
                for place, weight in zip(
                    self.basis[mixed], weights[mixed] / weights[mixed].sum(), strict=True
                )
            )
        )

    def _nearest_rule(self, prices: Floats, duals: Floats) -> PriceRule:
        """A rule that picks as `prices` do, but lies next to the duals. The mixed rules then differ
        for new people only where these are tied too."""
        rule = self._rule(prices)
        picks = rule.picks(self.problem)
        for distance in (1e-5, 1e-3):
            nearer = self._rule(duals + distance * (prices - duals))
            if np.array_equal(nearer.picks(self.problem), picks):
                return nearer
        return rule
