"""A user's own rule, or another tool's assignments, as shares of cells."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from liftgate.core.arrays import Floats
from liftgate.core.errors import DataError
from liftgate.experiment import CompressedLog
from liftgate.schema.labels import find_label
from liftgate.schema.rows import column_key
from liftgate.schema.settings import ASSIGNED_ARM

# A function from rows to their arms, or the arms themselves.
Rule = Callable[[pd.DataFrame], ArrayLike] | ArrayLike


def follow(rules: Sequence[Rule], holdout: CompressedLog) -> tuple[CompressedLog, list[Floats]]:
    """`holdout` with its cells split by each rule's choice, and each rule's shares of them."""
    if not rules:
        return holdout, []
    frame, kept = holdout.source_rows()
    names = [f"liftgate rule {number}" for number in range(len(rules))]
    for name, rule in zip(names, rules, strict=True):
        choices = np.zeros(len(frame))
        choices[kept] = _choices(rule, frame[kept], holdout)
        holdout = holdout.with_row_context(name, choices)
    arms = np.eye(len(holdout.arms))
    return holdout, [arms[holdout.context(name).astype(np.int64)] for name in names]


def _choices(rule: Rule, rows: pd.DataFrame, holdout: CompressedLog) -> Floats:
    if callable(rule):
        # What happened in the experiment is not known when a rule is applied.
        settings = holdout.settings
        later = (settings.outcome, *holdout.outcomes, *settings.treatment_columns, ASSIGNED_ARM)
        hidden = set(map(column_key, later))
        rule = rule(rows.loc[:, [column_key(str(name)) not in hidden for name in rows]])
    if isinstance(rule, pd.Series) and not rule.index.equals(rows.index):
        # Numbered afresh, it may be in the rows' order or not, and its labels say nothing.
        is_fresh = rule.index.equals(pd.RangeIndex(len(rule)))
        if is_fresh and not holdout.source_rows()[0].index.equals(rule.index):
            raise DataError(
                "The assignments are a Series that is numbered afresh, so its index does not say "
                "whose they are. Give it the index of the rows, or pass an array in their order."
            )
        if not rule.index.is_unique:
            raise DataError("The assignments' index repeats, so they cannot be matched to rows.")
        rule = rule.reindex(rows.index)
    if not np.ndim(rule):
        raise DataError(
            f"A {type(rule).__name__} assigns no arms. Give a Policy, an arm's name, a function "
            "or an arm for each row."
        )
    arms = np.asarray(rule).ravel()
    if len(arms) != len(rows):
        raise DataError(
            f"There are {len(arms):,} assignments for {len(rows):,} rows. Give one per row of "
            "holdout.to_frame(), or a Series with the index of the original frame."
        )
    codes, names = pd.factorize(arms)
    if unassigned := int((codes < 0).sum()):
        raise DataError(f"{unassigned:,} of {len(rows):,} rows have no assignment.")
    places = [find_label(str(name), holdout.arms, "The assignments") for name in names]
    return np.array(places, dtype=np.float64)[codes]
