"""Prices and limits applied with no model of the person, from an experiment's averages."""

import numpy as np

from liftgate.allocation.problem import AllocationProblem
from liftgate.core.arrays import Floats
from liftgate.decision.economics import Economics
from liftgate.decision.offers import Forecast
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
    """For the experiment's cells, if each arm has its average effect on all of them. Spend is right
    on average over any people, however they were chosen, but not cell by cell."""
    cells, levels = experiment.cells, None
    if any(economics.per_outcome):
        levels = np.tile(np.nan_to_num(AverageEffects(experiment).means), (len(cells), 1))
        own = np.arange(len(cells)), cells.arm
        levels[own] += (cells.mean - levels[own]) / experiment.propensity
    effects = np.zeros(len(economics.arms)) if effects is None else effects
    offers = economics.offers(Forecast(effects[None], levels), economics.context_of(experiment))
    return economics.problem(offers, cells.count)


def within_limits(
    economics: Economics, shares: Floats, experiment: CompressedLog, usage: Floats | None = None
) -> Floats:
    """`shares` ((cells or 1) × arms) with control in place of forbidden arms, and for a random
    part of the others where a budget, cap or capacity is exceeded. `usage` is per person of the
    whole list, if these people are only a part of it."""
    problem = untargeted_problem(economics, experiment)
    usage = _usage(problem, shares) if usage is None else usage
    treated = (np.atleast_2d(shares) * problem.allowed)[:, 1:] * problem.affordable_share(usage)
    return np.column_stack([np.maximum(1 - treated.sum(axis=1), 0), treated])


def total_usage(economics: Economics, shares: Floats, experiment: CompressedLog) -> Floats:
    """What these people would use of each limit, were `shares` not cut."""
    return experiment.rows * _usage(untargeted_problem(economics, experiment), shares)


def _usage(problem: AllocationProblem, shares: Floats) -> Floats:
    treated = (np.atleast_2d(shares) * problem.allowed)[:, 1:]
    return problem.usage_of_shares(np.pad(treated, ((0, 0), (1, 0))))
