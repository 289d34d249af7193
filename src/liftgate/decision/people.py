"""The columns that a policy reads besides its features: ids, values, costs and eligibility."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from liftgate.core.arrays import Flags, Floats, Hashes
from liftgate.core.errors import DataError
from liftgate.decision.economics import Economics
from liftgate.decision.offers import Context
from liftgate.schema.features import Schema
from liftgate.schema.limits import LARGEST_NUMBER
from liftgate.schema.rows import Rows, require_column
from liftgate.schema.values import to_arrow

Record = Mapping[str, Any]
_RECORD = "The record"


def read_context(rows: Rows, schema: Schema, economics: Economics) -> Context:
    kinds = economics.extra_columns.context
    columns = {name: schema.column(rows, name, economics.role_of(name)) for name in kinds}
    context = {n: c.flags() if kinds[n] == "flag" else c.numbers() for n, c in columns.items()}
    economics.check(context, lambda name, faulty, problem: columns[name].refuse(faulty, problem))
    return _as_in_cells(context)


def _as_in_cells(context: Context) -> Context:
    """Rounded as training saw it, so that people who were tied then are tied still."""
    return {name: values.astype(np.float32).astype(np.float64) for name, values in context.items()}


def read_ids(rows: Rows, schema: Schema, column: str | None) -> Hashes | None:
    """None if the rows have no such column."""
    if column is None or not rows.has(column):
        return None
    return schema.column(rows, column, "data.id").ids("data.id")


def context_of_records(records: Sequence[Record], schema: Schema, economics: Economics) -> Context:
    """Like `read_context`. Values that need no cleaning skip Arrow, which costs far more."""

    def read(record: Record, name: str, is_flag: bool) -> float:
        role = economics.role_of(name) if name not in record else ""
        key = name
        if role:
            keys = list(record.keys())
            key = keys[require_column(name, [*map(str, keys)], _RECORD, role)]
        value = record[key]
        if value is None:
            return np.nan
        is_number = isinstance(value, int | float) and value not in schema.spelling.missing_numbers
        if is_number and (value in (0, 1) if is_flag else abs(value) <= LARGEST_NUMBER):
            return float(value)
        column = schema.column(Rows(pa.table({name: to_arrow([value])}), _RECORD), name, role)
        return float((column.flags() if is_flag else column.numbers())[0])

    def refuse(name: str, faulty: Flags, problem: str) -> None:
        if faulty.any():
            raise DataError(f"{_RECORD}, column {name!r}: the value {problem}")

    context: dict[str, Floats] = {
        name: np.array([read(record, name, kind == "flag") for record in records])
        for name, kind in economics.extra_columns.context.items()
    }
    economics.check(context, refuse)
    return _as_in_cells(context)
