"""The coordinates in which arms are compared.

Over the whole log, the contrasts' estimates have equal, independent noise. They are rotated to
where effects seem to vary, so arms that act alike share one.
"""

from dataclasses import dataclass, replace

import numpy as np

from liftgate.core.arrays import Floats, Integers, sum_by
from liftgate.core.groups import distinct, hash_rows
from liftgate.experiment import Experiment
from liftgate.learners.auto.loss import RLoss
from liftgate.learners.auto.shrinkage import Shape
from liftgate.learners.auto.smooth import Candidates
from liftgate.learners.auto.task import MemberTask

_SURE = 0.95


@dataclass(frozen=True, eq=False)
class Propensities:
    """The chances around which each person's arm is centred."""

    # Rows × arms, and each cell's row.
    table: Floats
    of_cell: Integers
    # For each cell, the weight under which the table is right; and its expectation.
    weight: Floats
    mean_weight: Floats

    @classmethod
    def of(cls, rows: Experiment) -> "Propensities":
        cells, table, ones = rows.cells, rows.design.probabilities, np.ones(len(rows.cells))
        is_known = ~np.isnan(table).any(axis=1)[cells.design]
        if is_known.all():
            return cls(table, cells.design, ones, ones)
        if len(rows.arms) == 2:
            treated = np.where(cells.arm == 1, rows.propensity, 1 - rows.propensity)
            return cls(np.column_stack([1 - treated, treated]), np.arange(len(cells)), ones, ones)
        # Only the chance of the arm that was given is logged. Weights turn each wave into a trial
        # with its observed shares, and a wave counts less as those weights vary more.
        first, wave = distinct(hash_rows([cells.design, cells.wave, cells.arrival], len(cells)))
        place, size = wave.astype(np.intp) * len(rows.arms) + cells.arm, len(first) * len(rows.arms)
        people = sum_by(place, cells.count, size).reshape(len(first), -1)
        shares = people / people.sum(axis=1, keepdims=True)
        table = np.where(is_known[first, None], table[cells.design[first]], shares)
        weight = table.take(place) / rows.propensity
        telling = cells.count * weight * (1 - table.take(place)) + 1e-12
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

    @classmethod
    def of(cls, experiment: Experiment) -> "Contrasts":
        chances, count = Propensities.of(experiment), experiment.cells.count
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

    def loss(self, rows: Experiment, outcome: Floats, squares: Floats) -> RLoss:
        """For cells whose outcome has this mean and centred sum of squares."""
        chances, cells = Propensities.of(rows), rows.cells
        expected = chances.table @ self.loadings
        treatment = self.loadings[cells.arm] - expected[chances.of_cell]
        curvature, imbalance = (each[chances.of_cell] for each in self._curvature(chances.table))
        curvature *= chances.mean_weight
        return RLoss(cells.count, outcome, squares, treatment, chances.weight, curvature, imbalance)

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

    def shape(self, variances: Floats) -> Shape:
        lengths = np.linalg.norm(self.of_arms, axis=1)
        # A term on control alone is the opposite one on all the other arms.
        moved = np.r_[self.sizes[0] - 1, self.sizes[1:]]
        return Shape(variances / variances.mean(), self.of_arms / lengths[:, None], moved / lengths)

    def rotated(self, task: MemberTask, average: Floats) -> tuple["Contrasts", MemberTask]:
        """Contrasts in falling order of how much effects seem to vary along them.

        Effects tend to vary along their `average`, and control tends to differ from all the other
        arms. The terms that stand out soon outweigh both.
        """
        size = self.loadings.shape[1]
        if size == 1:
            return self, task
        candidates = Candidates.of(task)
        posterior, term = candidates.prior.update(candidates.evidence), candidates.prior.term
        usual = self.of_arms.T @ self.of_arms + np.outer(self.of_arms[0], self.of_arms[0])
        # Between directions that tie, rounding error would choose.
        usual += np.diag(np.linspace(0.02, 0, size)) * np.trace(usual) / size
        lengths = np.sqrt(sum_by(term, (posterior.mean**2).sum(axis=1)))
        # Rotating towards noise would make it look like signal.
        is_sure = (posterior.inclusion > _SURE)[term]
        votes = posterior.mean[is_sure] / lengths[term[is_sure], None]
        noise = 4 * size * candidates.prior.smallest
        variances, rotation = np.linalg.eigh(
            (1 + size / 4) * usual / np.trace(usual)
            + np.outer(average, average) / (average @ average + noise)
            + votes.T @ votes
        )
        rotation = rotation[:, ::-1]
        contrasts = replace(
            self, loadings=self.loadings @ rotation, of_arms=self.of_arms @ rotation
        )
        return contrasts, task.rotated(rotation, contrasts.shape(variances[::-1]))
