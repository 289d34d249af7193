"""Logs that would show a gain that is not there, and the sound ones that look like them."""

import numpy as np
import pandas as pd
import pytest

from benchmarks import spoiled_designs as spoiled
from benchmarks.spoiled_designs import SPOILED, WAVES, Log, no_effect
from liftgate import learn, validate
from liftgate.core.errors import DataError, NotEstimableError
from liftgate.validation import require_overlap
from tests.validation.helpers import check, failed

OBSERVED = {"shares": "observed"}
ADVICE = {
    "missing_outcomes": "data.missing_outcome",
    "repeated_rows": "repeated",
    "attrition": "Recover",
    "balance": "measured after treatment",
    "undeclared_clusters": "data.cluster",
    "sample_ratio": "after the draw",
    "stable_shares": "data.strata",
    "outcome_leak": "leak",
    "late_outcomes": "data.outcome_window",
}


@pytest.fixture
def random():
    return np.random.default_rng(0)


def checked(rows, **data):
    return validate(Log(rows, data).experiment())


def categories(rows, random, levels=3):
    frame = no_effect(rows, random)
    return frame.assign(
        x=random.choice([f"r{n}" for n in range(levels)], rows),
        z=random.choice(["new", "old"], rows),
        y=(frame.y > 1).astype(int),
    )


@pytest.mark.parametrize(("design", "name"), [each for each in SPOILED.values() if each[1]])
def test_spoiled_designs_fail_with_the_safe_remedy(design, name, random):
    result = validate(design(12_000, random).experiment())
    assert ADVICE[name] in check(result, name).message
    assert name in {check.name for check in result.confounders}


@pytest.mark.parametrize("blank", ["", " -   "])
def test_blank_spend_fails_until_it_is_declared_zero(blank):
    person = np.arange(4000) // 2
    mail = np.arange(4000) % 2
    spend = np.where(person % 10 == 0, (45 + person // 10 % 11 + 5 * mail).astype(str), blank)
    frame = pd.DataFrame({"arm": np.where(mail, "mail", "control"), "x": person % 3, "y": spend})
    files = {"log.csv": frame}
    assert failed(checked(files, features=["x"])) == {"missing_outcomes"}
    result = checked(files, features=["x"], missing_outcome="zero")
    assert result.passed, result
    assert result.arms["mail"].effect.value == pytest.approx(0.5)
    zeros = Log(frame, {"features": ["x"], "missing_outcome": "zero"}).experiment()
    assert not learn(zeros, method="best_arm", costs={"mail": 1}).promoted


def test_a_gain_that_only_adjustment_would_show_fails_balance(random):
    log = spoiled.slight_shift(30_000, random)
    assert "the features predict" in check(validate(log.experiment()), "balance").message
    assert validate(log.experiment(), [f"balance:{name}" for name in log.data["features"]]).passed
    assert checked(log.rows, features=["z"]).passed


@pytest.mark.parametrize(("share", "passes"), [(0.04, True), (0.06, False)])
def test_a_few_blank_outcomes_pass(share, passes, random):
    frame = no_effect(5000, random)
    frame.loc[random.permutation(5000)[: int(5000 * share)], "y"] = np.nan
    assert checked(frame).passed == passes
    assert checked(frame, missing_outcome="drop").passed


def test_blanks_for_zeros_in_one_wave_of_many(random):
    frame = categories(20_000, random).assign(wave=lambda f: f.index // 500)
    frame["y"] = frame.y.mask((frame.wave == 7) & (frame.y == 0))
    assert "stratum '7'" in check(checked(frame, strata="wave"), "missing_outcomes").message


@pytest.mark.parametrize("make", [no_effect, categories])
@pytest.mark.parametrize("form", ["copy", "sorted copy", "longer", "overlapping"])
def test_repeated_files_are_named(make, form, random):
    frame = make(6000, random)
    first = frame[:4000]
    second = {
        "copy": first,
        "sorted copy": first.sort_values(["arm", "x"]),
        "longer": frame,
        "overlapping": frame[3000:],
    }[form]
    result = checked({"log.csv": first, "log (1).csv": second})
    assert "log (1).csv and log.csv" in check(result, "repeated_rows").message
    assert checked({"log.csv": first, "log (1).csv": frame[4000:]}).passed


@pytest.mark.parametrize("copies", [2, 3, 6])
def test_every_row_repeated(copies, random):
    frame = no_effect(2000, random)
    assert "repeated_rows" in failed(checked(pd.concat([frame] * copies)))


def test_a_join_that_doubled_some_rows(random):
    frame = no_effect(20_000, random)
    assert "repeated_rows" in failed(checked(pd.concat([frame, frame[:600]])))
    assert checked(pd.concat([frame, frame[:30]])).passed


@pytest.mark.parametrize("levels", [4, 300])
def test_doubled_categories_fail_and_equal_people_pass(levels, random):
    frame = categories(20_000, random, levels)
    assert checked(frame).passed
    assert "repeated_rows" in failed(checked(pd.concat([frame, frame])))


def test_copies_are_found_in_a_sample_of_a_long_log(random, monkeypatch):
    monkeypatch.setattr("liftgate.validation.repeated_rows._COMPARED_CELLS", 3000)
    frame = no_effect(20_000, random)
    assert "repeated_rows" in failed(checked(pd.concat([frame, frame[:1000]])))
    assert checked(frame).passed


def test_a_fault_in_one_wave_of_many_is_not_diluted(random):
    frame = no_effect(40_000, random).assign(wave=lambda f: f.index // 1000)
    frame["x"] += 0.5 * ((frame.wave == 39) & (frame.arm == "mail"))
    assert "in stratum '39'" in check(checked(frame, strata="wave"), "balance").message


def test_absence_is_harmless_where_arms_are_drawn_again(random):
    frame = spoiled.brought_forward(12_000, random).rows
    mailed_first = frame.person[(frame.wave == 1) & (frame.arm == "mail") & (frame.z > 0)]
    assert checked(frame[(frame.wave == 1) | ~frame.person.isin(mailed_first)], **WAVES).passed


def test_people_who_are_always_treated_move_no_estimate(random):
    log = spoiled.always_treated(12_000, random)
    result = validate(log.experiment())
    assert result.left_out["with_certain_arm"] == (log.rows.chance == 1).sum()
    assert result.arms["mail"].effect.low < 0 < result.arms["mail"].effect.high
    nearly = Log(log.rows.assign(chance=log.rows.chance.clip(upper=0.9999)), log.data).experiment()
    assert "overlap" in failed(validate(nearly))
    with pytest.raises(NotEstimableError, match="overlap"):
        require_overlap(nearly)
    require_overlap(log.experiment())


def test_a_ramp_is_sound_within_its_periods(random):
    frame = spoiled.ramp_in_row_order(12_000, random).rows.assign(week=lambda f: f.index // 1000)
    assert checked(frame, strata="week", **OBSERVED).passed
    advice = check(checked(frame), "sample_ratio").message
    assert advice.index("data.strata") < advice.index("observed")


def test_a_launch_from_nobody_treated_is_a_ramp(random):
    frame = no_effect(6000, random, np.repeat([0, 0.5], 3000))
    assert failed(checked(frame, **OBSERVED)) == {"stable_shares"}


@pytest.mark.parametrize("keys", [["arm"], ["y"], ["x", "arm"], ["x", "y"], ["y", "arm"]])
@pytest.mark.parametrize("files", [1, 5])
def test_sorted_logs_pass(keys, files, random):
    frame = categories(9000, random).assign(arm=random.choice(["control", "mail", "call"], 9000))
    frame["y"] = (random.random(9000) < np.where(frame.arm == "mail", 0.4, 0.1)).astype(int)
    parts = frame.sort_values(keys, ascending=False).groupby(np.arange(9000) * files // 9000)
    result = checked({f"part-{number}.csv": part for number, part in parts}, **OBSERVED)
    assert result.passed, result


@pytest.mark.parametrize("key", ["arm", "y"])
def test_one_file_for_each_arm_or_outcome_passes(key, random):
    frame = categories(6000, random)
    frame["y"] *= frame.arm == "mail"
    names = {"control": "z.csv", "mail": "a.csv", 0: "z.csv", 1: "a.csv"}
    result = checked({names[value]: part for value, part in frame.groupby(key)}, **OBSERVED)
    assert result.passed, result


def test_a_long_log_is_judged_on_a_sample(random, monkeypatch):
    monkeypatch.setattr("liftgate.compression.compressor._MOST_SAMPLED_ROWS", 20_000)
    ramp = spoiled.ramp_in_row_order(60_000, random).experiment()
    assert not ramp.row_sample.complete
    assert failed(validate(ramp)) == {"stable_shares"}
    frame = no_effect(60_000, random)
    frame["sent"] = np.datetime64("2024-01-01") + random.integers(40, size=60_000)
    assert checked(frame.sort_values(["sent", "arm"]), time="sent").passed


def test_a_sorted_export_before_an_unsorted_one_passes(random):
    frame = no_effect(8000, random)
    assert checked(pd.concat([frame[:4000].sort_values("arm"), frame[4000:]])).passed


@pytest.mark.parametrize(
    ("outcome", "feature"),
    [
        (lambda f: f.z > 0.3, lambda f: f.z),
        (lambda f: f.z > 2, lambda f: f.x.where(f.z > 2)),
        (lambda f: f.z > 1, lambda f: np.where(f.z > 1, "paid", np.where(f.x > 0, "new", "old"))),
        (lambda f: np.exp(f.z), lambda f: -1.2 * f.z),
        (lambda f: np.exp(f.x) * (f.z > 1), lambda f: np.ceil(f.z) * (f.z > 1)),
    ],
)
def test_a_feature_that_determines_the_outcome_is_named(outcome, feature, random):
    frame = no_effect(6000, random).assign(y=outcome, leak=feature)
    result = checked(frame, features=["x", "leak"])
    assert "'outcome_leak:leak'" in check(result, "outcome_leak").message


def test_a_very_good_predictor_is_no_leak(random):
    frame = no_effect(6000, random)
    assert checked(frame.assign(y=frame.x + 0.05 * frame.y)).passed
    assert checked(frame.assign(y=frame.x + 0.3 * frame.y > 0)).passed


def test_late_outcomes_show_in_time_and_files_until_a_window_is_set(random):
    frame = categories(12_000, random)
    frame["sent"] = np.datetime64("2024-03-01") + np.arange(12_000) // 200
    frame.loc[frame.sent >= "2024-04-25", "y"] = 0
    assert failed(checked(frame, time="sent")) == {"late_outcomes"}
    result = checked(frame, time="sent", outcome_window="5d", as_of="2024-04-29")
    assert result.passed
    assert result.left_out["too_young"] == 1000
    result = checked({"1.csv": frame[:11_000], "2.csv": frame[11_000:]})
    assert "2.csv" in check(result, "late_outcomes").message


def test_late_outcomes_show_in_strata_whose_names_have_no_order(random):
    frame = spoiled.late_wave(9000, random).rows
    frame["wave"] = np.array(["spring", "summer", "autumn"])[frame.wave]
    assert failed(checked(frame, strata="wave")) == {"late_outcomes"}


def test_a_longer_export_is_found_among_very_few_kinds_of_row(random):
    frame = categories(6000, random)
    assert failed(checked({"1.csv": frame[:3000], "2.csv": frame}, features=[])) == {
        "repeated_rows"
    }
    assert checked({"1.csv": frame[:3000], "2.csv": frame[3000:]}, features=[]).passed


def test_a_quiet_last_wave_is_not_late(random):
    frame = categories(12_000, random).assign(wave=lambda f: f.index // 4000)
    frame["y"] *= (frame.wave < 2) | (random.random(12_000) < 0.25)
    assert checked(frame, strata="wave").passed


@pytest.mark.parametrize("word", ["NULL", "NA", "\\N"])
def test_a_word_for_missing_is_no_arm_and_no_id(word, random):
    frame = no_effect(1200, random).assign(person=lambda f: f.index.astype(str))
    unassigned = frame.assign(arm=frame.arm.mask(frame.index % 3 == 0, word))
    result = checked({"log.csv": unassigned}, **OBSERVED)
    assert (list(result.arms), result.left_out["without_arm"]) == (["control", "mail"], 400)
    unknown = frame.assign(person=frame.person.mask(frame.index % 5 == 0, word))
    with pytest.raises(DataError, match="names nobody"):
        checked({"log.csv": unknown}, id="person", repeated_ids="first")
