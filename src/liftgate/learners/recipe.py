"""What a learner is given besides the experiment, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from liftgate.core.arrays import Floats
from liftgate.core.workers import THIS_PROCESS, Workers
from liftgate.decision import Economics
from liftgate.experiment import CompressedLog
from liftgate.models import Model, Predictor


@dataclass(frozen=True)
class LearnerRecipe:
    economics: Economics
    # A built-in model's name, an import path, or an estimator.
    base: Any = "lightgbm"
    params: dict[str, Any] = field(default_factory=dict)
    workers: Workers = THIS_PROCESS
    calibration: str | None = None
    # Whether some offer, even one that has no rows yet, is paid for on each unit of outcome.
    needs_level: bool = False


@dataclass(frozen=True)
class Fitted:
    model: Model
    # Findings for people to read, as JSON: `coefficients`, `rules`, `members`.
    details: dict[str, Any] = field(default_factory=dict)
    # Each arm's mean effect, from a learner that has sharper ones than differences in means.
    average_effects: Floats | None = None
    # The mean outcome under each arm, from a learner that models it.
    outcomes: Predictor | None = None
    # The variance of each arm's effect but control's, from a learner that knows it.
    variances: Predictor | None = None


Learner = Callable[[CompressedLog, LearnerRecipe], Fitted]
