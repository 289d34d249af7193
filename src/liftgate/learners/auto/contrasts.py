"""From residuals to targets for the differences between arms.

Arms are compared along contrasts whose estimates have equal, independent noise. The contrasts are
turned to where effects seem to vary, so arms that act alike share one.
"""

from dataclasses import dataclass, replace

import numpy as np

from liftgate.arrays import Floats, sum_by
from liftgate.experiment import Experiment
from liftgate.learners.auto.groups import Groups, Target
from liftgate.learners.auto.screening import Screened
from liftgate.learners.auto.shrinkage import Shape

_SURE = 0.95


@dataclass(frozen=True, eq=False)
class Contrasts:
    experiment: Experiment
    groups: Groups
    # Each arm's share of the information, and each cell's weight whatever its arm.
    shares: Floats
    weight: Floats
    # Arms × contrasts. Under `shares`, columns have mean 0 and variance 1, and are uncorrelated.
    loadings: Floats

    @classmethod
    def of(cls, experiment: Experiment, groups: Groups) -> "Contrasts":
        cells, probabilities = experiment.cells, experiment.design.probabilities
        # People who had little chance of some arm say little about contrasts, so they count less.
        usual = experiment.arm_rows / experiment.rows
        rarity = (usual**2 / np.where(probabilities > 0, probabilities, usual)).sum(axis=1)
        weight = (1 / rarity)[cells.design]
        weight /= (cells.count * weight).sum() / experiment.rows
        shares = 1 / sum_by(cells.arm, cells.count * (weight / experiment.propensity) ** 2)
        shares /= shares.sum()
        indicators = np.column_stack([np.ones(len(shares)), np.eye(len(shares))[:, 1:]])
        basis = np.linalg.qr(np.sqrt(shares)[:, None] * indicators).Q
        return cls(experiment, groups, shares, weight, basis[:, 1:] / np.sqrt(shares)[:, None])

    @property
    def to_effects(self) -> Floats:
        """Contrasts × arms but control."""
        effects: Floats = (self.loadings[1:] - self.loadings[0]).T
        return effects

    def of_arms(self, means: Floats) -> Floats:
        contrasts: Floats = (means * self.shares) @ self.loadings
        return contrasts

    def target(self, residual: Floats, squares: Floats) -> Target:
        """Its weighted mean among people who are alike is their expected contrast."""
        experiment, groups, cells = self.experiment, self.groups, self.experiment.cells
        pull = self.weight * self.shares[cells.arm] / experiment.propensity
        loudness = (self.loadings**2).mean(axis=1)[cells.arm]
        noise = groups.sum(loudness * pull**2 * (cells.count * residual**2 + squares))
        pull *= cells.count * residual
        total, by_unit = np.empty((len(groups), self.loadings.shape[1])), 0.0
        for place, loading in enumerate(self.loadings.T):
            pulled = pull * loading[cells.arm]
            total[:, place] = groups.sum(pulled)
            if experiment.unit_of_cell is not None:
                by_unit += (sum_by(experiment.unit_of_cell, pulled) ** 2).sum() / total.shape[1]
        # The design effect of clusters.
        noise *= max(by_unit / max(noise.sum(), 1e-12), 1.0)
        return Target(groups.sum(cells.count * self.weight), total, noise)

    def explain(self, predicted: Floats) -> Floats:
        """The part of each cell's outcome that these contrasts, groups × contrasts, account for."""
        arm, explained = self.experiment.cells.arm, np.zeros(len(self.groups.of_cell))
        for column, loading in zip(predicted.T, self.loadings.T, strict=True):
            explained += column[self.groups.of_cell] * loading[arm]
        return explained

    def shape(self, variances: Floats) -> Shape:
        lengths = np.linalg.norm(self.loadings, axis=1, keepdims=True)
        return Shape(variances / variances.mean(), self.loadings / lengths)

    def turned(self, screened: Screened, averages: Floats) -> tuple["Contrasts", Shape]:
        """Contrasts in falling order of how much effects seem to vary along them.

        `averages` is each arm's mean. Effects tend to vary along their average, and control tends
        to differ from all the others; the terms that stand out soon outweigh both.
        """
        size = self.loadings.shape[1]
        judged = screened.judge(np.arange(len(screened.sums)), self.shape(np.ones(size)))
        belief, term = judged.prior.update(judged.evidence), judged.prior.term
        alone = self.of_arms(np.eye(len(self.shares)))
        usual = alone.T @ alone + np.outer(alone[0], alone[0])
        # Between directions that tie, rounding error would choose.
        usual += np.diag(np.linspace(0.02, 0, size)) * np.trace(usual) / size
        lengths = np.sqrt(sum_by(term, (belief.mean**2).sum(axis=1)))
        # All folds share the turn, so turning towards noise would make it look like signal.
        is_sure = (belief.inclusion > _SURE)[term]
        votes = belief.mean[is_sure] / lengths[term[is_sure], None]
        average = self.of_arms(averages)
        doubt = 4 * size * judged.prior.smallest
        variances, rotation = np.linalg.eigh(
            (1 + size / 4) * usual / np.trace(usual)
            + np.outer(average, average) / (average @ average + doubt)
            + votes.T @ votes
        )
        turned = replace(self, loadings=self.loadings @ rotation[:, ::-1])
        return turned, turned.shape(variances[::-1])
