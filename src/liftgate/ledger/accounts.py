"""Lists and scored files as earnings see them, and which of their rows are copies of others."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from liftgate.core.arrays import Flags, Floats, Hashes
from liftgate.core.groups import hash_rows
from liftgate.ledger.recording import is_off_policy, rows_by_version
from liftgate.monitoring.scored_rows import versions
from liftgate.schema.features import Schema
from liftgate.schema.inference import dates_of_labels, infer_columns
from liftgate.schema.labels import hash_labels
from liftgate.schema.rows import Rows, find_column
from liftgate.schema.scored import explored
from liftgate.schema.settings import ASSIGNED_ARM, DataSettings
from liftgate.schema.spelling import Spelling
from liftgate.sources import Table
from liftgate.sources.times import DAY, day_of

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

    def __bool__(self) -> bool:
        return bool(self.first or self.last)

    def meets(self, first: Floats, last: Floats) -> Flags:
        """Whether it holds any of each stretch of days. One without ends holds undated rows too."""
        start = -np.inf if self.first is None else (self.first - _EPOCH).days
        end = np.inf if self.last is None else (self.last - _EPOCH).days + 1
        return np.asarray(((start <= last) & (first < end)) | (not self))


@dataclass(eq=False)
class Account:
    """A list in the ledger, or a scored file."""

    # Its entry in the statement.
    summary: dict[str, Any]
    # Its rows, if any are to be valued, and what changes when they do.
    table: Table | None
    revision: object
    data: DataSettings
    # Features tell people apart where there are no ids.
    schema: Callable[[], Schema]
    left_out: Counter[str] = field(default_factory=Counter)
    # The rows that are no copies of another account's.
    keep: Flags | bool = True

    def chunks(self) -> Iterator[Rows]:
        return self.table.chunks() if self.table else iter(())

    def has(self, column: str | None) -> bool:
        return bool(column and self.table and find_column(column, self.table.columns) is not None)

    @cached_property
    def rows(self) -> pd.DataFrame:
        """A few facts about each row. `day` is in days since 1970, or NaN. The hashes are the same
        in any copy of the list, whatever its format or outcomes: `occasion` of the person, the
        version and the time, `key` of those and the arm, and `undated_key` without the time."""
        data, schema, parts = self.data, self.schema(), []
        time, has_id = str(data.time), self.has(data.id)
        features = Schema(tuple(f for f in schema.features if self.has(f.name)), schema.spelling)
        dated = self.has(data.time) and infer_columns(
            self.chunks(), {time: "date"}, data.spelling, schema
        )
        for rows in self.chunks():
            who = [_hashed(rows, str(data.id))] if has_id else features.encode(rows).features.T
            if dated:
                day = rows.column(time, "data.time", data.spelling, dated[time].parser).dates()
                when = [np.rint(day * _MINUTES)]
            else:
                day = _wave_days(rows, data)
                when = [_hashed(rows, str(data.strata))] if self.has(data.strata) else []
            person, arm = hash_rows([versions(rows), *who], len(rows)), _hashed(rows, ASSIGNED_ARM)
            assigned = rows.column(ASSIGNED_ARM, "", Spelling())
            codes, labels = assigned.labels()
            outcome = rows.column(data.outcome, "data.outcome", data.spelling, optional=True)
            columns = {
                "version": versions(rows),
                "arm": pd.array(labels, "str").take(codes),
                "day": day,
                "occasion": hash_rows([person, *when], len(rows)),
                "key": hash_rows([person, *when, arm], len(rows)),
                "undated_key": hash_rows([person, arm], len(rows)),
                "has_arm": ~assigned.is_missing(),
                "has_outcome": ~outcome.is_missing(),
                "explored": explored(rows, data),
                "off_policy": is_off_policy(rows),
            }
            parts.append(pd.DataFrame(columns))
        return pd.concat(parts, ignore_index=True)

    @property
    def names_occasions(self) -> bool:
        """Whether its rows name their person, and their time or wave."""
        return self.has(self.data.id) and (self.has(self.data.time) or self.has(self.data.strata))

    def counted(self, period: DateRange) -> Flags:
        days = self.rows["day"].to_numpy()
        return np.asarray(self.rows["has_arm"] & self.keep & period.meets(days, days))

    def describe(self, period: DateRange) -> dict[str, Any]:
        """What a scored file shows of itself. The ledger has that for its own lists."""
        rows = self.rows[self.counted(period)]
        return {
            "date": day_of(rows["day"].min() * DAY) if rows["day"].notna().any() else None,
            "rows": len(rows),
            "versions": rows_by_version(rows["version"].to_numpy()),
            "arms": rows["arm"].value_counts().to_dict(),
            "explored": int(rows["off_policy"].sum()) / max(len(rows), 1),
            "state": "known" if self.rows["has_outcome"].any() else "waiting",
        }

    def tables(self, chosen: Flags, number: int) -> Iterator[pa.Table]:
        """The chosen rows, with `number` in the column `LIST`."""
        assert self.table is not None
        start = 0
        for rows in self.chunks():
            table = self.table.aligned(rows.filter(chosen[start : (start := start + len(rows))]))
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


def mark_copies(files: Sequence[Account], lists: Sequence[Account]) -> None:
    """Keep of each file the rows that neither the lists nor a fuller file have."""
    readable = [each for each in files if each.table]
    # Of two copies, the one with more outcomes is the later.
    readable.sort(key=lambda each: (-each.rows["has_outcome"].sum(), -len(each.rows)))
    earlier = [each for each in lists if each.table]
    for file in readable:
        file.keep = ~_repeated(file, earlier)
        earlier.append(file)


def _repeated(file: Account, earlier: Sequence[Account]) -> Flags:
    """Scoring the same people again gives most of them the same arm, so where rows have no date,
    only a list that is repeated whole is a copy."""
    own, copies = file.rows, np.zeros(len(file.rows), dtype=bool)
    if file.names_occasions:
        first, last = own["day"].min(), own["day"].max()
        for other in (each.rows for each in earlier if each.names_occasions):
            if not (last + 1 <= other["day"].min() or other["day"].max() + 1 <= first):
                same = own["key"].isin(other["key"]).to_numpy()
                # One person with two arms shows that these are two draws.
                copies |= same & (same.sum() == own["occasion"].isin(other["occasion"]).sum())
        return copies
    keys, is_distinct = np.sort(own["key"]), own["key"].nunique() >= _MOSTLY_DISTINCT * len(own)
    for other in (each.rows for each in earlier):
        is_same = len(keys) == len(other) and np.array_equal(keys, np.sort(other["key"]))
        if is_same or (is_distinct and _holds(other["key"], own["key"])):
            return ~copies
    return copies


def without_scored_files(lists: Sequence[Account], files: Sequence[Account]) -> list[Account]:
    """Without events, a list is both a record and a scored file with outcomes, whose times may be
    the user's own. A file that is one list becomes its entry. Returns the other lists."""
    others, unclaimed = [], [each for each in files if each.table and np.any(each.keep)]
    for sent in lists:
        holders = (f for f in unclaimed if _holds(f.rows["undated_key"], sent.rows["undated_key"]))
        if (file := next(holders, None)) and len(file.rows) == len(sent.rows):
            file.summary |= {key: sent.summary[key] for key in ("name", "revision", "time")}
            file.summary["date"] = file.summary["date"] or sent.summary["date"]
            unclaimed.remove(file)
            continue
        if file:
            sent.summary["reason"], sent.table = f"It is a part of {file.summary['file']}.", None
        others.append(sent)
    return others


def _holds(whole: "pd.Series[int]", part: "pd.Series[int]") -> bool:
    # A few keys settle nearly every case without a sort.
    return bool(np.isin(part[:8], whole).all() and np.isin(part, whole).all())
