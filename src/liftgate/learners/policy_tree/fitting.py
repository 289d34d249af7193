"""From an experiment to the tree, within any budget."""

from dataclasses import replace

import numpy as np
from pydantic import Field

from liftgate.allocation.problem import AllocationProblem
from liftgate.allocation.solver import solve
from liftgate.core.arrays import Floats, sum_by
from liftgate.core.settings import Settings
from liftgate.decision import Economics
from liftgate.decision.averages import at_mean_prices
from liftgate.decision.offers import Forecast
from liftgate.estimation.doubly_robust import DoublyRobustScores
from liftgate.experiment import CompressedLog
from liftgate.learners.policy_tree.axes import Axis, make_axis
from liftgate.learners.policy_tree.rules import describe
from liftgate.learners.policy_tree.search import Node, SplitSearch
from liftgate.learners.recipe import Fitted, LearnerRecipe
from liftgate.learners.support import comparable
from liftgate.models import Columns, Predictor, Scores

# The search costs (features × bins)² × arms. These keep it to about a second.
_MOST_FEATURES = 30
_MOST_COMPARISONS = 1.2e7
_MOST_BINS = 1024
_SCREENING_BINS = 6
_PRICE_STEPS = 6


class PolicyTreeParams(Settings):
    max_depth: int = Field(default=2, ge=1, le=8)
    min_samples_leaf: float | None = Field(default=None, ge=1)
    max_bin: int | None = Field(default=None, ge=2, le=_MOST_BINS)


def fit_policy_tree(experiment: CompressedLog, recipe: LearnerRecipe) -> Fitted:
    params = PolicyTreeParams.parse(recipe.params, "train.params")
    economics = at_mean_prices(recipe.economics, experiment)
    value, costs = float(economics.outcome_value), np.array(economics.costs, dtype=np.float64)
    dr_scores = DoublyRobustScores.doubly_robust(experiment)
    root = _everybody(dr_scores)
    features = experiment.cells.features.take(experiment.patterns.example, axis=0)
    people = sum_by(root.pattern, root.count)

    def axes(places: list[int], bins: int) -> list[Axis]:
        schema = experiment.schema.features
        made = (make_axis(features, people, at, len(schema[at].levels), bins) for at in places)
        return [axis for axis in made if axis.size > 1]

    search = SplitSearch(
        features,
        axes=[],
        offsets=dr_scores.arm_offsets,
        outcome_value=value,
        charges=costs - costs[0],
        leaf_people=params.min_samples_leaf or max(10.0, np.sqrt(experiment.rows)),
        tolerance=1e-9 * abs(value) * experiment.outcome_spread,
    )
    places = list(range(features.shape[1]))
    if len(places) > _MOST_FEATURES:
        coarse = replace(search, axes=axes(places, _SCREENING_BINS))
        places = [axis.feature for axis in coarse.with_most_telling(root, _MOST_FEATURES).axes]
    affordable = np.sqrt(_MOST_COMPARISONS / (len(experiment.arms) + 1)) / max(len(places), 1)
    bins = params.max_bin or int(np.clip(affordable, 8, _MOST_BINS))
    search = replace(search, axes=axes(places, bins))
    tree = _within_limits(search, root, params.max_depth, people, economics)
    _, shares = _allocate(tree.predict(features), people, economics)
    rules = describe(tree, experiment, features, people, shares)
    if not recipe.economics.is_plain or economics.eligible:
        rules.append("These hold for an eligible person at the mean prices, and before guardrails")
    return Fitted(
        Scores(Columns((tree,), tuple(range(1, len(experiment.arms))))),
        details={"rules": rules},
        average_effects=dr_scores.arm_offsets - dr_scores.arm_offsets[0],
    )


def _everybody(dr_scores: DoublyRobustScores) -> Node:
    experiment, arms = dr_scores.experiment, len(dr_scores.arm_offsets)
    cells = experiment.cells
    key = experiment.patterns.of_cell * arms + cells.arm
    # Counting is quicker than sorting, unless most pairs of feature row and arm are empty.
    if key.max() < 2 * len(key):
        keys = np.arange(key.max() + 1)
    else:
        keys, key = np.unique(key, return_inverse=True)
    count = sum_by(key, cells.count, len(keys))
    # Those who could get an arm stand for those who could not.
    eligible = [cells.count @ comparable(experiment, arm) / experiment.rows for arm in range(arms)]
    chance = experiment.propensity * np.array(eligible)[cells.arm]
    surplus = sum_by(key, cells.count * dr_scores.residual / chance, len(keys))
    return Node(keys // arms, keys % arms, count, surplus).filter(count > 0)


def _problem(effects: Floats, people: Floats, economics: Economics) -> AllocationProblem:
    """At prices that are the same for all, and with everybody eligible."""
    everybody = dict.fromkeys(economics.extra_columns.context, np.ones(1))
    return economics.problem(economics.offers(Forecast(effects), everybody), people)


def _allocate(effects: Floats, people: Floats, economics: Economics) -> tuple[float, Floats]:
    """The total net gain under the limits, and each row's share of each arm."""
    problem = _problem(effects, people, economics)
    shares = solve(problem).shares(problem)
    return float(people @ (shares * np.where(shares > 0, problem.gains, 0)).sum(axis=1)), shares


def _within_limits(
    search: SplitSearch, root: Node, depth: int, people: Floats, economics: Economics
) -> Predictor:
    """A tree that ignores a limit has no reason to tell the keen from the keenest. So each arm is
    charged for the part of the limit it uses, and the price that earns most is searched for."""
    best = search.grow(root, depth)
    effects = best.predict(search.features)
    problem = _problem(effects, people, economics)
    reach = problem.reach()
    use = np.where(reach < 1, 1 / np.maximum(reach, 1e-9), 0.0)

    def overshoots(effects: Floats, price: float) -> bool:
        picked = np.argmax(_problem(effects, people, economics).gains - price * use, axis=1)
        return bool((people * use[picked]).sum() > people.sum())

    if not overshoots(effects, 0.0):
        return best
    most, _ = _allocate(effects, people, economics)
    # Under a limit, the keenest are worth finding even if they gain several times the most so far.
    low, high = 0.0, 4 * float((problem.gains.clip(min=0) * reach).max())
    for _ in range(_PRICE_STEPS):
        price = (low + high) / 2
        tree = replace(search, charges=search.charges + price * use).grow(root, depth)
        effects = tree.predict(search.features)
        low, high = (price, high) if overshoots(effects, price) else (low, price)
        if (earned := _allocate(effects, people, economics)[0]) > most * (1 + 1e-9):
            best, most = tree, earned
    return best
