"""A plain difference of means between people who were split by id: a holdout, or a rollout."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from liftgate.core.estimate import Estimate

# Below this p-value, the split was not the same in all lists.
_SHARES_DIFFER = 0.001


@dataclass(frozen=True)
class Difference:
    rows: int
    mean: float
    other_rows: int
    other_mean: float
    per_person: Estimate
    # `per_person` times `rows`.
    total: Estimate

    @classmethod
    def of(cls, rows: pd.DataFrame) -> "Difference | None":
        """`rows` has the columns `list`, `unit`, `value` and the flag `is_other`.

        The error is clustered by unit, since a person stays on one side from list to list. Where
        the other side's share has changed, its rows are weighted to mirror the first side's lists.
        """
        sides = rows.groupby("list").agg(other=("is_other", "sum"), all=("is_other", "size"))
        if _have_one_share(sides):
            weight = pd.Series(1.0, rows.index)
        else:
            sides = sides[(sides["other"] > 0) & (sides["other"] < sides["all"])]
            rows = rows[rows["list"].isin(sides.index)]
            odds = rows["list"].map(sides["all"] / sides["other"] - 1)
            weight = odds.where(rows["is_other"], 1.0)
        means, variance = [], 0.0
        for side in (~rows["is_other"], rows["is_other"]):
            share, values = weight[side] / weight[side].sum(), rows["value"][side]
            means.append(mean := float(share @ values))
            by_unit = (share * (values - mean)).groupby(rows["unit"][side]).sum()
            if len(by_unit) < 2:
                return None
            variance += float(by_unit @ by_unit) * len(by_unit) / (len(by_unit) - 1)
        value, error, others = means[0] - means[1], np.sqrt(variance), int(rows["is_other"].sum())
        own = len(rows) - others
        estimates = Estimate.normal(value, error), Estimate.normal(own * value, own * error)
        return cls(own, means[0], others, means[1], *estimates)


def _have_one_share(sides: pd.DataFrame) -> bool:
    share = sides["other"].sum() / max(sides["all"].sum(), 1)
    if len(sides) < 2 or share in (0, 1):
        return True
    expected = share * sides["all"]
    statistic = ((sides["other"] - expected) ** 2 / (expected * (1 - share))).sum()
    return bool(chdtrc(len(sides) - 1, statistic) > _SHARES_DIFFER)


def holdout_difference(lists: Sequence[pd.DataFrame]) -> Difference | None:
    """The programme against the global holdout."""
    if not lists:
        return None
    rows = _stacked(lists).query("held_out >= 0")
    return Difference.of(rows.assign(is_other=rows["held_out"] == 1))


def rollout_differences(lists: Sequence[pd.DataFrame]) -> dict[int, Difference]:
    """By version, each rollout against the rest of the programme."""
    found = {}
    if lists:
        for number, rows in (
            _stacked(lists).query("rollout > 0 and held_out < 1").groupby("rollout")
        ):
            if difference := Difference.of(rows.assign(is_other=~rows["has_rollout"])):
                found[int(cast(float, number))] = difference
    return found


def _stacked(lists: Sequence[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat((rows.assign(list=n) for n, rows in enumerate(lists)), ignore_index=True)
