"""`data.events`: the first experiment and all that was sent since, with outcomes joined on."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from liftgate.core.arrays import Flags, Hashes, mix
from liftgate.core.errors import DataError
from liftgate.project.config import Config
from liftgate.project.folder import Project
from liftgate.project.sent import sent_files
from liftgate.schema.rows import Rows, column_key, find_column
from liftgate.schema.scored import explored
from liftgate.schema.settings import DataSettings
from liftgate.schema.spelling import Spelling
from liftgate.schema.values import as_text
from liftgate.serving.log import LIMIT_REACHED
from liftgate.sources.events import DAY, Events, Times, as_timestamps, draws, with_column
from liftgate.sources.places import fetched, located
from liftgate.sources.table import Table, open_table
from liftgate.sources.writing import write_table


def write_log(project: Project, config: Config, folder: Path) -> None:
    """A Parquet file for each file of the log, and for each list or day that explored."""
    data, join = config.data, _Join.of(project, config)
    logged = [np.zeros(0, dtype=np.uint64)]
    with fetched(located(data.path, data.query, project.root, "data")) as log:
        for file in open_table(log, data, [*data.features, *data.roles.values()]).files:
            join.write_file(Table((file,)), folder / file.name, logged)
    join.write_sent(project, folder / "sent", np.concatenate(logged))
    join.conclude()


@contextmanager
def matured_lists(project: Project, config: Config) -> Iterator[Path | None]:
    """A folder with a file for each list or day whose window has passed, explored or not."""
    if config.data.events is None:
        yield None
        return
    with TemporaryDirectory(prefix="liftgate-") as name:
        _Join.of(project, config).write_sent(project, Path(name), None)
        yield Path(name) if any(Path(name).iterdir()) else None


@contextmanager
def with_outcomes(project: Project, config: Config, batch: Path) -> Iterator[Path]:
    """The batch's rows whose window has passed, with outcomes; itself if none can be added."""
    data = config.data
    table = open_table(batch, data, data.features)
    has = [find_column(str(name), table.columns) is not None for name in (data.id, data.time)]
    if data.events is None or not all(has) or find_column(data.outcome, table.columns) is not None:
        yield batch
        return
    join = _Join.of(project, config)
    with TemporaryDirectory(prefix="liftgate-") as folder:
        for file in table.files:
            chunks = draws(Table((file,)), data)
            _write(
                Path(folder, batch.name, f"{file.name}.parquet"), (join.ripe(*c) for c in chunks)
            )
        yield Path(folder, batch.name) if join.rows else batch


@dataclass(eq=False)
class _Join:
    data: DataSettings
    events: Events
    # The latest draw whose window has passed.
    cutoff: int
    rows: int = 0
    rows_with_events: int = 0
    rows_with_own: int = 0
    waiting: int = 0
    too_early: int = 0
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, project: Project, config: Config) -> "_Join":
        data = config.data.dated()
        assert data.events is not None
        source = located(data.events.path, data.events.query, project.root, "data.events")
        with fetched(source, keep_order=True) as path:
            events = Events.read(path, data, config.extra_columns.outcomes)
        return cls(data, events, data.last_day * DAY - events.window)

    def ripe(self, rows: Rows, people: Hashes, times: Times, keep: Flags | bool = True) -> pa.Table:
        """The rows whose window has passed. A sum that may still grow is never stored,
        nor the 0 of a window that the events do not reach back to."""
        self.waiting += int((keep & (times > self.cutoff)).sum())
        ripe = keep & (times <= self.cutoff)
        early = ripe & self.events.begin_after(times)
        self.too_early += int(early.sum())
        ripe &= ~early
        self.rows += int(ripe.sum())
        self.rows_with_events += int(self.events.knows(people[ripe]).sum())
        return self.events.joined(rows.filter(ripe), people[ripe], times[ripe], str(self.data.time))

    def write_file(self, table: Table, stem: Path, logged: list[Hashes]) -> None:
        """One file of the log. Adds the key of each of its draws to `logged`."""
        has_own = find_column(self.data.outcome, table.columns) is not None

        def own() -> Iterator[pa.Table]:
            for rows, _, times in draws(table, self.data, is_log=True):
                early = self.events.begin_after(times)
                self.rows_with_own += int(early.sum())
                dated = with_column(rows.table, str(self.data.time), as_timestamps(times))
                yield dated.filter(early)

        def summed() -> Iterator[pa.Table]:
            for rows, people, times in draws(table, self.data, is_log=True):
                logged.append(_keys(people, times))
                yield self.ripe(rows, people, times, ~(has_own & self.events.begin_after(times)))

        if has_own:
            _write(Path(f"{stem}.own.parquet"), own())
        _write(stem if stem.suffix == ".parquet" else Path(f"{stem}.parquet"), summed())

    def write_sent(self, project: Project, folder: Path, logged: Hashes | None) -> None:
        """Given the draws that the log holds, only what can join it: the others that explored."""
        with TemporaryDirectory(prefix="liftgate-") as scratch:
            files = sent_files(project, Path(scratch))
            tables = {name: open_table(path, self.data) for name, path in files.items()}
            standing = _standing(tables, self.data, logged)
            for name, table in tables.items():
                _write(folder / f"{name}.parquet", self._sent(name, table, standing, logged))

    def _sent(
        self, name: str, table: Table, standing: Iterator[Flags], logged: Hashes | None
    ) -> Iterator[pa.Table]:
        strata, unexplored = self.data.strata, 0
        for rows, people, times in draws(table, self.data):
            keep = next(standing)
            if logged is not None:
                # Once the service has reached a limit, some arms have no chance.
                limited = rows.column(LIMIT_REACHED, "", Spelling(), optional=True).numbers() == 1
                teaches = explored(rows, self.data) & ~limited
                unexplored += int((keep & ~teaches).sum())
                keep = keep & teaches
            joined = self.ripe(rows, people, times, keep)
            yield joined if strata is None else _with_strata(joined, strata, self.data)
        if unexplored:
            self.notes.append(
                f"{name}: {unexplored:,} rows did not explore, so they teach nothing."
            )

    def conclude(self) -> None:
        if self.waiting and not self.rows:
            raise DataError(
                f"No row's outcome_window of {self.data.outcome_window} had passed on "
                f"{self.data.as_of}. Run again when it has."
            )
        if self.too_early and not self.rows and not self.rows_with_own:
            raise DataError(
                "data.events has no event before the last outcome_window ended. Give it the "
                f"events from the first {self.data.time} on."
            )
        if self.rows and not self.rows_with_events:
            raise DataError(
                f"Nobody in the log has any event, so every outcome would be 0. Check that "
                f"data.events spells {self.data.id!r} as the log does, leading zeros included."
            )
        if self.waiting:
            self.notes.append(f"{self.waiting:,} rows wait for their outcome_window to pass.")
        if self.too_early:
            self.notes.append(
                f"{self.too_early:,} rows are left out, since their outcome_window ended before "
                "the first event."
            )
        for note in self.notes:
            print(note, file=sys.stderr)


def _with_strata(table: pa.Table, strata: str, data: DataSettings) -> pa.Table:
    """The date stands in for any stratum that is not given. A record cannot be filled in."""
    if column_key(strata) == column_key(str(data.time)):
        return table
    given = Rows(table).column(strata, "", data.spelling, optional=True)
    days = table[str(data.time)].cast(pa.date32()).cast(pa.string()).combine_chunks()
    return with_column(table, strata, pc.if_else(given.is_missing(), days, as_text(given.values)))


def _keys(people: Hashes, times: Times) -> Hashes:
    return mix(people ^ mix(times.astype(np.uint64)))


def _standing(
    tables: dict[str, Table], data: DataSettings, logged: Hashes | None
) -> Iterator[Flags]:
    """For each chunk, the rows that count: a person's first of each day, unless the log has it."""
    days, exact = [], []
    for table in tables.values():
        for _, people, times in draws(table, data):
            days.append(_keys(people, times // DAY))
            exact.append(_keys(people, times))
    if days:
        repeats = pd.Index(np.concatenate(days)).duplicated()
        if logged is not None and (in_log := pd.Index(np.concatenate(exact)).isin(logged)).any():
            print(
                f"{in_log.sum():,} sent rows have the {data.id} and {data.time} of a row of the "
                "log, which stands in their place.",
                file=sys.stderr,
            )
            repeats |= in_log
        yield from np.split(~repeats, np.cumsum([len(chunk) for chunk in days])[:-1])


def _write(path: Path, tables: Iterator[pa.Table]) -> None:
    """No rows make no file."""
    filled = filter(len, tables)
    if (first := next(filled, None)) is not None:
        write_table(path, chain([first], filled))
