"""A user's own rule, or another tool's assignments, as shares of cells."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from liftgate.arrays import Floats
from liftgate.errors import DataError
from liftgate.experiment import Experiment
from liftgate.experiment.labels import find_label

# A function from rows to their arms, or the arms themselves.
Rule = Callable[[pd.DataFrame], ArrayLike] | ArrayLike


def follow(rules: Sequence[Rule], holdout: Experiment) -> tuple[Experiment, list[Floats]]:
    """`holdout` with its cells split by each rule's choice, and each rule's shares of them."""
    if not rules:
        return holdout, []
    rows, settings = holdout.to_frame(), holdout.settings
    choices = {
        f"liftgate rule {number}": _choices(rule, rows, holdout)
        for number, rule in enumerate(rules)
    }
    # Every row of the holdout is evaluated, so it needs no second split.
    data = settings.model_dump() | {"features": [*settings.features, *choices]}
    split = Experiment.from_frame(rows.assign(**choices), **data)
    if split.arms != holdout.arms:
        raise DataError(f"Not every arm of {holdout.arms} occurs among these {len(rows):,} rows.")
    picked = split.cells.features[:, len(settings.features) :].astype(np.int64)
    return split, [np.eye(len(split.arms))[column] for column in picked.T]


def _choices(rule: Rule, rows: pd.DataFrame, holdout: Experiment) -> Floats:
    if callable(rule):
        # What happened in the experiment is not known when a rule is applied.
        settings = holdout.settings
        hidden = [settings.outcome, settings.treatment, "assigned_arm"]
        rule = rule(rows.drop(columns=hidden, errors="ignore"))
    if isinstance(rule, pd.Series) and not rule.index.equals(rows.index):
        if not rule.index.is_unique:
            raise DataError("The assignments' index repeats, so they cannot be matched to rows.")
        rule = rule.reindex(rows.index)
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
