"""Running one stage: one at a time, and never leaving an old report that looks current."""

import os
import shutil
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pkgutil import resolve_name

from liftgate.core.errors import TransientError, ValidationFailedError, is_transient, public_message
from liftgate.core.storage import locked, read_json, write_json
from liftgate.project.folder import Project
from liftgate.project.upgrade import RETIRED

STAGES = ("prepare", "snapshot", "validate", "train", "evaluate", "promote")
# Under `liftgate run`, this variable names the socket of the process that does the work.
HOST = "LIFTGATE_STAGE_HOST"


def run_stage(project: Project, stage: str) -> None:
    with as_stage(project, stage):
        resolve_name(f"liftgate.stages.{stage}:{stage}")(project)
        if stage == "validate" and "upgrading" in read_json(project.settings)["code"]:
            # DVC read the old dvc.yaml before `prepare` replaced it, and still looks for these.
            for name in RETIRED:
                (project.root / name).mkdir(exist_ok=True)
        if stage == "promote":
            _safeguard(project)


def run_by_host() -> bool | None:
    """Whether the host ran the stage that DVC is on without fault. None if there is no host."""
    if HOST not in os.environ:
        return None
    with socket.socket(socket.AF_UNIX) as host:
        host.connect(os.environ[HOST])
        return host.recv(1) == b"0"


def _safeguard(project: Project) -> None:
    """Tell git of the decision, and keep the version's input from `dvc gc`."""
    from liftgate.project.archive import Archive
    from liftgate.project.registry import is_experiment, open_registry, remember

    if is_experiment():
        return
    try:
        remember(project)
        if (project.root / "dvc.lock").exists():
            Archive(project).keep(open_registry(project).versions())
    except (OSError, TransientError) as error:
        # The decision stands, so the run must not report a failure.
        print(f"{public_message(error)} The next run safeguards this decision.", file=sys.stderr)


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
