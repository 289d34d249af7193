"""The tables of pages and notebooks, as text that one template lays out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from liftgate.core.storage import Json
from liftgate.report.ranking import estimate_in
from liftgate.report.wording import NOBODY, PER, amount, capital, exactly, interval, percent

_UNKNOWN = "Not estimable"
_GAIN = "Gain per 1,000 people"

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
# Each row gives its cells by header.
TextTable = list[dict[str, Cell]]


def estimated(estimate: Json | None, scale: float = 1.0, unknown: str = _UNKNOWN) -> Number:
    if not estimate or estimate.get("value") is None:
        return Number(unknown)
    limits = interval(estimate, scale) if estimate["low"] < estimate["high"] else ""
    return Number(amount(scale * estimate["value"]), limits)


def count(rows: float) -> Number:
    return Number(f"{rows:,.0f}")


def share(part: float) -> Number:
    return Number(percent(part))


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
    return [
        {
            "Arm": name,
            "Rows": count(arm["rows"]),
            "Share": share(arm["share"]),
            "Mean outcome": mean,
            "Difference from control": effect,
        }
        for name, arm, mean, effect in zip(validation["arms"], arms, means, effects, strict=True)
    ]


def gains(metrics: Json, unit: str) -> TextTable:
    rivals = {
        "gain_over_control": "Over control for all",
        "gain_over_control_ipw": "The same, unadjusted: inverse-propensity weighting alone",
        "gain_over_incumbent": "Over what is done today",
        "gain_over_best_arm": f"Over the best single arm, {metrics['best_arm']}, on the same terms",
        "gain_over_rival": "Over the rival",
    }
    return [
        {capital(unit): words, "Per 1,000 people": estimated(metrics[key], PER)}
        for key, words in rivals.items()
        if metrics.get(key)
    ]


def waves(by_wave: Sequence[Json]) -> TextTable:
    return [
        {
            "Wave": wave["wave"],
            "Number": count(number),
            "Rows": count(wave["rows"]),
            _GAIN: estimated(wave["gain"], PER),
        }
        for number, wave in enumerate(by_wave, start=1)
    ]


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
    return [
        {
            "Outcome": guardrail["outcome"],
            "Allowed per 1,000 people": Number(allowed(guardrail)),
            "Change per 1,000 people": estimated(guardrail["change"], PER),
            "Finding": guardrail_state(guardrail),
        }
        for guardrail in tested
    ]


def limit_costs(limits: Sequence[Json]) -> TextTable:
    return [_limit_cost(limit) for limit in limits]


def _limit_cost(limit: Json) -> dict[str, Cell]:
    key, _, name = limit["setting"].partition(".")
    words, scale = {
        "budget": ("Spend per person", 1),
        "total_budget": ("Spend per list", 1),
        "max_share": ("People treated, in %", 100),
        "capacity": (f"People per list who get {name}", 1),
        "guardrails": (f"Harm to {name} per 1,000 people", PER),
    }[key]
    lifted, cost = limit["gain_if_lifted"], Number("Not reached")
    if limit["binds"]:
        cost = estimated(lifted, PER) if lifted["high"] > 0 else Number("None measured")
    return {
        "Limit": words,
        "Set to": Number(exactly(scale * limit["limit"])),
        "Used": Number(amount(scale * limit["used"], signed=False)),
        "Extra gain per 1,000 people without it": cost,
    }


def arm_segments(segments: Sequence[Json]) -> TextTable:
    """The people who get one arm."""
    return [
        {
            "Segment": ", and ".join(segment["conditions"]),
            "Share of the arm": share(round(segment["holds"], 2)),
            "Who get the arm": share(round(segment["given"], 2)),
        }
        for segment in segments
    ]


def groups(found: Sequence[Json]) -> TextTable:
    return [
        {
            "Group": group["name"],
            "Rows": count(group["rows"]),
            "Who gets what": "\n".join(f"{a}: {percent(s)}" for a, s in given(group["assigned"])),
            "Gain per 1,000 of them": estimated(group["gain"], PER),
        }
        for group in found
    ]


def given(assigned: Json) -> list[tuple[str, float]]:
    """Every arm that anybody gets, with its share, the largest first."""
    shares = [(arm, part) for arm, part in assigned.items() if part > NOBODY]
    return sorted(shares, key=lambda entry: -entry[1])


def areas(metrics: Json) -> TextTable:
    return [
        {
            "Arm": arm,
            "AUUC": area.get("not_estimable") or estimated(area),
            "AUTOC": estimated(metrics["autoc"][arm]),
        }
        for arm, area in metrics["auuc"].items()
    ]


def deciles(found: Sequence[Json]) -> TextTable:
    return [_decile(decile) for decile in found]


def _decile(decile: Json) -> dict[str, Cell]:
    means = [(decile[f"{side}_mean"] or {}).get("value") for side in ("treated", "control")]
    treated, control = _means(means, (decile["difference"] or {}).get("value", 0))
    return {
        "By score": f"Decile {decile['decile']}",
        "Treated rows": count(decile["treated_rows"]),
        "Control rows": count(decile["control_rows"]),
        "Treated mean": treated,
        "Control mean": control,
        "Difference": estimated(decile["difference"]),
    }


def segments(found: Sequence[Json]) -> TextTable:
    return [
        {
            "Segment": segment["name"],
            "Rows": count(segment["rows"]),
            "Arm": segment["arm"],
            "Predicted": Number(amount(segment["predicted"])),
            "Measured": estimated(segment["measured"]),
        }
        for segment in found
    ]


def coefficients(by_name: Json) -> TextTable:
    return [{"Term": name, "Coefficient": Number(amount(value))} for name, value in by_name.items()]


def ranking(rows: Sequence[Json]) -> TextTable:
    """`rows` are those of comparison.csv at the largest size, best first."""
    return [
        {
            "Method": row["method"] + " (this project's)" * row["own"],
            "Rank": Number(str(row["rank"] or "")),
            _GAIN: row["not_estimable"] or estimated(estimate_in(row, "gain"), PER),
            "The first's lead": estimated(estimate_in(row, "lead"), PER, unknown=""),
        }
        for row in rows
    ]


def learning(rows: Sequence[Json]) -> TextTable:
    """`rows` are those of comparison.csv."""
    return [
        {
            "Method": row["method"],
            "Family": row["family"],
            "Training rows": count(row["train_rows"]),
            _GAIN: row["not_estimable"] or estimated(estimate_in(row, "gain"), PER),
            "Lift in %": estimated(estimate_in(row, "lift_percent")),
        }
        for row in sorted(rows, key=lambda row: -row["train_rows"])
    ]
