"""Published figures and verdicts for real experiments."""

import json

import numpy as np
import pandas as pd
import pytest

from liftgate import validate
from liftgate.experiment import CompressedLog
from tests.validation.helpers import check, failed

NSW = {
    "treatment": "treat",
    "control": 0,
    "outcome": "re78",
    "shares": "observed",
    "features": ["age", "educ", "black", "hisp", "marr", "nodegree", "re74", "re75"],
}


@pytest.fixture(scope="module")
def hillstrom(public_data):
    return pd.read_csv(public_data / "hillstrom.csv")


def validate_hillstrom(frame, outcome="visit", extra=(), control="No E-Mail", waive=(), **data):
    features = [*frame.columns[:8], *extra]
    experiment = CompressedLog.from_frame(
        frame, treatment="segment", control=control, outcome=outcome, features=features, **data
    )
    return validate(experiment, waive)


def effect(result, arm, digits):
    estimate = result.arms[arm].effect
    return round(estimate.value, digits), round(estimate.standard_error, digits)


def test_hillstrom_visits(hillstrom):
    result = validate_hillstrom(hillstrom)
    assert result.passed
    assert result.rows == 64_000
    assert round(check(result, "sample_ratio").p_value, 3) == 0.904
    assert round(result.arms["No E-Mail"].mean, 5) == 0.10617
    assert result.arms["No E-Mail"].effect is None
    assert effect(result, "Mens E-Mail", 5) == (0.07659, 0.00339)
    assert effect(result, "Womens E-Mail", 5) == (0.04523, 0.00323)


def test_hillstrom_rare_outcomes_pass(hillstrom):
    assert validate_hillstrom(hillstrom, "conversion").passed
    result = validate_hillstrom(hillstrom, "spend")
    assert result.passed
    # Welch's error is 0.145247, on the edge between two roundings.
    assert effect(result, "Mens E-Mail", 5) == (0.76983, 0.14525)
    assert effect(result, "Womens E-Mail", 4) == (0.4244, 0.1303)


def test_hillstrom_mail_arms(hillstrom):
    mails = ["Womens E-Mail", "Mens E-Mail"]
    result = validate_hillstrom(hillstrom, control=mails[0], arms=mails)
    assert result.passed
    assert round(result.arms["Mens E-Mail"].share, 7) == 0.4990631
    assert result.left_out["of_other_arms"] == 21_306


@pytest.mark.parametrize("leak", ["spend", "conversion"])
def test_hillstrom_leaks_fail_balance(hillstrom, leak):
    result = validate_hillstrom(hillstrom, extra=[leak])
    assert failed(result) == {"balance"}
    assert f"balance:{leak}" in check(result, "balance").message


def test_hillstrom_with_a_tenth_of_an_arm_deleted(hillstrom):
    mens = hillstrom[hillstrom.segment == "Mens E-Mail"]
    result = validate_hillstrom(hillstrom.drop(mens.sample(frac=0.1, random_state=0).index))
    assert failed(result) == {"sample_ratio"}
    assert "'Mens E-Mail' has 19,176" in check(result, "sample_ratio").message


def test_gotv_by_household(public_data):
    frame = pd.read_csv(public_data / "gotv.csv.gz")
    turnout = {"No Postcard": 29.7, "Civic Duty": 31.5, "Hawthorne": 32.2, "Self": 34.5}
    turnout["Neighbors"] = 37.8
    experiment = CompressedLog.from_frame(
        frame,
        treatment="treatment",
        control="No Postcard",
        outcome="primary_06",
        features=list(frame.columns[3:12]),
        shares=dict.fromkeys(turnout, 1 / 9) | {"No Postcard": 5 / 9},
        cluster="hh_id_derived",
    )
    result = validate(experiment)
    assert result.passed, result
    assert result.rows == 344_084
    assert {name: round(100 * arm.mean, 1) for name, arm in result.arms.items()} == turnout
    assert effect(result, "Neighbors", 5) == (0.08131, 0.00337)


def test_actg175(public_data):
    frame = pd.read_csv(public_data / "actg175.txt", sep=" ")
    before = [*frame.columns[1:16], "cd40", "cd80"]
    data = {"treatment": "arms", "control": 0, "outcome": "cd420"}
    result = validate(CompressedLog.from_frame(frame, features=before, id="pidnum", **data))
    assert result.passed, result
    assert [round(arm.mean, 2) for arm in result.arms.values()] == [336.14, 403.17, 372.04, 374.32]
    # Both were measured after treatment, and no test can tell.
    assert validate(CompressedLog.from_frame(frame, features=["cd820", "offtrt"], **data)).passed
    careless = validate(CompressedLog.from_frame(frame, features=["pidnum", "treat"], **data))
    assert failed(careless) == {"id_like_features", "balance"}


def test_colon(public_data):
    frame = pd.read_csv(public_data / "colon.csv")
    data = {"treatment": "rx", "control": "Obs", "outcome": "status", "id": "id"}
    data["features"] = ["sex", "age", "obstruct", "perfor", "adhere", "nodes", "differ", "extent"]
    both = validate(CompressedLog.from_frame(frame, **data))
    assert failed(both) == {"duplicate_ids"}
    assert "929 ids" in check(both, "duplicate_ids").message
    deaths = validate(CompressedLog.from_frame(frame[frame.etype == 2], **data))
    assert deaths.passed
    means = {name: round(arm.mean, 3) for name, arm in deaths.arms.items()}
    assert means == {"Obs": 0.533, "Lev": 0.519, "Lev+5FU": 0.405}


def test_nsw_experiment_passes(public_data):
    result = validate(
        CompressedLog.from_frame(pd.read_csv(public_data / "nsw_experiment.csv"), **NSW)
    )
    assert result.passed
    assert result.rows == 445
    assert effect(result, "1", 1) == (1794.3, 671.0)


def test_nsw_with_survey_controls_fails(public_data):
    frame = pd.read_csv(public_data / "nsw_cps_observational.csv")
    result = validate(CompressedLog.from_frame(frame, **NSW))
    assert failed(result) == {"balance"}
    assert round(result.arms["1"].effect.value) == -8498


def test_thornton_attrition(public_data):
    experiment = CompressedLog.from_frame(
        pd.read_csv(public_data / "thornton.csv"),
        treatment="any",
        control=0,
        outcome="got",
        features=["distvct", "age"],
        shares="observed",
    )
    result = validate(experiment)
    assert failed(result) == {"attrition"}
    assert "56 of 679" in check(result, "attrition").message
    assert "11 of 2,222" in check(result, "attrition").message
    assert (result.left_out["without_arm"], result.left_out["without_outcome"]) == (1919, 67)


@pytest.mark.parametrize(
    ("policy", "plain", "normalised", "effective"),
    [("random", 0.0038, 0.0038, 10_000), ("bts", 0.00236, 0.00233, 340)],
)
def test_open_bandit(public_data, policy, plain, normalised, effective):
    frame = pd.read_csv(public_data / f"obd_{policy}_all.csv.gz")
    experiment = CompressedLog.from_frame(
        frame,
        treatment="item_id",
        control=0,
        outcome="click",
        features=[f"user_feature_{number}" for number in range(4)],
        propensity="propensity_score",
    )
    result = validate(experiment)
    assert "too thin" in check(result, "enough_responders").message
    assert ("effective_sample_size" in failed(result)) == (policy == "bts")
    assert round(result.uniform_policy.inverse_propensity, 5) == plain
    assert round(result.uniform_policy.self_normalised, 5) == normalised
    assert round(result.effective_sample_size) == effective
    means = frame.groupby("item_id").click.mean()
    assert np.allclose([result.arms[str(item)].mean for item in means.index], means)
    json.dumps(result.to_json(), allow_nan=False)
