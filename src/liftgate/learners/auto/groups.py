"""The rows that members learn from: one per fold and distinct set of features, binned once."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from liftgate.core.arrays import Floats, Integers, sum_by
from liftgate.core.binning import even_quantiles, quantile_edges
from liftgate.core.groups import by_blocks
from liftgate.experiment import CompressedLog
from liftgate.learners.auto import budgets
from liftgate.learners.auto.loss import Target
from liftgate.learners.bases.task import regroup
from liftgate.models import Predictor
from liftgate.models.binned import CODES, Bins, Codes, code_numbers, with_column

FOLDS = 3
_MOST_LEVELS = CODES - 2


@dataclass(frozen=True, eq=False)
class Groups:
    """In the order of a hash of their features, so any stretch of them is a random sample."""

    codes: Codes
    # Features × codes: the mean value behind each code.
    values: Floats
    categorical: tuple[int, ...]
    people: Floats
    fold: Integers
    # A cell of each group, and the group of each cell.
    example: Integers
    of_cell: Integers
    # The categories whose rarer levels have no code of their own.
    overflowing: tuple[int, ...] = ()

    def __len__(self) -> int:
        return len(self.people)

    def sum(self, of_cells: Floats) -> Floats:
        return sum_by(self.of_cell, of_cells, len(self))

    def pooled(self, of_cells: Target) -> Target:
        total = np.column_stack([self.sum(output) for output in of_cells.total.T])
        return Target(self.sum(of_cells.weight), total, self.sum(of_cells.squares))

    def shares(self, feature: int) -> Floats:
        """The share of people with each code."""
        shares: Floats = sum_by(self.codes[:, feature], self.people, CODES) / self.people.sum()
        return shares

    def with_index(self, index: Floats) -> tuple["Groups", Floats]:
        """These groups with a binned prediction as their last feature, and its edges."""
        some = slice(budgets.QUANTILE_GROUPS)
        # Rounding error must not tell equal predictions apart.
        edges = _edges(index[some].round(6), self.people[some])
        codes = with_column(self.codes, code_numbers(index, edges))
        values = np.vstack([self.values, _values(index[some], codes[some, -1])])
        return replace(self, codes=codes, values=values), edges


def predict_rows(predictor: Predictor, rows: NDArray[Any]) -> Floats:
    return by_blocks(lambda block: predictor.predict(rows[block]), len(rows))


def pool(experiment: CompressedLog) -> tuple[Groups, Bins]:
    cells, patterns = experiment.cells, experiment.patterns
    key = patterns.of_cell * FOLDS + regroup(experiment.fold, FOLDS)
    present = np.bincount(key) > 0
    of_cell = (np.cumsum(present) - 1)[key]
    pattern, fold = np.divmod(np.flatnonzero(present), FOLDS)
    example, people = patterns.example[pattern], sum_by(of_cell, cells.count)

    some = slice(budgets.QUANTILE_GROUPS)
    sampled, categorical = cells.features[example[some]], tuple(experiment.schema.categorical)
    bins = _fit_bins(sampled, people[some], categorical)
    codes = by_blocks(
        lambda block: bins.predict(cells.features.take(example[block], axis=0)), len(example)
    )
    values = np.array([_values(*columns) for columns in zip(sampled.T, codes[some].T, strict=True)])
    features = experiment.schema.features
    overflowing = tuple(n for n in categorical if len(features[n].levels) > _MOST_LEVELS)
    return Groups(codes, values, categorical, people, fold, example, of_cell, overflowing), bins


def _fit_bins(features: NDArray[Any], people: Floats, categorical: tuple[int, ...]) -> Bins:
    table = np.full((features.shape[1], CODES - 1), np.inf, dtype=np.float32)
    missing = []
    for place, column in enumerate(features.T):
        known = ~np.isnan(column)
        if place in categorical:
            sizes = sum_by(column[known].astype(np.int64), people[known])
            edges = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_LEVELS]).astype(np.float64)
        else:
            edges = _edges(column[known], people[known])
        table[place, : len(edges)] = edges
        is_complete = place not in categorical and known.all()
        missing.append(int(code_numbers(np.median(column)[None], edges)[0]) if is_complete else 0)
    return Bins(table, categorical, tuple(missing))


def _edges(values: NDArray[Any], people: Floats) -> Floats:
    # Bins narrow towards the ends, where values lie far apart.
    even = even_quantiles(CODES - 1)
    quantiles = (even + np.sin(even * np.pi / 2) ** 2) / 2
    return quantile_edges(values, people, quantiles, halfway=True).astype(np.float64)


def _values(values: NDArray[Any], codes: Codes) -> Floats:
    known = np.isfinite(values)
    sizes = np.bincount(codes[known], minlength=CODES)
    means = sum_by(codes[known], values[known], CODES)[sizes > 0] / sizes[sizes > 0]
    if not len(means):
        return np.zeros(CODES)
    return np.interp(np.arange(CODES), np.flatnonzero(sizes), means)
