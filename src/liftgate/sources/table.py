"""A file, or a folder of files, as one table."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from liftgate.core.errors import DataError
from liftgate.schema.rows import Rows, column_key
from liftgate.schema.settings import ReadOptions
from liftgate.schema.values import as_text, to_arrow, with_wide_codes
from liftgate.sources.file import DataFile, every_column
from liftgate.sources.folder import data_files

_MOST_ROWS = 1 << 18
_MOST_VALUES = 1 << 22


@dataclass(frozen=True, eq=False)
class Table:
    files: tuple[DataFile, ...]
    # Columns that are not wanted may be all null in `chunks`.
    wanted: Callable[[str], bool] = every_column

    @cached_property
    def schema(self) -> pa.Schema:
        """Every file's columns, in order of appearance. Types that clash become text."""
        if len(self.files) == 1:
            own = self.files[0].schema
            return pa.schema([f.with_type(with_wide_codes(f.type)) for f in own], own.metadata)
        fields: dict[str, pa.Field] = {}
        for file in self.files:
            for field in file.schema:
                known = fields.setdefault(column_key(field.name), field.with_nullable(True))
                fields[column_key(field.name)] = known.with_type(_common(known.type, field.type))
        return pa.schema(f.with_type(with_wide_codes(f.type)) for f in fields.values())

    @cached_property
    def columns(self) -> list[str]:
        return list(self.schema.names)

    def narrowed(self, wanted: Callable[[str], bool]) -> "Table":
        return replace(self, wanted=wanted)

    def chunks(self) -> Iterator[Rows]:
        """Rows as each file has them. Errors about their values name the file and the row."""
        size = min(_MOST_ROWS, max(_MOST_VALUES // max(len(self.schema), 1), 1))
        for file in self.files:
            yield from file.chunks(size, self.wanted)

    def aligned(self, rows: Rows) -> pa.Table:
        """A chunk with the columns of `schema`; null where its file lacks one."""
        columns = rows.table.columns
        if len(self.files) > 1:
            by_key = dict(zip(map(column_key, rows.table.column_names), columns, strict=True))
            if len(by_key) < len(columns):
                raise DataError(f"{rows.source} has columns of the same name. Rename all but one.")
            columns = [by_key.get(column_key(name), pa.nulls(len(rows))) for name in self.columns]
        return pa.Table.from_arrays(list(map(_as, self.schema.types, columns)), schema=self.schema)


def _as(kind: pa.DataType, column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
    if column.type == kind:
        return column
    return as_text(to_arrow(column)) if kind == pa.string() else column.cast(kind)


def _common(first: pa.DataType, second: pa.DataType) -> pa.DataType:
    """A type that holds both without loss."""
    if first == second or pa.types.is_null(second):
        return first
    if pa.types.is_null(first):
        return second
    if pa.types.is_signed_integer(first) and pa.types.is_signed_integer(second):
        return pa.int64()
    if pa.types.is_floating(first) and pa.types.is_floating(second):
        return pa.float64()
    return pa.string()


def open_table(
    path: str | Path, options: ReadOptions | None = None, expected: Collection[str] = ()
) -> Table:
    """`expected` names columns that should be there, which helps to find the header."""
    keys, in_folder = frozenset(map(column_key, expected)), Path(path).is_dir()
    return Table(
        tuple(
            DataFile(file, name, in_folder, options or ReadOptions(), keys)
            for name, file in data_files(path).items()
        )
    )
