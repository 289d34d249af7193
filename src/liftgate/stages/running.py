"""Running one stage: one at a time, and never leaving an old report that looks current."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pkgutil import resolve_name

from liftgate.core.errors import ValidationFailedError, is_transient, public_message
from liftgate.core.storage import locked, write_json
from liftgate.project.folder import Project

STAGES = ("prepare", "snapshot", "validate", "train", "evaluate", "promote")


def run_stage(project: Project, stage: str) -> None:
    with as_stage(project, stage):
        resolve_name(f"liftgate.stages.{stage}:{stage}")(project)


@contextmanager
def as_stage(project: Project, stage: str) -> Iterator[None]:
    # A killed `dvc repro` leaves its stage running, and the next one must wait for it.
    with locked(project.local / "stage.lock", "a stage of an earlier run"):
        try:
            yield
        except Exception as error:
            _report_failure(project, stage, error)
            raise


def _report_failure(project: Project, stage: str, error: Exception) -> None:
    from liftgate.stages.decision import announce_failure

    position, message = STAGES.index(stage), public_message(error)
    if position <= STAGES.index("evaluate"):
        (project.reports / "metrics.json").unlink(missing_ok=True)
        shutil.rmtree(project.reports / "plots", ignore_errors=True)
    if position <= STAGES.index("validate") and not isinstance(error, ValidationFailedError):
        shutil.rmtree(project.reports / "expectations", ignore_errors=True)
        check = {"name": "readable", "passed": False, "message": message, "waived": False}
        content = {"passed": False, "rows": 0, "arms": {}, "checks": [check]}
        write_json(project.reports / "validation.json", content)
    announce_failure(project, stage, message, retry=is_transient(error))
