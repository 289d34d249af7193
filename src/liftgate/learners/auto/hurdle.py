"""Revenue as two outcomes that add up to it: buying at all, and spending more than is usual.

Most treatments act on the first. The size of the basket is then only noise, and often the larger
part of it.
"""

from dataclasses import dataclass, replace

import numpy as np

from liftgate.experiment import CompressedLog

# The share of the variance that amounts must hold for two fits to be worth their time.
_LEAST_SHARE = 0.1


@dataclass(frozen=True)
class Part:
    """Turns an experiment into one with a part of its outcome. By default, all of it."""

    # What most people have, such as 0; and the mean of the others, if the outcome is divided.
    common: float = 0.0
    usual: float | None = None
    is_excess: bool = False

    def of(self, experiment: CompressedLog) -> CompressedLog:
        if self.usual is None:
            return experiment
        cells = experiment.cells
        # The moments of a cell of several people do not say how many of them bought.
        is_lone_buyer = (cells.count == 1) & (cells.mean != self.common)
        if self.is_excess:
            mean = np.where(is_lone_buyer, cells.mean - self.usual, 0.0)
            return replace(experiment, cells=replace(cells, mean=mean, squares=0 * cells.squares))
        mean = np.where(is_lone_buyer, self.usual, cells.mean)
        return replace(experiment, cells=replace(cells, mean=mean))


def outcome_parts(experiment: CompressedLog) -> list[Part]:
    """Two parts if most people are alone in their cell and share one outcome; else the whole."""
    alone = experiment.cells.mean[experiment.cells.count == 1]
    if experiment.binary or 2 * len(alone) < experiment.rows:
        return [Part()]
    common = float(np.median(alone))
    others = alone[alone != common]
    if not 0 < 2 * len(others) < len(alone):
        return [Part()]
    share = len(others) * others.var() / (len(alone) * alone.var())
    # Where gains and losses cancel, the first part would hold nothing.
    if not _LEAST_SHARE < share < 1 - _LEAST_SHARE / 2:
        return [Part()]
    return [Part(common, float(others.mean()), is_excess) for is_excess in (False, True)]
