"""The R-learner's loss (Nie and Wager), from which every member learns.

A person's outcome, less a baseline, is regressed on their arm, less its expectation under their
propensities. No propensity is inverted, so each row counts for as much as it can tell.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from liftgate.core.arrays import Floats, Integers


@dataclass(frozen=True, eq=False)
class Target:
    """The loss's gradient and curvature, as sums over the people of each cell or group."""

    weight: Floats
    # Rows × outputs: the sum of weight × value.
    total: Floats
    # The variance of `total`, averaged over outputs.
    squares: Floats

    @property
    def mean(self) -> Floats:
        mean: Floats = self.total.sum(axis=0) / self.weight.sum()
        return mean

    @property
    def noise(self) -> float:
        """The variance of an observation of weight 1."""
        return max(float(self.squares.sum() / self.weight.sum()), 1e-12)

    def centred(self) -> "Target":
        return replace(self, total=self.total - self.weight[:, None] * self.mean)


@dataclass(frozen=True, eq=False)
class RLoss:
    """Weighted least squares of `outcome` on `treatment` times the effects, cell by cell."""

    count: Floats
    # The mean residual, and the sum of squares around it.
    outcome: Floats
    squares: Floats
    # Cells × outputs. Its expectation is 0 for every person.
    treatment: Floats
    # Each person's weight in the loss.
    weight: Floats
    # The expected curvature for one person, as one number for all outputs.
    curvature: Floats
    # That number over the mean for all outputs. It is 1 if no contrast is better known than others.
    imbalance: Floats
    design_effect: float = 1.0

    @classmethod
    def of_mean(cls, count: Floats, outcome: Floats, squares: Floats) -> "RLoss":
        """Ordinary least squares, for a model of the outcome itself."""
        ones = np.ones(len(count))
        return cls(count, outcome, squares, ones[:, None], ones, ones, ones)

    def target(self) -> Target:
        total = (self.count * self.weight * self.outcome)[:, None] * self.treatment
        squares = self.weight**2 * self.lengths * (self.count * self.outcome**2 + self.squares)
        inflation = self.imbalance * self.design_effect
        return Target(self.count * self.curvature, total, inflation * squares)

    @property
    def lengths(self) -> Floats:
        """The mean square of each cell's `treatment`."""
        squares = np.einsum("co,co->c", self.treatment, self.treatment)
        lengths: Floats = squares / self.treatment.shape[1]
        return lengths

    def value(self) -> float:
        return float((self.count * self.weight) @ self.outcome**2)

    def explained(self, effects: Floats) -> Floats:
        """What effects, (cells or 1) × outputs, add to each cell's outcome."""
        explained: Floats = np.vecdot(self.treatment, effects)
        return explained

    def minus(self, effects: Floats) -> "RLoss":
        return replace(self, outcome=self.outcome - self.explained(effects))

    def scaled(self, factor: Floats) -> "RLoss":
        """The loss for f, where each cell's effects are `factor` × f."""
        treatment = self.treatment * factor[:, None]
        return replace(self, treatment=treatment, curvature=self.curvature * factor**2)

    def weighted(self, factor: Floats) -> "RLoss":
        return replace(self, weight=self.weight * factor, curvature=self.curvature * factor)

    def take(self, cells: Integers) -> "RLoss":
        names = (field.name for field in fields(self) if field.name != "design_effect")
        return replace(self, **{name: getattr(self, name)[cells] for name in names})

    def centred(self, effects: Floats) -> Floats:
        """Effects, cells × outputs, less the constant that explains most of them."""
        return effects - self.constant_effects(self.explained(effects))

    def distance(self, one: Floats, other: Floats) -> float:
        """The sum of squares by which two sets of effects differ, apart from a constant."""
        apart = self.explained(self.centred(one - other))
        return max(float((self.count * self.weight) @ apart**2), 1e-300)

    def lead(self, fitted: Floats, held_out: Floats) -> tuple[float, float]:
        """How far a rival's out-of-fold effects follow what the `fitted` ones leave, and the
        standard error of that. Over their `distance`, it is the rival's weight in a stack.

        The fitted effects are taken for posterior means, whose true error is uncorrelated with
        them. So it does not matter how well they seem to fit their own rows.
        """
        left = self.minus(self.centred(fitted) + self.constant_effects())
        lead = (self.count * self.weight * left.outcome) @ self.explained(self.centred(held_out))
        apart = self.weight * self.explained(self.centred(held_out - fitted))
        variance = apart**2 @ (self.count * left.outcome**2 + self.squares)
        return float(lead), float(np.sqrt(self.design_effect * variance))

    def normal_equations(self, outcome: Floats | None = None) -> Floats:
        """For an intercept and constant effects: the Gram matrix, and last the products with the
        outcome, or with another. They add up over rows."""
        weighted = self.count * self.weight * (self.outcome if outcome is None else outcome)
        return np.column_stack([self._gram, np.r_[weighted.sum(), weighted @ self.treatment]])

    def constant_effects(self, outcome: Floats | None = None) -> Floats:
        return constant_effects(self.normal_equations(outcome))

    @cached_property
    def _gram(self) -> Floats:
        weight = self.count * self.weight
        sums, products = weight @ self.treatment, (self.treatment.T * weight) @ self.treatment
        return np.block([[weight.sum(), sums], [sums[:, None], products]])


def constant_effects(normal_equations: Floats) -> Floats:
    """The effects that fit best if they are the same for everybody."""
    return np.asarray(np.linalg.lstsq(normal_equations[:, :-1], normal_equations[:, -1])[0][1:])
