"""From a whole log to cells. It is read again if ids repeat, or if the cells turn out to be too
many for one partition."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import SpooledTemporaryFile

import numpy as np

from liftgate.compression import memory, shuffle
from liftgate.compression.arrival import SeenRecorder
from liftgate.compression.buckets import Buckets
from liftgate.compression.cell_table import CellTable, pooled
from liftgate.compression.compressor import Compressor, stride_for
from liftgate.compression.log import LogFiles
from liftgate.compression.parsing import RowParser, Wanted
from liftgate.compression.probabilities import SOURCE, Source
from liftgate.compression.repeated_ids import RepeatFinder, set_apart
from liftgate.compression.seen import SeenRows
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


class _TooManyCellsError(Exception):
    """Ends a pass into memory, so that the next can shuffle."""


@dataclass(eq=False)
class Pass:
    """One reading of every file, and what it gathers beside the cells."""

    log: LogFiles
    compressor: Compressor
    seen: Sequence[SeenRows]
    most_cells: float = math.inf
    # The ids that the pass before found more than once.
    repeated: Hashes = field(default_factory=lambda: np.zeros(0, dtype=np.uint64))

    def __post_init__(self) -> None:
        self.recorder = SeenRecorder(self.compressor.parser.data, self.seen, self.log.hashes)
        self.notes = Counter[str]()
        self.samples: list[CellTable] = []
        self.files_without_probabilities: set[str] = set()
        self._free_memory: int | None = None

    def into_memory(self, scratch: Path | None) -> tuple[shuffle.Tables, "Pass"]:
        with SpooledTemporaryFile(
            _IDS_IN_MEMORY_BYTES, dir=str(scratch) if scratch else None
        ) as file:
            finder = RepeatFinder(file)
            tables = list(pooled(self._projected(self.tables(finder)), self._require_room))
            self._require_room(sum(map(len, tables)))
            repeated = finder.repeated()
        if not len(repeated):
            return shuffle.TableInMemory(CellTable.join(tables)), self
        tables.clear()
        by_person = replace(self.compressor, by_person=True)
        return replace(self, compressor=by_person, repeated=repeated).into_memory(scratch)

    def tables(self, finder: RepeatFinder | None = None) -> Iterator[CellTable]:
        read = self.log.tables(self.compressor, self.recorder.arrivals, self._require_room)
        for file, table in read:
            if table.kind == "sample":
                table["file"] = np.full(len(table), file, dtype=np.int32)
                self.samples.append(table)
            elif table.kind == "marks":
                self.recorder.add_marks(table)
            elif table.kind == "ids" and finder:
                finder.add(table["id"])
            else:
                self.notes += table.notes
                self.recorder.add_cells(file, table)
                if SOURCE in table and (table[SOURCE] == Source.UNLOGGED).any():
                    self.files_without_probabilities.add(self.log.files[file].name)
                yield from set_apart(table, self.repeated) if len(self.repeated) else (table,)
        if not (rows := self.notes["rows_read"]):
            raise DataError("The data has no rows. Check data.path, or export it again.")
        if rows == self.notes["rows_without_arm"]:
            raise DataError(
                f"None of the {rows:,} rows has an arm in the column "
                f"{self.compressor.parser.data.treatment!r}. Check data.treatment."
            )

    def _projected(self, tables: Iterator[CellTable]) -> Iterator[CellTable]:
        """Cells that do not pool grow with the rows, so the first show whether all will fit."""
        loose = 0
        for table in tables:
            loose += len(table) * table.loose
            if loose > _FEW_CELLS:
                self._require_room(loose * max(self.log.expected_rows / self.notes["rows_read"], 1))
            yield table

    def _require_room(self, cells: float) -> None:
        if cells > self.most_cells:
            raise _TooManyCellsError
        if cells <= _FEW_CELLS:
            return
        parser = self.compressor.parser
        needed = cells * memory.bytes_per_cell(len(parser.features), parser.extra_columns)
        # Asked once, since the cells that are held by then count as needed.
        free = self._free_memory = self._free_memory or memory.usable_memory()
        if needed > free:
            repeats = f" So many ids in {parser.data.id!r} repeat: {len(self.repeated):,}."
            raise DataError(
                f"This data makes about {cells:,.0f} cells, which need about {needed / 1e9:,.1f} "
                f"GB, and {free / 1e9:,.1f} GB of memory is free. Only rows that agree in every "
                "feature (and in cluster, propensity and the columns that policy names) share a "
                "cell, so round or bin continuous ones, or use fewer."
                f"{repeats if len(self.repeated) else ''} Or read fewer files, or use a machine "
                "with more memory."
            )


def compress(
    log: LogFiles,
    data: DataSettings,
    *,
    extra_columns: ExtraColumns = NO_EXTRA_COLUMNS,
    seen: Sequence[SeenRows] = (),
    known: Schema | None = None,
    buckets: Buckets | None = None,
    scratch: Path | None = None,
    partitions: int | None = 1,
) -> tuple[shuffle.Tables, Pass]:
    """All rows, before the settings leave any out, and the pass that read them.

    Args:
        log: The files, or a frame.
        data: The roles of the columns.
        extra_columns: Context and outcomes that other settings name.
        seen: The records of earlier runs, in order.
        known: A schema whose columns are to be read alike.
        buckets: How to deal people, if not as `data` implies.
        scratch: An empty folder for what does not fit in memory. Partitions need one.
        partitions: How many to make, or None for as many as the cells need.
    """
    data, rows = data.dated(), log.expected_rows
    _require_features(log, data)
    first_rows = log.first_rows(Wanted.by(data, extra_columns))
    parser = RowParser.inferred(first_rows, data, extra_columns, known)
    compressor = Compressor(parser, buckets or Buckets.for_data(data, rows), stride_for(rows))
    # Rows that stand for many people would make partitions unfair samples.
    if partitions == 1 or (partitions is None and data.count):
        return Pass(log, compressor, seen).into_memory(scratch)
    if partitions is None:
        room = shuffle.cells_in_memory(len(parser.features), parser.extra_columns)
        most_cells = max(room, rows / _GOOD_COMPRESSION)
        with suppress(_TooManyCellsError):
            return Pass(log, compressor, seen, most_cells).into_memory(scratch)
        partitions = math.ceil(max(rows / room, 1) * shuffle.PARTITIONS_IN_MEMORY)
    assert scratch is not None
    reading = Pass(log, replace(compressor, by_person=True, shuffled=True), seen)
    return shuffle.TablesOnDisk.of(reading.tables(), scratch, partitions), reading


def _require_features(log: LogFiles, data: DataSettings) -> None:
    """A file may lack a feature, as long as another has it."""
    absent, columns = list(data.features), dict[str, str]()
    for file in log.files:
        if absent:
            columns |= {column_key(name): name for name in file.columns}
            absent = [name for name in absent if column_key(name) not in columns]
    if absent and columns:
        where = log.files[0].name if len(log.files) == 1 else "The data"
        require_column(absent[0], list(columns.values()), where, "data.features")
