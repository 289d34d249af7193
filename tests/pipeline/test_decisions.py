"""What the gate decides as data, settings and the registry change."""

import numpy as np
import pandas as pd
import pytest

import liftgate
from liftgate.core.errors import LiftgateError
from liftgate.jobs.plan import plan
from liftgate.stages.running import STAGES, run_stage
from tests.helpers import experiment_of, trial
from tests.pipeline.projects import Folder

pytestmark = pytest.mark.slow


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
    assert (decision["promoted"], decision["look"]["test"]) == (True, "replace")


def outdated_champion(tmp_path, **keys):
    """Version 1 is personalised. Returns it with rows of new people, whom it serves badly."""
    folder = Folder.make(tmp_path, unique(6_000), features=["x", "z", "income"], **keys)
    folder.set("train", base="linear")
    assert folder.run_stages()["promoted"]
    return folder, unique(20_000, seed=1).assign(x=lambda frame: -frame.x)


def unique(rows, seed=0):
    income = np.random.default_rng([seed, 1]).normal(size=rows).round(5)
    return lifted(rows, seed).assign(income=income)


@pytest.mark.parametrize("change", ["grown", "overwritten", "folder"])
def test_new_rows_are_compared_on_however_they_arrive(tmp_path, change):
    folder, later = outdated_champion(tmp_path)
    if change == "folder":
        later.to_parquet(folder.log.with_name("later.parquet"))
        folder.set("data", path="data/raw")
    else:
        grows = change == "grown"
        later.to_csv(folder.log, mode="a" if grows else "w", header=not grows, index=False)
    decision = folder.run_stages()
    assert (decision["promoted"], decision["look"]["rival"]) == (True, "version 1")


@pytest.mark.parametrize("change", ["renamed", "sorted", "parquet"])
def test_the_same_rows_in_another_form_are_no_new_evidence(tmp_path, change):
    folder, _ = outdated_champion(tmp_path, in_folder=True)
    frame = pd.read_csv(folder.log)
    folder.log.unlink()
    if change == "parquet":
        frame.to_parquet(folder.log.with_suffix(".parquet"))
    else:
        frame = frame.sort_values("x") if change == "sorted" else frame
        frame.to_csv(folder.log.with_name("february.csv"), index=False)
    assert folder.run_stages()["status"] == "unchanged"
    assert folder.registry.numbers() == [1]
    folder.set("train", base="lightgbm")
    decision = folder.run_stages()
    assert (decision["status"], decision["champion"]) == ("unresolved", 1)
    assert "flatters it" in decision["reason"]
    assert "liftgate registry promote 2" in decision["reason"]


@pytest.mark.parametrize("holdout", [None, 0.3])
def test_learn_decides_as_the_stages_do(tmp_path, holdout):
    folder = Folder.make(tmp_path, lifted(3_000), method="auto")
    folder.set("data", holdout=holdout)
    result, batch = None, lifted(200, seed=9)
    for week in range(1, 4):
        decision = folder.run_stages()
        log = experiment_of(pd.read_csv(folder.log), holdout=holdout)
        result = liftgate.learn(log, after=result)
        assert (result.status, result.reason) == (decision["status"], decision["reason"])
        assert result.metrics["gain_over_control"] == folder.report("metrics")["gain_over_control"]
        stored = folder.registry.version(decision["candidate"]).load_policy()
        assert result.policy.score(batch).equals(liftgate.Policy(stored).score(batch))
        lifted(3_000, week).to_csv(folder.log, mode="a", header=False, index=False)


def test_the_gate_is_put_again_if_the_registry_changed_since_evaluating(tmp_path):
    folder = weak_champion(tmp_path)
    for stage in STAGES[:-1]:
        run_stage(folder.project, stage)
    folder.registry.roll_back()
    run_stage(folder.project, "promote")
    assert folder.report("decision")["look"]["rival"] == "control for all"


def test_plan_counts_the_evidence_so_far(tmp_path):
    folder = Folder.make(tmp_path, lifted(3_000), method="best_arm")
    folder.set("promote", margin=0.18)
    first = plan(folder.project, 0.25)
    assert folder.run_stages()["status"] == "rejected"
    later = plan(folder.project, 0.25)
    assert later.people_if_first == first.people < later.people
    with pytest.raises(LiftgateError, match=r"promote\.margin"):
        plan(folder.project, 0.1)


def test_a_champion_is_valued_with_a_feature_that_was_dropped_since(tmp_path):
    folder = Folder.make(tmp_path, lifted())
    folder.run_stages()
    folder.set("data", features=["x"])
    decision = folder.run_stages()
    assert decision["status"] == "rejected"
    assert decision["look"]["gain"]["value"] < 0


def test_a_champion_is_compared_as_it_is_used_under_todays_budget(tmp_path):
    folder = weak_champion(tmp_path)
    folder.set("policy", costs={"a": 0.1, "b": 0.1}, budget=0.02)
    decision = folder.run_stages()
    # A fifth of the people: the best of them gain 0.55, and a random fifth 0.2.
    assert decision["promoted"]
    assert decision["look"]["gain"]["value"] == pytest.approx(0.07, abs=0.025)


@pytest.mark.parametrize(
    ("fault", "cause"), [("ratio", "sample_ratio"), ("text", "row 901"), ("absent", "no file")]
)
def test_a_failure_replaces_every_report_and_leaves_the_champion(tmp_path, fault, cause):
    folder, frame = weak_champion(tmp_path), lifted()
    if fault == "absent":
        folder.log.unlink()
    elif fault == "ratio":
        frame[(frame.arm != "a") | (frame.index % 5 > 0)].to_csv(folder.log, index=False)
    else:
        frame.assign(x=frame.x.astype(str).mask(frame.index == 900, "10+")).to_csv(folder.log)
    with pytest.raises(LiftgateError, match=cause) as raised:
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
