"""Does a covariate predict the arm? Score tests on its bins, with the variance under the null.

Arms are compared over all waves and within each, so a fault in one wave is not diluted.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtr

from liftgate.core.arrays import Flags, Floats, Integers
from liftgate.core.groups import distinct, hash_rows
from liftgate.validation.bins import CovariateBins
from liftgate.validation.criteria import Figure, smallest
from liftgate.validation.cross_tables import cross_sums, numbered
from liftgate.validation.units import Covariate, Units

# Smaller blocks say little about their own shares, so their declared probabilities are used.
FEWEST_IN_BLOCK = 10
# A group that reaches an arm this much less often than was logged is partly shut out of it.
_SHUT_OUT = 0.5


def tail(excess: Floats, variance: Floats, step: Floats | float = 1.0) -> Floats:
    """The two-sided p-value of a sum of independent terms, none larger than `step`.

    The exponent is Bennett's. It is the normal one for large counts, but keeps the long tail of
    small ones, where a normal approximation would raise false alarms.
    """
    variance = np.maximum(variance / step**2, 1e-9)
    ratio = np.abs(excess) / step / variance
    deviance = 2 * variance * ((1 + ratio) * np.log1p(ratio) - ratio)
    p_values: Floats = 2 * ndtr(-np.sqrt(np.maximum(deviance, 0)))
    return p_values


class _Way:
    """Some of the units, and one way to compare their arms. Tables are waves × arms × bins."""

    def __init__(self, units: Units, chosen: Flags) -> None:
        self.units, self.arms = units, len(units.experiment.arms)
        # A slice where it is all of them, to save copies.
        self.which = slice(None) if chosen.all() else chosen
        self.count = units.count[self.which]
        self.blocks, self.block = numbered(units.block[self.which])
        wave = units.block_wave[self.blocks] * (not units.over_waves)
        self.waves, self.block_wave = numbered(wave)
        self.slot = units.arm[self.which]
        if len(self.waves) > 1:
            self.slot = (self.block_wave * self.arms).take(self.block) + self.slot

    def _table(self, bins: CovariateBins, values: Floats | None) -> Floats:
        shape = (len(self.waves) * self.arms, bins.size)
        sums = cross_sums(self.slot, bins.codes[self.which], values, shape)
        return self._with_total(sums)

    def _with_total(self, sums: Floats) -> Floats:
        """Rows for each wave and arm as a table, with all waves together as one more."""
        table = sums.reshape(len(self.waves), self.arms, -1)
        return np.concatenate([table, table.sum(axis=0, keepdims=True)])

    def _by_wave(self, weights: Floats, wave: Integers) -> csr_array:
        """The matrix that adds up groups by wave and arm, with `weights` of groups × arms."""
        row = wave[:, None] * self.arms + np.arange(self.arms)
        column = np.repeat(np.arange(len(wave)), self.arms)
        shape = (len(self.waves) * self.arms, len(wave))
        return csr_array((weights.ravel(), (row.ravel(), column)), shape)

    def _worst(
        self, p_values: Floats, found: Floats, expected: Floats, words: list[str], prefix: str = ""
    ) -> list[Figure]:
        """The smallest p-value over all waves and the smallest within one, each corrected. The
        arms of `p_values` are the last ones."""
        waves, names = len(self.waves), self.units.experiment.arms
        pooled, each = slice(waves, waves + 1), slice(0, waves)
        scopes = [pooled]
        if waves > 1:
            scopes = [pooled, each] if self.units.independent is self.units else [each]
        figures = []
        for scope in scopes if p_values.size else ():
            tests = p_values[scope]
            wave, row, contrast = np.unravel_index(np.argmin(tests), tests.shape)
            arm = row + self.arms - tests.shape[1]
            at = (scope.start + wave, arm, contrast)
            where = self.units.in_wave(int(self.waves[wave])) if scope is each else ""
            complaint = (
                f"{prefix}{words[contrast]} is {100 * found[at]:.3g}% in {names[arm]!r}{where}, "
                f"where {100 * expected[at]:.3g}% is expected"
            )
            figures.append(Figure(min(float(tests.min()) * tests.size, 1), complaint, place=where))
        return figures


class Blocked(_Way):
    """Within a block everybody had the same chances, so arms can be shuffled among its members."""

    def __init__(self, units: Units, chosen: Flags) -> None:
        super().__init__(units, chosen)
        sizes = units.sizes[self.blocks]
        self.people = sizes.sum(axis=1, keepdims=True)
        # Counting is quicker than adding up ones.
        self.weights = None if self.people.sum() == len(self.count) else self.count
        shares = sizes / self.people
        correction = self.people / np.maximum(self.people - 1, 1)
        self.expect = self._by_wave(shares, self.block_wave)
        self.vary = self._by_wave(shares * (1 - shares) * correction, self.block_wave)

    def test(self, bins: CovariateBins) -> list[Figure]:
        table = self._table(bins, self.weights)
        by_block = table[:-1].sum(axis=1)
        if len(self.blocks) > len(self.waves):
            shape = (len(self.blocks), bins.size)
            by_block = cross_sums(self.block, bins.codes[self.which], self.weights, shape)
        weights, words = bins.contrasts(by_block.sum(axis=0))
        if not words:
            return []
        totals = by_block @ weights
        squares = by_block @ weights**2 - totals**2 / self.people
        found, expected = table @ weights, self._with_total(self.expect @ totals)
        p_values = tail(found - expected, self._with_total(self.vary @ squares))
        sizes = np.maximum(table.sum(axis=2, keepdims=True), 1)
        # With two arms, one's test mirrors the other's.
        distinct = p_values[:, 1 if self.arms == 2 else 0 :]
        return self._worst(distinct, found / sizes, expected / sizes, words)


@dataclass(frozen=True, eq=False)
class _WeightSums:
    """Tables of the people who could get an arm, its weights' sum, and a typical weight."""

    people: Floats
    totals: Floats
    typical: Floats


class Weighted(_Way):
    """Weighted by one over its probability, an arm stands for all who could get it, in each bin."""

    def __init__(self, units: Units, chosen: Flags) -> None:
        super().__init__(units, chosen)
        weight = 1 / units.propensity[self.which]
        self.weights, self.squares = self.count * weight, self.count * weight**2
        chances = units.probabilities[self.blocks]
        self.heaviest = 1 / np.where(chances > 0, chances, 1).min(axis=0)
        np.maximum.at(self.heaviest, units.arm[self.which], weight)
        # Blocks of one wave with the same possible arms are counted together.
        possible = chances != 0
        first, offer = distinct(hash_rows([self.block_wave, *possible.T], len(possible)))
        self.offer = offer.take(self.block)
        self.reach = self._by_wave(possible[first].astype(np.float64), self.block_wave[first])

    def _sums(self, bins: CovariateBins) -> _WeightSums:
        shape = (self.reach.shape[1], bins.size)
        by_offer = cross_sums(self.offer, bins.codes[self.which], self.count, shape)
        people = self._with_total(self.reach @ by_offer)
        totals, squares = self._table(bins, self.weights), self._table(bins, self.squares)
        # A sample tends to miss the heavy weights. If the probabilities are right, those make up
        # whatever the weights fall short by; each bin is credited with them, and with one more.
        heaviest = self.heaviest[:, None]
        missed = np.maximum(people - totals, 0) + heaviest
        return _WeightSums(people, totals, (squares + missed * heaviest) / (totals + missed))

    def test(self, bins: CovariateBins) -> list[Figure]:
        sums = self._sums(bins)
        people, totals, typical = sums.people, sums.totals, sums.typical
        weights, words = bins.contrasts(people[-1].max(axis=0))
        overall = people @ weights / _all_bins(people)

        def around_overall(values: Floats) -> Floats:
            squares = values @ weights**2 - 2 * overall * (values @ weights)
            total: Floats = squares + overall**2 * values.sum(axis=2, keepdims=True)
            return total.clip(min=0)

        step = around_overall(people * typical**2) / (around_overall(people * typical) + 1e-9)
        excess = totals @ weights - overall * totals.sum(axis=2, keepdims=True)
        p_values = tail(excess, around_overall(people * (typical - 1)), np.maximum(step, 1))
        found = totals @ weights / _all_bins(totals)
        return self._worst(p_values, found, overall, words, "after weighting, ")

    def shortfall(self, bins: CovariateBins) -> list[Figure]:
        """The test that no group of people is missing from an arm."""
        sums = self._sums(bins)
        people, typical = sums.people, sums.typical
        weights, words = bins.contrasts(people[-1].max(axis=0))
        found, expected = sums.totals @ weights, people @ weights
        variance = (people * (typical - 1)) @ weights**2
        step = np.maximum((people * typical) @ weights / np.maximum(expected, 1e-9), 1)
        p_values = np.where(found < _SHUT_OUT * expected, tail(found - expected, variance, step), 1)
        everybody = _all_bins(people)
        return self._worst(
            p_values, found / everybody, expected / everybody, words, "after weighting, "
        )

    def weight_totals(self, below: float = np.inf) -> list[Figure]:
        """The test that each arm's weights add up to all who could get it. Only weights that
        stand for a share `below` this are held against an arm."""
        sums = self._sums(CovariateBins(np.zeros(len(self.units.arm), dtype=np.uint8), 1, "", None))
        people, typical = sums.people, sums.typical
        reach = sums.totals / _all_bins(people)
        p_values = tail(sums.totals - people, people * (typical - 1), typical)
        words = [f"the share of the {self.units.noun} that the logged probabilities account for"]
        return self._worst(np.where(reach < below, p_values, 1), reach, np.ones_like(reach), words)


def _all_bins(table: Floats) -> Floats:
    sums: Floats = table.sum(axis=2, keepdims=True)
    return sums.clip(min=1)


class BalanceTest:
    """Compares arms within blocks where it can, and by weighting elsewhere."""

    def __init__(self, units: Units) -> None:
        self.units = units
        small = ~units.observed & (units.sizes.sum(axis=1) < FEWEST_IN_BLOCK)
        logged = np.isnan(units.probabilities).any(axis=1)
        by_weight = (logged | small).take(units.block)
        self.blocked = None if by_weight.all() else Blocked(units, ~by_weight)
        if by_weight.any():
            by_weight &= (units.propensity > 0) & (units.propensity <= 1)
        self.weighted = Weighted(units, by_weight) if by_weight.any() else None

    @classmethod
    def every_view(cls, units: Units) -> list["BalanceTest"]:
        """The test of `units`; and where they keep their arm, one of their means over waves."""
        return [cls(units), *([] if units.independent is units else [cls(units.independent)])]

    def bins(self, covariate: Covariate) -> CovariateBins:
        return CovariateBins.of(covariate, self.units.count)

    def test(self, bins: CovariateBins) -> list[Figure]:
        return [figure for way in (self.blocked, self.weighted) if way for figure in way.test(bins)]

    def shortfall(self, bins: CovariateBins) -> list[Figure]:
        return self.weighted.shortfall(bins) if self.weighted else []

    def weight_totals(self, below: float = np.inf) -> list[Figure]:
        if self.weighted is None or not np.isnan(self.units.probabilities).any():
            return []
        return smallest(self.weighted.weight_totals(below))
