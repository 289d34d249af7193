"""The reference, the batch's sample, and the methods that compare them."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.stats import fisher_exact

from liftgate import fit
from liftgate.core.errors import StorageError
from liftgate.decision import Deployment
from liftgate.experiment import CompressedLog
from liftgate.monitoring.batch import monitor_batch
from liftgate.monitoring.methods import compare_numbers, compare_shares
from liftgate.monitoring.reference import BatchSample, Reference, build_reference
from liftgate.schema.features import Encoded


def trained(frame, **data):
    frame = frame.assign(arm=frame.index // 100 % 2, y=frame.index % 3 == 0)
    experiment = CompressedLog.from_frame(
        frame, treatment="arm", control=0, outcome="y", features=["x"], **data
    )
    return fit(experiment, method="best_arm").priced_model, experiment


def test_the_reference_samples_people_and_is_stored_exactly(tmp_path):
    policy, experiment = trained(pd.DataFrame({"x": np.repeat([0, 1], [90_000, 10_000])}))
    for folder in ("first", "second"):
        build_reference(policy, experiment).save(tmp_path / folder)
    for file in (tmp_path / "first").iterdir():
        assert file.read_bytes() == (tmp_path / "second" / file.name).read_bytes()
    reference = Reference.load(tmp_path / "first")
    assert reference.features.shape == (20_000, 1)
    assert reference.features.mean() == pytest.approx(0.1, abs=0.01)
    (tmp_path / "first" / "reference.npy").write_bytes(b"")
    with pytest.raises(StorageError, match="damaged"):
        Reference.load(tmp_path / "first")


def test_features_shared_by_a_cluster_raise_no_false_alarm(tmp_path):
    random = np.random.default_rng(0)

    def shops():
        return (
            pd.DataFrame({"x": random.normal(size=60), "shop": range(60)})
            .loc[np.repeat(range(60), 100)]
            .reset_index(drop=True)
        )

    policy, experiment = trained(shops(), cluster="shop")
    reference, path = build_reference(policy, experiment), tmp_path / "batch.parquet"
    for shift in (0, 0, 0, 2):
        shops().eval(f"x = x + {shift}").to_parquet(path)
        health = monitor_batch(Deployment(1, policy, experiment.settings), reference, path)
        assert bool(health.alerts) == bool(shift)


def test_building_a_reference_does_not_import_evidently():
    code = "import sys, liftgate.monitoring.reference; print(*sys.modules)"
    assert "evidently" not in subprocess.check_output([sys.executable, "-c", code], text=True)


def test_the_sample_is_even_however_the_batch_is_cut():
    values = np.arange(50_000, dtype=np.float32)[:, None]
    whole, cut = (
        BatchSample.draw(
            (Encoded(part, {"x": 1}, {}) for part in np.array_split(values, parts)), 2000
        )
        for parts in (1, 37)
    )
    assert np.array_equal(whole.features, cut.features)
    assert cut.features.mean() == pytest.approx(25_000, rel=0.05)
    assert (cut.rows, cut.missing["x"]) == (50_000, 37)


@pytest.mark.parametrize(("before", "after"), [(0, 3), (40, 1), (500, 90), (1000, 100)])
def test_shares_match_fishers_test(before, after):
    table = [[before, 1000 - before], [after, 100 - after]]
    sides = [fisher_exact(table, alternative=side).pvalue for side in ("less", "greater")]
    assert compare_shares(before, 1000, after, 100) == pytest.approx(min(2 * min(sides), 1))


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_the_distance_is_in_deviations_at_any_scale(scale):
    before, after = np.random.default_rng(0).normal(size=(2, 20_000)) * scale
    size, p_value, _ = compare_numbers("x", before, after + 0.25 * scale)
    assert size == pytest.approx(0.25, abs=0.03)
    assert p_value < 1e-9


@pytest.mark.parametrize("kind", ["mostly zero", "one outlier", "constant"])
def test_cents_are_seen_in_awkward_features(kind):
    random = np.random.default_rng(0)
    before, after = random.lognormal(3, 1, (2, 5000))
    if kind == "mostly zero":
        before, after = (part * (random.random(5000) < 0.01) for part in (before, after))
    elif kind == "one outlier":
        before[0] = after[0] = 1e12
    else:
        before = after = np.ones(5000)
    assert compare_numbers("x", before, after).p_value > 0.005
    size, p_value, _ = compare_numbers("x", before, np.where(after < 1e12, 100 * after, after))
    assert size > 0.5
    assert p_value < 1e-9
