"""Columns of times, as microseconds since 1970, and the time zones that they are written in."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from liftgate.core.arrays import Flags
from liftgate.core.errors import DataError
from liftgate.schema.column import Column
from liftgate.schema.parser import Parser
from liftgate.schema.rows import Rows
from liftgate.schema.spelling import Spelling
from liftgate.schema.values import as_text, is_date, matches, stored_numbers

Times = NDArray[np.int64]
HOUR = 3_600_000_000
DAY = 24 * HOUR
# How times of day are written: with a time zone, or without.
Notation = Literal["zoned", "naive"]

_ZONE_AFTER_TIME = r"(?i)\d[:.]\d\d.*(z|utc|gmt|[+-]\d\d(:?\d\d)?)\s*$"
# Unix time is in UTC by definition. Shorter numbers are dates, such as 20240131.
_UNIX_TIME = r"^\s*\d{9,19}(\.\d+)?\s*$"
_FIRST_UNIX_TIME = 1e8


@dataclass(frozen=True, eq=False)
class WrittenTimes:
    # In UTC where the value has a zone of its own, and else as it stands.
    written: Times
    is_zoned: Flags
    # Of the values that have none. With None they are taken as UTC.
    zone: str | None

    @property
    def utc(self) -> Times:
        return np.where(self.is_zoned, self.written, to_utc(self.written, self.zone))

    @property
    def notations(self) -> set[Notation]:
        """A bare date has no time of day, and so no notation."""
        found: set[Notation] = {"zoned"} if self.is_zoned.any() else set()
        if (self.written[~self.is_zoned] % DAY).any():
            found.add("naive")
        return found


def read_times(
    rows: Rows, name: str, role: str, spelling: Spelling, parser: Parser | None, zone: str | None
) -> WrittenTimes:
    column = rows.column(name, role, spelling, parser)
    days = column.dates()
    column.refuse(np.isnan(days), "gives no time, so it fits no window. Fill it in.")
    return WrittenTimes(np.rint(days * DAY).astype(np.int64), _is_zoned(column), zone)


def _is_zoned(column: Column) -> Flags:
    values = column.values
    if is_date(values):
        return np.full(len(values), getattr(values.type, "tz", None) is not None)
    if (numbers := stored_numbers(values)) is not None and not np.isnan(numbers).any():
        return numbers >= _FIRST_UNIX_TIME
    return matches(as_text(values), f"{_ZONE_AFTER_TIME}|{_UNIX_TIME}")


def require_one_clock(columns: Iterable[tuple[str, Iterable[str], str | None, str]]) -> None:
    """Refuse times without a zone beside times with one, unless a setting gives their zone.

    Each entry is a place, its notations, the zone that is set for it, and that setting's name.
    """
    entries = [(place, set(found), zone, setting) for place, found, zone, setting in columns]
    has_zone = [place for place, found, zone, _ in entries if "zoned" in found or zone]
    for place, found, zone, setting in entries:
        if has_zone and "naive" in found and zone is None:
            raise DataError(
                f"Times in {place} have no time zone, while times in {has_zone[0]} have one. "
                f"Set {setting} to the zone of the former, such as Europe/Berlin or UTC."
            )


def to_utc(local: Times, zone: str | None) -> Times:
    """An hour that the clocks repeat is taken as its first, and one that they skip as the next."""
    if zone is None:
        return local
    naive = pd.DatetimeIndex(local.astype("datetime64[us]"))
    return _as_times(naive.tz_localize(zone, np.ones(len(local), bool), "shift_forward"))


def to_local(utc: Times, zone: str | None) -> Times:
    if zone is None:
        return utc
    zoned = pd.DatetimeIndex(utc.astype("datetime64[us]"), tz="UTC").tz_convert(zone)
    return _as_times(zoned.tz_localize(None))


def _as_times(times: Any) -> Times:
    return np.asarray(times.as_unit("us").asi8)


def microseconds(time: datetime | timedelta) -> int:
    """Of a length of time, or since 1970 for a moment that has a zone."""
    span = time if isinstance(time, timedelta) else time - datetime.fromtimestamp(0, UTC)
    return span // timedelta(microseconds=1)


def as_timestamps(times: Times, zone: str | None = None) -> pa.Array:
    return pa.array(times, pa.timestamp("us", zone))


def day_of(time: int) -> str:
    """As 2024-01-31."""
    return str(np.datetime64(int(time // DAY), "D"))
