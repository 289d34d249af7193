"""The database at LIFTGATE_DATABASE_URL, through its ADBC driver."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pyarrow as pa

from liftgate.core.errors import LiftgateError, SettingsError, TransientError
from liftgate.sources.addresses import without_secrets

URL_VARIABLE = "LIFTGATE_DATABASE_URL"
# By the scheme of an address.
_VENDORS = {
    "postgresql": "postgresql",
    "postgres": "postgresql",
    "sqlite": "sqlite",
    "file": "sqlite",
    "duckdb": "duckdb",
}
# SQLSTATE classes: a lost connection, a deadlock, no resources, a shutdown.
_PASSING_FAULTS = ("08", "40", "53", "57")
# How long to wait for another program that has locked an SQLite or DuckDB file.
_SECONDS_TO_WAIT = 60
_LOCKED = re.compile("database is locked|Could not set lock")


@dataclass(frozen=True)
class Database:
    connection: Any
    vendor: str

    def execute(self, statement: str) -> None:
        with self.connection.cursor() as cursor:
            cursor.execute(statement)

    def is_connected(self) -> bool:
        """Ends the transaction."""
        from adbc_driver_manager import Error

        with suppress(Error):
            self.connection.rollback()
            return True
        # Only a server can be lost.
        return self.vendor != "postgresql"


def quoted_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def quoted_text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


@contextmanager
def connected(job: str) -> Iterator[Database]:
    """A transaction that is rolled back unless it is committed. `job` names it in errors."""
    url = os.environ.get(URL_VARIABLE, "").strip()
    if not url:
        raise SettingsError(
            f"{job} needs a database. Set {URL_VARIABLE}, as in "
            "postgresql://user:password@host/name or sqlite:///crm.db."
        )
    if find_spec("adbc_driver_manager") is None:
        raise SettingsError(f"{job} needs a database driver. Install liftgate[sql].")
    from adbc_driver_manager import Error

    database = None
    try:
        database = _connect(url)
        yield database
    except LiftgateError:
        raise
    except (Error, OSError, pa.ArrowException) as error:
        if isinstance(error, OSError) and error.filename:
            raise
        raise _explained(error, job, url, database) from None
    finally:
        if database is not None:
            with suppress(Error):
                database.connection.close()


def _connect(url: str) -> Database:
    # SQLAlchemy's addresses also name a Python driver, as in postgresql+psycopg://.
    scheme, _, rest = url.partition(":")
    scheme = scheme.partition("+")[0]
    if (vendor := _VENDORS.get(scheme)) is None:
        raise SettingsError(
            f"{URL_VARIABLE} must begin with postgresql://, duckdb:// or sqlite://. From another "
            "warehouse, export the rows as Parquet and name that folder or address instead."
        )
    connect = import_module(f"adbc_driver_{vendor}.dbapi").connect
    if vendor == "postgresql":
        return Database(connect(f"{scheme}:{rest}"), vendor)
    if vendor == "sqlite":
        uri = f"file:{rest}" if scheme == "file" else _existing_file(vendor, rest).as_uri()
        database = Database(connect(uri), vendor)
        database.execute(f"PRAGMA busy_timeout = {int(1000 * _SECONDS_TO_WAIT)}")
        return database
    path, deadline = _existing_file(vendor, rest), time.monotonic() + _SECONDS_TO_WAIT
    while True:
        try:
            database = Database(connect(str(path)), vendor)
            break
        except Exception as error:
            # DuckDB lets one process at a time open a file, and does not wait by itself.
            if not _LOCKED.search(str(error)) or time.monotonic() > deadline:
                raise
            time.sleep(0.1)
    database.execute("SET autoinstall_known_extensions = false")
    return database


def _existing_file(vendor: str, rest_of_url: str) -> Path:
    """The driver would make an empty database under a mistyped name."""
    path = Path(rest_of_url.removeprefix("///")).absolute()
    if not path.is_file():
        raise SettingsError(
            f"{URL_VARIABLE} names a file that does not exist. Write {vendor}:///crm.db for a "
            f"relative path, and {vendor}:////data/crm.db for an absolute one."
        )
    return path


def _explained(error: Exception, job: str, url: str, database: Database | None) -> LiftgateError:
    # The database's words may quote a row or the address.
    private = without_secrets(str(error), url)
    if _LOCKED.search(private):
        return TransientError(
            f"{job} failed: another program has kept the database locked for {_SECONDS_TO_WAIT} "
            "seconds. Close it, or try again later.",
            private=private,
        )
    if database is None:
        return TransientError(
            f"{job} failed: the database did not open. Check {URL_VARIABLE}, and that the server "
            "is up.",
            # A driver quotes whichever piece of a malformed address it stumbled on.
            private=re.sub(r'"[^"]*"', '"…"', private),
        )
    # An error among the rows, such as a division by zero, comes without its SQLSTATE.
    state = getattr(error, "sqlstate", None) or ""
    if state.startswith(_PASSING_FAULTS) or not database.is_connected():
        return TransientError(f"{job} broke off, and nothing was kept.", private=private)
    code = f" (SQLSTATE {state})" if state else ""
    return SettingsError(
        f"{job} failed{code}, and nothing was kept. The terminal shows the reason.", private=private
    )
