from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import liftgate
from liftgate.estimation.doubly_robust import DoublyRobustScores
from tests.learners.planted import SHARES, experiment_of, planted


def every_split(features, categorical):
    for place, column in enumerate(features.T):
        gaps, values = np.isnan(column), np.unique(column[~np.isnan(column)])
        if place in categorical:
            subsets = (
                part for size in range(len(values)) for part in combinations(values, size + 1)
            )
            sides = [np.isin(column, subset) for subset in subsets]
        else:
            sides = [column <= value for value in values]
        yield from sides
        yield from (side | gaps for side in sides if gaps.any())


def brute_force(gains, count, splits, members, depth, fewest):
    if count[members].sum() < fewest:
        return -np.inf
    options = [gains[members].sum(axis=0).max()]
    for split in splits if depth else ():
        sides = members & split, members & ~split
        options.append(sum(brute_force(gains, count, splits, s, depth - 1, fewest) for s in sides))
    return max(options)


@pytest.mark.parametrize("seed", range(8))
def test_matches_brute_force(seed):
    random, rows = np.random.default_rng(seed), 90
    frame = pd.DataFrame(
        {
            "a": random.normal(size=rows).round(1),
            "b": random.choice([1, 2, 3, 4, np.nan], rows),
            "c": random.choice(["p", "q", "r", "s", None], rows),
            "arm": random.choice(["none", "x", "z"], rows),
            "y": random.normal(size=rows),
        }
    )
    experiment, fewest, depth = experiment_of(frame, list("abc")), [1, 9][seed % 2], 2 - (seed > 5)
    policy = liftgate.fit(
        experiment,
        method="policy_tree",
        params={"max_depth": depth, "min_samples_leaf": fewest},
        outcome_value=[2, -1, 1][seed % 3],
        costs={"x": 0.2},
    )
    cells, economics = experiment.cells, policy.priced_model.economics
    gains = economics.outcome_value * DoublyRobustScores.doubly_robust(
        experiment
    ).matrix() - np.array(economics.costs)
    gains *= cells.count[:, None]
    splits = list(every_split(cells.features, experiment.schema.categorical))
    best = brute_force(gains, cells.count, splits, cells.count > 0, depth, fewest)
    assert (policy.priced_model.allocate(experiment).shares * gains).sum() == pytest.approx(
        best, rel=1e-7
    )


def test_finds_what_no_single_split_shows():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(4_000, 3)), columns=list("abc"))
    helped, treated = frame["a"] * frame["b"] > 0, random.random(4_000) < 0.5
    frame = frame.assign(
        arm=np.where(treated, "mail", "none"),
        y=treated * (2 * helped - 1) + random.normal(size=4_000),
    )
    policy = liftgate.fit(experiment_of(frame, list("abc")), method="policy_tree")
    assert ((policy.assign(frame) == "mail") == helped).mean() > 0.97


def test_rules_use_the_names_and_say_what_the_policy_does():
    policy = liftgate.fit(experiment_of(planted(20_000), shares=SHARES), method="policy_tree")
    assert sorted(rule.partition(" (")[0] for rule in policy.details["rules"]) == [
        "If region is north: give coupon",
        "If region is one of [east, south] and age <= 39: give none",
        "If region is one of [east, south] and age > 39: give call",
    ]


def test_many_levels_are_grouped_by_their_gain():
    random = np.random.default_rng(0)
    level, treated = random.integers(20, size=20_000), random.random(20_000) < 0.5
    frame = pd.DataFrame(
        {
            "shop": [f"shop {number}" for number in level],
            "arm": np.where(treated, "mail", "none"),
            "y": treated * np.where(level % 3, -1, 1) + random.normal(size=20_000),
        }
    )
    policy = liftgate.fit(
        experiment_of(frame, ["shop"]), method="policy_tree", params={"max_depth": 1}
    )
    assert ((policy.assign(frame) == "mail") == (level % 3 == 0)).all()


def test_under_a_cap_it_finds_the_keenest_though_everybody_gains():
    random = np.random.default_rng(0)
    age, treated = random.integers(10, size=10_000), random.random(10_000) < 0.5
    outcome = treated * np.where(age >= 7, 2, 1) + random.normal(size=10_000)
    frame = pd.DataFrame({"age": age, "arm": np.where(treated, "mail", "none"), "y": outcome})
    experiment = experiment_of(frame, ["age"])
    assert liftgate.fit(experiment, method="policy_tree").details["rules"] == [
        "Everybody: give mail"
    ]
    capped = liftgate.fit(experiment, method="policy_tree", max_share=0.25).assign(frame) == "mail"
    assert capped.mean() == pytest.approx(0.25, abs=0.01)
    assert (age[capped] >= 7).all()


def test_a_rule_keeps_only_the_tighter_of_two_bounds():
    frame = pd.DataFrame({"age": np.arange(600) // 200, "arm": ["none", "mail"] * 300})
    frame["y"] = (frame["arm"] == "mail") * np.where(frame["age"] == 1, -1.0, 1.0)
    rules = liftgate.fit(experiment_of(frame, ["age"]), method="policy_tree").details["rules"]
    assert [rule.partition(":")[0] for rule in rules] == [
        "If age <= 0",
        "If age > 0 and age <= 1",
        "If age > 1",
    ]
