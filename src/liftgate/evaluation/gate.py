"""Whether a candidate replaces the champion."""

from dataclasses import asdict, dataclass
from statistics import NormalDist
from typing import Any

from pydantic import Field

from liftgate.estimate import Estimate
from liftgate.evaluation.contrast import Contrast
from liftgate.evaluation.evaluation import Evaluation
from liftgate.policy import Policy
from liftgate.settings import Settings

# The trained policy and the best single arm: the holdout chooses which of them stands.
_POSSIBLE_CANDIDATES = 2


class PromoteSettings(Settings):
    """The `promote:` section."""

    confidence: float = Field(default=0.95, ge=0.5, lt=1)
    margin: float = Field(default=0.0, ge=0)


@dataclass(frozen=True)
class Nomination:
    """What stands for promotion, with its figures on the holdout."""

    personalised: bool
    # True if the trained policy trailed the best single arm, which stands in its place.
    fell_back: bool
    against_control: Contrast
    assigned: dict[str, float]
    cost: float

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Nomination":
        return cls(**stored | {"against_control": Contrast(**stored["against_control"])})


@dataclass(frozen=True)
class Look:
    """One test of a candidate against the champion."""

    number: int
    gain: Estimate
    lower_bound: float
    margin: float

    @property
    def passed(self) -> bool:
        return self.lower_bound > self.margin

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def nominate(evaluation: Evaluation) -> tuple[Policy, Nomination]:
    """The trained policy, unless it trails the best single arm by more than a standard error."""
    policy, behind = evaluation.policy, evaluation.against_best_arm
    if behind.value >= -behind.standard_error:
        return policy, Nomination(
            policy.personalised,
            False,
            evaluation.against_control,
            evaluation.assigned,
            evaluation.cost,
        )
    shares = evaluation.best_arm_shares
    return policy.single_arm(), Nomination(
        False,
        True,
        evaluation.best_arm_against_control,
        dict(zip(policy.arms, shares.tolist(), strict=True)),
        float(shares @ evaluation.economics.costs),
    )


def look(gain: Contrast, number: int, settings: PromoteSettings) -> Look:
    """Test the `number`th challenge to one champion.

    Look k may spend 1 / (k (k + 1)) of the allowed error. Those shares add up to 1, so the promise
    holds however often a growing log is retried, and however the looks depend on each other.
    """
    error = (1 - settings.confidence) / (number * (number + 1)) / _POSSIBLE_CANDIDATES
    return Look(number, gain.estimate(), gain.bound(NormalDist().inv_cdf(error)), settings.margin)
