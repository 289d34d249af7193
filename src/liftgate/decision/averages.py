"""Prices and limits applied with no model of the person, from an experiment's averages."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from liftgate.allocation.problem import AllocationProblem
from liftgate.core.arrays import Floats
from liftgate.decision.economics import Economics
from liftgate.decision.offers import Forecast, Offers
from liftgate.decision.rationing import Allocation, Demand, Rationing
from liftgate.decision.settings import Cost
from liftgate.estimation.effects import AverageEffects
from liftgate.experiment import CompressedLog


def at_mean_prices(economics: Economics, experiment: CompressedLog) -> Economics:
    """With the same value and costs for everybody, for a method that trains on prices. The cost
    per outcome is taken at each arm's mean outcome."""
    if economics.is_plain:
        return economics
    count, prices = experiment.cells.count, economics.prices(experiment)
    value = np.average(np.broadcast_to(prices.value[:, 0], count.shape), weights=count)
    spend = prices.cost + prices.per_outcome * np.nan_to_num(AverageEffects(experiment).means)
    people = count[:, None] * prices.allowed
    means = (people * spend).sum(axis=0) / np.maximum(people.sum(axis=0), 1)
    # Not validated, since a cost on a negative outcome is negative.
    costs = (Cost.model_construct(fixed=mean) for mean in means.tolist())
    return economics.changing(
        outcome_value=float(value or economics.direction),
        costs=dict(zip(economics.arms, costs, strict=True)),
        guardrails={},
    )


def untargeted_problem(
    economics: Economics, experiment: CompressedLog, effects: Floats | None = None
) -> AllocationProblem:
    return economics.problem(
        _average_offers(economics, experiment, effects), experiment.cells.count
    )


def _average_offers(
    economics: Economics, experiment: CompressedLog, effects: Floats | None = None
) -> Offers:
    """For the experiment's cells, if each arm has its average effect on all of them. Spend is right
    on average over any people, however they were chosen, but not cell by cell."""
    cells, levels = experiment.cells, None
    if any(economics.per_outcome):
        levels = np.tile(np.nan_to_num(AverageEffects(experiment).means), (len(cells), 1))
        own = np.arange(len(cells)), cells.arm
        levels[own] += (cells.mean - levels[own]) / experiment.propensity
    effects = np.zeros(len(economics.arms)) if effects is None else effects
    return economics.offers(Forecast(effects[None], levels), economics.context_of(experiment))


@dataclass(frozen=True, eq=False)
class RuleWithinLimits:
    """A rule, with control in place of forbidden arms, and for a random part of the others where
    a budget, cap or capacity is exceeded. It is a `Rationing` if it gives each cell one arm."""

    economics: Economics
    # The share of each cell that gets each arm: (cells or 1) × arms.
    rule: Callable[[CompressedLog], Floats]
    # For costs per outcome. Without it, each arm has its average outcome.
    forecast: Callable[[CompressedLog], Forecast] | None = None
    # The share of those whom it treats who keep their arm. None until a list is known.
    kept: float | None = None
    at_random = True

    def __call__(self, people: CompressedLog, _scores: Floats | None = None, /) -> Allocation:
        problem = self.economics.problem(self._offers(people), people.cells.count)
        shares = self.rule(people)
        kept = _affordable(problem, shares) if self.kept is None else self.kept
        rationing = replace(self, kept=kept) if problem.limits else None
        return Allocation(_cut(problem, shares, kept), rationing=rationing)

    def demand(self, people: CompressedLog) -> Demand:
        offers = self._offers(people).only(self.rule(people) > 0)
        return Demand.at_random(offers, people.cells.count)

    def meeting(self, demand: Demand) -> "RuleWithinLimits":
        problem = self.economics.problem(demand.offers, demand.count)
        return replace(self, kept=_affordable(problem, np.ones(problem.arms)))

    def _offers(self, people: CompressedLog) -> Offers:
        if self.forecast is None:
            return _average_offers(self.economics, people)
        # No guardrail cuts a rule, so its harms are left out.
        forecast = replace(self.forecast(people), side_effects={})
        return self.economics.offers(forecast, self.economics.context_of(people))


def largest_arm(economics: Economics, people: CompressedLog) -> Rationing:
    """The treatment with most of these people, for as many as the limits allow among them."""
    shares = np.eye(1, len(people.arms), 1 + int(np.argmax(people.arm_rows[1:])))
    rule = RuleWithinLimits(economics, partial(_for_all, shares))
    return rule(people).rationing or rule


def _for_all(shares: Floats, _people: CompressedLog) -> Floats:
    return shares


def _treated(problem: AllocationProblem, shares: Floats) -> Floats:
    treated: Floats = (np.atleast_2d(shares) * problem.allowed)[:, 1:]
    return treated


def _affordable(problem: AllocationProblem, shares: Floats) -> float:
    usage = problem.usage_of_shares(np.pad(_treated(problem, shares), ((0, 0), (1, 0))))
    return problem.affordable_share(usage)


def _cut(problem: AllocationProblem, shares: Floats, kept: float) -> Floats:
    treated = _treated(problem, shares) * kept
    return np.column_stack([np.maximum(1 - treated.sum(axis=1), 0), treated])
