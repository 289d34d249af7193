"""Schedules, events and the webhook, on a real Prefect server."""

import os
import shutil
import signal
import sqlite3
import threading
import time
from contextlib import closing, suppress
from datetime import date

import httpx
import pytest

from liftgate.stages.running import STAGES
from tests.helpers import trial
from tests.pipeline.projects import Folder
from tests.pipeline.webhooks import listening

pytestmark = pytest.mark.slow


@pytest.fixture
def webhook():
    with listening() as (address, received):
        yield {"LIFTGATE_WEBHOOK_URL": address}, received


def wait_until(condition, seconds=400):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(1)


def test_a_schedule_fires_and_an_alert_leads_to_retraining(tmp_path, prefect_server, webhook):
    folder, (address, received) = Folder.make(tmp_path, method="best_arm"), webhook
    folder.run_stages()
    folder.registry.promote_by_hand(1, "a start")
    folder.set("train", method="two_model", base="linear")
    batches = folder.root / "data" / "batches"
    batches.mkdir()
    trial()[["x", "z"]].mul([100, 1]).to_csv(batches / "in cents.csv", index=False)

    # Retraining is months away, so only the alert can start it. The last field is seconds.
    crons = ("--cron", "0 0 29 2 *", "--monitor-cron", "* * * * * */10")
    served = folder.start("liftgate", "schedule", *crons, env=prefect_server | address)
    threading.Thread(target=served.stdout.read, daemon=True).start()
    api = prefect_server["PREFECT_API_URL"]
    try:
        wait_until(lambda: len(received) >= 2 or served.poll() is not None)
        events = {"filter": {"event": {"name": ["liftgate.alert"]}}}
        wait_until(lambda: httpx.post(f"{api}/events/filter", json=events).json()["total"])
        promoted = {"flow_runs": {"state": {"name": {"any_": ["Promoted"]}}}}
        promoted["flow_runs"]["parent_task_run_id"] = {"is_null_": False}
        wait_until(
            lambda: len(received) > 2 or httpx.post(f"{api}/flow_runs/count", json=promoted).json()
        )
    finally:
        with suppress(ProcessLookupError):
            os.killpg(served.pid, signal.SIGKILL)
        served.wait()
    assert [notice["event"] for notice in received] == ["liftgate.alert", "liftgate.promoted"]
    assert "'x'" in received[0]["message"]
    assert folder.registry.history().champion == 2
    assert len(httpx.post(f"{api}/deployments/filter").json()) == 2


def test_a_failed_validation_is_reported_and_not_retried(tmp_path, prefect_server, webhook):
    folder, (address, received) = Folder.make(tmp_path, trial(shares=(0.5, 0.3, 0.2))), webhook
    output = folder.call("liftgate", "run", env=prefect_server | address, succeeds=False)
    assert output.count("] validate") == 1
    assert "sample_ratio" in output
    assert "] train" not in output
    assert [notice["event"] for notice in received] == ["liftgate.failed"]

    folder.project.params.write_text("data: {path: [")
    output = folder.call("liftgate", "run", env=prefect_server, succeeds=False)
    assert output.count("not valid YAML") == 1
    assert "not valid YAML" in folder.report("decision")["reason"]
    assert folder.report("validation")["rows"] == 0


def test_an_unquoted_date_is_named_by_its_key(tmp_path, prefect_server):
    folder = Folder.make(tmp_path, trial(100))
    folder.set("data", missing=["-", date(2024, 1, 31)])
    output = folder.call("liftgate", "run", env=prefect_server, succeeds=False)
    assert "data.missing: DVC takes a date only in quotes, so write '2024-01-31'" in output
    assert "data.missing" in folder.call("dvc", "repro", succeeds=False)


def test_a_run_follows_dvc_yaml_behind_a_proxy_with_no_shell_and_no_server(tmp_path):
    folder = Folder.make(tmp_path, trial(3_000), method="best_arm")
    pipeline = folder.root / "dvc.yaml"
    once = "cmd: test -e tried && liftgate stage snapshot || (touch tried; exit 1)"
    own = "stages:\n  keep:\n    cmd: touch kept\n    deps: [reports/metrics.json]\n"
    text = pipeline.read_text().replace("cmd: liftgate stage snapshot", once)
    pipeline.write_text(text.replace("stages:\n", own))
    with listening() as (proxy, _):
        hostile = {"http_proxy": proxy, "no_proxy": "", "SHELL": shutil.which("false")}
        output = folder.call("liftgate", "run", env=hostile | {"PREFECT_HOME": str(tmp_path)})
    assert output.count("] snapshot") == 2
    assert (folder.root / "kept").exists()
    assert folder.registry.numbers() == [1]
    with closing(sqlite3.connect(tmp_path / "prefect.db")) as records:
        tasks = records.execute("SELECT name, state_name FROM task_run").fetchall()
    expected = {
        (name, "Completed") for name in ("check_settings", "keep", "measure_earnings", *STAGES)
    }
    assert {(name.partition("-")[0], state) for name, state in tasks} == expected


def test_an_unexpected_error_reaches_only_the_terminal(tmp_path, prefect_server, webhook):
    folder, (address, received) = Folder.make(tmp_path, trial(3_000)), webhook
    # A library whose error quotes a row, in the process that runs the stages.
    (tmp_path / "lightgbm.py").write_text("raise KeyError('@'.join(['somebody', 'private']))")
    run = folder.start(
        "liftgate", "run", env=prefect_server | address | {"PYTHONPATH": str(tmp_path)}
    )
    assert "somebody@private" in run.communicate(timeout=600)[0]
    api = prefect_server["PREFECT_API_URL"]
    kinds = ("logs", "flow_runs", "task_runs", "events", "artifacts")
    records = [httpx.post(f"{api}/{kind}/filter").raise_for_status().text for kind in kinds]
    assert [notice["event"] for notice in received] == ["liftgate.failed"]
    assert received[0]["message"][:40] in records[1]
    assert "somebody@private" not in f"{records} {received} {folder.files('reports')}"
