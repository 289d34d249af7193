"""Ways to put predictors together, up to a whole `Model`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from liftgate.core.arrays import Features, Floats
from liftgate.models import expressions as sql
from liftgate.models.expressions import Value
from liftgate.models.model import Predictor


@dataclass(frozen=True, eq=False)
class Sum(Predictor):
    """`offset` plus each part times its weight. A tuple gives one number per output."""

    kind = "sum"
    parts: tuple[Predictor, ...]
    weights: tuple[float | tuple[float, ...], ...]
    offset: float | tuple[float, ...] = 0.0

    def predict(self, features: Features) -> Floats:
        total = np.tile(np.array(self.offset, dtype=np.float64), (len(features), 1))
        for part, weight in zip(self.parts, self.weights, strict=True):
            total = total + part.predict(features) * np.asarray(weight)
        return total

    def describe(self, features: Sequence[Value]) -> list[Value]:
        parts = [np.array(part.describe(features), dtype=object) for part in self.parts]
        width = max(map(np.size, (self.offset, *self.weights, *parts)))

        def by_output(rows: Sequence[Any]) -> list[list[Any]]:
            return [[np.broadcast_to(row, width)[place] for row in rows] for place in range(width)]

        offsets = np.broadcast_to(self.offset, width)
        return list(map(sql.weighted_sum, by_output(parts), by_output(self.weights), offsets))


@dataclass(frozen=True, eq=False)
class Columns(Predictor):
    """The parts' outputs side by side, or those of them that `order` lists."""

    kind = "columns"
    parts: tuple[Predictor, ...]
    order: tuple[int, ...] | None = None

    def predict(self, features: Features) -> Floats:
        columns = np.hstack([part.predict(features) for part in self.parts])
        return columns if self.order is None else columns.take(self.order, axis=1)

    def describe(self, features: Sequence[Value]) -> list[Value]:
        columns = [column for part in self.parts for column in part.describe(features)]
        return columns if self.order is None else [columns[place] for place in self.order]


@dataclass(frozen=True, eq=False)
class EachArm(Predictor):
    """One output per arm, from a predictor whose last feature is the arm."""

    kind = "each_arm"
    part: Predictor
    arms: int

    def predict(self, features: Features) -> Floats:
        extended = np.pad(features, ((0, 0), (0, 1)))
        outputs = np.empty((len(features), self.arms))
        for arm in range(self.arms):
            extended[:, -1] = arm
            outputs[:, arm] = self.part.predict(extended)[:, 0]
        return outputs

    def describe(self, features: Sequence[Value]) -> list[Value]:
        return [self.part.describe([*features, arm])[0] for arm in range(self.arms)]


@dataclass(frozen=True, eq=False)
class AgainstFirst(Predictor):
    """Each output but the first, minus the first; or over it, if there is a `ratio_floor`."""

    kind = "contrast"
    outcomes: Predictor
    # Predictions are raised to this before dividing, because a model can predict 0 or less.
    ratio_floor: float | None = None

    def predict(self, features: Features) -> Floats:
        outcomes = self.outcomes.predict(features)
        if self.ratio_floor is None:
            return outcomes[:, 1:] - outcomes[:, :1]
        outcomes = np.maximum(outcomes, self.ratio_floor)
        return outcomes[:, 1:] / outcomes[:, :1]

    def describe(self, features: Sequence[Value]) -> list[Value]:
        first, *others = self.outcomes.describe(features)
        if (floor := self.ratio_floor) is None:
            return [sql.difference(other, first) for other in others]
        first = sql.at_least(first, floor)
        return [sql.quotient(sql.at_least(other, floor), first) for other in others]


@dataclass(frozen=True, eq=False)
class Curve(Predictor):
    """A part's output, sent through straight lines between points and level beyond them."""

    kind = "curve"
    part: Predictor
    inputs: Floats
    outputs: Floats

    def predict(self, features: Features) -> Floats:
        return np.asarray(np.interp(self.part.predict(features), self.inputs, self.outputs))

    def describe(self, features: Sequence[Value]) -> list[Value]:
        points = self.inputs.tolist(), self.outputs.tolist()
        return [sql.interpolated(output, *points) for output in self.part.describe(features)]


@dataclass(frozen=True, eq=False)
class Scores(Predictor):
    """The `Model` of a predictor that has one output for each arm but control."""

    kind = "scores"
    part: Predictor
    ranks_only: bool = False

    def predict(self, features: Features) -> Floats:
        return np.hstack([np.zeros((len(features), 1)), self.part.predict(features)])

    def describe(self, features: Sequence[Value]) -> list[Value]:
        return [0.0, *self.part.describe(features)]
