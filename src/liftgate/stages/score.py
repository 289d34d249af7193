"""Scoring in a project: a registered version applied to a file."""

from pathlib import Path

from liftgate.cluster import connect
from liftgate.config import load_config
from liftgate.project import Project
from liftgate.registry import Registry
from liftgate.report.wording import amount
from liftgate.scoring import score_file


def score(
    project: Project,
    source: Path,
    target: Path,
    number: int | None = None,
    explore: float = 0.0,
    seed: int | None = None,
) -> str:
    """Write the scored file, and return the lines that sum it up."""
    config, version = load_config(project.params), Registry(project.registry).version(number)
    with connect(config.compute.dask) as workers:
        summary = score_file(
            version.load_policy(),
            source,
            target,
            version=version.number,
            options=config.data,
            explore=explore,
            seed=seed,
            workers=workers,
        )
    lines = [f"Scored {summary.rows:,} rows with version {version.number} into {target}."]
    for label, counts in (
        ("Assigned", summary.people),
        ("Missing values", summary.missing),
        ("Categories unseen in training", summary.unseen),
    ):
        if listed := ", ".join(f"{name} {rows:,}" for name, rows in counts.items() if rows):
            lines.append(f"{label}: {listed}.")
    if summary.spend:
        lines.append(f"Cost: {amount(summary.spend, signed=False)}.")
    return "\n".join(lines)
