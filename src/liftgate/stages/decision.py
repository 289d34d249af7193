"""reports/decision.json and reports/report.html, which every run rewrites, however it ends.

The figures of each version's report are also kept beside the registry.
"""

from contextlib import suppress
from dataclasses import asdict, dataclass

from liftgate.core.errors import LiftgateError, StorageError, TransientError
from liftgate.core.storage import Json, locked, read_json, seal, unseal, write_json
from liftgate.project.folder import Project
from liftgate.project.registry import open_records, open_registry
from liftgate.registry.history import History, now
from liftgate.report.page import write_report
from liftgate.report.run import Run

# Of the figures that are kept for each version's report.
_FORMAT = 1


@dataclass(frozen=True)
class RunDecision:
    # An action of the registry's history, or unchanged, experiment, failed or unfinished.
    status: str
    reason: str
    champion: int | None
    candidate: int | None = None
    look: Json | None = None
    failed_stage: str | None = None
    # Whether running again, with nothing changed, might succeed.
    retry: bool = False
    # Whether the run withdrew a version and also promoted its candidate.
    has_successor: bool = False


def announce(
    project: Project,
    decision: RunDecision,
    candidate: Json | None = None,
    figures: Json | None = None,
) -> str:
    """Write the decision and its page, and return the lines that sum up the run."""
    validation = None
    if candidate or decision.status == "failed":
        with suppress(StorageError):
            validation = read_json(project.reports / "validation.json")
    run = _write(project, decision, candidate, {"validation": validation, "figures": figures})
    if decision.candidate and candidate:
        kept = {"decision": run.decision, "validation": validation, "figures": figures}
        # The decision stands even if its report cannot be kept, and the next run tries again.
        with suppress(TransientError, OSError):
            open_records(project, "reports").create(
                f"{decision.candidate}.json", seal(_FORMAT, kept)
            )
    return "\n".join(run.summary())


def refresh(project: Project) -> None:
    """After a change outside a run, make both files describe what is now in use."""
    with locked(project.local / "stage.lock", "a stage of a run"):
        history = open_registry(project).history()
        event, champion = history.events[-1], history.champion
        if event.verdict is not None:
            # A run has decided since, and has written its own page.
            return
        reason = f"This was decided by hand, without the gate. The reason given: {event.reason}"
        kept = _kept(project, event.version)
        decision = RunDecision(event.action, reason, champion, event.version)
        _write(project, decision, _record(project, event.version) if kept else None, kept)


def report_of(project: Project, number: int) -> Run | None:
    """The report of the run that made a version. Earlier releases kept none."""
    if not (kept := _kept(project, number)):
        return None
    record = open_registry(project).version(number).record
    return _run(project, kept["decision"], record, kept)


def _kept(project: Project, number: int | None) -> Json:
    store, name = open_records(project, "reports"), f"{number}.json"
    stored = store.read(name)
    return {} if stored is None else unseal(stored, f"{store}/{name}", _FORMAT)


def _write(project: Project, decision: RunDecision, candidate: Json | None, found: Json) -> Run:
    content = asdict(decision) | {"time": now()}
    content = {"promoted": content.pop("has_successor") or decision.status == "promoted"} | content
    rollout = _history(project).rollout
    content["rollout"] = asdict(rollout) if rollout else None
    run = _run(project, content, candidate, found)
    words = {"next_step": asdict(run.next_step), "summary": run.summary()}
    write_json(project.reports / "decision.json", content | words)
    write_report(project.reports / "report.html", run)
    return run


def _run(project: Project, decision: Json, candidate: Json | None, found: Json) -> Run:
    """`found` holds the run's `validation` and `figures`, where it came so far."""
    before = None
    if decision["candidate"] and decision["status"] not in ("unchanged", "rolled back"):
        comparison = (decision["look"] or {}).get("comparison")
        before = comparison["champion_version"] if comparison else decision["candidate"] - 1
    champion, previous = _record(project, decision["champion"]), _record(project, before or None)
    return Run(
        decision, found.get("validation"), candidate, found.get("figures"), champion, previous
    )


def read_decision(project: Project) -> Json | None:
    path = project.reports / "decision.json"
    return read_json(path) if path.exists() else None


def forget_decision(project: Project) -> None:
    for name in ("decision.json", "report.html"):
        (project.reports / name).unlink(missing_ok=True)


def announce_start(project: Project) -> None:
    # Removed first, since on a full disk nothing can be written in their place.
    forget_decision(project)
    reason = "A run started and has not reached its decision."
    announce(project, RunDecision("unfinished", reason, _history(project).champion, retry=True))


def announce_failure(project: Project, stage: str, message: str, *, retry: bool) -> None:
    champion = _history(project).champion
    announce(project, RunDecision("failed", message, champion, failed_stage=stage, retry=retry))


def _history(project: Project) -> History:
    # A registry that cannot be reached may be the very failure that is being reported.
    with suppress(LiftgateError, OSError):
        return open_registry(project).history()
    return History()


def _record(project: Project, number: int | None) -> Json | None:
    if number is not None:
        with suppress(LiftgateError, OSError):
            return open_registry(project).version(number).record
    return None
