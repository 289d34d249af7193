"""Models that are linear in an encoding of the features."""

from dataclasses import dataclass

import numpy as np

from liftgate.core.arrays import Features, Floats, Integers
from liftgate.core.groups import blocks
from liftgate.models.model import Predictor, rows_per_block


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
