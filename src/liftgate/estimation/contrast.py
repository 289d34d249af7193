"""Paired comparisons of doubly robust scores, as sums that add up over partitions."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from liftgate.core.arrays import Floats, Integers, ratio, rows_of, sum_by
from liftgate.core.groups import map_blocks
from liftgate.estimation.doubly_robust import DoublyRobustScores
from liftgate.estimation.intervals import MANY_DEGREES, Contrast, Increment
from liftgate.estimation.noise import Noise
from liftgate.experiment import CompressedLog


class NetPrices(Protocol):
    """Each is (cells or 1) × arms. Net money under an arm is `worth * outcome - cost`."""

    @property
    def worth(self) -> Floats: ...
    @property
    def cost(self) -> Floats: ...


class _Moments(NamedTuple):
    """Sums over people, by group. A person has the weight w and the score v."""

    rows: Floats
    w: Floats
    wv: Floats
    ww: Floats
    wwv: Floats
    wwvv: Floats
    reach: Floats
    without_effect: Floats
    leverage: Floats
    leverage_squares: Floats
    pooled_variation: Floats
    third: Floats
    tail: Floats

    def variation(self) -> Floats:
        """Of the weighted scores around their mean, if people are independent."""
        mean = self.wv / self.w
        return np.maximum(self.wwvv - 2 * mean * self.wwv + mean**2 * self.ww, 0)

    def least_variation(self, noise: Noise) -> Floats:
        people = ratio(self.leverage**2, self.leverage_squares)
        return noise.least_variance(people) * self.leverage


@dataclass(frozen=True, eq=False)
class ContrastSums:
    """The sufficient statistics of a contrast."""

    # The fields of `_Moments` × groups.
    moments: Floats
    # `ww`, `wwv` and `wwvv` of whole units, and their number. A unit is a cluster, a person who
    # returns, or an independent person.
    of_units: Floats
    # Two rows: each arm's squared slopes, and its effective number of units.
    of_arms: Floats
    # With those that count for nothing.
    all_rows: int
    noise: Noise

    def __add__(self, other: "ContrastSums") -> "ContrastSums":
        summed = ("moments", "of_units", "of_arms", "all_rows")
        return replace(self, **{key: getattr(self, key) + getattr(other, key) for key in summed})

    @property
    def rows(self) -> int:
        return int(_Moments(*self.moments).rows.sum())

    def contrast(self) -> Contrast:
        (whole,) = self._increments(self.moments.sum(axis=1, keepdims=True))
        return whole.contrast

    def by_group(self) -> dict[int, Increment]:
        """For each group that holds anybody."""
        groups = np.flatnonzero(_Moments(*self.moments).w)
        return dict(zip(groups.tolist(), self._increments(self.moments[:, groups]), strict=True))

    def _increments(self, moments: Floats) -> list[Increment]:
        """One unit may be in several groups, so each group gets a share of the whole variation."""
        sums, (variation, pooled_variation, degrees) = _Moments(*moments), self._whole()
        independent = sums.variation()
        own = np.maximum(independent, sums.least_variation(self.noise))
        own, pooled = (ratio(each, each.sum()) for each in (own, sums.pooled_variation))
        group_degrees = np.maximum(degrees * np.where(own > 0, own, 1), 1)
        contrasts = map(
            Contrast,
            (sums.wv / sums.w).tolist(),
            (np.sqrt(own * variation) / sums.w).tolist(),
            (np.sqrt(pooled * pooled_variation) / sums.w).tolist(),
            (sums.without_effect / sums.w).tolist(),
            [each if each < MANY_DEGREES else None for each in group_degrees.tolist()],
            *ratio(np.array([sums.third, sums.tail]), independent * sums.w).tolist(),
        )
        sizes = sums.w.tolist(), sums.rows.tolist(), (sums.reach / sums.w).tolist()
        return list(map(Increment, contrasts, *sizes))

    def _whole(self) -> tuple[float, float, float]:
        """Of all groups: the variation, the pooled one, and Satterthwaite's degrees of freedom."""
        sums, (ww, wwv, wwvv, units) = _Moments(*self.moments.sum(axis=1)), self.of_units
        clustered = sums._replace(ww=ww, wwv=wwv, wwvv=wwvv).variation()
        variation = max(clustered * units / max(units - 1, 1), sums.least_variation(self.noise))
        # Clusters inflate the pooled variation as they do the other.
        design_effect = clustered / sums.variation() if sums.variation() else 1.0
        # Residuals are centred on each arm's own mean, which costs that arm one unit.
        slopes, arm_units = self.of_arms
        part, free = ratio(slopes, slopes.sum()), np.maximum(arm_units - 1, 1)
        inflation = 1 + (part / free).sum()
        degrees = 1 / (part**2 / free).sum() if part.any() else np.inf
        return inflation * variation, inflation * design_effect * sums.pooled_variation, degrees


def contrast(
    dr_scores: DoublyRobustScores,
    weights: Floats,
    prices: NetPrices | None = None,
    influence: Floats | float = 0.0,
    cell_weights: Floats | None = None,
) -> Contrast:
    """The mean of the scores summed with `weights`. The arguments are those of `contrast_sums`."""
    dr_scores.require_possible(weights)
    return contrast_sums(dr_scores, weights, prices, influence, cell_weights).contrast()


def contrast_sums(
    dr_scores: DoublyRobustScores,
    weights: Floats,
    prices: NetPrices | None = None,
    influence: Floats | float = 0.0,
    cell_weights: Floats | None = None,
    group: Integers | None = None,
    groups: int = 1,
) -> ContrastSums:
    """Sum the scores of one partition.

    Args:
        dr_scores: Each cell's doubly robust scores.
        weights: Cells × arms, or one row for all cells. Each row adds up to 0.
        prices: With these the contrast is in money, net of costs.
        influence: Each cell's part in the error of whatever else was estimated.
        cell_weights: How much each cell's people count, which must not depend on their arms or
            outcomes. A cell with 0 is left out.
        group: Each cell's group, for `ContrastSums.by_group`.
        groups: The number of groups.
    """
    experiment = dr_scores.experiment
    count, arms = experiment.cells.count, len(experiment.arms)
    cell_weights = np.ones(len(count)) if cell_weights is None else cell_weights
    values, squares = np.empty(len(count)), np.empty(len(count))
    offset = dr_scores.arm_offsets @ experiment.arm_rows / experiment.rows
    inverse_chances = _inverse_chances(experiment)

    def of_block(block: slice) -> tuple[Floats, Floats]:
        """The sums by group and by arm. Units span blocks, so it keeps their cells' moments."""

        def total(first: Floats, second: Floats) -> Floats:
            if group is None:
                return np.atleast_1d(np.einsum("c,c->", first, second))
            return sum_by(group[block], first * second, groups)

        some, w, cost = dr_scores.filter(block), cell_weights[block], np.zeros(1)
        cells, own = some.experiment.cells, rows_of(np.atleast_2d(weights), block)
        reach = np.broadcast_to(np.einsum("...a->...", np.abs(own)) / 2, w.shape)
        if prices is not None:
            costs = rows_of(prices.cost, block)
            cost = np.einsum("...a,...a->...", own, costs - costs[:, :1])
            own = own * rows_of(prices.worth, block)
        own = np.broadcast_to(own, (len(cells), arms))
        value, square, slope, level = some.moments(own)
        value += (influence[block] if isinstance(influence, np.ndarray) else influence) - cost
        if experiment.cells.unit is not None:
            values[block], squares[block] = value, square
        people, totals, ww, slope = cells.count * w, cells.count * value, w * w, w * slope
        # What a squared residual adds to the variation, on average over the arms.
        leverage = ww * np.einsum("ca,ca,ca->c", own, own, inverse_chances(some.experiment))
        variation = cells.count * some.residual**2 + some.squares
        squared, counts = slope * slope, np.sign(w)
        by_arm, cubed = (cells.count * squared, cells.count * counts), variation * squared * slope
        by_group = _Moments(
            rows=total(cells.count, counts),
            w=total(cells.count, w),
            wv=total(w, totals),
            ww=total(cells.count, ww),
            wwv=total(ww, totals),
            wwvv=total(ww, totals * value + square),
            reach=total(people, reach),
            # Where arms pay differently for an outcome, part of the cost falls without an effect.
            without_effect=total(people, level * (some.baseline + offset) - cost),
            leverage=total(cells.count, leverage),
            leverage_squares=total(cells.count, leverage**2),
            pooled_variation=total(variation, leverage),
            third=total(cubed, dr_scores.noise.skew.take(cells.arm)),
            tail=total(cubed, dr_scores.noise.tail.take(cells.arm)),
        )
        return np.array(by_group), np.array([sum_by(cells.arm, each, arms) for each in by_arm])

    parts = zip(*map_blocks(of_block, len(count)), strict=True)
    moments, (slopes, arm_rows) = (np.sum(part, axis=0) for part in parts)
    sums = _Moments(*moments.sum(axis=1))
    of_units = [sums.ww, sums.wwv, sums.wwvv]
    if (unit := experiment.unit_of_cell) is not None:
        alone = experiment.cells.independent
        w, wv = (sum_by(unit, count * cell_weights * ~alone * each) for each in (1.0, values))
        lone = cell_weights**2 * alone
        of_units = [
            (w * w).sum() + (lone * count).sum(),
            (w * wv).sum() + (lone * count * values).sum(),
            (wv * wv).sum() + (lone * (count * values**2 + squares)).sum(),
        ]
    by_unit = np.array([*of_units, experiment.units * sums.rows / experiment.rows])
    of_arms = np.array([slopes, experiment.arm_units * ratio(arm_rows, experiment.arm_rows)])
    return ContrastSums(moments, by_unit, of_arms, experiment.rows, dr_scores.noise)


def _inverse_chances(whole: CompressedLog) -> Callable[[CompressedLog], Floats]:
    """For some of its cells, one over the chance of each arm that they could get."""
    chances, arms = whole.design.probabilities, len(whole.arms)
    by_design, is_unknown = ratio(1, chances), np.isnan(chances[:, 0])
    if not is_unknown.any():
        return lambda some: by_design.take(some.cells.design, axis=0)
    usual = sum_by(whole.cells.arm, whole.cells.count / whole.propensity**2, arms) / whole.rows

    def with_guesses(some: CompressedLog) -> Floats:
        """Only the taken arm's chance was logged. Another has the rest, or its usual if less."""
        cells, taken = some.cells, some.propensity
        guessed = np.maximum(usual * (arms > 2), 1 / np.maximum(1 - taken[:, None], 1 / whole.rows))
        guessed[np.arange(len(cells)), cells.arm] = 1 / taken
        return np.where(is_unknown[cells.design, None], guessed, by_design[cells.design])

    return with_guesses


def arm_weights(arms: int, arm: int) -> Floats:
    """The contrast of one arm with control."""
    weights = np.zeros(arms)
    weights[arm] += 1
    weights[0] -= 1
    return weights


def over_control(shares: Floats) -> Floats:
    """The contrast of a policy's shares with control for all."""
    weights = shares.copy()
    weights[..., 0] -= 1
    return weights
