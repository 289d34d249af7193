"""What the gate decides as data, settings and the registry change."""

import shutil

import numpy as np
import pandas as pd
import pytest

from liftgate.errors import LiftgateError
from liftgate.stages.score import score
from tests.helpers import trial
from tests.pipeline.projects import Folder


def weak_champion(tmp_path, frame=None, **keys):
    """Version 1 gives arm a to all, and the next run will train something better."""
    folder = Folder.make(tmp_path, lifted() if frame is None else frame, method="best_arm", **keys)
    assert folder.run_stages()["promoted"]
    folder.set("train", method="two_model", base="linear")
    return folder


def lifted(rows=20_000, seed=0):
    frame = trial(rows, seed)
    return frame.assign(y=(frame.y + 0.2 * (frame.arm == "a")).round(3))


def test_a_better_policy_is_promoted_and_a_rollback_is_not_undone(tmp_path):
    folder = weak_champion(tmp_path)
    decision = folder.run_stages()
    assert (decision["promoted"], decision["champion"]) == (True, 2)
    assert folder.run_stages()["status"] == "unchanged"
    folder.registry.roll_back()
    folder.set("promote", confidence=0.9)
    decision = folder.run_stages()
    assert (decision["promoted"], decision["champion"]) == (False, 1)
    assert "registry promote 2" in decision["reason"]
    assert folder.registry.numbers() == [1, 2]


def test_a_margin_keeps_the_champion_and_repeating_is_no_new_look(tmp_path):
    folder = weak_champion(tmp_path)
    folder.set("promote", margin=5)
    assert [folder.run_stages()["status"] for _ in range(2)] == ["rejected"] * 2
    assert len(folder.registry.history().events) == 2
    folder.set("promote", margin=0)
    decision = folder.run_stages()
    assert (decision["promoted"], decision["look"]["number"]) == (True, 1)


def test_a_log_that_grew_is_compared_whole(tmp_path):
    folder = weak_champion(tmp_path)
    lifted(seed=1).to_csv(folder.log, mode="a", header=False, index=False)
    decision = folder.run_stages()
    assert decision["promoted"]
    assert "on the holdout." in decision["reason"]


@pytest.mark.parametrize("change", ["seed", "holdout", "rewritten"])
def test_no_comparison_is_made_on_people_the_champion_may_have_seen(tmp_path, change):
    folder = weak_champion(tmp_path)
    if change == "rewritten":
        lifted().sample(frac=1, random_state=0).to_csv(folder.log, index=False)
    else:
        folder.set("data", **{change: {"seed": 1, "holdout": 0.5}[change]})
    decision = folder.run_stages()
    assert (decision["status"], decision["champion"]) == ("unresolved", 1)
    assert "No fair comparison" in decision["reason"]
    assert "liftgate registry promote 2" in decision["reason"]


def test_ids_keep_a_rewritten_log_comparable(tmp_path):
    frame = lifted().assign(person=np.arange(20_000))
    folder = weak_champion(tmp_path, frame, id="person")
    frame[::-1].to_csv(folder.log, index=False)
    assert folder.run_stages()["promoted"]


def test_a_renamed_file_is_left_out_and_a_new_one_is_compared_on(tmp_path):
    folder = weak_champion(tmp_path, in_folder=True)
    shutil.move(folder.log, folder.log.with_name("renamed.csv"))
    assert folder.run_stages()["status"] == "unresolved"
    lifted(seed=1).to_csv(folder.log.with_name("new.csv"), index=False)
    decision = folder.run_stages()
    assert decision["promoted"]
    assert "files it never saw" in decision["reason"]


def test_a_champion_is_valued_with_a_feature_that_was_dropped_since(tmp_path):
    folder = Folder.make(tmp_path, lifted())
    folder.run_stages()
    folder.set("data", features=["x"])
    decision = folder.run_stages()
    assert decision["status"] == "rejected"
    assert decision["look"]["gain"]["value"] < 0


def test_a_champion_that_breaks_the_budget_needs_a_decision(tmp_path):
    folder = weak_champion(tmp_path)
    folder.set("policy", costs={"a": 0.1, "b": 0.1}, budget=0.02)
    decision = folder.run_stages()
    assert (decision["status"], decision["champion"]) == ("unresolved", 1)
    assert "above policy.budget" in decision["reason"]


@pytest.mark.parametrize(
    ("fault", "cause"), [("ratio", "sample_ratio"), ("text", "'10+'"), ("absent", "no file")]
)
def test_a_failure_replaces_every_report_and_leaves_the_champion(tmp_path, fault, cause):
    folder, frame = weak_champion(tmp_path), lifted()
    if fault == "absent":
        folder.log.unlink()
    elif fault == "ratio":
        frame[(frame.arm != "a") | (frame.index % 5 > 0)].to_csv(folder.log, index=False)
    else:
        frame.assign(x=frame.x.astype(str).mask(frame.index == 900, "10+")).to_csv(folder.log)
    with pytest.raises(LiftgateError, match=cause.replace("+", r"\+")) as raised:
        folder.run_stages()
    assert "10+" not in (folder.root / "reports/report.html").read_text()
    assert "snapshot" not in str(raised.value)
    decision = folder.report("decision")
    assert (decision["promoted"], decision["champion"], decision["retry"]) == (False, 1, False)
    assert not folder.report("validation")["passed"]
    assert not (folder.root / "reports" / "metrics.json").exists()
    assert "failed. Version 1 stays in use" in (folder.root / "reports/report.html").read_text()


def test_a_waiver_shows_in_the_version_and_the_report(tmp_path):
    frame = lifted()
    folder = Folder.make(tmp_path, frame[(frame.arm != "a") | (frame.index % 5 > 0)])
    folder.set("validate", waive=["sample_ratio"])
    folder.run_stages()
    assert folder.registry.version(1).record["waived"] == ["sample_ratio"]
    assert "were waived: sample_ratio" in (folder.root / "reports/report.html").read_text()


def test_a_fresh_export_under_a_new_name_is_no_new_evidence(tmp_path):
    folder = weak_champion(tmp_path, in_folder=True)
    folder.log.unlink()
    lifted().sort_values("x").to_csv(folder.log.with_name("february.csv"), index=False)
    assert folder.run_stages()["status"] == "unresolved"


def test_scoring_keeps_to_limits_set_after_the_champion_was_trained(tmp_path):
    folder, target = weak_champion(tmp_path), tmp_path / "scored.csv"
    folder.set("policy", max_share=0.2)
    assert "tighter limits" in score(folder.project, folder.log, target)
    assert (pd.read_csv(target).assigned_arm == "a").sum() == 4_000
    folder.set("policy", costs={"a": 1}, budget=0.1)
    with pytest.raises(LiftgateError, match="other costs"):
        score(folder.project, folder.log, target)


def test_scoring_never_overwrites_the_experiment(tmp_path):
    folder = weak_champion(tmp_path)
    with pytest.raises(LiftgateError, match="part of the experiment"):
        score(folder.project, tmp_path / "export" / "log.csv", folder.log)
