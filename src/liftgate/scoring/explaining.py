"""Explaining one person of a batch file."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from liftgate.core.arrays import Features
from liftgate.decision import Deployment
from liftgate.decision.contacts import Cooldown
from liftgate.decision.explanation import Explanation, explain, find_person
from liftgate.schema.rows import Rows
from liftgate.schema.settings import ASSIGNED_ARM
from liftgate.scoring.reading import BatchFile
from liftgate.sources.table import open_table


def explain_in_file(
    deployment: Deployment,
    source: Path,
    others: Callable[[Deployment], Features],
    id: str | None,
    row: int | None,
    cooldown: Cooldown | None,
) -> tuple[Deployment, Explanation]:
    """The version that decides the person, and why `score` without exploring gives them their arm.
    `row` counts from 1, and `others` gives the people whom a version sets them against."""
    policy, side = deployment.policy, deployment
    table = open_table(source, deployment.data, deployment.columns)
    person, place = find_person(table.chunks(), policy, id, None if row is None else row - 1)
    if deployment.others is not None:
        side = deployment if deployment.decides(person)[0] else deployment.others
    given = BatchFile(side, table, cooldown).assignment().take(np.array([place]))
    found = explain(side.policy, person, given, others(side), cooldown)
    return side, _beside_the_file(found, person, side)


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
