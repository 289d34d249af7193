"""One pass from any source of rows to cells; a second only if ids repeat."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import SpooledTemporaryFile

import numpy as np

from liftgate.compression import memory
from liftgate.compression.arrival import Arrivals, find_arrivals, identity_of
from liftgate.compression.buckets import Buckets
from liftgate.compression.cell_table import (
    CellTable,
    Columns,
    SideTable,
    join_columns,
    pooled,
    take_columns,
)
from liftgate.compression.compressor import Compressor
from liftgate.compression.ledger import Ledger, set_apart
from liftgate.compression.marks import EVERY_HASH, marks_of_cells
from liftgate.compression.parsing import RowParser, Wanted
from liftgate.compression.sample import stride_for
from liftgate.compression.seen import RowHashes, SeenRows
from liftgate.compression.source import RowSource, first_rows
from liftgate.core.arrays import Hashes, is_among
from liftgate.core.errors import DataError
from liftgate.schema.features import Schema
from liftgate.schema.roles import NOTHING_CARRIED, ExtraColumns
from liftgate.schema.rows import column_key, require_column
from liftgate.schema.settings import DataSettings

_IDS_IN_MEMORY_BYTES = 1 << 26
# Fewer cells than this fit anywhere.
_FEW_CELLS = 50_000
# Beyond this, a sample stays in memory however much is free; unless it would be too small to trust.
_MOST_BYTES_OF_CELLS, _SMALLEST_ROOM = 4e9, 500_000


@dataclass(frozen=True, eq=False)
class Compressed:
    """All rows as they were read, before the settings leave any out."""

    table: CellTable
    compressor: Compressor
    sample: Columns
    new_rows: SeenRows
    source: RowSource
    arrivals: Arrivals
    repeated: Hashes

    def rest(self) -> Iterator[CellTable]:
        """The rows that thinning left out, read again. A person's rows may lie far apart, so where
        `repeated_ids` would choose among them, all are left out."""
        compressor = replace(self.compressor, others=True)
        for file, table in self.source.parts(compressor, self.arrivals.by_row, lambda _: None):
            assert isinstance(table, CellTable)
            self.arrivals.mark(file, table)
            if (person := table.keys.pop("person", None)) is not None:
                again = is_among(person, self.repeated)
                table.keys.setdefault("unit", person * again)
                table.keep(~again | (compressor.parser.data.repeated_ids == "fail"))
            yield table


def compress(
    source: RowSource,
    data: DataSettings,
    *,
    extra_columns: ExtraColumns = NOTHING_CARRIED,
    seen: Sequence[SeenRows] = (),
    known: Schema | None = None,
    buckets: Buckets | None = None,
    scratch: Path | None = None,
    may_sample: bool = False,
    most_bytes: float = math.inf,
    thinning: int | None = None,
) -> Compressed:
    """`seen` holds the records of earlier runs, in order. Columns that `known` has read are read
    alike. `scratch` is a folder for the hashes of ids, once there are too many for memory. With
    `may_sample`, cells that would be too many, or need over `most_bytes`, are thinned and not
    refused. A given `thinning` repeats an earlier reading."""
    data = data.dated()
    _require_features(source, data)
    parser = RowParser.inferred(
        first_rows(source, Wanted.by(data, extra_columns)), data, extra_columns, known
    )
    rows = sum(map(source.expected_rows, range(len(source.names))))
    buckets = buckets or Buckets.for_data(data, rows)
    compressor = Compressor(parser, buckets, stride_for(rows), thinning=thinning or 1)
    arrivals = find_arrivals(source, parser, seen)
    repeated, folder = np.zeros(0, dtype=np.uint64), str(scratch) if scratch else None
    room = min(most_bytes, _MOST_BYTES_OF_CELLS) if may_sample and thinning is None else 0.0
    while True:
        with SpooledTemporaryFile(_IDS_IN_MEMORY_BYTES, dir=folder) as file:
            reading = _Pass(source, compressor, arrivals, rows, Ledger(file), repeated, room)
            try:
                tables = reading.tables()
            except _TooManyCellsError as excess:
                compressor = replace(compressor, thinning=excess.thinning)
                continue
            if compressor.by_person or not len(repeated := reading.ledger.repeated()):
                break
        tables.clear()
        compressor = replace(compressor, by_person=True)
    if not tables:
        raise DataError("The data has no rows. Check data.path, or export it again.")
    table, sample = CellTable.join(tables), join_columns(reading.samples)
    return Compressed(table, compressor, sample, reading.new_rows(), source, arrivals, repeated)


@dataclass
class _TooManyCellsError(Exception):
    """Ends a pass, so that the next can thin the rows."""

    thinning: int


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
    arrivals: Arrivals
    expected_rows: float
    ledger: Ledger
    # The ids that the pass before found more than once.
    repeated: Hashes
    # The bytes beyond which only a sample is kept; 0 if all rows must be.
    sample_room: float
    samples: list[Columns] = field(default_factory=list)
    # By file: the marks of its new rows, their number, and all rows that have an arm.
    marks: dict[int, list[Columns]] = field(default_factory=lambda: defaultdict(list))
    rows_new: Counter[int] = field(default_factory=Counter)
    rows_in_all: Counter[int] = field(default_factory=Counter)
    # The files of which only the units below the compressor's ceiling are marked.
    sampled: set[int] = field(default_factory=set)
    free_memory: int | None = None

    def tables(self) -> list[CellTable]:
        parts = pooled(self._arriving(), self._require_room)
        tables = [part for part in parts if isinstance(part, CellTable)]
        self._require_room(sum(map(len, tables)))
        return tables

    def new_rows(self) -> SeenRows:
        identity = identity_of(self.compressor.parser)
        rosters = (
            RowHashes.of(
                self.marks[file],
                rows * self.compressor.thinning,
                self.compressor.ceiling if file in self.sampled else EVERY_HASH,
                self.source.hashes[file] if rows == self.rows_in_all[file] else None,
                by_id=identity.id is not None,
            )
            for file, rows in self.rows_new.items()
            if rows
        )
        return SeenRows(identity, tuple(rosters))

    def _arriving(self) -> Iterator[CellTable]:
        rows = loose = 0
        compressor, arrivals = self.compressor, self.arrivals
        for file, part in self.source.parts(compressor, arrivals.by_row, self._require_room):
            if isinstance(part, SideTable):
                self._set_aside(file, part)
                continue
            self._note_new_rows(file, part)
            arrivals.mark(file, part)
            rows += part.notes.rows_read
            for table in set_apart(part, self.repeated) if compressor.by_person else (part,):
                loose += len(table) * table.loose
                if loose * compressor.thinning > _FEW_CELLS:
                    self._require_room(loose * max(self.expected_rows / rows, 1), projected=True)
                yield table

    def _set_aside(self, file: int, side: SideTable) -> None:
        if side.kind == "ids":
            self.ledger.add(side.columns["id"])
        elif side.kind == "sample":
            files = np.full(len(side.columns["row"]), file, dtype=np.int32)
            self.samples.append(side.columns | {"file": files})
        elif self._may_be_new(file):
            self.marks[file].append(self._of_new_rows(side.columns))
            self.sampled.add(file)

    def _may_be_new(self, file: int) -> bool:
        arrival = self.arrivals.of_file[file]
        return not isinstance(arrival, int) or arrival == self.arrivals.new

    def _note_new_rows(self, file: int, table: CellTable) -> None:
        if not self._may_be_new(file):
            return
        count = table.moments.count
        people = {"count": np.ones(len(table), np.uint8) if count is None else count}
        timing = {name: table.keys[name] for name in ("due", "arrival") if name in table.keys}
        self.rows_in_all[file] += int(people["count"].sum())
        self.rows_new[file] += int(self._of_new_rows(people | timing)["count"].sum())
        if not self.compressor.marks_rows:
            marks = marks_of_cells(table)
            if table.loose:
                marks = take_columns(marks, marks["unit"] <= self.compressor.ceiling)
                self.sampled.add(file)
            self.marks[file].append(self._of_new_rows(marks))

    def _of_new_rows(self, columns: Columns) -> Columns:
        """Rows that are too young will be new once they count."""
        if "due" in columns:
            columns = take_columns(columns, columns["due"] <= self.compressor.parser.data.last_day)
        if "arrival" in columns:
            columns = take_columns(columns, columns["arrival"] == self.arrivals.new)
        return {name: column for name, column in columns.items() if name not in ("due", "arrival")}

    def _require_room(self, cells: float, projected: bool = False) -> None:
        if cells <= _FEW_CELLS:
            return
        if self.free_memory is None:
            self.free_memory = memory.usable_memory()
        parser = self.compressor.parser
        columns = (
            len(parser.features) + len(parser.context) + 4 * len(parser.extra_columns.outcomes)
        )
        room = min(self.free_memory, self.sample_room) / memory.bytes_per_cell(columns)
        if projected and _SMALLEST_ROOM < room < cells:
            # Half the room, since the projection is rough and the shards need some too.
            more = 2 ** math.ceil(math.log2(2 * cells / room))
            raise _TooManyCellsError(self.compressor.thinning * more)
        cause = (
            "Only rows that agree in every feature (and in cluster, propensity and the columns "
            "that policy names) share a cell, so round or bin continuous ones, or use fewer."
        )
        if self.compressor.by_person:
            cause += f" So many ids in {parser.data.id!r} repeat: {len(self.repeated):,}."
        memory.require_room(cells, columns, self.free_memory, cause)
