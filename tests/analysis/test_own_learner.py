"""A function from any library goes through the same steps, limits and gate."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import liftgate
from liftgate import LiftgateError
from tests.helpers import experiment_of, trial


def knows_the_truth(features, treatment, outcome, propensity):
    return lambda people: pd.DataFrame({"b": 0.2 * people.z, "a": 0.1 * people.x})


def memorises(features, treatment, outcome, propensity):
    """Recalls each training row's own noise, so it looks wonderful on those rows alone."""
    sign = np.where(treatment == "a", 1, -1)
    recalled = dict(zip(features.x, sign * outcome / propensity, strict=True))
    return lambda people: people.x.map(recalled).fillna(0.0)


@pytest.mark.parametrize("binary", [False, True])
def test_it_gets_each_person_as_they_are_in_the_frame(binary):
    frame, calls = trial(1_500, shares=(0.5, 0.3, 0.2)), []
    frame["y"] = (frame.y > 0).astype(float) if binary else frame.y
    frame["tier"] = np.where(frame.x > 2, "gold", None)
    frame["joined"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(frame.z, unit="D")

    def recording(features, treatment, outcome, propensity):
        calls.append(features.assign(arm=treatment, y=outcome, p=propensity))
        return knows_the_truth(features, treatment, outcome, propensity)

    shares, features = {"none": 0.5, "a": 0.3, "b": 0.2}, ["x", "z", "tier", "joined"]
    training, _ = experiment_of(frame, features, shares=shares).split()
    liftgate.fit(training, method=recording)
    expected = training.to_frame().assign(p=lambda rows: rows.arm.map(shares))
    order = ["y", "x", "z", "arm"]
    got, wanted = (rows.sort_values(order, ignore_index=True) for rows in (calls[0], expected))
    got["tier"] = got.tier.astype("str")
    pd.testing.assert_frame_equal(got, wanted[got.columns], check_dtype=False)


def test_a_true_model_is_promoted_within_the_limits_and_cannot_be_saved(tmp_path):
    frame = trial()
    result = liftgate.learn(experiment_of(frame), method=knows_the_truth, max_share=0.3)
    assert result.promoted
    arms = result.champion.assign(frame)
    assert (arms != "none").mean() <= 0.3
    earned = np.select([arms == "a", arms == "b"], [0.1 * frame.x, 0.2 * frame.z]).mean()
    assert result.gain_over_control.low < earned < result.gain_over_control.high
    result.report(tmp_path / "report.html")
    with pytest.raises(LiftgateError, match="pickle"):
        result.champion.save(tmp_path / "policy")
    assert not (tmp_path / "policy").exists()


def test_a_model_that_memorises_is_not_promoted():
    random = np.random.default_rng(0)
    frame = trial(3_000, shares=(0.5, 0.5))
    frame = frame.assign(x=random.normal(size=len(frame)), y=random.normal(size=len(frame)))
    assert not liftgate.learn(experiment_of(frame), method=memorises).promoted


def test_a_model_that_every_call_refits_is_refused():
    model = Ridge()

    def refits(features, treatment, outcome, propensity):
        return model.fit(features, np.where(treatment == "a", 2, -2) * outcome).predict

    with pytest.raises(LiftgateError, match="a new model in each call"):
        liftgate.learn(experiment_of(trial(3_000, shares=(0.5, 0.5))), method=refits)


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        ("a model", "must return a function"),
        (lambda people: np.zeros((len(people), 2)), "a frame with the columns"),
        (lambda people: pd.DataFrame({"a": people.x}), "one for each of"),
        (lambda people: pd.DataFrame({"a": people.x, "b": np.nan}), "missing or infinite"),
        (lambda people: pd.DataFrame({"a": [1.0], "b": [1.0]}), "1 rows of effects"),
    ],
)
def test_a_wrong_answer_is_refused(returned, message):
    with pytest.raises(LiftgateError, match=message):
        liftgate.fit(experiment_of(trial(600)), method=lambda *_: returned)


def test_a_function_that_has_changed_gets_no_credit_for_what_it_did_before():
    def learner(features, treatment, outcome, propensity):
        slope = 0.1 * signs[-1]
        return lambda people: pd.DataFrame({"a": slope * people.x, "b": 2 * slope * people.z})

    signs, log = [1], trial(6600).assign(person=range(6600))
    first = liftgate.learn(experiment_of(log[:6000], id="person"), method=learner)
    signs.append(-1)
    for rows in (6000, 6600):
        second = liftgate.learn(experiment_of(log[:rows], id="person"), method=learner, after=first)
        assert (first.status, second.status) == ("promoted", "rejected")
