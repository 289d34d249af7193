"""Events as they really arrive: late, short, twice, misspelt and in other time zones."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from liftgate.core.errors import DataError, LiftgateError, SettingsError
from liftgate.jobs.earnings import accept, earnings, refresh_statement
from liftgate.ledger import outcomes
from liftgate.ledger.accounts import DateRange
from liftgate.ledger.cache import Cache
from liftgate.ledger.cohorts import Cohort
from liftgate.ledger.coverage import Coverage
from liftgate.ledger.events import Events
from liftgate.project.copies import stamp
from liftgate.project.inputs import note_input
from liftgate.project.outcomes import matured_lists, open_books, with_outcomes
from liftgate.schema.ids import Clashes
from liftgate.schema.settings import DataSettings
from liftgate.sources import open_table
from tests.ledger.shop import START, WEEK, frames, orders_of, people

DAY = pd.Timedelta(days=1)
DATA = DataSettings(
    **{"treatment": "arm", "control": "none", "outcome": "y", "id": "customer"},
    **{"time": "sent_at", "outcome_window": "7d", "events": {"path": "orders", "time": "at"}},
)


def read_events(tmp_path, *frames, others=()):
    (folder := tmp_path / "orders").mkdir(exist_ok=True)
    for number, frame in enumerate(frames):
        frame.to_parquet(folder / f"{number}.parquet")
    return Events.read(folder, DATA, others, Cache(tmp_path / "cache"), stamp)


def sums(tmp_path, events, ids, times):
    pd.DataFrame({"customer": ids, "sent_at": times}).to_parquet(path := tmp_path / "log.parquet")
    cohort = Cohort.of_file(open_table(path).files[0], stamp(path), DATA, Cache(tmp_path / "cache"))
    draws = cohort.draws()
    return events.sums([draws.assign(is_exact=Clashes.of(draws).are_exact(draws.folded))])[
        0
    ].fillna(0)


@pytest.mark.parametrize("seed", range(3))
def test_sums_equal_a_plain_join(tmp_path, seed):
    random = np.random.default_rng(seed)

    def draw(rows, people):
        times = START + pd.to_timedelta(random.integers(0, 60, rows) * 12, "h")
        return pd.DataFrame({"customer": random.integers(0, people, rows), "at": times})

    orders, log = draw(400, 30).assign(y=random.normal(size=400), returns=1), draw(200, 40)
    events = read_events(tmp_path, orders[:150], orders[150:], others=["returns", "absent"])
    found = sums(tmp_path, events, log.customer, log["at"])
    pairs = log.reset_index().merge(orders, on="customer")
    age = pairs.at_y - pairs.at_x
    inside = pairs[(age >= pd.Timedelta(0)) & (age < WEEK)]
    expected = inside.groupby("index")[["y", "returns"]].sum().reindex(log.index, fill_value=0)
    pd.testing.assert_frame_equal(found, expected.astype(float))


@pytest.mark.parametrize("one", ["2024-03-10", "2024-03-10 17:45"])
def test_dates_guests_and_blank_amounts(tmp_path, one):
    days = ["2024-03-03", "2024-03-04", one, "2024-03-11", "2024-03-05", None]
    orders = pd.DataFrame({"customer": ["7"] * 5 + [None], "at": days, "y": [1, 2, 4, 8, None, 16]})
    found = sums(tmp_path, read_events(tmp_path, orders), [7, 8], ["2024-03-04 09:30"] * 2)
    assert found["y"].tolist() == [6, 0]
    with pytest.raises(DataError, match="'at', row 6"):
        read_events(tmp_path, orders.assign(customer=7))
    with pytest.raises(DataError, match="no column 'y'"):
        read_events(tmp_path, orders.drop(columns="y"))


def test_capitals_and_leading_zeros_matter_only_where_a_list_tells_them_apart(tmp_path):
    orders = pd.DataFrame({"customer": ["AB", "ab", "007", "7"], "at": START, "y": [1, 2, 4, 8]})
    events = read_events(tmp_path, orders)
    assert sums(tmp_path, events, ["Ab", "07"], START)["y"].tolist() == [3, 12]
    assert sums(tmp_path, events, ["AB", "ab", "7", "007"], START)["y"].tolist() == [1, 2, 8, 4]


@pytest.mark.parametrize(
    ("id", "spellings", "strangers"),
    [
        ("1204", ["001204", " 1204 ", "1 204", "1\u00a0204", "01204.0"], ["124", "12040", "C1204"]),
        ("C0012", ["c0012", "C12", "C 0012", "C00012"], ["C120", "D0012", "12"]),
    ],
)
def test_case_padding_and_spaces_lose_no_event(tmp_path, id, spellings, strangers):
    amounts = [1] * len(spellings) + [100] * len(strangers)
    orders = pd.DataFrame({"customer": spellings + strangers, "at": START, "y": amounts})
    assert sums(tmp_path, read_events(tmp_path, orders), [id], START).y[0] == len(spellings)


def test_files_that_share_events_are_refused_but_equal_clicks_are_not(tmp_path):
    random = np.random.default_rng(0)
    for crowd, repeats in ((50, False), (10**6, False), (10**6, True)):
        clicks = pd.DataFrame({"customer": random.integers(0, crowd, 2000), "at": START, "y": 1})
        parts = clicks[: 1200 if repeats else 1000], clicks[1000:]
        if repeats:
            with pytest.raises(DataError, match=r"0\.parquet and 1\.parquet"):
                read_events(tmp_path, *parts)
        else:
            assert read_events(tmp_path, *parts).hours.events.sum() == 2000


def test_a_week_that_stands_twice_is_refused_however_long_the_history(tmp_path):
    random = np.random.default_rng(0)
    weeks = [orders_of(people(week, 100), random) for week in range(101)]
    history = pd.concat(weeks)
    with pytest.raises(DataError, match=r"stands twice in data\.events, in 0\.parquet,"):
        read_events(tmp_path, pd.concat([history, weeks[40], weeks[41]]))
    with pytest.raises(DataError, match=r"0\.parquet and 1\.parquet"):
        read_events(tmp_path, history, weeks[40])


def stream(random, weeks, per_day, hours=range(24), weekdays=range(7)):
    times = START + pd.to_timedelta(random.uniform(0, 7 * weeks, 7 * weeks * per_day), "D")
    return times[times.hour.isin(hours) & times.weekday.isin(weekdays)].as_unit("us")


@pytest.mark.parametrize("dates_only", [False, True])
@pytest.mark.parametrize(
    "habits", [(8,), (2000,), (300, range(9, 18)), (300, range(9, 18), range(5))], ids=str
)
def test_nights_weekends_and_chance_are_no_gaps_but_an_absent_week_is(tmp_path, habits, dates_only):
    times = stream(np.random.default_rng(0), 20, *habits)
    times = times[(times < START + 9 * WEEK) | (times >= START + 10 * WEEK)]
    times = times.normalize() if dates_only else times
    strays = pd.to_datetime(["1970-01-01", "2099-01-01"]).as_unit("us")
    orders = pd.DataFrame({"at": times.append(strays), "y": 1}).reset_index(names="customer")
    events = read_events(tmp_path, orders)
    weeks = np.arange(-1, 21) + 0.4
    starts = events.window_starts((START + pd.to_timedelta(7 * weeks, "D")).as_unit("us").asi8)
    covered = Coverage.of(events, None, starts[:0]).holds(starts)
    assert weeks[~covered].tolist() == [-0.6, 8.4, 9.4, 19.4, 20.4]


def test_whole_events_give_every_outcome(shop):
    assert shop.totals() == shop.true_totals()
    assert not shop.printed


def test_a_list_waits_while_the_export_stalls(shop):
    shop.export(shop.orders[shop.orders["at"] < START + 3 * WEEK + 5 * DAY])
    assert shop.totals() == shop.true_totals(but=[3])
    assert f"1,000 rows: in {shop.names[2]}, the events end on 2024-03-3" in shop.printed
    shop.export(shop.orders)
    assert shop.totals() == shop.true_totals()


def test_complete_until_says_how_far_the_events_are_whole(shop):
    shop.set_events(complete_until="2024-04-01 08:00")
    assert shop.totals() == shop.true_totals(but=[3])
    shop.orders = shop.orders[shop.orders["at"] < START + 3 * WEEK + DAY]
    shop.export(shop.orders)
    shop.set_events(complete_until="2024-04-02")
    accept(shop.project, shop.names[2])
    assert shop.totals() == shop.true_totals()
    with pytest.raises(SettingsError, match="no time"):
        shop.set_events(complete_until="soon") or shop.config


@pytest.mark.parametrize(("first", "last", "lost"), [(14, 21, 2), (0, 3, 0)])
def test_complete_until_hides_no_gap(shop, first, last, lost):
    shop.export(shop.orders[~shop.orders["at"].between(START + first * DAY, START + last * DAY)])
    shop.set_events(complete_until="2024-04-02")
    assert shop.totals() == shop.true_totals(but=[lost])
    assert "the events do not cover" in shop.printed


def test_events_that_start_inside_a_window_are_not_completed_by_a_stray(shop):
    stray = shop.orders[:1].assign(at=pd.Timestamp("1970-01-01 00:00:01"))
    shop.export(pd.concat([stray, shop.orders[shop.orders["at"] > START + WEEK + 2 * DAY]]))
    assert shop.totals() == shop.true_totals(but=[0, 1])
    assert "in log.csv, the events do not cover" in shop.printed
    assert f"lists accept {shop.names[0]}" in shop.printed


def test_an_absent_week_is_left_out_until_somebody_vouches_for_it(shop):
    is_absent = shop.orders["at"].between(START + 2 * WEEK, START + 3 * WEEK)
    shop.export(shop.orders[~is_absent])
    assert shop.totals() == shop.true_totals(but=[2])
    accept(shop.project, shop.names[1])
    assert shop.totals() == shop.true_totals() | {2: 0}


def test_outcomes_outlast_a_rolling_export_and_take_in_late_events(shop, monkeypatch):
    is_late = np.arange(len(shop.orders)) % 10 == 0
    shop.export(shop.orders[~is_late])
    assert shop.totals()[2] < shop.true_totals()[2]
    shop.export(shop.orders)
    monkeypatch.setattr(outcomes, "_ROWS_AT_ONCE", 1500)
    assert shop.totals() == shop.true_totals()
    shop.export(shop.orders[shop.orders["at"] > START + 2 * WEEK + 3 * DAY])
    assert shop.totals() == shop.true_totals(but=[0])


@pytest.mark.parametrize("misspelt", [1, 2])
def test_a_list_whose_ids_match_too_seldom_is_refused_by_name(shop, misspelt):
    ids = shop.orders.customer
    is_misspelt = (ids // 100_000 == 3) & (ids // 2 % misspelt == 0)
    shop.export(
        shop.orders.assign(customer=ids.astype(str).mask(is_misspelt, "C" + ids.astype(str)))
    )
    assert shop.totals() == shop.true_totals(but=[2])
    assert f"1,000 rows: in {shop.names[1]}," in shop.printed
    assert "spells the ids" in shop.printed


@pytest.mark.parametrize("cause", ["season", "harm"])
def test_a_slow_week_or_a_harmful_offer_is_no_misspelling(shop, cause):
    ids = shop.orders.customer
    is_lost = (ids // 100_000 == 3) & (ids % 2 == 1 if cause == "harm" else ids % 4 > 1)
    others = shop.orders[is_lost].assign(customer=1)
    shop.orders = shop.orders[~is_lost]
    shop.export(pd.concat([shop.orders, others]) if cause == "harm" else shop.orders)
    assert shop.totals() == shop.true_totals()


def test_a_zero_padded_list_meets_its_events(shop):
    shop.ledger.retract(shop.ledger.find(shop.names[1]), "")
    shop.send(people(2).assign(customer=lambda frame: frame.customer.map("{:09}".format)))
    assert shop.totals() == shop.true_totals()


def test_events_of_nobody_are_refused(shop):
    shop.export(shop.orders.assign(customer=shop.orders.customer + 50_000))
    with pytest.raises(DataError, match="spells the ids"):
        shop.next_log()


@pytest.mark.parametrize("zoned", ["events", "log"])
def test_times_with_and_without_a_zone_need_time_zone(shop, zoned):
    def in_utc(times):
        return times.dt.tz_localize("Asia/Tokyo").dt.tz_convert("UTC")

    if zoned == "events":
        shop.export(shop.orders.assign(at=in_utc(shop.orders["at"])))
    else:
        log = pd.read_csv(shop.log, parse_dates=["sent_at"])
        log.assign(sent_at=in_utc(log.sent_at)).to_csv(shop.log, index=False)
    with pytest.raises(DataError, match="time_zone"):
        shop.next_log()
    shop.set("data", time_zone="Asia/Tokyo")
    assert shop.totals() == shop.true_totals()


def test_the_events_may_have_a_zone_of_their_own(shop):
    shop.export(shop.orders.assign(at=shop.orders["at"] + pd.Timedelta(hours=9)))
    shop.set("data", time_zone="UTC")
    shop.set_events(time_zone="Asia/Tokyo")
    assert shop.totals() == shop.true_totals()
    with pytest.raises(SettingsError, match="no time zone"):
        shop.set_events(time_zone="Tokyo") or shop.config


def test_events_beside_the_log_are_not_called_unread(shop, capsys):
    (shop.root / "orders" / "orders.csv").rename(shop.log.with_name("orders.csv"))
    shop.set("data", events={"path": "data/raw/orders.csv", "time": "at"})
    note_input(shop.project, shop.config)
    assert "unread" not in capsys.readouterr().err
    shop.log.with_name("another.csv").write_text("x\n")
    note_input(shop.project, shop.config)
    assert "1 more in data/raw went unread" in capsys.readouterr().err


@pytest.mark.parametrize("weeks", [1, 2, 3, 6])
@pytest.mark.parametrize("delays", [(0, 6), (1, 5.5)])
def test_orders_that_only_answer_the_lists_cover_them_until_they_stall(tmp_path, weeks, delays):
    random, sent = np.random.default_rng(0), START + pd.to_timedelta(range(weeks), "W")
    times = sent.repeat(300) + pd.to_timedelta(random.uniform(*delays, 300 * weeks), "D")
    for stalled in (False, True):
        kept = times[times < sent[-1] + 4 * DAY] if stalled else times
        orders = pd.DataFrame({"at": kept.as_unit("us"), "y": 1}).reset_index(names="customer")
        starts = sent.as_unit("us").asi8
        # One or two mailings show no habit, so their last silence could be a stall.
        until = (sent[-1] + (4 if stalled else 7) * DAY).to_pydatetime() if weeks < 3 else None
        coverage = Coverage.of(read_events(tmp_path, orders), until, starts[:1])
        assert coverage.holds(starts).tolist() == [True] * (weeks - 1) + [not stalled]


@pytest.mark.parametrize("seed", range(5))
def test_complete_until_covers_irregular_mailings_whose_answers_die_down(tmp_path, seed):
    random, sent = np.random.default_rng(seed), START + pd.to_timedelta([0, 5, 30, 36, 70], "D")
    times = sent.repeat(300) + pd.to_timedelta(random.exponential(0.8, 1_500), "D")
    orders = pd.DataFrame({"at": times.as_unit("us"), "y": 1}).reset_index(names="customer")
    starts, until = sent.as_unit("us").asi8, (sent[-1] + WEEK).to_pydatetime()
    assert Coverage.of(read_events(tmp_path, orders), until, starts[:1]).holds(starts).all()


def test_the_events_of_one_mailing_may_not_end_early(shop):
    shop.export(shop.orders[shop.orders["at"] < START + 5.5 * DAY])
    with pytest.raises(DataError, match=r"1,000 rows: in log\.csv|log\.csv, the events end"):
        shop.next_log()
    shop.set_events(complete_until="2024-03-12")
    assert list(shop.totals()) == [0]


@pytest.mark.slow
def test_a_statement_runs_no_query_again(shop, monkeypatch):
    monkeypatch.setenv("LIFTGATE_DATABASE_URL", f"sqlite:///{shop.root.parent}/shop.db")
    with closing(sqlite3.connect(shop.root.parent / "shop.db")) as database:
        shop.orders.to_sql("orders", database, index=False)
        shop.set("data", events={"query": "SELECT * FROM orders", "time": "at"})
        shop.set("train", base="linear")
        shop.run_stages()
        database.execute("DROP TABLE orders")
    assert [each["state"] for each in refresh_statement(shop.project)["lists"]] == ["known"] * 3
    with pytest.raises(LiftgateError, match=r"data\.events\.query"):
        earnings(shop.project, DateRange())


@pytest.mark.parametrize(("one", "other"), [("007", "7"), ("aB", "Ab")])
def test_two_people_whom_the_log_tells_apart_stay_apart_in_a_list_that_has_one(shop, one, other):
    shop.send(people(3).assign(customer=[one, *map(str, range(400_001, 401_000))]))
    orders = pd.DataFrame({"customer": [one, other], "at": START + 3.5 * WEEK, "y": [1, 10**6]})
    shop.export(orders, "more.csv")
    # Until something shows that they are two, they are one.
    assert shop.totals()[3] == shop.true_totals()[3] + 1 + 10**6
    log = pd.read_csv(shop.log)
    pd.concat([log, log[:2].assign(customer=[one, other])]).to_csv(shop.log, index=False)
    assert shop.totals()[3] == shop.true_totals()[3] + 1
    records = shop.ledger.names("outcomes")
    people(3).to_csv(batch := shop.root / "batch.csv", index=False)
    with with_outcomes(shop.project, shop.config, batch):
        assert shop.ledger.names("outcomes") == records


def test_a_log_of_case_sensitive_ids_makes_every_id_exact(shop):
    log = pd.read_csv(shop.log)
    twins = log[:40].assign(customer=[f"{letter}{n}" for n in range(20) for letter in "aA"])
    pd.concat([log, twins]).to_csv(shop.log, index=False)
    shop.send(people(3, 1).assign(customer="xY"))
    shop.export(pd.DataFrame({"customer": ["Xy"], "at": START + 3.5 * WEEK, "y": 9}), "more.csv")
    assert shop.totals() == shop.true_totals()


def test_a_new_guardrail_loses_no_outcome_of_a_rolling_export(shop):
    shop.next_log()
    shop.export(shop.orders[shop.orders["at"] > START + 2.5 * WEEK].assign(returns=1))
    shop.set("policy", guardrails={"returns": {"max_increase": 1}})
    with open_books(shop.project, shop.config, "valuing") as books:
        files = [file for each in books.lists for file in books.joined(each).files.values()]
        valued = sorted(pd.read_parquet(file.path).y.sum() for file in files)
    assert valued == sorted(shop.true_totals(but=[0]).values())
    assert list(shop.totals()) == [3]
    assert f"2,000 rows: in {', '.join(shop.names[:2])}, a guardrail was added" in shop.printed
    with matured_lists(shop.project, shop.config) as folder:
        assert len(frames(folder)) == 1
    shop.set("policy", guardrails={})
    assert shop.totals().items() >= shop.true_totals(but=[0]).items()


def test_another_column_of_times_joins_the_lists_again(shop):
    is_early = np.arange(len(shop.orders)) % 5 == 0
    shop.export(shop.orders.assign(paid=shop.orders["at"].mask(is_early, START - 9 * WEEK)))
    assert shop.totals() == shop.true_totals()
    shop.set_events(time="paid")
    shop.orders = shop.orders[~is_early]
    assert shop.totals() == shop.true_totals()


def test_accepting_vouches_for_no_events_that_are_dropped_later(shop):
    for name in ("log.csv", shop.names[0]):
        accept(shop.project, name)
    shop.export(shop.orders[shop.orders["at"] > START + 2 * WEEK])
    shop.set("data", time_zone="UTC")
    assert shop.totals() == shop.true_totals(but=[0, 1])


def test_an_earlier_as_of_erases_no_outcome(shop):
    shop.ledger.retract(shop.ledger.find(shop.names[0]), "")
    shop.ledger.retract(shop.ledger.find(shop.names[1]), "")
    shop.send(pd.concat([people(1), people(2)]))
    shop.next_log()
    shop.export(shop.orders[shop.orders["at"] > START + 3 * WEEK])
    shop.set("data", as_of=str((START + 2.5 * WEEK).date()))
    assert 2 not in shop.totals()
    shop.set("data", as_of=None)
    assert shop.totals().items() >= shop.true_totals(but=[0]).items()
