"""Does a covariate predict the arm? Score tests on its bins, with the variance under the null.

Arms are compared over all waves and within each, so a fault in one wave is not diluted.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from liftgate.core.arrays import Floats
from liftgate.core.groups import cross_sums
from liftgate.validation.covariates import Covariate, of_feature
from liftgate.validation.criteria import Figure
from liftgate.validation.tables import numbered, tail
from liftgate.validation.units import Units, in_wave


@dataclass(frozen=True, eq=False)
class _BinCounts:
    """Waves × arms × bins: the units, what the design leads one to expect, the variance of the
    difference, and what one unit typically adds to it."""

    found: Floats
    expected: Floats
    variance: Floats
    step: Floats | float


class ArmComparison:
    """Where every arm's probability is known, it counts units. Where only that of the arm taken
    was logged, it weights them by its inverse, so that an arm stands for all who could get it."""

    def __init__(self, units: Units, pooled: bool = True) -> None:
        """`pooled` says whether the waves are independent, so that they can be added up."""
        self.units, self.pooled, self._arms = units, pooled, len(units.experiment.arms)
        self._waves, self._block_wave = numbered(units.block_wave)
        self._slot = (self._block_wave * self._arms).take(units.block) + units.arm
        self._people = np.bincount(self._block_wave, units.sizes.sum(axis=1))[:, None, None]
        self.is_weighted = bool(np.isnan(units.probabilities).any())
        # Counting is quicker than adding up ones.
        self._count = None if self._people.sum() == len(units.count) else units.count
        if self.is_weighted:
            self._weight = 1 / np.where(units.propensity > 0, units.propensity, np.inf)
            self._heaviest = 1 / np.where(units.probabilities > 0, units.probabilities, 1).min(0)
            np.maximum.at(self._heaviest, units.arm, self._weight)
            self._expect = self._over_blocks((units.probabilities != 0).astype(np.float64))
        else:
            self._expect = self._over_blocks(units.shares)
            self._vary = self._over_blocks(units.shares * (1 - units.shares))

    @cached_property
    def features(self) -> dict[str, list[Covariate]]:
        """What the arms are compared on, for each feature."""
        names = self.units.experiment.schema.names
        return {name: list(of_feature(self.units, place)) for place, name in enumerate(names)}

    def _over_blocks(self, weights: Floats) -> csr_array:
        """The matrix that adds up blocks by wave and arm, with `weights` of blocks × arms."""
        row = self._block_wave[:, None] * self._arms + np.arange(self._arms)
        column = np.repeat(np.arange(len(weights)), self._arms)
        shape = (len(self._waves) * self._arms, len(weights))
        return csr_array((weights.ravel(), (row.ravel(), column)), shape)

    def _tables(self, bins: Covariate) -> _BinCounts:
        units, shape = self.units, (len(self._waves), self._arms, bins.size)

        def table(values: Floats | None) -> Floats:
            sums = cross_sums(self._slot, bins.codes, values, (shape[0] * shape[1], bins.size))
            return sums.reshape(shape)

        counts = table(self._count)
        by_block = counts.sum(axis=1)
        if len(units.sizes) > len(self._waves):
            by_block = cross_sums(
                units.block, bins.codes, self._count, (len(units.sizes), bins.size)
            )
        expected = (self._expect @ by_block).reshape(shape)
        if not self.is_weighted:
            return _BinCounts(counts, expected, (self._vary @ by_block).reshape(shape), 1.0)
        found, squares = (table(units.count * self._weight**power) for power in (1, 2))
        # A sample tends to miss the heavy weights. If the probabilities are right, those make up
        # whatever the weights fall short by; each bin is credited with them, and with one more.
        heaviest = self._heaviest[:, None]
        missed = np.maximum(expected - found, 0) + heaviest
        typical = (squares + missed * heaviest) / (found + missed)
        return _BinCounts(found, expected, expected * (typical - 1), typical)

    def balance_of(self, label: str, values: NDArray[Any]) -> list[Figure]:
        return self.balance(Covariate.of_numbers(label, values, self.units.count))

    def balance(self, bins: Covariate) -> list[Figure]:
        """The tests that each arm holds the same mix of bins, however many units it has."""
        tables = self._tables(bins)
        weights, words = bins.contrasts(tables.expected.sum(axis=(0, 1)))
        centre = tables.variance @ weights / _all_bins(tables.variance)

        def spread(values: Floats) -> Floats:
            squares = values @ weights**2 - 2 * centre * (values @ weights)
            total: Floats = squares + centre**2 * values.sum(axis=2, keepdims=True)
            return total.clip(min=0)

        surplus = tables.found - tables.expected
        excess = _with_total(surplus @ weights - centre * surplus.sum(axis=2, keepdims=True))
        # Centring takes one degree of freedom from each wave, which is half of a pair's.
        correction = self._people / np.maximum(self._people - 1, 1)
        variance = _with_total(correction * spread(tables.variance))
        step = _with_total(spread(tables.variance * tables.step)) / (variance + 1e-9)
        p_values = tail(excess, variance, bins.step * np.maximum(step, 1))
        found, expected = (
            _with_total(table) @ weights / _all_bins(_with_total(table))
            for table in (tables.found, tables.expected)
        )
        # With two arms, the count of one mirrors the other's.
        mirrored = self._arms == 2 and not self.is_weighted
        return self._worst(p_values[:, int(mirrored) :], found, expected, words)

    def reach(self, bins: Covariate | None, below: float) -> list[Figure]:
        """The tests that each arm's weights add up to all who could get it, or to those in each
        of some `bins`. Only weights that stand for a share `below` this are held against it."""
        if not self.is_weighted:
            return []
        everybody = Covariate(np.zeros(len(self._slot), dtype=np.uint8), 1, "")
        tables = self._tables(bins or everybody)
        words = [f"the share of the {self.units.noun} that the logged probabilities account for"]
        weights = np.ones((1, 1))
        if bins is not None:
            weights, words = bins.contrasts(tables.expected.sum(axis=(0, 1)))
        found, expected, steps = (
            _with_total(table) @ weights
            for table in (tables.found, tables.expected, tables.expected * tables.step)
        )
        step = np.maximum(steps / np.maximum(expected, 1e-9), 1)
        p_values = tail(found - expected, _with_total(tables.variance) @ weights**2, step)
        people = _all_bins(_with_total(tables.expected))
        p_values = np.where(found / np.maximum(expected, 1e-9) < below, p_values, 1)
        return self._worst(p_values, found / people, expected / people, words)

    def _worst(
        self, p_values: Floats, found: Floats, expected: Floats, words: list[str]
    ) -> list[Figure]:
        """The smallest p-value over all waves and the smallest within one, each corrected. The
        arms of `p_values` are the last ones."""
        waves, experiment, figures = len(self._waves), self.units.experiment, []
        scopes = [slice(waves, waves + 1)] * self.pooled + [slice(0, waves)] * (waves > 1)
        for scope in scopes if words else ():
            tests = p_values[scope]
            wave, row, contrast = np.unravel_index(np.argmin(tests), tests.shape)
            at = (scope.start + wave, row + self._arms - tests.shape[1], contrast)
            place = ""
            if scope.start == 0:
                place = in_wave(experiment, int(self._waves[wave]), self._people[wave].item())
            complaint = (
                f"{'after weighting, ' * self.is_weighted}{words[contrast]} is "
                f"{100 * found[at]:.3g}% in {experiment.arms[at[1]]!r}{place}, "
                f"where {100 * expected[at]:.3g}% is expected"
            )
            figures.append(Figure(min(float(tests.min()) * tests.size, 1), complaint, place=place))
        return figures


def _with_total(table: Floats) -> Floats:
    """With all waves together as one more."""
    return np.concatenate([table, table.sum(axis=0, keepdims=True)])


def _all_bins(table: Floats) -> Floats:
    sums: Floats = table.sum(axis=2, keepdims=True)
    return sums.clip(min=1e-9)
