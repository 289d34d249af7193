"""Validate, train, evaluate, promote: each task reproduces one stage of dvc.yaml."""

import sys
from typing import Any

from prefect import State, flow, task
from prefect.cache_policies import NO_CACHE
from prefect.states import Completed

from liftgate.config import load_config
from liftgate.errors import LiftgateError, TransientError
from liftgate.project import Project
from liftgate.stages import remote
from liftgate.stages.decision import announce_failure, announce_start, read_decision
from liftgate.stages.dvc import clear_torn_records, run_dvc
from liftgate.stages.running import STAGES, as_stage
from liftgate.storage import locked

from .artifacts import publish_evaluation, publish_summary
from .notices import notify


def _is_transient(task: Any, run: Any, state: State[Any]) -> bool:
    return isinstance(state.data, TransientError)


_retried = task(
    cache_policy=NO_CACHE, retries=2, retry_delay_seconds=[2, 10], retry_condition_fn=_is_transient
)


@_retried
def check_settings(project: Project) -> None:
    """DVC stops at a params.yaml that it cannot parse, before any stage could report that."""
    try:
        with as_stage(project, "prepare"):
            announce_start(project)
            load_config(project.params)
    except LiftgateError as error:
        print(f"Error: {error}", file=sys.stderr)
        raise


@_retried
def reproduce(project: Project, stage: str, lock: int) -> None:
    print(f"[{STAGES.index(stage) + 1}/{len(STAGES)}] {stage}", file=sys.stderr)
    clear_torn_records(project)
    if run_dvc(project, "repro", "--single-item", stage, lock=lock):
        return
    decision = read_decision(project)
    if decision is None or decision["status"] != "failed":
        reason = f"DVC could not finish the stage {stage}; its message is in the run's output."
        announce_failure(project, stage, reason, retry=True)
        raise TransientError(reason)
    raise (TransientError if decision["retry"] else LiftgateError)(decision["reason"])


@_retried
def push_to_remote(project: Project, lock: int) -> None:
    if remote.has_remote(project):
        remote.push(project, lock)


@flow(name="liftgate-retrain")
def retrain(project: str = ".", push: bool = False) -> State[Any]:
    """Run the pipeline in a project folder. Stages whose inputs are unchanged cost nothing."""
    folder = Project.at(project)
    with locked(folder.local / "run.lock", "another run") as lock:
        try:
            check_settings(folder)
            for stage in STAGES:
                reproduce.with_options(name=stage)(folder, stage, lock)
            decision = read_decision(folder) or {}
            publish_summary(decision)
            publish_evaluation(folder)
            if decision["status"] in ("promoted", "unresolved"):
                notify(
                    folder, decision["status"], decision["reason"], version=decision["candidate"]
                )
            if push:
                push_to_remote(folder, lock)
        except (LiftgateError, OSError) as error:
            notify(folder, "failed", str(error))
            raise
    # A losing challenger is a normal result, so it is a kind of Completed.
    return Completed(
        name=decision["status"].capitalize(), message=decision["reason"], data=decision
    )
