"""Columns of any type as Arrow arrays, and as text."""

import json
import math
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from liftgate.core.arrays import Flags, Floats

# What makes a spreadsheet run a field. The CSV writer puts an apostrophe before it.
FORMULA_START = r"\s*[=+\-@]"
# A column whose values each have a type of their own, as in a workbook or in JSON: every value
# as text, and beside it the number that it was stored as, if it was one.
MIXED = pa.struct([("text", pa.string()), ("number", pa.float64())])
_NUMBER_TYPES = (int, float, Decimal, np.integer, np.floating)


def to_arrow(values: Any) -> pa.Array:
    """A series, array or list as one Arrow array."""
    if isinstance(values, pa.ChunkedArray):
        if values.num_chunks == 1:
            return values.chunk(0)
        with suppress(pa.ArrowInvalid):
            return values.combine_chunks()
        return values.cast(with_wide_codes(values.type)).combine_chunks()
    if isinstance(values, pa.Array):
        return values
    dtype = getattr(values, "dtype", None)
    if isinstance(dtype, pd.CategoricalDtype):
        codes = pd.Categorical(values).codes
        return pa.DictionaryArray.from_arrays(codes, to_arrow(dtype.categories), mask=codes < 0)
    if isinstance(dtype, pd.IntervalDtype | pd.PeriodDtype):
        values = values.astype("str")
    try:
        return to_arrow(pa.array(values, from_pandas=True))
    except (pa.ArrowException, OverflowError, TypeError):
        return mixed([None if pd.isna(value) is True else value for value in values])


def with_wide_codes(kind: pa.DataType) -> pa.DataType:
    """Together, a category's chunks may have more levels than one chunk's codes can count."""
    if pa.types.is_dictionary(kind):
        return pa.dictionary(pa.int32(), kind.value_type, kind.ordered)
    return kind


def mixed(values: Sequence[object]) -> pa.Array:
    """Python values of any types as a `MIXED` array. Empty text is null."""
    text = pa.array([value_text(value) or None for value in values], pa.string())
    stored = np.array([_is_number(value) for value in values], dtype=bool)
    numbers = pc.if_else(stored, text, None).cast(pa.float64())
    return pa.StructArray.from_arrays([text, numbers], fields=list(MIXED), mask=text.is_null())


def _is_number(value: object) -> bool:
    return isinstance(value, _NUMBER_TYPES) and not isinstance(value, bool | np.timedelta64)


def is_text(values: pa.Array | pa.Field) -> bool:
    return values.type in (pa.string(), pa.large_string(), pa.string_view())


def without_views(table: pa.Table) -> pa.Table:
    """Arrow can neither filter nor take from the views in which Polars keeps text."""
    fields = [field.with_type(_without_view(field.type)) for field in table.schema]
    schema = pa.schema(fields, table.schema.metadata)
    if schema == table.schema:
        return table
    return pa.Table.from_arrays(
        [column.cast(field.type) for column, field in zip(table.columns, fields, strict=True)],
        schema=schema,
    )


def _without_view(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(kind) and kind.value_type == pa.string_view():
        return pa.dictionary(pa.int32(), pa.string(), kind.ordered)
    return {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}.get(kind, kind)


def is_numeric(values: pa.Array) -> bool:
    checks = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return any(check(values.type) for check in checks)


def stored_numbers(values: pa.Array) -> Floats | None:
    """The values that are stored as numbers, and NaN for the others. None if the type has none."""
    if pa.types.is_dictionary(values.type):
        numbers = stored_numbers(values.dictionary)
        return None if numbers is None else np.asarray(pa.array(numbers).take(values.indices))
    if values.type == MIXED:
        return np.asarray(values.flatten()[1])
    if pa.types.is_duration(values.type):
        # In seconds, because the stored unit may differ between training and a batch.
        return np.asarray(values.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s"))
    if pa.types.is_decimal(values.type):
        # By way of the digits, which gives the nearest float. Arrow's own cast does not.
        values = values.cast(pa.string())
    elif not is_numeric(values):
        return None
    return np.asarray(values.cast(pa.float64(), safe=False))


def is_date(values: pa.Array) -> bool:
    return bool(pa.types.is_date(values.type) or pa.types.is_timestamp(values.type))


def flags(condition: pa.Array) -> Flags:
    """An Arrow condition in NumPy, false where it is null."""
    return np.asarray(condition.fill_null(False))


def matches(text: pa.Array, pattern: str) -> Flags:
    if not len(text):
        return np.zeros(0, dtype=bool)
    return flags(pc.match_substring_regex(text, pattern))


def holds(text: pa.Array, character: str) -> bool:
    """Whether any value has this character. Far quicker than asking of each."""
    return character.encode() in text_bytes(text)[1].tobytes()


def as_text(values: pa.Array) -> pa.Array:
    """Values as they would be typed. Null and NaN become null."""
    if pa.types.is_dictionary(values.type):
        return as_text(values.dictionary).take(values.indices)
    if values.type == MIXED:
        return values.flatten()[0]
    if pa.types.is_boolean(values.type):
        return pc.if_else(values, "True", "False")
    if pa.types.is_duration(values.type):
        values = pa.array(stored_numbers(values))
    if pa.types.is_decimal(values.type):
        text = values.cast(pa.string())
        # Arrow gives zero and small numbers an exponent.
        small = matches(text, "E")
        digits = [f"{value:f}" for value in values.filter(small).to_pylist()]
        return pc.replace_with_mask(text, small, pa.array(digits, pa.string()))
    if pa.types.is_floating(values.type):
        numbers = values.to_numpy(zero_copy_only=False)
        text = pa.array(numbers, from_pandas=True).cast(pa.string())
        # Arrow writes these with an exponent, which no id or code has.
        size = np.abs(numbers, dtype=np.float64)
        long = (size >= 1e9) & (size < 2.0**63) & (size == np.floor(size))
        if long.any():
            whole = pa.array(np.where(long, numbers, 0).astype(np.int64))
            text = pc.if_else(long, whole.cast(pa.string()), text)
        return text
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        if values.type != pa.uuid():
            return values.cast(pa.string())
    return pa.array([value_text(value) for value in values.to_pylist()], pa.string())


def value_text(value: object) -> str | None:
    """One value from a workbook, a JSON record or a nested column, as text."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, float) and math.isnan(value):
        return None
    if isinstance(value, float) and value.is_integer() and abs(value) < 2.0**63:
        return str(int(value))
    return value.hex() if isinstance(value, bytes) else str(value)


def text_bytes(text: pa.Array) -> tuple[NDArray[np.int32], NDArray[np.uint8]]:
    """Where each value of a string array starts (and the last one ends), and their bytes."""
    _, offsets, content = text.buffers()
    if not len(text) or content is None:
        return np.zeros(len(text) + 1, dtype=np.int32), np.zeros(0, dtype=np.uint8)
    starts = np.frombuffer(offsets, np.int32, len(text) + 1, 4 * text.offset)
    return starts - starts[0], np.frombuffer(content, np.uint8, starts[-1] - starts[0], starts[0])
