"""From any source of rows to cells. The files are read again if ids repeat, or if the cells
turn out to be too many for one partition."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from tempfile import SpooledTemporaryFile

import numpy as np

from liftgate.compression import memory, shuffle
from liftgate.compression.arrival import Recorder
from liftgate.compression.buckets import Buckets
from liftgate.compression.cell_table import (
    CellTable,
    Columns,
    Notes,
    SideTable,
    join_columns,
    pooled,
)
from liftgate.compression.compressor import Compressor
from liftgate.compression.parsing import RowParser, Wanted
from liftgate.compression.repeated_ids import RepeatFinder, set_apart
from liftgate.compression.sample import stride_for
from liftgate.compression.seen import SeenRows
from liftgate.compression.source import RowSource, first_rows
from liftgate.core.arrays import Hashes
from liftgate.core.errors import DataError
from liftgate.schema.features import Schema
from liftgate.schema.roles import NO_EXTRA_COLUMNS, ExtraColumns
from liftgate.schema.rows import column_key, require_column
from liftgate.schema.settings import DataSettings

_IDS_IN_MEMORY_BYTES = 1 << 26
# Fewer cells than this fit anywhere.
_FEW_CELLS = 50_000
# With this many rows to a cell, a shuffle would write far more than memory has to hold.
_GOOD_COMPRESSION = 50


@dataclass(frozen=True, eq=False)
class Compressed:
    """All rows as they were read, before the settings leave any out."""

    tables: shuffle.Tables
    compressor: Compressor
    notes: Notes
    files: tuple[str, ...]
    row_sample: Columns
    new_rows: SeenRows
    rows_in_doubt: int


def compress(
    source: RowSource,
    data: DataSettings,
    *,
    extra_columns: ExtraColumns = NO_EXTRA_COLUMNS,
    seen: Sequence[SeenRows] = (),
    known: Schema | None = None,
    buckets: Buckets | None = None,
    scratch: Path | None = None,
    partitions: int | None = 1,
) -> Compressed:
    """Read every row of a source.

    Args:
        source: The files, or a frame.
        data: The roles of the columns.
        extra_columns: Context and outcomes that other settings name.
        seen: The records of earlier runs, in order.
        known: A schema whose columns are to be read alike.
        buckets: How to deal people, if not as `data` implies.
        scratch: An empty folder for what does not fit in memory. Partitions need one.
        partitions: How many to make, or None for as many as the cells need.
    """
    data = data.dated()
    _require_features(source, data)
    parser = RowParser.inferred(
        first_rows(source, Wanted.by(data, extra_columns)), data, extra_columns, known
    )
    rows = sum(map(source.expected_rows, range(len(source.names))))
    compressor = Compressor(parser, buckets or Buckets.for_data(data, rows), stride_for(rows))
    room = shuffle.cells_in_memory(parser.width)
    if partitions is None or partitions == 1:
        # Rows that stand for many people would make partitions unfair samples.
        may_shuffle = partitions is None and not data.count
        most_cells = max(room, rows / _GOOD_COMPRESSION) if may_shuffle else math.inf
        try:
            return _Pass(source, compressor, seen, rows, most_cells).into_memory(scratch)
        except _TooManyCellsError as excess:
            partitions = math.ceil(max(rows, excess.cells) * shuffle.PARTITIONS_IN_MEMORY / room)
    assert scratch is not None
    compressor = replace(compressor, by_person=True, shuffled=True)
    return _Pass(source, compressor, seen, rows).onto_disk(scratch, partitions)


@dataclass
class _TooManyCellsError(Exception):
    """Ends a pass into memory, so that the next can shuffle."""

    cells: float


def _require_features(source: RowSource, data: DataSettings) -> None:
    """A file may lack a feature, as long as another has it."""
    absent = list(data.features)
    columns: list[str] = []
    for file in range(len(source.names)):
        if not absent:
            return
        columns += source.columns(file)
        keys = set(map(column_key, source.columns(file)))
        absent = [name for name in absent if column_key(name) not in keys]
    if absent and columns:
        where = source.names[0] if len(source.names) == 1 else "The data"
        require_column(absent[0], list(dict.fromkeys(columns)), where, "data.features")


@dataclass(eq=False)
class _Pass:
    """One reading of every file, and what it gathers beside the cells."""

    source: RowSource
    compressor: Compressor
    seen: Sequence[SeenRows]
    expected_rows: float
    most_cells: float = math.inf
    # The ids that the pass before found more than once.
    repeated: Hashes = field(default_factory=lambda: np.zeros(0, dtype=np.uint64))
    notes: Notes = field(init=False, default_factory=Notes)
    samples: list[Columns] = field(init=False, default_factory=list)

    @cached_property
    def recorder(self) -> Recorder:
        return Recorder(self.compressor.parser.data, self.seen, self.source.hashes)

    def into_memory(self, scratch: Path | None) -> Compressed:
        folder = str(scratch) if scratch else None
        with SpooledTemporaryFile(_IDS_IN_MEMORY_BYTES, dir=folder) as file:
            finder = RepeatFinder(file)
            parts = pooled(self._projected(self._tables(finder)), self._require_room)
            tables = [part for part in parts if isinstance(part, CellTable)]
            self._require_room(sum(map(len, tables)))
            repeated = finder.repeated()
        if len(repeated):
            tables.clear()
            by_person = replace(self.compressor, by_person=True)
            return replace(self, compressor=by_person, repeated=repeated).into_memory(scratch)
        self._require_rows()
        return self._result(shuffle.TableInMemory(CellTable.join(tables)))

    def onto_disk(self, scratch: Path, partitions: int) -> Compressed:
        tables = shuffle.TablesOnDisk(scratch, partitions)
        for table in self._tables():
            tables.add(table)
        self._require_rows()
        return self._result(tables)

    def _tables(self, finder: RepeatFinder | None = None) -> Iterator[CellTable]:
        parts = self.source.parts(self.compressor, self.recorder.arrivals, self._require_room)
        for file, part in parts:
            if isinstance(part, SideTable):
                self._set_aside(file, part, finder)
                continue
            self.notes += part.notes
            self.recorder.add_cells(file, part)
            yield from set_apart(part, self.repeated) if len(self.repeated) else (part,)

    def _set_aside(self, file: int, side: SideTable, finder: RepeatFinder | None) -> None:
        if side.kind == "sample":
            files = np.full(len(side.columns["row"]), file, dtype=np.int32)
            self.samples.append(side.columns | {"file": files})
        elif side.kind == "marks":
            self.recorder.add_marks(side.columns)
        elif finder is not None:
            finder.add(side.columns["id"])

    def _projected(self, tables: Iterator[CellTable]) -> Iterator[CellTable]:
        """Cells that do not pool grow with the rows, so the first show whether all will fit."""
        loose = 0
        for table in tables:
            loose += len(table) * table.loose
            if loose > _FEW_CELLS:
                self._require_room(loose * max(self.expected_rows / self.notes.rows_read, 1))
            yield table

    def _require_room(self, cells: float) -> None:
        if cells > self.most_cells:
            raise _TooManyCellsError(cells)
        if cells <= _FEW_CELLS:
            return
        parser = self.compressor.parser
        cause = (
            "Only rows that agree in every feature (and in cluster, propensity and the columns "
            "that policy names) share a cell, so round or bin continuous ones, or use fewer."
        )
        if len(self.repeated):
            cause += f" So many ids in {parser.data.id!r} repeat: {len(self.repeated):,}."
        memory.require_room(cells, parser.width, self._free_memory, cause)

    @cached_property
    def _free_memory(self) -> int:
        return memory.usable_memory()

    def _require_rows(self) -> None:
        if not (rows := self.notes.rows_read):
            raise DataError("The data has no rows. Check data.path, or export it again.")
        if rows == self.notes.rows_without_arm:
            raise DataError(
                f"None of the {rows:,} rows has an arm in the column "
                f"{self.compressor.parser.data.treatment!r}. Check data.treatment."
            )

    def _result(self, tables: shuffle.Tables) -> Compressed:
        return Compressed(
            tables,
            self.compressor,
            self.notes,
            tuple(self.source.names),
            join_columns(self.samples),
            self.recorder.record(),
            self.recorder.rows_in_doubt,
        )
