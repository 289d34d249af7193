"""The rows of a query, as a Parquet file."""

from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import sqlglot

from liftgate.core.errors import DataError
from liftgate.core.storage import replacing
from liftgate.sources.database import connected, quoted_name
from liftgate.sources.shuffling import joined_up, shuffled

# SQLite's columns have no types, so its driver takes them from the first batch.
_SQLITE_BATCH_ROWS = 1 << 20
_HEX_DIGITS = np.frombuffer(b"0123456789abcdef", dtype=np.uint8)
# A date of `infinity` arrives at either end of its integer type, far beyond any real one.
_INFINITE_SHARE = 0.99


def extract(sql: str, target: Path, keep_order: bool = False, job: str = "the query") -> None:
    """Unless `keep_order`, the file's bytes depend on the rows alone. It is written whole."""
    with (
        replacing(target) as draft,
        TemporaryDirectory(prefix=".", dir=target.parent) as scratch,
        closing(_fetch(sql, job)) as fetched,
    ):
        tables = joined_up(_ahead(fetched))
        _write(draft, _ahead(tables if keep_order else shuffled(tables, Path(scratch))), job)


def _fetch(sql: str, job: str) -> Generator[pa.Table, None, None]:
    """At least one table, so that a query without rows still has columns."""
    with connected(f"Running {job}") as database, database.connection.cursor() as cursor:
        if database.vendor == "sqlite":
            options = {"adbc.sqlite.query.batch_rows": str(_SQLITE_BATCH_ROWS)}
            cursor.adbc_statement.set_options(**options)
        sql = _without_ending(sql, database.vendor)
        cursor.execute(sql)
        reader = cursor.fetch_record_batch()
        if not reader.schema.names:
            raise DataError(f"Running {job} gives no columns. It must be a SELECT.")
        tables = map(pa.table, reader)
        first = next(tables, reader.schema.empty_table())
        if database.vendor == "sqlite" and any(map(_has_rounded_numbers, first.columns)):
            cursor.execute(_casting_text(sql, first.schema))
            tables = map(pa.table, cursor.fetch_record_batch())
            first = next(tables, first.slice(0, 0))
        yield _plain(first)
        yield from map(_plain, tables)


def _without_ending(sql: str, vendor: str) -> str:
    """Without the semicolons and comments at its end, so that it can stand in parentheses."""
    # The database explains what cannot be read.
    with suppress(sqlglot.TokenError, ValueError):
        tokens = sqlglot.tokenize(sql, "postgres" if vendor == "postgresql" else vendor)
        last = max(t.end for t in tokens if t.token_type != sqlglot.TokenType.SEMICOLON)
        return sql[: last + 1]
    return sql


def _has_rounded_numbers(column: pa.ChunkedArray) -> bool:
    """In a column that also has text, such as '' for a blank, SQLite's driver keeps 7 digits."""
    rounded = r"^-?\d\.\d{6}e[+-]\d+$"
    return pa.types.is_string(column.type) and bool(
        pc.any(pc.match_substring_regex(column, rounded)).as_py()
    )


def _casting_text(sql: str, schema: pa.Schema) -> str:
    """The same query, in which SQLite itself writes the numbers of a text column."""
    inner = [f"c{place}" for place in range(len(schema))]
    columns = ", ".join(
        (f"CAST({name} AS TEXT)" if pa.types.is_string(field.type) else name)
        + f" AS {quoted_name(field.name)}"
        for name, field in zip(inner, schema, strict=True)
    )
    rows = f"liftgate_rows({', '.join(inner)}) AS ({sql})"
    return f"WITH {rows} SELECT {columns} FROM liftgate_rows"


def _ahead(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Make the next table in a thread while the caller works on this one."""
    # The first may take long, and only this thread hears Ctrl-C.
    table = next(tables, None)
    with ThreadPoolExecutor(1) as thread:
        while table is not None:
            coming = thread.submit(next, tables, None)
            yield table
            table = coming.result()


def _write(path: Path, tables: Iterable[pa.Table], job: str) -> None:
    tables = iter(tables)
    first = next(tables)
    for field in first.schema:
        if pa.types.is_interval(field.type):
            raise DataError(
                f"The column {field.name!r} of {job} is an interval. Cast it to a number."
            )
    text = [field.name for field in first.schema if pa.types.is_string(field.type)]
    # Compressing measurements and finding their ranges costs much of the fetch, and saves little.
    codecs = {f.name: "none" if pa.types.is_floating(f.type) else "snappy" for f in first.schema}
    with pq.ParquetWriter(
        path, first.schema, use_dictionary=text, compression=codecs, write_statistics=False
    ) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def _plain(table: pa.Table) -> pa.Table:
    """The table in Arrow's ordinary types, without the driver's notes."""
    columns = [_plain_column(f, c) for f, c in zip(table.schema, table.columns, strict=True)]
    return pa.table(columns, names=table.column_names)


def _plain_column(field: pa.Field, column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
    notes = field.metadata or {}
    declared = notes.get(b"POSTGRESQL:type", b"")
    if declared == b"money":
        raise DataError(f"The unit of the money column {field.name!r} varies. Cast it to numeric.")
    if pa.types.is_dictionary(field.type):
        return column.cast(field.type.value_type)
    if pa.types.is_date32(field.type) or pa.types.is_timestamp(field.type):
        return _without_infinity(column)
    if not isinstance(field.type, pa.BaseExtensionType):
        return column
    values = column.combine_chunks().storage
    if field.type == pa.uuid():
        return _uuid_text(values)
    if declared == b"numeric":
        return _numbers(field.name, values, int(notes.get(b"POSTGRESQL:typmod", -1)))
    # Enumerations have no name that the driver knows.
    return values.cast(pa.string()) if declared.startswith((b"unnamed", b"citext")) else values


def _without_infinity(times: pa.ChunkedArray) -> pa.ChunkedArray:
    bits = times.type.bit_width
    stored, limit = times.cast(f"int{bits}"), int(_INFINITE_SHARE * 2 ** (bits - 1))
    return pc.if_else(pc.and_(pc.greater(stored, -limit), pc.less(stored, limit)), times, None)


def _numbers(name: str, digits: pa.Array, modifier: int) -> pa.Array:
    """PostgreSQL's `numeric` arrives as text, in which 1.200 could pass for twelve hundred."""
    precision, scale = divmod(modifier - 4, 1 << 16)
    if 0 <= scale <= precision <= 38:
        known = pc.if_else(pc.equal(digits, "nan"), pa.scalar(None, pa.string()), digits)
        return known.cast(pa.decimal128(precision, scale))
    numbers = digits.cast(pa.float64())
    if pc.any(pc.greater_equal(pc.abs(numbers), 2.0**53)).as_py():
        raise DataError(f"The column {name!r} would lose digits. Cast it to text or to a float.")
    return numbers


def _uuid_text(values: pa.Array) -> pa.Array:
    filled = values.fill_null(bytes(16))
    octets = np.frombuffer(filled.buffers()[1], np.uint8, 16 * len(filled), 16 * filled.offset)
    digits = _HEX_DIGITS[np.column_stack([octets >> 4, octets & 15])].reshape(-1, 32)
    spelled = np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1).view("S36").ravel()
    return pa.array(spelled, mask=np.asarray(values.is_null())).cast(pa.string())
