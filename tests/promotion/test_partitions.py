"""Partitions beyond the sample are evidence, as they would be in memory."""

import numpy as np
import pandas as pd
import pytest
from distributed import Client, get_task_stream

from liftgate.core import cluster
from liftgate.core.workers import THIS_PROCESS
from liftgate.experiment import CompressedLog, read_experiment
from liftgate.promotion.learning import learn_validated, recipe_from
from tests.experiment.helpers import use_small_memory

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
    use_small_memory(monkeypatch, cells=9_000)

    def read(frame, keys=None, **data):
        frame.to_parquet(tmp_path / "log.parquet")
        settings = CompressedLog.from_frame(frame[::100], **ROLES | data).settings
        options = {
            "extra_columns": recipe_from(None, keys or {}, None).extra_columns,
            "overflow": tmp_path / "rest",
        }
        spilled = read_experiment(tmp_path / "log.parquet", settings, **options)
        assert spilled.sample().rows < len(frame) / 4
        return spilled

    return read


def run(experiment, workers=THIS_PROCESS, **keys):
    recipe = recipe_from(experiment.settings, CHEAP | keys, None)
    return learn_validated(experiment, recipe, None, workers=workers)


def in_memory(frame, data=None, **keys):
    extra_columns = recipe_from(None, keys, None).extra_columns
    return run(
        CompressedLog.from_frame(frame, extra_columns=extra_columns, **ROLES | (data or {})),
        **keys,
    )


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
    assert run(spilled.sample()).gain_over_control.standard_error > 0.035 / 3


def test_targeting_is_judged_on_disk_against_the_truth(spill):
    result = run(spill(campaign(spread=0.5)))
    gain = result.gain_over_best_arm
    assert gain.standard_error < 0.01
    assert gain.value == pytest.approx(0.5 / np.sqrt(2 * np.pi), abs=3 * gain.standard_error)


def test_limits_and_guardrails_hold_on_the_list_however_it_is_sorted(spill):
    frame = campaign(effect=0.3, spread=0.5).sort_values("x")
    # No policy can beat this one within the limit.
    frame["today"] = np.where(frame.x > frame.x.quantile(0.8), "offer", "none")
    frame["left"] = np.random.default_rng(1).random(ROWS) < 0.1
    guardrails = {"left": {"max_increase": 0.008}}
    keys = {"max_share": 0.2, "incumbent": {"column": "today"}, "guardrails": guardrails}
    found, wanted = run(spill(frame, keys), **keys), in_memory(frame, **keys)
    assert not found.promoted
    assert found.guardrails[0].passed
    for name in ("gain_over_control", "gain_over_control_ipw", "gain_over_incumbent"):
        assert found.metrics[name]["value"] == pytest.approx(
            wanted.metrics[name]["value"], abs=0.01
        )
        assert found.metrics[name]["standard_error"] < 0.007


def test_a_gain_that_has_fallen_is_seen_on_disk(spill):
    frame = campaign().assign(wave=np.arange(ROWS) * 4 // ROWS)
    frame["y"] += (frame.arm == "offer") * np.where(frame.wave < 3, 0.1, -0.04)
    result = run(spill(frame, strata="wave"), method="best_arm")
    assert (result.promoted, result.finding.look["since"]) == (False, "wave 3")


def test_an_overwhelming_row_on_disk_is_left_out(spill):
    frame = campaign(effect=1.0)
    frame.loc[frame.index[frame.arm == "offer"][0], "y"] = 1e7
    spilled = spill(frame)
    assert run(spilled).gain_over_control.value == pytest.approx(1, abs=0.03)


def test_a_row_that_overwhelms_only_its_partition_counts(spill):
    frame = campaign(effect=1.0)
    frame.loc[frame.index[frame.arm == "offer"][0], "y"] = 500
    assert run(spill(frame), method="best_arm").metrics["judged_rows"] == ROWS


def test_all_clusters_are_judged(spill):
    frame = campaign(effect=1.0).sort_values("arm").assign(home=np.arange(ROWS) // 2)
    frame["home"] = frame.home.astype(str) + frame.arm
    spilled = spill(frame, cluster="home")
    assert run(spilled).metrics["judged_rows"] == ROWS


@pytest.mark.slow
def test_workers_judge_the_shards_as_this_process_does(spill):
    spilled = spill(campaign(spread=0.5))
    with (
        cluster.local_cluster(n_workers=2) as started,
        Client(started) as client,
        get_task_stream(client) as stream,
    ):
        result = run(spilled, workers=cluster.DaskWorkers(client))
    assert len(stream.data) >= 2 * len(spilled.partitions)
    assert result.finding == run(spilled).finding
