"""Which earlier run first read each row: by whole files where they are unchanged, else by rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from liftgate.compression import memory
from liftgate.compression.cell_table import CellTable, Columns, join_columns, take_columns
from liftgate.compression.marks import marks_of_rows
from liftgate.compression.parsing import RowParser, Wanted
from liftgate.compression.recognition import Search, holds_all
from liftgate.compression.seen import Identity, SeenRows
from liftgate.compression.source import RowSource, first_rows
from liftgate.core.arrays import Integers
from liftgate.core.errors import DataError
from liftgate.schema.rows import column_key

# The marks of a row, and the copies that a search makes.
_BYTES_PER_ROW = 120


@dataclass(frozen=True, eq=False)
class Arrivals:
    # The number of earlier records, which is the arrival of new rows.
    new: int
    # For each file the number of one record, or of one for each row.
    of_file: list[int | Integers]
    rows_in_doubt: int = 0

    @property
    def by_row(self) -> list[Integers | None]:
        """What compression must know. The arrival of a whole file is no part of its cache."""
        return [None if isinstance(found, int) else found for found in self.of_file]

    def mark(self, file: int, table: CellTable) -> None:
        if isinstance(arrival := self.of_file[file], int) and arrival:
            table.keys["arrival"] = np.full(len(table), arrival, dtype=np.int16)


def identity_of(parser: RowParser) -> Identity:
    data = parser.data
    unit = data.unit_name
    features = () if unit else tuple((feature.name, feature.kind) for feature in parser.features)
    occasion = tuple(column_key(name) for name in (data.strata, data.time) if name)
    return Identity(unit, features, occasion)


def find_arrivals(source: RowSource, parser: RowParser, seen: Sequence[SeenRows]) -> Arrivals:
    new = len(seen)
    if not new:
        return Arrivals(new, [new] * len(source.names))
    rosters = [
        (number, row_hashes) for number, record in enumerate(seen) for row_hashes in record.rosters
    ]
    whole = {row_hashes.file: number for number, row_hashes in reversed(rosters) if row_hashes.file}
    of_file: list[int | Integers] = [whole.get(found or "", new) for found in source.hashes]
    files = [file for file, arrival in enumerate(of_file) if arrival == new]
    present = set(source.hashes) - {None}
    sought = [
        (number, row_hashes) for number, row_hashes in rosters if row_hashes.file not in present
    ]
    if not (files and sought):
        return Arrivals(new, of_file)
    _require_room(source, files)
    today, in_doubt = identity_of(parser), 0
    arrival = np.zeros(0, dtype=np.int16)
    for then, group in groupby(sought, lambda entry: seen[entry[0]].identity):
        rows, alike = _read_marks(source, files, parser, then), list(group)
        arrival = arrival if len(arrival) else np.full(len(rows["arm"]), new, dtype=np.int16)
        if not (arrival == new).any():
            break
        occasions = bool(today.occasion) and then.occasion == today.occasion, bool(today.occasion)
        listed = [row_hashes for _, row_hashes in alike if row_hashes.has_outcomes]
        vouched = bool(listed) and holds_all(listed, take_columns(rows, arrival == new))
        for number, row_hashes in alike:
            if len(unclaimed := np.flatnonzero(arrival == new)):
                candidates = take_columns(rows, unclaimed)
                found, doubt = Search(
                    row_hashes, candidates, bool(then.id), *occasions, vouched
                ).run()
                arrival[unclaimed[found]] = number
                in_doubt += int(found.sum()) * doubt
    edges = rows["file"].searchsorted([*files, len(of_file)])
    for file, start, stop in zip(files, edges, edges[1:], strict=False):
        of_file[file] = _by_row_number(rows["row"][start:stop], arrival[start:stop], new)
    return Arrivals(new, of_file, in_doubt)


def _by_row_number(numbers: Integers, arrival: Integers, new: int) -> int | Integers:
    """Rows that are too young are not among `numbers`, and are left out whatever they get."""
    if not len(arrival) or (arrival == arrival[0]).all():
        return int(arrival[0]) if len(arrival) else new
    by_number = np.full(int(numbers.max()) + 1, new, dtype=np.int16)
    by_number[numbers] = arrival
    return by_number


def _require_room(source: RowSource, files: Sequence[int]) -> None:
    rows = sum(map(source.expected_rows, files))
    if rows * _BYTES_PER_ROW > memory.usable_memory():
        raise DataError(
            f"A file that an earlier run read has changed, and finding its rows among {rows:,.0f} "
            f"needs about {rows * _BYTES_PER_ROW / 1e9:,.1f} GB of memory, which is not free. "
            "Leave earlier files as they were, and add new rows to their folder as new files."
        )


def _read_marks(
    source: RowSource, files: Sequence[int], parser: RowParser, identity: Identity
) -> Columns:
    """Today's rows as a record of this `identity` would have marked them."""
    try:
        return _marks_by(source, files, _parser_for(source, parser, identity))
    except DataError:
        # The id is gone, or a feature cannot be read as it was. Any other fault is raised again.
        marks = _marks_by(source, files, _parser_for(source, parser, Identity(None, (), ())))
        return marks | {"unreadable": np.ones(len(marks["arm"]), dtype=bool)}


def _parser_for(source: RowSource, today: RowParser, identity: Identity) -> RowParser:
    names = tuple(name for name, _ in identity.features)
    changes = {"features": names, "categorical": (), "id": identity.id, "cluster": None}
    data = today.data.model_copy(update=changes | {"eligible": {}})
    return RowParser.inferred(first_rows(source, Wanted.by(data)), data, kinds=identity.features)


def _marks_by(source: RowSource, files: Sequence[int], parser: RowParser) -> Columns:
    parts, last_day = [], parser.data.last_day
    for file in files:
        for rows in source.chunks(file, parser.wanted, parser.wanted.chunk_rows):
            unreadable = not all(map(rows.has, parser.data.features))
            for parsed in parser(rows):
                size = len(parsed.table)
                marks = marks_of_rows(parsed, parser)
                marks |= {
                    "file": np.full(size, file, dtype=np.int32),
                    "row": parsed.rows.numbers.astype(np.int64),
                    "unreadable": np.full(size, unreadable),
                }
                due = marks.pop("due", None)
                parts.append(marks if due is None else take_columns(marks, due <= last_day))
    if not parts:
        return {name: np.zeros(0, dtype=np.int64) for name in ("arm", "file", "row")}
    return join_columns(parts)
