"""`liftgate compare` on a project: the table and its chart."""

from functools import partial
from typing import Any

import pyarrow as pa

from liftgate import validation
from liftgate.core.cluster import connect
from liftgate.evaluation import comparison
from liftgate.experiment import read_experiment
from liftgate.learners.methods import METHODS
from liftgate.project.config import load_config
from liftgate.project.folder import Project
from liftgate.project.inputs import todays_log
from liftgate.registry.history import now
from liftgate.report.page import write_comparison
from liftgate.report.terms import DecisionTerms
from liftgate.sources import write_table


def withdraw_comparison(project: Project) -> None:
    """So that a comparison which fails leaves no old one that looks current."""
    for name in ("comparison.csv", "comparison.html"):
        (project.reports / name).unlink(missing_ok=True)


def compare(project: Project) -> list[dict[str, Any]]:
    withdraw_comparison(project)
    config = load_config(project.params)
    contenders = config.compare.contenders(config.train)
    data = config.data
    with todays_log(project, config) as source, connect(config.compute.dask) as workers:
        read = partial(
            read_experiment, source, data, extra_columns=config.extra_columns, workers=workers
        )
        experiment = read(cache=project.local / "cells")
        validation.validate(experiment, config.validation.waive).require_passed()
        buckets = config.compare.buckets(data, experiment.rows)
        del experiment
        training = read(buckets=buckets)
        if data.holdout is not None:
            training, _ = training.split()
        points = comparison.compare(training, contenders, config.policy, workers)
    rows = [
        {
            "method": point.label,
            "family": METHODS[point.method].family,
            "train_rows": point.train_rows,
            "gain": point.gain and point.gain.value,
            "low": point.gain and point.gain.low,
            "high": point.gain and point.gain.high,
            "lift_percent": point.lift_percent and point.lift_percent.value,
            "lift_low": point.lift_percent and point.lift_percent.low,
            "lift_high": point.lift_percent and point.lift_percent.high,
            "not_estimable": point.not_estimable,
            "own": contenders[point.label] == config.train,
            "rank": point.rank,
            "lead": point.lead and point.lead.value,
            "lead_low": point.lead and point.lead.low,
            "lead_high": point.lead and point.lead.high,
        }
        for point in points
    ]
    write_table(project.reports / "comparison.csv", [pa.Table.from_pylist(rows)])
    write_comparison(
        project.reports / "comparison.html",
        rows,
        DecisionTerms.of_settings(config.to_json()),
        time=now(),
        folds=config.compare.folds,
        holdout=data.holdout,
    )
    return rows
