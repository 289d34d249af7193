"""Predictors on binned features. Inside `Binned`, each feature is a code from 0 to 255."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from liftgate.core.arrays import Features, Floats, Hashes, hash_columns
from liftgate.core.binning import edges_below
from liftgate.core.groups import by_blocks
from liftgate.models.model import Predictor

CODES = 256
# Rows × features, one column after another in memory.
Codes = NDArray[Any]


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


@dataclass(frozen=True, eq=False)
class Binned(Predictor):
    kind = "binned"
    bins: Bins
    part: Predictor

    def predict(self, features: Features) -> Floats:
        return by_blocks(
            lambda block: self.part.predict(self.bins.predict(features[block])), len(features)
        )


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

    def predict(self, features: Codes) -> Floats:
        keys = segment_keys(features, self.features)
        place = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return np.where((self.keys[place] == keys)[:, None], self.outputs[place], 0.0)


@dataclass(frozen=True, eq=False)
class Scaled(Predictor):
    """A part's outputs, times a factor for each code of the last feature."""

    kind = "scaled"
    part: Predictor
    factors: Floats

    def predict(self, features: Codes) -> Floats:
        scaled: Floats = self.part.predict(features) * self.factors.take(features[:, -1:])
        return scaled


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
