"""From a batch's files to its health."""

import math
from collections.abc import Callable, Collection, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from datetime import date, timedelta
from pathlib import Path

import numpy as np

from liftgate.core.errors import DataError, NotEstimableError, StorageError
from liftgate.core.estimate import Estimate
from liftgate.core.progress import track
from liftgate.decision import Deployment, Guardrail, PricedModel
from liftgate.experiment import Experiment
from liftgate.monitoring.drift import drift_alerts, measure_shifts
from liftgate.monitoring.gain import falls_short, in_words, is_broken, outcome_change, realised_gain
from liftgate.monitoring.health import Alert, GuardrailChange, Health
from liftgate.monitoring.reference import Reference, sample_size
from liftgate.monitoring.sample import BatchSample
from liftgate.monitoring.scored_rows import gathered, versions
from liftgate.monitoring.wave import read_wave
from liftgate.report.wording import PER, exactly
from liftgate.schema.features import Encoded
from liftgate.schema.roles import ExtraColumns
from liftgate.schema.rows import Rows
from liftgate.schema.settings import DataSettings
from liftgate.sources import open_table


@dataclass(frozen=True)
class Promise:
    gain: Estimate
    # False where prices, limits or arms have changed since, so that only a loss is a shortfall.
    on_todays_terms: bool = True


def monitor_batch(
    deployment: Deployment,
    reference: Reference,
    batch: Path,
    promise: Promise | None = None,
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
    if policy.economics.is_whole_list(sample.rows):
        # As in scoring, totals hold on this batch, whatever the usual size of a list.
        policy = replace(policy, economics=policy.economics.changing(list_size=sample.rows))
    shifts = measure_shifts(policy, reference, sample)
    alerts = drift_alerts(shifts)
    whole = only is None or not arrived
    with nullcontext(batch) if whole else gathered([map(table.aligned, chosen())]) as path:

        def wave(outcome: str) -> Experiment | None:
            context = ExtraColumns(policy.economics.extra_columns.context)
            return read_wave(policy, path, data, outcome, context) if outcome in arrived else None

        realised, message = _gain(policy, wave, promise, alerts)
        changes = tuple(_guardrail(policy, wave, each, alerts) for each in guardrails)
    assert deployment.number is not None
    return Health(
        batch=batch.name,
        version=deployment.number,
        rows=sample.rows,
        alerts=tuple(alerts),
        shifts=shifts,
        promised_gain=promise.gain if promise else None,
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


# The batch as an experiment on one outcome, or None if that outcome has not arrived.
_Wave = Callable[[str], Experiment | None]


def _gain(
    policy: PricedModel, wave: _Wave, promise: Promise | None, alerts: list[Alert]
) -> tuple[Estimate | None, str]:
    """The realised gain and its message. A shortfall is added to `alerts`."""
    try:
        if (experiment := wave(policy.outcome)) is None:
            return None, f"No outcomes ({policy.outcome!r}) yet, so no realised gain."
        realised = realised_gain(policy, experiment)
    except NotEstimableError as error:
        return None, f"The realised gain cannot be estimated. {error}"
    message = f"The realised gain is {in_words(realised)}"
    if promise:
        message += f"; {in_words(promise.gain)} was promised"
        message += "" if promise.on_todays_terms else ", on other terms than today's"
    message += "."
    if young := experiment.audit.rows_too_young:
        message += f" {young:,} rows are younger than data.outcome_window, and were left out."
    if falls_short(realised, promise.gain if promise and promise.on_todays_terms else None):
        message += " It loses" if realised.high < 0 else " It falls short"
        message += ": add this batch to the data, and `liftgate run`."
        alerts.append(Alert("realised_gain", message))
    return realised, message


def _guardrail(
    policy: PricedModel, wave: _Wave, guardrail: Guardrail, alerts: list[Alert]
) -> GuardrailChange:
    """A guardrail that is broken is added to `alerts`."""
    name, limit, change = guardrail.outcome, guardrail.direction * guardrail.limit, None
    try:
        if (experiment := wave(name)) is None:
            message = f"No outcomes ({name!r}) yet, so that guardrail is not checked."
        else:
            change = outcome_change(policy, experiment)
    except NotEstimableError as error:
        message = f"The guardrail on {name!r} cannot be checked. {error}"
    if change is not None:
        message = (
            f"The policy changes {name!r} by {in_words(change)}, and its guardrail allows a "
            f"{'rise' if guardrail.direction > 0 else 'fall'} of {exactly(PER * guardrail.limit)}."
        )
        if is_broken(guardrail, change, len(policy.economics.guardrails)):
            message += " It is broken: add this batch to the data and `liftgate run`, or roll back."
            alerts.append(Alert("guardrail", message))
    return GuardrailChange(name, limit, change, message)
