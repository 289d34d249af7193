"""`liftgate.plan` against the textbook's sizes, and against the gate itself."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq
from scipy.stats import norm

import liftgate
from benchmarks import gate, planning
from liftgate.core.errors import NotEstimableError, SettingsError
from tests.helpers import experiment_of

THREE = {"none": 0.02, "old": 0.1, "new": 0.13}


def log(rates, rows=20_000):
    """Each arm has just its rate, among those whom `today` gives either arm."""
    half = np.arange(rows) // 2
    parts = (
        pd.DataFrame({"arm": arm, "y": half < round(r * rows / 2)}) for arm, r in rates.items()
    )
    frame = pd.concat(parts, ignore_index=True)
    return frame.assign(today=np.where(frame.index % 2, "old", "none"))


def plan(rates, gain, **keys):
    return liftgate.plan(experiment_of(log(rates), ()), gain, **keys)


def textbook(found, rates, weights, arms):
    """The size of a z-test of this sum of rates. It passes at the arm's own error, or else
    together with the policy's test on half the rows, at the errors of both."""
    half = 0.05 / 2 * 0.9 * 0.85
    error = half / (arms - (found.rival == "control for all"))
    alone, together, by_policy = norm.isf([error, error + half, half])
    one, other = np.random.default_rng(0).normal(size=(2, 200_000))

    def shortfall(errors):
        arm, policy = errors + one, (errors + one + other) * 0.5**0.5
        carried = (policy > by_policy) & (arm > policy * 2**0.5 - 3**0.5) & (arm > 0)
        return found.power - np.mean((arm > alone) | (np.minimum(arm, policy) > together) | carried)

    variance = sum(w * rates[a] * (1 - rates[a]) / found.shares[a] for a, w in weights.items())
    return brentq(shortfall, 0, 9, xtol=1e-3) ** 2 * variance / found.gain**2


@pytest.mark.parametrize(
    ("gain", "keys", "rate", "weight"),
    [
        (0.02, {}, 0.12, 1),
        (0.02, {"power": 0.95}, 0.12, 1),
        (0.02, {"outcome_value": -1}, 0.08, 1),
        (0.002, {"max_share": 0.1}, 0.12, 0.1**2),
        (1, {"outcome_value": 100, "costs": {"new": 2}}, 0.13, 100**2),
    ],
)
def test_against_control(gain, keys, rate, weight):
    found = plan({"none": 0.1, "new": 0.1}, gain, **keys)
    expected = textbook(found, {"none": 0.1, "new": rate}, {"none": weight, "new": weight}, 2)
    assert found.shares == pytest.approx({"none": 0.5, "new": 0.5})
    assert found.people == pytest.approx(expected, rel=0.02)


def test_noise_and_shares_are_the_incumbents():
    found = plan(THREE | {"new": 0.05}, 0.03, incumbent={"arm": "old"})
    assert found.arm == "new"
    assert found.shares["old"] == pytest.approx(2**0.5 * found.shares["new"])
    assert found.people == pytest.approx(textbook(found, THREE, {"old": 1, "new": 1}, 3), rel=0.02)


def test_an_incumbent_rule_is_weighed_by_whom_it_gives_what():
    found = plan(THREE, 0.07, incumbent={"column": "today"})
    expected = textbook(found, THREE, {"none": 0.5, "old": 0.5, "new": 1}, 3)
    assert found.people == pytest.approx(expected, rel=0.05)


def test_a_champion_is_the_rival_and_its_rows_count_again():
    experiment = experiment_of(log(THREE | {"new": 0.09}, 2_000), ())
    result = liftgate.learn(experiment, method="best_arm")
    found = liftgate.plan(experiment, 0.03, after=result)
    assert (found.arm, found.rival) == ("new", "version 1")
    as_incumbent = liftgate.plan(experiment, 0.03, incumbent={"arm": "old"})
    assert as_incumbent.people == found.people_if_first < found.people


def test_a_champion_is_not_valued_on_the_rows_that_it_learned_by_heart():
    random, rows = np.random.default_rng(0), 12_000
    frame = pd.DataFrame({"arm": random.choice(["none", "new"], rows), "x": random.random(rows)})
    frame["y"] = random.random(rows) < np.where(frame.arm == "new", 0.06, 0.02)
    experiment = experiment_of(frame, ["x"])
    result = liftgate.learn(experiment, **gate.OVERFITTING, max_share=0.3)
    assert result.champion.personalised
    # It treats as good as at random. Of everybody, 21% lose the arm, and 21% newly get it.
    found = liftgate.plan(experiment, 0.005, after=result)
    rates = {"none": 0.02, "new": 0.06 + 0.005 / 0.21 * 0.3}
    expected = textbook(found, rates, {"none": 0.21, "new": 0.21}, 2)
    assert found.people == pytest.approx(expected, rel=0.25)


def test_only_a_locked_holdout_is_evidence():
    frame = log({"none": 0.1, "new": 0.1}, 100_000)
    every, locked = (liftgate.plan(experiment_of(frame, (), holdout=h), 0.02) for h in (None, 0.25))
    assert locked.people == pytest.approx(4 * every.people, rel=0.05)


def test_the_arm_in_use_is_never_planned_against_itself():
    rates, today = {"none": 0.1, "old": 0.2}, {"incumbent": {"arm": "old"}}
    assert plan(rates, 0.02, **today).arm == "none"
    assert plan(rates, 0.002, max_share=0.1, **today).arm == "none"
    with pytest.raises(SettingsError, match="does not get it already"):
        plan(rates, 0.02, arm="old", **today)


def test_an_arm_that_nobody_may_get_is_passed_over():
    found = plan(THREE, 0.02, capacity={"new": 0})
    assert (found.arm, list(found.shares)) == ("old", ["none", "old"])
    with pytest.raises(SettingsError, match="Loosen"):
        plan(THREE, 0.02, max_share=0)


def test_a_size_that_is_set_by_the_responders_says_so():
    assert "over 80%" in repr(plan(THREE, 0.5))
    assert "over 80%" not in repr(plan(THREE, 0.01))


def test_goals_that_cannot_be_planned_are_refused():
    with pytest.raises(NotEstimableError, match="larger gain"):
        plan(THREE, 1e-9)
    assert plan(THREE, "0.1") == plan(THREE, 0.1)
    for gain, keys, words in [
        ("much", {}, "gain: .*number"),
        (np.nan, {}, "gain: .*finite"),
        (0, {}, "promote.margin"),
        (20, {}, "not per 1,000"),
        (0.1, {"power": 80}, "power"),
        (0.1, {"arm": "neww"}, "Did you mean 'new'"),
        (0.1, {"after": 1}, "result of learn"),
        (0.1, {"arm": "new", "costs": {"new": {"per_outcome": 1}}}, "worth nothing"),
    ]:
        with pytest.raises(SettingsError, match=words):
            plan(THREE, gain, **keys)
    with pytest.raises(NotEstimableError, match="same in every row"):
        plan({"none": 0, "new": 0}, 0.02)


def test_an_amount_cannot_be_planned_to_fall_below_zero():
    frame = log({"none": 0.1, "new": 0.1})
    refunds = experiment_of(frame.assign(y=40 * frame.y), ())
    assert liftgate.plan(refunds, 3, outcome_value=-1).people > 100
    with pytest.raises(SettingsError, match=r"outcome of -1 on average.*not per 1,000"):
        liftgate.plan(refunds, 5, outcome_value=-1)


@pytest.mark.slow
@pytest.mark.parametrize("case", ["incumbent", "continuous"])
def test_the_gate_promotes_about_as_often_as_planned(case):
    assert 0.68 <= planning.CASES[case].promotions(100)[1] <= 0.93
