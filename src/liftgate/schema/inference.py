"""Whether each column is a number, a date or a category, and how it is written.

The first rows decide, and all later rows must agree, so no column changes its reading in silence.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from liftgate.core.arrays import Flags, Floats
from liftgate.core.errors import DataError
from liftgate.schema.column import Column
from liftgate.schema.dates import MONTH, WrittenDates, lengthened, parse_dates
from liftgate.schema.features import Feature, Kind, Schema
from liftgate.schema.numbers import WrittenNumbers, commonest_unit, is_currency, is_multiplier
from liftgate.schema.parser import Parser
from liftgate.schema.rows import Rows
from liftgate.schema.spelling import Spelling, is_truth, plain, try_cast
from liftgate.schema.values import MIXED, flags, is_date, matches

# What a column's role says that it holds. None leaves it to the values.
Expected = Kind | Literal["flag"] | None

SURVEYED_ROWS = 1 << 16
# Labels such as 1, 2, 3 or "10%" come in small numbers; measurements do not.
_FEW = 20
_FIRST_VALUES = 1_000
# Above this many levels, an amount or a date that is read as a category loses much of its signal.
_MANY = 50
# Such as s12, store_12 or SKU 12. One or two letters and a space are more likely a currency.
_IDENTIFIER = re.compile(r"([a-z]+[_#-]?|[a-z]{3,} #?)0")
# The signs of the rand, the naira and the kwacha, which also begin codes.
_AFTER_CURRENCY_LETTER = r"^[rnk](0|[1-9]\d*)$"
_MONTH_POINT_YEAR = r"^(0?[1-9]|1[0-2])\.(19|20)\d\d$"
# MAR001 is a code.
_MONTH_NAME = rf"\b{MONTH}(?![a-z]|\d\d\d)"


def infer_columns(
    chunks: Iterable[Rows],
    expected: Mapping[str, Expected],
    spelling: Spelling,
    known: Schema | None = None,
    features: Collection[str] = (),
) -> dict[str, Feature]:
    """Each column's kind and parser, without levels. Columns that `known` has read keep theirs.

    It reads past the first rows only while a column has shown no value, or only ambiguous ones.
    Of the `features`, one that seems to hold amounts or dates in an unknown form is refused.
    """
    kinds = {f.name: f.kind for f in known.features} if known else {}
    found: dict[str, Feature] = {}
    surveys: dict[str, _Survey] = {}
    for name, role in expected.items():
        kind = "number" if role == "flag" else role or kinds.get(name)
        parser = known.parser_of(name) if known else None
        if kind is not None and (parser or role in ("flag", "category")):
            found[name] = Feature(name, kind, parser=parser or Parser())
        else:
            surveys[name] = _Survey(name, kind, spelling, name in features)
    for rows in chunks if surveys else ():
        for name in [name for name in surveys if rows.has(name)]:
            survey = surveys[name]
            survey.columns.append(rows.column(name, "", spelling))
            if sum(len(c.values) for c in survey.columns) >= SURVEYED_ROWS and survey.conclude():
                found[name] = surveys.pop(name).feature()
        if not surveys:
            break
    for name, survey in surveys.items():
        survey.conclude()
        found[name] = survey.feature()
    return {name: found[name] for name in expected}


def dates_of_labels(labels: Sequence[str], column: str, spelling: Spelling) -> Floats | None:
    """Days since 1970-01-01 if every label is a date, as the names of waves often are."""
    text = pa.array(labels, pa.string())
    written = WrittenDates.of(plain(text))
    if not written.valid.all():
        return None

    def refuse(faulty: Flags, problem: str) -> None:
        if faulty.any():
            raise DataError(
                f"Column {column!r}: a value {problem.format(or_else='')}",
                private=f"The value is {labels[int(faulty.argmax())]!r}.",
            )

    return parse_dates(text, spelling, Parser(day_first=written.readings.shown()), refuse)


@dataclass(eq=False)
class _Survey:
    """What one column has shown so far."""

    name: str
    kind: Kind | None
    spelling: Spelling
    is_feature: bool
    parser: Parser | None = None
    # Those since the last conclusion.
    columns: list[Column] = field(default_factory=list)
    # Where values such as 1.200 stand beside 980, and no other has shown the decimal mark.
    doubt: DataError | None = None

    def conclude(self) -> bool:
        """Take in the columns added so far. Returns whether later rows have nothing to add."""
        columns = [c for c in self.columns if c.values.null_count < len(c.values)]
        self.columns = []
        for values in (column.values for column in columns if self.kind is None):
            self.kind = "date" if is_date(values) else "category" if _is_coded(values) else None
        untyped = [column for column in columns if not is_date(column.values)]
        if self.kind == "category" or (columns and not untyped):
            return self.kind != "date" or self._conclude_dates(pa.array([], pa.string()))
        words, uses, stored = _distinct(untyped)
        filled = flags(words.is_valid())
        if not filled.any() and not len(stored):
            # One word such as NA says nothing; a column of several such words holds labels.
            self.kind = self.kind or ("category" if len(words) > 1 else None)
            return self.kind == "category"
        words, uses = words.filter(filled), uses[filled]
        numbers, place = WrittenNumbers.of(words), f"{columns[-1].source}, column {self.name!r}"
        if self.kind is None:
            self.kind = _kind(words, numbers, uses, stored)
            if self.is_feature and self.kind == "category":
                _refuse_digits(words, place)
        if self.kind != "number":
            return self.kind == "category" or self._conclude_dates(words)
        self._note_doubt(numbers, place)
        return self._conclude_numbers(numbers, uses, stored, {c.file_mark for c in columns})

    def _conclude_dates(self, words: pa.Array) -> bool:
        readings = WrittenDates.of(lengthened(words)).readings
        day_first = self.spelling.day_first
        day_first = readings.shown() if day_first is None else day_first
        waiting = self.parser is not None or readings.ambiguous.any()
        self.parser = Parser(day_first=day_first)
        return day_first is not None or not waiting

    def _conclude_numbers(
        self, written: WrittenNumbers, uses: Floats, stored: Floats, file_marks: set[str | None]
    ) -> bool:
        readings = written.readings
        comma = readings.shown()
        comma = True if comma is None and "," in file_marks else comma
        mark = self.spelling.decimal or (None if comma is None else ".,"[comma])
        binary = matches(written.bare, r"^[01]([.,]0*)?$")[written.valid].all()
        truth = bool(binary and np.isin(stored, (0, 1)).all())
        earlier = self.parser or Parser(unit=commonest_unit(written, uses), truth=truth)
        waiting = self.parser is not None or readings.ambiguous.any()
        self.parser = Parser(mark, None, earlier.unit, earlier.truth and truth)
        return mark is not None or not waiting

    def _note_doubt(self, written: WrittenNumbers, place: str) -> None:
        """No program writes both 1.200 and 980 for decimals: it keeps all zeros or none."""
        padded = matches(written.bare, r"^[+-]?[1-9]\d{0,2}\.\d\d0$")
        if padded.any() and matches(written.bare, r"^[+-]?[1-9]\d{0,2}$").any():
            self.doubt = self.doubt or DataError(
                f"{place}: its points could be decimal marks or thousands separators. "
                "Set data.decimal to '.' or ','.",
                private=f"One value is {written.bare[int(padded.argmax())].as_py()!r}.",
            )

    def feature(self) -> Feature:
        parser = self.parser or Parser()
        if self.doubt and parser.decimal is None:
            raise self.doubt
        return Feature(self.name, self.kind or "number", parser=parser)


def _distinct(columns: Iterable[Column]) -> tuple[pa.Array, Floats, Floats]:
    """The distinct `plain` texts, the rows that have each, and the numbers stored as such."""
    texts, stored = [], [np.zeros(0)]
    for column in columns:
        numbers, text = column.split()
        stored += [] if numbers is None else [numbers[~np.isnan(numbers)]]
        texts += [] if text is None else [_worth_surveying(text.filter(~column.is_missing()))]
    words, uses = pc.value_counts(pa.chunked_array(texts, pa.string())).flatten()
    return plain(words), np.asarray(uses, float), np.concatenate(stored)


def _refuse_digits(words: pa.Array, place: str) -> None:
    """Many levels of one shape that are mostly digits may be numbers or dates, or codes."""
    some = [re.sub(_MONTH_NAME, "00", w) for w in words[:_FIRST_VALUES].to_pylist()]
    shapes = [re.sub(r"\d([\d.,]*\d)?", "0", word) for word in some]
    (shape, levels), text = Counter(shapes).most_common(1)[0], "".join(some)
    example = shapes.index(shape)
    # The words after a number, as in `41 years old`, are its unit however long they are.
    letters = 0 if shape.startswith("0 ") else sum(map(str.isalpha, text))
    mostly_digits = sum(map(str.isdigit, text)) > letters and 2 * levels > len(some)
    is_code = _IDENTIFIER.fullmatch(re.sub(r"\d+", "0", some[example])) and not _may_be_money(words)
    # Later batches bring later months, none of which would be a known level.
    has_month = some[example] != words[example].as_py()
    if mostly_digits and not is_code and len(words) > (_FEW if has_month else _MANY):
        raise DataError(
            f"{place}: its {len(words):,} different values are mostly digits, but are no numbers "
            "or dates in a known form. Write them like 1234.5 or 2024-01-31; if they are labels, "
            "list the column in data.categorical.",
            private=f"One value is {words[example].as_py()!r:.60}.",
        )


def _may_be_money(words: pa.Array) -> bool:
    """Such as R2758. Codes have one length, or else count up and leave few numbers out."""
    if not matches(words, _AFTER_CURRENCY_LETTER).all() or not np.ptp(pc.utf8_length(words)):
        return False
    sizes = np.asarray(pc.utf8_slice_codeunits(words, 1).cast(pa.float64()))
    return bool(len(sizes) < 0.9 * np.ptp(sizes))


def _worth_surveying(text: pa.Array) -> pa.Array:
    """All values; or the first few, if all are plain numbers and those prove the decimal point."""
    first = text[:_FIRST_VALUES]
    proven = matches(first, r"^-?0\.\d*[1-9]|[2-9]\.(\d\d?|\d{4,})$").any()
    proven &= not matches(first, _MONTH_POINT_YEAR).all()
    return first if proven and try_cast(text, pa.float64()) is not None else text


def _is_coded(values: pa.Array) -> bool:
    """Whether this is a frame's category, or numbers that all have names, as in Stata and SPSS."""
    if values.type != MIXED:
        return bool(pa.types.is_dictionary(values.type))
    text, numbers = values.flatten()
    named = ~matches(text.filter(numbers.is_valid()), r"^-?(\d+(\.\d+)?([eE][+-]?\d+)?|inf)$")
    return bool(len(named) and named.all())


def _kind(words: pa.Array, numbers: WrittenNumbers, uses: Floats, stored: Floats) -> Kind:
    """`words` are the distinct texts, each in `uses` rows; `stored` the numbers stored as such."""
    if not len(words):
        return "number"
    sizes, repeats = np.unique(stored, return_counts=True)
    if len(words) + len(sizes) <= _FEW and is_truth(
        {*words.to_pylist(), *(f"{x:g}" for x in sizes)}
    ):
        return "number"

    def prevail(fitting: Flags, with_stored: bool) -> bool:
        return _prevail(
            np.append(fitting, np.full(len(sizes), with_stored)), np.append(uses, repeats)
        )

    # One month of several years, such as 10.2015, could as well be a longitude.
    if not len(stored) and uses @ matches(words, _MONTH_POINT_YEAR) >= 0.99 * uses.sum():
        months = {word.partition(".")[0] for word in words.to_pylist()}
        return "date" if len(months) > 1 or months.pop().startswith("0") else "number"
    bare = numbers.valid & flags(pc.equal(numbers.units, ""))
    if prevail(bare if len(words) <= _FEW else bare | _amounts(numbers, uses), True):
        return "number"
    # Every date has two digits in a row, and most labels can be ruled out by that alone.
    if not prevail(matches(words, r"\d\d"), False):
        return "category"
    if prevail(WrittenDates.of(words).valid, False):
        return "date"
    # A few values such as 1.2.24 or 2024-01 may be versions or codes. Many that all fit are dates.
    terse = (
        len(words) > _FEW and uses @ WrittenDates.of(lengthened(words)).valid >= 0.99 * uses.sum()
    )
    return "date" if terse else "category"


def _amounts(numbers: WrittenNumbers, uses: Floats) -> Flags:
    """The values that are money or percentages, or end in the one word that almost all end in."""
    coded = numbers.units.dictionary_encode()
    codes = np.asarray(coded.indices)
    shares = np.bincount(codes, uses) / uses.sum()
    measures = [
        unit == "%" or share >= 0.9 or is_currency(unit) or is_multiplier(unit)
        for unit, share in zip(coded.dictionary.to_pylist(), shares, strict=True)
    ]
    return numbers.valid & np.isin(codes, np.flatnonzero(measures))


def _prevail(fitting: Flags, uses: Floats) -> bool:
    """Whether the distinct values that fit a kind make the others look like slips."""
    most_rows = 2 * uses[fitting].sum() > uses.sum()
    almost_all_rows = uses[fitting].sum() >= 0.99 * uses.sum()
    most_values = 2 * fitting.sum() >= len(fitting)
    return bool(almost_all_rows or (most_values and (most_rows or fitting.sum() > _FEW)))
