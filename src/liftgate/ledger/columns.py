"""Giving a column its type, whatever it holds: nobody can mend a record of the ledger."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from liftgate.core.arrays import Flags, Floats
from liftgate.schema.column import Column
from liftgate.schema.features import Feature, Kind
from liftgate.schema.rows import Rows, find_column
from liftgate.schema.spelling import Spelling
from liftgate.sources.times import DAY

# Reading a value alone takes about a millisecond.
_MOST_READ_ALONE = 1_000


@dataclass(frozen=True, eq=False)
class _TolerantColumn(Column):
    """Notes the values that another column would refuse."""

    faults: list[Flags] = field(default_factory=list)

    def refuse(self, faulty: Flags, problem: str) -> None:
        self.faults.append(faulty)


def with_columns(table: pa.Table, columns: Mapping[str, Any]) -> pa.Table:
    for name, values in columns.items():
        if (place := find_column(name, table.column_names)) is None:
            table = table.append_column(name, pa.array(values))
        else:
            table = table.set_column(place, name, pa.array(values))
    return table


def typed_columns(
    rows: Rows, features: Iterable[Feature], spelling: Spelling
) -> dict[str, pa.Array]:
    """Numbers as floats, dates as timestamps and categories as text. An absent column, and a
    value that cannot be read, are missing."""
    return {feature.name: _typed(rows, feature, spelling) for feature in features}


def _typed(rows: Rows, feature: Feature, spelling: Spelling) -> pa.Array:
    column = rows.column(feature.name, "", spelling, feature.parser, optional=True)
    if feature.kind == "category":
        codes, labels = _TolerantColumn(**vars(column)).labels()
        return pa.array([label or None for label in labels], pa.string()).take(codes)
    numbers = _numbers(column, feature.kind)
    if feature.kind == "number":
        return pa.array(numbers, from_pandas=True)
    times = np.rint(np.nan_to_num(numbers) * DAY).astype(np.int64)
    return pa.array(times, pa.timestamp("us"), mask=np.isnan(numbers))


def _numbers(column: Column, kind: Kind) -> Floats:
    """The service reads each request alone, so 1.5 and 2,5 may stand in one column. A value that
    its neighbours get refused is read again without them."""
    tolerant, size = _TolerantColumn(**vars(column)), len(column.values)
    numbers = np.array(tolerant.dates() if kind == "date" else tolerant.numbers())
    faulty = np.flatnonzero(np.any([np.zeros(size, bool), *tolerant.faults], axis=0))
    numbers[faulty] = np.nan
    if 0 < len(faulty) < size:
        numbers[faulty] = _numbers(replace(column, values=column.values.take(faulty)), kind)
    elif len(faulty) > 1:
        for place in faulty[:_MOST_READ_ALONE]:
            alone = replace(column, values=column.values.slice(place, 1))
            numbers[place] = _numbers(alone, kind)[0]
    return numbers


def numbers_in(rows: Rows, name: str) -> Floats:
    """A column that scoring or the service wrote. NaN where it is absent."""
    return _numbers(rows.column(name, "", Spelling(decimal="."), optional=True), "number")
