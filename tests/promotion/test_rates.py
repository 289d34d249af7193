"""Quick forms of benchmarks/gate.py, and cases in which an ordinary interval is fooled."""

import numpy as np
import pandas as pd
import pytest

import liftgate
from benchmarks import gate
from liftgate.estimation.contrast import contrast
from liftgate.estimation.doubly_robust import DoublyRobustScores
from tests.helpers import experiment_of

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("part", ["cost", "overfitting", "waves", "incumbent", "guardrail"])
def test_what_is_no_better_is_seldom_promoted(part):
    assert gate.PARTS[part][1](25) <= 0.12


def test_a_small_lift_is_promoted_and_its_promise_is_not_inflated():
    random = np.random.default_rng(0)
    runs = [gate.FIXED.run(gate.FIXED.draw(random), method="best_arm") for _ in range(60)]
    promises = [result.promised.value for result in runs if result.promoted]
    assert len(promises) >= 0.8 * len(runs)
    assert np.mean(promises) == pytest.approx(0.012, abs=0.0012)


def test_weeks_that_prove_nothing_alone_prove_a_lift_together():
    weekly = gate.Campaign(4_000, effect=0.012)
    assert gate.promotions(weekly, 10, method="best_arm") <= 0.4
    assert gate.series_promotions(weekly, 3, runs=25, method="best_arm") == 1


def test_a_few_people_without_a_buyer_prove_nothing():
    random, wins = np.random.default_rng(0), 0
    for _ in range(60):
        treated = random.random(9_000) < 0.5
        bought = random.random(9_000) < np.where(treated, 0.01, 0.005)
        frame = pd.DataFrame({"arm": np.where(treated, "a", "none"), "y": bought})
        log = experiment_of(frame.assign(x=np.arange(9_000) < 90), ["x"])
        withheld = log.cells.features * np.array([1.0, -1.0])
        policy = liftgate.fit(log, method="best_arm", outcome_value=100, costs={"a": 0.35})
        prices = policy.priced_model.economics.prices(log)
        gain = contrast(DoublyRobustScores.unadjusted(log), withheld, prices)
        wins += gain.bound(-2.14) > 0
    assert wins <= 1


@pytest.mark.parametrize("buyers", [0.7, 3])
def test_rare_large_purchases_in_control_are_not_mistaken_for_none(buyers):
    random, promoted = np.random.default_rng(0), 0
    for _ in range(50):
        treated = random.random(4_000) < 0.5
        chance = np.where(treated, 0.05, buyers / 2_000)
        spend = (random.random(4_000) < chance) / chance * random.lognormal(-0.125, 0.5, 4_000)
        frame = pd.DataFrame({"arm": np.where(treated, "offer", "none"), "y": spend, "group": "g"})
        promoted += gate.Campaign().run(frame, method="best_arm").promoted
    assert promoted <= 3
