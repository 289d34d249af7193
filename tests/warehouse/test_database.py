"""Queries in and tables out, on SQLite and a real PostgreSQL server."""

import os
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import stats

from liftgate.core.errors import DataError, LiftgateError, SettingsError, TransientError
from liftgate.sources import loading, shuffling
from liftgate.sources.extract import extract
from liftgate.sources.places import DatabaseTable, Query, delivered, fetched
from tests.warehouse.servers import PASSWORD, free_port, insert, select, sql


def rows_of(query, **how):
    with fetched(Query(query), **how) as path:
        return pq.read_table(path)


def write(name, **columns):
    with delivered(DatabaseTable(name)) as path:
        pq.write_table(pa.table(columns), path)


def tables(database):
    listing = {
        "sqlite": "SELECT name FROM sqlite_master WHERE type = 'table'",
        "postgresql": "SELECT tablename::text FROM pg_tables WHERE schemaname = 'public'",
    }
    return set(select(listing[database]).iloc[:, 0]) - {"liftgate_tables"}


def test_sqlite_numbers_beside_text_keep_their_digits(sqlite):
    sql(
        "CREATE TABLE orders (n INTEGER, amount)",
        "INSERT INTO orders VALUES (1, 12345678.25), (2, 9007199254740993), (3, ''), (4, NULL)",
    )
    found = rows_of("SELECT * FROM orders ORDER BY n DESC; ", keep_order=True).to_pydict()
    assert found == {"n": [4, 3, 2, 1], "amount": [None, "", "9007199254740993", "12345678.25"]}


def test_the_order_of_a_querys_rows_changes_no_byte(database, tmp_path):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "arm": random.choice(["a", "A", "a ", None], 5000),
            "x": random.choice([0.5, 1.5, np.nan], 5000),
            "y": random.integers(0, 400, 5000),
        }
    )
    insert("log", frame)
    for name, order in (("first", "arm, y"), ("second", "y DESC")):
        extract(f"SELECT * FROM log ORDER BY {order};", tmp_path / "out" / name)
    assert (tmp_path / "out/first").read_bytes() == (tmp_path / "out/second").read_bytes()
    found = pd.read_parquet(tmp_path / "out/first")
    in_order = [f.sort_values(["arm", "x", "y"], ignore_index=True) for f in (found, frame)]
    pd.testing.assert_frame_equal(*in_order)
    assert rows_of("SELECT y FROM log ORDER BY y", keep_order=True)["y"].to_pylist() == sorted(
        frame.y
    )


@pytest.mark.parametrize("values_per_table", [3000, 1 << 22])
def test_equal_rows_are_scattered_like_random_draws(tmp_path, monkeypatch, values_per_table):
    monkeypatch.setattr(shuffling, "_VALUES_PER_TABLE", values_per_table)
    kind = np.repeat(np.arange(4), [16_000, 2_000, 1_900, 100])
    table = pa.table({"treated": kind >= 2, "y": kind % 2})
    orders = []
    for name, rows in (("sorted", table), ("reversed", table[::-1])):
        (tmp_path / name).mkdir()
        chunks = (rows.slice(start, 1500) for start in range(0, len(rows), 1500))
        orders.append(pa.concat_tables(shuffling.shuffled(chunks, tmp_path / name)))
    assert orders[0].equals(orders[1])
    found = 2 * orders[0]["treated"].to_numpy() + orders[0]["y"].to_numpy()
    assert np.bincount(found).tolist() == np.bincount(kind).tolist()
    by_place = pd.crosstab(np.arange(len(found)) // 2000, found)
    by_neighbour = pd.crosstab(found[1:] > 0, found[:-1] > 0)
    assert min(stats.chi2_contingency(t).pvalue for t in (by_place, by_neighbour)) > 0.001


@pytest.mark.slow
def test_postgresqls_own_types_arrive_as_what_they_are(postgresql):
    key = uuid.UUID(int=2**127 + 171)
    sql("CREATE TYPE arm AS ENUM ('mail')")
    found = rows_of(
        f"SELECT 1.2::numeric(6, 3) a, 1.200::numeric b, 12345678901234567890::numeric(20) c, "
        f"'{key}'::uuid d, 'mail'::arm e, 'NaN'::numeric(4, 1) f, NULL::uuid g, ARRAY[1] h, true i"
    )
    expected = [Decimal("1.2"), 1.2, 12345678901234567890, str(key), "mail", None, None, [1], True]
    assert list(found.to_pylist()[0].values()) == expected
    for column in ("1::money", "12345678901234567890::numeric", "interval '1 day'"):
        with pytest.raises(DataError, match=r"'odd'.*Cast it"):
            rows_of(f"SELECT {column} AS odd")


def test_a_query_without_rows_has_columns_and_changes_nothing(database):
    insert("log", pd.DataFrame({"y": [1]}))
    assert rows_of("SELECT y FROM log WHERE y > 1").column_names == ["y"]
    with pytest.raises(LiftgateError):
        rows_of("DELETE FROM log")
    assert len(select("SELECT * FROM log")) == 1


def test_a_table_is_replaced_only_if_liftgate_made_it(database):
    name, column = 'next "week"; DROP TABLE people; --', 'uplift_10% "off"\''
    insert("people", pd.DataFrame({"id": [1]}))
    write(name, **{column: [1.5, 2.5]})
    quoted = '"' + name.replace('"', '""') + '"'
    sql(f"CREATE VIEW mailing AS SELECT * FROM {quoted}")
    write(name, **{column: [3.5]})
    assert select("SELECT * FROM mailing").to_dict("list") == {column: [3.5]}
    sql("DROP VIEW mailing")
    write(name, other=["'); --"])
    assert select(f"SELECT * FROM {quoted}").to_dict("list") == {"other": ["'); --"]}

    sql(f"DROP TABLE {quoted}", f"CREATE TABLE {quoted} (theirs int)")
    for theirs in ("people", name, *["PEOPLE"] * (database == "sqlite")):
        with pytest.raises(SettingsError, match="did not make it"):
            write(theirs, id=[2])
    assert select("SELECT * FROM people").id.tolist() == [1]
    assert tables(database) == {"people", name}


@pytest.mark.slow
def test_a_table_may_lie_in_a_schema_and_no_name_is_cut_short(postgresql):
    sql('CREATE SCHEMA IF NOT EXISTS "Crm"')
    for value in (1, 2):
        write("Crm.scored", id=[value])
    assert select('SELECT * FROM "Crm".scored').id.tolist() == [2]
    with pytest.raises(DataError, match="Shorten"):
        write("scored", **{"uplift_" + "x" * 60: [1]})
    assert tables("postgresql") == set()


@pytest.mark.slow
@pytest.mark.parametrize("keep_order", [False, True])
def test_a_connection_that_drops_while_reading_leaves_no_file(postgresql, tmp_path, keep_order):
    query = (
        "SELECT n, repeat('x', 200) t, CASE WHEN n = 150000 THEN "
        "pg_terminate_backend(pg_backend_pid()) END FROM generate_series(1, 300000) n"
    )
    with pytest.raises(TransientError, match="broke off"):
        extract(query, tmp_path / "extract.parquet", keep_order)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_connection_that_drops_while_writing_leaves_the_old_table(postgresql, monkeypatch):
    write("scored", id=[0])
    batches = loading._batches

    def dropping(*arguments):
        for number, batch in enumerate(batches(*arguments)):
            if number == 1:
                sql(
                    "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
                    "WHERE usename = 'crm' AND query LIKE 'COPY%liftgate_draft%' "
                    "AND pid <> pg_backend_pid()"
                )
            yield batch

    monkeypatch.setattr(loading, "_batches", dropping)
    for name in ("scored", "new"):
        with pytest.raises(TransientError, match="broke off"):
            write(name, id=np.arange(200_000))
    assert select("SELECT * FROM scored").id.tolist() == [0]
    assert tables("postgresql") == {"scored"}


@pytest.mark.slow
def test_no_error_shows_the_password_or_a_value(postgresql, monkeypatch):
    url = os.environ["LIFTGATE_DATABASE_URL"]
    insert("people", pd.DataFrame({"mail": ["ann@example.com"]}))
    for address in (
        url,
        url.replace(PASSWORD, f"{PASSWORD}-wrong"),
        url.replace(PASSWORD, f"{PASSWORD}%zz"),
        f"postgresql://127.0.0.1:{free_port()}/crm?password={PASSWORD}",
        url.replace("postgresql", "nodriver"),
        f"password={PASSWORD}",
    ):
        monkeypatch.setenv("LIFTGATE_DATABASE_URL", address)
        with pytest.raises(LiftgateError) as caught:
            rows_of("SELECT mail::int FROM people")
        assert PASSWORD not in caught.value.for_terminal()
        assert "ann@" not in str(caught.value)
        assert ("ann@" in caught.value.for_terminal()) == (address == url)


def test_a_missing_database_is_named_and_not_created(tmp_path, monkeypatch):
    monkeypatch.delenv("LIFTGATE_DATABASE_URL", raising=False)
    with pytest.raises(SettingsError, match="Set LIFTGATE_DATABASE_URL"):
        rows_of("SELECT 1")
    monkeypatch.setenv("LIFTGATE_DATABASE_URL", f"sqlite:///{tmp_path}/typo.db")
    with pytest.raises(SettingsError, match="does not exist"):
        rows_of("SELECT 1")
    assert not list(tmp_path.iterdir())
