"""Which earlier run first read each row.

A row is known again in three ways only: its file is unchanged, its time is at or before a run's
watermark, or a run has seen its id. A row's arrival is the position of that run's record, or the
number of records if it is new. In doubt a row was seen, and its arrival is 0.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from liftgate.compression.cell_table import CellTable
from liftgate.compression.seen import NO_FILE, SeenRows, Watermark, id_columns
from liftgate.core.arrays import Floats, Hashes, Integers
from liftgate.core.groups import hash_rows
from liftgate.schema.labels import hash_labels
from liftgate.schema.rows import Rows, column_key
from liftgate.schema.settings import DataSettings
from liftgate.schema.values import as_text, flags, is_numeric


@dataclass(frozen=True, eq=False)
class Arrivals:
    """How the rows of one file get their arrival."""

    data: DataSettings
    # The arrival of a row that no record knows.
    otherwise: int = 0
    # The latest records, as far back as they hold today's kind of times or ids, with the arrival
    # of the rows that each knows.
    records: tuple[tuple[int, SeenRows], ...] = ()

    @classmethod
    def after(cls, earlier: Sequence[SeenRows], data: DataSettings, rewritten: bool) -> "Arrivals":
        """For a file that none of the `earlier` records lists."""
        count = len(list(takewhile(lambda record: _knows_rows(record, data), reversed(earlier))))
        if not count:
            return cls(data, 0 if rewritten else len(earlier))
        # The first of them also holds the rows of all runs before it.
        first, *others = range(len(earlier) - count, len(earlier))
        return cls(data, len(earlier), ((0, earlier[first]), *((n, earlier[n]) for n in others)))

    @property
    def cache_key(self) -> object:
        return [self.otherwise, [(arrival, record.digest) for arrival, record in self.records]]

    def of(self, rows: Rows, table: CellTable) -> Integers:
        arrival = np.full(len(table), self.otherwise, dtype=np.int16)
        if "time" in table and self.records:
            arrival = np.minimum(arrival, self._by_time(table["time"]))
        known, arrivals = self._known_ids
        if len(known):
            hashes = _id_hashes(rows, table, self.data)
            place = known.searchsorted(hashes).clip(max=len(known) - 1)
            arrival = np.minimum(
                arrival, np.where(known[place] == hashes, arrivals[place], arrival)
            )
        return arrival

    def _by_time(self, time: Floats) -> Integers:
        marks = [(arrival, r.watermark) for arrival, r in self.records if r.watermark]
        reached = np.maximum.accumulate([mark.latest for _, mark in marks])
        arrivals = np.array([*(arrival for arrival, _ in marks), self.otherwise], dtype=np.int16)
        found = arrivals.take(reached.searchsorted(time))
        if future := {day: n for n, mark in reversed(marks) for day in mark.future_days}:
            listed = pd.Series(future).reindex(np.floor(time), fill_value=self.otherwise)
            found = np.minimum(found, listed.to_numpy(np.int16))
        return found

    @cached_property
    def _known_ids(self) -> tuple[Hashes, Integers]:
        """In order, each with its arrival. Of equal ones, the earliest comes first."""
        lists = [(arrival, r.ids) for arrival, r in self.records if r.ids is not None]
        hashes = np.concatenate([np.zeros(0, np.uint64), *(hashes for _, hashes in lists)])
        arrivals = np.repeat([n for n, _ in lists], [len(hashes) for _, hashes in lists] or 0)
        order = hashes.argsort(kind="stable")
        return hashes[order], arrivals.astype(np.int16)[order]


def _knows_rows(record: SeenRows, data: DataSettings) -> bool:
    if record.watermark:
        return record.watermark.column == column_key(data.time or "")
    return bool(data.unit_name) and record.id_columns == id_columns(data)


def _id_hashes(rows: Rows, table: CellTable, data: DataSettings) -> Hashes:
    """Of each row's cluster or id, with its stratum and day. Records store them, so they must
    never change."""
    unit = table["unit" if data.cluster else "person"]
    ids = rows.column(data.unit_columns[0], "", data.spelling).values
    if len(data.unit_columns) == 1 and not is_numeric(ids):
        # An export may pad its ids one week and not the next.
        text = pc.utf8_trim_whitespace(as_text(ids))
        if flags(pc.starts_with(text, "0")).any():
            unit = hash_labels(pc.replace_substring_regex(text, r"^0+(\d)", r"\1"))
    when = [table.label_hashes("stratum")] if "stratum" in table else []
    when += [table["day"]] if "day" in table else []
    return hash_rows([unit, hash_rows(when, len(table)).astype(np.uint32)], len(table))


def marks_of(
    rows: Rows, table: CellTable, data: DataSettings, lists_ids: bool
) -> Iterator[CellTable]:
    """What a record needs from these rows: their latest times, or else their ids."""
    if data.time:
        # By the day from which a row counts, so that the cache outlasts today.
        group, days = pd.factorize(table["due" if "due" in table else "day"])
        latest = np.full(len(days), -np.inf)
        np.maximum.at(latest, group, table["time"])
        yield CellTable({"day": days, "time": latest}, kind="marks")
    elif lists_ids and data.unit_name:
        marks = {"id": _id_hashes(rows, table, data), "arrival": table.get("arrival", np.int16)}
        yield CellTable(marks, kind="marks")


@dataclass(eq=False)
class SeenRecorder:
    """Follows one reading of the files, and makes its record."""

    data: DataSettings
    seen: Sequence[SeenRows]
    # Each file's SHA-256, or `NO_FILE`.
    hashes: Sequence[str]
    rows_new: int = 0
    rows_in_doubt: int = 0
    _marks: list[CellTable] = field(default_factory=list)
    _files_with_young_rows: set[int] = field(default_factory=set)

    @cached_property
    def _first_listed(self) -> dict[str, int]:
        records = reversed(list(enumerate(self.seen)))
        return {file: n for n, record in records for file in record.files if file != NO_FILE}

    @cached_property
    def _rewritten(self) -> bool:
        expected: set[str] = set()
        for record in self.seen:
            expected = set(record.files) if record.rewritten else expected | set(record.files)
        return not expected <= set(self.hashes) - {NO_FILE}

    @cached_property
    def _today(self) -> Arrivals:
        return Arrivals.after(self.seen, self.data, self._rewritten)

    @cached_property
    def arrivals(self) -> list[Arrivals]:
        """By file. One that a record lists is read as that run read it, so its cache holds."""
        as_then = {
            number: Arrivals.after(self.seen[:number], self.data, self.seen[number].rewritten)
            for number in set(self._first_listed.values())
        }
        return [as_then.get(self._first_listed.get(file, -1), self._today) for file in self.hashes]

    def add_marks(self, marks: CellTable) -> None:
        if "id" in marks and self._today.records:
            marks.keep(marks["arrival"] == len(self.seen))
        self._marks.append(marks)

    def add_cells(self, file: int, table: CellTable) -> None:
        if self.hashes[file] in self._first_listed:
            return
        counts = table.get("due", np.float32) <= self.data.last_day
        if not counts.all():
            self._files_with_young_rows.add(file)
        is_new = table.get("arrival", np.int16) == len(self.seen)
        self.rows_new += table.people_in(counts & is_new)
        if self._rewritten and not self._today.records:
            self.rows_in_doubt += table.people_in(counts)

    def record(self) -> SeenRows:
        young = self._files_with_young_rows
        present = {NO_FILE if n in young else file for n, file in enumerate(self.hashes)}
        added = present - set(self._first_listed)
        # Times or ids that the record before lacks are worth keeping, though no row is new.
        begins = bool(self._marks) and not self._today.records
        if not (self.rows_new or added - {NO_FILE} or begins):
            return SeenRows()
        files = tuple(sorted(present if self._rewritten or begins else added))
        marks = CellTable.join(self._marks)
        record = SeenRows(self.rows_new, files, self._rewritten)
        if "id" in marks:
            return replace(record, ids=np.sort(marks["id"]), id_columns=id_columns(self.data))
        return replace(record, watermark=self._watermark(marks)) if "time" in marks else record

    def _watermark(self, marks: CellTable) -> Watermark:
        is_past = marks["day"] <= self.data.last_day
        # With a window, the other rows are too young, and will be new once they count.
        future = np.unique(marks["day"][~is_past]).tolist() if self.data.window is None else []
        latest = float(marks["time"][is_past].max(initial=0))
        return Watermark(column_key(self.data.time or ""), latest, future)
