"""The database at LIFTGATE_DATABASE_URL, through its ADBC driver."""

import os
import re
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
_OTHER_NAMES = {"postgres": "postgresql", "file": "sqlite"}
_QUOTE_WITH_BACKTICKS = ("bigquery", "databricks", "mysql")
# SQLSTATE classes: a lost connection, a deadlock, no resources, a shutdown.
_PASSING_FAULTS = ("08", "40", "53", "57")


@dataclass(frozen=True)
class Database:
    connection: Any
    vendor: str

    def quoted(self, name: str) -> str:
        return quoted_name(name, "`" if self.vendor in _QUOTE_WITH_BACKTICKS else '"')

    def execute(self, statement: str) -> None:
        with self.connection.cursor() as cursor:
            cursor.execute(statement)


def quoted_name(name: str, mark: str = '"') -> str:
    return mark + name.replace(mark, mark * 2) + mark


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
        raise _explained(error, job, url, is_open=database is not None) from None
    finally:
        if database is not None:
            with suppress(Error):
                database.connection.close()


def _connect(url: str) -> Database:
    # SQLAlchemy's addresses also name a Python driver, as in postgresql+psycopg://.
    parts = re.fullmatch(r"([a-z][a-z0-9]*)(?:\+\w+)?:(.*)", url, re.DOTALL)
    if parts is None:
        raise SettingsError(f"{URL_VARIABLE} must begin with a scheme, such as postgresql://.")
    vendor, uri = _OTHER_NAMES.get(parts[1], parts[1]), f"{parts[1]}:{parts[2]}"
    if parts[1] == "sqlite":
        path = Path(parts[2].removeprefix("///")).absolute()
        if not path.is_file():
            raise SettingsError(
                f"{URL_VARIABLE} names an SQLite file that does not exist. Write sqlite:///crm.db "
                "for a relative path, and sqlite:////data/crm.db for an absolute one."
            )
        uri = path.as_uri()
    # A driver is a Python package, or else a library that the driver manager finds by its name.
    if find_spec(f"adbc_driver_{vendor}") is None:
        return Database(import_module("adbc_driver_manager.dbapi").connect(vendor, uri), vendor)
    return Database(import_module(f"adbc_driver_{vendor}.dbapi").connect(uri), vendor)


def _explained(error: Exception, job: str, url: str, is_open: bool) -> LiftgateError:
    from adbc_driver_manager import AdbcStatusCode

    # The database's words may quote a row or the address.
    private = without_secrets(str(error), url)
    if not is_open:
        return TransientError(
            f"{job} failed: the database did not open. Check {URL_VARIABLE}, that the server is "
            "up, and that its ADBC driver is installed.",
            # A driver quotes whichever piece of a malformed address it stumbled on.
            private=re.sub(r'"[^"]*"', '"…"', private),
        )
    state = getattr(error, "sqlstate", None) or ""
    lost = isinstance(error, OSError) or getattr(error, "status_code", None) == AdbcStatusCode.IO
    if state.startswith(_PASSING_FAULTS) or (lost and not state):
        return TransientError(f"{job} broke off, and nothing was kept.", private=private)
    code = f" (SQLSTATE {state})" if state else ""
    return SettingsError(
        f"{job} failed{code}, and nothing was kept. The terminal shows the reason.", private=private
    )
