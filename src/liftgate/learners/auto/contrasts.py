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
from liftgate.learners.auto.shrinkage import Posterior, Shape
from liftgate.learners.auto.smooth import Candidates
from liftgate.learners.auto.task import MemberTask
from liftgate.models.offers import STRUCTURED_SHARES, attribute_patterns, offer_covariance

# The posterior probability from which a term's direction counts.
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

    def plain_shape(self) -> Shape:
        """With no favoured contrast, and no attributes."""
        arms = len(self.sizes)
        return self._shape(np.ones(arms - 1), np.zeros((arms, 0)), np.zeros(0))

    def _shape(self, variances: Floats, patterns: Floats, chances: Floats) -> Shape:
        """A term may act on all offers alike, on one alone, or in an attribute's pattern.
        The first two share what the patterns' `chances` leave."""
        arms, alone = len(self.sizes), np.eye(len(self.sizes))
        patterns = np.column_stack([1 - alone[0], alone[:, 1:], patterns])
        chances = np.r_[np.full(arms, (1 - chances.sum()) / arms), chances]
        chances[0] = max(chances[0], chances[arms:].max(initial=0))
        directions = patterns.T @ self.of_arms
        lengths = np.linalg.norm(directions, axis=1)
        traces = self.sizes @ patterns / lengths
        return Shape(variances, directions / lengths[:, None], traces, chances / chances.sum())

    def rotated(
        self, task: MemberTask, average: Floats, experiment: Experiment
    ) -> tuple[Floats, MemberTask]:
        """The rotation to contrasts in falling order of how much effects seem to vary along them,
        and the task in those contrasts.

        Effects tend to vary along their `average`, control tends to differ from all the other arms,
        and offers tend to differ by their attributes. The terms that stand out soon outweigh these.
        """
        size = self.loadings.shape[1]
        if size == 1:
            return np.eye(1), task
        candidates, catalogue = Candidates.of(task), experiment.settings.offers
        patterns, chances = attribute_patterns(catalogue, experiment.arms)
        by_attributes = offer_covariance(catalogue, experiment.arms)
        noise = 4 * size * task.sums.noise / task.sums.weight
        along_average = np.outer(average, average) / (average @ average + noise)

        def principal(share: float, votes: Floats) -> tuple[Floats, Shape]:
            of_arms = share * by_attributes + (1 - share) * np.eye(size + 1)
            of_arms[0, 0] = 2
            usual = self.of_arms.T @ of_arms @ self.of_arms
            # Between directions that tie, rounding error would choose.
            usual += np.diag(np.linspace(0.02, 0, size)) * (1 - share) * np.trace(usual) / size
            weight = 1 + np.trace(usual) ** 2 / (usual**2).sum() / 4
            variances, rotation = np.linalg.eigh(
                weight * usual / np.trace(usual) + along_average + votes.T @ votes
            )
            kept = slice(None if share else 0)
            shape = self._shape(variances[::-1], patterns[:, kept], share * chances[kept])
            return rotation[:, ::-1], shape.rotated(rotation[:, ::-1])

        def posterior(share: float) -> tuple[float, Floats, Posterior]:
            rotation, shape = principal(share, np.zeros((0, size)))
            estimate = candidates.evidence.estimate @ rotation
            prior = replace(candidates.prior, shape=shape)
            return share, rotation, prior.update(replace(candidates.evidence, estimate=estimate))

        tried = map(posterior, STRUCTURED_SHARES if len(chances) else (0.0,))
        share, rotation, found = max(
            tried, key=lambda each: each[2].log_bayes_factor + np.log(STRUCTURED_SHARES[each[0]])
        )
        term, means = candidates.prior.term, found.mean @ rotation.T
        lengths = np.sqrt(sum_by(term, (means**2).sum(axis=1)))
        # Rotating towards noise would make it look like signal.
        is_sure = (found.inclusion > _SURE)[term]
        rotation, shape = principal(share, means[is_sure] / lengths[term[is_sure], None])
        return rotation, task.rotated(rotation, shape)
