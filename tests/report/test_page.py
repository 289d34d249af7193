"""The report in a real browser."""

import numpy as np
import pytest

from liftgate.errors import LiftgateError
from tests.helpers import trial
from tests.pipeline.projects import Folder

MARKUP = "</script><img src=x onerror=alert(1)>"
ARM = "<b>a</b> & 'b'"


def marked_up(**keys):
    frame = trial(12_000, seed=1, **keys)
    frame["z"] = np.array([MARKUP, "low", "middle", "high", "年齢"])[frame.z + 2]
    frame["person"] = [f"person-{number}" for number in frame.index]
    return frame.replace({"a": ARM}).rename(columns={"x": "<i>x</i>"})


def opened(page, folder):
    """Open the report, and return what the browser complained of or fetched."""
    faults, address = [], (folder.root / "reports" / "report.html").as_uri()
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    page.on("request", lambda request: request.url == address or faults.append(request.url))
    page.goto(address)
    return faults


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    parent = tmp_path_factory.mktemp("report")
    folder = Folder.make(parent, marked_up(), features=["<i>x</i>", "z"], id="person")
    folder.set("policy", outcome_value=10, costs={ARM: 0.5, "b": 1}, budget=0.2)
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
    assert ARM in page.locator(".legendtext").all_text_contents()
    assert "<i>x</i>" in page.locator(".ytick").all_text_contents()
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert "person-1" not in page.content()


def test_the_first_screen_gives_the_decision(folder, page):
    page.set_viewport_size({"width": 1280, "height": 720})
    opened(page, folder)
    tiles = page.locator(".tiles")
    assert page.inner_text("h1") == "Promoted. Version 1 is now the champion."
    gain = 1000 * folder.report("metrics")["gain_over_control"]["value"]
    assert f"{gain:+,.0f}" in tiles.inner_text()
    assert "Proven" in tiles.inner_text()
    assert sum(tiles.bounding_box()[part] for part in ("y", "height")) < 720


def test_a_failed_validation_gets_a_page(tmp_path, page):
    folder = Folder.make(tmp_path, marked_up(shares=(0.4, 0.3, 0.3)), features=["z"])
    with pytest.raises(LiftgateError):
        folder.run_stages()
    assert opened(page, folder) == []
    assert page.inner_text("h1") == "Validation failed. No policy is in use."
    assert "sample_ratio" in page.inner_text(".checks li:first-child")
    assert ARM in page.inner_text("table")
