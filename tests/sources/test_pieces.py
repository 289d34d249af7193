"""Threads, chunks and the cache change nothing but the time taken."""

import pickle
import shutil

import pyarrow as pa
import pytest

from liftgate.compression.buckets import Buckets
from liftgate.core.errors import DataError
from liftgate.experiment import read_experiment
from tests.experiment.helpers import assert_same, from_frame, segments, settings, use_small_chunks

FEATURES = ["city", "age"]
DATA = settings(features=FEATURES)


@pytest.fixture(autouse=True)
def _small_chunks(monkeypatch):
    use_small_chunks(monkeypatch)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "data").mkdir()
    for number in range(3):
        frame = segments(1700, number).assign(id=range(1700 * number, 1700 * (number + 1)))
        frame.to_parquet(tmp_path / "data" / f"{number}.parquet", row_group_size=230)
    return tmp_path / "data"


class Watcher:
    """Workers that note which files they are given, and get them as another process would."""

    def __init__(self):
        self.names = set()

    def map(self, function, pieces):
        for piece, arrivals in map(pickle.loads, map(pickle.dumps, pieces)):
            self.names |= {rows.source for rows in piece()} if piece else set()
            yield function((piece, arrivals))


def test_the_number_of_threads_changes_no_bit(folder, monkeypatch):
    results = []
    for threads in (1, 4):
        monkeypatch.setattr(pa, "cpu_count", lambda threads=threads: threads)
        results.append(read_experiment(folder, DATA))
    assert_same(*results)


@pytest.mark.parametrize("form", ["small csv", "large csv", "row groups", "one row group"])
def test_a_file_of_many_chunks_matches_its_frame(tmp_path, monkeypatch, form):
    frame, path = segments(5000), tmp_path / ("log.csv" if "csv" in form else "log.parquet")
    if "csv" in form:
        frame.to_csv(path)
        monkeypatch.setattr(
            "liftgate.sources.file._SMALL_FILE_BYTES", 0 if "large" in form else 10**9
        )
    else:
        frame.to_parquet(path, row_group_size=230 if form == "row groups" else None)
    tolerance = 1e-12 if form == "row groups" else 0
    assert_same(read_experiment(path, DATA), from_frame(frame, features=FEATURES), tolerance)


def test_files_are_dealt_independently_and_only_selects_some(folder):
    shutil.copy(folder / "0.parquet", folder / "copy.parquet")
    first, copy = (
        read_experiment(folder, DATA, only=[name]) for name in ("0.parquet", "copy.parquet")
    )
    assert first.rows == copy.rows == 1700
    assert first.split()[1].outcome_mean != copy.split()[1].outcome_mean
    with pytest.raises(DataError, match=r"no data file '9\.parquet'"):
        read_experiment(folder, DATA, only=["9.parquet"])


def test_finer_buckets_keep_the_same_holdout(folder):
    fine = read_experiment(folder, DATA, buckets=Buckets(folds=10, samples=(1, 0.25, 0.0625)))
    usual = read_experiment(folder, DATA)
    assert fine.split()[1].outcome_mean == pytest.approx(usual.split()[1].outcome_mean, 1e-12)


@pytest.mark.parametrize("data", [DATA, settings(features=FEATURES, id="id", repeated_ids="first")])
def test_only_new_or_changed_files_are_parsed(folder, tmp_path, data):
    cache = tmp_path / "cache"

    def parsed(path=folder, data=data):
        watcher = Watcher()
        found = read_experiment(path, data, cache=cache, workers=watcher)
        assert_same(found, read_experiment(path, data))
        return watcher.names

    segments(100).assign(id=range(100)).to_csv(folder / "again.csv")
    assert len(parsed()) == 4
    entries = len(list(cache.iterdir()))
    assert parsed(shutil.copytree(folder, tmp_path / "copy", copy_function=shutil.copy)) == set()
    segments(100, 7).assign(id=range(100)).to_csv(folder / "again.csv")
    assert parsed() == {"again.csv"}
    assert len(list(cache.iterdir())) == entries
    segments(100).assign(id=range(-100, 0)).to_csv(folder / "new.csv")
    assert parsed() == {"new.csv"}
    assert len(parsed(data=data.model_copy(update={"seed": 1}))) == 5


def test_a_damaged_entry_is_made_again_and_a_failed_read_leaves_none(folder, tmp_path):
    cache = tmp_path / "cache"
    expected = read_experiment(folder, DATA, cache=cache)
    cut, flipped, _ = sorted(cache.iterdir())
    cut.write_bytes(cut.read_bytes()[:500])
    content = bytearray(flipped.read_bytes())
    content[len(content) // 2] ^= 1
    flipped.write_bytes(content)
    assert_same(read_experiment(folder, DATA, cache=cache), expected)
    segments(2000).assign(y=["1"] * 1999 + ["x"]).to_parquet(
        folder / "3.parquet", row_group_size=500
    )
    with pytest.raises(DataError, match="row 2000"):
        read_experiment(folder, DATA, cache=cache)
    assert len(list(cache.iterdir())) == 3
