"""Scored files with outcomes, and which of their rows are copies of another file's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np
import pyarrow as pa

from liftgate.core.arrays import Flags, Floats, Hashes, Integers
from liftgate.core.groups import hash_rows
from liftgate.monitoring.scored_rows import versions
from liftgate.schema.features import Schema
from liftgate.schema.inference import dates_of_labels, infer_columns
from liftgate.schema.labels import hash_labels
from liftgate.schema.rows import Rows, find_column
from liftgate.schema.scored import explored
from liftgate.schema.settings import ASSIGNED_ARM, DataSettings
from liftgate.schema.spelling import Spelling
from liftgate.sources import Table

# Tells apart the rows of one person in two lists.
LIST = "liftgate_list"

_EPOCH = date(1970, 1, 1)
_MINUTES = 24 * 60
# Where this share of a list's rows can be told apart, it is not within another list by chance.
_MOSTLY_DISTINCT = 0.9


@dataclass(frozen=True)
class DateRange:
    """Both days are included."""

    first: date | None = None
    last: date | None = None

    @property
    def _ends(self) -> tuple[float, float]:
        start = -np.inf if self.first is None else (self.first - _EPOCH).days
        return start, np.inf if self.last is None else (self.last - _EPOCH).days + 1

    def holds(self, days: Floats) -> Flags:
        return (self._ends[0] <= days) & (days < self._ends[1])

    def meets(self, first: float, last: float) -> bool:
        """Whether it holds any of that stretch of days."""
        return self._ends[0] <= last and first < self._ends[1]


@dataclass(frozen=True, eq=False)
class ScoredFile:
    """One scored file, with a few facts about each of its rows."""

    table: Table
    version: Integers
    # The same for a row in any copy of the list, whatever its format or outcome.
    key: Hashes
    # The same but for the arm, where rows name their person and their time or wave.
    occasion: Hashes | None
    has_assignment: Flags
    explored: Flags
    # When it was sent, in days since 1970, or NaN.
    day: Floats
    outcomes: int

    @classmethod
    def read(cls, table: Table, data: DataSettings, schema: Schema) -> "ScoredFile":
        def present(name: str | None) -> str | None:
            return name if name and find_column(name, table.columns) is not None else None

        person, time = present(data.id), present(data.time)
        wave = None if time else present(data.strata)
        features = Schema(tuple(f for f in schema.features if present(f.name)), schema.spelling)
        dated = infer_columns(table.chunks(), {time: "date"}, data.spelling, schema) if time else {}
        facts, outcomes = [], 0
        for rows in table.chunks():
            version = versions(rows)
            parts = [version, *(_hashed(rows, name) for name in (person, wave) if name)]
            parts += [] if person else list(features.encode(rows).features.T)
            if time:
                day = rows.column(time, "data.time", data.spelling, dated[time].parser).dates()
                parts.append(np.rint(day * _MINUTES))
            else:
                day = _wave_days(rows, data)
            occasion = hash_rows(parts, len(rows))
            key = hash_rows([occasion, _hashed(rows, ASSIGNED_ARM)], len(rows))
            is_assigned = ~rows.column(ASSIGNED_ARM, "", Spelling()).is_missing()
            facts.append((version, key, occasion, is_assigned, explored(rows, data), day))
            outcome = rows.column(data.outcome, "data.outcome", data.spelling, optional=True)
            outcomes += int((~outcome.is_missing()).sum())
        version, key, occasion, assigned, drawn, day = map(np.concatenate, zip(*facts, strict=True))
        named = occasion if person and (time or wave) else None
        return cls(table, version, key, named, assigned, drawn, day, outcomes)

    @cached_property
    def _span(self) -> tuple[float, float]:
        return self.day.min(), self.day.max()

    def is_apart_from(self, other: "ScoredFile") -> bool:
        """Whether one ended a day or more before the other began."""
        return self._span[1] + 1 <= other._span[0] or other._span[1] + 1 <= self._span[0]

    def tables(self, keep: Flags, number: int) -> Iterator[pa.Table]:
        """The rows that `keep` marks, with `number` in the column `LIST`."""
        start = 0
        for rows in self.table.chunks():
            table = self.table.aligned(rows.filter(keep[start : (start := start + len(rows))]))
            yield table.append_column(LIST, pa.array(np.full(len(table), number)))


def _hashed(rows: Rows, name: str) -> Hashes:
    return hash_labels(rows.column(name, "a column of a scored file", Spelling()).values)


def _wave_days(rows: Rows, data: DataSettings) -> Floats:
    """Each row's stratum as a date, or NaN."""
    if data.strata and rows.has(data.strata):
        codes, labels = rows.column(data.strata, "data.strata", data.spelling).labels()
        if (dates := dates_of_labels(labels, data.strata, data.spelling)) is not None:
            return dates[codes]
    return np.full(len(rows), np.nan)


def first_copies(files: Sequence[ScoredFile], start: int) -> list[Flags]:
    """For each file from `start` on, the rows that no file before it holds too."""
    return [~_repeated(files[place], files[:place]) for place in range(start, len(files))]


def _repeated(sent: ScoredFile, earlier: Sequence[ScoredFile]) -> Flags:
    """The rows that are copies. Scoring the same people again gives most of them the same arm, so
    where rows have no date, only a list that is repeated whole is a copy."""
    if sent.occasion is not None:
        copies = np.zeros(len(sent.key), dtype=bool)
        for other in earlier:
            if other.occasion is not None and not other.is_apart_from(sent):
                same = np.isin(sent.key, other.key)
                # One person with two arms shows that these are two draws.
                copies |= same & (same.sum() == np.isin(sent.occasion, other.occasion).sum())
        return copies
    keys = np.sort(sent.key)
    is_distinct = len(np.unique(keys)) >= _MOSTLY_DISTINCT * len(keys)
    for other in earlier:
        is_same = len(keys) == len(other.key) and np.array_equal(keys, np.sort(other.key))
        if is_same or (is_distinct and _holds(other.key, sent.key)):
            return np.ones(len(keys), dtype=bool)
    return np.zeros(len(keys), dtype=bool)


def _holds(whole: Hashes, part: Hashes) -> bool:
    # A few keys settle nearly every case without a sort.
    return bool(np.isin(part[:8], whole).all() and np.isin(part, whole).all())
