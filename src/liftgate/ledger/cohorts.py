"""Rows that get their outcomes together: a list, a day of the service or a file of the log."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from liftgate.decision.contacts import draws_of, time_parser
from liftgate.ledger.cache import Cache
from liftgate.ledger.ledger import SentList
from liftgate.schema.ids import Clashes
from liftgate.schema.rows import Rows, column_key
from liftgate.schema.settings import DataSettings, ReadOptions
from liftgate.schema.spelling import Spelling
from liftgate.sources.file import DataFile
from liftgate.sources.table import Table
from liftgate.sources.times import WrittenTimes, read_times, to_utc

Chunks = Iterator[tuple[Rows, WrittenTimes]]


@dataclass(frozen=True, eq=False)
class Cohort:
    source: SentList | DataFile
    data: DataSettings
    # Changes when its rows do.
    revision: object
    rows: int
    # Its first and last draw, in UTC, and how its times were written.
    first: int
    last: int
    notations: list[str]

    @classmethod
    def of_list(cls, sent: SentList, data: DataSettings) -> "Cohort":
        ends = np.array([(each.first, each.last) for each in sent.contents])
        is_local = np.array([each.is_local for each in sent.contents])
        ends[is_local] = to_utc(ends[is_local].ravel(), data.time_zone).reshape(-1, 2)
        notations = [notation for each in sent.contents for notation in each.notations]
        revision = [sent.revision, data.id]
        return cls(sent, data, revision, sent.rows, int(ends.min()), int(ends.max()), notations)

    @classmethod
    def of_file(cls, file: DataFile, content: object, data: DataSettings, cache: Cache) -> "Cohort":
        """The file is read only if `content` has changed."""

        def survey(_: Path) -> list[Any]:
            rows, ends, notations = 0, list[int](), set[str]()
            for chunk, times in file_chunks(file, data):
                rows, notations = rows + len(chunk), notations | times.notations
                ends += [int(times.utc.min()), int(times.utc.max())] if len(chunk) else []
            return [rows, min(ends, default=0), max(ends, default=0), sorted(notations)]

        settings = {*ReadOptions.model_fields, "id", "time", "time_zone", "treatment", "outcome"}
        revision = [content, file.name, data.model_dump(include=settings)]
        return cls(file, data, revision, *cache.get(revision, survey).facts)

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def is_list(self) -> bool:
        return isinstance(self.source, SentList)

    @property
    def is_service(self) -> bool:
        return isinstance(self.source, SentList) and self.source.is_service

    def clashes(self, draws: pd.DataFrame) -> Clashes:
        """The service's callers may each spell an id their own way, so its days show none."""
        return Clashes() if self.is_service else Clashes.of(draws)

    def table(self) -> Table:
        if isinstance(self.source, DataFile):
            return Table((self.source,))
        paths = self.source.paths()
        return Table(tuple(DataFile(p, self.name, False, self.data, frozenset()) for p in paths))

    def chunks(self) -> Chunks:
        """A list's ids are under today's `data.id`, whatever their name was then."""
        data = self.data
        if isinstance(self.source, DataFile):
            yield from file_chunks(self.source, data)
            return
        for file, contents in zip(self.table().files, self.source.contents, strict=True):
            for rows in Table((file,)).chunks():
                times = read_times(rows, contents.time, "", Spelling(), None, data.time_zone)
                if data.id and contents.id and not rows.has(data.id):
                    old, names = column_key(contents.id), rows.table.column_names
                    names = [data.id if column_key(name) == old else name for name in names]
                    rows = replace(rows, table=rows.table.rename_columns(names))
                yield rows, times

    def draws(self) -> pd.DataFrame:
        parts = (draws_of(rows, times.utc, self.data) for rows, times in self.chunks())
        return pd.concat(parts, ignore_index=True)


def clashes_among(cohorts: Sequence[Cohort], cache: Cache) -> Clashes:
    """Each cohort is read once."""

    def survey(cohort: Cohort, _: Path) -> dict[str, object]:
        return vars(Clashes.of(cohort.draws()))

    telling = [each for each in cohorts if each.rows and not each.is_service]
    found = (cache.get(["clashes", c.revision], partial(survey, c)).facts for c in telling)
    return Clashes.among([(c.rows, Clashes(**own)) for c, own in zip(telling, found, strict=True)])


def file_chunks(file: DataFile, data: DataSettings) -> Chunks:
    """Of a user's log or batch. It may list people who were never drawn, with no arm or time."""
    table, time = Table((file,)), str(data.time)
    parser = time_parser(table.chunks(), data)
    for rows in table.chunks():
        if rows.has(data.treatment):
            no_arm = rows.column(data.treatment, "", data.spelling).is_missing()
            no_time = np.isnan(rows.column(time, "data.time", data.spelling, parser).dates())
            rows = rows.filter(~(no_arm & no_time))
        rows.column(str(data.id), "data.id", data.spelling).ids("data.events")
        yield rows, read_times(rows, time, "data.time", data.spelling, parser, data.time_zone)
