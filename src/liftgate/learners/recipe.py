"""What a learner is given besides the experiment, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from liftgate.experiment import Experiment
from liftgate.models import Model
from liftgate.policy import Economics
from liftgate.workers import THIS_PROCESS, Workers


@dataclass(frozen=True)
class Recipe:
    economics: Economics
    base: str = "lightgbm"
    params: dict[str, Any] = field(default_factory=dict)
    workers: Workers = THIS_PROCESS


@dataclass(frozen=True)
class Fitted:
    model: Model
    # Findings for people to read, as JSON: `coefficients`, `rules`, `members`.
    details: dict[str, Any] = field(default_factory=dict)


Learner = Callable[[Experiment, Recipe], Fitted]
