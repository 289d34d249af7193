"""The coordinates in which arms are compared.

Over the whole log, the contrasts' estimates have equal, independent noise.
"""

from dataclasses import dataclass

import numpy as np

from liftgate.core.arrays import Flags, Floats, Integers, sum_by
from liftgate.core.groups import cross_sums, distinct, hash_rows
from liftgate.experiment import CompressedLog
from liftgate.learners.auto.loss import RLoss

# At this weight, a false alarm still leaves 45% of the effective sample size or more.
_WEIGHT_BEFORE_CHANGE = 0.15


@dataclass(frozen=True, eq=False)
class Centring:
    """The chances around which each person's arm is centred."""

    # Rows × arms, and each cell's row.
    table: Floats
    of_cell: Integers
    # For each cell, the weight under which the table is right; and its expectation.
    weight: Floats
    mean_weight: Floats

    @classmethod
    def of(cls, rows: CompressedLog) -> "Centring":
        cells, table, ones = rows.cells, rows.design.probabilities, np.ones(len(rows.cells))
        is_known = ~np.isnan(table.sum(axis=1))[cells.design]
        if is_known.all():
            return cls(table, cells.design, ones, ones)
        if len(rows.arms) == 2:
            treated = np.where(cells.arm == 1, rows.propensity, 1 - rows.propensity)
            return cls(np.column_stack([1 - treated, treated]), np.arange(len(cells)), ones, ones)
        # Only the chance of the arm that was given is logged. Weights turn each wave into a trial
        # with its observed shares, and a wave counts less as those weights vary more.
        first, wave = distinct(hash_rows([cells.design, cells.wave, cells.arrival], len(cells)))
        people = cross_sums(wave, cells.arm, cells.count, (len(first), len(rows.arms)))
        shares = people / people.sum(axis=1, keepdims=True)
        table = np.where(is_known[first, None], table[cells.design[first]], shares)
        share = table[wave, cells.arm]
        weight = share / rows.propensity
        telling = cells.count * weight * (1 - share) + 1e-12
        precision = (sum_by(wave, telling) / sum_by(wave, telling * weight))[wave]
        return cls(table, wave, weight * precision, precision)


@dataclass(frozen=True, eq=False)
class Contrasts:
    # Each arm's share of the people.
    sizes: Floats
    # Arms × contrasts: the effects over control that one unit of each contrast stands for.
    loadings: Floats
    # Arms × contrasts: the contrasts that one unit of effect of each arm stands for.
    of_arms: Floats
    # The `period` from which effects look changed, if any.
    change: int | None = None

    @classmethod
    def of(cls, experiment: CompressedLog) -> "Contrasts":
        chances, count = Centring.of(experiment), experiment.cells.count
        people = sum_by(chances.of_cell, count * chances.mean_weight, len(chances.table))
        covariance = np.diag(people @ chances.table) - (chances.table.T * people) @ chances.table
        covariance = covariance / count.sum() + 1e-12 * np.eye(len(covariance))
        whitening = np.linalg.inv(np.linalg.cholesky(covariance[1:, 1:])).T
        loadings = np.vstack([np.zeros(len(whitening)), whitening])
        return cls(experiment.arm_rows / count.sum(), loadings, covariance @ loadings)

    @property
    def to_effects(self) -> Floats:
        """Contrasts × arms but control."""
        return self.loadings[1:].T

    def of_effects(self, effects: Floats) -> Floats:
        """The inverse of `to_effects`."""
        return effects @ self.of_arms[1:]

    def loss(self, rows: CompressedLog, outcome: Floats, squares: Floats) -> RLoss:
        """For cells whose outcome has this mean and centred sum of squares."""
        chances, cells = Centring.of(rows), rows.cells
        expected = chances.table @ self.loadings
        treatment = self.loadings[cells.arm] - expected[chances.of_cell]
        curvature, imbalance = (each[chances.of_cell] for each in self._curvature(chances.table))
        curvature *= chances.mean_weight
        loss = RLoss(cells.count, outcome, squares, treatment, chances.weight, curvature, imbalance)
        if self.change is None:
            return loss
        return loss.weighted(np.where(self.is_current(rows), 1.0, _WEIGHT_BEFORE_CHANGE))

    def is_current(self, rows: CompressedLog) -> Flags:
        """The cells since the change, or all if there is none."""
        return rows.period >= (self.change or 0)

    def _curvature(self, chances: Floats) -> tuple[Floats, Floats]:
        """One number for the covariance of a person's contrasts, and its ratio to their variance.

        It is the mean eigenvalue, weighted by itself. A member that takes this curvature for every
        contrast does not overshoot along those that the person says most about.
        """
        products = self.loadings @ self.loadings.T
        means = chances @ products
        middle = np.vecdot(means, chances)
        trace = np.maximum(chances @ np.diag(products) - middle, 1e-9)
        squared = np.vecdot(chances @ products**2 - 2 * means**2, chances) + middle**2
        outputs = self.loadings.shape[1]
        imbalance = np.clip(outputs * squared / trace**2, 1, outputs)
        return imbalance * trace / outputs, imbalance
