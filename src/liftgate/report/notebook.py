"""Results as they show themselves in a notebook: HTML without scripts, and Plotly figures."""

import textwrap
from typing import TYPE_CHECKING

from liftgate.core.errors import NotEstimableError, SettingsError, suggest
from liftgate.core.storage import Json
from liftgate.report import charts
from liftgate.report.drawing import Chart, text
from liftgate.report.page import render
from liftgate.report.run import Run
from liftgate.report.terms import DecisionTerms

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

_ROW_HEIGHT = 360


def result_html(run: Run) -> str:
    return render("fragments/result.html", run=run)


def evaluation_html(metrics: Json, terms: DecisionTerms | None = None) -> str:
    unit = terms.gain_unit if terms else "net value"
    return render("fragments/evaluation.html", metrics=metrics, unit=unit)


def validation_html(validation: Json) -> str:
    return render("fragments/validation.html", validation=validation)


def policy_html(policy: Json) -> str:
    """`policy` has its `method`, `arms`, `outcome`, `features`, `personalised`, `best_arm`,
    `rules` and, as `terms`, its `policy:` section."""
    terms = DecisionTerms(policy["outcome"], policy["terms"])
    return render("fragments/policy.html", policy=policy, terms=terms)


def plot(figures: Json, arm: str | None = None) -> "Figure":
    """The gain against spend and each arm's uplift curve; or all four charts of one `arm`."""
    arms = list(figures["curves"])
    if arm is None:
        drawn = [(chart.title, chart) for chart in charts.spend_charts(figures)]
        drawn += [(f"Uplift by rank: {a}", charts.arm_charts(figures, a)[0]) for a in arms]
    elif str(arm) in arms:
        drawn = [(chart.title, chart) for chart in charts.arm_charts(figures, str(arm))]
    else:
        raise SettingsError(f"There is no curve for the arm {arm!r}. {suggest(str(arm), arms)}")
    if not drawn:
        raise NotEstimableError("There is nothing to plot: no arm's uplift could be estimated.")
    return _figure(drawn)


def plot_arms(validation: Json) -> "Figure":
    """Each arm's difference from control."""
    return _figure([("Difference from control", charts.effect_chart(validation["arms"]))])


def plot_gains(metrics: Json) -> "Figure":
    """The gains of a rule, which has no scores to draw curves from."""
    return _figure([("Gain", charts.gain_chart(metrics))])


def _figure(drawn: list[tuple[str, Chart]]) -> "Figure":
    from plotly.subplots import make_subplots

    columns = min(len(drawn), 2)
    rows = -(-len(drawn) // columns)
    titles = ["<br>".join(map(text, textwrap.wrap(title, 45))) for title, _ in drawn]
    figure = make_subplots(
        rows, columns, subplot_titles=titles, horizontal_spacing=0.14, vertical_spacing=0.36 / rows
    )
    named = set()
    for number, (_, chart) in enumerate(drawn):
        place = {"row": number // columns + 1, "col": number % columns + 1}
        for trace in chart.traces:
            name = trace.get("name")
            shown = {"legendgroup": name, "showlegend": name is not None and name not in named}
            figure.add_trace({"type": "scatter"} | trace | shown, **place)
            named.add(name)
        figure.update_xaxes(chart.layout["xaxis"], **place)
        figure.update_yaxes(chart.layout["yaxis"], **place)
    figure.update_annotations(font_size=14)
    legend = {"orientation": "h", "y": -0.25 / rows, "traceorder": "normal"}
    height = _ROW_HEIGHT * rows + 80
    return figure.update_layout(template="plotly_white", height=height, legend=legend, margin_t=60)
