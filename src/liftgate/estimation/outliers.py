"""Keeping a few wild outcomes from steering what is learned, and one from drowning the evidence."""

from dataclasses import dataclass, replace

import numpy as np

from liftgate.core.arrays import ratio
from liftgate.experiment import CompressedLog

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
    # Of the outcome's variation.
    share: float = 0.0
    cell: int = 0
    # It would drown the others, in the treatment's favour. Leaving it out only lowers the gain.
    flatters: bool = False

    @classmethod
    def of(cls, experiment: CompressedLog, direction: int, rows: int) -> "HeaviestRow":
        """Among some cells of a log of so many `rows`. `direction` is -1 where lower is better."""
        if experiment.binary:
            return cls()
        cells, distance = experiment.cells, experiment.cells.mean - experiment.outcome_mean
        variation = cells.count * distance**2 + cells.squares
        # A cell's other people, and the rest of the log, are taken to vary as everybody else does.
        others = (variation.sum() - variation) / np.maximum(experiment.rows - cells.count, 1)
        whole = variation.sum() + (rows - experiment.rows) * others
        own = ratio(variation - (cells.count - 1) * others, whole)
        share, cell = max(float(own.max()), 0.0), int(own.argmax())
        drowns = share > _OVERWHELMING and cells.count[cell] <= _SMALL_CELL * rows
        favours = (direction * distance[cell] > 0) != (cells.arm[cell] == 0)
        return cls(share, cell, bool(drowns and favours))
