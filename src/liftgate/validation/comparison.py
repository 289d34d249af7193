"""Does a column predict the arm? Score tests on its bins, with the variance under the null."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from liftgate.arrays import Flags, Floats, Integers, sum_by
from liftgate.validation.bins import Bins
from liftgate.validation.rule import Figure
from liftgate.validation.tables import cross_sums, numbered
from liftgate.validation.trials import Column, Trials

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


def smallest(figures: Iterable[Figure], feature: str | None = None) -> list[Figure]:
    """Several p-values as one, corrected for their number; nothing if there are none."""
    found = list(figures)
    if not found:
        return []
    worst = min(found, key=lambda figure: figure.value)
    return [Figure(min(worst.value * len(found), 1.0), worst.complaint, feature)]


@dataclass(frozen=True, eq=False)
class _Entries:
    """Some of the trials. `which` is a slice where it is all of them, to save copies."""

    which: Flags | slice
    arm: Integers
    count: Floats

    @classmethod
    def of(cls, trials: Trials, chosen: Flags) -> "_Entries":
        which = slice(None) if chosen.all() else chosen
        return cls(which, trials.arm[which], trials.count[which])


def _table(group: Integers, groups: int, bins: Bins, entries: _Entries, values: Floats) -> Floats:
    """Sums of `values`, groups × bins."""
    return cross_sums(group, bins.codes[entries.which], values, (groups, bins.size))


class Blocked:
    """Within a block everybody had the same chances, so arms can be shuffled among its members."""

    def __init__(self, trials: Trials, chosen: Flags) -> None:
        self.names = trials.experiment.arms
        self.entries = entries = _Entries.of(trials, chosen)
        used, self.block = numbered(trials.block[entries.which])
        self.blocks = len(used)
        shape = (self.blocks, len(self.names))
        self.sizes = cross_sums(self.block, entries.arm, entries.count, shape)

    def test(self, bins: Bins) -> list[Figure]:
        entries, arms = self.entries, len(self.names)
        by_arm = _table(entries.arm, arms, bins, entries, entries.count)
        by_block = by_arm.sum(axis=0, keepdims=True)
        if self.blocks > 1:
            by_block = _table(self.block, self.blocks, bins, entries, entries.count)
        weights, words = bins.contrasts(by_arm.sum(axis=0))
        people = self.sizes.sum(axis=1, keepdims=True)
        shares, totals = self.sizes / people, by_block @ weights
        squares = by_block @ weights**2 - totals**2 / people
        variance = (shares * (1 - shares) * people / np.maximum(people - 1, 1)).T @ squares
        found, expected = by_arm @ weights, shares.T @ totals
        # With two arms, one's test mirrors the other's.
        p_values = tail(found - expected, variance)[1 if arms == 2 else 0 :]
        arm_sizes = np.maximum(self.sizes.sum(axis=0), 1)[:, None]
        return _worst(p_values, found / arm_sizes, expected / arm_sizes, self.names, words, "")


class Weighted:
    """Weighted by one over its probability, each arm stands for everybody, in every bin."""

    def __init__(self, trials: Trials, chosen: Flags) -> None:
        self.names = trials.experiment.arms
        self.entries = entries = _Entries.of(trials, chosen)
        weight = 1 / trials.propensity[entries.which]
        self.weights, self.squares = entries.count * weight, entries.count * weight**2
        self.heaviest = np.ones(len(self.names))
        np.maximum.at(self.heaviest, entries.arm, weight)

    def tally(self, bins: Bins) -> tuple[Floats, Floats, Floats]:
        """People per bin; and, arms × bins, the weights' sum and a typical weight."""
        entries, arms = self.entries, len(self.names)
        people = sum_by(bins.codes[entries.which], entries.count, bins.size)
        totals = _table(entries.arm, arms, bins, entries, self.weights)
        squares = _table(entries.arm, arms, bins, entries, self.squares)
        # A sample tends to miss the heavy weights. If the probabilities are right, those make up
        # whatever the weights fall short by; each bin is credited with them, and with one more.
        heaviest = self.heaviest[:, None]
        missed = np.maximum(people - totals, 0) + heaviest
        return people, totals, (squares + missed * heaviest) / (totals + missed)

    def test(self, bins: Bins) -> list[Figure]:
        people, totals, typical = self.tally(bins)
        weights, words = bins.contrasts(people)
        overall = people @ weights / people.sum()
        spread = people[:, None] * (weights - overall) ** 2
        variance = (typical - 1) @ spread
        step = np.maximum(typical**2 @ spread / np.maximum(typical @ spread, 1e-9), 1)
        p_values = tail(totals @ (weights - overall), variance, step)
        found = totals @ weights / np.maximum(totals.sum(axis=1, keepdims=True), 1)
        expected = np.broadcast_to(overall, found.shape)
        return _worst(p_values, found, expected, self.names, words, "after weighting, ")

    def shortfall(self, bins: Bins) -> list[Figure]:
        """The test that no group of people is missing from an arm."""
        people, totals, typical = self.tally(bins)
        weights, words = bins.contrasts(people)
        found, expected = totals @ weights, people @ weights
        variance = (typical - 1) @ (people[:, None] * weights**2)
        step = np.maximum(typical @ (people[:, None] * weights) / expected, 1)
        p_values = np.where(found < _SHUT_OUT * expected, tail(found - expected, variance, step), 1)
        due = np.broadcast_to(expected / people.sum(), found.shape)
        return _worst(p_values, found / people.sum(), due, self.names, words, "after weighting, ")


def _worst(
    p_values: Floats,
    found: Floats,
    expected: Floats,
    arms: tuple[str, ...],
    words: list[str],
    prefix: str,
) -> list[Figure]:
    """The smallest of `p_values`, whose rows are the last arms, corrected for their number."""
    if not p_values.size:
        return []
    row, contrast = np.unravel_index(np.argmin(p_values), p_values.shape)
    arm = row + len(arms) - len(p_values)
    complaint = (
        f"{prefix}{words[contrast]} is {100 * found[arm, contrast]:.3g}% in {arms[arm]!r}, "
        f"where {100 * expected[arm, contrast]:.3g}% is expected"
    )
    return [Figure(min(float(p_values.min()) * p_values.size, 1.0), complaint)]


class Comparison:
    """Compares arms within blocks where it can, and by weighting elsewhere."""

    def __init__(self, trials: Trials) -> None:
        self.trials = trials
        small = ~trials.observed & (trials.sizes.sum(axis=1) < FEWEST_IN_BLOCK)
        logged = np.isnan(trials.probabilities).any(axis=1)
        # Weighting needs every arm to have been possible.
        by_weight = (logged | small & (trials.probabilities > 0).all(axis=1))[trials.block]
        usable = trials.fresh & (trials.propensity > 0) & (trials.propensity <= 1)
        blocked, weighted = trials.fresh & ~by_weight, usable & by_weight
        self.blocked = Blocked(trials, blocked) if blocked.any() else None
        self.weighted = Weighted(trials, weighted) if weighted.any() else None

    def bins(self, column: Column) -> Bins:
        return Bins.of(column, self.trials.count)

    def test(self, bins: Bins) -> list[Figure]:
        return [figure for way in (self.blocked, self.weighted) if way for figure in way.test(bins)]
