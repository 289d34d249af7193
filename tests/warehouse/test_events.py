"""Outcomes from a table of events, and sent lists that become the next log."""

import numpy as np
import pandas as pd
import pytest

from liftgate.core.errors import DataError, SettingsError, StorageError
from liftgate.project.config import load_config
from liftgate.project.inputs import todays_log
from liftgate.project.outcomes import matured_lists, with_outcomes
from liftgate.project.sent import sending, sent_store
from liftgate.schema.labels import hash_labels
from liftgate.schema.settings import DataSettings
from liftgate.sources.events import Events
from liftgate.sources.places import target_of
from tests.pipeline.projects import Folder

ROLES = {"treatment": "arm", "control": "none", "outcome": "y", "features": ["x", "z"]}
WINDOW = {"id": "customer", "time": "sent_at", "outcome_window": "7d"}
START = pd.Timestamp("2024-03-04")


def read_events(tmp_path, frame, others=()):
    frame.to_parquet(tmp_path / "orders.parquet")
    data = DataSettings(**ROLES, **WINDOW, events={"path": "orders.parquet", "time": "at"})
    return Events.read(tmp_path / "orders.parquet", data, others)


def sums(events, ids, times):
    return events.sums(hash_labels(ids), pd.DatetimeIndex(times).as_unit("us").asi8)


@pytest.mark.parametrize("seed", range(5))
def test_sums_equal_a_plain_join_in_any_order(tmp_path, seed):
    random = np.random.default_rng(seed)

    def draw(rows, people):
        times = START + pd.to_timedelta(random.integers(0, 60, rows) * 12, "h")
        return pd.DataFrame({"customer": random.integers(0, people, rows), "at": times})

    orders, log = draw(400, 30).assign(y=random.normal(size=400), returns=1), draw(200, 40)
    found = sums(read_events(tmp_path, orders, ["returns", "absent"]), log.customer, log["at"])
    pairs = log.reset_index().merge(orders, on="customer")
    age = pairs.at_y - pairs.at_x
    inside = pairs[(age >= pd.Timedelta(0)) & (age < pd.Timedelta(days=7))]
    expected = inside.groupby("index")[["y", "returns"]].sum().reindex(log.index, fill_value=0)
    pd.testing.assert_frame_equal(pd.DataFrame(found), expected.astype(float))
    shuffled = read_events(tmp_path, orders.sample(frac=1, random_state=0))
    assert (sums(shuffled, log.customer, log["at"])["y"] == found["y"]).all()


def test_dates_guests_and_blank_amounts(tmp_path):
    days = ["2024-03-03", "2024-03-04", "2024-03-10", "2024-03-11", "2024-03-05", None]
    orders = pd.DataFrame({"customer": ["7"] * 5 + [None], "at": days, "y": [1, 2, 4, 8, None, 16]})
    found = sums(read_events(tmp_path, orders), [7, 8], ["2024-03-04 09:30"] * 2)
    assert found["y"].tolist() == [6, 0]
    with pytest.raises(DataError, match="'at', row 6"):
        read_events(tmp_path, orders.assign(customer=7))
    with pytest.raises(DataError, match="no column 'y'"):
        read_events(tmp_path, orders.drop(columns="y"))


def test_a_second_export_of_the_same_events_is_refused_but_equal_clicks_are_not(tmp_path):
    random = np.random.default_rng(0)
    data = DataSettings(**ROLES, **WINDOW, events={"path": ".", "time": "at"})
    for people, repeats in ((50, False), (10**6, False), (10**6, True)):
        clicks = pd.DataFrame({"customer": random.integers(0, people, 2000), "at": START, "y": 1})
        clicks[: 1200 if repeats else 1000].to_parquet(tmp_path / "a.parquet")
        clicks[1000:].to_parquet(tmp_path / "b.parquet")
        if repeats:
            with pytest.raises(DataError, match=r"a\.parquet and b\.parquet"):
                Events.read(tmp_path, data)
        else:
            assert Events.read(tmp_path, data).amounts["y"].sum() == 2000


@pytest.fixture
def folder(tmp_path):
    """Three people tried on the 4th, whose orders come in on the 5th and the 12th."""
    log = pd.DataFrame({"customer": [1, 2, 3], "x": 1, "z": 1, "arm": ["none", "a", "b"], "y": 0})
    folder = Folder.make(tmp_path, log)
    log.drop(columns="y").assign(sent_at="2024-03-04", wave=1).to_csv(folder.log, index=False)
    orders = "customer,at,y\n1,2024-03-05,10\n1,2024-03-12,1\n2,2024-03-12,2\n2,2024-03-12,3\n"
    (folder.root / "orders.csv").write_text(orders)
    events = {"path": "orders.csv", "time": "at"}
    folder.set("data", **WINDOW, events=events, strata="wave", as_of="2024-03-18")
    return folder


def send(folder, ids, arm="a", explored=True, keep=True, **columns):
    people = pd.DataFrame({"customer": ids, "x": 1, "z": 1, **columns})
    people.to_csv(source := folder.root / "people.csv", index=False)
    config, target = load_config(folder.project.params), folder.root / "scored.csv"
    with sending(folder.project, config, source, target, keep) as (_, scored):
        added = {"assigned_arm": arm, "policy_version": 1} | (
            {"propensity": 0.5} if explored else {}
        )
        people.assign(**added).to_csv(scored, index=False)
    return target


def frames(path):
    return [pd.read_parquet(file) for file in sorted(path.rglob("*.parquet"))]


def log_of(folder):
    with todays_log(folder.project, load_config(folder.project.params)) as path:
        return frames(path)


def test_a_list_joins_the_log_when_its_window_has_passed(folder):
    send(folder, [1, 2, 3], sent_at="2024-03-11")
    first, sent = log_of(folder)
    assert (first.y.tolist(), sent.y.tolist()) == ([10, 0, 0], [1, 5, 0])
    assert set(sent.wave) == {"2024-03-11"}
    folder.set("data", as_of="2024-03-17")
    assert len(log_of(folder)) == 1
    folder.set("data", as_of="2024-03-10")
    with pytest.raises(DataError, match="No row's outcome_window"):
        log_of(folder)


def test_a_list_without_a_time_is_dated_when_it_is_scored(folder):
    before = pd.Timestamp.now("UTC")
    send(folder, [1])
    assert len(log_of(folder)) == 1
    folder.set("data", as_of=str(before.date() + pd.Timedelta(days=9)))
    assert before <= log_of(folder)[1].sent_at[0] <= pd.Timestamp.now("UTC")


def test_only_what_went_out_and_explored_is_learned_from(folder):
    folder.set("data", as_of="2024-03-19")
    send(folder, [1, 2, 2, 3], "a", sent_at="2024-03-11 09:00")
    send(folder, [1], "b", sent_at="2024-03-11 10:00")
    send(folder, [2], "b", keep=False, sent_at="2024-03-11 11:00")
    send(folder, [3], "b", explored=False, sent_at="2024-03-11 12:00")
    send(folder, [1], "b", sent_at="2024-03-04")
    sent = pd.concat(log_of(folder)[1:])
    assert sorted(zip(sent.customer, sent.assigned_arm, strict=True)) == [("1", "b"), ("2", "a")]
    with matured_lists(folder.project, load_config(folder.project.params)) as lists:
        assert sum(map(len, frames(lists))) == 4


def test_a_list_that_could_not_be_joined_is_refused_before_it_is_written(folder):
    for ids, day, fault in (([1, None], "2024-03-11", "names nobody"), ([1], "soon", "sent_at")):
        with pytest.raises(DataError, match=fault):
            send(folder, ids, sent_at=day)
    assert not (folder.root / "scored.csv").exists()
    assert len(log_of(folder)) == 1


def test_a_logs_own_outcomes_stand_only_where_no_events_were_recorded(folder):
    log = pd.read_csv(folder.log).assign(y=7)
    log.to_csv(folder.log, index=False)
    log.assign(sent_at="2023-01-01").to_csv(folder.log.with_name("older.csv"), index=False)
    folder.set("data", path="data/raw")
    assert [frame.y.astype(int).tolist() for frame in log_of(folder)] == [[10, 0, 0], [7, 7, 7]]


def test_rows_from_before_the_events_are_not_taken_for_zeros(folder):
    log = pd.read_csv(folder.log)
    both = pd.concat([log.assign(sent_at="2024-02-27"), log.assign(sent_at="2024-02-28")])
    both.assign(y=7).to_csv(folder.log, index=False)
    assert [frame.y.astype(int).tolist() for frame in log_of(folder)] == [[7, 7, 7], [10, 0, 0]]
    both.to_csv(folder.log, index=False)
    send(folder, [1], sent_at="2024-02-01")
    assert [frame.y.tolist() for frame in log_of(folder)] == [[10, 0, 0]]
    both[:3].to_csv(folder.log, index=False)
    with pytest.raises(DataError, match="no event before"):
        log_of(folder)


def test_a_blank_stratum_is_the_date(folder):
    send(folder, [1, 2], sent_at="2024-03-11", wave=["spring", None])
    assert log_of(folder)[1].wave.tolist() == ["spring", "2024-03-11"]


def test_a_propensity_that_came_with_the_input_is_not_exploring(folder):
    send(folder, [1, 2], explored=False, sent_at="2024-03-11", propensity=0.3)
    assert len(log_of(folder)) == 1


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_scores_never_replace_the_events(folder, scheme):
    target = target_of(f"{scheme}{folder.root}/orders.csv", None)
    config = load_config(folder.project.params)
    with pytest.raises(SettingsError, match="part of the events"):
        sending(folder.project, config, folder.log, target).__enter__()


def test_people_who_were_never_drawn_need_no_time(folder):
    folder.log.write_text(folder.log.read_text() + "4,1,1,,,1\n")
    assert len(log_of(folder)[0]) == 3
    folder.log.write_text(folder.log.read_text() + "5,1,1,none,,1\n")
    with pytest.raises(DataError, match="'sent_at', row 5"):
        log_of(folder)


def test_events_of_nobody_in_the_log_are_refused(folder):
    (folder.root / "orders.csv").write_text("customer,at,y\n001,2024-03-05,10\n")
    with pytest.raises(DataError, match="leading zeros"):
        log_of(folder)


def test_a_monitored_batch_gets_its_outcomes(folder):
    scored = send(folder, [2, 3], sent_at="2024-03-11")
    with with_outcomes(folder.project, load_config(folder.project.params), scored) as joined:
        assert frames(joined)[0].y.tolist() == [5, 0]


def test_records_of_a_later_format_are_refused(folder):
    sent_store(folder.project).write("format.json", b'{"format": 2}')
    with pytest.raises(StorageError, match="Upgrade"):
        log_of(folder)
