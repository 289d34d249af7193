"""Real databases, each with a way to run a statement and to make the table `people`."""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Any

import duckdb
import pandas as pd
import pytest
import sqlglot
from sqlglot import exp

from tests.conftest import skip_outside_ci
from tests.warehouse import servers
from tests.warehouse.conftest import postgresql_server  # noqa: F401

TYPES = {
    bool: "BOOLEAN",
    int: "BIGINT",
    float: "DOUBLE",
    str: "VARCHAR(50)",
    Decimal: "DECIMAL(4, 2)",
    date: "DATE",
    pd.Timestamp: "DATETIME",
}


@dataclass
class Database:
    dialect: str
    connection: Any

    def run(self, statement):
        with closing(self.connection.cursor()) as cursor:
            cursor.execute(statement)
            names = [column[0] for column in cursor.description or ()]
            return pd.DataFrame(list(cursor.fetchall()) if names else [], columns=names)

    def load(self, frame):
        def literal(value):
            if value is None:
                return "NULL"
            return repr(value) if isinstance(value, int | float) else text(value)

        def text(value):
            return exp.Literal.string(str(value)).sql(self.dialect)

        values = frame.astype(object).where(frame.notna(), None)
        columns = (
            f"{exp.to_identifier(name, True).sql()} {TYPES[type(values[name].dropna().iloc[0])]}"
            for name in frame
        )
        self.run("DROP TABLE IF EXISTS people")
        table = f"CREATE TABLE people ({', '.join(columns)})"
        self.run(sqlglot.transpile(table, write=self.dialect)[0])
        rows = (f"({', '.join(map(literal, row))})" for row in values.itertuples(index=False))
        self.run(f"INSERT INTO people VALUES {', '.join(rows)}")


@pytest.fixture(scope="session")
def mariadb_server():
    if shutil.which("mariadb-install-db") is None:
        skip_outside_ci("MariaDB's server is not installed")
    with servers.mariadb() as connection:
        yield connection


SERVERS = [pytest.param(name, marks=pytest.mark.slow) for name in ("postgres", "mysql")]


@pytest.fixture(params=["duckdb", "sqlite", *SERVERS])
def database(request):
    from adbc_driver_postgresql import dbapi

    if request.param == "mysql":
        yield Database("mysql", request.getfixturevalue("mariadb_server"))
        return
    connect = {
        "duckdb": duckdb.connect,
        "sqlite": lambda: sqlite3.connect(":memory:"),
        "postgres": lambda: dbapi.connect(
            request.getfixturevalue("postgresql_server"), autocommit=True
        ),
    }
    with closing(connect[request.param]()) as connection:
        yield Database(request.param, connection)
