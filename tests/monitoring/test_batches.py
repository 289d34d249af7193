"""Alerts on batches whose truth is known."""

import json
import re
from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import pytest

from benchmarks.drift_alerts import (
    CENTS,
    FEATURES,
    MISSING,
    REVERSED,
    SCORES,
    UNSHIFTED,
    alerts_raised,
    people,
    train,
)
from liftgate import Estimate, Policy
from liftgate.core.errors import DataError
from liftgate.decision import PolicySettings
from liftgate.monitoring.gain import falls_short


@pytest.fixture(scope="module")
def champions():
    return {scores: train(scores, np.random.default_rng(0)) for scores in FEATURES}


@pytest.fixture
def champion(champions):
    return champions["continuous"]


@pytest.fixture
def random():
    return np.random.default_rng(1)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "batch.parquet"


def messages(health):
    return {alert.kind: alert.message for alert in health.alerts}


@pytest.mark.parametrize("scores", FEATURES)
def test_unshifted_batches_are_quiet(champions, scores, random, path):
    sizes = [100] * 10 + [5_000] * 4 + [500_000]
    assert not any(alerts_raised(champions[scores], UNSHIFTED, n, random, path) for n in sizes)


@pytest.mark.parametrize("scores", FEATURES)
@pytest.mark.parametrize(("shift", "rows"), [(SCORES, 5_000), (MISSING, 5_000), (REVERSED, 20_000)])
def test_shifts_are_caught(champions, scores, shift, rows, random, path):
    assert alerts_raised(champions[scores], shift, rows, random, path)


def test_a_feature_in_cents_is_named(champion, random, path):
    assert alerts_raised(champion, CENTS, 100, random, path)
    health = champion.monitor(people(random, 5000).eval("spend = spend * 100"), path)
    assert "'spend'" in messages(health)["feature_drift"]
    report = health.to_json()
    assert json.loads(json.dumps(report, allow_nan=False)) == report
    assert report["status"] == "alert"


def test_a_real_but_tiny_shift_is_no_alert(champion, random, path):
    frame = people(random, 100_000).eval("age = age + 0.9")
    health = champion.monitor(frame, path)
    (age,) = (s for s in health.shifts if (s.kind, s.name) == ("feature_drift", "age"))
    assert age.p_value < 0.005
    assert health.status == "ok"


def test_a_shifts_figure_is_what_its_words_say(champion, random, path):
    reference = champion.reference.features.copy()
    # One outlier makes the deviation so large that only ranks show the shift.
    reference[0, 1] = 1e5
    outlying = replace(champion, reference=replace(champion.reference, features=reference))
    frame = people(random, 20_000).eval("spend = spend * 1.5")
    health = outlying.monitor(frame, path)
    (shift,) = (s for s in health.shifts if (s.kind, s.name) == ("feature_drift", "spend"))
    before = reference[:, 1].astype(float)
    deviations = abs(frame.spend.mean() - before.mean()) / before.std()
    percentiles = 100 * np.searchsorted(np.sort(before), frame.spend).mean() / len(before) - 50
    said = re.search(r"by (\S+) standard.* by (\S+) percentiles", messages(health)["feature_drift"])
    assert shift.size == pytest.approx(deviations, abs=1e-4)
    assert float(said[1]) == round(deviations, 2) < 0.1 < shift.distance
    assert float(said[2]) == pytest.approx(percentiles, abs=0.2)


def test_a_few_rows_give_nobodys_value_away(champion, random, path):
    frame = people(random, 1).assign(age=77.31, spend=4321.0, tier="platinum")
    shown = json.dumps(champion.monitor(frame, path).to_json())
    assert not re.search(r"77\.3|4321|platinum", shown)


def test_the_arm_mix_follows_the_policy_in_use(champion, random, path):
    older = people(random, 5000).eval("age = age + 10")
    assert "'mail'" in messages(champion.monitor(older, path))["arm_mix"]
    single = replace(champion, policy=Policy(champion.policy.priced_model.single_arm()))
    assert messages(single.monitor(older, path)).keys() == {"feature_drift", "score_drift"}


def test_unseen_categories_are_not_missing_values(champion, random, path):
    frame = people(random, 5000).astype({"tier": str})
    frame.loc[:199, "tier"] = "diamond"
    found = messages(champion.monitor(frame, path))
    assert "'tier' has values not seen in training in 4.0%" in found["unseen_categories"]
    assert "missing_values" not in found


def test_empty_and_absent_features(champion, random, path):
    frame = people(random, 3)
    assert "'age'" in messages(champion.monitor(frame.assign(age=np.nan), path))["missing_values"]
    assert champion.monitor(frame[:1], path).rows == 1
    with pytest.raises(DataError, match="no column 'age'"):
        champion.monitor(frame.drop(columns="age"), path)
    with pytest.raises(DataError, match="no rows"):
        champion.monitor(frame[:0], path)


def test_an_exploring_wave_gives_the_true_gain(champion, random, path):
    wave = champion.wave(random, path, explore=0.5)
    wave.to_csv(csv := path.with_suffix(".csv"), index=False)
    data = champion.data.model_copy(update={"strata": "wave", "recent_strata": 2, "id": "person"})
    health = replace(champion, data=data).monitor_file(csv)
    tier = wave["tier"].map({"bronze": 0, "silver": 1, "gold": 2, "platinum": 3}).astype(int)
    effect = -0.04 + 0.06 * tier + 0.003 * (wave["age"] - 45)
    truth = (effect * (champion.policy.assign(wave) == "mail")).mean()
    assert health.status == "ok"
    assert abs(health.realised_gain.value - truth) < 3 * health.realised_gain.standard_error


def test_a_part_of_a_list_is_judged_with_its_part_of_a_capacity(champion, random, path):
    terms = PolicySettings(capacity={"mail": 6000})
    capped = replace(champion, policy=Policy(champion.policy.priced_model.under(terms)))
    wave = capped.wave(random, path, rows=10_000)
    declared = terms.model_copy(
        update={"list_size": capped.policy.priced_model.economics.latest_wave}
    )
    sized = replace(champion, policy=Policy(champion.policy.priced_model.under(declared)))
    assert capped.monitor(wave, path).realised_gain == sized.monitor(wave, path).realised_gain


def test_no_confounded_gain_is_reported(champion, random, path):
    wave = champion.wave(random, path, 5000, explore=0)
    disguised = wave.drop(columns="policy_version").rename(columns={"assigned_arm": "arm"})
    observed = replace(champion, data=champion.data.model_copy(update={"shares": "observed"}))
    for frame, reason in (
        (wave, "logged no probabilities"),
        (disguised, "balance failed"),
        (disguised.drop(columns="arm"), "no column 'arm'"),
        (wave.assign(y=np.nan), "No outcomes"),
    ):
        health = observed.monitor(frame, path)
        assert (health.status, health.realised_gain) == ("ok", None)
        assert reason in health.gain_message


def test_blank_outcomes_follow_the_setting(champion, random, path):
    wave = champion.wave(random, path, explore=0.5)
    blanked = wave.assign(y=wave.y.where(wave.y > 0))
    refused = champion.monitor(blanked, path)
    assert refused.realised_gain is None
    assert "missing_outcome" in refused.gain_message
    zeroing = replace(champion, data=champion.data.model_copy(update={"missing_outcome": "zero"}))
    whole = champion.monitor(wave, path).realised_gain
    assert zeroing.monitor(blanked, path).realised_gain.value == pytest.approx(whole.value)


def test_rows_younger_than_the_window_wait(champion, random, path):
    wave, today = champion.wave(random, path, explore=0.5), date.today()
    young = wave.index >= len(wave) // 2
    wave["sent"] = np.where(young, str(today - timedelta(3)), str(today - timedelta(30)))
    wave.loc[young, "y"] = 0
    data = champion.data.model_copy(update={"time": "sent", "outcome_window": "14d"})
    health = replace(champion, data=data).monitor(wave, path)
    old = champion.monitor(wave[~young], path).realised_gain
    assert health.realised_gain.value == pytest.approx(old.value, abs=old.standard_error / 3)
    assert "10,000 rows are younger" in health.gain_message
    assert health.due_again == str(today + timedelta(11))
    for frame, reason in ((wave[young], "window"), (wave.drop(columns="sent"), "'sent'")):
        health = replace(champion, data=data).monitor(frame, path)
        assert health.realised_gain is None
        assert reason in health.gain_message


@pytest.mark.parametrize(
    ("realised", "promised", "short"),
    [
        ((0.0, 0.01), (0.05, 0.005), True),
        ((0.0, 0.01), (0.05, 0.024), False),
        ((0.045, 0.0001), (0.05, 0.0001), False),
        ((-0.05, 0.01), None, True),
        ((0.0, 0.0), None, False),
    ],
)
def test_a_shortfall_must_be_real_and_material(realised, promised, short):
    assert falls_short(Estimate.normal(*realised), promised and Estimate.normal(*promised)) == short
