"""What each limit costs, and the next step under limits."""

import shlex

import pandas as pd
import pytest

from liftgate.core.storage import read_json
from liftgate.report.tables import limit_costs
from tests.helpers import trial
from tests.pipeline.projects import Folder, command


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = Folder.make(tmp_path_factory.mktemp("limits"), trial(9_000))
    folder.set("train", base="linear")
    limits = {"total_budget": 60, "capacity": {"a": 30}, "max_share": 0.9, "list_size": 3_000}
    folder.set("policy", costs={"a": 0.05, "b": 0.1}, **limits)
    folder.run_stages()
    trial(3_000, seed=1)[["x", "z"]].to_csv(folder.root / "people.csv", index=False)
    return folder


def test_the_limits_agree_with_score_and_with_the_spend_curve(folder):
    figures = read_json(folder.project.candidate / "figures.json")
    costs = {cost["setting"]: cost for cost in figures["limit_costs"]}
    printed = command(folder.root, "score", "people.csv", "-o", "scored.csv")
    assert {key for key in costs if f"policy.{key}" in printed} == {"total_budget", "capacity.a"}
    assert {key for key in costs if costs[key]["binds"]} == {"total_budget", "capacity.a"}

    curve = figures["spend_curve"]
    at_limit = min(curve, key=lambda point: abs(point["spend"] - 60 / 3_000))
    rise = curve[-1]["gain"]["value"] - at_limit["gain"]["value"]
    assert costs["total_budget"]["gain_if_lifted"]["value"] == pytest.approx(rise, rel=0.01)
    assert all(cost["gain_if_lifted"]["low"] >= 0 for cost in costs.values())

    table = (map(str, row.values()) for row in limit_costs(figures["limit_costs"]))
    rows = {limit: cells for limit, *cells in table}
    assert rows["People per list who get a"][:2] == ["30", "30.0"]
    assert rows["People treated, in %"][::2] == ["90", "Not reached"]


def test_the_printed_next_step_works_under_a_capacity_of_one_in_a_hundred(folder):
    _, *arguments = shlex.split(folder.report("decision")["next_step"]["command"])
    assert command(folder.root, *arguments).startswith("Scored 3,000 rows with version 1")
    scored = pd.read_csv(folder.root / "data" / "scored" / "next.csv")
    assert (scored.assigned_arm == "a").sum() <= 30
