"""How well one arm's score ranks people: areas under the uplift curve, and the curve itself."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from liftgate.core.arrays import Floats, sum_by
from liftgate.core.estimate import Estimate
from liftgate.estimation.contrast import arm_weights, contrast
from liftgate.estimation.doubly_robust import DoublyRobustScores
from liftgate.estimation.ranking import Ranking, Weighting

_SHARES = np.linspace(0, 1, 41)
# The effect at a cut is measured on people up to this share of the list away from it.
_MARGIN = 0.05


@dataclass(frozen=True)
class CurvePoint:
    share: float
    # The lowest score among the people treated.
    score: float
    # Per person of the whole list.
    gain: Estimate


@dataclass(frozen=True, eq=False)
class RankedArm:
    """The second arm of `dr_scores` against control, with people in the order of its score."""

    dr_scores: DoublyRobustScores
    ranking: Ranking
    # -1 where a lower outcome is better.
    direction: int = 1

    @property
    def _against_control(self) -> Floats:
        return self.direction * arm_weights(len(self.dr_scores.arm_offsets), 1)

    @cached_property
    def _effects(self) -> Floats:
        return self.dr_scores.moments(self._against_control)[0]

    def area_terms(self, weighting: Weighting) -> tuple[Floats, Floats]:
        """The weights and the influence that make an area a contrast."""
        weights = self.ranking.weights(weighting)[:, None] * self._against_control
        return weights, self.ranking.rank_influence(self._effects, weighting)

    def area(self, weighting: Weighting) -> Estimate:
        weights, influence = self.area_terms(weighting)
        return contrast(self.dr_scores, weights, influence=influence).estimate()

    def curve(self) -> list[CurvePoint]:
        """The gain from treating the top of the list."""
        coarse, count = self.ranking.coarsened(_SHARES), self.ranking.count
        totals = sum_by(coarse.group_of_cell, count * self._effects) / count.sum()
        dr_scores, group = self.dr_scores.pooled(coarse.group_of_cell)
        points = []
        for share, score in zip(_SHARES, self.ranking.score_at(_SHARES), strict=True):
            treated = coarse.share_between(0, share)[group]
            start, end = max(share - _MARGIN, 0), min(share + _MARGIN, 1)
            at_cut = totals @ coarse.share_between(start, end) / (end - start)
            # The cut is a quantile of these same people, which fixes how many are treated.
            weights, influence = (
                np.outer(treated, self._against_control),
                at_cut * (share - treated),
            )
            gain = contrast(dr_scores, weights, influence=influence).estimate()
            points.append(CurvePoint(float(share), float(score), gain))
        return points
