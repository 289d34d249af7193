"""Paired comparisons of doubly robust scores, with intervals that hold for rare outcomes too."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import NamedTuple, Protocol

import numpy as np

from liftgate.core.arrays import Floats, Integers, sum_by
from liftgate.core.estimate import Estimate
from liftgate.core.groups import map_blocks
from liftgate.estimation.doubly_robust import DoublyRobustScores, Noise, row_totals
from liftgate.experiment import Experiment

Z_95 = NormalDist().inv_cdf(0.975)
# From here on, Student's t is the normal distribution to three digits.
_MANY_DEGREES = 2_000
# Further out, its quantiles overflow.
_FAINTEST_TAIL = 1e-30
# Against the people whom a contrast concerns, the variance among all counts as this many, or as
# enough people to hold this many responders.
_PRIOR_PEOPLE = 1_000
_PRIOR_RESPONDERS = 3


class Prices(Protocol):
    """Each is (cells or 1) × arms. Net money under an arm is `worth * outcome - cost`."""

    @property
    def worth(self) -> Floats: ...
    @property
    def cost(self) -> Floats: ...


@dataclass(frozen=True)
class Contrast:
    """A difference between two ways of assigning arms.

    A small arm that happens to hold few buyers shows both a low mean and a low variance, so its
    own standard error overstates the evidence. `pooled_error` takes the variance from all arms, as
    is right where they do not differ.
    """

    value: float
    standard_error: float
    pooled_error: float
    # What `value` would be if the arms had no effect: minus the difference in cost.
    without_effect: float = 0.0
    # Of Student's t, where the errors rest on few people or clusters.
    degrees_of_freedom: float | None = None
    # How the variance grows with the true value, as a mean's does where few people buy.
    skew: float = 0.0
    # What a heavy tail that the rows barely show may add to that.
    tail: float = 0.0

    @classmethod
    def average(cls, parts: Sequence["Contrast"], weights: Sequence[float]) -> "Contrast":
        """The weighted mean of contrasts whose errors are uncorrelated."""
        share = np.array(weights) / sum(weights)
        value, error, pooled_error, without_effect, degrees, skew, tail = np.array(
            [
                (
                    part.value,
                    part.standard_error,
                    part.pooled_error,
                    part.without_effect,
                    part.degrees_of_freedom or np.inf,
                    part.skew,
                    part.tail,
                )
                for part in parts
            ]
        ).T
        variances = (share * error) ** 2
        of_variance = variances / (variances.sum() or 1.0)
        inverse_degrees = float((of_variance**2 / degrees).sum())
        return cls(
            float(share @ value),
            float(np.sqrt(variances.sum())),
            float(np.linalg.norm(share * pooled_error)),
            float(share @ without_effect),
            1 / inverse_degrees if inverse_degrees > 1 / _MANY_DEGREES else None,
            float((share * of_variance) @ skew),
            float((share * of_variance) @ tail),
        )

    def bound(self, z: float) -> float:
        """The limit `z` standard errors away, of the score type like Wilson's: it uses the
        variance that would hold at the limit. That moves to the pooled one on the way to no
        effect, or else grows by the skew, whichever reaches further."""
        if self.degrees_of_freedom is not None:
            from scipy.special import ndtr, stdtrit

            tail = max(ndtr(-abs(z)), _FAINTEST_TAIL)
            z = np.sign(z) * max(-float(stdtrit(self.degrees_of_freedom, tail)), abs(z))
        own = self.standard_error**2

        def reach(slope: float) -> float:
            half = z**2 * slope / 2
            return float(half + np.sqrt(half**2 + z**2 * own))

        growth = max(self.pooled_error**2 - own, 0.0)
        distance = (self.without_effect - self.value) * np.sign(z)
        furthest = abs(z) * np.sqrt(own + growth)
        if distance < 0:
            furthest = reach(0.0)
        elif distance > furthest:
            furthest = reach(growth / distance)
        growth = max(self.skew * np.sign(z), 0.0) + max(self.tail * np.sign(z), 0.0)
        furthest = max(furthest, reach(growth))
        return float(self.value + np.sign(z) * furthest)

    @property
    def cautious_error(self) -> float:
        return max(self.standard_error, self.pooled_error)

    @property
    def p_value(self) -> float:
        """One-sided: the chance of so large a value with no effect."""
        from scipy.special import stdtr

        if self.cautious_error == 0:
            return 1.0
        errors = (self.value - self.without_effect) / self.cautious_error
        return float(stdtr(self.degrees_of_freedom or np.inf, -errors))

    def estimate(self, choices: int = 1) -> Estimate:
        """With its 95% interval. If this is the largest of so many `choices`, the lower limit
        allows for that (Bonferroni)."""
        low = self.bound(NormalDist().inv_cdf(0.025 / choices))
        return Estimate(self.value, self.standard_error, low, self.bound(Z_95))


@dataclass(frozen=True)
class Increment:
    """What some rows say of a contrast, and how much they count by what was known beforehand."""

    contrast: Contrast
    weight: float
    rows: float
    # The share of these people who get another arm on the two sides.
    reach: float

    @classmethod
    def total(cls, parts: Sequence["Increment"]) -> "Increment":
        weights = [part.weight for part in parts]
        return cls(
            Contrast.average([part.contrast for part in parts], weights),
            sum(weights),
            sum(part.rows for part in parts),
            sum(part.weight * part.reach for part in parts) / sum(weights),
        )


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
        """Where two policies differ on a few people, those may hold no buyer and no variance."""
        people = _ratio(self.leverage**2, self.leverage_squares)
        prior = max(_PRIOR_PEOPLE, _PRIOR_RESPONDERS * noise.rarity)
        # Half, so that it does not bind by chance where they are like everybody.
        return noise.variance / 2 * prior / (prior + people) * self.leverage

    def skews(self) -> Floats:
        """`Contrast.skew` and `Contrast.tail`."""
        return _ratio(np.array([self.third, self.tail]), self.variation() * self.w)


@dataclass(frozen=True, eq=False)
class ContrastSums:
    """The sufficient statistics of a contrast. They add up over partitions."""

    # The fields of `_Moments` × groups.
    moments: Floats
    # `ww`, `wwv` and `wwvv` of whole units: clusters, people who return, and independent people.
    of_units: Floats
    units: float
    # Two rows: each arm's squared slopes, and its effective number of units.
    of_arms: Floats
    noise: Noise

    def __add__(self, other: "ContrastSums") -> "ContrastSums":
        return ContrastSums(
            self.moments + other.moments,
            self.of_units + other.of_units,
            self.units + other.units,
            self.of_arms + other.of_arms,
            self.noise,
        )

    @property
    def rows(self) -> int:
        return int(_Moments(*self.moments).rows.sum())

    def contrast(self) -> Contrast:
        sums = _Moments(*self.moments.sum(axis=1))
        ww, wwv, wwvv = self.of_units
        variation = sums._replace(ww=ww, wwv=wwv, wwvv=wwvv).variation()
        # Clusters inflate the pooled error as they do the other.
        design_effect = variation / sums.variation() if sums.variation() else 1.0
        variation *= self.units / max(self.units - 1, 1)
        inflation, degrees = self._small_sample()
        variances = (
            max(float(variation), float(sums.least_variation(self.noise))),
            float(design_effect * sums.pooled_variation),
        )
        error, pooled_error = (inflation * np.sqrt(variances) / sums.w).tolist()
        return Contrast(
            float(sums.wv / sums.w),
            error,
            pooled_error,
            float(sums.without_effect / sums.w),
            degrees if degrees < _MANY_DEGREES else None,
            *sums.skews().tolist(),
        )

    def by_group(self) -> dict[int, Increment]:
        """For each group that holds anybody. One unit may be in several groups, so their errors
        are scaled to add up to the error of the whole."""
        groups = np.flatnonzero(_Moments(*self.moments).w)
        sums, whole = _Moments(*self.moments[:, groups]), self.contrast()
        own, pooled = (
            _ratio(variation, variation.sum())
            for variation in (
                np.maximum(sums.variation(), sums.least_variation(self.noise)),
                sums.pooled_variation,
            )
        )
        scale = sums.w.sum() / sums.w
        degrees = np.maximum(self._small_sample()[1] * np.where(own > 0, own, 1), 1)
        table = zip(
            (sums.wv / sums.w).tolist(),
            (whole.standard_error * np.sqrt(own) * scale).tolist(),
            (whole.pooled_error * np.sqrt(pooled) * scale).tolist(),
            (sums.without_effect / sums.w).tolist(),
            [each if each < _MANY_DEGREES else None for each in degrees.tolist()],
            *sums.skews().tolist(),
            strict=True,
        )
        sizes = np.column_stack([sums.w, sums.rows, sums.reach / sums.w]).tolist()
        return {
            group: Increment(Contrast(*fields), *size)
            for group, fields, size in zip(groups.tolist(), table, sizes, strict=True)
        }

    def _small_sample(self) -> tuple[float, float]:
        """Residuals are centred on each arm's own mean, which costs that arm one unit. Gives the
        factor that makes up for it, and Satterthwaite's degrees of freedom."""
        slopes, units = self.of_arms
        if not slopes.any():
            return 1.0, np.inf
        part, free = slopes / slopes.sum(), np.maximum(units - 1, 1)
        return float(np.sqrt(1 + (part / free).sum())), float(1 / (part**2 / free).sum())


def contrast(
    dr_scores: DoublyRobustScores,
    weights: Floats,
    prices: Prices | None = None,
    influence: Floats | float = 0.0,
    cell_weights: Floats | None = None,
) -> Contrast:
    """The mean of the scores summed with `weights`. The arguments are those of `contrast_sums`."""
    experiment = dr_scores.experiment
    dr_scores.require_possible(
        np.broadcast_to(weights, (len(experiment.cells), len(experiment.arms)))
    )
    return contrast_sums(dr_scores, weights, prices, influence, cell_weights).contrast()


def contrast_sums(
    dr_scores: DoublyRobustScores,
    weights: Floats,
    prices: Prices | None = None,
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
    stresses = np.ones(len(count)) if cell_weights is None else cell_weights
    values, squares = np.empty(len(count)), np.empty(len(count))
    offset = dr_scores.arm_offsets @ experiment.arm_rows / experiment.rows
    inverse = _Inverses.of(experiment)

    def of_block(block: slice) -> tuple[Floats, Floats]:
        """Fills in `values` and `squares`, and returns the sums by group and by arm."""
        some, stress, cost = dr_scores.filter(block), stresses[block], np.zeros(1)
        cells, own = some.experiment.cells, _rows(weights, block)
        if not stress.all():
            own = own * (stress > 0)[:, None]
        reach = np.einsum("...a->...", np.abs(own)) / 2
        if prices is not None:
            costs = _rows(prices.cost, block)
            cost = np.einsum("...a,...a->...", own, costs - costs[:, :1])
            own = own * _rows(prices.worth, block)
        own = np.broadcast_to(own, (len(cells), arms))
        value, square = some.moments(own)
        value += (influence[block] if isinstance(influence, np.ndarray) else influence) - cost
        values[block], squares[block] = value, square
        # Where arms pay differently for an outcome, part of the cost falls without any effect too.
        without_effect = row_totals(own) * (some.baseline + offset) - cost
        leverage = stress**2 * inverse.leverage(some.experiment, own)
        slope, weighted, people = stress * some.slopes(own), stress * value, cells.count * stress
        variation, counted = (
            cells.count * some.residual**2 + some.squares,
            cells.count * (stress > 0),
        )
        cubed = variation * slope * slope * slope
        terms = _Moments(
            rows=counted,
            w=people,
            wv=people * value,
            ww=people * stress,
            wwv=people * weighted,
            wwvv=cells.count * weighted**2 + stress**2 * square,
            reach=people * reach,
            without_effect=people * without_effect,
            leverage=cells.count * leverage,
            leverage_squares=cells.count * leverage**2,
            pooled_variation=variation * leverage,
            third=cubed * dr_scores.noise.skew.take(cells.arm),
            tail=cubed * dr_scores.noise.tail.take(cells.arm),
        )
        by_group = [
            term.sum(keepdims=True) if group is None else sum_by(group[block], term, groups)
            for term in terms
        ]
        by_arm = [sum_by(cells.arm, term, arms) for term in (cells.count * slope**2, counted)]
        return np.array(by_group), np.array(by_arm)

    parts = zip(*map_blocks(of_block, len(count)), strict=True)
    moments, (slopes, arm_rows) = (np.sum(part, axis=0) for part in parts)
    sums = _Moments(*moments.sum(axis=1))
    of_units = np.array([sums.ww, sums.wwv, sums.wwvv])
    if (unit := experiment.unit_of_cell) is not None:
        of_units = _unit_moments(experiment, unit, stresses, values, squares)
    arm_units = experiment.arm_units * _ratio(arm_rows, experiment.arm_rows)
    units = experiment.units * float(sums.rows) / experiment.rows
    return ContrastSums(moments, of_units, units, np.array([slopes, arm_units]), dr_scores.noise)


def _unit_moments(
    experiment: Experiment, unit: Integers, stress: Floats, values: Floats, squares: Floats
) -> Floats:
    count, alone = experiment.cells.count, experiment.cells.independent
    w, wv = (sum_by(unit, count * stress * ~alone * each) for each in (1.0, values))
    lone = stress**2 * alone
    return np.array(
        [
            (w * w).sum() + (lone * count).sum(),
            (w * wv).sum() + (lone * count * values).sum(),
            (wv * wv).sum() + (lone * (count * values**2 + squares)).sum(),
        ]
    )


def _rows(by_arm: Floats, block: slice) -> Floats:
    """Of cells × arms, where one row may stand for all."""
    return by_arm[block] if by_arm.ndim > 1 and len(by_arm) > 1 else by_arm


def _ratio(numerator: Floats, denominator: Floats) -> Floats:
    """0 where the denominator is."""
    return numerator / np.where(denominator > 0, denominator, np.inf)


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


def pooled(dr_scores: DoublyRobustScores, group: Integers) -> tuple[DoublyRobustScores, Integers]:
    """The same scores on as few cells as keep `group` apart, and the group of each.

    Curves take many estimates with weights that are constant within a few hundred groups.
    """
    experiment = dr_scores.experiment
    zeros = np.zeros_like(experiment.cells.wave)
    residuals = replace(experiment.cells, mean=dr_scores.residual, squares=dr_scores.squares)
    bare = replace(residuals, wave=zeros, arrival=zeros, other_means=None, other_squares=None)
    cells, group = bare.pooled_by(group)
    # Contrasts at one price cancel the baseline, so it need not be carried along.
    compact = replace(
        dr_scores,
        experiment=replace(experiment, cells=cells),
        baseline=np.zeros(len(cells)),
        residual=cells.mean,
        squares=cells.squares,
        side_outcomes={},
        next_wave=None,
    )
    return compact, group


@dataclass(frozen=True, eq=False)
class _Inverses:
    """Of the chances of all arms."""

    by_design: Floats
    # Where only the taken arm's chance was logged: each arm's usual one. None if that is nowhere.
    usual: Floats | None
    rows: int

    @classmethod
    def of(cls, experiment: Experiment) -> "_Inverses":
        cells, chances, usual = experiment.cells, experiment.design.probabilities, None
        if np.isnan(chances).any():
            arms, squares = len(experiment.arms), cells.count / experiment.propensity**2
            usual = sum_by(cells.arm, squares, arms) / experiment.rows * (arms > 2)
        inverse = np.divide(1, chances, out=np.zeros_like(chances), where=chances > 0)
        return cls(inverse, usual, experiment.rows)

    def leverage(self, some: Experiment, weights: Floats) -> Floats:
        """Per cell, what a squared residual adds to the contrast's, on average over the arms."""
        cells, inverse = some.cells, self.by_design.take(some.cells.design, axis=0)
        if self.usual is not None:
            # Another arm's chance is at most the rest, and is taken to be its usual one if less.
            taken, unknown = some.propensity, np.isnan(some.design.probabilities[cells.design, 0])
            guessed = np.maximum(self.usual, 1 / np.maximum(1 - taken[:, None], 1 / self.rows))
            guessed[np.arange(len(cells)), cells.arm] = 1 / taken
            inverse[unknown] = guessed[unknown]
        leverage: Floats = np.einsum("ca,ca,ca->c", weights, weights, inverse)
        return leverage
