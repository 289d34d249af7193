"""Contact rules: who is in the global holdout, in a rollout, or still in their cooldown."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from liftgate.core.arrays import Flags, Floats, Hashes, mix, uniform
from liftgate.schema.ids import Clashes, folded_ids, people_in
from liftgate.schema.inference import infer_columns
from liftgate.schema.labels import hash_labels, label_key, match_label
from liftgate.schema.parser import Parser
from liftgate.schema.rows import Rows
from liftgate.schema.settings import ASSIGNED_ARM, DataSettings
from liftgate.sources.times import DAY, Times, microseconds, read_times, to_local

HOLDOUT, COOLDOWN = "policy.global_holdout", "policy.cooldown"
# Each draw by id has a salt of its own, which keeps it independent of the others. People stay in
# the global holdout for years, so these must never change.
_HOLDOUT_SALT, _ROLLOUT_SALT = 0x676C6F62616C686F, 0x726F6C6C6F757400
_NEVER = np.iinfo(np.int64).min


def in_holdout(units: Hashes, share: float) -> Flags:
    """A larger share keeps everybody who is in a smaller one."""
    return _draws(units, _HOLDOUT_SALT) < share


def in_rollout(units: Hashes, version: int, share: float) -> Flags:
    """Each version goes to other people first. A larger share keeps those who had it."""
    return _draws(units, _ROLLOUT_SALT + version) < share


def _draws(units: Hashes, salt: int) -> Floats:
    return uniform(mix(units ^ mix(np.array([salt], dtype=np.uint64))))


def draws_of(rows: Rows, times: Times, data: DataSettings) -> pd.DataFrame:
    """Who was drawn when, for each row: `time` in UTC, and its local `day`."""
    day = to_local(times, data.time_zone) // DAY
    return _people_in(rows, data).assign(time=times, day=day, is_treated=_is_treated(rows, data))


def _people_in(rows: Rows, data: DataSettings) -> pd.DataFrame:
    return people_in(rows.column(str(data.id), "", data.spelling, optional=True))


class Mailing(NamedTuple):
    """One list, or one part of a log, as a cooldown sees it."""

    # What it shows of how ids are spelt, and from how many rows.
    rows: int
    clashes: Clashes
    # The `draws_of` its rows, of which those that gave control may be left out.
    draws: pd.DataFrame


@dataclass(frozen=True, eq=False)
class Contacts:
    """When people last got an arm other than control."""

    clashes: Clashes
    # By `Clashes.keys`.
    times: "pd.Series[int]"

    @classmethod
    def among(cls, mailings: Iterable[Mailing]) -> Self:
        mailings = list(mailings)
        clashes = Clashes.among([(each.rows, each.clashes) for each in mailings])
        times: list[pd.Series[Any]] = [pd.Series([], np.zeros(0, np.uint64), np.int64)]
        for *_, draws in mailings:
            treated = draws[draws["has_id"] & draws["is_treated"]]
            times.append(pd.Series(treated["time"].to_numpy(), clashes.keys_of(treated)))
        return cls(clashes, pd.concat(times).groupby(level=0).max())

    def are_after(self, ids: pa.Array, times: Times | int) -> Flags:
        """Which of these people were contacted after their time."""
        person = hash_labels(ids)
        keys = self.clashes.keys(person, folded_ids(ids, person))
        return np.asarray(self.times.reindex(keys, fill_value=_NEVER).to_numpy(np.int64) > times)


@dataclass(frozen=True, eq=False)
class Cooldown:
    """Times and `span` are in microseconds."""

    data: DataSettings
    span: int
    contacts: Contacts
    # How the list writes its times, and the time of a list that has none.
    parser: Parser
    now: int

    @classmethod
    def for_list(
        cls,
        chunks: Callable[[], Iterable[Rows]],
        data: DataSettings,
        span: timedelta,
        mailings_since: Callable[[int], Iterable[Mailing]],
    ) -> Self:
        """`mailings_since` gives those that hold all contacts from a time on."""
        is_dated = any(rows.has(str(data.time)) for rows in islice(chunks(), 1))
        parser = time_parser(chunks(), data) if is_dated else Parser()
        now = microseconds(datetime.now(UTC))
        cooldown = cls(data, microseconds(span), Contacts.among([]), parser, now)
        if not (parts := [draws_of(r, cooldown._times(r), data) for r in chunks() if len(r)]):
            return cooldown
        own = pd.concat(parts, ignore_index=True)
        own["is_treated"] = cooldown._comes_too_soon(own)
        earlier = mailings_since(int(own["time"].min()) - cooldown.span)
        contacts = Contacts.among([*earlier, Mailing(len(own), Clashes.of(own), own)])
        return replace(cooldown, contacts=contacts)

    def covers(self, rows: Rows) -> Flags:
        ids = rows.column(str(self.data.id), COOLDOWN, self.data.spelling)
        return self.contacts.are_after(ids.values, self._times(rows) - self.span)

    def _comes_too_soon(self, draws: pd.DataFrame) -> Flags:
        """The list's own rows that follow another of the same id within the cooldown. The rows of
        one id share their arm, so any offer would reach that person twice."""
        repeated = draws[draws["person"].duplicated(keep=False)].sort_values("time")
        waited = repeated.groupby("person")["time"].diff().reindex(draws.index)
        return np.asarray((waited > 0) & (waited < self.span))

    def _times(self, rows: Rows) -> Times:
        if not rows.has(str(self.data.time)):
            return np.full(len(rows), self.now)
        return _times_of(rows, self.data, self.parser)


def _times_of(rows: Rows, data: DataSettings, parser: Parser) -> Times:
    return read_times(rows, str(data.time), "data.time", data.spelling, parser, data.time_zone).utc


def time_parser(chunks: Iterable[Rows], data: DataSettings) -> Parser:
    name = str(data.time)
    return infer_columns(chunks, {name: "date"}, data.spelling)[name].parser


def _is_treated(rows: Rows, data: DataSettings) -> Flags:
    """The rows with an arm other than control. A frame may stack a first experiment on scored
    waves, each with its own column of arms."""
    treated, no_arm = np.zeros(len(rows), dtype=bool), data.words_for_no_arm
    for name in filter(rows.has, (data.treatment, ASSIGNED_ARM)):
        codes, labels = rows.column(name, "", data.spelling).labels()
        is_offer = np.array([match_label(data.control, [label]) is None for label in labels], bool)
        named = np.array([label_key(label) not in no_arm for label in labels], bool)[codes]
        treated[named] = is_offer[codes[named]]
    return treated


def mailings_in_log(
    chunks: Callable[[], Iterable[Rows]], data: DataSettings, since: int
) -> Iterator[Mailing]:
    """The parts of an experiment's log that gave an arm other than control from a time on."""
    parser = time_parser(chunks(), data)
    for rows in chunks():
        if len(treated := rows.filter(_is_treated(rows, data))):
            times = _times_of(treated, data, parser)
            if (is_recent := times >= since).any():
                draws = draws_of(treated.filter(is_recent), times[is_recent], data)
                yield Mailing(len(rows), Clashes.of(_people_in(rows, data)), draws)
