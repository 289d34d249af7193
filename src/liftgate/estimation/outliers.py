"""Keeping a few wild outcomes from steering what is learned, and one from drowning the evidence."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from liftgate.core.arrays import Flags, Floats, ratio
from liftgate.core.workers import THIS_PROCESS, Workers
from liftgate.experiment import CompressedLog
from liftgate.experiment.cells import Cells

# Fewer than the folds, so that a noisy segment, which has a cell in each fold, is never wild.
_MOST_OUTLIERS = 4
# An outlier lies this many times as far from the median as the farthest of the others.
_TIMES_AS_FAR = 4.0
# A row with this share of the outcome's variation would drown all the others.
_OVERWHELMING = 0.75
_SMALL_CELL = 0.02


def without_outliers(experiment: CompressedLog) -> CompressedLog:
    """The experiment with each outlier moved in to the farthest of the others; itself if none.

    A skewed outcome keeps its tail, because it has no such gap.
    """
    cells, most = experiment.cells, min(_MOST_OUTLIERS, len(experiment.cells) // 5)
    if experiment.binary or not most:
        return experiment
    centre = np.median(cells.mean)
    distance = cells.mean - centre
    squares = cells.count * distance**2 + cells.squares
    farthest = np.argpartition(squares, -most - 1)[-most - 1 :]
    limit = squares[farthest].min()
    variance = np.minimum(squares, limit).sum() / experiment.rows
    usual = np.maximum(limit, cells.count[farthest] * variance)
    wild = farthest[squares[farthest] > _TIMES_AS_FAR**2 * usual]
    if limit == 0 or not len(wild):
        return experiment
    # Such a cell's spread is nearly all its outlier's, whose value then follows from the moments.
    count, side = cells.count[wild], np.sign(distance[wild])
    outlier = distance[wild] + side * np.sqrt(cells.squares[wild] * (count - 1) / count)
    mean, within = cells.mean.copy(), cells.squares.copy()
    mean[wild] = centre + (distance[wild] - outlier / count) + side * np.sqrt(limit) / count
    within[wild] = np.minimum(within[wild], limit)
    return replace(experiment, cells=replace(cells, mean=mean, squares=within))


@dataclass(frozen=True)
class HeaviestRow:
    """The row of a whole log that holds most of the outcome's variation."""

    # Of that variation.
    share: float = 0.0
    # It would drown the others, in the treatment's favour. Leaving it out only lowers the gain.
    flatters: bool = False
    # Its cell is known again by its variation around this centre, which no other reaches.
    centre: float = 0.0
    variation: float = 0.0

    @classmethod
    def of(
        cls, experiment: CompressedLog, direction: int, workers: Workers = THIS_PROCESS
    ) -> "HeaviestRow":
        """`direction` is -1 where lower is better."""
        if experiment.binary:
            return cls()
        centre, rows = experiment.sample().outcome_mean, experiment.rows
        totals, heaviest = zip(*experiment.map(partial(_heaviest, centre), workers), strict=True)
        cells = Cells.join(heaviest)
        variation = _variation(cells, centre)
        own = _of_one_row(variation, cells.count, sum(totals), rows)
        share, cell = max(float(own.max()), 0.0), int(own.argmax())
        drowns = share > _OVERWHELMING and cells.count[cell] <= _SMALL_CELL * rows
        favours = (direction * (cells.mean[cell] - centre) > 0) != (cells.arm[cell] == 0)
        return cls(share, bool(drowns and favours), centre, float(variation[cell]))

    def spares(self, cells: Cells) -> Flags:
        """The cells that stay in the evidence."""
        if not self.flatters:
            return np.ones(len(cells), dtype=bool)
        return _variation(cells, self.centre) < self.variation


def _variation(cells: Cells, centre: float) -> Floats:
    return cells.count * (cells.mean - centre) ** 2 + cells.squares


def _of_one_row(variation: Floats, count: Floats, total: float, rows: int) -> Floats:
    """The share of `total` that one row of each cell holds, if the others vary as usual."""
    others = (total - variation) / np.maximum(rows - count, 1)
    return ratio(variation - (count - 1) * others, np.array(total))


def _heaviest(centre: float, partition: CompressedLog) -> tuple[float, Cells]:
    """A partition's variation, and the cell with its heaviest row, if it has any."""
    cells = partition.cells
    total = float((variation := _variation(cells, centre)).sum())
    own = _of_one_row(variation, cells.count, total, partition.rows)
    return total, cells.take(np.flatnonzero(own == own.max(initial=-np.inf))[:1])
