"""What other limits would earn: net gain against spend, and the cost of each limit."""

from dataclasses import astuple, dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from liftgate.allocation.problem import SPEND, TREATED, AllocationProblem, Limit, treated_use
from liftgate.allocation.shadow_prices import ShadowPrices
from liftgate.allocation.solver import solve
from liftgate.core.arrays import Floats, Integers, sum_by
from liftgate.core.estimate import Estimate
from liftgate.core.groups import distinct, hash_rows
from liftgate.decision import Economics, PricedModel
from liftgate.decision.offers import Offers
from liftgate.decision.sample import sampled_cells
from liftgate.estimation.contrast import contrast, over_control
from liftgate.estimation.doubly_robust import DoublyRobustScores
from liftgate.estimation.intervals import Contrast
from liftgate.experiment import CompressedLog

_POINTS = 16


@dataclass(frozen=True)
class SpendPoint:
    # Extra cost per person; where no arm costs anything, the share of people treated.
    spend: float
    gain: Estimate
    untargeted: Estimate
    gain_over_untargeted: Estimate


@dataclass(frozen=True)
class LimitCost:
    # Its key under `policy:`, such as `capacity.call`.
    setting: str
    # In the setting's own unit. The use is as predicted, and a guardrail's is without its slack.
    limit: float
    used: float
    binds: bool
    # The net gain per person that lifting this limit alone would add.
    gain_if_lifted: Estimate


def has_costs(economics: Economics) -> bool:
    """Whether some arm can cost more than control."""
    control = economics.costs[0]
    dearer = (
        cost != control if isinstance(cost, str) or isinstance(control, str) else cost > control
        for cost in economics.costs
    )
    return any(dearer) or any(economics.per_outcome[1:])


class JudgedList(NamedTuple):
    dr_scores: DoublyRobustScores
    scores: Floats
    weight: float


def lists_of_steps(
    dr_scores: DoublyRobustScores,
    policy: PricedModel,
    scores: Floats,
    step: Integers | None,
    cell_weights: Floats,
) -> list[JudgedList]:
    """Each step is a list of its own, as for the gain. Other limits may bring in any arm, so only
    the cells count for which every allowed arm was open."""
    experiment = dr_scores.experiment
    is_open = dr_scores.overlap(policy.economics.prices(experiment).allowed.astype(np.float64))
    step = np.zeros(len(cell_weights), dtype=np.int8) if step is None else step
    weights = sum_by(step, experiment.cells.count * cell_weights * is_open)
    steps = ((is_open & (step == number), weights[number]) for number in np.flatnonzero(weights))
    return [JudgedList(dr_scores.filter(cells), scores[cells], weight) for cells, weight in steps]


def spend_curve(policy: PricedModel, lists: list[JudgedList]) -> list[SpendPoint]:
    """The best allocation at each spend, up to where more stops paying or another limit stops it,
    beside the best single arm at that spend."""
    shares, points = [each.weight for each in lists], {}
    curves = [_points(each.dr_scores, policy, each.scores) for each in lists]
    for alike in zip(*curves, strict=True):
        spends, *gains = zip(*alike, strict=True)
        spend = float(np.average(spends, weights=shares))
        points[spend] = SpendPoint(spend, *(Contrast.average(g, shares).estimate() for g in gains))
    return [points[spend] for spend in sorted(points)]


def _points(
    dr_scores: DoublyRobustScores, policy: PricedModel, scores: Floats
) -> list[tuple[float, Contrast, Contrast, Contrast]]:
    """The fields of `SpendPoint`, from no spend to the most."""
    policy = policy.for_list_of(dr_scores.experiment)
    experiment, economics = dr_scores.experiment, policy.economics
    offers, count = policy.cell_offers(experiment, scores), experiment.cells.count
    problem, forecast = _by_spend(policy, offers, count), policy.cell_forecast(experiment, scores)
    averages = replace(forecast, effects=np.array([policy.average_effects]))
    flat = _by_spend(policy, economics.offers(averages, economics.context_of(experiment)), count)
    few, flat = _sampled(problem), _sampled(flat)
    most = max(float(solve(few).usage(few)[0]), 0.0)
    spends = np.linspace(0, most, _POINTS)
    thresholds = [solve(_with_spend(few, spend)) for spend in spends[:-1]]
    # A sample's prices would let the end stray past a limit.
    thresholds.append(solve(problem if economics.is_limited else few))
    # The curve passes through the user's own limit, so its rise from there is that limit's cost.
    if (bound := _own_bound(policy, offers, problem)) is not None:
        thresholds.append(solve(_with_spend(problem, bound)))
    prices = economics.prices(experiment)
    if economics.is_plain:
        dr_scores, cells = _pooled(dr_scores, problem, thresholds)
        problem = replace(problem.take(cells), count=dr_scores.experiment.cells.count)
    allowed, points = problem.gains > -np.inf, []
    for shadow_prices in thresholds:
        shares = shadow_prices.shares(problem)
        spend = float(problem.usage_of_shares(shares)[0])
        single = _with_spend(flat, max(spend, 0.0))
        reach = single.reach()
        arm = 1 + int(np.argmax((single.mean_gains() * reach)[1:]))
        untargeted = np.zeros_like(shares)
        untargeted[:, arm] = reach[arm] * allowed[:, arm]
        untargeted[:, 0] = 1 - untargeted[:, arm]
        displaced = shadow_prices.displacement(problem, shares)
        gain = contrast(dr_scores, over_control(shares), prices, displaced)
        plain = contrast(dr_scores, over_control(untargeted), prices)
        points.append(
            (spend, gain, plain, contrast(dr_scores, shares - untargeted, prices, displaced))
        )
    return points


def spend_marks(policy: PricedModel) -> dict[str, Any]:
    """For the curve's chart: the limit on what it counts, and any other limit that ends it."""
    sample, economics = policy.sample, policy.economics
    offers = economics.offers(sample.forecast, sample.best_context(economics))
    problem = _by_spend(policy, offers, sample.count)
    binding = solve(problem).binding(problem)
    return {
        "spend_limit": _own_bound(policy, offers, problem),
        "spend_stops_at": _key(binding[0]) if binding else None,
    }


def limit_costs(
    policy: PricedModel, lists: list[JudgedList], people: CompressedLog
) -> list[LimitCost]:
    """What `policy` itself uses of each limit on `people`, as scoring would. The gain from lifting
    one is measured step by step, as on the spend curve."""
    policy = policy.for_list_of(people)
    offers, count, economics = policy.cell_offers(people), people.cells.count, policy.economics
    problem = policy.problem(offers, count)
    shadow_prices = solve(problem)
    binding = [_key(limit) for limit in shadow_prices.binding(problem)]
    gains = [_lifting(binding, each.dr_scores, policy, each.scores) for each in lists]
    weights = [each.weight for each in lists]
    usage = economics.problem(offers, count).usage_of_shares(shadow_prices.shares(problem))
    base = np.average(np.broadcast_to(offers.spend[:, 0], count.shape), weights=count)
    costs = []
    for limit, used in zip(problem.limits, usage.tolist(), strict=True):
        key, gain = _key(limit), Estimate.normal(0.0, 0.0)
        if key in binding and gains:
            gain = Contrast.average([each[key] for each in gains], weights).estimate()
            # Room need not be used, so it is never worth less than nothing.
            gain = Estimate(*(max(part, 0.0) for part in astuple(gain)))
        is_total = key.startswith(("total_budget", "capacity"))
        size = (economics.people_in_list or problem.people) if is_total else 1
        set_to, used = (
            float(f"{(each + base * (limit.resource == SPEND)) * size:.12g}")
            for each in (limit.bound, used)
        )
        costs.append(LimitCost(key, set_to, used, key in binding, gain))
    return costs


def _lifting(
    keys: list[str], dr_scores: DoublyRobustScores, policy: PricedModel, scores: Floats
) -> dict[str, Contrast]:
    """For each of these limits, the best allocation without it against the best with all."""
    experiment = dr_scores.experiment
    problem = policy.problem(policy.cell_offers(experiment, scores), experiment.cells.count)
    prices, shadow_prices, gains = policy.economics.prices(experiment), solve(problem), {}
    shares = shadow_prices.shares(problem)
    displaced = shadow_prices.displacement(problem, shares)
    for key in keys:
        lifted = replace(problem, limits=tuple(o for o in problem.limits if _key(o) != key))
        freer = solve(lifted)
        more = freer.shares(lifted)
        influence = freer.displacement(lifted, more) - displaced
        gains[key] = contrast(dr_scores, np.round(more - shares, 14), prices, influence)
    return gains


def _key(limit: Limit) -> str:
    return limit.setting.removeprefix("policy.")


def _by_spend(policy: PricedModel, offers: Offers, count: Floats) -> AllocationProblem:
    """The policy's problem, whose first limit is what the curve counts, and has no bound."""
    problem = replace(policy, fixed=None).problem(offers, count)
    resource, use = SPEND, offers.spend - offers.spend[:, :1]
    if not has_costs(policy.economics):
        resource, use = TREATED, treated_use(problem.arms)
    never = 2 * float(np.abs(use).max())
    others = (limit for limit in problem.limits if limit.resource != resource)
    return replace(problem, limits=(Limit(resource, "", use, never, never), *others))


def _own_bound(policy: PricedModel, offers: Offers, by_spend: AllocationProblem) -> float | None:
    """The user's limit on what the curve counts."""
    limits, resource = policy.problem(offers, by_spend.count).limits, by_spend.limits[0].resource
    return next((limit.bound for limit in limits if limit.resource == resource), None)


def _with_spend(problem: AllocationProblem, spend: float) -> AllocationProblem:
    return replace(problem, limits=(replace(problem.limits[0], bound=spend), *problem.limits[1:]))


def _sampled(problem: AllocationProblem) -> AllocationProblem:
    cells, people = sampled_cells(problem.count)
    return replace(problem.take(cells), count=people)


def _pooled(
    dr_scores: DoublyRobustScores, problem: AllocationProblem, thresholds: list[ShadowPrices]
) -> tuple[DoublyRobustScores, Integers]:
    """Scores on as few cells as the thresholds tell apart, and an old cell that is like each."""
    picks = [picked for shadow_prices in thresholds for picked in shadow_prices.picks(problem)]
    closed = (column for column in (problem.gains == -np.inf).T if column.any())
    example, kind = distinct(hash_rows([*picks, *closed], len(problem)))
    dr_scores, group = dr_scores.pooled(kind)
    return dr_scores, example[group]
