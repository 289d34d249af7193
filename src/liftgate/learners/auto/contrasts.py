"""From residuals to targets for the differences between arms.

Arms are compared along contrasts whose estimates have equal, independent noise. The contrasts are
rotated to where effects seem to vary, so arms that act alike share one.
"""

from dataclasses import dataclass, replace

import numpy as np

from liftgate.core.arrays import Floats, sum_by
from liftgate.experiment import Experiment
from liftgate.learners.auto.groups import Target
from liftgate.learners.auto.outcome import Residuals
from liftgate.learners.auto.problem import MemberTask
from liftgate.learners.auto.shrinkage import Shape
from liftgate.learners.auto.smooth import Candidates

_SURE = 0.95


@dataclass(frozen=True, eq=False)
class Contrasts:
    # Each arm's share of the people, and of the information.
    sizes: Floats
    shares: Floats
    # Arms × contrasts. Under `shares`, columns have mean 0 and variance 1, and are uncorrelated.
    loadings: Floats

    @classmethod
    def of(cls, experiment: Experiment, propensity: Floats) -> "Contrasts":
        cells, sizes = experiment.cells, experiment.arm_rows / experiment.rows
        shares = 1 / sum_by(
            cells.arm, cells.count * (_overlap(experiment, sizes) / propensity) ** 2
        )
        shares /= shares.sum()
        indicators = np.column_stack([np.ones(len(shares)), np.eye(len(shares))[:, 1:]])
        basis = np.linalg.qr(np.sqrt(shares)[:, None] * indicators).Q
        return cls(sizes, shares, basis[:, 1:] / np.sqrt(shares)[:, None])

    @property
    def to_effects(self) -> Floats:
        """Contrasts × arms but control."""
        effects: Floats = (self.loadings[1:] - self.loadings[0]).T
        return effects

    def of_arms(self, means: Floats) -> Floats:
        contrasts: Floats = (means * self.shares) @ self.loadings
        return contrasts

    def target(self, experiment: Experiment, propensity: Floats, residuals: Residuals) -> Target:
        """By cell. Its weighted mean among people who are alike is their expected contrast."""
        cells, weight = experiment.cells, _overlap(experiment, self.sizes)
        slope = weight * self.shares[cells.arm] / propensity
        total = (slope * cells.count * residuals.mean)[:, None] * self.loadings[cells.arm]
        squares = (self.loadings**2).mean(axis=1)[cells.arm] * slope**2
        squares *= cells.count * residuals.mean**2 + residuals.squares
        return Target(cells.count * weight, total, squares)

    def shape(self, variances: Floats) -> Shape:
        lengths = np.linalg.norm(self.loadings, axis=1, keepdims=True)
        # A term on control alone is the opposite one on all the other arms.
        moved = np.r_[self.sizes[0] - 1, self.sizes[1:]]
        traces = moved / (self.shares * lengths[:, 0])
        return Shape(variances / variances.mean(), self.loadings / lengths, traces)

    def rotated(self, problem: MemberTask, averages: Floats) -> tuple["Contrasts", MemberTask]:
        """Contrasts in falling order of how much effects seem to vary along them.

        `averages` is each arm's mean. Effects tend to vary along their average, and control tends
        to differ from all the others; the terms that stand out soon outweigh both.
        """
        size = self.loadings.shape[1]
        if size == 1:
            return self, problem
        candidates = Candidates.of(problem)
        posterior, term = candidates.prior.update(candidates.evidence), candidates.prior.term
        alone = self.of_arms(np.eye(len(self.shares)))
        usual = alone.T @ alone + np.outer(alone[0], alone[0])
        # Between directions that tie, rounding error would choose.
        usual += np.diag(np.linspace(0.02, 0, size)) * np.trace(usual) / size
        lengths = np.sqrt(sum_by(term, (posterior.mean**2).sum(axis=1)))
        # Rotating towards noise would make it look like signal.
        is_sure = (posterior.inclusion > _SURE)[term]
        votes = posterior.mean[is_sure] / lengths[term[is_sure], None]
        average, noise = self.of_arms(averages), 4 * size * candidates.prior.smallest
        variances, rotation = np.linalg.eigh(
            (1 + size / 4) * usual / np.trace(usual)
            + np.outer(average, average) / (average @ average + noise)
            + votes.T @ votes
        )
        rotation, others = rotation[:, ::-1], problem.other_sums
        contrasts = replace(self, loadings=self.loadings @ rotation)
        return contrasts, replace(
            problem,
            target=replace(problem.target, total=problem.target.total @ rotation),
            shape=contrasts.shape(variances[::-1]),
            other_sums=None if others is None else others.transformed(1.0, rotation),
        )


def _overlap(experiment: Experiment, sizes: Floats) -> Floats:
    """People who had little chance of some arm say little about contrasts, so they count less."""
    probabilities = experiment.design.probabilities
    rarity = (sizes**2 / np.where(probabilities > 0, probabilities, sizes)).sum(axis=1)
    weight: Floats = (1 / rarity)[experiment.cells.design]
    return weight
