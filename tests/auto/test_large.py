"""`auto` past its budgets, which are made small here."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from distributed import Client, get_task_stream

import liftgate
from liftgate.core import cluster
from liftgate.estimation.effects import AverageEffects
from liftgate.experiment import read_experiment
from liftgate.learners.auto import budgets
from liftgate.learners.auto.sampling import draw_sample
from tests.auto.helpers import bell_curves, experiment_of, fit, two_arms
from tests.experiment.helpers import use_small_chunks, use_small_memory

FEATURES = ["x0", "x1", "x2", "x3"]
NEW = bell_curves(np.random.default_rng(9), 4_000)
# Too faint for a sample of 2,000 people, and clear in 60,000.
FAINT = {
    "smooth": lambda x: 0.06 * x["x0"] + 0.06 * x["x1"] * x["x2"],
    "rules": lambda x: 0.2 * ((x["x0"].abs() < 0.67) == (x["x1"].abs() < 0.67)) - 0.1,
}


@pytest.fixture
def small_budgets(monkeypatch):
    for name, size in {
        "SAMPLED_GROUPS": 2_000,
        "BLOCK_CELLS": 20_000,
        "QUANTILE_GROUPS": 1_500,
        "SMOOTH_GRAM_ROWS": 1_500,
        "RULE_GRAM_ROWS": 1_500,
    }.items():
        monkeypatch.setattr(budgets, name, size)


def faint(kind, rows=60_000):
    random = np.random.default_rng(0)
    frame = bell_curves(random, rows)
    frame = two_arms(random, frame, FAINT[kind](frame))
    return frame.assign(y=frame["y"] + frame["x3"])


def share_of_best_gain(policy, effect):
    return (effect * (2 * (policy.assign(NEW) == "treated") - 1)).sum() / effect.abs().sum()


@pytest.mark.parametrize("kind", FAINT)
def test_rows_outside_the_sample_teach_as_much_as_those_in_it(kind, request):
    experiment = experiment_of(faint(kind), FEATURES)
    whole = liftgate.fit(experiment)
    request.getfixturevalue("small_budgets")
    assert len(draw_sample(experiment)[0].cells) < 2_300
    sampled = liftgate.fit(experiment)
    gains = [share_of_best_gain(policy, FAINT[kind](NEW)) for policy in (whole, sampled)]
    assert gains[1] > max(gains[0] - 0.06, 0.8)
    means = [policy.score(NEW)["treated"].mean() for policy in (whole, sampled)]
    assert means[1] == pytest.approx(means[0], abs=0.01)


def test_trees_and_segments_learn_from_the_sample(monkeypatch):
    monkeypatch.setattr(budgets, "SAMPLED_GROUPS", 8_000)
    random = np.random.default_rng(0)
    frame = bell_curves(random, 16_000).assign(
        **{c: random.integers(4, size=16_000) for c in "abc"}
    )
    deep = np.where(frame["x0"] > 0, frame["x1"] > 0, (frame["x2"] > 0) == (frame["x3"] > 0))
    effect = 2 * deep - 1 + random.normal(0, 0.7, (4, 4, 4))[frame["a"], frame["b"], frame["c"]]
    policy = fit(two_arms(random, frame, effect), list(frame))
    assert min(policy.details["members"][name] for name in ("trees", "segments")) > 0
    assert np.corrcoef(policy.score(frame)["treated"], effect)[0, 1] > 0.88


def test_a_crowd_among_lone_people_is_always_sampled(small_budgets):
    random = np.random.default_rng(0)
    frame = bell_curves(random, 20_000)
    frame[:8_000] = 1.0
    sample, expansion = draw_sample(experiment_of(two_arms(random, frame, 0), FEATURES))
    cells = sample.cells
    assert cells.count[(cells.features == 1).all(axis=1)].sum() == 8_000
    assert cells.count @ expansion == pytest.approx(20_000, rel=0.05)


@pytest.mark.parametrize(("rows_each", "wanted"), [(40, 2_000), (5, 4_000), (1, 8_000)])
def test_the_sample_grows_with_very_many_rows(small_budgets, monkeypatch, rows_each, wanted):
    monkeypatch.setattr(budgets, "ROWS_PER_SAMPLED_GROUP", rows_each)
    random = np.random.default_rng(0)
    whole = experiment_of(two_arms(random, bell_curves(random, 20_000), 0), FEATURES)
    assert draw_sample(whole)[0].rows == pytest.approx(wanted, rel=0.06)


@pytest.fixture
def on_disk(tmp_path, monkeypatch):
    """Sorted by arm, so that most chunks hold only one."""
    use_small_chunks(monkeypatch, 10_000)
    use_small_memory(monkeypatch, cells=8_000)
    frame = faint("smooth").sort_values("arm")
    frame["y"] += 0.02 * (frame["arm"] == "treated")
    frame.to_parquet(tmp_path / "log.parquet")
    whole = experiment_of(frame, FEATURES)
    spilled = read_experiment(tmp_path / "log.parquet", whole.settings, overflow=tmp_path / "rest")
    assert spilled.sample().rows < whole.rows / 5
    return whole, spilled


def test_rows_on_disk_count_in_the_effects_and_in_their_average(on_disk):
    whole, spilled = on_disk
    policy = liftgate.fit(spilled)
    assert share_of_best_gain(policy, FAINT["smooth"](NEW) + 0.02) > 0.8
    adjusted = replace(whole.cells, mean=whole.cells.mean - whole.cells.features[:, 3])
    average = AverageEffects(replace(whole, cells=adjusted)).values[1]
    assert policy.score(NEW)["treated"].mean() == pytest.approx(average, abs=0.005)


@pytest.mark.slow
def test_workers_read_the_partitions_and_give_the_scores_of_a_local_run(on_disk):
    _, spilled = on_disk
    with (
        cluster.local_cluster(n_workers=2) as started,
        Client(started) as client,
        get_task_stream(client) as stream,
    ):
        policy = liftgate.fit(spilled, workers=cluster.DaskWorkers(client))
    assert len(stream.data) >= len(spilled.partitions) > 2
    local = liftgate.fit(spilled)
    pd.testing.assert_frame_equal(policy.score(NEW), local.score(NEW), check_exact=True)
