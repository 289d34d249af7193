"""Paired comparisons of rewards, with intervals that hold for rare outcomes too."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Protocol

import numpy as np

from liftgate.core.arrays import Floats, Integers, sum_by
from liftgate.core.estimate import Estimate
from liftgate.core.groups import map_blocks
from liftgate.estimation.doubly_robust import DoublyRobustScores, row_totals
from liftgate.experiment import Experiment

Z_95 = NormalDist().inv_cdf(0.975)
# From here on, Student's t is the normal distribution to three digits.
_MANY_DEGREES = 2_000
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

    @classmethod
    def average(cls, parts: Sequence["Contrast"], weights: Sequence[float]) -> "Contrast":
        """The weighted mean of contrasts whose errors are uncorrelated."""
        share = np.array(weights) / sum(weights)
        value, error, pooled_error, without_effect, degrees, skew = np.array(
            [
                (
                    part.value,
                    part.standard_error,
                    part.pooled_error,
                    part.without_effect,
                    part.degrees_of_freedom or np.inf,
                    part.skew,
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
        )

    def bound(self, z: float) -> float:
        """The limit `z` standard errors away, of the score type like Wilson's: it uses the
        variance that would hold at the limit. That moves to the pooled one on the way to no
        effect, or else grows by the skew, whichever reaches further."""
        if self.degrees_of_freedom is not None:
            from scipy.special import stdtrit

            z = -np.sign(z) * float(stdtrit(self.degrees_of_freedom, NormalDist().cdf(-abs(z))))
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
        furthest = max(furthest, reach(max(self.skew * np.sign(z), 0.0)))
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

    def estimate(self) -> Estimate:
        return Estimate(self.value, self.standard_error, self.bound(-Z_95), self.bound(Z_95))


def contrast(
    dr_scores: DoublyRobustScores,
    weights: Floats,
    prices: Prices | None = None,
    influence: Floats | float = 0.0,
    cell_weights: Floats | None = None,
) -> Contrast:
    """The mean of rewards summed with `weights` (cells × arms, each row adding up to 0).

    With `prices` it is in money, net of costs. `influence` is each cell's part in the error of
    whatever else the weights were estimated from; it averages 0. With `cell_weights`, each cell's
    people count in proportion to it, so it must not depend on their arms or outcomes.
    """
    experiment = dr_scores.experiment
    count, rows, arms = experiment.cells.count, experiment.rows, len(experiment.arms)
    if cell_weights is not None:
        cell_weights = cell_weights * (rows / (count @ cell_weights))
    dr_scores.require_possible(np.broadcast_to(weights, (len(count), arms)))
    values, squares = np.empty(len(count)), np.empty(len(count))
    offset, inverse = dr_scores.arm_offsets @ experiment.arm_rows / rows, _Inverses.of(experiment)

    def of_block(block: slice) -> Floats:
        """Fills in `values` and `squares`, and returns the sums that the errors need."""
        some, own, cost = dr_scores.filter(block), _rows(weights, block), np.zeros(1)
        cells = some.experiment.cells
        if prices is not None:
            costs = _rows(prices.cost, block)
            cost = np.einsum("...a,...a->...", own, costs - costs[:, :1])
            own = own * _rows(prices.worth, block)
        own = np.broadcast_to(own, (len(cells), arms))
        values[block], squares[block] = some.moments(own)
        values[block] += (
            influence[block] if isinstance(influence, np.ndarray) else influence
        ) - cost
        # Where arms pay differently for an outcome, part of the cost falls without any effect too.
        without_effect = row_totals(own) * (some.baseline + offset) - cost
        stress = 1.0 if cell_weights is None else cell_weights[block]
        leverage = stress**2 * inverse.leverage(some.experiment, own)
        slope = stress * some.slopes(own)
        variation = cells.count * some.residual**2 + some.squares
        products = (
            (cells.count, stress * without_effect),
            (cells.count, leverage),
            (cells.count, leverage**2),
            (variation, leverage),
            (variation * dr_scores.noise.skew.take(cells.arm), slope * slope * slope),
        )
        sums = [np.einsum("c,c->", *pair) for pair in products]
        return np.append(sums, sum_by(cells.arm, cells.count * slope**2, arms))

    sums = np.sum(list(map_blocks(of_block, len(count))), axis=0)
    without_effect, leverage, leverage_squares, pooled_variation, third = sums[:-arms].tolist()
    if cell_weights is not None:
        mean = np.einsum("c,c,c->", count, cell_weights, values) / rows
        values -= mean
        values *= cell_weights
        values += mean
        squares *= cell_weights**2
    own = experiment.average(values, squares)
    pooled_error, units = np.sqrt(pooled_variation) / rows, experiment.units
    by_row = (own.standard_error * rows) ** 2 * (units - 1) / units
    if experiment.unit_of_cell is not None:
        # Clusters inflate both errors alike.
        by_row = (count * (values - own.value) ** 2 + squares).sum()
        pooled_error *= own.standard_error * rows / np.sqrt(by_row) if by_row else 1.0
    inflation, degrees = _small_sample(experiment, sums[-arms:])
    return Contrast(
        own.value,
        inflation * max(own.standard_error, _least_error(dr_scores, leverage, leverage_squares)),
        inflation * float(pooled_error),
        without_effect / rows,
        degrees if degrees < _MANY_DEGREES else None,
        float(third / by_row / rows) if by_row else 0.0,
    )


def _rows(by_arm: Floats, block: slice) -> Floats:
    """Of cells × arms, where one row may stand for all."""
    return by_arm[block] if by_arm.ndim > 1 and len(by_arm) > 1 else by_arm


def _least_error(dr_scores: DoublyRobustScores, leverage: float, leverage_squares: float) -> float:
    """Where two policies differ on a few people, those may hold no buyer and show no variance."""
    if not leverage_squares:
        return 0.0
    noise, people = dr_scores.noise, leverage**2 / leverage_squares
    prior = max(_PRIOR_PEOPLE, _PRIOR_RESPONDERS * noise.rarity)
    # Half, so that it does not bind by chance where they are like everybody.
    variance = noise.variance / 2 * prior / (prior + people)
    return float(np.sqrt(variance * leverage)) / dr_scores.experiment.rows


def _small_sample(experiment: Experiment, part: Floats) -> tuple[float, float]:
    """Residuals are centred on each arm's own mean, which costs that arm one unit. Gives the factor
    that makes up for it, and Satterthwaite's degrees of freedom, from each arm's squared slopes."""
    if not part.any():
        return 1.0, np.inf
    part, free = part / part.sum(), np.maximum(experiment.arm_units - 1, 1)
    return float(np.sqrt(1 + (part / free).sum())), float(1 / (part**2 / free).sum())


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
    """The same rewards on as few cells as keep `group` apart, and the group of each.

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
