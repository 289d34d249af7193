"""Self-contained HTML pages."""

from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from liftgate.errors import without_values
from liftgate.report import charts, wording
from liftgate.report.wording import Json
from liftgate.storage import write_text

_MOST_CHARTED_ARMS = 6


def write_report(
    path: Path,
    decision: Json,
    validation: Json | None,
    candidate: Json | None,
    figures: Json | None,
) -> None:
    shown: dict[str, Any] = {}
    if candidate and figures:
        shares = candidate["metrics"]["assigned"]
        arms = sorted(figures["curves"], key=lambda arm: -shares[arm])[:_MOST_CHARTED_ARMS]
        shown = {
            "arm_charts": {arm: charts.arm_charts(figures, arm) for arm in arms},
            "spend_charts": charts.spend_charts(figures),
            "driver_charts": charts.driver_charts(figures),
        }
    _render(
        path,
        "report.html",
        has_charts=bool(shown),
        decision=decision | {"reason": without_values(decision["reason"])},
        validation=validation,
        candidate=candidate,
        figures=figures,
        **shown,
    )


def write_comparison(path: Path, rows: Sequence[Json], folds: int) -> None:
    drawn = charts.learning_charts(rows)
    _render(path, "comparison.html", has_charts=True, rows=rows, folds=folds, charts=drawn)


def _render(path: Path, template: str, *, has_charts: bool, **content: Any) -> None:
    environment = Environment(
        loader=PackageLoader("liftgate.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        amount=wording.amount, interval=wording.interval, percent=wording.percent
    )
    environment.globals["wording"] = wording
    library = ""
    if has_charts:
        library = (files("plotly") / "package_data" / "plotly.min.js").read_text(encoding="utf-8")
    write_text(path, environment.get_template(template).render(plotly=library, **content))
