"""What validation found."""

from dataclasses import asdict, dataclass
from typing import Any

from liftgate.estimate import Estimate

# How the sentence that offers a waiver begins.
WAIVER_HINT = "To go on regardless"


@dataclass(frozen=True)
class Check:
    name: str
    # What the data showed. A waiver does not change it.
    passed: bool
    message: str
    # It failed, and `validate.waive` lets the run go on.
    waived: bool = False
    # Corrected for the number of tests behind it.
    p_value: float | None = None


@dataclass(frozen=True)
class ArmSummary:
    rows: int
    share: float
    mean: float | None
    # Over control. None for control itself, and where it cannot be estimated.
    effect: Estimate | None
    effective_rows: float | None
    missing_outcomes: int


@dataclass(frozen=True)
class UniformPolicy:
    """The mean outcome if every arm were equally likely, by inverse-propensity weighting."""

    inverse_propensity: float
    self_normalised: float


@dataclass(frozen=True, repr=False)
class Validation:
    rows: int
    arms: dict[str, ArmSummary]
    checks: tuple[Check, ...]
    # The waivers that excused a failure.
    waived: tuple[str, ...]
    rows_read: int
    # Rows that were read but not used, by reason.
    left_out: dict[str, int]
    effective_sample_size: float | None
    # Only where another system logged the probabilities.
    uniform_policy: UniformPolicy | None

    @property
    def failures(self) -> tuple[Check, ...]:
        """The checks that failed and were not waived."""
        return tuple(check for check in self.checks if not (check.passed or check.waived))

    @property
    def passed(self) -> bool:
        return not self.failures

    def to_json(self) -> dict[str, Any]:
        """The content of reports/validation.json."""
        content = {"passed": self.passed, **asdict(self)}
        return content | {"checks": list(content["checks"]), "waived": list(self.waived)}

    def __repr__(self) -> str:
        headline = f"Validation {'passed' if self.passed else 'failed'} on {self.rows:,} rows."
        notes = [f"{check.name}: {check.message}" for check in self.checks if not check.passed]
        return "\n".join([headline, *notes])
