"""Alpha spending: how many standard errors a launch needs, however often the gate looks.

A series is the looks at one kind of candidate under the same settings. Its main look is an ordinary
fixed-size test, and spends most of the error. docs/gate.md derives the boundaries.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import isclose
from statistics import NormalDist

import numpy as np

from liftgate.estimation.intervals import Contrast, Increment

# Of the error for one kind of candidate: what the first series may spend. Series k > 1 gets
# 1 / (k (k - 1)) of the rest, and those shares add up to 1.
_FIRST_SERIES = 0.9
# Of a series' error: what all looks after the main one may spend, and all before a planned size.
_LATER_LOOKS, _EARLY_LOOKS = 0.15, 0.05
_NORMAL = NormalDist()


@dataclass(frozen=True)
class Series:
    of_policy: bool
    number: int
    # The rows and the gain at its main look, once that is spent.
    main_rows: float = 0.0
    main_gain: float | None = None

    def error(self, confidence: float) -> float:
        """The trained policy's series have half of all the error, and the fixed arms' the rest."""
        later = (1 - _FIRST_SERIES) / max(self.number * (self.number - 1), 1)
        return (1 - confidence) / 2 * (_FIRST_SERIES if self.number == 1 else later)

    def is_main_look(self, gain: float) -> bool:
        """Looking at the same evidence again spends nothing."""
        return self.main_gain is not None and isclose(self.main_gain, gain)


def early_boundary(error: float, fraction: float) -> float:
    """At this fraction of the planned rows: O'Brien and Fleming's, for any number of looks."""
    return float(-_NORMAL.inv_cdf(_EARLY_LOOKS * error / 2) / np.sqrt(fraction))


def main_boundary(error: float, is_planned: bool) -> float:
    return -_NORMAL.inv_cdf((1 - _LATER_LOOKS - _EARLY_LOOKS * is_planned) * error)


def later_boundary(error: float, increments: Sequence[Increment], main_rows: float) -> float:
    """Ville's inequality for a flat mixture over gains, from the mass that the main look left."""
    rows = np.cumsum([0, *(each.rows for each in increments)])
    variance = np.cumsum([0, *((e.weight * e.contrast.cautious_error) ** 2 for e in increments)])
    # A policy that treated nobody at first had no variance then.
    at_main = np.interp(main_rows, rows, variance) or variance[np.argmax(variance > 0)]
    main = main_boundary(error, is_planned=False)
    left = (main * _NORMAL.cdf(main) + _NORMAL.pdf(main)) * _NORMAL.pdf(0)
    growth = variance[-1] / at_main if at_main else 1.0
    return float(np.sqrt(2 * np.log(left / (_LATER_LOOKS * error)) + np.log(growth)))


def simes_bounds(
    tests: Mapping[str, tuple[Contrast, float]], margin: float, is_planned: bool
) -> dict[str, float]:
    """Gains that all pass at the sum of their errors may each use that sum (Simes's test). It holds
    since they share a rival, and so err together. Returns the lower limits of those that pass."""
    errors = main_boundary(sum(error for _, error in tests.values()), is_planned) if tests else 0
    bounds = {name: gain.bound(-errors) for name, (gain, _) in tests.items()}
    passing = {name: test for name, test in tests.items() if bounds[name] > margin}
    return bounds if len(passing) == len(tests) else simes_bounds(passing, margin, is_planned)


def winners_curse(gain: Contrast, needed: float) -> float:
    """How much a gain overstates, on average, given that it had to exceed `needed` to be launched:
    the mean of a normal error that is cut off there (one step of Whitehead's correction)."""
    if gain.standard_error == 0:
        return 0.0
    lead = max(gain.value - needed, 0.0) / gain.standard_error
    return gain.standard_error * _NORMAL.pdf(lead) / _NORMAL.cdf(lead)
