"""`auto` on a real scheduler with two workers on loopback."""

import numpy as np
import pandas as pd
import pytest
from distributed import Client, get_task_stream

import liftgate
from liftgate import cluster
from liftgate.learners.auto import boosting

ROWS = 6_000


@pytest.fixture(scope="module")
def two_workers():
    with cluster.local_cluster(n_workers=2, memory_limit="2GB") as started:
        yield started


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    x, treated = random.normal(size=ROWS), random.random(ROWS) < 0.5
    shop = random.choice(list("abcd"), ROWS)
    effect = np.where((np.abs(x) < 0.7) & np.isin(shop, ["b", "d"]), 2.0, -0.5)
    y = (treated - 0.5) * effect + random.normal(size=ROWS)
    return pd.DataFrame(
        {"x": x, "shop": shop, "arm": treated.astype(int), "y": y, "effect": effect}
    )


def train(frame, **keys):
    experiment = liftgate.Experiment.from_frame(
        frame, treatment="arm", control="0", outcome="y", features=["x", "shop"]
    )
    return liftgate.fit(experiment, method="auto", **keys)


def train_on(client, frame):
    """The policy, and the workers that took part in LightGBM's own distributed training."""
    with get_task_stream(client) as stream:
        policy = train(frame, workers=cluster.DaskWorkers(client))
    spread = {task["worker"] for task in stream.data if "_train_part" in str(task["key"])}
    return policy, len(stream.data), spread


def test_small_data_gives_the_scores_of_a_local_run(two_workers, frame):
    with Client(two_workers.scheduler_address) as client:
        policy, tasks, spread = train_on(client, frame)
    assert tasks >= 10
    assert not spread
    pd.testing.assert_frame_equal(policy.score(frame), train(frame).score(frame), check_exact=True)


def test_data_too_large_for_one_worker_is_spread_over_both(two_workers, frame, monkeypatch):
    monkeypatch.setattr(boosting, "_USABLE_MEMORY", 1e-6)
    # As with huge data: two folds.
    monkeypatch.setattr(boosting, "MANY_GROUPS", 0)
    monkeypatch.setattr(boosting, "HUGE_GROUPS", 0)
    with Client(two_workers.scheduler_address) as client:
        policy, _, spread = train_on(client, frame)
    assert len(spread) == 2
    assert policy.details["members"]["trees"] > 0.5
    assert np.abs(policy.score(frame)["1"] - frame["effect"]).mean() < 0.2


def test_a_cluster_we_started_never_opens_lightgbms_ports(two_workers, frame, monkeypatch):
    monkeypatch.setattr(boosting, "_USABLE_MEMORY", 1e-6)
    with Client(two_workers) as client:
        policy, _, spread = train_on(client, frame)
    assert not spread
    pd.testing.assert_frame_equal(policy.score(frame), train(frame).score(frame), check_exact=True)
