"""A table's columns, read in SQL as `Schema` reads them in Python."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

import numpy as np

from liftgate.export.dialects import PORTABLE, Dialect
from liftgate.export.duckdb import GriddedNumber
from liftgate.models import expressions as sql
from liftgate.models.expressions import Expression
from liftgate.schema.features import Feature
from liftgate.schema.limits import LARGEST_NUMBER
from liftgate.schema.spelling import FALSE_WORDS, TRUE_WORDS, Spelling

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TRUE, _FALSE = ("1", *TRUE_WORDS), ("0", *FALSE_WORDS)
_NUMBER = re.compile(r"-?\d*\.?\d+")


@dataclass(frozen=True)
class ColumnReader:
    dialect: Dialect
    spelling: Spelling
    # What stands before each column's name, such as `people.`.
    prefix: str = ""

    def feature(self, feature: Feature) -> Expression:
        if feature.kind == "category":
            return _input(self._category(feature))
        if feature.kind == "date":
            return self._date(feature.name)
        if feature.parser.frozen and feature.parser.truth:
            return _input(self._truth(feature.name))
        return self.number(feature.name)

    def number(self, name: str) -> Expression:
        number = self.dialect.as_number(self._column(name))
        kind = GriddedNumber if self.dialect.name == "duckdb" else Expression
        return kind("input", (_known(number, self.spelling.missing_numbers),))

    def flag(self, name: str) -> Expression:
        """Holds where the column is true, and not where it is missing."""
        return sql.condition(_input(f"COALESCE({self._truth(name)}, 0)"), " = 1")

    def fails_if_absent(self, name: str) -> Expression:
        """Never holds. SQLite takes an unknown name in double quotes for text, and then this
        overflows, since no other way to raise an error suits every database."""
        is_text = f"{self._text(name)} = {self.dialect.text(name)}"
        lowest = f"CASE WHEN {is_text} THEN -{2**63 - 1} - 1 END"
        return sql.condition(f"ABS({lowest}) < 0 /* An overflow means that this column is gone. */")

    def _column(self, name: str) -> str:
        return self.prefix + self.dialect.identifier(name)

    def _text(self, name: str) -> str:
        return self.dialect.write("CAST(? AS TEXT)", self._column(name))

    def _truth(self, name: str) -> str:
        """By way of text, since not every database casts true and false to numbers."""
        text = self._text(name)
        word, codes = f"LOWER(TRIM({text}))", self.spelling.missing_numbers
        number = _known(self.dialect.as_number(f"NULLIF({text}, '')"), codes)
        return (
            f"CASE WHEN {word} IN {_FALSE} THEN 0 WHEN {word} IN {_TRUE} THEN 1 ELSE {number} END"
        )

    def _date(self, name: str) -> Expression:
        column, codes = self._column(name), []
        for code in self.spelling.missing:
            with suppress(ValueError):
                codes.append(date.fromisoformat(code))
        if self.dialect is PORTABLE:
            for day in codes:
                column = f"NULLIF({column}, '{day}')"
            return _PortableDate("input", (column,))
        days = [(day - _EPOCH.date()).days for day in codes]
        return _input(_known(self.dialect.days.format(column), days))

    def _category(self, feature: Feature) -> str:
        """The level's code: of the text as it is, or else with its spaces, letter case and zeros
        set aside wherever only one level then fits."""
        text, spellings = self._text(feature.name), self._spellings(feature)
        tidy = self.dialect.tidied(text)
        plain, forms = f"LOWER({tidy})", [str.lower, _ascii_lower]
        if any(map(_NUMBER.fullmatch, feature.levels)):
            trimmed = "CASE WHEN ? LIKE '%.%' THEN RTRIM(RTRIM(?, '0'), '.') ELSE ? END"
            plain = self.dialect.write(f"LTRIM({trimmed}, '0')", text, plain, plain)
            # Stripped of its zeros, 0 would be the empty text.
            plain = f"CASE WHEN TRIM({text}) <> '' THEN {plain} END"
            forms = [lambda label, lower=lower: _without_zeros(lower(label)) for lower in forms]  # type: ignore[misc]
        levels = {level: spellings[level] for level in feature.levels if level in spellings}
        by_plain = _unambiguous(spellings, forms)
        told_apart = set(by_plain.values())
        by_tidy = {level: code for level, code in levels.items() if code not in told_apart}
        tries = ((text, levels), (tidy, by_tidy), (plain, by_plain))
        return f"COALESCE({', '.join(self._mapped(*each) for each in tries if each[1])}, NULL)"

    def _spellings(self, feature: Feature) -> dict[str, int]:
        """Each level's code, by the ways of writing it that `LOWER` may not undo."""
        cases: tuple[Callable[[str], str], ...] = (str, str.upper, str.title, str.lower)
        labels = [
            unicodedata.normalize(form, case(level))
            for level in feature.levels
            for case in cases
            for form in ("NFC", "NFD")
        ]
        labels = list(dict.fromkeys([*labels, *_TRUE, *_FALSE]))
        codes = feature.encode_labels([unicodedata.normalize("NFC", label) for label in labels])
        return {
            label: int(code)
            for label, code in zip(labels, codes, strict=True)
            if not np.isnan(code) and not self.spelling.is_missing(label)
        }

    def _mapped(self, text: str, codes: dict[str, int]) -> str:
        literals = map(self.dialect.text, codes)
        pairs = zip(literals, codes.values(), strict=True)
        if self.dialect.name == "duckdb":
            # Its CASE would work the text out again for each level.
            return f"MAP {{{', '.join(f'{label}: {code}' for label, code in pairs)}}}[{text}]"
        branches = " ".join(f"WHEN {label} THEN {code}" for label, code in pairs)
        return f"CASE {self.dialect.exact.format(text)} {branches} END"


class _PortableDate(Expression):
    """A date that stays a date, since databases share no way to make a number of it."""

    def at_most(self, threshold: float) -> Expression:
        moment = _EPOCH + timedelta(days=sql.edge(threshold))
        # SQLite compares times as text, where a T before the hour sorts after a space.
        that_day = f" BETWEEN '{moment.date()}T00:00:00' AND '{moment.isoformat('T')}')"
        return sql.condition("(", self, f" <= '{moment.isoformat(' ')}' OR ", self, that_day)


def _input(text: str) -> Expression:
    return Expression("input", (text,))


def _known(number: str, missing_codes: Iterable[float]) -> str:
    """NULL in place of the codes for missing, and of NaN, which fails every such range."""
    codes = ", ".join(repr(code) for code in missing_codes if math.isfinite(code))
    not_a_code = f" AND {number} NOT IN ({codes})" if codes else ""
    return f"CASE WHEN ABS({number}) <= {LARGEST_NUMBER:.1e}{not_a_code} THEN {number} END"


def _ascii_lower(label: str) -> str:
    """SQLite lowers no other letters, and nor does PostgreSQL in the C locale."""
    return label.encode().lower().decode()


def _without_zeros(label: str) -> str:
    return (label.rstrip("0").rstrip(".") if "." in label else label).lstrip("0")


def _unambiguous(codes: dict[str, int], forms: Iterable[Callable[[str], str]]) -> dict[str, int]:
    meanings = defaultdict(set)
    for form in forms:
        for label, code in codes.items():
            meanings[form(label)].add(code)
    return {key: found.pop() for key, found in meanings.items() if len(found) == 1}
