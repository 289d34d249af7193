"""What monitoring found in one batch."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from liftgate.estimate import Estimate

Kind = Literal[
    "score_drift",
    "feature_drift",
    "arm_mix",
    "missing_values",
    "unseen_categories",
    "realised_gain",
]


@dataclass(frozen=True)
class Alert:
    kind: Kind
    message: str


@dataclass(frozen=True)
class Shift:
    """One comparison of the batch with the reference."""

    kind: Kind
    # The feature or arm.
    name: str
    # In standard deviations for drift, and as a difference in shares otherwise.
    size: float
    # In `Health`, corrected for the number of comparisons.
    p_value: float
    # The mean or the share.
    reference: float
    batch: float
    description: str


@dataclass(frozen=True, repr=False)
class Health:
    batch: str
    version: int
    rows: int
    alerts: tuple[Alert, ...]
    shifts: tuple[Shift, ...]
    promised_gain: Estimate | None
    realised_gain: Estimate | None
    # The realised gain in words, or why there is none.
    gain_message: str

    @property
    def status(self) -> Literal["ok", "alert"]:
        return "alert" if self.alerts else "ok"

    def to_json(self) -> dict[str, Any]:
        """The content of reports/health.json."""
        content = {"status": self.status, **asdict(self)}
        return content | {name: list(content[name]) for name in ("alerts", "shifts")}

    def __repr__(self) -> str:
        headline = f"{self.batch}: {self.status} on {self.rows:,} rows, version {self.version}."
        lines = [headline, *(alert.message for alert in self.alerts), self.gain_message]
        return "\n".join(dict.fromkeys(lines))
