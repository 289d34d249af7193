"""Explaining one person of a batch file."""

from pathlib import Path

import numpy as np

from liftgate.core.arrays import Features
from liftgate.decision import Deployment
from liftgate.decision.explanation import Explanation, explain, find_person, nobody, require_one_key
from liftgate.schema.rows import Rows
from liftgate.schema.settings import ASSIGNED_ARM
from liftgate.scoring.batch import assign_table
from liftgate.sources.table import open_table


def explain_in_file(
    deployment: Deployment, source: Path, others: Features, id: str | None, row: int | None
) -> Explanation:
    """The arm is the one that `score` gives on this file without exploring. `row` counts from 1."""
    require_one_key(id, row)
    policy, passed = deployment.policy, 0
    table = open_table(source, deployment.data, policy.columns)
    for rows in table.chunks():
        place = find_person(rows, policy, id) if row is None else row - 1 - passed
        if place is not None and 0 <= place < len(rows):
            person = rows.filter(np.arange(len(rows)) == place)
            given = assign_table(policy, table).take(np.array([passed + place]))
            return _beside_the_file(explain(policy, person, given, others), person, deployment)
        passed += len(rows)
    raise nobody(id, passed)


def _beside_the_file(found: Explanation, person: Rows, deployment: Deployment) -> Explanation:
    """A file that was scored may hold another arm than the policy's."""
    if not person.has(ASSIGNED_ARM):
        return found
    codes, labels = deployment.policy.schema.column(person, ASSIGNED_ARM, "").labels()
    if (written := labels[codes[0]]) == found.arm:
        return found
    return found.remarking(
        f"The file has {written!r}, from exploring, another version or other settings."
    )
