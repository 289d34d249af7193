"""The user's rows as the frames that their expectations are run on."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from liftgate.core.errors import DataError
from liftgate.schema.features import Feature
from liftgate.schema.inference import infer_columns
from liftgate.schema.rows import Column, Rows, column_key
from liftgate.schema.spelling import Spelling
from liftgate.sources import Table

CHUNK_ROWS = 1 << 19
_LARGEST_EXACT = 2.0**53


@dataclass(frozen=True)
class Needs:
    """The columns of a frame, and whether text stays as it was written."""

    columns: tuple[str, ...]
    as_written: bool


@dataclass(frozen=True, eq=False)
class FrameRows:
    frame: pd.DataFrame

    @property
    def columns(self) -> list[str]:
        return list(self.frame.columns)

    def frames(self, needs: Collection[Needs]) -> Iterator[Mapping[Needs, pd.DataFrame]]:
        yield {each: self.frame[list(each.columns)] for each in needs}


@dataclass(frozen=True, eq=False)
class FileRows:
    """Typed columns keep their types. Text is read as a feature would be, as numbers or dates."""

    table: Table
    spelling: Spelling

    @property
    def columns(self) -> list[str]:
        return self.table.columns

    def frames(self, needs: Collection[Needs]) -> Iterator[Mapping[Needs, pd.DataFrame]]:
        """For each chunk of rows, a frame for each need."""
        wanted = {(name, each.as_written) for each in needs for name in each.columns}
        parsed = dict.fromkeys(sorted(name for name, as_written in wanted if not as_written))
        features = infer_columns(self._chunks(parsed), parsed, self.spelling)
        for rows in self._chunks({name for name, _ in wanted}):
            series = {
                (name, as_written): self._series(rows, name, None if as_written else features[name])
                for name, as_written in wanted
            }
            yield {
                each: pd.DataFrame(
                    {name: series[name, each.as_written] for name in each.columns},
                    index=pd.RangeIndex(len(rows)),
                )
                for each in needs
            }

    def _chunks(self, names: Collection[str]) -> Iterator[Rows]:
        # Rows are counted by one column at least.
        keys = set(map(column_key, names or self.columns[:1]))
        for file in self.table.files:
            yield from file.chunks(CHUNK_ROWS, lambda name: column_key(name) in keys)

    def _series(self, rows: Rows, name: str, feature: Feature | None) -> Any:
        parser = feature.parser if feature else None
        column = rows.column(name, "", self.spelling, parser, optional=True)
        if column.split()[1] is None and not self.spelling.missing:
            return column.values.to_pandas()
        # Where a value does not fit, the column stays text, for the expectation to object to.
        with suppress(DataError):
            if feature is not None and feature.kind == "number":
                return _numbers(column)
            if feature is not None and feature.kind == "date":
                return pd.to_datetime(np.rint(column.dates() * 86_400), unit="s")
        return pc.if_else(column.is_missing(), None, column.text()).to_pandas()


def _numbers(column: Column) -> Any:
    """Whole numbers without a blank are integers, as pandas reads them."""
    numbers = column.numbers()
    if not (numbers == np.floor(numbers)).all():
        return numbers
    if np.abs(numbers).max(initial=0) < _LARGEST_EXACT:
        return numbers.astype(np.int64)
    with suppress(pa.ArrowInvalid):
        return column.text().cast(pa.int64()).to_numpy()
    return numbers
