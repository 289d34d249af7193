"""What each column of an unknown file holds."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from liftgate.core.arrays import Floats
from liftgate.core.errors import DataError
from liftgate.schema.column import Column, are_country_codes
from liftgate.schema.dates import WrittenDates, days_of_numbers
from liftgate.schema.features import Feature
from liftgate.schema.inference import infer_columns
from liftgate.schema.labels import label_key
from liftgate.schema.limits import MOST_ARMS
from liftgate.schema.numbers import WrittenNumbers
from liftgate.schema.rows import Rows, find_column
from liftgate.schema.settings import ReadOptions
from liftgate.schema.spelling import FALSE_WORDS, MARKERS, NULL_WORDS, TRUE_WORDS, Spelling, plain
from liftgate.schema.values import flags, matches
from liftgate.sources import open_table
from liftgate.validation.groupings import Head

PROFILED_ROWS = 1_000_000
_PROFILED_VALUES = 20_000_000
_MOST_CODES = 3
_SENTINELS = (-1, *(sign * (10**digits - 1) for digits in range(1, 9) for sign in (-1, 1)))
# The zeros of various systems' calendars, and their last day.
_SENTINEL_DAYS = (
    "0001-01-01",
    "1753-01-01",
    "1899-12-30",
    "1900-01-01",
    "1970-01-01",
    "9999-12-31",
)
_SENTINEL_DIGITS = (0, *(int(day.replace("-", "")) for day in _SENTINEL_DAYS))
# No amount starts with a zero, or has more digits than a float keeps.
_CODE = r"^(0\d+|\d{16,})$"


@dataclass(frozen=True)
class ColumnProfile:
    name: str
    # "number", "code" (digits that are no amount), "true/false", "date", "category" or "empty".
    kind: str
    filled: int
    distinct: int
    # The rows of each value, commonest first; empty if there are more values than arms may be.
    counts: dict[str, int] = field(default_factory=dict)
    # Its range, or its commonest values.
    values: str = ""
    # Whether any value is a fraction, which no id is.
    fractional: bool = False
    missing_codes: tuple[str, ...] = ()
    problem: DataError | None = None
    # Those of the usual codes for missing that it holds as ordinary numbers.
    ordinary: tuple[str, ...] = ()


@dataclass(frozen=True)
class Profile:
    rows: int
    # Whether these are all the rows.
    whole: bool
    columns: list[ColumnProfile]
    # The first rows, which show how the columns relate.
    head: Head


def first_chunks(chunks: Iterator[Rows], columns: int, source: object) -> list[Rows]:
    """About the first million rows, or fewer of a wide file."""
    first, room = [], min(PROFILED_ROWS, _PROFILED_VALUES // max(columns, 1))
    while room > 0 and (chunk := next(chunks, None)) is not None:
        first.append(chunk)
        room -= len(chunk)
    if not any(map(len, first)):
        raise DataError(f"{source} has no rows. Export it again.")
    return first


def profile(path: Path, options: ReadOptions) -> Profile:
    table = open_table(path, options)
    chunks = first_chunks(rest := table.chunks(), len(table.columns), path)

    def alone(place: int, name: str) -> Iterator[Rows]:
        # By position, since a file's names may repeat or be empty.
        for chunk in chunks:
            found = place if len(table.files) == 1 else find_column(name, chunk.table.column_names)
            if found is not None:
                yield replace(chunk, table=chunk.table.select([found]))

    named = enumerate(name.strip() for name in table.columns)
    columns = [_column(name, list(alone(place, name)), options.spelling) for place, name in named]
    return Profile(sum(map(len, chunks)), next(rest, None) is None, columns, Head.of(chunks))


def _column(name: str, chunks: list[Rows], spelling: Spelling) -> ColumnProfile:
    problem = None
    try:
        feature = infer_columns(chunks, {name: None}, spelling, features=[name])[name]
    except DataError as error:
        feature, problem = Feature(name, "category"), error
    try:
        columns = [rows.column(name, "", spelling, feature.parser) for rows in chunks]
        found = _described(feature, columns)
    except DataError as error:
        return ColumnProfile(name, "category", sum(map(len, chunks)), 0, problem=error)
    return replace(found, problem=problem or found.problem)


def _described(feature: Feature, columns: list[Column]) -> ColumnProfile:
    text = pa.chunked_array([c.text().filter(~c.is_missing()) for c in columns], pa.string())
    counted = pc.value_counts(text)
    distinct, uses = counted.field("values"), np.asarray(counted.field("counts"))
    words = plain(distinct)
    blank = flags(words.is_null())
    if feature.kind != "category":
        distinct, uses, words = distinct.filter(~blank), uses[~blank], words.filter(~blank)
    commonest = distinct.take(np.argsort(-uses, kind="stable")[: _MOST_CODES + 1]).to_pylist()
    # Of labels, only the words that programs write are missing; "none" may be an arm.
    markers: tuple[str, ...] = NULL_WORDS if feature.kind == "category" else MARKERS
    if feature.kind == "category" and are_country_codes(distinct):
        markers = ()
    found = ColumnProfile(
        feature.name,
        feature.kind if len(distinct) else "empty",
        int(uses.sum()),
        len(distinct),
        _label_counts(columns, markers) if len(distinct) <= 2 * MOST_ARMS else {},
        ", ".join(commonest[:_MOST_CODES]) + ", …" * (len(commonest) > _MOST_CODES),
    )
    if not len(distinct):
        return found
    if feature.kind == "category":
        codes = [word for word in distinct.filter(blank).to_pylist() if word.lower() in markers]
        return replace(found, missing_codes=tuple(codes))
    found = replace(found, missing_codes=_stray_words(feature, distinct, words))
    spelling = columns[0].spelling.under(Spelling(found.missing_codes))
    read = Column.dates if feature.kind == "date" else Column.numbers
    try:
        numbers = np.concatenate([read(replace(column, spelling=spelling)) for column in columns])
    except DataError as error:
        return replace(found, problem=error)
    sizes = np.unique(numbers[~np.isnan(numbers)])
    if not len(sizes):
        return found
    if feature.kind == "date":
        return _of_dates(found, sizes)
    return _of_digit_dates(found, sizes) or _of_numbers(found, sizes, words)


def _label_counts(columns: list[Column], markers: tuple[str, ...]) -> dict[str, int]:
    """As arms are read: spellings that differ only in case are one, under the commonest."""
    spellings: Counter[str] = Counter()
    for column in columns:
        codes, labels = column.labels()
        for label, rows in zip(labels, np.bincount(codes, minlength=len(labels)), strict=True):
            if label and label.lower() not in markers:
                spellings[label] += int(rows)
    names: dict[str, str] = {}
    counts: Counter[str] = Counter()
    for label, people in (+spellings).most_common():
        counts[names.setdefault(label_key(label), label)] += people
    return dict(counts.most_common()) if len(counts) <= MOST_ARMS else {}


def _stray_words(feature: Feature, distinct: pa.Array, words: pa.Array) -> tuple[str, ...]:
    """Words such as "unknown" among numbers or dates."""
    digitless = ~matches(words, "[1-9]")
    distinct, words = distinct.filter(digitless), words.filter(digitless)
    fits = (WrittenDates if feature.kind == "date" else WrittenNumbers).of(words).valid
    fits |= flags(pc.is_in(words, pa.array([*TRUE_WORDS, *FALSE_WORDS]))) & feature.parser.truth
    stray = [word.strip() for word in distinct.filter(~fits).to_pylist()]
    return tuple(stray) if len(stray) <= _MOST_CODES else ()


def _of_numbers(found: ColumnProfile, sizes: Floats, words: pa.Array) -> ColumnProfile:
    """`sizes` are the distinct numbers, in order."""
    usual = np.isin(sizes, _SENTINELS)
    rest = sizes[~usual]
    odd = np.zeros(len(sizes), dtype=bool)
    if len(rest) > 1:
        reach = (rest[-1] - rest[0]) / 2
        below = (sizes < rest[0] - reach) & (sizes != -1) | ((rest[0] >= 0) & (sizes < 0))
        odd = usual & (below | ((sizes > rest[-1] + reach) & (sizes > 9)))
    low, high = sizes[~odd][[0, -1]]
    is_flag = set(sizes[~odd][:3]) == {0, 1} and not matches(words, r"^[\d.,-]+$").all()
    fractional = bool((sizes != np.floor(sizes)).any())
    is_code = not fractional and matches(words, _CODE).any()
    kind = "true/false" if is_flag else "code" if is_code else "number"
    ends = (f"{end:.{10 if fractional else 15}g}" for end in dict.fromkeys((low, high)))
    return replace(
        found,
        kind=kind,
        values=" to ".join(ends) if kind == "number" else found.values,
        fractional=fractional,
        missing_codes=(*found.missing_codes, *(f"{size:.0f}" for size in sizes[odd])),
        ordinary=tuple(f"{size:.0f}" for size in sizes[usual & ~odd]),
    )


def _of_digit_dates(found: ColumnProfile, sizes: Floats) -> ColumnProfile | None:
    """None unless these numbers are days, such as 20240131."""
    is_code = np.isin(sizes, (*_SENTINELS, *_SENTINEL_DIGITS))
    rest = sizes[~is_code]
    if not (len(rest) and 1900_00_00 < rest[0] <= rest[-1] < 2200_00_00):
        return None
    if np.isnan(days_of_numbers(rest)).any():
        return None
    codes = sizes[is_code & ((sizes < rest[0]) | (sizes > rest[-1]))]
    return replace(
        _of_dates(found, days_of_numbers(rest)),
        kind="date",
        missing_codes=(*found.missing_codes, *(f"{code:.0f}" for code in codes)),
    )


def _of_dates(found: ColumnProfile, days: Floats) -> ColumnProfile:
    dates = pd.unique(np.floor(days).astype("datetime64[D]")).astype(str)
    rest = dates[~np.isin(dates, _SENTINEL_DAYS)]
    if not len(rest):
        return found
    codes = [str(date) for date in dates if not rest[0] <= date <= rest[-1]]
    return replace(
        found, values=f"{rest[0]} to {rest[-1]}", missing_codes=(*found.missing_codes, *codes)
    )
