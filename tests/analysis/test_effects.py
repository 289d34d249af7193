"""Effects by group, against the known effects."""

import numpy as np
import pytest

import liftgate
from liftgate.evaluation.breakdown import effects_by_group
from tests.helpers import experiment_of, trial


def test_intervals_cover_the_true_effects_in_unequal_arms_and_clusters():
    covered = []
    for seed in range(12):
        frame = trial(2_000, seed, shares=(0.6, 0.2, 0.2))
        households = frame.loc[frame.index.repeat(3)].reset_index(names="household")
        shares = {"none": 0.6, "a": 0.2, "b": 0.2}
        experiment = experiment_of(households, ["z"], cluster="household", shares=shares)
        table = effects_by_group(experiment, "x").query("arm == 'a'")
        truth = 0.1 * table.group.astype(float)
        covered += list((table.low < truth) & (truth < table.high))
    assert len(covered) == 12 * 9
    assert 0.89 < np.mean(covered) < 1


def test_groups_of_every_kind():
    frame = trial()
    tier = np.select([frame.index < 5, frame.z > 0, frame.z < 0], ["rare", "high", "low"], None)
    frame = frame.assign(tier=tier, age=np.random.default_rng(0).normal(40, 9, len(frame)))
    result = liftgate.learn(experiment_of(frame), method="best_arm")
    by_tier = result.effects(by="tier").set_index(["arm", "group"]).loc["b"]
    assert by_tier.rows.sum() == len(frame)
    assert by_tier.effect[["high", "low"]].tolist() == pytest.approx([0.3, -0.3], abs=0.12)
    assert np.isnan(by_tier.effect["rare"])
    assert "tier is missing" in by_tier.index
    assert result.effects(by="age").group.nunique() == 4
    assert result.effects().effect.tolist() == pytest.approx([0, 0], abs=0.08)
    with pytest.raises(liftgate.LiftgateError, match="not known until"):
        result.effects(by="y")
    with pytest.raises(liftgate.LiftgateError, match="has no column"):
        result.effects(by="teir")


def test_long_codes_stay_groups_of_their_own():
    log = trial().assign(store=100_000_001 + np.arange(6000) % 4)
    log["y"] += (log.arm == "a") * (log.store - 100_000_001)
    found = effects_by_group(experiment_of(log), "store").query("arm == 'a'")
    assert list(found.group) == [str(100_000_001 + place) for place in range(4)]
    assert list(found.effect) == pytest.approx(range(4), abs=0.25)
