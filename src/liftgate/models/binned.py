"""Predictors on binned features. Inside `Binned`, each feature is a code from 0 to 255."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from liftgate.core.arrays import Features, Floats, Hashes, hash_columns, is_among
from liftgate.core.binning import edges_below
from liftgate.core.errors import SettingsError
from liftgate.core.groups import by_blocks
from liftgate.models import expressions as sql
from liftgate.models.expressions import Value
from liftgate.models.model import Predictor

CODES = 256
# Rows × features, one column after another in memory.
Codes = NDArray[Any]

# In SQL, a table of all combinations is quicker than a search, unless it would be mostly empty.
_ENTRIES_PER_SEGMENT = 8
# Keeps the number of a combination exact in a float, while two of them all but never meet.
_PRIME = 2**40 - 87
_MOST_RECOVERED_COMBINATIONS = 20_000_000


def code_numbers(values: NDArray[Any], edges: NDArray[Any]) -> Codes:
    """1 up to the first edge, 2 up to the second, and so on."""
    return edges_below(values, edges) + 1


def with_column(codes: Codes, column: Codes) -> Codes:
    extended = np.empty((len(codes), codes.shape[1] + 1), dtype=np.uint8, order="F")
    extended[:, :-1], extended[:, -1] = codes, column
    return extended


@dataclass(frozen=True, eq=False)
class Bins(Predictor):
    """Features as codes. Code 0 is a missing value, or a level that has no code of its own."""

    kind = "bins"
    # Features × 255, padded with infinity: a number's upper edges, or a category's sorted levels.
    edges: Features
    categorical: tuple[int, ...]
    # The code of a missing value: 0, or the median's where training saw none missing.
    missing: tuple[int, ...]

    def predict(self, features: Features) -> Codes:
        codes = np.empty(features.shape, dtype=np.uint8, order="F")
        for place, edges in enumerate(self.edges):
            values = np.ascontiguousarray(features[:, place])
            code = code_numbers(values, edges)
            if place in self.categorical:
                code[edges.take(code - 1, mode="clip") != values] = 0
            code[np.isnan(values)] = self.missing[place]
            codes[:, place] = code
        return codes

    def describe(self, features: Sequence[Value]) -> list[Value]:
        codes = []
        for place, (value, padded) in enumerate(zip(features, self.edges, strict=True)):
            edges = padded[np.isfinite(padded)].tolist()
            if place in self.categorical:
                code = _position(value, edges)
            else:
                code = _rank(value, list(map(sql.edge, edges)))
            code = sql.case([(sql.is_missing(value), self.missing[place])], code)
            codes.append(sql.as_code(code, len(edges) + 2))
        return codes


def _rank(value: Value, edges: Sequence[float]) -> Value:
    return value.rank(edges) if isinstance(value, sql.Expression) else bisect_left(edges, value) + 1


def _position(value: Value, known: Sequence[float]) -> Value:
    """The place of a whole number among those `known`, which are sorted, from 1; or else 0."""
    places = {number + step: 0 for number in known for step in (-1, 0)}
    places.update((number, place) for place, number in enumerate(known, start=1))
    return sql.search(value, list(map(int, places)), [*places.values(), 0])


@dataclass(frozen=True, eq=False)
class Binned(Predictor):
    kind = "binned"
    bins: Bins
    part: Predictor

    def predict(self, features: Features) -> Floats:
        return by_blocks(
            lambda block: self.part.predict(self.bins.predict(features[block])), len(features)
        )

    def describe(self, features: Sequence[Value]) -> list[Value]:
        return self.part.describe(self.bins.describe(features))


@dataclass(frozen=True, eq=False)
class WithIndex(Predictor):
    """`part` sees one more feature: the binned output of `index`."""

    kind = "with_index"
    index: Predictor
    edges: Floats
    part: Predictor

    def predict(self, features: Codes) -> Floats:
        index = code_numbers(self.index.predict(features)[:, 0], self.edges)
        return self.part.predict(with_column(features, index))

    def describe(self, features: Sequence[Value]) -> list[Value]:
        edges = self.edges[np.isfinite(self.edges)].tolist()
        index = _rank(self.index.describe(features)[0], edges)
        return self.part.describe([*features, sql.as_code(index, len(edges) + 2)])


@dataclass(frozen=True, eq=False)
class Tables(Predictor):
    """A sum of curves in single features, and of products of two features' trends."""

    kind = "tables"
    offset: Floats
    features: tuple[int, ...]
    # Listed features × codes × outputs.
    curves: Floats
    pairs: tuple[tuple[int, int], ...]
    # Pairs × 2 × codes, and pairs × outputs.
    trends: Floats
    slopes: Floats

    def predict(self, features: Codes) -> Floats:
        total = np.tile(self.offset, (len(features), 1))
        for place, curve in zip(self.features, self.curves, strict=True):
            total += curve.take(features[:, place], axis=0)
        for (one, other), trends, slope in zip(self.pairs, self.trends, self.slopes, strict=True):
            product = trends[0].take(features[:, one]) * trends[1].take(features[:, other])
            total += product[:, None] * slope
        return total

    def describe(self, features: Sequence[Value]) -> list[Value]:
        products = [
            sql.product(sql.entry(first, features[one]), sql.entry(second, features[other]))
            for (one, other), (first, second) in zip(self.pairs, self.trends.tolist(), strict=True)
        ]
        outputs = []
        for output, offset in enumerate(self.offset):
            curves = (curve[:, output].tolist() for curve in self.curves)
            singles = map(sql.entry, curves, (features[place] for place in self.features))
            pairs = sql.weighted_sum(products, (slope[output] for slope in self.slopes), offset)
            outputs.append(sql.total([*singles, pairs]))
        return outputs


def segment_keys(codes: Codes, features: tuple[int, ...]) -> Hashes:
    return hash_columns((codes[:, place] for place in features), len(codes))


@dataclass(frozen=True, eq=False)
class Lookup(Predictor):
    """Outputs for each known combination of some features' codes, and 0 for any other."""

    kind = "lookup"
    features: tuple[int, ...]
    # Sorted, with a row of `outputs` for each.
    keys: Hashes
    outputs: Floats
    # Keys × features, for SQL, which cannot hash. Policies of formats 1 and 2 lack them.
    codes: Codes | None = None

    def predict(self, features: Codes) -> Floats:
        keys = segment_keys(features, self.features)
        place = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return np.where((self.keys[place] == keys)[:, None], self.outputs[place], 0.0)

    def describe(self, features: Sequence[Value]) -> list[Value]:
        codes = [features[place] for place in self.features]
        sizes = list(map(sql.count_codes, codes))
        segments = self._recovered_codes(sizes) if self.codes is None else self.codes
        # Each combination is one number, whose digits are its codes.
        strides = [math.prod(sizes[:place]) % _PRIME for place in range(len(sizes))]
        numbers, combinations = segments.astype(np.int64) @ strides, math.prod(sizes)
        if combinations <= _ENTRIES_PER_SEGMENT * len(numbers):
            row, table = sql.weighted_sum(codes, strides, 0), np.zeros((combinations, self.width))
            table[numbers] = self.outputs
        else:
            order = np.argsort(numbers)
            row = _position(sql.weighted_sum(codes, map(float, strides)), numbers[order].tolist())
            table = np.vstack([np.zeros(self.width), self.outputs[order]])
        row = sql.as_code(row, len(table))
        return [sql.entry(column, row) for column in table.T.tolist()]

    @property
    def width(self) -> int:
        return int(self.outputs.shape[1])

    def _recovered_codes(self, sizes: list[int]) -> Codes:
        """By hashing every combination."""
        if math.prod(sizes) > _MOST_RECOVERED_COMBINATIONS:
            raise SettingsError("This policy predates the export of its method. Train it again.")
        every = np.indices(sizes, np.uint8).reshape(len(sizes), -1).T
        keys = segment_keys(every, tuple(range(len(sizes))))
        known = is_among(keys, self.keys)
        return np.asarray(every[known][np.argsort(keys[known])])


@dataclass(frozen=True, eq=False)
class Scaled(Predictor):
    """A part's outputs, times a factor for each code of the last feature."""

    kind = "scaled"
    part: Predictor
    factors: Floats

    def predict(self, features: Codes) -> Floats:
        scaled: Floats = self.part.predict(features) * self.factors.take(features[:, -1:])
        return scaled

    def describe(self, features: Sequence[Value]) -> list[Value]:
        factor = sql.entry(self.factors.tolist(), features[-1])
        return [sql.product(output, factor) for output in self.part.describe(features)]


@dataclass(frozen=True, eq=False)
class Mixed(Predictor):
    """A part's outputs times a matrix."""

    kind = "mixed"
    part: Predictor
    matrix: Floats

    def predict(self, features: Codes) -> Floats:
        # BLAS would round a row differently from one batch size to another.
        mixed: Floats = np.einsum("ri,io->ro", self.part.predict(features), self.matrix)
        return mixed

    def describe(self, features: Sequence[Value]) -> list[Value]:
        outputs = self.part.describe(features)
        return [sql.weighted_sum(outputs, weights) for weights in self.matrix.T]
