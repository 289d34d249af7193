"""Rows that stay on disk are evidence, as they would be in memory."""

import numpy as np
import pandas as pd
import pytest
from distributed import Client, get_task_stream

import liftgate
from liftgate import cluster
from liftgate.experiment import read_experiment
from liftgate.promotion.learning import decide, recipe_from
from liftgate.validation import validate
from tests.experiment.helpers import use_small_chunks, use_small_memory

ROWS = 80_000
CHEAP = {"method": "two_model", "base": "linear"}
ROLES = {"treatment": "arm", "control": "none", "outcome": "y", "features": ["x", "z"]}


def campaign(effect=0.0, spread=0.0):
    random = np.random.default_rng(0)
    x, z, noise = random.normal(size=(3, ROWS))
    treated = random.random(ROWS) < 0.5
    y = z + treated * (effect + spread * x) + noise
    return pd.DataFrame({"x": x, "z": z, "arm": np.where(treated, "offer", "none"), "y": y})


@pytest.fixture
def spill(tmp_path, monkeypatch):
    use_small_chunks(monkeypatch, 10_000)
    use_small_memory(monkeypatch, cells_per_shard=10_000, most_bytes=2e6)

    def read(frame, **data):
        frame.to_parquet(tmp_path / "log.parquet")
        settings = liftgate.Experiment.from_frame(frame[::100], **ROLES | data).settings
        spilled = read_experiment(tmp_path / "log.parquet", settings, overflow=tmp_path / "rest")
        assert spilled.rows < len(frame) / 8
        return spilled

    return read


def run(experiment, **options):
    return decide(experiment, recipe_from(experiment.settings, CHEAP, None), None, **options)


@pytest.mark.parametrize("order", [None, "arm", "y"])
@pytest.mark.parametrize("data", [{}, {"holdout": 0.3}])
def test_the_gain_is_that_of_a_brute_force_sum_over_all_rows(spill, order, data):
    frame = campaign(effect=1.0)
    result = run(spill(frame.sort_values(order) if order else frame, **data))
    gain, judged = result.gain_over_control, result.metrics["judged_rows"]
    assert judged == pytest.approx(ROWS * data.get("holdout", 1), rel=0.02)
    assert gain.standard_error == pytest.approx(2 / np.sqrt(judged), rel=0.08)
    left = (frame.y - frame.z).groupby(frame.arm).mean()
    allowed = 3 * gain.standard_error if data else gain.standard_error
    assert gain.value == pytest.approx(left["offer"] - left["none"], abs=allowed)
    assert result.finding.look["gain"]["value"] == pytest.approx(gain.value)


def test_a_gain_too_faint_for_the_sample_is_promoted(spill):
    spilled = spill(campaign(effect=0.035))
    assert run(spilled).promoted
    assert run(spilled).gain_over_control.standard_error < 0.035 / 4
    assert run(spilled.among(slice(None))).gain_over_control.standard_error > 0.035 / 2


def test_targeting_is_judged_on_disk_against_the_truth(spill):
    result = run(spill(campaign(spread=0.5)))
    gain = result.gain_over_best_arm
    assert gain.standard_error < 0.01
    assert gain.value == pytest.approx(0.5 / np.sqrt(2 * np.pi), abs=3 * gain.standard_error)


def test_a_moved_feature_is_seen_in_shards_of_one_arm(spill):
    frame = campaign()
    frame["z"] -= 0.05 * (frame.arm == "offer")
    result = run(spill(frame.sort_values("arm")))
    assert result.finding.look["failed"] == ["adjustment"]


def test_clusters_span_shards_so_the_sample_judges(spill):
    frame = campaign(effect=1.0).sort_values("arm").assign(home=np.arange(ROWS) // 2)
    frame["home"] = frame.home.astype(str) + frame.arm
    spilled = spill(frame, cluster="home")
    assert run(spilled).metrics["judged_rows"] <= spilled.rows


@pytest.mark.parametrize(("lost", "passes"), [(0.0, True), (0.035, False)])
def test_the_sample_ratio_counts_the_rows_on_disk(spill, lost, passes):
    frame = campaign()
    spilled = spill(frame[(frame.arm == "none") | (frame.index >= lost * ROWS)])
    assert validate(spilled).passed == passes


@pytest.mark.slow
def test_workers_judge_the_shards_as_this_process_does(spill):
    spilled = spill(campaign(spread=0.5))
    with (
        cluster.local_cluster(n_workers=2) as started,
        Client(started) as client,
        get_task_stream(client) as stream,
    ):
        result = run(spilled, workers=cluster.DaskWorkers(client))
    assert len(stream.data) >= 2 * len(spilled.rest)
    assert result.finding == run(spilled).finding
