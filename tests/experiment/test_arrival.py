"""Which rows are new, whatever happened to their files."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from liftgate.core.errors import StorageError
from liftgate.experiment import SeenRows, read_experiment
from tests.experiment.helpers import from_frame, settings

KINDS = {"ids": {"id": "id"}, "times": {"time": "sent"}, "neither": {}}


def week(number, rows=1500):
    """New people. The outcome's whole part tells the week, so a cell's mean shows whom it holds."""
    random = np.random.default_rng(number)
    return pd.DataFrame(
        {
            "id": np.arange(rows) + 100_000 * number,
            "arm": random.choice(["No Mail", "Mail"], rows),
            "sent": pd.Timestamp("2025-01-06") + pd.Timedelta(weeks=number),
            "x": random.normal(size=rows),
            "age": random.integers(1, 5, rows),
            "city": random.choice(["Oslo", "Rome", "Lima"], rows),
            "y": number + random.integers(0, 2, rows) / 4,
        }
    )


def shuffled(frame):
    return frame.sample(frac=1, random_state=0)


def arrivals(experiment):
    """People by arrival and true week."""
    cells = experiment.cells
    assert (cells.squares <= cells.count / 64 + 1e-9).all(), "a cell mixes weeks"
    people = pd.Series(cells.count).groupby([cells.arrival, cells.mean.astype(int)]).sum()
    return people.astype(int).to_dict()


class Runs:
    """Successive readings of a path, each with the stored records of those before."""

    def __init__(self, folder, **data):
        self.folder, self.data, self.seen = folder, data, []
        self.path = folder / "data"

    def __call__(self, files, keep=False, **changes):
        if not keep:
            shutil.rmtree(self.path, ignore_errors=True)
        self.path.mkdir(exist_ok=True)
        for name, frame in files.items():
            write = frame.to_parquet if name.endswith("parquet") else frame.to_csv
            write(self.path / name, index=False)
        present = list(self.path.iterdir())
        experiment = read_experiment(
            present[0] if len(present) == 1 else self.path,
            settings(**{"features": ["x", "city"]} | self.data | changes),
            seen=self.seen,
            cache=self.folder / "cache",
        )
        if experiment.new_rows:
            experiment.new_rows.save(self.folder / "record")
            self.seen.append(SeenRows.load(self.folder / "record"))
        return experiment


OLD, NEW = week(0), week(1, 900)
BOTH = pd.concat([OLD, NEW])
CHANGES = {
    "sorted": {"a.csv": OLD.sort_values(["arm", "y"]), "b.csv": NEW},
    "converted": {"a.parquet": OLD, "b.csv": NEW},
    "grown": {"a.csv": BOTH},
    "newest first": {"a.csv": pd.concat([NEW, OLD])},
    "cut up": {"1.csv": BOTH[:700], "2.parquet": BOTH[700:1800], "3.csv": BOTH[1800:]},
    "more columns": {"a.csv": BOTH.assign(note="x").iloc[:, ::-1]},
    "late outcomes": {"a.csv": BOTH.assign(y=BOTH.y // 1 + 0.25)},
    "padded ids": {"a.csv": BOTH.assign(id=BOTH.id.map("{:09d}".format))},
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["a.csv", "renamed.csv"])
def test_a_file_beside_unchanged_ones_is_new(tmp_path, kind, name):
    run = Runs(tmp_path, **KINDS[kind])
    run({"a.csv": OLD})
    later = run({name: OLD, "b.csv": NEW})
    assert arrivals(later) == {(0, 0): 1500, (1, 1): 900}
    assert (later.new_rows.rows, later.audit.rows_in_doubt) == (900, 0)


@pytest.mark.parametrize("kind", ["ids", "times"])
@pytest.mark.parametrize("change", CHANGES)
def test_ids_or_times_tell_old_rows_in_a_rewritten_file(tmp_path, kind, change):
    run = Runs(tmp_path, **KINDS[kind])
    run({"a.csv": OLD})
    later = run(CHANGES[change])
    assert arrivals(later) == {(0, 0): 1500, (1, 1): 900}
    assert (later.new_rows.rows, later.audit.rows_in_doubt) == (900, 0)
    again = run({}, keep=True)
    assert (arrivals(again), bool(again.new_rows)) == (arrivals(later), False)


def test_a_rewritten_file_with_neither_counts_as_seen_and_later_files_are_new(tmp_path):
    run = Runs(tmp_path)
    run({"a.csv": OLD})
    later = run({"a.csv": BOTH})
    assert (arrivals(later), later.audit.rows_in_doubt) == ({(0, 0): 1500, (0, 1): 900}, 2400)
    last = run({"b.csv": week(2)}, keep=True)
    assert arrivals(last) == {(0, 0): 1500, (0, 1): 900, (2, 2): 1500}
    assert last.audit.rows_in_doubt == 0


@pytest.mark.parametrize("kind", ["ids", "times"])
@pytest.mark.parametrize("rewritten", [False, True])
def test_ids_or_times_that_are_set_later_work_from_the_next_run(tmp_path, kind, rewritten):
    run = Runs(tmp_path)
    run({"a.csv": OLD})
    run({"a.csv": BOTH} if rewritten else {"a.csv": OLD, "b.csv": NEW}, **KINDS[kind])
    last = run({"a.csv": pd.concat([BOTH, week(2)])}, **KINDS[kind])
    assert arrivals(last) == {(0, 0): 1500, (0, 1): 900, (2, 2): 1500}


def test_ids_that_are_unset_leave_a_rewritten_file_seen(tmp_path):
    run = Runs(tmp_path)
    run({"a.csv": OLD}, id="id")
    run({"a.csv": BOTH}, id="id")
    assert arrivals(run({}, keep=True)) == {(0, 0): 1500, (0, 1): 900}


@pytest.mark.parametrize("data", [{"features": ["x"]}, {"id": "id"}])
def test_an_export_of_the_last_eight_weeks(tmp_path, data):
    """A feature is computed on the day of export, and the id is the row's number."""
    run, weeks = Runs(tmp_path, time="sent", **data), [week(n, 500) for n in range(10)]
    for first in range(3):
        export = pd.concat(weeks[first : first + 8])
        export = export.assign(id=range(4000), x=export.x + first)
        found = run({"export.csv": export})
        assert found.new_rows.rows == (500 if first else 4000)
    assert {key for key in arrivals(found) if key[0]} == {(1, 8), (2, 9)}


def test_the_watermark_is_exact_and_outlives_a_mistyped_year():
    sent = pd.Timestamp("2025-01-06") + pd.to_timedelta(range(2400), "min")
    frame = BOTH.assign(sent=["2205-01-06", *sent[1:].astype(str)])
    data = {"features": [], "time": "sent"}
    later = from_frame(frame, seen=[from_frame(frame[:1500], **data).new_rows], **data)
    assert arrivals(later) == {(0, 0): 1500, (1, 1): 900}


@pytest.mark.parametrize("occasion", [{"strata": "wave"}, {"time": "sent"}])
@pytest.mark.parametrize("redrawn", [1, 0.7, 0])
def test_people_who_keep_their_arm_keep_their_arrival(tmp_path, redrawn, occasion):
    run = Runs(tmp_path, id="id", **occasion)
    back = NEW.assign(id=OLD.id[:900], arm=NEW.arm.where(NEW.index < 600 * redrawn, OLD.arm[:900]))
    run({"a.csv": OLD.assign(wave=1)})
    later = run({"b.csv": pd.concat([back[:600], NEW[600:]]).assign(wave=2)}, keep=True)
    expected = {(1, 1): 900} if redrawn == 1 else {(0, 1): 600, (1, 1): 300}
    assert arrivals(later) == {(0, 0): 1500} | expected
    assert later.audit.arms_are_kept == (redrawn < 1)


@pytest.mark.parametrize("time", [None, "sent"])
def test_a_later_member_of_a_cluster_is_not_new(time):
    frame = BOTH.assign(home=np.r_[np.arange(1500) // 3, np.arange(900) + 400])
    frame["arm"] = np.where(frame.home % 2, "Mail", "No Mail")
    data = {"features": ["x"], "cluster": "home", "time": time}
    later = from_frame(frame, seen=[from_frame(frame[:1500], **data).new_rows], **data)
    assert arrivals(later) == {(0, 0): 1500, (0, 1): 100, (1, 1): 800}


def test_young_rows_are_new_once_they_count(tmp_path):
    run = Runs(tmp_path, time="sent", outcome_window="14d")
    assert arrivals(run({"a.csv": shuffled(BOTH)}, as_of="2025-01-20")) == {(0, 0): 1500}
    assert not run({}, keep=True, as_of="2025-01-21").new_rows
    assert arrivals(run({}, keep=True, as_of="2025-01-27")) == {(0, 0): 1500, (1, 1): 900}


def test_a_log_with_too_many_ids_to_list_is_known_by_its_files(tmp_path, monkeypatch):
    monkeypatch.setattr("liftgate.compression.compressor._MOST_SAMPLED_ROWS", 100)
    run = Runs(tmp_path, id="id")
    assert run({"a.csv": OLD}).new_rows.ids is None
    assert run({"b.csv": NEW}, keep=True).new_rows.rows == 900
    assert run({"a.csv": BOTH}).audit.rows_in_doubt == 2400


@pytest.mark.parametrize("kind", KINDS)
def test_an_unchanged_file_is_parsed_once(tmp_path, kind):
    run = Runs(tmp_path, **KINDS[kind])
    run({"0.csv": OLD, "1.csv": NEW})
    for number in (2, 3):
        run({f"{number}.csv": week(number, 100)}, keep=True)
    assert len(list((tmp_path / "cache").glob("*.table"))) == 4


def test_a_record_keeps_its_digest_and_refuses_damage(tmp_path):
    records = [from_frame(f, features=[], id="id").new_rows for f in (OLD, shuffled(OLD), NEW)]
    assert records[0].digest == records[1].digest != records[2].digest
    records[0].save(tmp_path)
    assert SeenRows.load(tmp_path).digest == records[0].digest
    (tmp_path / "seen.npz").write_bytes((tmp_path / "seen.npz").read_bytes()[:-50])
    with pytest.raises(StorageError, match="damaged"):
        SeenRows.load(tmp_path)


@pytest.mark.parametrize(
    ("name", "data", "new"),
    [("ids", {"id": "id", "strata": "wave", "time": "sent"}, 4), ("features", {}, 0)],
)
def test_records_of_format_1(tmp_path, name, data, new):
    stored = Path(__file__).parents[1] / "stored" / "seen_format_1"
    run = Runs(tmp_path, features=["x"], **data)
    seen, old = [SeenRows.load(stored / name)], pd.read_csv(stored / "log.csv")
    later = old.assign(id=old.id + 10, y=1)
    run.path.mkdir()
    shutil.copy(stored / "log.csv", run.path)
    run.seen = list(seen)
    assert arrivals(run({"b.csv": later}, keep=True)) == {(0, 0): 4, (1, 1): 4}
    run.seen = list(seen)
    assert run({"log.csv": pd.concat([later, old])}).new_rows.rows == new
