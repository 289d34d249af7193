"""Monitoring in a project: versions, today's settings, the history and the watched folder."""

import json
import shutil
import sqlite3
from datetime import date, timedelta

import fsspec
import pandas as pd
import pytest

from liftgate.core.errors import DataError
from liftgate.core.storage import hash_file
from liftgate.jobs.batches import Inbox
from liftgate.jobs.monitor import monitor
from liftgate.monitoring.history import MonitoringHistory
from liftgate.project.registry import open_records
from liftgate.sources.places import source_of
from tests.monitoring.campaign import COST, effect, people, send

pytestmark = pytest.mark.slow


def monitored(folder, frame, number=None, name="wave.csv"):
    frame.to_csv(path := folder.root.parent / name, index=False)
    return monitor(folder.project, path, number)


def history(folder):
    """Oldest first."""
    store = open_records(folder.project, "monitoring")
    return list(MonitoringHistory(store).newest_first())[::-1]


def holds(estimate, truth):
    return abs(estimate.value - truth) < 3 * estimate.standard_error


def test_a_wave_is_judged_under_the_version_in_its_rows(folder, random):
    wave = send(folder, random, version=1, sign=-1)
    health = monitored(folder, wave)
    assert (health.version, health.status) == (1, "alert")
    assert holds(health.realised_gain, ((effect(wave, -1) - COST) * (wave.x > 0)).mean())
    assert "It loses" in health.gain_message
    assert monitored(folder, wave, 2).realised_gain.low > 0
    assert monitored(folder, people(random, 100)).version == 2
    old, trial, _ = history(folder)
    assert (old.health, old.is_trial) == (health, False)
    assert (trial.status, trial.is_trial) == ("ok", True)


def test_each_version_answers_for_its_own_rows(folder, random):
    older, newer = (send(folder, random, v, rows, sign=-1) for v, rows in ((1, 3000), (2, 5000)))
    health = monitored(folder, pd.concat([older, newer]))
    (other,) = health.other_versions
    assert (health.version, health.rows, other.version, other.rows) == (2, 5000, 1, 3000)
    assert other.realised_gain.high < 0 < health.realised_gain.low
    assert [alert.message[:24] for alert in health.alerts] == ["In the rows of version 1"]
    assert folder.report("health")["other_versions"][0]["status"] == "alert"


def test_todays_cap_codes_and_prices_apply_as_in_scoring(folder, random):
    folder.set("policy", max_share=0.3, outcome_value={"column": "margin"})
    folder.set("data", missing=["n/k"])
    wave = send(folder, random, version=2, explore=0.2, sign=-1).astype({"x": object})
    planned = (wave.propensity_mail - 0.1) / 0.8
    wave.loc[:9, "x"], x = "n/k", wave.x.astype(int)
    health = monitored(folder, wave)
    (mail,) = (s for s in health.shifts if (s.kind, s.name) == ("arm_mix", "mail"))
    assert mail.batch == pytest.approx(0.3, abs=0.01)
    truth = ((-0.25 * x * wave.margin - COST) * planned).mean()
    assert health.realised_gain.value == pytest.approx(truth, rel=0.3)
    assert "on other terms" in health.gain_message
    assert health.status == "ok"


def test_a_wave_of_a_clustered_experiment_gives_a_gain(folder, random):
    folder.set("data", cluster="shop")
    frame = people(random, 6000).assign(shop=random.integers(600, size=6000))
    assert monitored(folder, send(folder, random, 2, frame=frame, sign=-1)).realised_gain.low > 0


def test_a_broken_guardrail_withdraws_the_champion_before_the_main_outcome_arrives(folder, random):
    quiet = monitored(folder, send(folder, random, version=2, sign=-1))
    assert quiet.status == "ok"
    assert holds(quiet.guardrails[0].change, 0)
    wave = send(folder, random, version=2, annoyance=0.15).drop(columns="y")
    health = monitored(folder, wave)
    assert [alert.kind for alert in health.alerts] == ["withdrawn", "guardrail"]
    assert folder.registry.history().champion is None
    assert holds(health.guardrails[0].change, 0.15 * (wave.x < 0).mean())
    assert "not checked" in monitored(folder, wave.drop(columns="left")).guardrails[0].message


def test_a_failed_batch_is_in_the_history_without_its_values(folder, random):
    monitored(folder, people(random, 100))
    with pytest.raises(DataError):
        monitored(folder, people(random, 100).assign(x="ann@example.org"), name="bad.csv")
    with pytest.raises(DataError, match="version 9"):
        monitored(folder, people(random, 100).assign(policy_version=9))
    assert (history(folder)[1].name, history(folder)[1].status) == ("bad.csv", "failed")
    assert not (folder.root / "reports" / "health.json").exists()
    assert not any(b"example.org" in content for content in folder.files("monitoring").values())


def test_a_batch_may_be_an_address_or_a_query(folder, random, tmp_path, monkeypatch):
    frame = people(random, 500)
    with fsspec.open("memory://batches/week.csv", "w") as file:
        frame.to_csv(file, index=False)
    with sqlite3.connect(tmp_path / "crm.db") as connection:
        frame.to_sql("people", connection, index=False)
    monkeypatch.setenv("LIFTGATE_DATABASE_URL", f"sqlite:///{tmp_path}/crm.db")
    expected = {shift.name: shift.batch for shift in monitored(folder, frame).shifts}
    for source in (("memory://batches/week.csv", None), (None, "select * from people")):
        health = monitor(folder.project, source_of(*source))
        assert {shift.name: shift.batch for shift in health.shifts} == pytest.approx(expected)


def test_a_partitioned_folder_is_one_batch(folder, random):
    watched = folder.root / "data" / "batches"
    wave = send(folder, random, version=2, sign=-1)
    (watched / "week 1" / "_temporary").mkdir(parents=True)
    for number, (_, part) in enumerate(wave.groupby("assigned_arm")):
        part.to_parquet(watched / "week 1" / f"part-{number}.parquet", index=False)
    inbox = Inbox(folder.project, watched)
    assert inbox.unseen() == []
    (watched / "week 1" / "_temporary").rmdir()
    (batch,) = inbox.unseen()
    health = monitor(folder.project, batch.path)
    assert (health.batch, health.rows) == ("week 1", len(wave))
    assert health.realised_gain.low > 0


def test_a_batch_is_new_until_its_content_has_been_seen(folder):
    watched = folder.root / "data" / "batches"
    inbox = Inbox(folder.project, watched)
    assert inbox.unseen() == []
    watched.mkdir(exist_ok=True)
    for name in ("README.md", "old.csv", "a.csv", "young.csv"):
        (watched / name).write_text("x\n1\n")
    format_1 = {"old.csv": {"stamp": [0], "sha256": hash_file(watched / "old.csv")}}
    folder.project.monitoring.mkdir(exist_ok=True)
    (folder.project.monitoring / "seen.json").write_text(
        json.dumps({"format": 1, "batches": format_1})
    )
    first, young = inbox.unseen()
    inbox.mark_seen(first)
    inbox.mark_seen(young, str(date.today()))
    (watched / "a.csv").write_text("x\n1\n")
    assert inbox.unseen() == [young]
    inbox.mark_seen(young, str(date.today() + timedelta(1)))
    (watched / "a.csv").write_text("x,y\n1,0\n")
    assert [batch.name for batch in inbox.unseen()] == ["a.csv"]


def test_the_history_lives_with_a_shared_registry(folder, random, tmp_path):
    shutil.move(folder.project.registry, tmp_path / "shared")
    folder.set("registry", url=str(tmp_path / "shared"))
    monitored(folder, people(random, 100))
    monitored(folder, people(random, 100), name="next.csv")
    assert len(list((tmp_path / "shared").rglob("batches/*.json"))) == 2
