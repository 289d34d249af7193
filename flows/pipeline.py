"""Validate, train, evaluate, promote: each task runs one stage of dvc.yaml."""

import sys
from importlib import import_module
from typing import Any

from prefect import State, flow
from prefect.states import Completed

from liftgate.core.errors import LiftgateError, ShownError
from liftgate.core.storage import read_json
from liftgate.project.folder import Project
from liftgate.stages.reproduction import Reproduction, reproducing

from .artifacts import publish_evaluation, publish_summary
from .failures import kept_private, retried_task
from .notices import deliver, notify


@retried_task
def check_settings(run: Reproduction) -> list[str]:
    with kept_private():
        return run.stages()


@retried_task
def reproduce(run: Reproduction, stage: str) -> None:
    with kept_private():
        run.finish(stage)


@retried_task
def measure_earnings(project: Project) -> None:
    """Keep the figures that the dashboard shows up to date."""
    from liftgate.jobs.earnings import refresh_statement

    with kept_private():
        try:
            refresh_statement(project)
        except LiftgateError as error:
            # What the run decided still stands.
            print(f"Earnings were not measured again. {error.for_terminal()}", file=sys.stderr)


@retried_task
def push_to_remote(project: Project) -> None:
    from liftgate.project import dvc, remote

    with kept_private():
        if dvc.default_remote(project) is not None:
            # An input that is gone for good must not fail every later run.
            remote.push(project, allow_missing=True)


@flow(name="liftgate-retrain")
def retrain(project: str = ".", push: bool = False) -> State[Any]:
    """Run the pipeline in a project folder. Stages whose inputs are unchanged cost nothing."""
    folder = Project.at(project)
    try:
        with kept_private(), reproducing(folder) as run:
            # The last task needs it, and there is time while the stages work.
            import_module("liftgate.jobs.earnings")
            for stage in check_settings(run):
                reproduce.with_options(name=stage)(run, stage)
                if stage == "promote":
                    _publish(folder)
            decision = read_json(folder.reports / "decision.json")
            measure_earnings(folder)
            if push:
                push_to_remote(folder)
    except ShownError as error:
        notify(folder, "failed", str(error))
        raise
    # A losing challenger is a normal result, so it is a kind of Completed.
    return Completed(
        name=decision["status"].capitalize(), message=decision["reason"], data=decision
    )


def _publish(project: Project) -> None:
    decision = read_json(project.reports / "decision.json")
    status, reason = decision["status"], decision["reason"]
    if status == "withdrawn":
        notify(project, status, reason, version=decision["look"]["version"])
    elif status in ("promoted", "unresolved", "awaiting approval"):
        notify(project, status.replace(" ", "_"), reason, version=decision["candidate"])
    else:
        deliver(project)
    publish_summary(decision)
    publish_evaluation(project)
