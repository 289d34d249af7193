"""Outcomes from a table of events: each row gets the sum of its person's events in its window."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from liftgate.core.arrays import Flags, Floats, Hashes, Integers, is_among
from liftgate.core.errors import DataError
from liftgate.schema.inference import Expected, infer_columns
from liftgate.schema.parser import Parser
from liftgate.schema.rows import Rows, find_column
from liftgate.schema.settings import DataSettings
from liftgate.sources.table import Table, open_table

# Microseconds since 1970, in UTC.
Times = NDArray[np.int64]
DAY = 86_400_000_000


def times_of(rows: Rows, name: str, role: str, data: DataSettings, parser: Parser) -> Times:
    column = rows.column(name, role, data.spelling, parser)
    days = column.dates()
    column.refuse(np.isnan(days), "gives no time, so it fits no window. Fill it in.")
    return np.rint(days * DAY).astype(np.int64)


def draws(
    table: Table, data: DataSettings, is_log: bool = False
) -> Iterator[tuple[Rows, Hashes, Times]]:
    """The chunks of a log or list, with each row's person and the time of their draw.

    A log may also list people who were never drawn, with neither an arm nor a time.
    """
    assert data.id is not None
    assert data.time is not None
    parser = infer_columns(table.chunks(), {data.time: "date"}, data.spelling)[data.time].parser
    for rows in table.chunks():
        if is_log and rows.has(data.treatment):
            no_arm = rows.column(data.treatment, "", data.spelling).is_missing()
            no_time = np.isnan(rows.column(data.time, "data.time", data.spelling, parser).dates())
            rows = rows.filter(~(no_arm & no_time))
        people = rows.column(data.id, "data.id", data.spelling).ids("data.events")
        yield rows, people, times_of(rows, data.time, "data.time", data, parser)


def with_column(table: pa.Table, name: str, values: Any) -> pa.Table:
    place = find_column(name, table.column_names)
    if place is None:
        return table.append_column(name, pa.array(values))
    return table.set_column(place, name, pa.array(values))


def as_timestamps(times: Times) -> pa.Array:
    return pa.array(times, pa.timestamp("us", "UTC"))


@dataclass(frozen=True, eq=False)
class Events:
    """Sorted by person, time and amount, so that no sum depends on the order they came in."""

    # The distinct people and times, in order. A key is the two positions as one number.
    people: Hashes
    times: Times
    keys: Integers
    # By outcome: each event's amount, and a last zero.
    amounts: dict[str, Floats]
    window: int

    @classmethod
    def read(cls, path: Path, data: DataSettings, others: Sequence[str] = ()) -> "Events":
        """The events' `data.outcome`, and those `others` that they have. A blank adds nothing."""
        assert data.events is not None
        assert data.window is not None
        person, time = data.events.id or str(data.id), data.events.time
        table = open_table(path, data, [person, time, data.outcome])
        present = [name for name in others if find_column(name, table.columns) is not None]
        outcomes = list(dict.fromkeys([data.outcome, *present]))
        expected: dict[str, Expected] = {time: "date", **dict.fromkeys(outcomes, "number")}
        found = infer_columns(table.chunks(), expected, data.spelling)
        role = "an outcome to sum over data.events; a column of ones counts them"
        files: dict[str, int] = {}

        def columns(chunk: Rows) -> list[NDArray[Any]]:
            # An order by a guest belongs to nobody in the log.
            rows = chunk.filter(
                ~chunk.column(person, "data.events.id", data.spelling).names_nobody()
            )
            amounts = (rows.column(n, role, data.spelling, found[n].parser) for n in outcomes)
            return [
                np.full(len(rows), files.setdefault(rows.source, len(files)), dtype=np.int32),
                rows.column(person, "", data.spelling).ids("data.events"),
                times_of(rows, time, "data.events.time", data, found[time].parser),
                *(np.nan_to_num(amount.numbers()) for amount in amounts),
            ]

        none = [
            np.zeros(0, kind) for kind in (np.int32, np.uint64, np.int64, *[float] * len(outcomes))
        ]
        file, who, when, *amounts = map(
            np.concatenate, zip(none, *map(columns, table.chunks()), strict=True)
        )
        people, who = np.unique(who, return_inverse=True)
        times, when = np.unique(when, return_inverse=True)
        keys = who * (len(times) + 1) + when
        order = np.lexsort([*amounts, keys])
        ordered = {n: np.append(a[order], 0.0) for n, a in zip(outcomes, amounts, strict=True)}
        keys, sorted_amounts = keys[order], (amount[:-1] for amount in ordered.values())
        _refuse_overlapping_files(list(files), file[order], [keys, *sorted_amounts])
        return cls(people, times, keys, ordered, data.window // timedelta(microseconds=1))

    def knows(self, people: Hashes) -> Flags:
        return is_among(people, self.people)

    def begin_after(self, starts: Times) -> Flags:
        """The windows that ended before the first event, whose outcomes are therefore unknown."""
        if not len(self.times):
            return np.ones(len(starts), dtype=bool)
        early: Flags = starts + self.window <= self.times[0]
        return early

    def sums(self, people: Hashes, starts: Times) -> dict[str, Floats]:
        """By outcome, each row's total from its start until just before its window's end."""
        if not (self.times % DAY).any():
            # Events that have only a date cannot be placed within the day of the draw.
            starts = starts - starts % DAY
        base = np.searchsorted(self.people, people) * (len(self.times) + 1)
        first, end = (
            np.searchsorted(self.keys, base + np.searchsorted(self.times, moment))
            for moment in (starts, starts + self.window)
        )
        rows = np.flatnonzero(self.knows(people) & (end > first))
        # `reduceat` also adds up the gaps between the ranges, which are short once they are sorted.
        rows = rows[np.argsort(first[rows])]
        edges = np.column_stack([first[rows], end[rows]]).ravel()
        sums = {name: np.zeros(len(people)) for name in self.amounts}
        for name, amounts in self.amounts.items():
            sums[name][rows] = np.add.reduceat(amounts, edges)[::2]
        return sums

    def joined(self, rows: Rows, people: Hashes, starts: Times, time: str) -> pa.Table:
        table = with_column(rows.table, time, as_timestamps(starts))
        for name, sums in self.sums(people, starts).items():
            table = with_column(table, name, sums)
        return table


def _refuse_overlapping_files(
    names: list[str], file: Integers, columns: list[NDArray[Any]]
) -> None:
    """A second export of the same orders would double them. `columns` are sorted."""
    equal = np.logical_and.reduce([column[1:] == column[:-1] for column in columns])
    across = np.flatnonzero(equal & (file[1:] != file[:-1]))
    # Where events have only dates, some are equal by chance; but then also within a file.
    by_chance = len(names) * (int(equal.sum()) - len(across) + 1)
    if len(across) > max(5 * by_chance, 0.01 * len(file)):
        first, second = (names[file[across[len(across) // 2] + step]] for step in (0, 1))
        raise DataError(
            f"{len(across):,} events stand in two files of data.events, such as {first} and "
            f"{second}, and would count twice. Keep each event in one file."
        )
