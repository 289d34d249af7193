"""Predictions for a sample of the training people, from which new terms are given their prices."""

from dataclasses import dataclass

import numpy as np

from liftgate.core.arrays import Floats, Integers
from liftgate.decision.economics import Economics
from liftgate.decision.offers import Context, Forecast

SAMPLED_PEOPLE = 4096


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

    def context_for(self, economics: Economics) -> Context | None:
        """With everybody eligible where that is not known. None if a value or a cost is not."""
        needed = economics.extra_columns.context
        if any(kind != "flag" and name not in self.context for name, kind in needed.items()):
            return None
        return {name: self.context.get(name, np.ones(len(self.count))) for name in needed}

    def best_context(self, economics: Economics) -> Context:
        return self.context_for(economics) or self.typical_context(economics)

    def typical_context(self, economics: Economics) -> Context:
        """One person who is eligible for every arm, with the mean of each value and cost."""

        def mean(name: str) -> float:
            known = ~np.isnan(self.context.get(name, np.full(len(self.count), np.nan)))
            if not known.any():
                return float(name == economics.outcome_value)
            return float(np.average(self.context[name][known], weights=self.count[known]))

        needed = economics.extra_columns.context.items()
        return {name: np.array([1.0 if kind == "flag" else mean(name)]) for name, kind in needed}


def sampled_cells(count: Floats) -> tuple[Integers, Floats]:
    """Cells at even steps through the people, and how many people each stands for."""
    if len(count) <= SAMPLED_PEOPLE:
        return np.arange(len(count)), count
    passed = np.cumsum(count)
    step = passed[-1] / SAMPLED_PEOPLE
    found = np.searchsorted(passed, (np.arange(SAMPLED_PEOPLE) + 0.5) * step)
    cells, hits = np.unique(found, return_counts=True)
    return cells, hits * step
