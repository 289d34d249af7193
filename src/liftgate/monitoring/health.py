"""What monitoring found in one batch."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from liftgate.core.estimate import Estimate

# A shift matters from this many standard deviations.
SMALLEST_DISTANCE = 0.1

AlertKind = Literal[
    "score_drift",
    "feature_drift",
    "arm_mix",
    "missing_values",
    "unseen_categories",
    "realised_gain",
    "guardrail",
    "withdrawn",
]


@dataclass(frozen=True)
class Alert:
    kind: AlertKind
    message: str


@dataclass(frozen=True)
class Shift:
    """One comparison of the batch with the reference."""

    kind: AlertKind
    # The feature or arm.
    name: str
    # How far the mean moved, in standard deviations, or the difference in shares. None where the
    # reference has no spread, or where so few rows would give a person's value away.
    size: float | None
    # How far the whole distribution moved, which alerts go by. See docs/monitoring.md.
    distance: float
    # In `Health`, corrected for the number of comparisons.
    p_value: float
    # The mean or the share.
    reference: float | None
    batch: float | None
    description: str
    # Its part of Evidently's report, which is stored apart.
    widgets: list[dict[str, Any]] = field(default_factory=list, compare=False, repr=False)


@dataclass(frozen=True)
class GuardrailChange:
    outcome: str
    # The most that it may move, per person: negative where a fall is the harm.
    limit: float
    # Per person, against control for all.
    change: Estimate | None
    # The change in words, or why there is none.
    message: str


@dataclass(frozen=True, repr=False)
class Health:
    batch: str
    # The version that the rows were judged under.
    version: int
    rows: int
    alerts: tuple[Alert, ...]
    shifts: tuple[Shift, ...]
    promised_gain: Estimate | None
    realised_gain: Estimate | None
    # The realised gain in words, or why there is none.
    gain_message: str
    guardrails: tuple[GuardrailChange, ...] = ()
    # The day by which its rows that are younger than `data.outcome_window` will count.
    due_again: str | None = None
    # Where several versions scored the batch, the parts of those that scored fewer rows.
    other_versions: tuple["Health", ...] = ()

    @classmethod
    def of_parts(cls, parts: Sequence["Health"]) -> "Health":
        """The largest part, with the others and their alerts."""
        first, *others = sorted(parts, key=lambda part: -part.rows)
        theirs = [
            Alert(alert.kind, f"In the rows of version {part.version}: {alert.message}")
            for part in others
            for alert in part.alerts
        ]
        return replace(first, alerts=(*first.alerts, *theirs), other_versions=tuple(others))

    @property
    def status(self) -> Literal["ok", "alert"]:
        return "alert" if self.alerts else "ok"

    @property
    def findings(self) -> list[str]:
        """Every sentence worth reading, alerts first."""
        findings = [alert.message for alert in self.alerts]
        findings += [self.gain_message, *(guardrail.message for guardrail in self.guardrails)]
        for part in self.other_versions:
            findings.append(f"In the rows of version {part.version}: {part.gain_message}")
        return list(dict.fromkeys(findings))

    def to_json(self) -> dict[str, Any]:
        """The content of reports/health.json."""
        plain = replace(self, shifts=tuple(replace(each, widgets=[]) for each in self.shifts))
        content = {"status": self.status, **asdict(plain)}
        for shift in content["shifts"]:
            del shift["widgets"]
        lists = {name: list(content[name]) for name in ("alerts", "shifts", "guardrails")}
        return content | lists | {"other_versions": [p.to_json() for p in self.other_versions]}

    def __repr__(self) -> str:
        parts = (f"{p.rows:,} rows, version {p.version}" for p in (self, *self.other_versions))
        return "\n".join([f"{self.batch}: {self.status} on {'; '.join(parts)}.", *self.findings])
