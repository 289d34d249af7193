"""Queries in and tables out, on SQLite, DuckDB and a real PostgreSQL server."""

import os
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import stats

from liftgate.core.errors import DataError, LiftgateError, SettingsError, TransientError
from liftgate.sources import database as databases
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
        "duckdb": "SELECT table_name FROM duckdb_tables()",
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
    # DuckDB answers with a count, and the others with no columns.
    with suppress(LiftgateError):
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
    for theirs in ("people", name, *["PEOPLE"] * (database != "postgresql")):
        with pytest.raises(SettingsError, match="did not make it"):
            write(theirs, id=[2])
    assert select("SELECT * FROM people").id.tolist() == [1]
    assert tables(database) == {"people", name}


@pytest.mark.parametrize("vendor", ["duckdb", pytest.param("postgresql", marks=pytest.mark.slow)])
def test_a_table_may_name_its_schema_and_its_database(vendor, request):
    request.getfixturevalue(vendor)
    sql('CREATE SCHEMA IF NOT EXISTS "Sales"')
    own = "crm" if vendor == "duckdb" else "postgres"
    for value, name in enumerate(["Sales.scored", f"{own}.Sales.scored"]):
        write(name, id=[value])
        assert select('SELECT * FROM "Sales".scored').id.tolist() == [value]
    with pytest.raises(SettingsError, match="database 'other'"):
        write("other.Sales.scored", id=[2])


def test_unsigned_ids_are_written_as_given(database):
    ids = [5, 2**63, 2**64 - 1]
    write("scored", id=pa.array(ids, pa.uint64()))
    assert sorted(map(int, select("SELECT CAST(id AS TEXT) AS id FROM scored").id)) == ids


@pytest.mark.parametrize("vendor", ["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def test_writers_that_overlap_leave_one_whole_table(vendor, request):
    request.getfixturevalue(vendor)
    for _ in ("a new table", "an old one"):
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(lambda run: write("scored", run=np.full(20_000, run)), range(4)))
        assert select("SELECT count(*) AS n FROM scored GROUP BY run").n.tolist() == [20_000]
    assert tables(vendor) == {"scored"}


@pytest.mark.parametrize("vendor", ["sqlite", "duckdb"])
def test_a_file_that_another_program_has_locked_is_waited_for(vendor, request, monkeypatch):
    request.getfixturevalue(vendor)
    write("scored", id=[1])
    path = os.environ["LIFTGATE_DATABASE_URL"].partition(":///")[2]
    hold = {
        "sqlite": "import sqlite3; held = sqlite3.connect(path); held.execute('BEGIN EXCLUSIVE')",
        "duckdb": "import duckdb; held = duckdb.connect(path)",
    }
    program = f"path = {path!r}; {hold[vendor]}; print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        ThreadPoolExecutor(1) as thread,
        subprocess.Popen([sys.executable, "-c", program], **pipes) as holder,
    ):
        holder.stdout.readline()
        with monkeypatch.context() as patch:
            patch.setattr(databases, "_SECONDS_TO_WAIT", 0.1)
            with pytest.raises(TransientError, match="locked"):
                rows_of("SELECT * FROM scored")
        waiting = thread.submit(rows_of, "SELECT * FROM scored")
        with pytest.raises(TimeoutError):
            waiting.result(0.5)
        holder.communicate(b"\n")
        assert waiting.result()["id"].to_pylist() == [1]


@pytest.mark.parametrize("ending", [";\n", " -- why", "; -- why;\n\n", " /* a; b */ ;;\r\n"])
def test_a_query_may_end_as_in_a_file(database, ending):
    assert rows_of(f"-- it's one\nSELECT '; --' AS a{ending}").to_pydict() == {"a": ["; --"]}


@pytest.mark.parametrize("vendor", ["duckdb", pytest.param("postgresql", marks=pytest.mark.slow)])
def test_an_infinite_date_is_missing_and_a_faulty_row_is_final(vendor, request):
    request.getfixturevalue(vendor)
    found = rows_of(
        "SELECT t::date a, t::timestamp b, t::timestamptz c "
        "FROM (VALUES ('infinity'), ('-infinity'), ('9999-12-30')) AS given (t)"
    )
    assert [column.null_count for column in found.columns] == [2, 2, 2]
    assert found["a"].drop_null().to_pylist() == [date(9999, 12, 30)]
    faulty = "1 / (n - 3)" if vendor == "postgresql" else "(n || repeat('x', n // 3))::int"
    with pytest.raises(SettingsError, match="nothing was kept"):
        rows_of(f"SELECT {faulty} FROM generate_series(1, 9) AS series (n)")


@pytest.mark.parametrize("scheme", ["snowflake", "bigquery", "redshift"])
def test_another_warehouse_is_refused_with_a_way_out(scheme, monkeypatch):
    monkeypatch.setenv("LIFTGATE_DATABASE_URL", f"{scheme}://127.0.0.1/crm")
    with pytest.raises(SettingsError, match="export the rows as Parquet"):
        rows_of("SELECT 1")


@pytest.mark.slow
def test_no_name_is_cut_short(postgresql):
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
    for scheme in ("sqlite", "duckdb"):
        monkeypatch.setenv("LIFTGATE_DATABASE_URL", f"{scheme}:///{tmp_path}/typo.db")
        with pytest.raises(SettingsError, match="does not exist"):
            rows_of("SELECT 1")
    assert not list(tmp_path.iterdir())
