"""A batch with outcomes, read as an experiment."""

from functools import partial
from pathlib import Path

from liftgate.core.errors import LiftgateError, NotEstimableError
from liftgate.decision import PricedModel
from liftgate.experiment import CompressedLog, read_experiment
from liftgate.monitoring.scored_rows import is_scored
from liftgate.schema.roles import ExtraColumns
from liftgate.schema.rows import find_column
from liftgate.schema.scored import LIMIT_REACHED
from liftgate.schema.settings import DataSettings
from liftgate.sources import open_table
from liftgate.validation import validate


def read_wave(
    policy: PricedModel,
    path: Path,
    data: DataSettings,
    outcome: str,
    extra_columns: ExtraColumns,
    *,
    as_sent: bool = False,
) -> CompressedLog:
    """The rows with the policy's features, since the settings may have changed after training.

    Raises `NotEstimableError` unless comparing its arms gives their effects on `outcome`. To value
    the rows `as_sent` takes only the arms that each person had a chance of.
    """
    names = policy.schema.names
    changes: dict[str, object] = {
        "outcome": outcome,
        "features": tuple(names),
        "categorical": tuple(names[place] for place in policy.schema.categorical),
        "recent_strata": None,
    }
    table = open_table(path, data, names)
    if any(find_column(name, table.columns) is None for name in data.cluster_columns):
        changes["cluster"] = None if is_scored(table) else data.cluster
    # One batch is one wave, and need not name it or its people, nor date it unless it must be old.
    for role in ("strata", "id") + ("time",) * (data.outcome_window is None):
        if (name := getattr(data, role)) and find_column(name, table.columns) is None:
            changes |= {role: None} | ({"repeated_ids": "fail"} if role == "id" else {})
    read = partial(read_experiment, path, extra_columns=extra_columns, known=policy.schema)
    try:
        wave = read(data.model_copy(update=changes))
        # The service marks a member who was barred from the arm that their cluster drew.
        may_differ = find_column(LIMIT_REACHED, table.columns) is not None
        if is_scored(table) and wave.audit.clusters_in_two_arms and not may_differ:
            # These lists were scored before `data.cluster` was set, and so drawn by person.
            wave = read(data.model_copy(update=changes | {"cluster": None}))
    except LiftgateError as error:
        raise NotEstimableError(str(error), private=error.private) from None
    # Waivers were given for the training data, and say nothing about this batch.
    has_closed_arms = as_sent and (wave.design.probabilities[:, 1:] == 0).any()
    for check in validate(wave).confounders:
        if not (has_closed_arms and check.name == "overlap"):
            raise NotEstimableError(f"The check {check.name} failed. {check.message}")
    return wave
