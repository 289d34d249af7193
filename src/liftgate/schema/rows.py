"""Rows of a frame or file, and their columns by name."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from liftgate.core.arrays import Flags, Hashes, Integers, hash_together
from liftgate.core.errors import DataError
from liftgate.schema.column import Column
from liftgate.schema.labels import did_you_mean, label_key
from liftgate.schema.parser import Parser
from liftgate.schema.spelling import NULL_WORDS, Spelling
from liftgate.schema.values import to_arrow, without_views

# What messages call one person who is given as a mapping.
RECORD = "The record"

column_key = lru_cache(maxsize=16_384)(label_key)


def find_column(name: str, columns: Sequence[str], source: str = "The data") -> int | None:
    """The position of the column called `name`, allowing for other spaces and letter case."""
    if columns.count(name) == 1:
        return columns.index(name)
    key = column_key(name)
    found = [place for place, column in enumerate(columns) if column_key(column) == key]
    if len(found) > 1:
        raise DataError(f"{source} has {len(found)} columns called {name!r}. Rename all but one.")
    return found[0] if found else None


def require_column(name: str, columns: Sequence[str], source: str, role: str) -> int:
    place = find_column(name, columns, source)
    if place is None:
        advice, private = did_you_mean(name, columns, "Check its name, and the header.")
        raise DataError(f"{source} has no column {name!r} ({role}). {advice}", private=private)
    return place


def field_of(record: Mapping[str, Any], name: str, role: str | None = None) -> Any:
    """One person's value in a column. With a `role`, it must be there; without, it may be None."""
    if name in record:
        return record[name]
    keys = list(record.keys())
    names = list(map(str, keys))
    place = require_column(name, names, RECORD, role) if role else find_column(name, names)
    return None if place is None else record[keys[place]]


def require_frame(given: object) -> pd.DataFrame:
    """A pandas, Polars or Arrow frame as pandas, with its columns' types intact."""
    if isinstance(given, pd.DataFrame):
        return given
    frame: pd.DataFrame = _arrow_table(given).to_pandas(
        types_mapper=_lossless, ignore_metadata=True
    )
    return frame


def _arrow_table(given: object) -> pa.Table:
    # A lone column offers a stream too, which Arrow refuses as a table.
    with suppress(pa.ArrowInvalid):
        if hasattr(given, "__arrow_c_stream__"):
            return without_views(pa.table(given))
    raise DataError(f"Expected a pandas, Polars or Arrow DataFrame, not {type(given).__name__}.")


def _lossless(kind: pa.DataType) -> Any:
    """NumPy's types would turn long ids into floats as soon as one is missing."""
    if pa.types.is_integer(kind) or pa.types.is_decimal(kind) or pa.types.is_date(kind):
        return pd.ArrowDtype(kind)
    return pd.BooleanDtype() if pa.types.is_boolean(kind) else None


def _part_of_name(label: str) -> str:
    return "none" if label_key(label) in ("", *NULL_WORDS) else label


@dataclass(frozen=True, eq=False)
class Rows:
    """Consecutive rows of one file or frame, which know where they came from."""

    table: pa.Table
    source: str = "The data"
    # The number of the first row, from 0; or of each row, once some are left out.
    start: int | Integers = 0
    # "," if the file is written with decimal commas; "?" if some column in it may be.
    decimal: str | None = None
    # Sets the rows of one file in a folder apart from those of another.
    salt: int = 0

    @classmethod
    def of(cls, given: "pd.DataFrame | pa.Table | Rows", wanted: Callable[[str], bool]) -> "Rows":
        """Rows from whatever holds them. Of a frame, only the `wanted` columns are converted."""
        if isinstance(given, Rows):
            return given
        if not isinstance(given, pd.DataFrame):
            return cls(_arrow_table(given))
        names = [str(name) for name in given.columns]
        unread = pa.nulls(len(given))
        arrays = [
            to_arrow(given.iloc[:, place]) if wanted(name) else unread
            for place, name in enumerate(names)
        ]
        return cls(pa.Table.from_arrays(arrays, names))

    def __len__(self) -> int:
        return int(self.table.num_rows)

    @property
    def numbers(self) -> Integers:
        if isinstance(self.start, int):
            return np.arange(self.start, self.start + len(self), dtype=np.uint64)
        return self.start

    def keys(self) -> Hashes:
        """What stands for each row's person where there is no id."""
        keys = self.numbers.astype(np.uint64, copy=not isinstance(self.start, int))
        keys += np.uint64(self.salt)
        return keys

    def filter(self, keep: Flags) -> "Rows":
        if keep.all():
            return self
        return replace(self, table=self.table.filter(keep), start=self.numbers[keep])

    @cached_property
    def _namesakes(self) -> dict[str, list[tuple[int, str]]]:
        """The position and name of each column, by its key: a wide table is searched only once."""
        namesakes: dict[str, list[tuple[int, str]]] = {}
        for place, name in enumerate(self.table.column_names):
            namesakes.setdefault(column_key(name), []).append((place, name))
        return namesakes

    def place_of(self, name: str) -> int | None:
        alike = self._namesakes.get(column_key(name), [])
        found = find_column(name, [column for _, column in alike], self.source)
        return None if found is None else alike[found][0]

    def has(self, name: str | tuple[str, ...]) -> bool:
        names = (name,) if isinstance(name, str) else name
        return all(self.place_of(each) is not None for each in names)

    def ids(self, columns: Sequence[str], setting: str, spelling: Spelling) -> Hashes:
        """A hash of the person or cluster that `columns` name together, for each row."""
        return hash_together(
            [self.column(name, setting, spelling).ids(setting) for name in columns]
        )

    def column(
        self,
        name: str | tuple[str, ...],
        role: str,
        spelling: Spelling,
        parser: Parser | None = None,
        *,
        optional: bool = False,
    ) -> Column:
        """`role` says why the column is wanted. An `optional` one that is absent is all missing.
        Several columns give their labels joined by _, with `none` for a blank."""
        if not isinstance(name, str):
            parts = [self.column(each, role, spelling, optional=optional) for each in name]
            texts = [
                pa.array(map(_part_of_name, labels), pa.string()).take(codes)
                for codes, labels in (part.labels() for part in parts)
            ]
            joined = pc.binary_join_element_wise(*texts, "_")
            return replace(parts[0], name=", ".join(name), values=joined)
        place = self.place_of(name)
        if place is None and not optional:
            require_column(name, self.table.column_names, self.source, role)
        values = pa.nulls(len(self), pa.string()) if place is None else self.table.column(place)
        parser = parser or Parser()
        return Column(
            name, to_arrow(values), spelling, parser, self.source, self.start, self.decimal
        )


# Reads some chunks of a file when it is called, in any process.
Piece = Callable[[], Iterable[Rows]]
