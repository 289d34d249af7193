"""reports/decision.json and reports/report.html, which every run rewrites, however it ends."""

from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

from liftgate.errors import StorageError
from liftgate.project import Project
from liftgate.registry import Registry
from liftgate.registry.history import now
from liftgate.report.page import write_report
from liftgate.report.wording import summary
from liftgate.storage import read_json, write_json


@dataclass(frozen=True)
class Decision:
    # promoted, rejected, unchanged, unresolved, experiment, failed or unfinished.
    status: str
    reason: str
    champion: int | None
    candidate: int | None = None
    look: dict[str, Any] | None = None
    failed_stage: str | None = None
    # Whether running again, with nothing changed, might succeed.
    retry: bool = False


def announce(
    project: Project,
    decision: Decision,
    candidate: dict[str, Any] | None = None,
    figures: dict[str, Any] | None = None,
) -> str:
    """Write the decision and its page, and return the lines that sum up the run."""
    content = {"promoted": decision.status == "promoted", **asdict(decision), "time": now()}
    validation = None
    if decision.status != "unfinished":
        with suppress(StorageError):
            validation = read_json(project.reports / "validation.json")
    content["summary"] = summary(content, validation, candidate, figures)
    write_json(project.reports / "decision.json", content)
    write_report(project.reports / "report.html", content, validation, candidate, figures)
    return "\n".join(content["summary"])


def read_decision(project: Project) -> dict[str, Any] | None:
    path = project.reports / "decision.json"
    return read_json(path) if path.exists() else None


def announce_start(project: Project) -> None:
    # Removed first, since on a full disk nothing can be written in their place.
    for name in ("decision.json", "report.html"):
        (project.reports / name).unlink(missing_ok=True)
    reason = "A run started and has not reached its decision. If it was stopped, run it again."
    announce(project, Decision("unfinished", reason, _champion(project), retry=True))


def announce_failure(project: Project, stage: str, message: str, *, retry: bool) -> None:
    decision = Decision("failed", message, _champion(project), failed_stage=stage, retry=retry)
    announce(project, decision)


def _champion(project: Project) -> int | None:
    with suppress(StorageError):
        return Registry(project.registry).history().champion
    return None
