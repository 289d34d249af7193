"""Read the snapshot into cells, and pass them on only if the experiment is sound."""

import shutil

from liftgate import validation
from liftgate.cluster import connect
from liftgate.experiment.store import save_experiment
from liftgate.project import Project
from liftgate.stages.prepare import resolved_config
from liftgate.stages.reading import read_snapshot
from liftgate.stages.running import ValidationFailedError
from liftgate.stages.snapshot import Snapshot
from liftgate.storage import write_json


def validate(project: Project) -> None:
    config = resolved_config(project)
    shutil.rmtree(project.cells, ignore_errors=True)
    with connect(config.compute.dask) as workers:
        experiment = read_snapshot(
            Snapshot.open(project.snapshot), config.data, project.local / "cells", workers
        )
    result = validation.validate(experiment, config.validation.waive)
    write_json(project.reports / "validation.json", result.to_json())
    require_passed(result)
    held_out = experiment.buckets.is_holdout(experiment.cells.bucket)
    # One side at a time, so that only one copy is in memory.
    save_experiment(experiment.where(~held_out), project.cells / "train")
    save_experiment(experiment.where(held_out), project.cells / "holdout")


def require_passed(result: validation.Validation) -> None:
    if not result.passed:
        failures = "\n".join(f"- {check.name}: {check.message}" for check in result.failures)
        raise ValidationFailedError(f"Validation failed, so nothing was trained.\n{failures}")
