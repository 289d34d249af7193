"""Rows in the order in which they were read."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from liftgate.compression.cell_table import hashes_of_labels, take_columns
from liftgate.compression.collection import Compressed
from liftgate.core.arrays import Floats, Hashes, Integers
from liftgate.experiment.repeats import find_repeats, without_repeats
from liftgate.schema.labels import label_key


@dataclass(frozen=True, eq=False)
class RowSample:
    """Parallel arrays over the rows that were kept, blank outcomes included. A large log gives
    runs of 256 consecutive rows, spread evenly, with the first of each file."""

    files: tuple[str, ...]
    # Whether these are all the rows.
    complete: bool
    file: Integers
    # The row's number in its file, from 0.
    row: Integers
    arm: Integers
    # Equal for rows with the same stratum, eligibility and probabilities of every arm.
    block: Hashes
    # NaN if blank.
    outcome: Floats
    # Equal for rows with the same features, arm, outcome, stratum, time and id.
    content: Hashes
    # Days since 1970-01-01.
    time: Floats | None
    # The cluster, else the id.
    unit: Hashes | None

    @classmethod
    def of(cls, compressed: Compressed, arms: Sequence[str], strata: Sequence[str]) -> "RowSample":
        """Leave out what the cells left out. `arms` and `strata` are the labels that remain."""
        rows, data = compressed.row_sample, compressed.compressor.parser.data
        keep = ~rows["certain"]
        if "due" in rows:
            keep &= rows["due"] <= data.last_day
        if "stratum" in rows:
            keep &= np.isin(rows["stratum"], hashes_of_labels(tuple(strata), label_key))
        if data.repeated_ids != "fail":
            keep[keep] = without_repeats(*find_repeats(take_columns(rows, keep)), data.repeated_ids)
        arm = np.full(len(keep), -1, dtype=np.int16)
        for number, found in enumerate(hashes_of_labels(tuple(arms), label_key)):
            arm[rows["arm"] == found] = number
        rows, keep = rows | {"arm": arm}, keep & (arm >= 0)
        rows = rows if keep.all() else take_columns(rows, keep)
        if ((rows["row"][1:] < rows["row"][:-1]) & (rows["file"][1:] == rows["file"][:-1])).any():
            # Scored rows are read apart from others that are stacked on them.
            rows = take_columns(rows, np.lexsort([rows["row"], rows["file"]]))
        return cls(
            compressed.files,
            compressed.compressor.stride == 1,
            **{name: rows[name] for name in ("file", "row", "arm", "block", "outcome", "content")},
            time=rows.get("time"),
            unit=rows.get("unit", rows.get("person")),
        )
