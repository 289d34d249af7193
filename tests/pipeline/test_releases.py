"""Withdrawals, approvals and rollouts in a project, as scoring and the history show them."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest

from liftgate.jobs.rebuild import rebuild
from liftgate.jobs.withdraw import withdraw_if_harmful
from liftgate.project.archive import Archive
from liftgate.project.config import load_config
from tests.pipeline.projects import Folder, command

pytestmark = pytest.mark.slow


def week(number, effect, rows=2_000):
    random = np.random.default_rng(number)
    treated, x, z = random.random(rows) < 0.5, *random.integers(3, size=(2, rows))
    return pd.DataFrame(
        {
            "person": number * rows + np.arange(rows),
            "x": x,
            "z": z,
            "arm": np.where(treated, "a", "none"),
            "y": (effect * treated + random.normal(size=rows)).round(3),
            "left": 1 * (random.random(rows) < 0.02 + 0.08 * treated),
        }
    )


@pytest.fixture
def folder(tmp_path):
    folder = Folder.make(tmp_path, week(0, 0.4), method="best_arm", id="person")
    assert folder.run_stages()["promoted"]
    return folder


def run_with(folder, rows):
    rows.to_csv(folder.log, mode="a", header=False, index=False)
    return folder.run_stages()


def scored(folder):
    week(99, 0)[["person", "x", "z"]].to_csv(folder.root / "people.csv", index=False)
    command(folder.root, "score", "people.csv", "--output", "scored.csv")
    return pd.read_csv(folder.root / "scored.csv")


def test_a_champion_that_turns_harmful_goes_and_later_runs_use_the_waves_since(folder, monkeypatch):
    assert run_with(folder, week(1, 0.4))["champion"] == 2
    decision = run_with(folder, week(2, -0.4))
    assert (decision["status"], decision["champion"]) == ("withdrawn", None)
    assert not decision["promoted"]
    assert "Version 2 is withdrawn, because it loses" in decision["reason"]
    assert decision["look"]["gain"]["value"] == pytest.approx(-0.4, abs=0.15)
    assert set(scored(folder).assigned_arm) == {"none"}
    assert folder.run_stages()["status"] == "rejected"
    assert run_with(folder, week(3, -0.4))["status"] == "rejected"
    assert folder.report("metrics")["judged_rows"] == 4_000
    actions = [event.action for event in folder.registry.history().events]
    assert actions == ["promoted", "promoted", "withdrawn", "rejected", "rejected"]
    # Only DVC keeps a version's input, and it is still the snapshot.
    monkeypatch.setattr(Archive, "input_of", lambda *_: nullcontext(folder.project.snapshot))
    rebuild(folder.project, folder.registry.version(4), folder.root / "rebuilt")


def test_a_new_guardrail_withdraws_the_champion_and_one_that_keeps_it_takes_over(folder):
    folder.set("policy", guardrails={"left": {"max_increase": 0.02}})
    decision = folder.run_stages()
    assert (decision["status"], decision["champion"]) == ("withdrawn", 2)
    assert decision["promoted"]
    assert "breaks the guardrail on 'left'" in decision["reason"]
    comparison = decision["look"]["comparison"]
    kept = [comparison[side]["guardrails"][0]["passed"] for side in ("champion", "candidate")]
    assert kept == [False, True]
    assert comparison["moves"]["a"]["none"] == pytest.approx(
        comparison["candidate"]["assigned"]["none"]
    )
    assert folder.run_stages()["status"] == "unchanged"


def test_monitored_batches_add_up_to_a_withdrawal_and_each_counts_once(folder):
    def monitored(number, name):
        rows, path = week(number, 0), folder.root / name
        treated = rows.arm == "a"
        # Each loses by three standard errors, which is not enough alone.
        rows["y"] -= rows.y.groupby(treated).transform("mean") + 0.13 * treated
        rows.to_csv(path, index=False)
        return withdraw_if_harmful(folder.project, load_config(folder.project.params), path)

    assert [monitored(1, "first.csv"), monitored(1, "copy.csv")] == [None, None]
    assert monitored(2, "second.csv").champion == 1
    assert (folder.report("decision")["status"], folder.registry.history().champion) == (
        "withdrawn",
        None,
    )
    assert not folder.run_stages()["promoted"]
    assert not run_with(folder, week(3, 0, rows=500).assign(person=lambda rows: -1 - rows.index))[
        "promoted"
    ]


@pytest.mark.parametrize("is_rollout", [False, True])
def test_rows_that_hid_the_harm_of_a_monitored_batch_launch_no_successor(tmp_path, is_rollout):
    def harmless(number, rows=2_000):
        return week(number, 0.4, rows).assign(left=lambda rows: 1 * (rows.index % 50 == 0))

    folder = Folder.make(tmp_path, harmless(0), method="best_arm", id="person")
    folder.set("policy", guardrails={"left": {"max_increase": 0.03}})
    assert folder.run_stages()["promoted"]
    if is_rollout:
        command(folder.root, "registry", "rollback")
        command(folder.root, "registry", "promote", 1, "--share", 0.5)
    week(9, 0.4, rows=8_000).to_csv(path := folder.root / "batch.csv", index=False)
    event = withdraw_if_harmful(folder.project, load_config(folder.project.params), path)
    assert "breaks the guardrail on 'left'" in event.reason
    # A few late rows give another policy, before the batch is in the log.
    late = harmless(1, rows=100).assign(person=lambda rows: -1 - rows.index)
    assert not run_with(folder, late)["promoted"]
    assert run_with(folder, harmless(2, rows=4_000))["promoted"]


def test_batches_from_before_a_guardrail_was_tightened_withdraw_nothing(folder):
    def monitored(number, limit):
        folder.set("policy", guardrails={"left": {"max_increase": limit}})
        week(number, 0.4, rows=20_000).to_csv(path := folder.root / f"{number}.csv", index=False)
        return withdraw_if_harmful(folder.project, load_config(folder.project.params), path)

    folder.set("policy", guardrails={"left": {"max_increase": 0.2}})
    assert folder.run_stages()["champion"] == 2
    # At the lower limit it treats fewer people, and so keeps that too.
    assert [monitored(1, 0.2), monitored(2, 0.03)] == [None, None]


def test_a_version_waits_for_approval_and_then_goes_to_a_share_first(folder):
    folder.set("promote", approval="manual")
    folder.set("policy", max_share=0.5)
    decision = run_with(folder, week(1, 0.4))
    assert (decision["status"], decision["champion"]) == ("awaiting approval", 1)
    assert "They would get none 50%, a 50%" in decision["reason"]
    assert set(scored(folder).policy_version) == {1}
    assert "10% of ids" in command(folder.root, "registry", "promote", 2, "--share", 0.1)
    assert (scored(folder).policy_version == 2).mean() == pytest.approx(0.1, abs=0.03)
    command(folder.root, "registry", "promote", 2)
    assert set(scored(folder).policy_version) == {2}
    # A withdrawal never waits.
    assert run_with(folder, week(2, -0.8))["status"] == "withdrawn"


def test_a_rollout_that_harms_is_withdrawn_too(folder):
    run_with(folder, week(1, 0.4))
    command(folder.root, "registry", "rollback")
    command(folder.root, "registry", "promote", 2, "--share", 0.2)
    assert run_with(folder, week(2, 0.4))["status"] == "awaiting approval"
    assert run_with(folder, week(3, -0.4))["status"] == "withdrawn"
    assert folder.registry.history().in_use == []
