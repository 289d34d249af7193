"""Which version scores, and whom the contact rules leave alone, through the commands."""

import pandas as pd
import pytest

from tests.helpers import trial
from tests.pipeline.projects import Folder, command

pytestmark = pytest.mark.slow

PEOPLE = trial(2000, seed=1)[["x", "z"]].assign(id=range(5000, 7000))


def scored(folder, *options, **columns):
    PEOPLE.assign(**columns).to_csv(folder.root / "people.csv", index=False)
    summary = command(folder.root, "score", "people.csv", "-o", "scored.csv", *options)
    assert isinstance(summary, str), summary
    return summary, pd.read_csv(folder.root / "scored.csv")


@pytest.fixture
def folder(tmp_path):
    """Its one version is good, but could not prove the margin."""
    log = trial().assign(id=range(6000), sent="2024-03-04")
    folder = Folder.make(tmp_path, log, id="id", time="sent")
    folder.set("train", base="linear")
    folder.set("promote", margin=100)
    assert not folder.run_stages()["promoted"]
    return folder


def test_auto_goes_on_without_a_champion_but_not_by_a_version_that_was_removed(folder):
    summary, sent = scored(folder, "--explore", "auto")
    assert "goes on with the experiment" in summary
    assert set(sent.policy_version) == {1}
    assert sent.propensity_none.min() == pytest.approx(0.05)
    assert (sent.assigned_arm != "none").mean() > 0.3
    assert "--explore auto" in str(command(folder.root, "score", "people.csv", "-o", "x.csv"))

    command(folder.root, "registry", "promote", 1, "--share", 0.25, "--reason", "Try it.")
    summary, sent = scored(folder)
    assert "version 1 for 25% of ids and control for the rest" in summary
    assert (sent.policy_version == 1).mean() == pytest.approx(0.25, abs=0.04)
    for version in (0, 1):
        person = sent[sent.policy_version == version].sort_values("uplift_a").iloc[-1]
        why = command(folder.root, "explain", "people.csv", "--id", person.id)
        assert f"Gets {person.assigned_arm!r}" in why

    folder.registry.roll_back("It looks wrong.")
    summary, sent = scored(folder, "--explore", "auto")
    assert "control for all" in summary
    assert sent.propensity_none.min() > 0.95


def test_the_cooldown_counts_the_log_and_the_lists_that_were_sent(folder):
    folder.registry.promote_by_hand(1, "It will do.")
    folder.set("policy", cooldown="2w")
    scored(folder, "--trial", sent="2024-03-10")
    summary, first = scored(folder, "--explore", "auto", sent="2024-03-11")
    in_the_log = PEOPLE.id.isin(trial().query("arm != 'none'").index)
    assert (first.propensity_none == 1).equals(in_the_log)
    assert f"policy.cooldown {in_the_log.sum():,}" in summary

    contacted = first.assigned_arm != "none"
    second = scored(folder, "--explore", "auto", "--trial", sent="2024-03-18")[1]
    assert (second.propensity_none == 1).equals(contacted)
    why = command(folder.root, "explain", "people.csv", "--row", contacted.idxmax() + 1)
    assert "policy.cooldown" in why
    assert (scored(folder, "--explore", "auto", sent="2024-03-25")[1].propensity_none < 1).all()
