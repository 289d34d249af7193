"""The columns that scoring adds to each person."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from liftgate.core.arrays import Floats, Integers
from liftgate.core.errors import DataError
from liftgate.decision import Policy
from liftgate.schema.rows import find_column
from liftgate.schema.settings import ASSIGNED_ARM, POLICY_VERSION, PROPENSITY


def added_columns(
    policy: Policy, version: int, scores: Floats, arm: Integers, chances: Floats | None
) -> dict[str, Any]:
    """By name, an array with an entry for each row. `chances` (rows × arms) are for exploring."""
    added = {
        ASSIGNED_ARM: pa.array(policy.arms).take(arm),
        **dict(zip(policy.score_columns, scores.T[1:], strict=True)),
        POLICY_VERSION: np.full(len(arm), version),
    }
    if chances is not None:
        added[PROPENSITY] = chances[np.arange(len(arm)), arm]
        added.update(zip(policy.chance_columns, chances.T, strict=True))
    return added


def refuse_clashes(policy: Policy, columns: Sequence[str], exploring: bool) -> None:
    # Old chances would pass for this batch's, so they are refused even when not exploring.
    reserved = [ASSIGNED_ARM, *policy.score_columns, POLICY_VERSION, *policy.chance_columns]
    for name in reserved + [PROPENSITY] * exploring:
        if find_column(name, columns, "The input") is not None:
            raise DataError(
                f"The input already has a column {name!r}, which scoring writes. "
                "Rename or remove it, or score the file that this one was made from."
            )
    outcomes = (policy.outcome, *(rail.outcome for rail in policy.economics.guardrails))
    for outcome in outcomes * exploring:
        if find_column(outcome, columns, "The input") is not None:
            raise DataError(
                f"The input already holds the outcome {outcome!r}, which the arms drawn now cannot "
                "have caused. Remove that column, and join the new outcomes on afterwards."
            )
