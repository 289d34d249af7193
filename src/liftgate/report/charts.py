"""The charts of the report and of a comparison."""

from collections.abc import Sequence
from itertools import cycle

from liftgate.report.drawing import (
    BLUE,
    GREY,
    PALETTE,
    Chart,
    axes,
    banded,
    line,
    text,
    upright,
    whiskered,
)
from liftgate.report.wording import Json, gain_unit, outcome_unit

_PER = 1000
_PERCENT_AXIS = {"tickformat": ".0%"}
_MOST_DRIVERS = 12


def arm_charts(figures: Json, arm: str) -> list[Chart]:
    drawn = (_by_rank, _by_score, _decile_bars, _calibration)
    return [chart(figures, arm) for chart in drawn]


def _per_thousand(unit: str) -> str:
    return f"{text(unit[0].upper() + unit[1:])}<br>per 1,000 people on the list"


def _by_rank(figures: Json, arm: str) -> Chart:
    curve, cutoff = figures["curves"][arm], figures["cutoffs"][arm]
    gains = [point["gain"] for point in curve]
    return Chart(
        "Uplift by rank",
        "The further the curve rises above the random line, the better the score finds the people "
        "this arm helps; the shade is the 95% interval, and the cut-off was set in training.",
        [
            *banded("By score", [point["share"] for point in curve], gains, BLUE, _PER),
            line("At random", [0, 1], [0, _PER * gains[-1]["value"]], GREY, "dash"),
            upright("Cut-off", cutoff["share"], gains, _PER),
        ],
        axes(
            "Share of people treated, best first",
            _per_thousand(outcome_unit(figures)),
            xaxis=_PERCENT_AXIS,
        ),
    )


def _by_score(figures: Json, arm: str) -> Chart:
    # Of the points that share a score, the last has treated everybody with that score.
    curve = {point["score"]: point["gain"] for point in figures["curves"][arm][1:]}
    sign = 1 if figures["economics"]["outcome_value"] > 0 else -1
    gains, cutoff = list(curve.values()), figures["cutoffs"][arm]["score"]
    traces = banded("By score", [sign * score for score in curve], gains, BLUE, _PER)
    if cutoff is not None:
        traces.append(upright("Cut-off", sign * cutoff, gains, _PER))
    score = "rank score" if figures["ranks_only"] else f"effect on {text(figures['outcome'])}"
    return Chart(
        "Uplift by score threshold",
        f"Each point is the gain, before costs, from treating everybody whose score is at "
        f"{'least' if sign > 0 else 'most'} that threshold.",
        traces,
        axes(f"Threshold: predicted {score}", _per_thousand(outcome_unit(figures))),
    )


def _decile_bars(figures: Json, arm: str) -> Chart:
    rows = [row for row in figures["deciles"][arm] if row["difference"]]
    deciles = [row["decile"] for row in rows]
    outcome = text(figures["outcome"])
    return Chart(
        "Deciles",
        "The gap between the two bars is the arm's effect in that tenth of the list, and should be "
        "most favourable on the left.",
        [
            whiskered(name, deciles, [row[key] for row in rows], colour) | {"type": "bar"}
            for name, key, colour in (
                (arm, "treated_mean", "#5b93d3"),
                ("Control", "control_mean", "#b6bcc6"),
            )
        ],
        axes(
            "Decile of score (1 is best)",
            f"Rate of {outcome}" if figures["binary"] else f"Mean {outcome} per person",
            xaxis={"dtick": 1, "range": [0.4, 10.6]},
            yaxis={"tickformat": "~%"} if figures["binary"] else {},
        ),
    )


def _calibration(figures: Json, arm: str) -> Chart:
    rows = [row for row in figures["deciles"][arm] if row["difference"]]
    predicted = [row["predicted"] for row in rows]
    span = [min([0, *predicted]), max([0, *predicted])]
    unit = f"effect on {text(figures['outcome'])} per person"
    return Chart(
        "Calibration",
        "Each point is a decile; where its interval crosses the dashed line, the predicted effect "
        "agrees with the holdout.",
        [
            line("Perfect agreement", span, span, GREY, "dash"),
            whiskered("Deciles", predicted, [row["difference"] for row in rows], BLUE),
        ],
        axes(f"Predicted {unit}", f"Observed {unit}"),
    )


def spend_charts(figures: Json) -> list[Chart]:
    curve, economics = figures["spend_curve"], figures["economics"]
    if not curve:
        return []
    if figures["has_costs"]:
        spend = [_PER * point["spend"] for point in curve]
        limit = economics["budget"] and _PER * (economics["budget"] - economics["costs"][0])
        layout = axes(
            "Spend per 1,000 people, on top of control", _per_thousand(gain_unit(figures))
        )
    else:
        spend, limit = [point["spend"] for point in curve], economics["max_share"]
        layout = axes(
            "Share of people treated", _per_thousand(gain_unit(figures)), xaxis=_PERCENT_AXIS
        )

    def traces(**named: tuple[str, str]) -> list[Json]:
        drawn, estimates = [], []
        for key, (name, colour) in named.items():
            estimates += [point[key] for point in curve]
            drawn += banded(name, spend, estimates[-len(curve) :], colour, _PER)
        return drawn + ([upright("Your limit", limit, estimates, _PER)] if limit else [])

    return [
        Chart(
            "Gain against spend",
            "Each level of spend goes to the best people and arms, and the curve stops where the "
            "model expects no more to pay.",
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


def driver_charts(figures: Json) -> list[Chart]:
    drivers = list(figures["drivers"].items())[:_MOST_DRIVERS]
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": [share for _, share in drivers],
        "y": list(range(len(drivers))),
        "marker": {"color": BLUE},
        "showlegend": False,
        "hoverinfo": "x",
    }
    names = [text(name if len(name) <= 24 else name[:23] + "…") for name, _ in drivers]
    chart = Chart(
        "Drivers",
        "The longer the bar, the more the predicted effects change when that feature is shuffled.",
        [bars],
        axes(
            "Share of the change in scores",
            "Feature",
            xaxis=_PERCENT_AXIS,
            yaxis={
                "tickvals": bars["y"],
                "ticktext": names,
                "autorange": "reversed",
                "zeroline": False,
                "ticklen": 6,
                "ticks": "outside",
            },
        ),
    )
    return [chart] if drivers else []


def learning_charts(rows: Sequence[Json]) -> list[Chart]:
    """`rows` are those of comparison.csv."""
    charts = []
    for title, unit, columns, scale in (
        ("Gain", "Net gain over control<br>per 1,000 people", ("gain", "low", "high"), _PER),
        ("Lift", "Lift over control (%)", ("lift_percent", "lift_low", "lift_high"), 1),
    ):
        traces = []
        methods = dict.fromkeys(row["method"] for row in rows)
        for method, colour in zip(methods, cycle(PALETTE), strict=False):
            own = [row for row in rows if row["method"] == method and row[columns[0]] is not None]
            estimates = [
                {key: row[c] for key, c in zip(("value", "low", "high"), columns, strict=True)}
                for row in own
            ]
            sizes = [row["train_rows"] for row in own]
            traces += banded(
                method, sizes, estimates, GREY if method == "best_arm" else colour, scale
            )
        reading = (
            "Higher is better, the shade is the 95% interval, and a curve that still rises would "
            "gain from more data."
        )
        charts.append(
            Chart(
                title,
                reading,
                traces,
                axes("Training rows", unit, xaxis={"type": "log", "dtick": 1}),
            )
        )
    return charts
