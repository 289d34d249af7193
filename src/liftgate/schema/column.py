"""One column of some rows, as labels, numbers, dates or ids."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from liftgate.core.arrays import Flags, Floats, Hashes, Integers
from liftgate.core.errors import DataError
from liftgate.schema.dates import NOT_A_DATE, days, days_of_numbers, parse_dates
from liftgate.schema.labels import clean_label, hash_labels
from liftgate.schema.limits import LARGEST_NUMBER, MOST_FIELD_BYTES, MOST_LEVELS
from liftgate.schema.numbers import parse_numbers
from liftgate.schema.parser import Parser, Refuse
from liftgate.schema.spelling import MARKERS, Spelling, plain
from liftgate.schema.values import (
    MIXED,
    as_text,
    flags,
    holds,
    is_date,
    is_text,
    matches,
    stored_numbers,
)

LOST_DIGITS = "has lost digits by being stored as a float. Store ids as text or integers."
_SERIAL = re.compile(r"[1-9]\d{0,5}")


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    values: pa.Array
    spelling: Spelling
    parser: Parser
    # As in `Rows`: the file, the number of its first row or of each, and its decimal mark.
    source: str
    start: int | Integers
    file_mark: str | None

    def refuse(self, faulty: Flags, problem: str) -> None:
        """Raise an error about the first value that `faulty` marks, if it marks any."""
        if not faulty.any():
            return
        place = int(faulty.argmax())
        value = as_text(self.values[place : place + 1])[0].as_py() or ""
        row = 1 + (self.start + place if isinstance(self.start, int) else int(self.start[place]))
        raise DataError(
            f"{self.source}, column {self.name!r}, row {row}: "
            f"{'the value' if value else 'the empty value'} {problem}",
            private=f"The value is {value[:60] + '…' * (len(value) > 60)!r}." if value else None,
        )

    def labels(self) -> tuple[Integers, list[str]]:
        """A code for each row, and the cleaned label of each code, which is "" for missing.

        Only distinct values are cleaned, so two codes may have the same label.
        """
        coded = self.values
        if not pa.types.is_dictionary(coded.type):
            direct = pa.types.is_integer(coded.type) or coded.type in (pa.float64(), pa.bool_())
            coded = (coded if direct else self.text()).dictionary_encode()
        elif len(coded.dictionary) > MOST_LEVELS:
            coded = self.text().dictionary_encode()
        distinct, codes = as_text(coded.dictionary), coded.indices
        if pa.types.is_decimal(self.values.type):
            distinct = pc.replace_substring_regex(distinct, r"(\.\d+?)0+$", r"\1")
        if flags(pc.greater(pc.binary_length(distinct), MOST_FIELD_BYTES)).any():
            self.text()
        labels = [clean_label(label or "") for label in distinct.to_pylist()]
        labels = ["" if self.spelling.is_missing(label) else label for label in labels]
        if codes.null_count:
            codes = codes.cast(pa.int32()).fill_null(len(labels))
            labels.append("")
        return codes.to_numpy(), labels

    def text(self) -> pa.Array:
        text = as_text(self.values)
        self.refuse(
            flags(pc.greater(pc.binary_length(text), MOST_FIELD_BYTES)),
            f"is longer than the limit of {MOST_FIELD_BYTES:,} bytes. "
            "Look for an unclosed quote, or shorten it.",
        )
        return text

    def split(self) -> tuple[Floats | None, pa.Array | None]:
        """The values that are stored as numbers, and the text of the others. None: it has none."""
        stored = stored_numbers(self.values)
        if stored is None:
            return None, self.text()
        if self.values.type != MIXED:
            return self._without_missing_codes(stored), None
        return self._without_missing_codes(stored), pc.if_else(np.isnan(stored), self.text(), None)

    def numbers(self, or_else: str = "") -> Floats:
        """Numbers, with NaN for missing. True and false are 1 and 0. `or_else` ends the advice."""
        numbers, text = self.split()
        if text is not None:
            refuse = self._refusal(or_else)
            written = parse_numbers(text, self.spelling, self.parser, self.file_mark, refuse)
            written = self._without_missing_codes(written)
            numbers = written if numbers is None else np.fmax(numbers, written)
        assert numbers is not None
        if not pa.types.is_integer(self.values.type) and _largest(numbers) > LARGEST_NUMBER:
            self.refuse(
                np.abs(numbers) > LARGEST_NUMBER,
                "is infinite or too large. Correct it, or list it in data.missing.",
            )
        return numbers

    def flags(self) -> Floats:
        """1 for true, 0 for false and NaN for missing."""
        numbers = self.numbers()
        self.refuse(
            ~(np.isnan(numbers) | (numbers == 0) | (numbers == 1)),
            "is neither true nor false. Write true or false, yes or no, or 1 or 0.",
        )
        return numbers

    def dates(self, or_else: str = "") -> Floats:
        """Days since 1970-01-01, with NaN for missing."""
        if is_date(self.values):
            found = days(self.values)
            return np.where(self.is_missing(), np.nan, found) if self.spelling.missing else found
        numbers, text = self.split()
        found = np.full(len(self.values), np.nan)
        if text is not None:
            text = pc.if_else(self.is_missing(), None, text) if self.spelling.missing else text
            found = parse_dates(text, self.spelling, self.parser, self._refusal(or_else))
        if numbers is not None:
            found = np.fmax(found, days_of_numbers(numbers))
            self.refuse(np.isnan(found) & ~np.isnan(numbers), NOT_A_DATE.format(or_else=or_else))
        return found

    def _refusal(self, or_else: str) -> Refuse:
        return lambda faulty, problem: self.refuse(faulty, problem.format(or_else=or_else))

    def _without_missing_codes(self, numbers: Floats) -> Floats:
        for code in self.spelling.missing_numbers:
            with np.errstate(over="ignore"):
                stored: Any = np.float32(code) if self.values.type == pa.float32() else code
                numbers = np.where(numbers == stored, np.nan, numbers)
        return numbers

    def is_missing(self) -> Flags:
        """Where a value is empty, or one of the user's codes for missing."""
        if pa.types.is_integer(self.values.type) and not self.spelling.missing:
            return flags(self.values.is_null())
        text = pc.utf8_trim_whitespace(self.text()).fill_null("")
        if self.spelling.missing and holds(text, ":"):
            # A code such as 1900-01-01 also stands for that day's midnight.
            day = pc.replace_substring_regex(text, r"[ T]00:00:00(\.0+)?Z?$", "")
            text = pc.if_else(pc.is_in(day, pa.array(self.spelling.missing)), "", text)
        return flags(pc.is_in(text, pa.array(["", *self.spelling.missing])))

    def names_nobody(self) -> Flags:
        """Where an id is empty, or a word for missing such as NULL."""
        # A survey's codes, such as 99, are among any ids that count up from 1.
        codes = tuple(code for code in self.spelling.missing if not _SERIAL.fullmatch(code))
        nobody = replace(self, spelling=Spelling(codes)).is_missing()
        if not pa.types.is_integer(self.values.type):
            text = as_text(self.values)
            words = ~nobody & ~flags(pc.ascii_is_decimal(text))
            # Most ids are longer than any word for missing.
            length = pc.binary_length(pc.utf8_trim_whitespace(text))
            words &= flags(pc.less_equal(length, max(map(len, MARKERS))))
            marker = flags(plain(text.filter(words)).is_null())
            if marker.any() and not are_country_codes(text.filter(~nobody)):
                nobody[words] = marker
        return nobody

    def ids(self, setting: str) -> Hashes:
        self.refuse(self.names_nobody(), f"names nobody. Fill it in, or unset {setting}.")
        self.refuse(have_lost_digits(self.values), LOST_DIGITS)
        if is_text(self.values) and holds(text := as_text(self.values), "+"):
            self.refuse(
                matches(text, r"^\s*\d([.,]\d{1,14})?[eE]\+\d\d\s*$"),
                "has lost digits, as long ids do in a spreadsheet. Export the ids again, as text.",
            )
        return hash_labels(self.values)


def have_lost_digits(ids: pa.Array) -> Flags:
    """Where a float is so large that other whole numbers round to it too."""
    if not pa.types.is_floating(ids.type):
        return np.zeros(len(ids), dtype=bool)
    numbers = ids.to_numpy(zero_copy_only=False)
    return np.asarray(np.abs(numbers) >= 2.0 ** (np.finfo(numbers.dtype).nmant + 1))


def are_country_codes(text: pa.Array) -> bool:
    """Among codes of two capitals, NA is Namibia or North America."""
    codes = pc.unique(text)
    return len(codes) > 1 and bool(matches(codes, "^[A-Z]{2}$").all())


def _largest(numbers: Floats) -> float:
    """In size, without an array as long as `numbers`."""
    return float(max(np.fmax.reduce(numbers, initial=0), -np.fmin.reduce(numbers, initial=0)))
