"""The report in a real browser."""

import re

import numpy as np
import pytest

from liftgate.core.errors import LiftgateError
from liftgate.jobs.compare import compare
from liftgate.report.wording import amount
from liftgate.stages.decision import refresh
from tests.helpers import trial
from tests.pipeline.projects import Folder
from tests.report.browser import MARKUP, OVERFLOWING, watched

pytestmark = pytest.mark.slow

ARM = "<b>a</b>&'b'_" + "with_a_personalised_subject_line_" * 2


def marked_up(**keys):
    frame = trial(12_000, seed=1, **keys)
    frame["z"] = np.array([MARKUP, "low", "middle", "high", "年齢"])[frame.z + 2]
    frame["wave"] = frame.index * 3 // len(frame) + 1
    frame["person"] = [f"person-{number}" for number in frame.index]
    return frame.replace({"a": ARM}).rename(columns={"x": "<i>x</i>"})


def opened(page, folder, name="report.html"):
    """Open the report, and return what the browser complained of or fetched."""
    address = (folder.root / "reports" / name).as_uri()
    faults = watched(page, address)
    page.goto(address)
    return faults


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    parent = tmp_path_factory.mktemp("report")
    folder = Folder.make(
        parent, marked_up(), features=["<i>x</i>", "z"], id="person", strata="wave"
    )
    folder.set("policy", outcome_value=10, costs={ARM: 0.5, "b": 1}, max_share=0.3)
    folder.set("report", by=["z"])
    folder.run_stages()
    return folder


@pytest.mark.parametrize("width", [1280, 390])
def test_every_chart_draws_offline_and_names_stay_text(folder, page, width):
    page.set_viewport_size({"width": width, "height": 800})
    faults = opened(page, folder)
    charts = page.locator(".chart").all()
    assert len(charts) == 11
    for chart in charts:
        chart.locator(".trace path").first.wait_for(state="attached")
        assert chart.locator(".xtitle").text_content()
        assert chart.locator(".ytitle").text_content()
    assert faults == []
    assert MARKUP in page.inner_text("main")
    assert ARM in page.locator(".legend li").all_text_contents()
    assert "<i>x</i>" in page.inner_text("#drivers")
    assert page.evaluate(OVERFLOWING) == []
    assert "person-1" not in page.content()


def test_on_paper_every_chart_fits_and_nothing_is_folded(folder, page):
    opened(page, folder)
    page.emulate_media(media="print")
    # A4, less its margins.
    page.set_viewport_size({"width": 688, "height": 1000})
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator("details:not([open])").count() == 0
    assert page.evaluate(OVERFLOWING) == []
    widths = page.locator(".chart .main-svg").evaluate_all("all => all.map(e => e.clientWidth)")
    assert set(widths) == {325}


def test_the_page_opens_with_what_a_manager_needs(folder, page):
    page.set_viewport_size({"width": 1280, "height": 720})
    opened(page, folder)
    assert page.inner_text("h1") == "Promoted. Version 1 is now the champion."
    assert page.inner_text(".command").startswith("liftgate score")
    tiles, gain = page.locator(".tiles"), folder.registry.version().record["gain_over_control"]
    assert f"{1000 * gain['value']:+,.0f}" in tiles.inner_text()
    assert sum(tiles.bounding_box()[part] for part in ("y", "height")) < 720
    arms = page.locator(".arm").all_inner_texts()
    assert "<i>x</i> is at least" in next(arm for arm in arms if arm.startswith(ARM))
    terms = page.inner_text("#terms")
    assert all(words in terms for words in ("is worth 10", "b costs 1 per person", "at most 30%"))
    assert "your limit, policy.max_share" in page.inner_text("#spend")
    assert "年齢" in page.inner_text(".groups")
    text = page.inner_text("main")
    assert text.count("understate") == 1
    assert not re.search(r"lower bound|margin|look \d", text, re.IGNORECASE)


def test_the_version_in_use_comes_first_and_follows_changes_by_hand(tmp_path, page):
    folder = Folder.make(tmp_path, trial(12_000))
    folder.run_stages()
    folder.set("train", method="best_arm")
    assert folder.run_stages()["status"] == "rejected"

    def shown():
        opened(page, folder)
        return folder.report("decision")["champion"], page.locator(
            "section:not(#changes) h2"
        ).all_inner_texts()[:2]

    assert shown() == (1, ["In use: version 1", "Not in use: version 2"])
    earned = amount(1000 * folder.registry.version(1).record["gain_over_control"]["value"])
    folder.registry.promote_by_hand(2, "It is simpler.")
    refresh(folder.project)
    assert shown() == (2, ["In use: version 2", "The terms"])
    assert "It is simpler." in page.inner_text("header")
    for expected in ((1, "In use: version 1"), (None, "In use: no policy")):
        folder.registry.roll_back()
        refresh(folder.project)
        champion, headings = shown()
        assert (champion, headings[0]) == expected
        assert champion is None or page.inner_text("#in-use .big >> nth=0") == earned


def test_a_comparison_is_ranked_dated_and_never_stale(tmp_path, page):
    folder = Folder.make(tmp_path, trial(9_000))
    folder.set("train", base="linear")
    folder.set("compare", methods=[{"method": "best_arm", "name": ARM}], folds=3, sizes=[0.5, 1])
    rows = compare(folder.project)
    assert max(row["train_rows"] for row in rows) == 6_000
    page.set_viewport_size({"width": 390, "height": 800})
    assert opened(page, folder, "comparison.html") == []
    assert page.inner_text("h1") == "two_model wins."
    assert re.search(r"20\d\d-\d\d-\d\d.*it leads.*so keep it", page.inner_text("header"), re.S)
    assert page.evaluate(OVERFLOWING) == []
    folder.set("data", outcome="absent")
    with pytest.raises(LiftgateError):
        compare(folder.project)
    assert not list((folder.root / "reports").glob("comparison.*"))


def test_a_failed_validation_gets_a_page(tmp_path, page):
    folder = Folder.make(tmp_path, marked_up(shares=(0.4, 0.3, 0.3)), features=["z"])
    with pytest.raises(LiftgateError):
        folder.run_stages()
    assert opened(page, folder) == []
    assert page.inner_text("h1") == "Validation failed. No policy is in use."
    assert "sample_ratio" in page.inner_text(".checks li:first-child")
    assert ARM in page.inner_text("table")
    message = next(c["message"] for c in folder.report("validation")["checks"] if not c["passed"])
    assert page.inner_text("main").count(message[:40]) == 1
