"""The probabilities of assignment that rows bring with them."""

from enum import IntEnum

import numpy as np

from liftgate.core.arrays import Columns, Flags, Floats, Integers
from liftgate.schema.column import Column
from liftgate.schema.labels import label_key
from liftgate.schema.rows import Rows, column_key
from liftgate.schema.scored import logs_taken_arm
from liftgate.schema.settings import ASSIGNED_ARM, POLICY_VERSION, PROPENSITY, DataSettings
from liftgate.schema.spelling import Spelling

# Keys of a table. `CHANCE` is followed by an arm's `label_key`.
SOURCE = "source"
CHANCE = "chance:"

_PREFIX = f"{PROPENSITY}_"
# A spreadsheet may have rounded them.
_TOLERANCE = 0.02


class Source(IntEnum):
    """Where a row's probabilities come from."""

    SHARES = 0
    TAKEN_ARM = 1
    EVERY_ARM = 2
    UNLOGGED = 3


def is_logging_column(column: str) -> bool:
    key = column_key(column)
    return key in (ASSIGNED_ARM, POLICY_VERSION, PROPENSITY) or key.startswith(_PREFIX)


def logged_keys(
    rows: Rows, data: DataSettings, arm: Integers, labels: list[str], declared: Column | None
) -> Columns:
    """The keys that describe how these rows were assigned: by the `declared` column of another
    system, or else by the columns that scoring wrote."""
    source = np.full(len(rows), Source.UNLOGGED, dtype=np.int8)
    keys: Columns = {SOURCE: source}
    column = declared
    if declared is None:
        chances, complete = _chances(rows, data, arm, labels)
        keys.update({CHANCE + name: chance for name, chance in chances.items()})
        source[complete] = Source.EVERY_ARM
        if not complete.all() and logs_taken_arm(rows):
            column = rows.column(PROPENSITY, "", Spelling(data.missing))
    if column is not None:
        rest = source == Source.UNLOGGED
        taken = np.where(rest, column.numbers(), np.nan)
        logged = ~np.isnan(taken) if declared is None else rest
        column.refuse(
            logged & ~((taken > 0) & (taken <= 1)),
            "is not a probability above 0 and at most 1. Log the chance of the arm that was given.",
        )
        source[logged], keys[PROPENSITY] = Source.TAKEN_ARM, taken
    # Such a row could get one arm only, so nothing was drawn.
    certain = [chance > 1 - 1e-6 for name, chance in keys.items() if name != SOURCE]
    return keys | {"certain": np.any([np.zeros(len(rows), dtype=bool), *certain], axis=0)}


def _chances(
    rows: Rows, data: DataSettings, arm: Integers, labels: list[str]
) -> tuple[dict[str, Floats], Flags]:
    """Each arm's probability, and the rows that have them."""
    header = {column_key(name): name for name in rows.table.column_names}
    features = set(map(column_key, data.features))
    named = {
        label_key(key.removeprefix(_PREFIX)): name
        for key, name in header.items()
        if key.startswith(_PREFIX) and key not in features
    }
    # The user's own columns may begin in the same way, so each needs a sign that it is an arm.
    known = {label_key(label) for label in (data.control, *labels)}
    columns: dict[str, Column] = {
        key: rows.column(name, "", Spelling(data.missing))
        for key, name in named.items()
        if key in known or f"uplift_{key}" in header or f"score_{key}" in header
    }
    chances = {key: column.numbers() for key, column in columns.items()}
    complete, total = np.zeros(len(rows), dtype=bool), np.zeros(len(rows))
    for key, chance in chances.items():
        columns[key].refuse((chance < 0) | (chance > 1), "is not a probability from 0 to 1.")
        complete |= ~np.isnan(chance)
        total += np.nan_to_num(chance)
    assigned = rows.column(ASSIGNED_ARM, "", data.spelling)
    possible = np.zeros(len(rows), dtype=bool)
    for code, label in enumerate(labels):
        if label_key(label) in chances:
            possible |= (arm == code) & (chances[label_key(label)] > 0)
    restore = "Restore the columns that `liftgate score --explore` wrote."
    assigned.refuse(complete & ~possible, f"has no {_PREFIX}<arm> above 0 in this row. {restore}")
    # The rest of the total may belong to an arm that nobody here got.
    short = (total < 1 - _TOLERANCE) & (len(named) == len(chances))
    assigned.refuse(
        complete & (short | (total > 1 + _TOLERANCE)),
        f"is in a row whose {_PREFIX}<arm> columns do not add up to 1. {restore}",
    )
    return chances, complete
