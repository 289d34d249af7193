"""The tables of pages and notebooks, as text that one template lays out."""

from collections.abc import Sequence
from dataclasses import dataclass

from liftgate.report.ranking import lead_of
from liftgate.report.wording import NOBODY, PER, Json, amount, capital, exactly, interval, percent

_UNKNOWN = "Not estimable"


@dataclass(frozen=True)
class Number:
    """A cell that is never broken across lines, but before its interval."""

    text: str
    interval: str = ""

    def __str__(self) -> str:
        return f"{self.text} ({self.interval})" if self.interval else self.text


Cell = str | Number


@dataclass(frozen=True)
class TextTable:
    headers: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    def is_numbers(self, column: int) -> bool:
        return any(isinstance(row[column], Number) for row in self.rows)


def estimated(estimate: Json | None, scale: float = 1.0) -> Number:
    if not estimate or "value" not in estimate:
        return Number(_UNKNOWN)
    return Number(amount(scale * estimate["value"]), interval(estimate, scale))


def _count(rows: float) -> Number:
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
            (name, _count(arm["rows"]), Number(percent(arm["share"])), mean, effect)
            for name, arm, mean, effect in zip(
                validation["arms"], arms, means, effects, strict=True
            )
        ],
    )


def gains(metrics: Json, unit: str) -> TextTable:
    rivals = {
        "gain_over_control": "Over control for all",
        "gain_over_control_ipw": "The same, by inverse-propensity weighting alone",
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
            (wave["wave"], _count(number), _count(wave["rows"]), estimated(wave["gain"], PER))
            for number, wave in enumerate(by_wave, start=1)
        ],
    )


def guardrails(tested: Sequence[Json]) -> TextTable:
    def allowed(guardrail: Json) -> Number:
        move = "rise" if guardrail["direction"] == "increase" else "fall"
        return Number(f"a {move} of {exactly(PER * guardrail['limit'])}")

    def finding(guardrail: Json) -> str:
        if guardrail["passed"]:
            return "Holds"
        change = guardrail["change"]
        least = change and (
            change["low"] if guardrail["direction"] == "increase" else -change["high"]
        )
        return "Broken" if change and least > guardrail["limit"] else "Not proven to hold"

    return TextTable(
        ("Outcome", "Allowed per 1,000 people", "Change per 1,000 people", "Finding"),
        [(g["outcome"], allowed(g), estimated(g["change"], PER), finding(g)) for g in tested],
    )


def limit_costs(limits: Sequence[Json]) -> TextTable:
    return TextTable(
        ("Limit", "Set to", "Used", "Extra gain per 1,000 people without it"),
        [
            (
                f"policy.{limit['setting']}",
                Number(exactly(limit["limit"])),
                Number(amount(limit["used"], signed=False)),
                estimated(limit["gain_if_lifted"], PER)
                if limit["binds"]
                else Number("Not reached"),
            )
            for limit in limits
        ],
    )


def groups(column: str, found: Sequence[Json]) -> TextTable:
    def mix(assigned: Json) -> str:
        given = sorted(assigned.items(), key=lambda entry: -entry[1])
        return "\n".join(f"{arm}: {percent(share)}" for arm, share in given if share > NOBODY)

    return TextTable(
        (column, "Rows", "Who gets what", "Gain per 1,000 of them"),
        [
            (g["name"], _count(g["rows"]), mix(g["assigned"]), estimated(g["gain"], PER))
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
            _count(decile["treated_rows"]),
            _count(decile["control_rows"]),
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
                _count(s["rows"]),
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
                _count(row["train_rows"]),
                row["not_estimable"] or _of_row(row, "gain", "low", "high", PER),
                _of_row(row, "lift_percent", "lift_low", "lift_high", 1),
            )
            for row in sorted(rows, key=lambda row: -row["train_rows"])
        ],
    )


def _of_row(row: Json, value: str, low: str, high: str, scale: float) -> Number:
    estimate = {"value": row[value], "low": row[low], "high": row[high]}
    return estimated(None if row[value] is None else estimate, scale)
