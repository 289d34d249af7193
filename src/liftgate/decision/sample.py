"""Predictions for a sample of the training people, from which new terms are given their prices.

The sample also gives a guardrail its slack: how far inside the limit a policy stays, so that the
gate's test can pass. The gate asks that harm + 1.96 · error ≤ limit. The error's square is the sum
of `variances` over the shares of people who get each arm. So with the error held fixed, z · error
is a charge of z · variance / error on each person treated, and the guardrail is a linear limit.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from liftgate.allocation.solver import solve
from liftgate.core.arrays import Floats, Integers
from liftgate.decision.economics import Economics
from liftgate.decision.offers import Context, Forecast, Offers, Slack

SAMPLED_PEOPLE = 4096
# The gate's 1.96, and 0.84 to aim at passing four times in five. The latter counts 1.2 times,
# since the harm that training aims for is an estimate too. More passes oftener, but earns no more.
_STANDARD_ERRORS = 1.96 + 0.84 * 1.2
_MOST_ROUNDS = 12
_SETTLED = 0.03


@dataclass(frozen=True, eq=False)
class PricingSample:
    """It holds no features, ids or outcomes."""

    forecast: Forecast
    context: Context
    count: Floats

    @classmethod
    def of_averages(cls, effects: Floats) -> "PricingSample":
        """One mean person, for a policy that kept no sample."""
        return cls(Forecast(effects[None]), {}, np.ones(1))

    @property
    def is_of_averages(self) -> bool:
        return len(self.count) == 1

    def has_prices_of(self, economics: Economics) -> bool:
        needed = economics.extra_columns.context.items()
        return all(kind == "flag" or name in self.context for name, kind in needed)

    def best_context(self, economics: Economics) -> Context:
        """Everybody is eligible where that is not known, and typical if a price is not."""
        if not self.has_prices_of(economics):
            return self.typical_context(economics)
        everybody = np.ones(len(self.count))
        return {name: self.context.get(name, everybody) for name in economics.extra_columns.context}

    def typical_context(self, economics: Economics) -> Context:
        """One person who is eligible for every arm, with the mean of each value and cost."""

        def mean(name: str) -> float:
            known = ~np.isnan(self.context.get(name, np.full(len(self.count), np.nan)))
            if not known.any():
                return float(name == economics.outcome_value)
            return float(np.average(self.context[name][known], weights=self.count[known]))

        needed = economics.extra_columns.context.items()
        return {name: np.array([1.0 if kind == "flag" else mean(name)]) for name, kind in needed}

    def targeted_slack(
        self, offers: Offers, economics: Economics, variances: Mapping[str, Floats]
    ) -> Slack:
        """The slack at which the best allocation has the error that the slack assumes."""
        errors = {name: np.sqrt(variances[name].max()) for name in offers.harms}
        slack: Slack = {}
        for _ in range(_MOST_ROUNDS if errors else 0):
            slack = {name: _charges(variances[name], error) for name, error in errors.items()}
            problem = economics.problem(offers.with_slack(slack), self.count)
            given = problem.mean(solve(problem).shares(problem))
            found = {name: np.sqrt(given @ variances[name]) or errors[name] for name in errors}
            if all(abs(found[name] - error) <= _SETTLED * error for name, error in errors.items()):
                break
            errors = found
        return slack

    def untargeted_slack(
        self, offers: Offers, economics: Economics, variances: Mapping[str, Floats]
    ) -> Slack:
        """For one arm given to a random share, whose harm and error both scale with that share."""
        problem = economics.problem(offers, self.count)
        eligible = problem.mean(problem.allowed)
        return {name: _charges(each, np.sqrt(eligible * each)) for name, each in variances.items()}


def _charges(variances: Floats, error: Floats) -> tuple[float, ...]:
    ratio = np.divide(variances, error, out=np.zeros_like(variances), where=error > 0)
    return tuple((_STANDARD_ERRORS * ratio).tolist())


def sampled_cells(count: Floats) -> tuple[Integers, Floats]:
    """Cells at even steps through the people, and how many people each stands for."""
    if len(count) <= SAMPLED_PEOPLE:
        return np.arange(len(count)), count
    passed = np.cumsum(count)
    step = passed[-1] / SAMPLED_PEOPLE
    found = np.searchsorted(passed, (np.arange(SAMPLED_PEOPLE) + 0.5) * step)
    cells, hits = np.unique(found, return_counts=True)
    return cells, hits * step
