"""What validation found."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from liftgate.core.errors import ValidationFailedError
from liftgate.core.estimate import Estimate
from liftgate.core.storage import write_json

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

# How the sentence that offers a waiver begins.
WAIVER_HINT = "To go on regardless"
# Where one of these fails, a comparison of arms is biased or too sure. The worst come first.
_CONFOUNDING = (
    *("probabilities", "eligibility", "overlap", "missing_outcomes", "late_outcomes"),
    *("repeated_rows", "outcome_leak", "sample_ratio", "stable_shares", "balance", "attrition"),
    *("undeclared_clusters", "aggregated_rows"),
)


@dataclass(frozen=True)
class Check:
    """One check's verdict."""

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
    # None where it would give somebody's outcome away.
    mean: float | None
    # Weighted by the design, so that two of these differ by the effect.
    weighted_mean: float | None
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
    """Every check's verdict, the rows that were left out, and each arm's mean and effect."""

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
    # Of a log too large for memory, the random sample behind `balance` and the arms' effects.
    rows_sampled: int | None = None
    # Rows that count as seen by an earlier run, because nothing shows which of them are new.
    rows_in_doubt: int = 0
    # In the JSON forms of Great Expectations: liftgate's `suite`, its `result`, and the
    # `user_suite_result` if there is one.
    expectations: dict[str, dict[str, Any]] = field(default_factory=dict)
    # Details that may quote somebody's row, for the terminal alone.
    private: str | None = None

    @property
    def failures(self) -> tuple[Check, ...]:
        """The checks that failed and were not waived."""
        return tuple(check for check in self.checks if not (check.passed or check.waived))

    @property
    def passed(self) -> bool:
        return not self.failures

    @property
    def confounders(self) -> tuple[Check, ...]:
        """The failures that would bias an estimate, with messages that offer no waiver."""
        failed = {check.name: check for check in self.failures}
        return tuple(
            replace(failed[name], message=failed[name].message.partition(WAIVER_HINT)[0].strip())
            for name in _CONFOUNDING
            if name in failed
        )

    def require_passed(self) -> None:
        if not self.passed:
            failures = "\n".join(f"- {check.name}: {check.message}" for check in self.failures)
            message = f"Validation failed, so nothing was trained.\n{failures}"
            raise ValidationFailedError(message, private=self.private)

    def to_json(self) -> dict[str, Any]:
        """The content of reports/validation.json."""
        content = {"passed": self.passed, **asdict(replace(self, expectations={}))}
        del content["expectations"], content["private"]
        return content | {"checks": list(content["checks"]), "waived": list(self.waived)}

    def save_expectations(self, folder: str | Path) -> None:
        """Write each of `expectations` as a JSON file."""
        Path(folder, "user_suite_result.json").unlink(missing_ok=True)
        for name, content in self.expectations.items():
            write_json(Path(folder, f"{name}.json"), content)

    def __repr__(self) -> str:
        headline = f"Validation {'passed' if self.passed else 'failed'} on {self.rows:,} rows."
        notes = [f"{check.name}: {check.message}" for check in self.checks if not check.passed]
        return "\n".join([headline, *notes])

    def plot(self) -> "Figure":
        """Each arm's mean and effect, as a Plotly figure."""
        from liftgate.report.notebook import plot_arms

        return plot_arms(self.to_json())

    def _repr_html_(self) -> str:
        from liftgate.report.notebook import validation_html

        return validation_html(self.to_json())
