"""What an earlier liftgate stored, from simulated rows, still opens. Never write these anew."""

from pathlib import Path

import pandas as pd
import pytest

import liftgate
from liftgate.monitoring.history import MonitoringHistory
from liftgate.monitoring.reference import Reference
from liftgate.registry import Registry
from liftgate.registry.stores import FolderStore

STORED = Path(__file__).parent / "format_1"


@pytest.mark.parametrize("name", ["auto", "lightgbm", "linear", "policy_tree"])
def test_a_policy_assigns_as_it_did_whatever_the_libraries(name):
    people, expected = (pd.read_csv(STORED / f"{table}.csv") for table in ("people", "expected"))
    policy = liftgate.Policy.load(STORED / "policies" / name)
    assert policy.assign(people).tolist() == expected[name].tolist()
    assert policy.score(people)["email"].tolist() == pytest.approx(
        expected[f"{name}_email"].tolist()
    )


def test_a_policy_with_prices_by_person_assigns_as_it_did():
    people = pd.read_csv(STORED.with_name("format_2") / "people.csv")
    policy = liftgate.Policy.load(STORED.with_name("format_2") / "campaign")
    assert policy.assign(people).tolist() == people.expected.tolist()
    closed = policy.priced_model.under(policy.priced_model.economics.settings, ["none", "coupon"])
    assert set(liftgate.Policy(closed).assign(people)) == {"none", "coupon"}


def test_a_registry_opens_whole():
    registry = Registry(STORED / "registry")
    (event,), version = registry.history().events, registry.version()
    assert event.verdict.candidate == version.policy_hash
    assert liftgate.Policy(version.load_policy()).assign_one({"x": 4, "z": -2}) == "a"
    assert Reference.load(version.folder / "reference").names == ("x", "z")


def test_monitoring_history_of_format_1_opens_whole():
    history = MonitoringHistory(FolderStore(STORED))
    (batch,) = history.newest_first()
    health = batch.health
    assert (batch.name, batch.status, health.version, health.rows) == ("log.csv", "ok", 1, 3000)
    gain = health.realised_gain
    assert (gain.value, gain.low, gain.high) == pytest.approx((0.3096, 0.2361, 0.3828), abs=1e-4)
    assert health.promised_gain.value == pytest.approx(0.3885, abs=1e-4)
    assert len(health.shifts) == 9
    assert len(history.widgets(batch)) == 2


def test_monitoring_history_of_format_2_opens_whole():
    history = MonitoringHistory(FolderStore(STORED.with_name("format_2")))
    failed, trial, week = history.newest_first()
    assert (failed.status, failed.failure) == ("failed", "bad.csv has no column 'age'.")
    assert (trial.is_trial, trial.status, trial.health.version) == (True, "alert", 3)
    health = week.health
    assert (week.name, week.is_trial) == ("week <1>.csv", False)
    assert [alert.kind for alert in health.alerts] == ["feature_drift", "guardrail"]
    assert health.realised_gain.value == pytest.approx(0.04)
    assert health.realised_gain.standard_error == pytest.approx(0.01)
    (guardrail,) = health.guardrails
    assert (guardrail.limit, guardrail.change.value) == pytest.approx((0.002, 0.009))
    assert {s.name: s.batch for s in health.shifts if s.kind == "arm_mix"} == {
        "none": 0.58,
        "mail": 0.42,
    }
