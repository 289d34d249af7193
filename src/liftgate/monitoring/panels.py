"""One run as an Evidently snapshot, and the panels that plot snapshots over time."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any
from uuid import NAMESPACE_OID, uuid5

from evidently.core.metric_types import MetricConfig, SingleValue
from evidently.core.serialization import ReportModel, SnapshotModel
from evidently.legacy.renderers.html_widgets import table_data
from evidently.sdk.models import DashboardModel, DashboardPanelPlot, DashboardTabModel, PanelMetric

from liftgate.monitoring.health import Health

# More lines than this cannot be told apart, so each run plots those that moved most.
_MOST_LINES = 10
# Metric, title, subtitle and plot type. `_points` names the same metrics.
_PANELS = (
    ("gain", "Realised against promised gain", "Net gain per person over control", "line"),
    ("alerts", "Alerts", "Alerts per batch; the Reports tab has their text", "bar"),
    ("score_drift", "Score drift", "Standard deviations from the reference, by arm", "line"),
    ("feature_drift", "Feature drift", "Standard deviations from the reference", "line"),
    ("arm_mix", "Arm mix", "Share of people to whom the policy gives each arm", "bar"),
    ("version", "Champion version", "The version that each batch was checked against", "bar"),
)


def dashboard() -> Any:
    panels = [
        DashboardPanelPlot(
            id=uuid5(NAMESPACE_OID, metric),
            title=title,
            subtitle=subtitle,
            size="half",
            values=[PanelMetric(metric=metric, legend="{{series}}")],
            plot_params={"plot_type": plot, "is_stacked": plot == "bar"},
        )
        for metric, title, subtitle, plot in _PANELS
    ]
    tab = DashboardTabModel(
        id=uuid5(NAMESPACE_OID, "health"), title="Health", panels=[panel.id for panel in panels]
    )
    return DashboardModel(tabs=[tab], panels=panels)


def snapshot(health: Health, timestamp: datetime) -> Any:
    results = {}
    for number, (metric, series, value) in enumerate(_points(health)):
        result = SingleValue(display_name=metric, value=value)
        params = {"type": PanelMetric(metric=metric).metric, "series": _as_text(series)}
        result.set_metric_location(MetricConfig(metric_id=str(number), params=params))
        results[str(number)] = result
    findings = {alert.message: alert.kind for alert in health.alerts}
    findings.setdefault(health.gain_message, "realised_gain")
    return SnapshotModel(
        report=ReportModel(items=[]),
        name=_as_text(health.batch),
        timestamp=timestamp,
        metadata={"batch": _as_text(health.batch), "version": str(health.version)},
        tags=[health.status],
        metric_results=results,
        top_level_metrics=list(results),
        widgets=[
            _table(
                f"Status: {health.status}, on {health.rows:,} rows",
                ["Kind", "Finding"],
                [[kind, message] for message, kind in findings.items()],
            ),
            _table(
                "Every comparison",
                ["Kind", "Finding", "Size", "Corrected p-value"],
                [
                    [shift.kind, shift.description, f"{shift.size:.3f}", f"{shift.p_value:.2g}"]
                    for shift in health.shifts
                ],
            ),
        ],
        tests_widgets=[],
    )


def _points(health: Health) -> Iterator[tuple[str, str, float]]:
    """Metric, series and value."""
    yield "version", "version", health.version
    yield "alerts", "alerts", len(health.alerts)
    if health.promised_gain:
        yield "gain", "promised", health.promised_gain.value
    if realised := health.realised_gain:
        yield "gain", "realised", realised.value
        yield "gain", "95% low", realised.low
        yield "gain", "95% high", realised.high
    for kind in ("score_drift", "feature_drift"):
        shifts = [shift for shift in health.shifts if shift.kind == kind]
        for shift in sorted(shifts, key=lambda shift: -shift.size)[:_MOST_LINES]:
            yield kind, shift.name, shift.size
    for shift in health.shifts:
        if shift.kind == "arm_mix":
            yield "arm_mix", shift.name, shift.batch


def _table(title: str, header: list[str], rows: list[list[str]]) -> Any:
    cells = [[_as_text(cell) for cell in row] for row in rows]
    return table_data(title=title, column_names=header, data=cells)


def _as_text(text: str) -> str:
    """Evidently writes snapshots into a downloaded page's script as they are, so no tag may open
    in them. Its UI would show an entity such as &lt; literally, hence the look-alike sign."""
    return text.replace("<", "\N{FULLWIDTH LESS-THAN SIGN}")
