"""Compare methods by nested cross-validation."""

from typing import Any

from prefect import flow

from liftgate.jobs.compare import compare
from liftgate.project.folder import Project

from .artifacts import publish_table
from .failures import kept_private


@flow(name="liftgate-compare")
def compare_methods(project: str = ".") -> list[dict[str, Any]]:
    with kept_private():
        rows = compare(Project.at(project))
        publish_table("comparison", "Net gain per person over control, with 95% intervals", rows)
    return rows
