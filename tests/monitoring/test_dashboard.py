"""The history on disk, and Evidently's UI in a real browser."""

import json
import re
import shutil
import socket
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen
from uuid import UUID

import pytest
from evidently.ui.workspace import Workspace
from playwright.sync_api import expect

from liftgate.core.errors import SettingsError, StorageError
from liftgate.core.estimate import Estimate
from liftgate.monitoring.health import Alert, GuardrailChange, Health, Shift
from liftgate.monitoring.panels import dashboard
from liftgate.monitoring.workspace import PROJECT_ID, record, serve

MARKUP = "</script><img src=x onerror=alert(1)> ![a](y.png) R&D"
PATIENCE = 60_000


def health(week):
    shifts = [
        Shift(
            "score_drift", "mail", 0.02, 0.02 * week, 0.5, 0.1, 0.1, "The scores for 'mail' moved"
        ),
        Shift("feature_drift", "age", 0.01, 0.01 * week, 0.5, 40, 41, "The values of 'age' moved"),
        Shift("feature_drift", MARKUP, 0.05, 0.05, 0.5, 1, 1, MARKUP),
        Shift("arm_mix", "none", 0.0, 0.0, 1.0, 0.6, 0.6 - week / 50, "The policy gives 'none'"),
        Shift("arm_mix", "mail", 0.0, 0.0, 1.0, 0.4, 0.4 + week / 50, "The policy gives 'mail'"),
    ]
    return Health(
        batch=f"week {week} {MARKUP}",
        version=1 + week // 4,
        rows=5000,
        alerts=(Alert("feature_drift", MARKUP),) * (week > 2),
        shifts=tuple(shifts),
        promised_gain=Estimate.normal(0.05, 0.005),
        realised_gain=Estimate.normal(0.06 - week / 100, 0.01) if week > 1 else None,
        gain_message="The gain is as promised.",
        guardrails=(GuardrailChange("left", 0.002, Estimate.normal(week / 2000, 0.001), "Fine."),),
    )


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """The folder of a running dashboard, and the project's address."""
    home = tmp_path_factory.mktemp("my project")
    for week in range(1, 6):
        record(home / "history", health(week), 1 + week // 4, datetime(2026, 1, week, tzinfo=UTC))
    code = "from liftgate.monitoring.workspace import serve; serve('history', port=0)"
    with subprocess.Popen(
        [sys.executable, "-c", code], cwd=home, stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            yield home / "history", re.search(r"http://127\S+", server.stdout.readline())[0]
        finally:
            server.terminate()
    assert [path.name for path in home.iterdir()] == ["history"]


@pytest.mark.slow
def test_every_panel_shows_data_and_a_new_run_appears(served, page):
    folder, url = served
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(url)
    cards, marks = page.locator(".MuiCard-root"), ".MuiMarkElement-root, .MuiBarElement-root"
    panels = dashboard(has_guardrails=True).panels
    expect(cards).to_have_count(len(panels), timeout=PATIENCE)
    for card, panel in zip(cards.all(), panels, strict=True):
        expect(card).to_contain_text(panel.title)
        expect(card.locator(marks).nth(4)).to_be_attached(timeout=PATIENCE)
    expect(cards.filter(has_text="promised gain")).to_contain_text("promisedrealised")
    expect(cards.filter(has_text="Feature drift")).to_contain_text("img src=x")

    record(folder, health(6), 2)
    expect(page.locator("img[src=x]")).to_have_count(0)
    page.goto(f"{url}/reports")
    page.get_by_role("row").filter(has_text="week 6").get_by_text("View").click(timeout=PATIENCE)
    expect(page.get_by_text(re.compile("week 6 .*: alert, on 5,000 rows"))).to_be_visible(
        timeout=PATIENCE
    )
    assert all(request.startswith("http://127.0.0.1:") for request in requests)
    assert not [request for request in requests if request.endswith(("/x", "y.png"))]


@pytest.mark.slow
def test_visitors_cannot_write(served):
    folder, url = served
    with pytest.raises(HTTPError) as refusal:
        urlopen(Request(url.replace("/projects/", "/api/projects/"), method="DELETE"), timeout=60)
    assert refusal.value.code == 403
    assert (folder / str(PROJECT_ID)).is_dir()


def test_a_busy_port_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(SettingsError, match=f"port {port}.*--port"):
            serve(tmp_path, port=port)


def test_a_run_that_was_cut_short_harms_nothing(tmp_path):
    project = tmp_path / str(PROJECT_ID)
    (project / "snapshots").mkdir(parents=True)
    (project / "snapshots" / f".draft-0000-{PROJECT_ID}.json").write_text('{"report": {')
    record(tmp_path, health(3), 1)
    workspace = Workspace(str(tmp_path))
    (run,) = workspace.list_runs(PROJECT_ID)
    assert workspace.get_run(PROJECT_ID, run).tags == ["alert"]
    assert "<" not in (project / "snapshots" / f"{run}.json").read_text()


def test_a_history_of_format_1_is_brought_to_todays_unit_once(tmp_path):
    folder = shutil.copytree(
        Path(__file__).parents[1] / "stored/format_1/workspace", tmp_path / "w"
    )
    (stored,) = folder.glob("*/snapshots/*.json")
    before = json.loads(stored.read_bytes())["metric_results"]
    for week in (1, 2):
        record(folder, health(week), 1)
    after = Workspace(str(folder)).get_run(PROJECT_ID, UUID(stored.stem)).metric_results
    scales = {"gain": 1000}
    assert "gain" in {result["display_name"] for result in before.values()}
    for key, result in before.items():
        assert after[key].value == result["value"] * scales.get(result["display_name"], 1)
    assert "per 1,000" in (folder / str(PROJECT_ID) / "dashboard.json").read_text()


def test_a_newer_history_is_refused(tmp_path):
    (tmp_path / "liftgate.json").write_text(json.dumps({"format": 3}))
    with pytest.raises(StorageError, match="Upgrade liftgate"):
        record(tmp_path, health(1), 1)
