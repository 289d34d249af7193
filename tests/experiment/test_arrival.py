"""Which rows are new, whatever happened to their files."""

import shutil

import numpy as np
import pandas as pd
import pytest

from liftgate.core.errors import DataError, StorageError
from liftgate.experiment import SeenRows, read_experiment
from tests.experiment.helpers import from_frame, settings, use_small_chunks

KINDS = {
    "continuous": {"features": ["x", "city"]},
    "categorical": {"features": ["age", "city"]},
    "ids": {"features": ["age", "city"], "id": "id"},
}


def week(number, rows=1500):
    """New people. The outcome's whole part tells the week, so a cell's mean shows whom it holds."""
    random = np.random.default_rng(number)
    return pd.DataFrame(
        {
            "id": np.arange(rows) + 100_000 * number,
            "arm": random.choice(["No Mail", "Mail"], rows),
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
            settings(**self.data | changes),
            seen=self.seen,
            cache=self.folder / "cache",
        )
        if experiment.new_rows.rows:
            experiment.new_rows.save(self.folder / "record")
            self.seen.append(SeenRows.load(self.folder / "record"))
        return experiment


OLD, NEW = week(0), week(1, 900)
BOTH = pd.concat([OLD, NEW])
CHANGES = {
    "a new file": {"a.csv": OLD, "b.csv": NEW},
    "renamed": {"z.csv": OLD, "b.csv": NEW},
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
@pytest.mark.parametrize("change", CHANGES)
def test_old_rows_are_known_again(tmp_path, kind, change):
    run = Runs(tmp_path, **KINDS[kind])
    run({"a.csv": OLD})
    later = run(CHANGES[change])
    assert arrivals(later) == {(0, 0): 1500, (1, 1): 900}
    assert (later.new_rows.rows, later.audit.rows_in_doubt) == (900, 0)
    again = run({}, keep=True)
    assert (arrivals(again), again.new_rows.rows) == (arrivals(later), 0)


@pytest.mark.parametrize("kind", KINDS)
def test_an_extract_that_grows_in_any_order(tmp_path, kind):
    run = Runs(tmp_path, **KINDS[kind])
    weeks = [week(n, 500 if n else 1500).assign(y=lambda f: f.y % 1) for n in range(8)]
    for runs in range(1, 9):
        cells = run({"extract.parquet": shuffled(pd.concat(weeks[:runs]))}).cells
    for number, frame in enumerate(weeks):
        found = cells.take(cells.arrival == number)
        for arm, rows in enumerate([frame[frame.arm == "No Mail"], frame[frame.arm == "Mail"]]):
            people = found.count * (found.arm == arm)
            assert (people.sum(), people @ found.mean) == (len(rows), pytest.approx(rows.y.sum()))


@pytest.mark.parametrize("kind", ["continuous", "ids"])
def test_a_file_overwritten_with_new_people_or_a_rolling_window(tmp_path, kind):
    run = Runs(tmp_path, **KINDS[kind])
    run({"a.csv": OLD})
    assert arrivals(run({"a.csv": NEW})) == {(1, 1): 900}
    window = shuffled(pd.concat([OLD[1000:], NEW, week(2)])).assign(y=lambda f: f.y // 1)
    assert arrivals(run({"a.csv": window})) == {(0, 0): 500, (1, 1): 900, (2, 2): 1500}


@pytest.mark.parametrize("rows", [1500, 2200])
def test_equal_rows_are_in_doubt_unless_their_time_tells(rows):
    """A larger export of other people holds every old kind of row as often, by mere size."""
    first, second = (week(n, size).assign(y=0.0, sent=n) for n, size in enumerate([1500, rows]))
    for frame in (first, second):
        frame["y"], frame["sent"] = frame.x > 0, "2025-01-0" + (frame.sent + 1).astype(str)
    for time, new in ((None, 0), ("sent", rows)):
        data = {"features": ["city"], "time": time}
        later = from_frame(second, seen=[from_frame(first, **data).new_rows], **data)
        assert (later.new_rows.rows, later.audit.rows_in_doubt) == (new, rows - new)


@pytest.mark.parametrize(
    ("then", "now", "frame"),
    [
        ({"features": ["x"]}, {"features": ["age"]}, shuffled(BOTH)),
        ({"features": ["x", "age"]}, {"features": ["age"]}, BOTH.drop(columns="x")),
        ({"features": ["x"]}, {"features": ["x"]}, BOTH.round({"x": 2})),
        ({"features": ["x"]}, {"features": ["x"], "id": "id"}, shuffled(BOTH)),
        ({"features": [], "id": "id"}, {"features": ["x"]}, BOTH.drop(columns="id")),
        ({"features": [], "id": "id"}, {"features": [], "id": "id"}, BOTH.assign(id=-BOTH.id - 1)),
        ({"features": ["age"]}, {"features": ["age"], "categorical": ["age"]}, BOTH),
    ],
)
def test_other_settings_and_rewritten_columns(then, now, frame):
    later = from_frame(frame, seen=[from_frame(OLD, **then).new_rows], **now)
    assert arrivals(later) == {(0, 0): 1500, (1, 1): 900}


def test_rows_whose_columns_are_gone_are_in_doubt():
    seen = [from_frame(OLD, features=["x"]).new_rows]
    later = from_frame(shuffled(BOTH).drop(columns="x"), features=["age"], seen=seen)
    assert (later.new_rows.rows, later.audit.rows_in_doubt) == (0, 2400)


def test_a_late_outcome_makes_no_row_new():
    first = OLD.assign(y=OLD.y.mask(OLD.index % 3 == 0))
    seen = [from_frame(first, features=["x"]).new_rows]
    later = from_frame(shuffled(BOTH), features=["x"], seen=seen)
    assert arrivals(later) == {(0, 0): 1500, (1, 1): 900}


@pytest.mark.parametrize("keep_old_file", [True, False])
@pytest.mark.parametrize("redrawn", [True, False])
def test_people_who_keep_their_arm_keep_their_arrival(tmp_path, redrawn, keep_old_file):
    run = Runs(tmp_path, features=["city"], id="id", strata="wave")
    back = NEW.assign(id=OLD.id[:900], **{} if redrawn else {"arm": OLD.arm[:900]})
    run({"a.csv": OLD.assign(wave=1)})
    second = pd.concat([back[:600], NEW[600:]]).assign(wave=2)
    expected = {(1, 1): 900} if redrawn else {(0, 1): 600, (1, 1): 300}
    first = {(0, 0): 1500} if keep_old_file else {}
    assert arrivals(run({"b.csv": second}, keep=keep_old_file)) == first | expected
    assert arrivals(run({"b.csv": second})) == expected


def test_a_later_member_of_a_cluster_is_not_new():
    frame = BOTH.assign(home=np.r_[np.arange(1500) // 3, np.arange(900) + 400])
    frame["arm"] = np.where(frame.home % 2, "Mail", "No Mail")
    data = {"features": ["x"], "cluster": "home"}
    later = from_frame(frame, seen=[from_frame(frame[:1500], **data).new_rows], **data)
    assert arrivals(later) == {(0, 0): 1500, (0, 1): 100, (1, 1): 800}


@pytest.mark.parametrize("kind", KINDS)
def test_young_rows_are_new_once_they_count(tmp_path, kind):
    run = Runs(tmp_path, time="sent", outcome_window="14d", **KINDS[kind])
    log = shuffled(BOTH.assign(sent=np.where(BOTH.y < 1, "2025-01-01", "2025-01-08")))
    assert arrivals(run({"a.csv": log}, as_of="2025-01-15")) == {(0, 0): 1500}
    assert arrivals(run({}, keep=True, as_of="2025-01-22")) == {(0, 0): 1500, (1, 1): 900}


@pytest.mark.parametrize("kind", KINDS)
def test_a_log_too_large_to_list_every_row(tmp_path, monkeypatch, kind):
    use_small_chunks(monkeypatch)
    monkeypatch.setattr("liftgate.compression.sample._MOST_ROWS", 100)
    monkeypatch.setattr("liftgate.core.groups._PROBED_ROWS", 100)
    run = Runs(tmp_path, **KINDS[kind])
    assert run({"a.csv": OLD}).new_rows.rosters[0].marks["unit"].size < 400
    grown = run({"a.csv": BOTH})
    assert grown.cells.mean[grown.arrival == 1].min() >= 1
    assert 850 < grown.new_rows.rows <= 900
    mixed = run({"a.csv": shuffled(pd.concat([BOTH, week(2)]))})
    assert (mixed.cells.mean[mixed.arrival == 2] >= 2).all()
    assert mixed.audit.rows_in_doubt > 0


def test_unchanged_files_are_not_read_to_be_known(tmp_path, monkeypatch):
    run = Runs(tmp_path, **KINDS["categorical"])
    run({"a.csv": OLD})
    monkeypatch.setattr("liftgate.compression.memory.usable_memory", lambda: 0)
    assert run({"b.csv": NEW}, keep=True).new_rows.rows == 900
    with pytest.raises(DataError, match="add new rows to their folder as new files"):
        run({"a.csv": BOTH})


def test_a_record_is_known_by_its_rows_and_refuses_damage(tmp_path):
    records = [from_frame(f, features=["x"]).new_rows for f in (OLD, shuffled(OLD), NEW)]
    assert records[0].digest == records[1].digest != records[2].digest
    records[0].save(tmp_path)
    assert SeenRows.load(tmp_path).digest == records[0].digest
    (tmp_path / "seen.npz").write_bytes((tmp_path / "seen.npz").read_bytes()[:-50])
    with pytest.raises(StorageError, match="damaged"):
        SeenRows.load(tmp_path)


def test_marks_are_those_that_stored_records_hold():
    frame = pd.DataFrame(
        {"arm": ["No Mail", "Mail"], "x": [0.5, None], "city": "Oslo", "y": 1, "id": ["007", "b"]}
    ).assign(wave="a", sent="2025-01-01")
    data = {"features": ["x", "city"], "strata": "wave", "time": "sent"}
    records = [from_frame(frame, **data, id=id).new_rows for id in (None, "id")]
    assert [record.digest[:8] for record in records] == ["b9f69d2d", "22d3daab"]
    assert records[0].rosters[0].results == 6280424298792766935
