"""The dashboard and the report in a real browser, against the JSON files and `score`."""

import re
import shutil
import socket
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import numpy as np
import pandas as pd
import pytest

from benchmarks.dashboard import serving
from liftgate.core.errors import LiftgateError, SettingsError
from liftgate.dashboard.server import Server
from liftgate.dashboard.site import Site
from liftgate.jobs.monitor import monitor
from liftgate.report.wording import amount, percent
from tests.pipeline.projects import Folder, command
from tests.report.browser import MARKUP, OVERFLOWING, watched

pytestmark = pytest.mark.slow

MAIL = "`mail`<b>"
STORED = Path(__file__).parents[1] / "stored"
SECRETS = ("person-", "ann@example.org", "98765")


def people(random, wave, rows=6000):
    frame = pd.DataFrame(
        {
            "person": [f"person-{wave}-{number}" for number in range(rows)],
            "wave": wave,
            "x": random.integers(-4, 5, rows),
            "spend": random.normal(50, 10, rows).round(2),
            "kind": random.choice([MARKUP, "![a](y.png)"], rows),
        }
    )
    frame.loc[0, ["spend", "kind"]] = 98765.0, "ann@example.org"
    return frame


def with_outcomes(frame, arm, random, annoyance=0.0):
    mailed = frame[arm] == MAIL
    return frame.assign(
        y=0.25 * frame.x * mailed + random.normal(5, 1, len(frame)),
        left=(random.random(len(frame)) < 0.01 + annoyance * mailed).astype(int),
    )


def scored(folder, random, wave, *options):
    """What `score` printed, and what it wrote."""
    source, target = folder.root.parent / "people.csv", folder.root.parent / "scored.csv"
    people(random, wave).to_csv(source, index=False)
    return command(folder.root, "score", source, "-o", target, *options), pd.read_csv(target)


def send(folder, random, wave, **world):
    """Score a list, add it to the log with its outcomes, and monitor it."""
    _, frame = scored(folder, random, wave, "--explore", "0.4", "--seed", wave)
    path = folder.log.with_name(f"week {wave}.csv")
    with_outcomes(frame, "assigned_arm", random, **world).to_csv(path, index=False)
    return monitor(folder.project, path)


@pytest.fixture(scope="module")
def two_runs(tmp_path_factory):
    """Version 1 was launched, sent a list, and was replaced by version 2."""
    random = np.random.default_rng(0)
    log = people(random, 0).assign(arm=random.choice(["none", MAIL], 6000))
    roles = {"features": ["x", "spend", "kind"], "id": "person", "strata": "wave"}
    parent = tmp_path_factory.mktemp("dashboard")
    folder = Folder.make(parent, with_outcomes(log, "arm", random), in_folder=True, **roles)
    folder.set("data", path="data/raw")
    folder.set("train", base="linear")
    folder.set("policy", costs={MAIL: 0.1}, guardrails={"left": {"max_increase": 0.02}})
    assert folder.run_stages()["status"] == "promoted"
    send(folder, random, 1)
    folder.set("policy", max_share=0.3)
    assert folder.run_stages()["status"] == "promoted"
    command(folder.root, "earnings")
    return folder


@pytest.fixture
def folder(two_runs, tmp_path):
    return Folder(shutil.copytree(two_runs.root, tmp_path / "my project"))


def big(page, tile):
    return page.locator(f"{tile} .big").first.inner_text()


def test_the_pages_follow_a_promotion_a_rollback_a_failure_and_a_withdrawal(folder, page):
    random = np.random.default_rng(1)

    def agree(url, number):
        """The report, the dashboard, decision.json and `score` name one version."""
        printed, frame = scored(folder, random, 9, "--trial")
        assert folder.report("decision")["champion"] == number
        assert (f"with version {number} " if number else "control") in printed
        page.goto((folder.root / "reports" / "report.html").as_uri())
        assert page.inner_text("#in-use h2") == "In use: " + (
            f"version {number}" if number else "no policy"
        )
        page.goto(url)
        in_use = f"Version {number} is in use." if number else "No policy is in use."
        assert page.inner_text("h1").startswith(in_use)
        if number:
            gain = folder.registry.version(number).record["gain_over_control"]["value"]
            assert big(page, "#expected") == amount(1000 * gain)
        return (frame.assigned_arm == MAIL).mean()

    with serving(folder.project) as url:
        mailed = agree(url, 2)
        metrics, health, earnings = map(folder.report, ("metrics", "health", "earnings"))
        assert big(page, "#expected") == amount(1000 * metrics["gain_over_control"]["value"])
        assert big(page, "#realised") == amount(1000 * health["realised_gain"]["value"])
        assert big(page, "#earned") == amount(earnings["total"]["value"])
        assert big(page, ".guardrail") == "Holds"
        assert amount(1000 * metrics["guardrails"][0]["change"]["value"]) in page.inner_text(
            ".guardrail"
        )
        assert f"{MAIL}\n{percent(metrics['assigned'][MAIL])}" in page.inner_text("#assigned")
        assert mailed == pytest.approx(metrics["assigned"][MAIL], abs=0.02)
        assert "Nothing needs a person" in page.inner_text("h1")

        command(folder.root, "registry", "rollback", "--author", "Ann")
        agree(url, 1)
        assert "by Ann" in page.inner_text("header")
        assert "policy.max_share is 0.3" in page.inner_text("#figures .warning")

        folder.set("data", outcome="absent")
        with pytest.raises(LiftgateError):
            folder.run_stages()
        folder.set("data", outcome="y")
        agree(url, 1)
        assert "The last run failed" in page.inner_text("#tasks")
        page.goto((folder.root / "reports" / "report.html").as_uri())
        assert "Lineage of version 1\n\nThis describes the earlier run" in page.inner_text("main")

        health = send(folder, random, 2, annoyance=0.3)
        assert "withdrawn" in [alert.kind for alert in health.alerts]
        assert folder.report("decision")["status"] == "withdrawn"
        assert agree(url, None) == 0
        assert "Version 1 was withdrawn" in page.inner_text("#tasks")
        page.click("text=week 2.csv >> nth=0")
        assert big(page, ".guardrail") == "Broken"
        page.click("nav >> text=Over time")
        traces = page.locator("#batches .chart").first.evaluate("chart => chart.data")
        marks = {trace["meta"]: trace["x"] for trace in traces if "meta" in trace}
        assert marks == {
            "Promotion": [-0.5, 0.5],
            "Rollback": [0.5],
            "Alert": [1],
            "Withdrawal": [1.5],
        }


def test_two_versions_are_compared_on_the_same_rows(two_runs, page):
    look = two_runs.report("decision")["look"]
    comparison = look["comparison"]
    assert comparison["difference"]["value"] == pytest.approx(look["gain"]["value"], abs=1e-4)
    gains = [comparison[side]["gain_over_control"] for side in ("champion", "candidate")]
    page.goto((two_runs.root / "reports" / "report.html").as_uri())
    assert page.locator("h2").first.inner_text() == "What changed since version 1"
    assert all(amount(1000 * gain["value"]) in page.inner_text("#changes") for gain in gains)
    assert "policy.max_share\tnot set\t0.3" in page.inner_text("#changes")
    with serving(two_runs.project) as url:
        page.goto(f"{url}versions.html")
        page.click("button")
        shown = page.inner_text("#changes")
    assert "On the same 6,000 rows" in shown
    assert "policy.max_share\tnot set\t0.3" in shown
    # Under today's cap, either mails the 30% with the highest x: 4, 3, and most of those with 2.
    truth = 1000 * (0.9 + 0.65 + 0.4 * 0.7) / 9
    row = page.get_by_role("row").filter(has_text="Gain per 1,000").inner_text()
    intervals = re.findall(r"\(\+(\d+) to \+(\d+)\)", row)
    assert [int(low) < truth < int(high) for low, high in intervals] == [True, True]


def test_the_files_work_offline_at_both_widths_and_show_nobodys_row(folder, page, tmp_path):
    before, site = folder.files("."), tmp_path / "site"
    command(folder.root, "dashboard", "--output", site)
    assert folder.files(".") == before
    faults, pages = watched(page, site.as_uri()), {path.name for path in site.glob("*.html")}
    reached, waiting = set(), {"index.html"}
    while waiting:
        reached.add(name := waiting.pop())
        assert not any(secret in (site / name).read_text() for secret in SECRETS)
        page.set_viewport_size({"width": 390 if len(reached) % 2 else 1280, "height": 800})
        page.goto((site / name).as_uri())
        if name.startswith("evidently"):
            page.get_by_text("Drift in column 'kind'").wait_for()
            continue
        assert page.locator(".chart").count() == page.locator(".chart.js-plotly-plot").count()
        assert page.evaluate(OVERFLOWING) == []
        links = page.locator("a").evaluate_all("all => all.map(a => a.getAttribute('href'))")
        waiting |= set(links) - reached
    assert reached == pages
    assert {name.partition("-")[0] for name in pages} >= {"list", "batch", "compare", "evidently"}
    assert faults == []


def test_files_replace_only_those_of_an_earlier_dashboard(tmp_path):
    folder = Folder.make(tmp_path)
    for _ in range(2):
        command(folder.root, "dashboard", "--output", tmp_path / "site")
    assert "This project has no version yet" in (tmp_path / "site" / "index.html").read_text()
    assert "holds other files" in str(command(folder.root, "dashboard", "--output", "."))


def test_what_earlier_releases_stored_is_shown_beside_a_damaged_record(tmp_path):
    project = Folder.make(tmp_path).project
    shutil.copytree(STORED / "format_1" / "registry", project.registry)
    for release in ("format_1", "format_2"):
        workspace = project.monitoring / "workspace"
        shutil.copytree(STORED / release / "workspace", workspace, dirs_exist_ok=True)
    (next(workspace.glob("*/snapshots")) / "cut-short.json").write_text('{"report": {')
    Site(project, is_live=False).write(site := tmp_path / "site")
    assert "Version 1 is in use" in (site / "index.html").read_text()
    assert "Who gets what" in (site / "version-1.html").read_text()
    listed = (site / "lists.html").read_text()
    for words in ("+310", "week &lt;1&gt;.csv", "2 alerts", "Trial", "bad.csv", "cannot be read"):
        assert words in listed
    assert len(list(site.glob("evidently-*.html"))) == 3


def test_a_batch_from_another_machine_appears_on_reload(folder, tmp_path):
    command(folder.root, "registry", "move", tmp_path / "shared")
    other = Folder(shutil.copytree(folder.root, tmp_path / "another machine"))
    people(np.random.default_rng(2), 5, rows=200).to_csv(tmp_path / "theirs.csv", index=False)
    with serving(folder.project) as url:
        assert b"theirs.csv" not in urlopen(url).read()
        monitor(other.project, tmp_path / "theirs.csv")
        assert b"theirs.csv" in urlopen(url).read()


def test_a_version_that_waits_or_is_rolled_out_needs_a_person(folder):
    folder.set("promote", approval="manual")
    send(folder, np.random.default_rng(3), 2)
    decision = folder.run_stages()
    site = Site(folder.project)
    assert "Version 3 passed the gate, and is awaiting approval" in site.page("index.html")
    assert "What changed since version 2" in site.page("version-3.html")
    command(folder.root, *decision["next_step"]["command"].split()[1:], "--share", "0.25")
    assert "Version 3 is in use for 25%, and version 2 for the rest" in site.page("index.html")
    send(folder, np.random.default_rng(4), 3)
    command(folder.root, "earnings")
    (rollout,) = folder.report("earnings")["rollouts"]
    assert amount(1000 * rollout["per_person"]["value"]) in site.page("index.html")


def test_the_server_only_reads_and_names_what_is_wrong(folder):
    def status(url, **keys):
        with pytest.raises(HTTPError) as refusal:
            urlopen(Request(url, **keys))
        return refusal.value.code

    with serving(folder.project) as url:
        assert url.startswith("http://127.0.0.1:")
        assert status(url, method="POST") == 501
        assert status(url, headers={"Host": "elsewhere.example"}) == 421
        assert {status(url + name) for name in ("params.yaml", "version-9.html")} == {404}
        (folder.project.registry / "history.json").write_text("{")
        assert status(url) == 503
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(SettingsError, match=f"port {port}.*--port"):
            Server(Site(folder.project), "127.0.0.1", port)
