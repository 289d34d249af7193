import numpy as np
import pytest

from liftgate.core.errors import SettingsError
from liftgate.decision import PolicySettings
from liftgate.evaluation.comparison import CompareSettings, compare
from liftgate.learners.settings import TrainSettings
from tests.helpers import experiment_of, trial

LINEAR = TrainSettings(method="two_model", base="linear")


def points_of(frame, **keys):
    settings = CompareSettings.parse({"methods": ["two_model"], "folds": 5, **keys})
    buckets = settings.buckets(experiment_of(frame, holdout=0.3).settings, len(frame))
    training, holdout = experiment_of(frame, buckets=buckets).split()
    return compare(training, settings.contenders(LINEAR), PolicySettings()), holdout


def test_learning_curves_rise_to_the_true_gain():
    frame = trial(30_000)
    frame["y"] += 10
    points, _ = points_of(frame, sizes=[60, 0.1])
    small, middle, full = (point for point in points if point.label == "two_model")
    best = (0.1 * frame.x).clip(lower=0).clip(lower=0.2 * frame.z).mean()
    assert [small.train_rows, middle.train_rows] == pytest.approx([60, 1_680], rel=0.2)
    assert full.train_rows == pytest.approx(30_000 * 0.7 * 0.8, rel=0.02)
    assert small.gain.value < full.gain.low < best < full.gain.high
    assert full.lift_percent.value == pytest.approx(10 * full.gain.value, rel=0.01)
    assert points[-1].label == "best_arm"
    assert points[-1].gain.low < 0.01


def test_the_holdout_is_the_pipelines_and_is_never_used():
    frame = trial()
    points, holdout = points_of(frame, sizes=[1])
    held_out = holdout.to_frame().index
    assert held_out.equals(experiment_of(frame).split()[1].to_frame().index)
    frame.loc[held_out, "y"] = 1_000.0
    assert points_of(frame, sizes=[1])[0] == points


def test_a_size_too_small_to_train_on_says_so():
    points, _ = points_of(trial(), sizes=[2])
    assert points[0].gain is None
    assert "Not estimable" in points[0].not_estimable


def test_a_paired_lead_shows_where_the_gains_intervals_overlap():
    frame = trial(30_000, shares=(0.5, 0.5))
    # The arm helps all but a ninth of the people, so the two policies differ on those alone.
    effect = np.where(frame.x == -4, -1.0, 1.0)
    frame["y"] = effect * (frame.arm == "a") + np.random.default_rng(0).normal(0, 4, len(frame))
    points, _ = points_of(frame, methods=["policy_tree"], sizes=[1])
    first, _, second = sorted(points, key=lambda point: (point.rank, point.label))
    assert (first.label, first.rank, first.lead, second.rank) == ("policy_tree", 1, None, 3)
    assert first.gain.low < second.gain.high
    assert second.lead.value == pytest.approx(first.gain.value - second.gain.value)
    assert second.lead.standard_error < first.gain.standard_error
    assert 0 < second.lead.low < 1 / 9 < second.lead.high


def test_the_projects_own_settings_are_always_compared():
    auto, trees = TrainSettings(method="auto"), {"method": "two_model", "base": "tree"}
    assert CompareSettings().contenders(auto)["auto"] == auto
    assert CompareSettings(methods=[trees]).contenders(LINEAR)["train"] == LINEAR
    assert list(CompareSettings(methods=["two_model"]).contenders(LINEAR)) == [
        "two_model",
        "best_arm",
    ]


def test_a_method_listed_twice_needs_names():
    twice = ["two_model", {"method": "two_model", "base": "tree"}]
    with pytest.raises(SettingsError, match="twice"):
        CompareSettings(methods=twice).contenders(LINEAR)
    twice[1]["name"] = "trees"
    assert CompareSettings(methods=twice).contenders(LINEAR)["trees"].base == "tree"
