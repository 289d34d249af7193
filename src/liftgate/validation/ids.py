"""The checks that the settings name the people and the groups that were randomized."""

from contextlib import suppress

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from liftgate.core.arrays import Floats, Integers, sum_by
from liftgate.core.errors import DataError
from liftgate.schema.rows import Rows
from liftgate.validation.aggregates import is_table_of_counts
from liftgate.validation.criteria import Criterion, Figure, counted, smallest
from liftgate.validation.groupings import HEAD_ROWS, Head
from liftgate.validation.log import Log

_NO_IDS = "data.id is not set, so every row counts as another person"


def duplicate_ids(log: Log) -> Criterion:
    audit, if_passed = log.experiment.audit, "No id repeats"
    if removed := audit.rows_of_repeated_ids:
        if_passed = f"data.repeated_ids left out {removed:,} rows, and no id repeats now"
    return Criterion(
        if_passed if log.settings.id else _NO_IDS,
        "Set data.repeated_ids to `first` to keep each id's first row, or to `drop` to leave "
        "such ids out. If people return in later waves, name the wave in data.strata.",
        faults=[counted(audit.repeated_ids, f"ids in {log.settings.id!r} have more than one row")],
    )


def ids_in_two_arms(log: Log) -> Criterion:
    ids = log.experiment.audit.ids_in_two_arms
    return Criterion(
        "No id is in two arms" if log.settings.id else _NO_IDS,
        "Set data.repeated_ids to `drop` or `first`. If people were randomized again in later "
        "waves, name the wave in data.strata.",
        faults=[counted(ids, f"ids in {log.settings.id!r} are in more than one arm")],
    )


def clusters_in_two_arms(log: Log) -> Criterion:
    clusters = log.experiment.audit.clusters_in_two_arms
    return Criterion(
        "No cluster is in two arms" if log.settings.cluster else "data.cluster is not set",
        "data.cluster must name the unit that was randomized. If arms were drawn within these "
        "groups, name the column in data.strata instead.",
        faults=[counted(clusters, "clusters of data.cluster are in more than one arm")],
    )


def undeclared_clusters(log: Log) -> Criterion:
    figures = []
    # In a table of counts, the count itself would pass for a cluster.
    if not (log.settings.cluster or is_table_of_counts(log)):
        # Rows that the experiment left out, and columns that it does not use, may be unreadable.
        with suppress(DataError):
            figures = _likely_clusters(log)
    return Criterion(
        "data.cluster is set" if log.settings.cluster else "No column looks like clusters",
        "If whole groups were randomized, set data.cluster to that column. Counted as independent "
        "people, their members make every interval too narrow, and noise passes for a gain. If "
        "the column only combines the arm with a segment or a period, within which people were "
        "randomized, name that in data.strata or data.time.",
        tests=figures,
    )


def _likely_clusters(log: Log) -> list[Figure]:
    """Groups with one arm each matter only if their outcomes differ too. Those of a hash bucket,
    by which many systems assign people, do not."""
    settings, experiment = log.settings, log.experiment
    if log.table is not None:
        chunks = log.table.chunks()
    elif experiment.origin is not None:
        chunks = iter([Rows.of(experiment.origin.frame.iloc[:HEAD_ROWS], lambda _: True)])
    else:
        return []
    head, treatment = Head.of(chunks, log.units.propensity.max()), settings.treatment_columns
    strata = [settings.strata] if settings.strata else []
    if not head.chunks[0].has(treatment):
        return []
    names = list(head.clusters(treatment, strata, settings.roles.values()))
    if not names:
        return []
    schema = experiment.schema
    outcome = np.concatenate(
        [schema.column(rows, settings.outcome, "").numbers() for rows in head.chunks]
    )
    if settings.missing_outcome == "zero":
        outcome = np.nan_to_num(outcome)
    counted = ~np.isnan(outcome)
    if settings.id:
        first = np.unique(head.codes([settings.id]), return_index=True)[1]
        counted &= np.isin(np.arange(len(outcome)), first)
    outcome, arm = outcome[counted], head.codes([*strata, *treatment])[counted]
    if settings.time:
        times = [schema.column(rows, settings.time, "").dates() for rows in head.chunks]
        outcome = _without_daily_means(outcome, arm, np.concatenate(times)[counted] // 1)
    return smallest(
        Figure(
            _analysis_of_variance(outcome, arm, head.codes([*strata, name])[counted]),
            f"people who share a value of {name!r} always share their arm, and their outcomes are "
            "alike",
        )
        for name in names
    )


def _without_daily_means(outcome: Floats, arm: Integers, days: Floats) -> Floats:
    """A code for each mailing and arm differs in its outcomes only as the days do. A day on which
    everybody had one arm may be a cluster itself, so it keeps its difference."""
    frame = pd.DataFrame({"outcome": outcome, "arm": arm, "day": days})
    daily, overall = (frame.groupby(by).outcome.transform("mean") for by in (["day", "arm"], "arm"))
    is_mixed = frame.groupby("day").arm.transform("nunique") > 1
    return outcome - np.where(is_mixed, daily, overall)


def _analysis_of_variance(outcome: Floats, arm: Integers, group: Integers) -> float:
    """The p-value of the F test that the groups within an arm have one mean."""

    def residual(within: Integers) -> tuple[float, int]:
        people = np.bincount(within)
        distance = outcome - (sum_by(within, outcome) / np.maximum(people, 1))[within]
        return float(distance @ distance), len(outcome) - int(np.count_nonzero(people))

    (total, freedom), (rest, rest_freedom) = residual(arm), residual(group)
    if not (total and 0 < rest_freedom < freedom):
        return 1.0
    ratio = (total - rest) / (freedom - rest_freedom) / max(rest / rest_freedom, 1e-12 * total)
    return float(fdtrc(freedom - rest_freedom, rest_freedom, max(ratio, 0)))
