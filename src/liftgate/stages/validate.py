"""Read the snapshot into cells, and pass them on only if the experiment is sound."""

import shutil

from liftgate import validation
from liftgate.core.cluster import connect
from liftgate.core.storage import write_json
from liftgate.experiment.store import save_experiment
from liftgate.project.folder import Project
from liftgate.project.registry import open_registry
from liftgate.project.seen import read_after_earlier_runs
from liftgate.project.snapshot import Snapshot
from liftgate.sources import open_table
from liftgate.stages.prepare import resolved_config


def validate(project: Project) -> None:
    config, snapshot = resolved_config(project), Snapshot.open(project.snapshot)
    data, suite = config.data, config.validation.suite
    shutil.rmtree(project.cells, ignore_errors=True)
    with connect(config.compute.dask) as workers:
        experiment, reading = read_after_earlier_runs(
            project,
            open_registry(project),
            snapshot,
            config,
            cache=project.local / "cells",
            workers=workers,
            overflow=project.cells / "rest",
        )
    columns = (*data.features, *data.roles.values())
    result = validation.validate(
        experiment,
        config.validation.waive,
        suite=project.root / suite if suite else None,
        table=open_table(snapshot.path, data, columns),
    )
    write_json(project.reports / "validation.json", result.to_json())
    result.save_expectations(project.reports / "expectations")
    result.require_passed()
    save_experiment(experiment, project.cells / "log")
    reading.save(project.cells)
