"""The features a policy reads, and how their values become numbers."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from liftgate.core.arrays import Features, Floats
from liftgate.core.errors import DataError
from liftgate.schema.column import Column
from liftgate.schema.labels import label_key, label_meaning, label_number, without_leading_zeros
from liftgate.schema.limits import LARGEST_NUMBER
from liftgate.schema.parser import Parser
from liftgate.schema.rows import RECORD, Rows, column_key, field_of, require_column
from liftgate.schema.spelling import Spelling, is_truth
from liftgate.schema.values import stored_numbers, to_arrow

# A date is a number of days since 1970-01-01.
Kind = Literal["number", "category", "date"]

_ROLE = "a feature of the policy"


@dataclass(frozen=True)
class Feature:
    name: str
    kind: Kind
    levels: tuple[str, ...] = ()
    # How a file spelled its values makes no other feature of it.
    parser: Parser = field(default=Parser(), compare=False)

    @cached_property
    def codes(self) -> dict[str, int]:
        return {level: code for code, level in enumerate(self.levels)}

    @cached_property
    def _respellings(self) -> list[tuple[Callable[[str], str], dict[str, int]]]:
        """Ways to respell a label, each with the levels that it still tells apart."""
        words = {label_key(level) for level in self.levels}
        forms = (label_key, label_meaning if is_truth(words) else without_leading_zeros)
        return [(form, self._codes_by(form)) for form in forms]

    @cached_property
    def _number_codes(self) -> dict[str, int]:
        return self._codes_by(label_number)

    def _codes_by(self, form: Callable[[str], str]) -> dict[str, int]:
        keys = [form(level) for level in self.levels]
        uses = Counter(keys)
        return {key: code for code, key in enumerate(keys) if uses[key] == 1}

    def encode_labels(self, labels: Sequence[str]) -> Floats:
        """Each label's code, or NaN. Another spelling counts where only one level fits it."""
        codes = [self.codes.get(label) for label in labels]
        for form, respelled in self._respellings:
            for place, label in enumerate(labels):
                if codes[place] is None and label:
                    codes[place] = respelled.get(form(label))
        return np.array(codes, dtype=np.float64)

    def encode(self, column: Column) -> tuple[Floats, int]:
        """The column as numbers, and how many of its values are levels that training never saw."""
        if self.kind != "category":
            return (column.dates() if self.kind == "date" else column.numbers()), 0
        codes, labels = column.labels()
        known = self.encode_labels(labels)
        unknown = np.isnan(known) & np.array([label != "" for label in labels], dtype=bool)
        if not unknown.any():
            return known.take(codes), 0
        encoded, unseen = known.take(codes), unknown.take(codes)
        if (stored := stored_numbers(column.values)) is not None:
            # A stored number has no spelling, so 1.1 may be the level 1.10. The text 1.1 may not.
            by_size = np.array([self._number_codes.get(label_number(x)) for x in labels], float)
            encoded = np.where(unseen & ~np.isnan(stored), by_size.take(codes), encoded)
        return encoded, int((unseen & np.isnan(encoded)).sum())

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Feature":
        parser = Parser(**stored.get("parser", {"frozen": False}))
        return cls(stored["name"], stored["kind"], tuple(stored["levels"]), parser)


@dataclass(frozen=True, eq=False)
class Encoded:
    """A batch's features, with the people per feature whose value was empty or an unseen level."""

    features: Features
    missing: dict[str, int]
    unseen: dict[str, int]


def require_values(missing: Mapping[str, int], rows: int) -> None:
    """Refuse a batch in which a feature is always empty. A lone person may have a gap."""
    for name, people in missing.items():
        if people == rows > 1:
            raise DataError(
                f"The feature {name!r} is empty in all {rows:,} rows, so the scores would mean "
                "little. Export that column again."
            )


@dataclass(frozen=True)
class Schema:
    features: tuple[Feature, ...]
    spelling: Spelling = field(default_factory=Spelling)
    # Of the other columns that hold numbers or dates, such as the outcome.
    parsers: dict[str, Parser] = field(default_factory=dict, compare=False)

    @property
    def names(self) -> list[str]:
        return [feature.name for feature in self.features]

    @property
    def categorical(self) -> list[int]:
        """Positions of the category features."""
        return [place for place, feature in enumerate(self.features) if feature.kind == "category"]

    @cached_property
    def _keys(self) -> frozenset[str]:
        return frozenset(map(column_key, self.names))

    def reads(self, column: str) -> bool:
        return column_key(column) in self._keys

    def under(self, spelling: Spelling) -> "Schema":
        """This schema, reading values as in training except where `spelling` says more."""
        return replace(self, spelling=self.spelling.under(spelling))

    def parser_of(self, name: str) -> Parser | None:
        """How the column of this name was read in training, if it was read."""
        return self._parsers_by_name.get(name) or self._parsers_by_name.get(column_key(name))

    @cached_property
    def _parsers_by_name(self) -> dict[str, Parser]:
        known = self.parsers | {feature.name: feature.parser for feature in self.features}
        return {column_key(name): parser for name, parser in known.items()} | known

    def column(self, rows: Rows, name: str, role: str) -> Column:
        """Any column of `rows`, read as in training."""
        return rows.column(name, role, self.spelling, self.parser_of(name))

    def encode(self, batch: pd.DataFrame | pa.Table | Rows) -> Encoded:
        """Features by name, in this schema's order. An unseen level is encoded as missing."""
        rows = Rows.of(batch, self.reads)
        by_column = np.empty((len(self.features), len(rows)), dtype=np.float32)
        missing, unseen = {}, {}
        for values, feature in zip(by_column, self.features, strict=True):
            column = rows.column(feature.name, _ROLE, self.spelling, feature.parser)
            values[:], unseen[feature.name] = feature.encode(column)
            missing[feature.name] = int(np.count_nonzero(np.isnan(values))) - unseen[feature.name]
        return Encoded(np.ascontiguousarray(by_column.T), missing, unseen)

    def encode_one(self, record: Mapping[str, Any]) -> Features:
        """One person's features, as a matrix of one row."""
        return np.array([[self._value(f, record) for f in self.features]], dtype=np.float32)

    def _value(self, feature: Feature, record: Mapping[str, Any]) -> float:
        value = field_of(record, feature.name, _ROLE)
        # Values that need no cleaning skip Arrow, which costs more than the model does.
        if value is None:
            return np.nan
        spelling = self.spelling
        if feature.kind == "category" and (label := str(value)) in feature.codes:
            return np.nan if spelling.is_missing(label) else feature.codes[label]
        plain_number = feature.kind == "number" and isinstance(value, int | float | np.integer)
        if plain_number and abs(value) <= LARGEST_NUMBER:
            return np.nan if value in spelling.missing_numbers else float(value)
        rows = Rows(pa.table({feature.name: to_arrow([value])}), RECORD)
        column = rows.column(feature.name, _ROLE, self.spelling, feature.parser)
        return float(feature.encode(column)[0][0])

    def recode(self, features: Features, source: "Schema") -> Features:
        """Features that `source` encoded, as this schema encodes them."""
        if source == self:
            return features
        matrix = np.empty((len(features), len(self.features)), dtype=np.float32)
        names = source.names
        for place, feature in enumerate(self.features):
            position = require_column(feature.name, names, "The data", _ROLE)
            other, column = source.features[position], features[:, position]
            if other.kind != feature.kind:
                raise DataError(
                    f"The feature {feature.name!r} is a {other.kind} here, "
                    f"but was a {feature.kind} in training."
                )
            if feature.kind == "category":
                lookup = np.append(feature.encode_labels(other.levels), np.nan)
                column = lookup[np.nan_to_num(column, nan=-1).astype(np.int64)]
            matrix[:, place] = column
        return matrix

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Schema":
        """The inverse of `dataclasses.asdict`."""
        spelling = stored["spelling"]
        return cls(
            tuple(map(Feature.from_json, stored["features"])),
            Spelling(tuple(spelling["missing"]), spelling["decimal"], spelling["day_first"]),
            {name: Parser(**parser) for name, parser in stored.get("parsers", {}).items()},
        )
