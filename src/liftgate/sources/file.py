"""One data file of any format, as chunks of rows."""

import csv
import lzma
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

import pyarrow as pa

from liftgate.core.errors import DataError, LiftgateError
from liftgate.schema.labels import hash_labels
from liftgate.schema.rows import Piece, Rows, find_column
from liftgate.schema.settings import ReadOptions
from liftgate.sources import formats
from liftgate.sources.delimited import DelimitedFile
from liftgate.sources.parquet import ParquetFile
from liftgate.sources.records import JsonRecords, Workbook
from liftgate.sources.statistical import StatisticalFile

FormatReader = DelimitedFile | JsonRecords | ParquetFile | StatisticalFile | Workbook

_DAMAGE = (
    *(OSError, EOFError, ValueError, RuntimeError, csv.Error, pa.ArrowException),
    *(lzma.LZMAError, zipfile.BadZipFile, zlib.error),
)
_SMALL_FILE_BYTES = 1 << 27
_USUAL_COMPRESSION = 5


def every_column(name: str) -> bool:
    return True


@dataclass(frozen=True, eq=False)
class DataFile:
    """Nothing is opened until it is needed."""

    path: Path
    name: str
    in_folder: bool
    options: ReadOptions
    # Keys of columns that should be there. They tell a header from a title above it.
    expected: frozenset[str]

    @property
    def is_parquet(self) -> bool:
        return self.path.suffix.lower() in formats.PARQUET_SUFFIXES

    @cached_property
    def reader(self) -> FormatReader:
        with self._explained():
            suffix = formats.suffix_of(self.path)
            if self.is_parquet:
                return ParquetFile(self.path)
            if suffix in formats.PARQUET_SUFFIXES:
                raise DataError(f"{self.name} holds a Parquet file. Unpack it.")
            if suffix in formats.WORKBOOK_SUFFIXES:
                return Workbook(self.path, self.name, self.options, self.expected)
            if suffix in formats.STATISTICAL_SUFFIXES:
                return StatisticalFile(self.path, self.options.encoding)
            formats.refuse_other_formats(self.path, self.name)
            if suffix in formats.JSON_SUFFIXES:
                return JsonRecords(self.path, self.name, self.options.encoding)
            return DelimitedFile(self.path, self.name, self.options.encoding, self.expected)

    @cached_property
    def _partitions(self) -> dict[str, str | None]:
        """The columns that Spark and others keep in folder names, such as `wave=3`."""
        pairs = (unquote(part).partition("=") for part in PurePosixPath(self.name).parts[:-1])
        return {
            name: None if value == "__HIVE_DEFAULT_PARTITION__" else value
            for name, equals, value in pairs
            if equals and find_column(name, self.reader.schema.names, self.name) is None
        }

    @property
    def schema(self) -> pa.Schema:
        schema = self.reader.schema
        for name in self._partitions:
            schema = schema.append(pa.field(name, pa.string()))
        return schema

    @property
    def columns(self) -> list[str]:
        return list(self.schema.names)

    @cached_property
    def expected_rows(self) -> float:
        """Exact for Parquet; for text, an estimate from the first lines; else 0."""
        if self.is_parquet and isinstance(self.reader, ParquetFile):
            return sum(self.reader.group_rows)
        with self._explained(), self.path.open("rb") as raw:
            if formats.suffix_of(self.path) in formats.BINARY_SUFFIXES:
                return 0
            start = formats.decompressed(raw, self.path).read(1 << 22)
            return start.count(b"\n") * self.path.stat().st_size / max(raw.tell(), 1)

    def chunks(self, size: int, wanted: Callable[[str], bool] = every_column) -> Iterator[Rows]:
        """Chunks of `size` rows, and a last shorter one. Columns not `wanted` may be all null."""
        return self._chunks(partial(self.reader.tables, wanted), size, wanted)

    def pieces(
        self, size: int, wanted: Callable[[str], bool], labels: Collection[str]
    ) -> Iterator[Piece]:
        """The chunks, in pieces that a worker reads for itself unless they are too large for one.
        Where they are cut depends on the file alone. `labels` is that of `ParquetFile.tables`."""
        sized: list[tuple[Piece, bool]] = []
        if self.is_parquet and isinstance(self.reader, ParquetFile):
            for groups, start, rows in self.reader.runs(size):
                tables = partial(self.reader.tables, wanted, groups, labels)
                sized.append((partial(self._chunks, tables, size, wanted, start), rows <= 4 * size))
        else:
            # Only a reader that starts at the top can tell a line break in quotes from a row's end.
            swelling = _USUAL_COMPRESSION if formats.is_compressed(self.path) else 1
            is_small = self.path.stat().st_size * swelling <= _SMALL_FILE_BYTES
            sized.append((partial(replace(self).chunks, size, wanted), is_small))
        for piece, is_small in sized:
            yield from [piece] if is_small else (partial(iter, [rows]) for rows in piece())

    def _chunks(
        self,
        tables: Callable[[], Iterable[pa.Table]],
        size: int,
        wanted: Callable[[str], bool],
        start: int = 0,
    ) -> Iterator[Rows]:
        salt = int(hash_labels([f"/{self.name}"])[0]) if self.in_folder else 0
        with self._explained():
            for table in _resized((self._complete(table, wanted) for table in tables()), size):
                yield Rows(table, self.name, start, self.reader.decimal, salt)
                start += len(table)

    def _complete(self, table: pa.Table, wanted: Callable[[str], bool]) -> pa.Table:
        """A table with every column of the file, so that messages can suggest the nearest."""
        names, unread = self.reader.schema.names, pa.nulls(len(table))
        read = table.columns
        if table.column_names != names:
            by_name = dict(zip(table.column_names, read, strict=True))
            read = [by_name.get(name, unread) for name in names]
        columns = [c if wanted(name) else unread for name, c in zip(names, read, strict=True)]
        for value in self._partitions.values():
            columns.append(pa.repeat(pa.scalar(value, pa.string()), len(table)))
        return pa.Table.from_arrays(columns, [*names, *self._partitions])

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except LiftgateError:
            raise
        # A library's own message may quote the file.
        except UnicodeError as error:
            raise DataError(
                f"{self.name} is not {self.options.encoding} text. Set data.encoding, for example "
                "to cp1252, cp932 or utf-16; or, if it is not text, give it the suffix of its "
                "format (.parquet, .xlsx, .csv.gz) or move it away.",
                private=str(error)[:300],
            ) from None
        except _DAMAGE as error:
            cause = getattr(error, "strerror", None) or "it may be damaged, encrypted or cut short"
            raise DataError(
                f"{self.name} cannot be read: {cause}. Export it again.",
                private=str(error).strip()[:300],
            ) from None


def _resized(tables: Iterable[pa.Table], size: int) -> Iterator[pa.Table]:
    held: list[pa.Table] = []
    rows = 0
    for table in tables:
        held.append(table)
        rows += len(table)
        while rows >= size:
            whole = pa.concat_tables(held)
            held, rows = [whole.slice(size)], rows - size
            yield whole.slice(0, size)
    if rows:
        yield pa.concat_tables(held)
