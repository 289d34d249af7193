"""The tables of pages and notebooks, as text that one template lays out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from liftgate.report.ranking import lead_of
from liftgate.report.wording import NOBODY, PER, Json, amount, capital, exactly, interval, percent

_UNKNOWN = "Not estimable"

Tone = Literal["good", "bad", "warn", "plain"]


@dataclass(frozen=True)
class Number:
    """A cell that is never broken across lines, but before its interval."""

    text: str
    interval: str = ""

    def __str__(self) -> str:
        return f"{self.text} ({self.interval})" if self.interval else self.text


@dataclass(frozen=True)
class Link:
    text: str
    address: str


@dataclass(frozen=True)
class Badge:
    """A state, in words and in colour."""

    text: str
    tone: Tone = "plain"


Cell = str | Number | Link | Badge


@dataclass(frozen=True)
class TextTable:
    headers: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    def is_numbers(self, column: int) -> bool:
        return any(isinstance(row[column], Number) for row in self.rows)


def estimated(estimate: Json | None, scale: float = 1.0) -> Number:
    if not estimate or "value" not in estimate:
        return Number(_UNKNOWN)
    limits = interval(estimate, scale) if estimate["low"] < estimate["high"] else ""
    return Number(amount(scale * estimate["value"]), limits)


def count(rows: float) -> Number:
    return Number(f"{rows:,.0f}")


def _means(values: Sequence[float | None], difference: float) -> list[Number]:
    """With as many decimals as their difference is shown with, so that the three agree."""
    shown = amount(difference or max((abs(value or 0) for value in values), default=0))
    form = ".6g" if "e" in shown else f",.{len(shown.partition('.')[2])}f"
    return [
        Number(_UNKNOWN if value is None else format(value, form).replace("-", "−"))
        for value in values
    ]


def arm_averages(validation: Json) -> TextTable:
    arms = list(validation["arms"].values())
    largest = max((abs(arm["effect"]["value"]) for arm in arms if arm["effect"]), default=0)
    means = _means([arm.get("weighted_mean", arm["mean"]) for arm in arms], largest)
    effects = [Number("control"), *(estimated(arm["effect"]) for arm in arms[1:])]
    return TextTable(
        ("Arm", "Rows", "Share", "Mean outcome", "Difference from control"),
        [
            (name, count(arm["rows"]), Number(percent(arm["share"])), mean, effect)
            for name, arm, mean, effect in zip(
                validation["arms"], arms, means, effects, strict=True
            )
        ],
    )


def gains(metrics: Json, unit: str) -> TextTable:
    rivals = {
        "gain_over_control": "Over control for all",
        "gain_over_control_ipw": "The same, unadjusted: inverse-propensity weighting alone",
        "gain_over_incumbent": "Over what is done today",
        "gain_over_best_arm": f"Over the best single arm, {metrics['best_arm']}, on the same terms",
        "gain_over_rival": "Over the rival",
    }
    return TextTable(
        (capital(unit), "Per 1,000 people"),
        [
            (words, estimated(metrics[key], PER))
            for key, words in rivals.items()
            if metrics.get(key)
        ],
    )


def waves(by_wave: Sequence[Json]) -> TextTable:
    return TextTable(
        ("Wave", "Number", "Rows", "Gain per 1,000 people"),
        [
            (wave["wave"], count(number), count(wave["rows"]), estimated(wave["gain"], PER))
            for number, wave in enumerate(by_wave, start=1)
        ],
    )


def allowed(guardrail: Json) -> str:
    move = "rise" if guardrail["direction"] == "increase" else "fall"
    return f"a {move} of {exactly(PER * guardrail['limit'])}"


def guardrail_state(guardrail: Json) -> Badge:
    """It holds if its whole interval is allowed, and is broken if none of it is."""
    if not (change := guardrail["change"]):
        return Badge("Not measured")
    sign = 1 if guardrail["direction"] == "increase" else -1
    least, most = sorted(sign * change[end] for end in ("low", "high"))
    if most <= guardrail["limit"]:
        return Badge("Holds", "good")
    if guardrail.get("broken", least > guardrail["limit"]):
        return Badge("Broken", "bad")
    return Badge("Not proven to hold", "warn")


def guardrails(tested: Sequence[Json]) -> TextTable:
    return TextTable(
        ("Outcome", "Allowed per 1,000 people", "Change per 1,000 people", "Finding"),
        [
            (g["outcome"], Number(allowed(g)), estimated(g["change"], PER), guardrail_state(g))
            for g in tested
        ],
    )


def limit_costs(limits: Sequence[Json]) -> TextTable:
    def row(limit: Json) -> list[Cell]:
        key, _, name = limit["setting"].partition(".")
        words, scale = {
            "budget": ("Spend per person", 1),
            "total_budget": ("Spend per list", 1),
            "max_share": ("People treated, in %", 100),
            "capacity": (f"People per list who get {name}", 1),
            "guardrails": (f"Harm to {name} per 1,000 people", PER),
        }[key]
        set_to, used = exactly(scale * limit["limit"]), amount(scale * limit["used"], signed=False)
        lifted = limit["gain_if_lifted"]
        if not limit["binds"]:
            cost = Number("Not reached")
        else:
            cost = estimated(lifted, PER) if lifted["high"] > 0 else Number("None measured")
        return [words, Number(set_to), Number(used), cost]

    headers = ("Limit", "Set to", "Used", "Extra gain per 1,000 people without it")
    return TextTable(headers, [row(limit) for limit in limits])


def arm_segments(portrait: Json) -> TextTable:
    """The people who get one arm. See `evaluation.portraits`."""
    found = portrait["groups"] or filter(None, [portrait.get("among")])
    return TextTable(
        ("Segment", "Share of the arm", "Who get the arm"),
        [
            (
                ", and ".join(group["conditions"]),
                *(Number(percent(round(group[share], 2))) for share in ("holds", "given")),
            )
            for group in found
        ],
    )


def groups(column: str, found: Sequence[Json]) -> TextTable:
    def mix(assigned: Json) -> str:
        given = sorted(assigned.items(), key=lambda entry: -entry[1])
        return "\n".join(f"{arm}: {percent(share)}" for arm, share in given if share > NOBODY)

    return TextTable(
        (column, "Rows", "Who gets what", "Gain per 1,000 of them"),
        [
            (g["name"], count(g["rows"]), mix(g["assigned"]), estimated(g["gain"], PER))
            for g in found
        ],
    )


def areas(metrics: Json) -> TextTable:
    return TextTable(
        ("Arm", "AUUC", "AUTOC"),
        [
            (arm, area.get("not_estimable") or estimated(area), estimated(metrics["autoc"][arm]))
            for arm, area in metrics["auuc"].items()
        ],
    )


def deciles(table: Sequence[Json]) -> TextTable:
    def row(decile: Json) -> list[Cell]:
        means = [(decile[f"{side}_mean"] or {}).get("value") for side in ("treated", "control")]
        return [
            f"Decile {decile['decile']}",
            count(decile["treated_rows"]),
            count(decile["control_rows"]),
            *_means(means, (decile["difference"] or {}).get("value", 0)),
            estimated(decile["difference"]),
        ]

    headers = ("By score", "Treated rows", "Control rows", "Treated mean", "Control mean")
    return TextTable((*headers, "Difference"), [row(decile) for decile in table])


def segments(found: Sequence[Json]) -> TextTable:
    return TextTable(
        ("Segment", "Rows", "Arm", "Predicted", "Measured"),
        [
            (
                s["name"],
                count(s["rows"]),
                s["arm"],
                Number(amount(s["predicted"])),
                estimated(s["measured"]),
            )
            for s in found
        ],
    )


def coefficients(by_name: Json) -> TextTable:
    return TextTable(("Term", "Coefficient"), [(n, Number(amount(v))) for n, v in by_name.items()])


def ranking(rows: Sequence[Json]) -> TextTable:
    """`rows` are those of comparison.csv at the largest size, best first."""
    return TextTable(
        ("Method", "Rank", "Gain per 1,000 people", "The first's lead"),
        [
            (
                row["method"] + " (this project's)" * row["own"],
                Number(str(row["rank"] or "")),
                row["not_estimable"] or _of_row(row, "gain", "low", "high", PER),
                Number("") if row["lead"] is None else estimated(lead_of(row), PER),
            )
            for row in rows
        ],
    )


def learning(rows: Sequence[Json]) -> TextTable:
    """`rows` are those of comparison.csv."""
    return TextTable(
        ("Method", "Family", "Training rows", "Gain per 1,000 people", "Lift in %"),
        [
            (
                row["method"],
                row["family"],
                count(row["train_rows"]),
                row["not_estimable"] or _of_row(row, "gain", "low", "high", PER),
                _of_row(row, "lift_percent", "lift_low", "lift_high", 1),
            )
            for row in sorted(rows, key=lambda row: -row["train_rows"])
        ],
    )


def _of_row(row: Json, value: str, low: str, high: str, scale: float) -> Number:
    estimate = {"value": row[value], "low": row[low], "high": row[high]}
    return estimated(None if row[value] is None else estimate, scale)
