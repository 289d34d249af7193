"""From a batch's files to its health."""

import math
from collections.abc import Collection, Iterator
from contextlib import nullcontext
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

import numpy as np

from liftgate.core.errors import DataError, StorageError
from liftgate.core.estimate import Estimate
from liftgate.core.progress import track
from liftgate.decision import Deployment
from liftgate.experiment import CompressedLog
from liftgate.monitoring.drift import drift_alerts, measure_shifts
from liftgate.monitoring.gain import check_gain, check_guardrail
from liftgate.monitoring.health import Health
from liftgate.monitoring.reference import BatchSample, Reference, sample_size
from liftgate.monitoring.scored_rows import gathered, versions
from liftgate.monitoring.wave import read_wave
from liftgate.schema.features import Encoded
from liftgate.schema.roles import ExtraColumns
from liftgate.schema.rows import Rows
from liftgate.schema.settings import DataSettings
from liftgate.sources import open_table


def monitor_batch(
    deployment: Deployment,
    reference: Reference,
    batch: Path,
    promised: Estimate | None = None,
    only: Collection[int] | None = None,
) -> Health:
    """Check a file or folder of raw or scored rows, with or without outcomes.

    With `only`, just the rows that those versions scored.
    """
    policy, data = deployment.policy, deployment.data
    names, guardrails = policy.schema.names, policy.economics.guardrails
    if list(reference.names) != names:
        raise StorageError("This monitoring reference was built for a policy with other features.")
    table, arrived = open_table(batch, data, names), set[str]()
    outcomes = {policy.outcome, *(guardrail.outcome for guardrail in guardrails)}
    latest = -np.inf

    def chosen() -> Iterator[Rows]:
        for rows in table.chunks():
            yield rows if only is None else rows.filter(np.isin(versions(rows), list(only)))

    def encoded() -> Iterator[Encoded]:
        nonlocal latest
        for rows in track(chosen(), "Reading parts of the batch"):
            for name in filter(rows.has, outcomes):
                if not np.isnan(policy.schema.column(rows, name, "an outcome").numbers()).all():
                    arrived.add(name)
            if data.window and data.time and rows.has(data.time):
                days = policy.schema.column(rows, data.time, "data.time").dates()
                latest = np.fmax.reduce(days, initial=latest)
            yield policy.schema.encode(rows)

    sample = BatchSample.draw(encoded(), sample_size(len(names)))
    if not sample.rows:
        raise DataError(f"{batch} has no rows to monitor. Check the job that writes it.")
    # As in scoring, a whole list may use all of each total, and a part of one only its part.
    economics = policy.economics
    size = sample.rows if economics.is_whole_list(sample.rows) else economics.people_in_list
    policy = replace(policy, economics=economics.changing(list_size=size))
    shifts = measure_shifts(policy, reference, sample)
    alerts = drift_alerts(shifts)
    whole = only is None or not arrived
    with nullcontext(batch) if whole else gathered([map(table.aligned, chosen())]) as path:

        def wave(outcome: str) -> CompressedLog | None:
            context = ExtraColumns(policy.economics.extra_columns.context)
            return read_wave(policy, path, data, outcome, context) if outcome in arrived else None

        realised, message = check_gain(replace(deployment, policy=policy), wave, promised, alerts)
        changes = tuple(check_guardrail(policy, wave, each, alerts) for each in guardrails)
    assert deployment.number is not None
    return Health(
        batch=batch.name,
        version=deployment.number,
        rows=sample.rows,
        alerts=tuple(alerts),
        shifts=shifts,
        promised_gain=promised,
        realised_gain=realised,
        gain_message=message,
        guardrails=changes,
        due_again=_due_again(latest, data) if arrived else None,
    )


def _due_again(latest: float, data: DataSettings) -> str | None:
    """`latest` is the time of the youngest row, in days since 1970."""
    if data.window is None or not np.isfinite(latest):
        return None
    day = np.datetime64(math.ceil(latest + data.window / timedelta(days=1)), "D")
    return str(day) if day > np.datetime64(date.today()) else None
