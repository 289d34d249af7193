"""A log in one partition and the same log in many."""

import pickle

import numpy as np
import pandas as pd
import pytest

from liftgate.core.errors import DataError
from liftgate.experiment import read_experiment
from liftgate.experiment.store import load_experiment, save_experiment
from tests.experiment.helpers import (
    assert_same,
    from_frame,
    segments,
    settings,
    use_small_chunks,
    use_small_memory,
)
from tests.experiment.messy import messy_log


def same_lost(found, expected):
    assert (found.lost is None) == (expected.lost is None)
    for name, column in expected.lost.columns().items() if expected.lost else ():
        np.testing.assert_allclose(getattr(found.lost, name), column, atol=1e-9)


@pytest.mark.parametrize("seed", range(20))
def test_reading_gives_the_same_experiment_in_any_number_of_partitions(tmp_path, monkeypatch, seed):
    use_small_chunks(monkeypatch, 700)
    log = messy_log(seed, rows=2400)
    first = log.read(log.write(tmp_path / "first", slice(1200)))
    path, options = log.write(tmp_path / "log"), {"seen": [first.new_rows]}
    one = log.read(path, **options)
    read = log.read(path, overflow=tmp_path / "cells" / "rest", partitions=5, **options)
    assert read.new_rows.digest == one.new_rows.digest
    np.testing.assert_equal(vars(read.row_sample), vars(one.row_sample))
    save_experiment(read, tmp_path / "cells" / "log")
    many = load_experiment((tmp_path / "cells").rename(tmp_path / "moved") / "log")
    many = pickle.loads(pickle.dumps(many))
    assert (len(many.partitions), many.waves, many.log_waves) == (5, one.waves, one.log_waves)
    views = [lambda e: e, lambda e: e.split()[1], lambda e: e.of_outcome("left").split()[0]]
    for view in views[: 2 + bool(one.outcomes)]:
        assert (view(many).rows, view(many).units) == (view(one).rows, view(one).units)
        np.testing.assert_array_equal(view(many).arm_rows, view(one).arm_rows)
        if view is views[0]:
            assert_same(many.sample(), one, 1e-9)
            same_lost(many.sample(), one)
        else:
            assert view(many).sample().outcome_mean == pytest.approx(view(one).outcome_mean)
            np.testing.assert_allclose(
                view(many).design.probabilities, view(one).design.probabilities
            )


@pytest.mark.parametrize(
    "data",
    [
        {"count": "n", "strata": "wave"},
        {"count": "n", "cluster": "pair"},
        {"strata": "pair"},
        {"strata": "pair", "id": "id"},
    ],
)
def test_counts_and_matched_pairs_are_the_same_in_partitions(tmp_path, data):
    row, path = np.arange(2400), tmp_path / "log.parquet"
    arm = np.where((row // 2 if "cluster" in data else row) % 2, "Mail", "No Mail")
    segments(2400).assign(id=row, pair=row // 2, wave=row // 800, n=row % 5, arm=arm).to_parquet(
        path
    )
    data = settings(features=["city"], **data)
    one, many = (read_experiment(path, data, overflow=tmp_path, partitions=n) for n in (1, 4))
    assert (len(many.partitions), many.units) == (4, one.units)
    assert one.audit.strata_are_blocks == (data.strata == "pair")
    assert_same(many.sample(), one, 1e-9)


def test_a_repeat_in_the_row_sample_makes_no_wave(monkeypatch):
    """The sample holds the second rows of these ids, and not their first."""
    monkeypatch.setattr("liftgate.compression.compressor._MOST_SAMPLED_ROWS", 1000)
    frame = segments(2100).assign(id=range(2100), sent="2025-01-06")
    frame.loc[2048:, ["id", "sent"]] = [[n, "2025-01-07"] for n in range(500, 552)]
    found = from_frame(frame, features=["city"], id="id", time="sent", repeated_ids="first")
    assert (found.rows, found.waves) == (2048, ("2025-01-06",))
    np.testing.assert_array_equal(found.row_sample.row, range(256))


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Reads 12,000 rows with room for 2,000 cells."""
    use_small_chunks(monkeypatch, 2000)
    use_small_memory(monkeypatch, cells=2000)

    def read(frame, **data):
        frame.to_parquet(tmp_path / "log.parquet")
        return read_experiment(tmp_path / "log.parquet", settings(**data), overflow=tmp_path / "o")

    return read


LOG = segments(12_000).assign(x=np.arange(12_000) / 12_000, id=np.arange(12_000))


def test_only_a_log_with_too_many_cells_is_shuffled(read):
    assert not read(LOG, features=["city"], id="id").partitions
    assert not read(LOG[:2000], features=["x"]).partitions
    assert read(LOG[:2001], features=["x"]).partitions
    assert read(
        LOG.assign(id=LOG.id // 2, wave=LOG.id % 2), features=[], id="id", strata="wave"
    ).partitions


def test_free_memory_decides_nothing_but_a_refusal(read, monkeypatch):
    roomy = read(LOG, features=["x"]).sample()
    monkeypatch.setattr("liftgate.compression.memory.usable_memory", lambda: 1000)
    assert_same(read(LOG, features=["x"]).sample(), roomy)
    with pytest.raises(DataError, match="of memory is free"):
        read(LOG[:1000], features=["x"])


def test_a_sample_of_a_sorted_log_is_fair_and_has_whole_clusters(read):
    frame = LOG.assign(home=LOG.id % 3000, arm=np.where(LOG.id % 3000 < 1500, "Mail", "No Mail"))
    experiment = read(frame, features=["x"], cluster="home")
    assert (experiment.rows, experiment.units) == (12_000, 3000)
    for sample, most in ((experiment.sample(), 2000), (experiment.sample(800), 800)):
        assert len(sample.cells) == pytest.approx(most, rel=0.2)
        assert set(np.bincount(sample.unit_of_cell)) == {4}
        assert sample.cells.features.mean() == pytest.approx(0.5, abs=0.02)
        assert sample.cells.arm.mean() == pytest.approx(0.5, abs=0.1)


def test_a_part_of_the_cells_never_passes_for_all(read):
    with pytest.raises(TypeError, match="several partitions"):
        _ = read(LOG, features=["x"]).propensity


def test_first_keeps_the_first_row_of_a_repeated_id_on_disk_too(read):
    """Some mailed people who did not respond have a second row. Dropping both shows a gain."""
    frame = LOG.assign(y=(LOG.y > 2) * 1.0)
    again = frame[(frame.arm == "Mail") & (frame.y == 0)].sample(frac=0.3, random_state=0)
    found = read(pd.concat([frame, again]), features=["x"], id="id", repeated_ids="first")
    assert found.partitions
    assert (found.rows, found.audit.rows_of_repeated_ids) == (12_000, len(again))
    totals = found.sum(lambda part: np.bincount(part.cells.arm, part.cells.count * part.cells.mean))
    np.testing.assert_allclose(totals / found.arm_rows, frame.groupby("arm").y.mean()[::-1])
