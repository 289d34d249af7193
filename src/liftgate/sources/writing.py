"""Writing a table batch by batch, as CSV or Parquet. The file appears whole or not at all."""

import codecs
import gzip
from collections.abc import Collection, Iterable
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq

from liftgate.core.errors import DataError, SettingsError, StorageError
from liftgate.core.storage import replacing
from liftgate.schema.rows import column_key
from liftgate.schema.values import as_text, is_date, is_numeric, is_text, text_bytes, to_arrow
from liftgate.sources.formats import PARQUET_SUFFIXES
from liftgate.sources.formulas import calls_something, would_run

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
# Spreadsheets also split at semicolons and tabs, which could expose a formula mid-field.
_NEEDS_QUOTES = '";\t\r\n'


def write_table(
    path: Path, tables: Iterable[pa.Table], encoding: str = "utf-8", ids: Collection[str] = ()
) -> int:
    """Write tables of one schema, at least one. The suffix of `path` tells the format.

    Returns how many fields got an apostrophe, so that a spreadsheet does not run them.
    The columns named in `ids` never get one: they must join back.
    """
    parquet = path.suffix.lower() in PARQUET_SUFFIXES
    separator = _SEPARATORS.get(Path(path.name.lower().removesuffix(".gz")).suffix)
    if path.is_dir() or not (parquet or separator):
        raise SettingsError(
            f"Cannot write {path}. Name a file that ends in .csv, .csv.gz, .tsv or .parquet."
        )
    tables = iter(tables)
    first = next(tables)
    try:
        with replacing(path) as draft:
            if separator is None:
                _write_parquet(draft, first.schema, chain([first], tables))
                return 0
            header = pa.Table.from_arrays(
                [[name] for name in first.column_names], first.column_names
            )
            writer = _TextWriter(separator, set(map(column_key, ids)))
            return writer.write(draft, chain([header, first], tables), encoding)
    except UnicodeEncodeError as error:
        raise DataError(
            f"Some text cannot be written in {encoding}, which data.encoding names. "
            "Write Parquet instead.",
            private=f"The text is {error.object[error.start : error.end][:60]!r}.",
        ) from None
    except OSError as error:
        raise StorageError(f"{path} was not written: {error}") from None


def _write_parquet(path: Path, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    # Spark and others trust the input's list of columns in the footer over the columns themselves.
    footer = {key: value for key, value in (schema.metadata or {}).items() if key == b"pandas"}
    # Measurements seldom repeat, and finding that out costs more than writing them.
    coded = [field.name for field in schema if not pa.types.is_floating(field.type)]
    with pq.ParquetWriter(path, schema.with_metadata(footer), use_dictionary=coded) as writer:
        for table in tables:
            writer.write_table(table)


class _TextWriter:
    def __init__(self, separator: str, id_keys: set[str]) -> None:
        self._separator, self._id_keys = separator, id_keys
        # The header is row 0.
        self._rows = self._defused = 0

    def write(self, path: Path, tables: Iterable[pa.Table], encoding: str) -> int:
        is_utf8 = codecs.lookup(encoding).name == "utf-8"
        encoder = codecs.getincrementalencoder(encoding)()
        with ExitStack() as stack:
            file: IO[bytes] | gzip.GzipFile = stack.enter_context(path.open("wb"))
            if path.suffix.lower() == ".gz":
                # With no name and no time in it, the same table gives the same bytes.
                file = stack.enter_context(gzip.GzipFile("", "wb", 3, file, mtime=0))
            for table in tables:
                lines = self._lines(table)
                file.write(lines if is_utf8 else encoder.encode(str(lines, "utf-8")))
                self._rows += len(table)
        return self._defused

    def _lines(self, table: pa.Table) -> memoryview:
        columns = list(map(self._field, table.column_names, map(to_arrow, table.columns)))
        contents = [text_bytes(column)[1].tobytes() for column in columns if is_text(column)]
        special = (self._separator + _NEEDS_QUOTES).encode()
        quoted = any(character in content for content in contents for character in special)
        # Arrow quotes all text or none.
        options = arrow_csv.WriteOptions(
            include_header=False,
            delimiter=self._separator,
            quoting_style="needed" if quoted else "none",
        )
        sink = pa.BufferOutputStream()
        arrow_csv.write_csv(pa.Table.from_arrays(columns, table.column_names), sink, options)
        return memoryview(sink.getvalue())

    def _field(self, name: str, column: pa.Array) -> pa.Array:
        if pa.types.is_integer(column.type) or is_date(column):
            return column
        # Arrow would write NaN as a word, and a long id with an exponent.
        if pa.types.is_floating(column.type) and (np.abs(column, dtype=np.float64) < 1e9).all():
            return column
        text = as_text(column)
        if is_numeric(column) or not (risky := would_run(text)).any():
            return text
        if self._rows and column_key(name) in self._id_keys:
            risky[risky] = calls_something(text.filter(risky))
            if risky.any():
                raise DataError(
                    f"Column {name!r}, row {self._rows + risky.argmax()}: a spreadsheet would run "
                    "this id as a formula, and a changed id would not join back. Write Parquet.",
                    private=f"The id is {text[int(risky.argmax())].as_py()[:60]!r}.",
                )
            return text
        self._defused += int(risky.sum())
        # Reading takes the apostrophe off again.
        return pc.if_else(risky, pc.binary_join_element_wise("'", text, ""), text)
