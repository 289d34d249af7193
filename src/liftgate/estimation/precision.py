"""How much each wave can say about a difference between arms, known before any outcome."""

import numpy as np

from liftgate.core.arrays import Floats, Integers, ratio, sum_by
from liftgate.experiment import CompressedLog


def precision_by_wave(experiment: CompressedLog) -> Floats:
    """One over the mean of Σ 1 / p among the people of a wave: p (1 − p) for two arms.

    Everybody in a wave gets the same figure, whatever their own chances, so that weighting by it
    favours no kind of person. Rows that came later, or from a policy that explored, are waves too.
    The table ends in a 0, for any wave that these rows lack.
    """
    cells, chances, wave = experiment.cells, experiment.design.probabilities, _waves(experiment)
    spread = ratio(1, chances).sum(axis=1).take(cells.design)
    if (is_unknown := np.isnan(chances[:, 0])).any():
        # Where only the taken arm's chance is logged, its inverse square has that sum as mean.
        spread = np.where(is_unknown[cells.design], experiment.propensity**-2.0, spread)
    return np.append(ratio(sum_by(wave, cells.count), sum_by(wave, cells.count * spread)), 0.0)


def wave_precision(experiment: CompressedLog, by_wave: Floats | None = None) -> Floats:
    """Each cell's, by default from these cells' own `precision_by_wave`."""
    by_wave = precision_by_wave(experiment) if by_wave is None else by_wave
    return by_wave.take(_waves(experiment), mode="clip")


def _waves(experiment: CompressedLog) -> Integers:
    wave = experiment.arrival.astype(np.int64) * len(experiment.waves) + experiment.wave
    return 2 * wave + experiment.design.logged.take(experiment.cells.design)
