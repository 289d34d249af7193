"""Figures in plain words, for the report's first screen and the end of a run."""

import math
from typing import Any

Json = dict[str, Any]

_LISTED_ARMS = 6


def amount(value: float, signed: bool = True) -> str:
    """About three significant digits, without an exponent where one can be avoided."""
    if value == 0:
        return "0"
    decimals = max(2 - math.floor(math.log10(abs(value))), 0)
    form = f",.{decimals}f" if decimals <= 7 else ".2e"
    return format(value, "+" * signed + form).replace("-", "−")


def interval(estimate: Json, scale: float = 1.0) -> str:
    return f"{amount(scale * estimate['low'])} to {amount(scale * estimate['high'])}"


def percent(share: float) -> str:
    return f"{share:.1%}".replace(".0%", "%")


def gain_unit(figures: Json) -> str:
    economics = figures["economics"]
    if any(economics["costs"]) or abs(economics["outcome_value"]) != 1:
        return "net value"
    return outcome_unit(figures)


def outcome_unit(figures: Json) -> str:
    """What a curve's height measures."""
    lower_is_better = figures["economics"]["outcome_value"] < 0
    return f"{'reduction' if lower_is_better else 'increase'} in {figures['outcome']}"


def headline(decision: Json) -> str:
    champion = decision["champion"]
    standing = "No policy is in use." if champion is None else f"Version {champion} stays in use."
    failed = "Validation" if decision["failed_stage"] == "validate" else "The run"
    return {
        "promoted": f"Promoted. Version {champion} is now the champion.",
        "rejected": f"Not promoted. {standing}",
        "unchanged": f"Nothing new. {standing}",
        "unresolved": f"Not promoted: this needs your decision. {standing}",
        "experiment": f"Not promoted. {standing}",
        "failed": f"{failed} failed. {standing}",
        "unfinished": f"This run has not finished. {standing}",
    }[decision["status"]]


def personalising(candidate: Json) -> tuple[str, str]:
    """Whether personalising is proven to beat the best single arm: the answer, and the evidence."""
    metrics = candidate["metrics"]
    gain, arm = metrics["gain_over_best_arm"], metrics["best_arm"]
    if gain["standard_error"] == 0 and gain["value"] == 0:
        return "Not proven", f"The policy is the same as the best single arm, {arm}."
    evidence = (
        f"Against the best single arm, {arm}, the trained policy makes "
        f"{amount(1000 * gain['value'])} per 1,000 people (95% interval {interval(gain, 1000)})."
    )
    if candidate["fell_back"]:
        return "Not proven", f"{evidence} So {arm} stands in its place."
    return "Proven" if gain["low"] > 0 else "Not proven", evidence


def assigned(candidate: Json) -> list[tuple[str, float]]:
    """The arms that anybody gets, largest share first."""
    shares = [(arm, share) for arm, share in candidate["assigned"].items() if share > 0]
    shares.sort(key=lambda entry: -entry[1])
    if len(shares) <= _LISTED_ARMS:
        return shares
    rest = shares[_LISTED_ARMS - 1 :]
    others = (f"{len(rest)} other arms", sum(share for _, share in rest))
    return [*shares[: _LISTED_ARMS - 1], others]


def summary(
    decision: Json, validation: Json | None, candidate: Json | None, figures: Json | None
) -> list[str]:
    lines = []
    if validation and candidate and figures:
        gain, waived = candidate["gain_over_control"], validation["waived"]
        answer, evidence = personalising(candidate)
        lines = [
            f"Validated {validation['rows']:,} rows in {len(validation['arms'])} arms."
            + (f" Waived: {', '.join(waived)}." if waived else ""),
            "Who gets what: "
            + ", ".join(f"{arm} {percent(share)}" for arm, share in assigned(candidate))
            + ".",
            f"Gain over control, as {gain_unit(figures)} per 1,000 people: "
            f"{amount(1000 * gain['value'])} (95% interval {interval(gain, 1000)}).",
            f"Personalising is {answer.lower()} to pay. {evidence}",
        ]
        if left_out := {why: rows for why, rows in validation["left_out"].items() if rows}:
            counts = (f"{why.replace('_', ' ')} {rows:,}" for why, rows in left_out.items())
            lines.insert(1, f"Rows left out: {', '.join(counts)}.")
    return [*lines, headline(decision), decision["reason"], "Report: reports/report.html"]
