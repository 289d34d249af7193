"""A run's results on its page in Prefect's UI."""

import html
import re
from collections.abc import Iterable
from typing import Any

from prefect.artifacts import create_markdown_artifact, create_table_artifact

from liftgate.core.storage import read_json
from liftgate.project.folder import Project


def as_text(content: str) -> str:
    """Prefect renders Markdown and raw HTML, and users' names must stay text."""
    return re.sub(r"([\\`*\[\]|])", r"\\\1", html.escape(content, quote=False))


def publish_table(key: str, description: str, rows: Iterable[dict[str, Any]]) -> None:
    table = [
        {name: as_text(cell) if isinstance(cell, str) else cell for name, cell in row.items()}
        for row in rows
    ]
    create_table_artifact(table, key=f"liftgate-{key}", description=description)


def publish_summary(decision: dict[str, Any]) -> None:
    create_markdown_artifact("\n\n".join(map(as_text, decision["summary"])), "liftgate-decision")


def publish_evaluation(project: Project) -> None:
    metrics = read_json(project.reports / "metrics.json")
    figures = read_json(project.candidate / "figures.json")
    gains = ("gain_over_control", "gain_over_control_ipw", "gain_over_best_arm")
    areas = {f"{area}: {arm}": e for area in ("auuc", "autoc") for arm, e in metrics[area].items()}
    publish_table(
        "metrics",
        "Per person, on rows that the policy was not trained on, with 95% intervals",
        ({"metric": name, **e} for name, e in ({g: metrics[g] for g in gains} | areas).items()),
    )
    publish_table(
        "uplift-curve",
        "Gain per person from treating the top share, by rank and by score threshold",
        (
            {
                "arm": arm,
                "share": point["share"],
                "score": point["score"],
                **point["gain"],
                "random": point["share"] * curve[-1]["gain"]["value"],
                "cutoff_share": figures["cutoffs"][arm]["share"],
            }
            for arm, curve in figures["curves"].items()
            for point in curve
        ),
    )
    shown = ("decile", "treated_rows", "control_rows", "predicted", "not_estimable")
    publish_table(
        "deciles",
        "Difference from control in each tenth of the list",
        (
            {"arm": arm, **{name: row[name] for name in shown}, **(row["difference"] or {})}
            for arm, table in figures["deciles"].items()
            for row in table
        ),
    )
