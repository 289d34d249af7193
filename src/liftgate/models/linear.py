"""Models that are linear in an encoding of the features."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from liftgate.core.arrays import Features, Floats, Integers
from liftgate.core.groups import blocks
from liftgate.models import expressions as sql
from liftgate.models.expressions import Value
from liftgate.models.model import Predictor, rows_per_block
from liftgate.models.tree import Question


def logistic(log_odds: Floats) -> Floats:
    chance: Floats = 1 / (1 + np.exp(-np.clip(log_odds, -500, 500)))
    return chance


@dataclass(frozen=True, eq=False)
class Encoding(Predictor):
    """Features as columns without gaps: standardised numbers first, then 0/1 indicators."""

    kind = "encoding"
    # Positions of the number features. A missing number takes its centre.
    numbers: Integers
    centres: Floats
    scales: Floats
    # Each indicator's feature and level. The level NaN marks a missing value.
    indicated: Integers
    levels: Floats

    @property
    def width(self) -> int:
        return len(self.numbers) + len(self.indicated)

    def predict(self, features: Features) -> Floats:
        numbers = (features.take(self.numbers, axis=1) - self.centres) / self.scales
        numbers[~np.isfinite(numbers)] = 0
        if not len(self.indicated):
            return numbers
        values = features.take(self.indicated, axis=1)
        matches = (values == self.levels) | (np.isnan(values) & np.isnan(self.levels))
        return np.hstack([numbers, matches])

    def describe(self, features: Sequence[Value]) -> list[Value]:
        columns = []
        for place, centre, scale in zip(self.numbers, self.centres, self.scales, strict=True):
            number = features[place]
            standard = sql.quotient(sql.difference(number, centre), scale) if scale else 0.0
            columns.append(sql.case([(sql.is_missing(number), 0.0)], standard))
        for place, level in zip(self.indicated, self.levels, strict=True):
            is_gap = bool(np.isnan(level))
            columns += Question(place, None, () if is_gap else (int(level),), is_gap).describe(
                features
            )
        return columns


@dataclass(frozen=True, eq=False)
class Similarities(Predictor):
    """The Gaussian kernel between each encoded row and each landmark."""

    kind = "similarities"
    encoding: Encoding
    # Landmarks × encoded columns.
    landmarks: Floats
    gamma: float

    def predict(self, features: Features) -> Floats:
        rows = self.encoding.predict(features)
        distances = (rows**2).sum(axis=1)[:, None] + (self.landmarks**2).sum(axis=1)
        distances -= 2 * np.einsum("rc,lc->rl", rows, self.landmarks)
        similarities: Floats = np.exp(-self.gamma * np.maximum(distances, 0))
        return similarities

    def describe(self, features: Sequence[Value]) -> list[Value]:
        row = self.encoding.describe(features)
        length = sql.total(sql.product(column, column) for column in row)
        distances = (
            sql.weighted_sum([length, *row], [1.0, *(-2 * landmark)], landmark @ landmark)
            for landmark in self.landmarks
        )
        return [sql.exponential(sql.product(distance, -self.gamma)) for distance in distances]


@dataclass(frozen=True, eq=False)
class Linear(Predictor):
    """Weighted sums of another predictor's outputs, as probabilities if `is_logistic`."""

    kind = "linear"
    inputs: Predictor
    # Outputs × inputs.
    coefficients: Floats
    intercepts: Floats
    is_logistic: bool = False

    def predict(self, features: Features) -> Floats:
        coefficients = np.ascontiguousarray(self.coefficients)
        sums = np.empty((len(features), len(coefficients)))
        for block in blocks(len(features), rows_per_block(coefficients.shape[1])):
            # Not BLAS, whose rounding depends on the number of rows and threads.
            sums[block] = np.einsum("ri,oi->ro", self.inputs.predict(features[block]), coefficients)
        sums += self.intercepts
        return logistic(sums) if self.is_logistic else sums

    def describe(self, features: Sequence[Value]) -> list[Value]:
        weigh = partial(sql.weighted_sum, self.inputs.describe(features))
        sums = map(weigh, self.coefficients, self.intercepts)
        return list(map(sql.logistic, sums) if self.is_logistic else sums)
