"""Verdicts, messages, waivers and side effects."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from liftgate import validate
from liftgate.core.errors import SettingsError
from liftgate.experiment import CompressedLog
from liftgate.schema.roles import ExtraColumns
from tests.validation.helpers import check, failed, trial, validated


def leaky():
    return trial(age=lambda f: f.age + 5 * (f.arm == "b"), copy=lambda f: f.arm + "!")


def test_the_report_lists_every_check_as_strict_json():
    report = validated(trial()).to_json()
    assert json.loads(json.dumps(report, allow_nan=False)) == report
    assert (report["passed"], report["rows"]) == (True, 4000)
    assert sum(arm["share"] for arm in report["arms"].values()) == pytest.approx(1)
    names = {check["name"] for check in report["checks"] if check["passed"] and check["message"]}
    assert names >= {"sample_ratio", "balance", "duplicate_ids", "attrition", "columns", "types"}


def test_a_waiver_covers_only_what_it_names():
    features = ["age", "copy", "tier"]
    partly = validated(leaky(), features=features, waive=["balance:age"])
    assert failed(partly) == {"balance"}
    assert "'balance:copy'" in check(partly, "balance").message
    for waive in (["balance"], ["balance:age", "balance:copy"]):
        result = validated(leaky(), features=features, waive=[*waive, "attrition"])
        assert result.passed
        assert (check(result, "balance").passed, check(result, "balance").waived) == (False, True)
        assert result.to_json()["waived"] == waive


@pytest.mark.parametrize(
    ("waiver", "message"),
    [
        ("sample_ration", "Did you mean 'sample_ratio'"),
        ("balance:agee", "Did you mean 'age'"),
        ("attrition:age", "not checked by feature"),
        ("probabilities", "cannot be waived"),
    ],
)
def test_bad_waivers_are_refused(waiver, message):
    with pytest.raises(SettingsError, match=message):
        validated(trial(), waive=[waiver])


def test_a_tiny_experiment_still_reports_its_averages():
    frame = trial(12)
    result = validated(frame)
    assert "too small" in check(result, "enough_people").message
    assert result.arms["b"].mean == pytest.approx(frame.y[frame.arm == "b"].mean())


@pytest.mark.parametrize(("usual", "unusual"), [(0, 1), (1, 0), (0, 19.5), (7, 3), (2, 2)])
def test_an_outcome_that_hardly_varies_is_too_thin(usual, unusual):
    frame = trial(y=lambda f: np.where(f.index < 8, unusual, usual))
    assert failed(validated(frame, features=["tier"])) == {"enough_responders"}


def test_an_arm_without_outcomes():
    result = validated(trial(y=lambda f: f.y.mask(f.arm == "b")))
    assert "empty_arms" in failed(result)
    assert result.arms["b"].mean is None
    json.dumps(result.to_json(), allow_nan=False)


def test_repeated_ids_name_the_setting_that_resolves_them():
    frame = trial(person=lambda f: f.index % 3900)
    result = validated(frame, id="person")
    assert failed(result) == {"duplicate_ids", "ids_in_two_arms"}
    assert "100 ids" in check(result, "duplicate_ids").message
    assert "data.repeated_ids" in check(result, "duplicate_ids").message
    resolved = validated(frame, id="person", repeated_ids="drop")
    assert resolved.passed
    assert resolved.left_out["of_repeated_ids"] == 200


def test_clusters_in_two_arms():
    result = validated(trial(home=lambda f: f.index // 2), cluster="home")
    assert "clusters_in_two_arms" in failed(result)


def test_a_feature_that_looks_like_an_id_is_named():
    frame = trial(customer=lambda f: 5000 + f.index, cents=lambda f: (f.age * 1e4).round())
    result = validated(frame, features=["customer", "cents"])
    assert failed(result) == {"id_like_features"}
    assert "'customer'" in check(result, "id_like_features").message
    assert "'cents'" not in check(result, "id_like_features").message


def test_row_order_changes_nothing():
    frame = leaky()
    shuffled = validated(frame.sample(frac=1, random_state=0))
    assert check(shuffled, "balance").message == check(validated(frame), "balance").message


def test_it_is_silent_and_keeps_the_callers_context(tmp_path, monkeypatch, capfd):
    import great_expectations
    from great_expectations.data_context.data_context.context_factory import project_manager

    callers = great_expectations.get_context(mode="ephemeral")
    monkeypatch.chdir(tmp_path)
    validated(leaky())
    assert capfd.readouterr() == ("", "")
    assert not list(tmp_path.iterdir())
    assert project_manager.get_current_project() is callers


def test_the_settings_import_nothing_heavy():
    code = "import sys, liftgate.validation.settings; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"great_expectations", "pandas", "scipy"} & set(loaded)


def test_empty_infinite_and_absent_features():
    assert failed(validated(trial(age=np.nan))) == {"missing_values"}
    sound = CompressedLog.from_frame(
        trial(), treatment="arm", control="a", outcome="y", features=["age"]
    )
    features = sound.cells.features.copy()
    features[:3] = np.inf
    damaged = replace(
        sound,
        cells=replace(sound.cells, features=features),
        settings=sound.settings.model_copy(update={"features": ("age", "height")}),
    )
    result = validate(damaged)
    assert failed(result) == {"columns", "types"}
    assert "'age' is infinite in 3 rows" in check(result, "types").message


def test_there_need_be_no_features():
    result = validated(trial(), features=[])
    assert result.passed
    assert result.arms["b"].effect is not None


def test_a_stray_value_among_the_arms_is_shown_on_the_terminal_alone():
    frame = trial()
    frame.loc[5, ["arm", "y"]] = "ann@example.org", 123.25
    result = validated(frame)
    assert "'rare arm 1' has 1 rows" in check(result, "empty_arms").message
    assert "ann@" in result.private
    assert "ann@" not in json.dumps(result.to_json())
    assert result.arms["rare arm 1"].mean is None


def opted_out():
    random = np.random.default_rng(0)
    frame = trial(9000, may_call=lambda f: f.age > 35)
    return frame.assign(arm=np.array(["a", "b", "call"])[random.integers(2 + frame.may_call)])


def test_an_experiment_that_respected_eligibility_passes():
    assert {"sample_ratio", "balance"} <= failed(validated(opted_out()))
    for shares in ("equal", "observed"):
        assert validated(opted_out(), eligible={"call": "may_call"}, shares=shares).passed
    logged = opted_out().assign(chance=lambda f: 1 / (2 + f.may_call))
    assert validated(logged, eligible={"call": "may_call"}, propensity="chance").passed


@pytest.mark.parametrize("shares", ["equal", "observed"])
def test_a_forbidden_arm_is_named(shares):
    frame = opted_out()
    frame.loc[frame.index[~frame.may_call][:3], "arm"] = "call"
    result = validated(frame, eligible={"call": "may_call"}, shares=shares)
    assert failed(result) == {"eligibility"}
    assert "3 rows got 'call'" in check(result, "eligibility").message


def test_a_scored_wave_may_obey_a_rule_of_the_policy():
    frame = opted_out().assign(policy_version=1, assigned_arm=lambda f: f.arm)
    chance = 1 / (2 + frame.may_call)
    frame = frame.assign(propensity_a=chance, propensity_b=chance)
    frame["propensity_call"] = chance * frame.may_call
    experiment = CompressedLog.from_frame(
        frame, treatment="arm", control="a", outcome="y", features=["age"]
    )
    assert validate(experiment).passed


def test_a_guardrails_outcome_is_checked_like_the_main_one():
    def checked(blank):
        frame = trial(20_000).assign(left=lambda f: (f.noise > 1).astype(float).mask(blank(f)))
        roles = {"treatment": "arm", "control": "a", "outcome": "y", "features": ["tier"]}
        return validate(
            CompressedLog.from_frame(frame, **roles, extra_columns=ExtraColumns({}, ("left",)))
        )

    by_arm = checked(lambda f: (f.arm == "b") & (f.age > 58))
    assert failed(by_arm) == {"attrition"}
    assert "'left' is missing" in check(by_arm, "attrition").message
    assert "'left' is blank" in check(checked(lambda f: f.noise < 1), "missing_outcomes").message


def test_a_feature_may_arrive_in_a_later_wave_but_not_vanish():
    frame = trial(wave=lambda f: f.index // 1000)
    assert validated(frame.assign(age=frame.age.where(frame.wave == 3)), strata="wave").passed
    renamed = validated(frame.assign(age=frame.age.where(frame.wave < 3)), strata="wave")
    assert failed(renamed) == {"vanished_features"}


def test_a_feature_may_be_added_after_liftgate_decided_a_wave_without_it():
    frame = trial(wave=lambda f: f.index // 1000)
    first, latest = frame[frame.wave < 3], frame[frame.wave == 3]
    chances = {f"propensity_{arm}": 1 / frame.arm.nunique() for arm in frame.arm.unique()}
    served = latest.drop(columns="age").rename(columns={"arm": "assigned_arm"})
    log = pd.concat([first, served.assign(policy_version=1, **chances)])
    assert validated(log, strata="wave").passed
