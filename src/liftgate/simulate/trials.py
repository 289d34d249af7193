"""Varied experiments on which a method's regret is measured."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from liftgate.core.arrays import Floats
from liftgate.models.linear import logistic
from liftgate.simulate.scenario import (
    People,
    Scenario,
    binary,
    choose,
    equal,
    geometric,
    normal,
    spending,
)


def _bell_curves(features: int, correlation: float = 0.0) -> Callable[[Generator, int], People]:
    """Standard normal features x0, x1, …, each correlated with the one before it."""

    def draw(random: Generator, rows: int) -> People:
        values = random.standard_normal((features, rows))
        for place in range(1, features):
            fresh = np.sqrt(1 - correlation**2) * values[place]
            values[place] = correlation * values[place - 1] + fresh
        return {f"x{place}": column for place, column in enumerate(values)}

    return draw


def _small_trial(x: People) -> list[Floats]:
    untreated = x["x0"] + 0.5 * x["x1"] - 0.4 * x["x2"] ** 2
    return [untreated, untreated + 0.1 + 0.35 * x["x1"] - 0.25 * x["x3"]]


def _rare_conversion(x: People) -> list[Floats]:
    untreated = -5 + 0.7 * x["x0"] + 0.4 * np.abs(x["x1"]) - 0.3 * x["x2"]
    return [logistic(untreated), logistic(untreated + 0.05 + 0.3 * x["x3"] - 0.3 * (x["x1"] > 0.5))]


def _revenue(x: People) -> list[Floats]:
    untreated = -2.6 + 0.6 * x["x0"] + 0.3 * x["x1"]
    effects = (0, 0.1 + 0.35 * np.tanh(2 * x["x2"]), 0.3 * x["x3"] - 0.15 * x["x0"] + 0.1)
    return [80 * logistic(untreated + effect) for effect in effects]


def _loud_baseline(x: People) -> list[Floats]:
    untreated = 5 * np.sin(x["x0"]) + 3 * x["x1"] * x["x2"] + 4 * np.abs(x["x3"]) + 3 * x["x4"]
    return [untreated, untreated + 0.2 * np.tanh(2 * x["x5"]) + 0.1 * x["x0"]]


def _interactions(x: People) -> list[Floats]:
    untreated = x["x0"] + 0.5 * np.maximum(x["x4"], x["x5"])
    corner = (x["x2"] > 0) & (x["x3"] < 0.5)
    return [untreated, untreated + 0.3 * x["x0"] * x["x1"], untreated + 0.5 * corner - 0.2]


def _no_heterogeneity(x: People) -> list[Floats]:
    untreated = x["x0"] + np.cos(2 * x["x1"]) + 0.5 * x["x2"] * (x["x3"] > 0)
    return [untreated + effect for effect in (0, 0.05, 0.2, -0.05)]


def _doses(x: People) -> list[Floats]:
    untreated = 0.8 * x["x0"] - 0.5 * np.abs(x["x1"])
    sensitivity = 0.4 + 0.4 * x["x2"] + 0.3 * np.sign(x["x3"])
    return [untreated + sensitivity * dose - 0.5 * dose**2 for dose in np.linspace(0, 1, 5)]


def _members(random: Generator, rows: int) -> People:
    return {
        "region": choose(random, rows, (0.2, 0.2, 0.15, 0.15, 0.1, 0.1, 0.05, 0.05)),
        "tier": choose(random, rows, (0.6, 0.3, 0.1)),
        **_bell_curves(4)(random, rows),
    }


def _segments(x: People) -> list[Floats]:
    untreated = 0.25 + 0.08 * x["tier"] + 0.1 * np.tanh(x["x0"])
    by_region = np.array([0.06, -0.05, 0.0, 0.09, -0.08, 0.03, -0.03, 0.12])[x["region"]]
    return [untreated, untreated + by_region - 0.1 * ((x["tier"] > 0) & (x["x1"] > 0))]


def _many_features(x: People) -> list[Floats]:
    untreated = np.sum([x[f"x{place}"] / (1 + place / 4) for place in range(0, 20, 2)], axis=0)
    return [untreated, untreated + 0.5 * np.sin(1.5 * x["x7"]) + 0.25 * (x["x30"] ** 2 - 1)]


def _proportional(x: People) -> list[Floats]:
    usage = np.exp(0.7 + 0.5 * x["x0"] + 0.3 * np.tanh(x["x1"] * x["x2"]) - 0.3 * x["x3"])
    return [0.4 + usage, 0.1 + 1.15 * usage]


_TWO_ARMS = ("control", "treated")

TRIALS = {
    "small_trial": Scenario(
        "A small trial whose effect is linear in two of ten features.",
        *(_TWO_ARMS, equal(2), 2_000, _bell_curves(10, 0.3), _small_trial, normal(1)),
    ),
    "many_features": Scenario(
        "Forty correlated features, two of which bend the effect.",
        *(_TWO_ARMS, equal(2), 5_000, _bell_curves(40, 0.5), _many_features, normal(1.5)),
    ),
    "segments": Scenario(
        "A binary outcome whose effect jumps between categories.",
        *(_TWO_ARMS, equal(2), 12_000, _members, _segments, binary),
        levels={"region": tuple("ABCDEFGH"), "tier": ("basic", "silver", "gold")},
    ),
    "no_heterogeneity": Scenario(
        "Four arms, one of them best for everybody.",
        ("control", "a", "b", "c"),
        *(equal(4), 10_000, _bell_curves(8), _no_heterogeneity, normal(1)),
    ),
    "loud_baseline": Scenario(
        "A quiet effect under a baseline thirty times as loud.",
        *(_TWO_ARMS, equal(2), 20_000, _bell_curves(10), _loud_baseline, normal(1)),
    ),
    "interactions": Scenario(
        "Effects that depend on pairs of features.",
        ("control", "a", "b"),
        *(equal(3), 20_000, _bell_curves(8), _interactions, normal(1)),
    ),
    "doses": Scenario(
        "Five doses of one treatment; the best dose depends on the person.",
        ("control", "low", "medium", "high", "highest"),
        *((0.4, 0.15, 0.15, 0.15, 0.15), 15_000, _bell_curves(8, 0.3), _doses, normal(1.5)),
    ),
    "proportional": Scenario(
        "A skewed count that treatment multiplies, at a fixed loss.",
        *(_TWO_ARMS, (0.3, 0.7), 30_000, _bell_curves(8), _proportional, geometric),
    ),
    "revenue": Scenario(
        "Zero-inflated, heavy-tailed revenue under two offers.",
        ("control", "discount", "gift"),
        *(equal(3), 50_000, _bell_curves(8, 0.3), _revenue, spending(80)),
    ),
    "rare_conversion": Scenario(
        "About 1% convert, and 85% are treated.",
        *(_TWO_ARMS, (0.15, 0.85), 300_000, _bell_curves(6), _rare_conversion, binary),
    ),
}
