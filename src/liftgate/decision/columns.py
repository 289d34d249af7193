"""The columns that scoring adds to each person."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from liftgate.core.arrays import taken
from liftgate.core.errors import DataError
from liftgate.decision.batch import Assignment
from liftgate.decision.contacts import HOLDOUT
from liftgate.decision.people import People
from liftgate.decision.priced_model import PricedModel
from liftgate.schema.rows import find_column
from liftgate.schema.settings import (
    ASSIGNED_ARM,
    GLOBAL_HOLDOUT,
    POLICY_VERSION,
    PROPENSITY,
    ROLLOUT_SHARE,
    ROLLOUT_VERSION,
)


def added_columns(
    policy: PricedModel, labels: Mapping[str, Any], people: People, assigned: Assignment
) -> pa.Table:
    """`labels` say which version decided."""
    arm = assigned.arm
    added = {
        ASSIGNED_ARM: pa.array(policy.arms).take(arm),
        **dict(zip(policy.score_columns, people.scores.T[1:], strict=True)),
        # A blank version would make a log take the row for an unscored one.
        **{name: np.full(len(arm), label or 0) for name, label in labels.items()},
    }
    if HOLDOUT in people.barred:
        added[GLOBAL_HOLDOUT] = people.barred[HOLDOUT]
    if assigned.propensities is not None:
        chances = assigned.propensities.by_row
        added[PROPENSITY] = taken(chances, arm)
        added.update(zip(policy.propensity_columns, chances.T, strict=True))
    return pa.table(added)


def refuse_clashes(policy: PricedModel, columns: Sequence[str], exploring: bool) -> None:
    # Old chances would pass for this batch's, so they are refused even when not exploring.
    reserved = [ASSIGNED_ARM, *policy.score_columns, POLICY_VERSION, *policy.propensity_columns]
    reserved += [ROLLOUT_VERSION, ROLLOUT_SHARE]
    if policy.economics.settings.global_holdout:
        reserved.append(GLOBAL_HOLDOUT)
    for name in [*reserved, PROPENSITY] if exploring else reserved:
        if find_column(name, columns, "The input") is not None:
            raise DataError(
                f"The input already has a column {name!r}, which scoring writes. "
                "Rename or remove it, or score the file that this one was made from."
            )
    outcomes = (policy.outcome, *(rail.outcome for rail in policy.economics.guardrails))
    for outcome in outcomes if exploring else ():
        if find_column(outcome, columns, "The input") is not None:
            raise DataError(
                f"The input already holds the outcome {outcome!r}, which the arms drawn now cannot "
                "have caused. Remove that column, and join the new outcomes on afterwards."
            )
