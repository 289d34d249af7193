"""The rows of the user's files, as the frames that their expectations were written for."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from liftgate.core.errors import DataError
from liftgate.schema.column import Column
from liftgate.schema.features import Feature
from liftgate.schema.inference import infer_columns
from liftgate.schema.rows import Rows, column_key
from liftgate.schema.spelling import Spelling
from liftgate.schema.values import MIXED, is_text, matches
from liftgate.sources import Table

CHUNK_ROWS = 1 << 19

# Text has no type, so an expectation's arguments say how to read it: by what it looks like; the
# same, with days rather than times; as written; or as written except for numbers.
Reading = Literal["inferred", "days", "text", "mixed"]
# A frame's columns, each with its reading.
Needs = tuple[tuple[str, Reading], ...]


def chunks_of(
    table: Table, spelling: Spelling, needs: Collection[Needs]
) -> Iterator[dict[Needs, pd.DataFrame]]:
    """For each chunk of rows, a frame for each need."""
    wanted = {pair for each in needs for pair in each}
    # Rows are counted by one column at least.
    keys = {column_key(name) for name, _ in wanted} or {column_key(table.columns[0])}

    def chunks() -> Iterator[Rows]:
        for file in table.files:
            yield from file.chunks(CHUNK_ROWS, lambda name: column_key(name) in keys)

    inferred = dict.fromkeys(name for name, reading in wanted if reading in ("inferred", "days"))
    features = infer_columns(chunks(), inferred, spelling)
    for rows in chunks():
        series = {}
        for name, reading in wanted:
            feature = features.get(name, Feature(name, "category"))
            column = rows.column(name, "", spelling, feature.parser, optional=True)
            series[name, reading] = _series(column, feature, reading)
        index = pd.RangeIndex(len(rows))
        yield {
            each: pd.DataFrame({pair[0]: series[pair] for pair in each}, index) for each in needs
        }


def _series(column: Column, feature: Feature, reading: Reading) -> Any:
    values = column.values
    if not (is_text(values) or values.type == MIXED):
        return values.to_pandas().mask(column.is_missing())
    text = pc.if_else(column.is_missing(), None, column.text())
    written = text.to_pandas()
    if reading == "mixed":
        numbers = pd.to_numeric(written, errors="coerce")
        return written.astype(object).mask(numbers.notna(), numbers)
    # Where a value does not fit, the column stays text, for the expectation to object to.
    with suppress(DataError, pa.ArrowInvalid):
        if reading != "text" and feature.kind == "date":
            times = pd.to_datetime(np.rint(column.dates() * 86_400), unit="s")
            return times.date if reading == "days" else times
        if reading != "text" and feature.kind == "number":
            return _numbers(column, text)
    return written


def _numbers(column: Column, text: pa.Array) -> Any:
    """With the types that pandas gives a CSV file: true and false are truth values, but yes and no
    are text; and whole numbers are integers unless one is blank or has a decimal point."""
    if matches(text, r"(?i)^(true|false|yes|no|[tfyn])$").any():
        return text.cast(pa.bool_()).to_pandas()
    if matches(text, r"^-?\d+$").all():
        return text.cast(pa.int64()).to_numpy()
    return column.numbers()
