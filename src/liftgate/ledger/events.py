"""A table of events, of any size: each draw gets the sum of its person's events in its window."""

import glob
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property, partial
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from liftgate.core.arrays import Integers
from liftgate.core.errors import DataError
from liftgate.core.storage import replacing
from liftgate.ledger.cache import Cache, Cached
from liftgate.schema.features import Feature
from liftgate.schema.ids import folded_ids
from liftgate.schema.inference import Expected, infer_columns
from liftgate.schema.parser import Parser
from liftgate.schema.rows import Rows, column_key, find_column
from liftgate.schema.settings import DataSettings, ReadOptions
from liftgate.schema.spelling import Spelling
from liftgate.sources.file import DataFile
from liftgate.sources.table import Table, open_table
from liftgate.sources.times import DAY, HOUR, day_of, microseconds, read_times, to_local

if TYPE_CHECKING:
    import duckdb

# Beyond this, DuckDB spills to disk.
_MEMORY_LIMIT = "768MB"
# Where this share of events is at midnight, they have only dates, whatever the others have.
_MOSTLY_DATES = 0.75
# So many events in a row do not all have a twin by chance.
_TWINS_BEYOND_CHANCE = 30
# Two files are compared on a sample of people with about this many events a day.
_COMPARED_PER_DAY = 10_000
_AMOUNT = "an outcome to sum over data.events; a column of ones counts them"
_HOURS = ["hour", "events", "dated", "parity", "checksum"]


@contextmanager
def _database() -> Iterator["duckdb.DuckDBPyConnection"]:
    import duckdb

    with TemporaryDirectory(prefix="liftgate-") as scratch:
        # One thread adds floats in one order, so the same events give the same bytes.
        settings: dict[str, Any] = {"threads": 1, "autoinstall_known_extensions": False}
        settings |= {"memory_limit": _MEMORY_LIMIT, "temp_directory": scratch}
        with duckdb.connect(config=settings) as database:
            database.execute("SET enable_progress_bar = false")
            yield database


@dataclass(frozen=True, eq=False)
class Events:
    """Each file is parsed once, into a cache. Times are in UTC, and bare dates stay as they are."""

    files: dict[str, Cached]
    outcomes: tuple[str, ...]
    window: int
    zone: str | None

    @classmethod
    def read(
        cls,
        path: Path,
        data: DataSettings,
        others: Sequence[str],
        cached: Cache,
        revision: Callable[[Path], object],
    ) -> "Events":
        """The events' `data.outcome`, and those `others` that they have. A blank adds nothing."""
        assert data.events is not None
        assert data.window is not None
        person, zone = data.events.id or str(data.id), data.events.time_zone or data.time_zone
        named = tuple(dict.fromkeys([data.outcome, *others]))
        reader = _Reader(data.spelling, person, data.events.time, zone, named)
        options = data.model_dump(include=set(ReadOptions.model_fields))
        settings = [options, person, reader.time, zone, named, version("duckdb")]
        files = open_table(path, data, [person, reader.time, data.outcome]).files
        # A file of one week cannot show by itself whether days or months come first.
        parsers = cache(partial(reader.parsers, files))
        parsed = {
            file.name: cached.get(
                [revision(file.path), file.name, settings], partial(reader.write, file, parsers)
            )
            for file in files
        }
        parsed = {name: file for name, file in parsed.items() if file.facts["hours"]}
        found = {name for file in parsed.values() for name in file.facts["outcomes"]}
        for name, file in parsed.items():
            for absent in sorted(found.difference(file.facts["outcomes"])):
                raise DataError(f"{name} has no column {absent!r}, as other events do. Add it.")
        outcomes = tuple(name for name in named if name in {data.outcome, *found})
        events = cls(parsed, outcomes, microseconds(data.window), zone)
        events._refuse_doubled_days()
        cached.get([file.key for file in parsed.values()], lambda _: events._refuse_overlap())
        return events

    @cached_property
    def hours(self) -> pd.DataFrame:
        """For each file and hour with events: their number, how many have only a date, and two
        checksums. Equal events cancel in `parity`."""
        rows = [(name, *hour) for name, file in self.files.items() for hour in file.facts["hours"]]
        table = pd.DataFrame(rows, columns=["file", *_HOURS])
        return table.astype(dict.fromkeys(_HOURS, np.int64)).sort_values("hour", kind="stable")

    @property
    def notations(self) -> set[str]:
        return {notation for file in self.files.values() for notation in file.facts["notations"]}

    @cached_property
    def have_only_dates(self) -> bool:
        return bool(2 * self.hours["dated"].sum() > self.hours["events"].sum())

    @cached_property
    def _has_dates(self) -> bool:
        return bool(self.hours["dated"].any())

    def window_starts(self, times: Integers) -> Integers:
        """Events that have only a date cannot be placed within the day of the draw."""
        return self._days(times) if self.have_only_dates else times

    def _days(self, times: Integers) -> Integers:
        return to_local(times.astype(np.int64), self.zone) // DAY * DAY

    def between(self, first: int, last: int) -> pd.DataFrame:
        """The rows of `hours` that the windows of draws from `first` to `last` can reach."""
        ends = np.array([first, last])
        if self._has_dates:
            ends = np.append(ends, self._days(ends))
        hours = self.hours["hour"].to_numpy()
        start, stop = hours.searchsorted(
            [ends.min() // HOUR, -(-(ends.max() + self.window) // HOUR)]
        )
        return self.hours.iloc[start:stop]

    def sums(self, lists: list[pd.DataFrame]) -> list[pd.DataFrame]:
        """For each list of draws: each outcome's total from the draw until just before the
        window's end. It is NaN where there is no event. The column `is_exact` marks the draws whose
        id must match as it is written."""
        needed = ["person", "folded", "is_exact", "time"]
        draws = pd.concat((each[needed] for each in lists), ignore_index=True)
        sums = np.full((len(draws), len(self.outcomes)), np.nan)
        if len(reached := self.between(draws["time"].min(), draws["time"].max())):
            draws = draws.assign(row=draws.index, day=self._days(draws["time"].to_numpy()))
            row, *totals = self._join(draws, reached).values()
            sums[row] = np.column_stack(totals)
        parts = np.split(sums, np.cumsum([len(each) for each in lists[:-1]], dtype=int))
        return [pd.DataFrame(part, columns=list(self.outcomes)) for part in parts]

    def _join(self, draws: pd.DataFrame, reached: pd.DataFrame) -> dict[str, Any]:
        totals = ", ".join(f"fsum(amount_{place})" for place in range(len(self.outcomes)))
        # A window lies within two periods. Joining by period too keeps somebody's many draws from
        # meeting all of their events.
        period = self.window + 2 * DAY
        with _database() as database:
            database.register("draws", draws)
            return database.execute(
                f"""
                SELECT row, {totals}
                FROM read_parquet($files) AS events
                JOIN (
                    SELECT *, least(time, day) // {period} + step AS period
                    FROM draws, range(2) AS steps(step)
                ) AS draws ON events.folded = draws.folded AND events.time // {period} = period
                WHERE events.time BETWEEN $first AND $last
                    AND (events.person = draws.person OR NOT is_exact)
                    AND events.time - if(is_date, day, draws.time) BETWEEN 0 AND {self.window - 1}
                GROUP BY row
                """,
                {
                    "files": self._paths(reached["file"]),
                    "first": int(reached["hour"].min()) * HOUR,
                    "last": int(reached["hour"].max() + 1) * HOUR,
                },
            ).fetchnumpy()

    def _paths(self, names: "pd.Series[str]") -> list[str]:
        # DuckDB takes a path for a pattern.
        return [glob.escape(str(self.files[name].path)) for name in sorted(set(names))]

    def _refuse_doubled_days(self) -> None:
        """Days on which every event stands twice, in one file or in two."""
        days, starts = np.unique(self.hours["hour"] // 24, return_index=True)
        parity = np.bitwise_xor.reduceat(self.hours["parity"].to_numpy(), starts)
        events = np.add.reduceat(self.hours["events"].to_numpy(), starts)
        run = np.cumsum(parity != 0)
        twins = np.bincount(run, events * (parity == 0), minlength=1)
        if twins.max() >= _TWINS_BEYOND_CHANCE:
            doubled = days[(run == twins.argmax()) & (parity == 0)]
            files = self.hours["file"][(self.hours["hour"] // 24).isin(doubled)].unique()
            raise DataError(
                f"Every event from {day_of(doubled[0] * DAY)} to {day_of(doubled[-1] * DAY)} "
                f"stands twice in data.events, in {' and '.join(sorted(files)[:3])}, and would "
                "count twice. Keep each event once, or add up the rows that belong to one event."
            )

    def _refuse_overlap(self) -> None:
        """Two files that share a part of their events. Only days that two files have are read."""
        hours = self.hours.assign(day=self.hours["hour"] // 24)
        days = hours.groupby("day").agg(files=("file", "nunique"), events=("events", "sum"))
        if (days := days[days["files"] > 1]).empty:
            return
        with _database() as database:
            strides = (days["events"] // _COMPARED_PER_DAY + 1).rename("stride").reset_index()
            database.register("days", strides)
            pair = database.execute(
                f"""
                WITH sample AS (
                    SELECT filename, hash(*COLUMNS('folded|time|amount')) AS event, count(*) AS n
                    FROM read_parquet($files, filename = true) JOIN days ON time // {DAY} = day
                    WHERE folded % stride::UBIGINT = 0 GROUP BY ALL
                ), own AS (
                    SELECT filename, sum(n) AS events, sum(n * (n - 1) / 2) AS twins
                    FROM sample GROUP BY filename
                ), shared AS (
                    SELECT a.filename AS one, b.filename AS other, sum(a.n * b.n) AS twins
                    FROM sample a JOIN sample b ON a.event = b.event AND a.filename < b.filename
                    GROUP BY ALL
                )
                SELECT one, other FROM shared
                JOIN own a ON a.filename = one JOIN own b ON b.filename = other
                -- Events with only dates may be equal by chance, but then within a file too.
                WHERE shared.twins > 10 * (a.twins + b.twins + 1)
                    AND shared.twins > 0.01 * least(a.events, b.events)
                ORDER BY shared.twins DESC, one, other LIMIT 1
                """,
                {"files": self._paths(hours["file"][hours["day"].isin(days.index)])},
            ).fetchone()
        if pair is not None:
            first, second = (name for name, file in self.files.items() if str(file.path) in pair)
            raise DataError(
                f"The same events stand in two files of data.events, {first} and {second}, and "
                "would count twice. Keep each event in one file."
            )


@dataclass(frozen=True)
class _Reader:
    spelling: Spelling
    person: str
    time: str
    zone: str | None
    outcomes: tuple[str, ...]

    def parsers(self, files: Sequence[DataFile]) -> dict[str, Feature]:
        expected: dict[str, Expected] = {self.time: "date"}
        expected |= dict.fromkeys(self._outcomes_in(files[0]), "number")
        chunks = chain.from_iterable(Table((file,)).chunks() for file in files)
        return infer_columns(chunks, expected, self.spelling)

    def _outcomes_in(self, file: DataFile) -> list[str]:
        main, *others = self.outcomes
        return [main, *(n for n in others if find_column(n, file.schema.names) is not None)]

    def write(
        self, file: DataFile, parsers: Callable[[], dict[str, Feature]], path: Path
    ) -> dict[str, Any]:
        outcomes, notations = self._outcomes_in(file), set[str]()
        wanted = set(map(column_key, [self.person, self.time, *outcomes]))
        chunks = Table((file,), lambda name: column_key(name) in wanted).chunks()
        tables = (self._typed(rows, outcomes, parsers(), notations) for rows in chunks)
        if (first := next(tables, None)) is None:
            return {"hours": []}
        with (
            replacing(path) as draft,
            pq.ParquetWriter(draft, first.schema, use_dictionary=False) as writer,
        ):
            for table in chain([first], tables):
                writer.write_table(table)
        with _database() as database:
            hours = database.execute(
                f"""
                SELECT hour, count(*), count_if(is_date), bit_xor(event), sum(event % (1 << 24))
                FROM (
                    SELECT time // {HOUR} AS hour, is_date,
                        (hash(*COLUMNS('person|time|amount')) >> 1)::BIGINT AS event
                    FROM read_parquet($file)
                ) GROUP BY hour ORDER BY hour
                """,
                {"file": glob.escape(str(path))},
            ).fetchall()
        return {"hours": hours, "outcomes": outcomes, "notations": sorted(notations)}

    def _typed(
        self, chunk: Rows, outcomes: list[str], found: dict[str, Feature], notations: set[str]
    ) -> pa.Table:
        spelling = self.spelling
        # An order by a guest belongs to nobody in the log.
        rows = chunk.filter(~chunk.column(self.person, "data.events.id", spelling).names_nobody())
        ids = rows.column(self.person, "", spelling)
        person, parser = ids.ids("data.events"), found[self.time].parser
        times = read_times(rows, self.time, "data.events.time", spelling, parser, self.zone)
        are_dates = (times.written % DAY == 0).sum() >= _MOSTLY_DATES * len(rows)
        notations.update(() if are_dates else times.notations)
        columns: dict[str, Any] = {"person": person, "folded": folded_ids(ids.values, person)}
        columns["time"] = times.written // DAY * DAY if are_dates else times.utc
        columns["is_date"] = np.full(len(rows), are_dates)
        for place, name in enumerate(outcomes):
            parser = found[name].parser if name in found else Parser()
            amounts = rows.column(name, _AMOUNT, spelling, parser)
            columns[f"amount_{place}"] = np.nan_to_num(amounts.numbers())
        return pa.table(columns)
