"""Self-contained HTML pages."""

from collections.abc import Sequence
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from liftgate.core.storage import Json, write_text
from liftgate.report import charts, ranking, tables, wording
from liftgate.report.run import Run
from liftgate.report.terms import DecisionTerms


def write_report(path: str | Path, run: Run) -> None:
    plotly = library("plotly") if run.judged else ""
    write_text(Path(path), render("report.html", run=run, plotly=plotly))


def write_comparison(path: Path, rows: Sequence[Json], terms: DecisionTerms, **facts: Any) -> None:
    """`rows` are those of comparison.csv. `facts` are its `time`, `folds` and `holdout`."""
    content = {"rows": rows, "terms": terms, "plotly": library("plotly"), **facts}
    write_text(path, render("comparison.html", **content))


def render(template: str, **content: Any) -> str:
    return _templates().get_template(template).render(**content)


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("liftgate.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = "amount", "capital", "interval", "left_out", "moment", "percent", "split_commands"
    for name in filters:
        environment.filters[name] = getattr(wording, name)
    environment.filters["thousands"] = "{:,.0f}".format
    environment.tests["instance"] = isinstance
    environment.globals.update(charts=charts, ranking=ranking, tables=tables, PER=wording.PER)
    return environment


@cache
def library(package: str) -> str:
    """The script that a package ships, found without importing it."""
    script = {"plotly": "package_data/plotly.min.js", "evidently": "nbextension/static/index.js"}
    return Path(str(distribution(package).locate_file(package)), script[package]).read_text("utf-8")
