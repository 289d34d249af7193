"""Finding the row of totals that a spreadsheet or a report leaves among the people."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from liftgate.core.arrays import Features, Floats
from liftgate.core.errors import DataError
from liftgate.schema.features import Schema
from liftgate.schema.rows import Rows
from liftgate.schema.values import as_text, matches

_LABEL = r"(?i)^\s*((grand|sub)[ -]?)?(total[es]?|totaal|sum|summe|suma|gesamt|合計|合计)\s*:?\s*$"
_ADVICE = "is a row of totals, not a person. Remove it."
# Among fewer people, one can have the sum of the others by chance.
_FEWEST_PEOPLE = 10


def refuse_total_ids(rows: Rows, schema: Schema, id_column: str, features: Features) -> None:
    """A user may be called `total`, so the row must also have a gap, or come last."""
    column = schema.column(rows, id_column, "data.id")
    if not pa.types.is_integer(column.values.type):
        suspects = np.asarray(np.isnan(features).any(axis=1))
        suspects[-1] = True
        suspects[suspects] = matches(as_text(column.values.filter(suspects)), _LABEL)
        column.refuse(suspects, f"says that this {_ADVICE}")


@dataclass(frozen=True, eq=False)
class Tail:
    """The last row of a file so far, with what the rows before it add up to."""

    source: str
    row: int
    features: Floats
    # Whether a field of it says "Total".
    is_labelled: bool
    # By feature, with the last row included.
    sums: Floats
    people: int

    @classmethod
    def of(cls, rows: Rows, features: Features) -> "Tail":
        last = rows.table.slice(len(rows) - 1).columns
        texts = (c for c in last if pa.types.is_dictionary(c.type) or "string" in str(c.type))
        fields = pa.array([str(column[0].as_py()) for column in texts], pa.string())
        sums = features.sum(axis=0, dtype=np.float64)
        for gappy in np.flatnonzero(np.isnan(sums)):
            sums[gappy] = np.nansum(features[:, gappy], dtype=np.float64)
        labelled = bool(matches(fields, _LABEL).any())
        last_row = features[-1].astype(np.float64)
        return cls(rows.source, int(rows.numbers[-1]) + 1, last_row, labelled, sums, len(rows))

    def after(self, earlier: "Tail") -> "Tail":
        sums, people = self.sums + earlier.sums, self.people + earlier.people
        return Tail(self.source, self.row, self.features, self.is_labelled, sums, people)

    def refuse_totals(self, schema: Schema) -> None:
        """A row of totals has no known category, and is labelled or adds up the others."""
        known, others = ~np.isnan(self.features), self.sums - np.nan_to_num(self.features)
        if known[schema.categorical].any() or self.people < 2:
            return
        is_sum = np.isclose(self.features, others, rtol=1e-5, atol=0) & (others != 0)
        is_mean = np.isclose(self.features, others / (self.people - 1), rtol=1e-2)
        # A rare flag is easily the sum of the others.
        is_large = np.abs(self.features) >= _FEWEST_PEOPLE
        adds_up = self.people > _FEWEST_PEOPLE and (is_sum & is_large).any()
        if (adds_up and (is_sum | is_mean | ~known).all()) or (
            self.is_labelled and (is_sum.any() or not known.all() or not len(known))
        ):
            raise DataError(f"{self.source}, row {self.row}: this {_ADVICE}")
