"""Writing a table of the database: whole or not at all, and never over somebody else's."""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from liftgate.core.errors import DataError, SettingsError
from liftgate.core.storage import hash_content
from liftgate.sources.database import URL_VARIABLE, Database, connected, quoted_name, quoted_text

# Beside the tables that liftgate made: hashes of each one's name and columns.
_MADE_TABLES = "liftgate_tables"
# Makes a second writer wait, and then see what the first one wrote. DuckDB locks its whole file.
_TAKING_TURNS = {
    "postgresql": ("SELECT pg_advisory_lock(hashtext('liftgate_tables'))::text", "COMMIT", "BEGIN"),
    "sqlite": ("COMMIT", "BEGIN IMMEDIATE"),
    "duckdb": (),
}


@dataclass(frozen=True)
class _TargetTable:
    database: Database
    schema: str | None
    name: str

    @classmethod
    def named(cls, database: Database, name: str) -> "_TargetTable":
        if database.vendor == "sqlite":
            return cls(database, None, name)
        *places, table = name.split(".", 2)
        if len(places) == 2 and places[0] != (current := database.connection.adbc_current_catalog):
            raise SettingsError(
                f"The table {name} would lie in the database {places[0]!r}, but {URL_VARIABLE} "
                f"names {current!r}. Change one of the two."
            )
        return cls(database, places[-1] if places else None, table)

    def __str__(self) -> str:
        return ".".join(quoted_name(part) for part in (self.schema, self.name) if part)

    def columns(self) -> pa.Schema | None:
        """None if there is no such table, which ends the transaction, except in SQLite."""
        from adbc_driver_manager import AdbcStatusCode, Error

        connection = self.database.connection
        try:
            return connection.adbc_get_table_schema(self.name, db_schema_filter=self.schema)
        except Error as error:
            # DuckDB reports a missing table as an internal error.
            if error.status_code != AdbcStatusCode.NOT_FOUND and "Catalog Error" not in str(error):
                raise
            if self.database.vendor != "sqlite":
                connection.rollback()
            return None

    def append(self, rows: pa.Table | pa.RecordBatchReader, mode: str = "create_append") -> None:
        with self.database.connection.cursor() as cursor:
            cursor.adbc_ingest(self.name, rows, mode, db_schema_name=self.schema)


def require_writable(name: str) -> None:
    """Refuse before the work is done, where `load_table` would after it."""
    with connected(f"Writing the table {name}") as database:
        _own_columns(_TargetTable.named(database, name))


def load_table(path: Path, name: str) -> None:
    """Put the rows of a Parquet file in the table `[[database.]schema.]name`, in place of any."""
    with connected(f"Writing the table {name}") as database, pq.ParquetFile(path) as file:
        for statement in _TAKING_TURNS[database.vendor]:
            database.execute(statement)
        table = _TargetTable.named(database, name)
        old = _own_columns(table)
        # The rows go in under another name, so that readers do not wait for the upload.
        draft = replace(table, name=f"liftgate_draft_{secrets.token_hex(6)}")
        schema = pa.schema(_storable(field, database.vendor) for field in file.schema_arrow)
        draft.append(pa.RecordBatchReader.from_batches(schema, _batches(file, schema)), "create")
        new = draft.columns()
        if new is None or new.names != schema.names:
            raise DataError(f"The database cuts a column name of {name} short. Shorten the name.")
        if old is not None and old.equals(new) and database.vendor != "sqlite":
            # The table keeps its grants, indexes and views.
            database.execute(f"DELETE FROM {table}")
            database.execute(f"INSERT INTO {table} SELECT * FROM {draft}")
            database.execute(f"DROP TABLE {draft}")
        else:
            if old is not None:
                database.execute(f"DROP TABLE {table}")
            if database.vendor == "sqlite":
                # Otherwise a view of the dropped table stops the renaming.
                database.execute("PRAGMA legacy_alter_table = ON")
            database.execute(f"ALTER TABLE {draft} RENAME TO {quoted_name(table.name)}")
        _note_made(table, new)
        database.connection.commit()


def _own_columns(table: _TargetTable) -> pa.Schema | None:
    """The columns of the table, if it exists. Refuses one that liftgate did not make."""
    if not table.name or table.name.lower() == _MADE_TABLES:
        raise SettingsError(f"A table cannot be called {table.name!r}. Choose another name.")
    if (columns := table.columns()) is None:
        return None
    made = replace(table, name=_MADE_TABLES)
    if made.columns() is not None:
        with table.database.connection.cursor() as cursor:
            cursor.execute(f"SELECT * FROM {made}")
            if (hash_content(table.name), hash_content(columns.names)) in cursor.fetchall():
                return columns
    raise SettingsError(
        f"The table {table} exists, and liftgate did not make it or its columns were changed. "
        "Name another table, or drop this one yourself."
    )


def _note_made(table: _TargetTable, columns: pa.Schema) -> None:
    made = replace(table, name=_MADE_TABLES)
    name, names = hash_content(table.name), hash_content(columns.names)
    made.append(pa.table({"name_hash": [name], "columns_hash": [names]}))
    table.database.execute(
        f"DELETE FROM {made} WHERE name_hash = {quoted_text(name)} "
        f"AND columns_hash <> {quoted_text(names)}"
    )


def _storable(field: pa.Field, vendor: str) -> pa.Field:
    kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    if kind == pa.uint64() and vendor != "duckdb":
        # These have only signed integers, in which a large id would turn negative.
        kind = pa.decimal128(20)
    if pa.types.is_decimal(kind) and vendor == "sqlite":
        kind = pa.float64() if kind.scale else pa.string()
    elif pa.types.is_null(kind) or pa.types.is_string_view(kind):
        kind = pa.string()
    return pa.field(field.name, kind)


def _batches(file: pq.ParquetFile, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    for batch in file.iter_batches():
        yield batch.cast(schema)
