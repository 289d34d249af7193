"""Contact rules: who is in the global holdout, in a rollout, or still in their cooldown."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Self

import numpy as np
import pandas as pd

from liftgate.core.arrays import Flags, Floats, Hashes, Integers, mix, uniform
from liftgate.schema.inference import infer_columns
from liftgate.schema.labels import label_key, match_label
from liftgate.schema.parser import Parser
from liftgate.schema.rows import Rows
from liftgate.schema.settings import ASSIGNED_ARM, DataSettings
from liftgate.sources.times import read_times

HOLDOUT, COOLDOWN = "policy.global_holdout", "policy.cooldown"
# Each draw by id has a salt of its own, which keeps it independent of the others. People stay in
# the global holdout for years, so these must never change.
_HOLDOUT_SALT, _ROLLOUT_SALT = 0x676C6F62616C686F, 0x726F6C6C6F757400
_EPOCH, _MICROSECOND = datetime.fromtimestamp(0, UTC), timedelta(microseconds=1)


def in_holdout(units: Hashes, share: float) -> Flags:
    """A larger share keeps everybody who is in a smaller one."""
    return _draws(units, _HOLDOUT_SALT) < share


def in_rollout(units: Hashes, version: int, share: float) -> Flags:
    """Each version goes to other people first. A larger share keeps those who had it."""
    return _draws(units, _ROLLOUT_SALT + version) < share


def _draws(units: Hashes, salt: int) -> Floats:
    return uniform(mix(units ^ mix(np.array([salt], dtype=np.uint64))))


@dataclass(frozen=True, eq=False)
class Cooldown:
    """Times are microseconds since 1970, in UTC."""

    data: DataSettings
    # By the hash of their id: when each person may be contacted again.
    until: "pd.Series[int]"
    # How the list writes its times, and the time of a list that has none.
    parser: Parser
    now: int

    @classmethod
    def for_list(
        cls,
        chunks: Callable[[], Iterable[Rows]],
        data: DataSettings,
        span: timedelta,
        contacts_since: "Callable[[datetime], pd.Series[int]]",
    ) -> Self:
        """`contacts_since` gives the times of contacts from a moment on, by the hash of the id."""
        now, parser = datetime.now(UTC), Parser()
        if is_dated := any(rows.has(str(data.time)) for rows in islice(chunks(), 1)):
            parser = time_parser(chunks(), data)
        nobody = cls(data, pd.Series(), parser, (now - _EPOCH) // _MICROSECOND)
        earliest = min((nobody._times(r).min() for r in chunks() if len(r)), default=nobody.now)
        contacts = contacts_since(_EPOCH + int(earliest) * _MICROSECOND - span)
        if is_dated:
            contacts = pd.concat([contacts, nobody._too_soon(chunks(), span)])
        return replace(nobody, until=contacts.groupby(level=0).max() + span // _MICROSECOND)

    def covers(self, rows: Rows) -> Flags:
        until = self.until.reindex(self._ids(rows), fill_value=np.iinfo(np.int64).min)
        covered: Flags = self._times(rows) < until.to_numpy(np.int64)
        return covered

    def _too_soon(self, chunks: Iterable[Rows], span: timedelta) -> "pd.Series[int]":
        """The list's own times that follow another of the same id within the cooldown. The rows of
        one id share their arm, so any offer would reach that person twice."""
        times = pd.concat(pd.Series(self._times(rows), self._ids(rows)) for rows in chunks)
        times = times[times.index.duplicated(keep=False)].sort_values()
        waited = times.groupby(level=0).diff().to_numpy()
        too_soon: pd.Series[int] = times[(waited > 0) & (waited < span // _MICROSECOND)]
        return too_soon

    def _ids(self, rows: Rows) -> Hashes:
        return rows.ids([str(self.data.id)], "policy.cooldown", self.data.spelling)

    def _times(self, rows: Rows) -> Integers:
        if not rows.has(str(self.data.time)):
            return np.full(len(rows), self.now)
        return _times_of(rows, self.data, self.parser)


def _times_of(rows: Rows, data: DataSettings, parser: Parser) -> Integers:
    return read_times(rows, str(data.time), "data.time", data.spelling, parser, data.time_zone).utc


def time_parser(chunks: Iterable[Rows], data: DataSettings) -> Parser:
    name = str(data.time)
    return infer_columns(chunks, {name: "date"}, data.spelling)[name].parser


def is_treated(rows: Rows, data: DataSettings) -> Flags:
    """The rows with an arm other than control. A frame may stack a first experiment on scored
    waves, each with its own column of arms."""
    treated, no_arm = np.zeros(len(rows), dtype=bool), data.words_for_no_arm
    for name in filter(rows.has, (data.treatment, ASSIGNED_ARM)):
        codes, labels = rows.column(name, "", data.spelling).labels()
        is_offer = np.array([match_label(data.control, [label]) is None for label in labels], bool)
        named = np.array([label_key(label) not in no_arm for label in labels], bool)[codes]
        treated[named] = is_offer[codes[named]]
    return treated


def contacts_in_log(
    chunks: Callable[[], Iterable[Rows]], data: DataSettings, since: datetime
) -> "pd.Series[int]":
    """By the hash of their id, when people in an experiment's log got an arm other than control."""
    parser, found = time_parser(chunks(), data), [pd.Series([], np.zeros(0, np.uint64), np.int64)]
    for rows in chunks():
        if (treated := is_treated(rows, data)).any():
            contacted = rows.filter(treated)
            times = _times_of(contacted, data, parser)
            ids = contacted.ids([str(data.id)], "policy.cooldown", data.spelling)
            found.append(pd.Series(times, ids)[times >= (since - _EPOCH) // _MICROSECOND])
    return pd.concat(found)
