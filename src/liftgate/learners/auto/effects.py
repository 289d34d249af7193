"""The model as it is built up: a weighted sum of predictors of effects, in the outcome's units."""

from dataclasses import dataclass, field

import numpy as np

from liftgate.core.arrays import Floats
from liftgate.experiment.totals import add
from liftgate.models import Predictor, Sum

# A model with less weight is not worth storing and scoring.
_LEAST_WEIGHT = 0.01


@dataclass(frozen=True, eq=False)
class Effects:
    # Each has an output for every arm but control.
    models: tuple[Predictor, ...] = ()
    weights: tuple[float, ...] = ()
    # Groups × arms but control: each member's part of the sum.
    by_member: dict[str, Floats] = field(default_factory=dict)

    def __add__(self, other: "Effects") -> "Effects":
        by_member = add(self.by_member, other.by_member)
        return Effects(self.models + other.models, self.weights + other.weights, by_member)

    def times(self, factor: float) -> "Effects":
        if factor < _LEAST_WEIGHT:
            return Effects()
        weights = tuple(factor * weight for weight in self.weights)
        return Effects(self.models, weights, {n: factor * own for n, own in self.by_member.items()})

    def mixed_with(self, other: "Effects", share: float) -> "Effects":
        """A weighted mean, in which the other's share is held between 0 and 1."""
        share = float(np.clip(share, 0, 1))
        return self.times(1 - share) + other.times(share)

    def predicted(self, shape: tuple[int, int]) -> Floats:
        return sum(self.by_member.values(), np.zeros(shape))

    def model(self, offset: Floats | None = None) -> Predictor:
        return Sum(self.models, self.weights, 0.0 if offset is None else tuple(offset.tolist()))

    def shares(self, people: Floats) -> dict[str, float]:
        """Each member's share of how the predicted effects vary."""
        predicted = sum(self.by_member.values(), np.zeros((len(people), 1)))
        varying = people[:, None] * (predicted - np.average(predicted, axis=0, weights=people))
        total = max(float((varying * predicted).sum()), 1e-300)
        return {
            n: round(float((varying * own).sum()) / total, 4) for n, own in self.by_member.items()
        }
