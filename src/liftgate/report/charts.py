"""The charts of the report and of a comparison."""

import textwrap
from collections.abc import Sequence

from liftgate.core.storage import Json
from liftgate.report.drawing import (
    BLUE,
    GREY,
    Chart,
    axes,
    banded,
    bars,
    line,
    style,
    text,
    upright,
    whiskered,
)
from liftgate.report.ranking import estimate_in
from liftgate.report.terms import DecisionTerms
from liftgate.report.wording import PER, capital

_PERCENT_AXIS = {"tickformat": ".0%"}
# What fits beside an axis on a phone. Longer names stand in headings and tables.
_LONGEST_TITLE = 30
_LONGEST_TICKS = 36
_MOST_TICKS = 6


def _fitting(words: str, outcome: str) -> str:
    return text(words if len(words) <= _LONGEST_TITLE else words.replace(outcome, "the outcome"))


def _per_thousand(unit: str, terms: DecisionTerms) -> str:
    return f"{capital(_fitting(unit, terms.outcome))}<br>per 1,000 people on the list"


def arm_charts(figures: Json, arm: str) -> list[Chart]:
    terms = DecisionTerms.of_figures(figures)
    return [chart(figures, arm, terms) for chart in (_by_rank, _by_score, _deciles, _calibration)]


def _by_rank(figures: Json, arm: str, terms: DecisionTerms) -> Chart:
    curve, cutoff = figures["curves"][arm], figures["cutoffs"][arm]
    gains = [point["gain"] for point in curve]
    return Chart(
        "Uplift by rank",
        "The further the curve rises above the random line, the better the score finds the people "
        "this arm helps. Up to the cut-off, the policy prefers this arm to control.",
        [
            *banded("By score", [point["share"] for point in curve], gains, BLUE, PER),
            line("At random", [0, 1], [0, PER * gains[-1]["value"]], GREY, "dash"),
            upright("Cut-off", cutoff["share"], gains, PER),
        ],
        axes(
            "Share of people treated, best first",
            _per_thousand(terms.outcome_unit, terms),
            xaxis=_PERCENT_AXIS,
        ),
    )


def _by_score(figures: Json, arm: str, terms: DecisionTerms) -> Chart:
    # Of the points that share a score, the last has treated everybody with that score.
    curve = {point["score"]: point["gain"] for point in figures["curves"][arm][1:]}
    sign, gains, cutoff = terms.direction, list(curve.values()), figures["cutoffs"][arm]["score"]
    traces = banded("By score", [sign * score for score in curve], gains, BLUE, PER)
    if cutoff is not None:
        traces.append(upright("Cut-off", sign * cutoff, gains, PER))
    return Chart(
        "Uplift by score threshold",
        f"Each point is the gain, before costs, from treating everybody whose score is at "
        f"{'least' if sign > 0 else 'most'} that threshold.",
        traces,
        axes(
            f"Threshold: {'rank score' if figures['ranks_only'] else 'predicted effect'}",
            _per_thousand(terms.outcome_unit, terms),
        ),
    )


def _deciles(figures: Json, arm: str, terms: DecisionTerms) -> Chart:
    rows = [row for row in figures["deciles"][arm] if row["difference"]]
    deciles = [row["decile"] for row in rows]
    measure = f"{'Rate of' if figures['binary'] else 'Mean'} {terms.outcome}"
    return Chart(
        "Deciles",
        "The gap between the two bars is the arm's effect in that tenth of the list, and should be "
        "most favourable on the left.",
        [
            bars(name, deciles, [row[key] for row in rows], colour)
            for name, key, colour in (
                (arm, "treated_mean", "#5b93d3"),
                ("Control", "control_mean", "#c9ced6"),
            )
        ],
        axes(
            "Decile of score (1 is best)",
            _fitting(measure, terms.outcome),
            xaxis={"dtick": 1, "range": [0.4, 10.6], "tickangle": 0},
            yaxis={"tickformat": "~%"} if figures["binary"] else {},
        ),
    )


def _calibration(figures: Json, arm: str, terms: DecisionTerms) -> Chart:
    rows = [row for row in figures["deciles"][arm] if row["difference"]]
    predicted = [row["predicted"] for row in rows]
    span = [min([0, *predicted]), max([0, *predicted])]
    return Chart(
        "Calibration",
        f"Each point is a decile; where its interval crosses the dashed line, the predicted effect "
        f"on {terms.outcome} agrees with the measured one.",
        [
            line("Perfect agreement", span, span, GREY, "dash"),
            whiskered("Deciles", predicted, [row["difference"] for row in rows], BLUE),
        ],
        axes("Predicted effect per person", "Measured effect per person"),
    )


def spend_charts(figures: Json) -> list[Chart]:
    curve, terms = figures["spend_curve"], DecisionTerms.of_figures(figures)
    if not curve:
        return []
    scale, gain = PER if figures["has_costs"] else 1, _per_thousand(terms.gain_unit, terms)
    if figures["has_costs"]:
        layout = axes("Extra spend per 1,000 people", gain)
    else:
        layout = axes("Share of people treated", gain, xaxis=_PERCENT_AXIS)
    spend = [scale * point["spend"] for point in curve]
    ending, marks = "the model expects no more to pay", {}
    if limit := figures.get("spend_stops_at"):
        ending = f"your limit, policy.{limit}, allows no more"
        marks[f"Your limit: policy.{limit}"] = spend[-1]
    if figures.get("spend_limit") is not None:
        marks["Your budget" if figures["has_costs"] else "Your cap"] = (
            scale * figures["spend_limit"]
        )

    def traces(**named: tuple[str, str]) -> list[Json]:
        drawn, estimates = [], []
        for key, (name, colour) in named.items():
            estimates += [point[key] for point in curve]
            drawn += banded(name, spend, estimates[-len(curve) :], colour, PER)
        for (name, place), dash in zip(marks.items(), ("dot", "dash"), strict=False):
            drawn.append(upright(name, place, estimates, PER, dash))
        return drawn

    return [
        Chart(
            "Gain against spend",
            f"Each level of spend goes to the best people and arms. It stops where {ending}.",
            traces(gain=("Targeted", BLUE), untargeted=("Best arm at random", GREY)),
            layout,
        ),
        Chart(
            "What targeting adds",
            "Where the whole shade is above zero, targeting beats spending as much on the best "
            "single arm at random.",
            traces(gain_over_untargeted=("Targeted minus random", BLUE)),
            layout,
        ),
    ]


def wave_chart(by_wave: Sequence[Json], terms: DecisionTerms) -> Chart:
    measured = {number: w["gain"] for number, w in enumerate(by_wave, start=1) if w["gain"]}
    ticks = range(1, len(by_wave) + 1, -(-len(by_wave) // _MOST_TICKS))
    names = [by_wave[tick - 1]["wave"] for tick in ticks]
    by_name = len(names) * max(map(len, names)) <= _LONGEST_TICKS
    labels = {"ticktext": list(map(text, names))} if by_name else {}
    return Chart(
        "Gain over control in each wave",
        "The oldest wave is on the left. A gain that fades to the right may not last.",
        [
            whiskered(
                "Gain, with its 95% interval", list(measured), list(measured.values()), BLUE, PER
            )
        ],
        axes(
            "Wave" if by_name else "Wave number",
            _per_thousand(terms.gain_unit, terms),
            xaxis={"tickvals": list(ticks), "range": [0.5, len(by_wave) + 0.5], **labels},
            yaxis={"rangemode": "tozero"},
        ),
    )


def learning_charts(
    rows: Sequence[Json], methods: Sequence[str], terms: DecisionTerms
) -> list[Chart]:
    """`rows` are those of comparison.csv. Each gain's own interval is left out: the methods share
    most of it, so it would hide their leads."""
    ticks = sorted({row["train_rows"] for row in rows}, reverse=True)
    across = {"type": "log", "tickvals": ticks[:: -(-len(ticks) // 3)], "tickformat": ",d"}

    def chart(title: str, reading: str, unit: str, column: str, scale: float) -> Chart:
        traces = []
        for number, method in enumerate(methods):
            own = [row for row in rows if row["method"] == method and row[column] is not None]
            sizes, heights = [row["train_rows"] for row in own], [scale * r[column] for r in own]
            traces.append(line(method, sizes, heights, *style(number)) | {"mode": "lines+markers"})
        return Chart(title, reading, traces, axes("Training rows", unit, xaxis=across))

    rising = "Higher is better, and a curve that still rises would gain from more rows."
    relative = "The same gain, as a percentage of what control earns."
    return [
        chart("Gain", rising, _per_thousand(terms.gain_unit, terms), "gain", PER),
        chart("Lift", relative, "Lift over control (%)", "lift_percent", 1),
    ]


def lead_chart(ranked: Sequence[Json], terms: DecisionTerms) -> Chart:
    behind = [row for row in ranked if row["lead"] is not None]
    leads = [estimate_in(row, "lead") for row in behind]
    ranks = [row["rank"] for row in behind]
    return Chart(
        "The first's lead over each other method",
        "Both methods are judged on the same people. An interval wholly above zero is a real lead.",
        [whiskered("Lead, with its 95% interval", ranks, leads, BLUE, PER)],
        axes(
            "The other method's rank",
            _per_thousand(terms.gain_unit, terms),
            xaxis={"tickvals": ranks, "range": [1.5, len(ranks) + 1.5]},
            yaxis={"rangemode": "tozero"},
        ),
    )


def effect_chart(arms: Json) -> Chart:
    effects = {name: arm["effect"] for name, arm in arms.items() if arm["effect"]}
    return _named_estimates(effects, "Arm", "Difference in mean outcome", 1)


def gain_chart(metrics: Json) -> Chart:
    rivals = {"control": "gain_over_control", "best arm": "gain_over_best_arm"}
    gains = {name: metrics[key] for name, key in rivals.items()}
    return _named_estimates(gains, "Against", "Net gain per 1,000 people", PER)


def _named_estimates(estimates: Json, x: str, y: str, scale: float) -> Chart:
    names = ["<br>".join(map(text, textwrap.wrap(name, 20))) for name in estimates]
    points = whiskered("With 95% intervals", names, list(estimates.values()), BLUE, scale)
    layout = axes(x, y, xaxis={"type": "category"}, yaxis={"rangemode": "tozero"})
    return Chart(y, "", [points], layout)
