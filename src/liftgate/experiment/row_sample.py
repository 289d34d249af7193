"""Rows in the order in which they were read."""

from dataclasses import dataclass

import numpy as np

from liftgate.compression.cell_table import CellTable
from liftgate.compression.collection import Pass
from liftgate.core.arrays import Floats, Hashes, Integers
from liftgate.experiment.census import Census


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
    # Equal for rows with the same row of the design.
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
    def of(cls, rows: CellTable, census: Census, reading: Pass) -> "RowSample":
        census.apply(rows)
        if ((np.diff(rows["row"]) < 0) & (np.diff(rows["file"]) == 0)).any():
            # Scored rows are read apart from others that are stacked on them.
            rows.select(np.lexsort([rows["row"], rows["file"]]))
        return cls(
            files=tuple(file.name for file in reading.log.files),
            complete=reading.compressor.stride == 1,
            **{name: rows[name] for name in ("file", "row", "arm", "content")},
            block=rows.get("design").astype(np.uint64),
            outcome=np.where(rows.get("lost"), np.nan, rows["mean"]),
            time=rows.columns.get("time"),
            unit=rows.columns.get("unit", rows.columns.get("person")),
        )
