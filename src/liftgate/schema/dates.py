"""Dates and times as people write them, as days since 1970-01-01."""

import re
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from liftgate.core.arrays import Flags, Floats
from liftgate.schema.parser import Parser, Readings, Refuse
from liftgate.schema.spelling import Spelling, plain, try_cast
from liftgate.schema.values import flags, matches

_MICROSECONDS_A_DAY = 86_400e6
MONTH = (
    "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
    r"(?:uary|ruary|ch|il|e|y|ust|t|t?ember|ober)?\.?"
)
_DAY, _YEAR = r"(\d\d?)(?:st|nd|rd|th|\.)?", r"(\d{4}|\d\d)"
# Each way of writing a day, with the order that makes it year-month-day.
_FORMS = {
    r"(\d{4})[-/.年년] ?(\d\d?)[-/.月월] ?(\d\d?)[日일.]?": r"\1-\2-\3",
    rf"{_DAY}[ /-]?{MONTH}[ ,/-]*{_YEAR}": r"\3-\2-\1",
    rf"{MONTH}[ -]{_DAY}[ ,-]+(\d{{4}})": r"\3-\1-\2",
    rf"(\d{{4}})[ /-]{MONTH}[ /-](\d\d?)": r"\1-\2-\3",
}
# With dots or dashes and a short year, 1.2.24 is more likely a version or a code.
_YEAR_LAST = r"\d\d?[-/.] ?\d\d?[-/.] ?\d{4}|\d\d?/\d\d?/\d\d|\d\d\.\d\d\.\d\d|\d\d-\d\d-\d\d"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_TIME = r"(?:(?:[ t:,_]+|,? at )(?P<time>\d\d?(?:[:.]\d\d.*| ?[ap]m|z)?|\d{4}.*))?"
# These are dates only in a column that is known to hold dates. A month stands for its first day.
_TERSE = {
    r"^(\d{4})(\d\d)(\d\d)([ t].*)?$": r"\1-\2-\3\4",
    r"^(\d{4})[-/m年] ?(\d\d?)月?$": r"\1-\2-1",
    r"^(\d\d?)[-/.](\d{4})$": r"\2-\1-1",
    rf"^{MONTH}[ ,/-]*(\d{{4}})$": r"\2-\1-1",
    rf"^(\d{{4}})[ /-]{MONTH}$": r"\1-\2-1",
    # 1.2.24 gains its leading zeros.
    r"^(\d[.-]\d\d?[.-]\d\d)\b": r"0\1",
    r"^(\d\d[.-])(\d[.-]\d\d)\b": r"\10\2",
}
_ANY_DAY = re.sub(r"\((?!\?)", "(?:", "|".join([*_FORMS, _YEAR_LAST]))
_DATE = f"^{_WEEKDAY}(?P<day>{_ANY_DAY}){_TIME}$"

NOT_A_DATE = "is not a date. Write it like 2024-01-31, or list it in data.missing{or_else}."


def days(dates: pa.Array) -> Floats:
    """Dates or times as days since 1970-01-01, in UTC where they have a zone."""
    microseconds = dates.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
    return np.asarray(pc.divide(microseconds.cast(pa.float64(), safe=False), _MICROSECONDS_A_DAY))


def days_of_numbers(numbers: Floats) -> Floats:
    """Numbers such as 20240131, or Unix time in seconds to nanoseconds. Any other gives NaN."""
    found = np.full(len(numbers), np.nan)
    # From 1973 to 2286, each unit has sizes of its own.
    for per_second in (1.0, 1e3, 1e6, 1e9):
        fits = (numbers >= 1e8 * per_second) & (numbers < 1e10 * per_second)
        found[fits] = numbers[fits] / per_second / 86_400
    if (digits := (numbers >= 1e7) & (numbers < 1e8) & (numbers == np.floor(numbers))).any():
        distinct, codes = np.unique(numbers[digits].astype(np.int64), return_inverse=True)
        found[digits] = _microseconds(pa.array(distinct).cast(pa.string()), "%Y%m%d")[codes]
        found[digits] /= _MICROSECONDS_A_DAY
    return found


def _microseconds(text: pa.Array, *formats: str) -> Floats:
    """Each value by the first format that fits it, or NaN."""
    found = np.full(len(text), np.nan)
    for form in formats:
        if (wanted := np.isnan(found) & flags(text.is_valid())).any():
            with warnings.catch_warnings(action="ignore"):
                written = text.filter(wanted).to_pandas()
                dates = pd.to_datetime(written, format=form, utc=True, errors="coerce")
            found[wanted] = np.asarray(pa.array(dates.dt.as_unit("us")).cast(pa.int64()))
    return found


def _calendar(days: pa.Array) -> Floats:
    return _microseconds(days, "%y-%m-%d", "%Y-%m-%d", "%y-%b-%d", "%Y-%b-%d")


@dataclass(frozen=True, eq=False)
class WrittenDates:
    """A column's values under both orders of day and month; NaN where one does not fit."""

    month_first: Floats
    day_first: Floats
    dotted: Flags

    @classmethod
    def of(cls, words: pa.Array) -> "WrittenDates":
        """`words` is `plain` text. Days and times of day repeat, so each is parsed only once."""
        day, time = (
            part.dictionary_encode(null_encoding="encode")
            for part in pc.extract_regex(words, _DATE).flatten()
        )
        ordered, which = day.dictionary, np.asarray(day.indices)
        year_last = matches(ordered, f"^(?:{_YEAR_LAST})$")
        for pattern, order in _FORMS.items():
            ordered = pc.replace_substring_regex(ordered, f"^{pattern}$", order)
        clock = pc.replace_substring_regex(time.dictionary, " ?(utc|gmt)$", "")
        # Oracle, and much of northern Europe, put points between hours and minutes.
        clock = pc.replace_substring_regex(clock, r"^(\d\d?)\.(\d\d)\.(\d\d)", r"\1:\2:\3")
        clock = pc.replace_substring_regex(clock, r"^(\d\d?)\.(\d\d)", r"\1:\2")
        clock = pc.utf8_rtrim(
            pc.binary_join_element_wise("1970-01-01", pc.utf8_upper(clock), " "), " "
        )
        since_midnight = _microseconds(clock, "ISO8601", "mixed")
        since_midnight[np.abs(since_midnight) > 2 * _MICROSECONDS_A_DAY] = np.nan
        both = []
        for order in (r"\3-\1-\2", r"\3-\2-\1"):
            turned = pc.replace_substring_regex(ordered, r"^(\d+)\D+(\d+)\D+(\d+)$", order)
            midnight = _calendar(pc.if_else(year_last, turned, ordered))[which]
            both.append((midnight + since_midnight[np.asarray(time.indices)]) / _MICROSECONDS_A_DAY)
        return cls(both[0], both[1], matches(day.dictionary, r"\.")[which])

    @property
    def valid(self) -> Flags:
        return ~(np.isnan(self.month_first) & np.isnan(self.day_first))

    @property
    def readings(self) -> Readings:
        month, day = ~np.isnan(self.month_first), ~np.isnan(self.day_first)
        return Readings(
            month & ~day, day & ~month, month & day & (self.month_first != self.day_first)
        )


def lengthened(words: pa.Array) -> pa.Array:
    """`plain` text with its terse dates written out."""
    for pattern, longer in _TERSE.items():
        words = pc.replace_substring_regex(words, pattern, longer)
    return words


def parse_dates(text: pa.Array, spelling: Spelling, parser: Parser, refuse: Refuse) -> Floats:
    for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
        if (cast := try_cast(text, kind)) is not None:
            return days(cast)
    coded = plain(text, spelling.missing).dictionary_encode(null_encoding="encode")
    words, codes = lengthened(coded.dictionary), np.asarray(coded.indices)
    written = WrittenDates.of(words)
    readings, day_first = written.readings, spelling.day_first
    if day_first is None:
        day_first = readings.convention(parser.day_first, parser.frozen)
    if day_first is None and readings.shown() is not False:
        # Those who write dots put the day first.
        day_first = True if written.dotted[readings.ambiguous].all() else None
    numbers = written.day_first if day_first else written.month_first
    unix = matches(words, r"^\d{9,19}(\.\d+)?$")
    numbers[unix] = days_of_numbers(np.asarray(words.filter(unix).cast(pa.float64())))
    refuse(
        readings.contrary(day_first)[codes],
        "has its day and month in another order than this column is read in. Correct it, or set "
        "data.day_first to true or false.",
    )
    refuse(
        readings.ambiguous[codes] & (day_first is None),
        "could have the day or the month first. Set data.day_first to true or false.",
    )
    refuse(
        matches(words, r"^[345]\d{4}([.,]\d+)?$")[codes],
        "looks like a spreadsheet's number for a day. Format the column as dates, and export it "
        "again.",
    )
    refuse((np.isnan(numbers) & flags(words.is_valid()))[codes], NOT_A_DATE)
    return np.asarray(numbers[codes])
