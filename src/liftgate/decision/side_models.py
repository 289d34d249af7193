"""What a policy predicts besides its scores: the outcome's level, and effects on guardrails."""

from dataclasses import dataclass, field

import numpy as np

from liftgate.core.arrays import Features, Floats
from liftgate.models import Model, Predictor


@dataclass(frozen=True)
class Calibration:
    """A rising curve from one arm's score to its effect, linear between the points."""

    scores: tuple[float, ...]
    effects: tuple[float, ...]


def calibrated(scores: Floats, curves: tuple[Calibration, ...]) -> Floats:
    """Scores as effects. `curves` has one for each arm but control, or none if they are effects."""
    if not curves:
        return scores
    effects = np.zeros_like(scores)
    for arm, curve in enumerate(curves, start=1):
        effects[:, arm] = np.interp(scores[:, arm], curve.scores, curve.effects)
    return effects


@dataclass(frozen=True, eq=False)
class LevelModel:
    """The outcome under each arm: the policy's own scores as effects, on top of a baseline."""

    # The baseline, with an output for each arm.
    model: Predictor | Model
    calibrations: tuple[Calibration, ...]
    # The least that the outcome can be.
    floor: float | None

    def predict(self, features: Features, scores: Floats) -> Floats:
        levels = self.model.predict(features) + calibrated(scores, self.calibrations)
        return levels if self.floor is None else np.maximum(levels, self.floor)


@dataclass(frozen=True, eq=False)
class GuardrailModel:
    """Effects on one guardrail's outcome. Tuples have an entry for each arm."""

    model: Model
    calibrations: tuple[Calibration, ...]
    # Added, so that predictions average to the measured effects however the model shrinks them.
    shifts: tuple[float, ...]
    # The variance of the gate's estimate, were everybody given the arm.
    variances: tuple[float, ...]

    def predict(self, features: Features) -> Floats:
        shifts: Floats = np.array(self.shifts)
        return calibrated(self.model.predict(features), self.calibrations) + shifts


@dataclass(frozen=True, eq=False)
class SideModels:
    level: LevelModel | None = None
    # By outcome.
    guardrails: dict[str, GuardrailModel] = field(default_factory=dict)

    @property
    def variances(self) -> dict[str, Floats]:
        return {name: np.array(rail.variances) for name, rail in self.guardrails.items()}

    def __bool__(self) -> bool:
        return self.level is not None or bool(self.guardrails)
