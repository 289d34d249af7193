"""reports/decision.json and reports/report.html, which every run rewrites, however it ends."""

from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

from liftgate.core.errors import LiftgateError, StorageError
from liftgate.core.storage import locked, read_json, write_json
from liftgate.project.folder import Project
from liftgate.project.registry import open_registry
from liftgate.registry.history import now
from liftgate.report.page import write_report
from liftgate.report.run import Run


@dataclass(frozen=True)
class RunDecision:
    # promoted, rejected, unchanged, unresolved, experiment, failed or unfinished; after a change
    # by hand, "promoted by hand" or "rolled back".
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
    decision: RunDecision,
    candidate: dict[str, Any] | None = None,
    figures: dict[str, Any] | None = None,
) -> str:
    """Write the decision and its page, and return the lines that sum up the run."""
    content = {"promoted": decision.status == "promoted", **asdict(decision), "time": now()}
    validation = None
    if candidate or decision.status == "failed":
        with suppress(StorageError):
            validation = read_json(project.reports / "validation.json")
    run = Run(content, validation, candidate, figures, _record(project, decision.champion))
    content |= {"next_step": asdict(run.next_step), "summary": run.summary()}
    write_json(project.reports / "decision.json", content)
    write_report(project.reports / "report.html", run)
    return "\n".join(content["summary"])


def refresh(project: Project) -> None:
    """After a promotion or rollback by hand, make both files describe the version in use."""
    with locked(project.local / "stage.lock", "a stage of a run"):
        registry = open_registry(project)
        history = registry.history()
        event, champion = history.events[-1], history.champion
        if event.verdict is not None:
            # A run has decided since, and has written its own page.
            return
        reason = f"This was decided by hand, without the gate. The reason given: {event.reason}"
        record, figures = _record(project, champion), None
        with suppress(StorageError):
            # The last run's figures still apply if it is that run's version which is in use.
            if record and record["metrics"] == read_json(project.reports / "metrics.json"):
                figures = read_json(project.candidate / "figures.json")
        if figures and "terms" in figures:
            announce(
                project, RunDecision(event.action, reason, champion, champion), record, figures
            )
        else:
            announce(project, RunDecision(event.action, reason, champion))


def read_decision(project: Project) -> dict[str, Any] | None:
    path = project.reports / "decision.json"
    return read_json(path) if path.exists() else None


def announce_start(project: Project) -> None:
    # Removed first, since on a full disk nothing can be written in their place.
    for name in ("decision.json", "report.html"):
        (project.reports / name).unlink(missing_ok=True)
    reason = "A run started and has not reached its decision."
    announce(project, RunDecision("unfinished", reason, _champion(project), retry=True))


def announce_failure(project: Project, stage: str, message: str, *, retry: bool) -> None:
    decision = RunDecision("failed", message, _champion(project), failed_stage=stage, retry=retry)
    announce(project, decision)


def _champion(project: Project) -> int | None:
    # A registry that cannot be reached may be the very failure that is being reported.
    with suppress(LiftgateError, OSError):
        return open_registry(project).history().champion
    return None


def _record(project: Project, number: int | None) -> dict[str, Any] | None:
    if number is not None:
        with suppress(LiftgateError, OSError):
            return open_registry(project).version(number).record
    return None
