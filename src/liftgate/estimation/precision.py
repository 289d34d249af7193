"""How much each wave can say about a difference between arms, known before any outcome."""

from dataclasses import dataclass

import numpy as np

from liftgate.core.arrays import Floats, Integers, sum_by
from liftgate.experiment import Experiment


def wave_precision(experiment: Experiment) -> Floats:
    return WavePrecision.of(experiment).of_cells(experiment)


@dataclass(frozen=True, eq=False)
class WavePrecision:
    """One over the mean of Σ 1 / p among the people of a wave: p (1 − p) for two arms.

    Everybody in a wave gets the same figure, whatever their own chances, so that weighting by it
    favours no kind of person. Rows that came later, or from a policy that explored, are waves too.
    """

    # It ends in a 0, for any wave that the rows behind it lacked.
    by_wave: Floats

    @classmethod
    def of(cls, experiment: Experiment) -> "WavePrecision":
        cells, chances = experiment.cells, experiment.design.probabilities
        inverse = np.divide(1, chances, out=np.zeros_like(chances), where=chances != 0).sum(axis=1)
        spread, wave = inverse.take(cells.design), _waves(experiment)
        if np.isnan(inverse).any():
            # Where only the taken arm's chance is logged, its inverse square has that sum as mean.
            spread = np.where(np.isnan(spread), experiment.propensity**-2.0, spread)
        totals = np.maximum(sum_by(wave, cells.count * spread), 1)
        return cls(np.append(sum_by(wave, cells.count) / totals, 0.0))

    def of_cells(self, experiment: Experiment) -> Floats:
        return self.by_wave.take(_waves(experiment), mode="clip")


def _waves(experiment: Experiment) -> Integers:
    wave = experiment.arrival.astype(np.int64) * len(experiment.waves) + experiment.wave
    return 2 * wave + experiment.design.logged.take(experiment.cells.design)
