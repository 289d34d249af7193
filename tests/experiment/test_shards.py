"""A log too large for memory: a random sample in cells, and everybody else on disk."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from liftgate.compression import collection
from liftgate.core.errors import DataError
from liftgate.experiment import Experiment, dealing, read_experiment
from liftgate.experiment.store import load_experiment, save_experiment
from liftgate.schema.roles import ExtraColumns
from tests.experiment.helpers import segments, settings, use_small_chunks, use_small_memory

ROWS = 12_000
CARRIED = ExtraColumns({"band": None}, ("spent",))


@pytest.fixture
def log(tmp_path, monkeypatch):
    use_small_chunks(monkeypatch, 2000)
    use_small_memory(monkeypatch, cells_per_shard=1000, most_bytes=1e6)
    random = np.random.default_rng(1)
    frame = segments(ROWS).assign(
        x=np.arange(ROWS) + 0.5,
        id=np.arange(ROWS),
        visitor=np.arange(ROWS) % 11_000,
        band=random.choice(["a", "b", None], ROWS),
        may=random.random(ROWS) < 0.8,
        spent=np.where(random.random(ROWS) < 0.02, np.nan, random.random(ROWS)),
        sent=pd.Timestamp("2025-01-06") + pd.to_timedelta(np.arange(ROWS) // 400, "D"),
        wave=[f"{day}/01/2025" for day in 13 + np.arange(ROWS) // 4000],
        p=random.choice([0.4, 0.6, 1], ROWS),
    )
    frame["arm"] = frame.arm.mask(frame.index % 9 == 0, "Call")
    (tmp_path / "log").mkdir()
    frame[:7000].to_parquet(tmp_path / "log" / "a.parquet")
    frame[7000:].to_csv(tmp_path / "log" / "b.csv")
    return tmp_path / "log"


def people(experiment):
    """Everybody's keys and outcomes, in the order of the feature that tells them apart."""
    parts = [experiment, *(pickle.loads(pickle.dumps(shard)).load() for shard in experiment.rest)]
    columns = [np.column_stack([part.propensity, *part.cells.columns().values()]) for part in parts]
    rows = np.concatenate(columns)
    return rows[rows[:, 1].argsort()]


@pytest.mark.parametrize(
    "data",
    [
        {},
        {"id": "id", "arms": ["Mail"], "missing_outcome": "zero", "eligible": {"Mail": "may"}},
        {"strata": "wave", "id": "visitor"},
        {"strata": "wave", "recent_strata": 2},
        {"time": "sent", "outcome_window": "7d", "as_of": "2025-02-05", "propensity": "p"},
    ],
)
def test_the_sample_and_its_shards_are_the_whole_log(log, tmp_path, data):
    data = settings(features=["x", "city"], **data)
    seen = [read_experiment(log, data, only=["a.parquet"]).new_rows]
    whole = read_experiment(log, data, extra_columns=CARRIED, seen=seen)
    sampled = read_experiment(
        log, data, extra_columns=CARRIED, seen=seen, overflow=tmp_path / "cells" / "rest"
    )
    save_experiment(sampled, tmp_path / "cells" / "log")
    stored = load_experiment((tmp_path / "cells").rename(tmp_path / "moved") / "log")
    assert stored.rows < whole.rows / 3
    assert stored.all_rows == stored.rows + stored.audit.rows_on_disk == whole.rows
    np.testing.assert_allclose(stored.log_waves, whole.log_waves, 0.03)
    for view in (lambda e: e, lambda e: e.split()[1], lambda e: e.split()[0].of_outcome("spent")):
        np.testing.assert_array_equal(people(view(stored)), people(view(whole)))
        assert view(stored).all_rows == pytest.approx(view(whole).rows, 0.15)
    again = read_experiment(log, data, seen=[*seen, stored.new_rows], overflow=tmp_path / "again")
    assert again.new_rows.rows == 0


def test_shards_do_not_outlive_a_change_of_the_cells(log, tmp_path):
    sampled = read_experiment(log, settings(features=["x"]), overflow=tmp_path / "rest")
    assert replace(sampled, lost=None).rest == sampled.rest != ()
    assert replace(sampled, cells=replace(sampled.cells, mean=-sampled.cells.mean)).rest == ()
    assert sampled.filter(sampled.cells.arm > 0).rest == ()


def test_what_fits_or_compresses_stays_whole(log, tmp_path, monkeypatch):
    assert read_experiment(log, settings(features=["city"]), overflow=tmp_path).rest == ()
    monkeypatch.setattr(collection, "_MOST_BYTES_OF_CELLS", 120 * ROWS * 1.1)
    assert read_experiment(log, settings(features=["x"]), overflow=tmp_path).rest == ()
    monkeypatch.setattr("liftgate.compression.memory.usable_memory", lambda: 1000)
    with pytest.raises(DataError, match="of memory is free"):
        read_experiment(log, settings(features=["x"]), overflow=tmp_path)


def test_a_given_thinning_repeats_a_reading_whatever_the_room(log, tmp_path, monkeypatch):
    data = settings(features=["x"])
    first = read_experiment(log, data, overflow=tmp_path / "first")
    monkeypatch.setattr(collection, "_MOST_BYTES_OF_CELLS", 4e9)
    again = read_experiment(log, data, overflow=tmp_path / "again", thinning=first.audit.thinning)
    assert first.audit.thinning > 1
    assert again.audit == first.audit
    np.testing.assert_array_equal(again.cells.features, first.cells.features)


@pytest.mark.parametrize("most_piles", [256, 3])
def test_shards_of_a_sorted_log_are_fair_samples(tmp_path, monkeypatch, most_piles):
    monkeypatch.setattr(dealing, "_CELLS_PER_SHARD", 1_000)
    monkeypatch.setattr(dealing, "_MOST_PILES", most_piles)
    cells = Experiment.of_arrays(np.arange(ROWS) % 2, np.arange(ROWS) / ROWS).cells
    parts = [cells.take(slice(start, start + 2_000)) for start in range(0, ROWS, 2_000)]
    parts[0] = replace(parts[0], logged_propensity=np.full(2_000, 0.5))
    shards = list(dealing.dealt(parts, ROWS, tmp_path, np.random.default_rng(0)))
    assert all(500 < len(shard) <= 2_000 for shard in shards)
    assert [shard.mean.mean() for shard in shards] == pytest.approx([0.5] * len(shards), abs=0.04)
    joined = type(cells).join(shards)
    np.testing.assert_array_equal(np.sort(joined.mean), cells.mean)
    np.testing.assert_array_equal(np.isnan(joined.logged_propensity), joined.mean >= 2_000 / ROWS)
    assert not list(tmp_path.iterdir())
