from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog

from liftgate.allocation import solver
from liftgate.allocation.dealing import rounded_without_bias
from liftgate.allocation.problem import AllocationProblem, Limit, treated_use
from liftgate.allocation.solver import solve


def random_problem(seed, rows=None):
    """With ties, forbidden arms, arms that cost less than control, bounds of 0 and any scale."""
    random, tied = np.random.default_rng(seed), seed % 3 == 0
    rows, arms = rows or random.integers(1, 120), random.integers(2, 8)
    gains = random.normal(0.5, 1, (rows, arms)) + random.normal(0, 1, (rows, 1))
    harm, spend = random.normal(0.3, 1, (rows, arms)), random.uniform(0.1, 1, (rows, arms))
    if tied:
        gains, harm, spend = gains.round(), harm.round(), spend[:1]
    spend = spend - spend[:, :1] * random.integers(2)
    gains[random.random(gains.shape) < 0.15] = -np.inf
    gains[:, 0] = harm[:, 0] = spend[:, 0] = 0
    uses = {
        "spend": (spend, random.choice([0, 0.05, 0.2])),
        "harm": (harm, random.choice([0, 0.02])),
        "treated": (treated_use(arms), random.uniform(0.1, 0.8)),
        **{str(a): (np.eye(1, arms, a), random.uniform(0, 0.3 / arms)) for a in range(1, arms)},
    }
    names = random.permutation(list(uses))[: random.integers(1, 9)]
    limits = tuple(Limit(name, name, *uses[name], uses[name][1]) for name in names)
    return AllocationProblem(
        gains * 10.0 ** random.integers(-4, 5), random.integers(1, 4, rows) * 1.0, limits
    )


def earned(problem, shares):
    return problem.count @ (shares * np.where(shares > 0, problem.gains, 0)).sum(axis=1)


def linear_programme(problem):
    allowed, count = np.isfinite(problem.gains), problem.count[:, None]
    gains = np.where(allowed, problem.gains, 0) * count
    scale = np.abs(gains).max() or 1
    found = linprog(
        -gains.ravel() / scale,
        [(limit.use * count).ravel() for limit in problem.limits],
        [limit.bound * problem.people for limit in problem.limits],
        sparse.kron(sparse.eye(len(problem)), np.ones(problem.arms)),
        np.ones(len(problem)),
        bounds=np.column_stack([np.zeros(allowed.size), allowed.ravel()]),
    )
    return -found.fun * scale


@pytest.mark.parametrize("near_margin", [False, True])
def test_the_value_is_that_of_scipys_linear_programme(near_margin, monkeypatch):
    if near_margin:
        monkeypatch.setattr(solver, "_MOST_DIRECT_ROWS", 100)
        monkeypatch.setattr(solver, "_MARGIN_WIDTH", 1.0)
    for seed in range(15 if near_margin else 120):
        problem = random_problem(seed, 500 if near_margin else None)
        shares = solve(problem).shares(problem)
        assert earned(problem, shares) == pytest.approx(
            linear_programme(problem), rel=1e-6, abs=1e-9
        )
        bounds = [limit.bound for limit in problem.limits]
        assert (problem.usage_of_shares(shares) <= np.add(bounds, 1e-11)).all()
        assert shares.sum(axis=1) == pytest.approx(1)


def test_new_people_are_left_to_chance_only_at_the_margin():
    both = random_problem(1, 20_000)
    both = replace(both, limits=tuple(replace(lim, bound=lim.bound or 0.05) for lim in both.limits))
    shadow_prices, new = solve(both.take(slice(10_000))), both.take(slice(10_000, None))
    assert len(shadow_prices.rules) > 1
    assert (shadow_prices.shares(new).max(axis=1) < 1).mean() < 0.001


@pytest.mark.parametrize("kinds", [2, 25])
def test_rounding_is_unbiased_and_keeps_every_total(kinds):
    random = np.random.default_rng(0)
    chances, size = random.dirichlet(np.ones(4), kinds), random.integers(1, 9, kinds)
    wanted = chances * size[:, None]
    draws = np.array([rounded_without_bias(chances, size, random) for _ in range(500)])
    assert (draws.sum(axis=2) == size).all()
    assert (np.abs(draws - wanted) < 1).all()
    assert (np.abs(draws.sum(axis=1) - wanted.sum(axis=0)) < 1).all()
    assert np.abs(draws.mean(axis=0) - wanted).max() < 4 * 0.5 / np.sqrt(len(draws))
