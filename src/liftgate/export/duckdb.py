"""Two shortcuts for DuckDB, which reads an array's entry far quicker than it works out a CASE."""

import math
from collections.abc import Sequence

import numpy as np

from liftgate.decision import PricedModel
from liftgate.models import expressions as sql
from liftgate.models.expressions import Expression, Value

# A statement with so many numbers takes about a second to plan.
_MOST_TABULATED_SCORES = 100_000
_SLOTS = 2048
# Where more edges share a slot, a search is quicker.
_MOST_EDGES_IN_A_SLOT = 12


class GriddedNumber(Expression):
    """A number that finds its bin on an even grid, as `edges_below` does."""

    def rank(self, edges: Sequence[float]) -> Value:
        if len(edges) <= _MOST_EDGES_IN_A_SLOT:
            return super().rank(edges)
        low, scale = edges[0], _SLOTS / (edges[-1] - edges[0])
        slots = np.floor((np.array(edges) - low) * scale).clip(0, _SLOTS).astype(np.int64)
        crowd = np.bincount(slots, minlength=_SLOTS + 1)
        if crowd.max() > _MOST_EDGES_IN_A_SLOT:
            return super().rank(edges)
        place = sql.product(sql.difference(self, low), scale)
        pieces = ("CAST(FLOOR(LEAST(GREATEST(", place, f", 0), {_SLOTS})) AS BIGINT)")
        slot = Expression("arithmetic", pieces, codes=_SLOTS + 1)
        below = sql.as_code(sql.entry((np.cumsum(crowd) - crowd).tolist(), slot), len(edges) + 1)
        padded = [*edges, *[float(np.finfo(np.float64).max)] * int(crowd.max())]
        passed = (
            Expression(
                "arithmetic", ("CAST(", self, " > ", sql.entry(padded[step:], below), " AS BIGINT)")
            )
            for step in range(crowd.max())
        )
        return sql.total([1, below, *passed])


def tabulated_scores(policy: PricedModel, features: Sequence[Value]) -> list[Value] | None:
    """Where all features are categories with few combinations, each combination's scores."""
    # The last code of each is a missing value.
    sizes = [len(feature.levels) + 1 for feature in policy.schema.features]
    combinations = math.prod(sizes)
    is_small = combinations * (len(policy.arms) - 1) <= _MOST_TABULATED_SCORES
    if not (sizes and is_small and len(policy.schema.categorical) == len(sizes)):
        return None
    every = np.indices(sizes, np.float32).reshape(len(sizes), -1).T
    scores = policy.scores_of(np.where(every + 1 < sizes, every, np.float32(np.nan)))
    codes = [
        sql.case([(sql.is_missing(value), size - 1)], value)
        for value, size in zip(features, sizes, strict=True)
    ]
    strides = [math.prod(sizes[place + 1 :]) for place in range(len(sizes))]
    row = sql.as_code(sql.weighted_sum(codes, strides, 0), combinations)
    return [sql.entry(column, row) for column in scores.T.tolist()]
