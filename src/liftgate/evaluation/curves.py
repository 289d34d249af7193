"""How well one arm's score ranks people: areas under the uplift curve, and the curve itself."""

from dataclasses import dataclass

import numpy as np

from liftgate.core.arrays import Floats, sum_by
from liftgate.core.estimate import Estimate
from liftgate.estimation.contrast import Contrast, contrast, pooled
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


def area_terms(
    dr_scores: DoublyRobustScores, against_control: Floats, ranking: Ranking, weighting: Weighting
) -> tuple[Floats, Floats]:
    """The weights and the influence that make an area a contrast."""
    effects, _ = dr_scores.moments(against_control)
    weights = ranking.weights(weighting)[:, None] * against_control
    return weights, ranking.rank_influence(effects, weighting)


def area(
    dr_scores: DoublyRobustScores, against_control: Floats, ranking: Ranking, weighting: Weighting
) -> Contrast:
    weights, influence = area_terms(dr_scores, against_control, ranking, weighting)
    return contrast(dr_scores, weights, influence=influence)


def uplift_curve(
    dr_scores: DoublyRobustScores, against_control: Floats, ranking: Ranking
) -> list[CurvePoint]:
    """The gain from treating the top of the list."""
    coarse = ranking.coarsened(_SHARES)
    dr_scores, group = pooled(dr_scores, coarse.group_of_cell)
    count = dr_scores.experiment.cells.count
    totals = sum_by(group, count * dr_scores.moments(against_control)[0]) / count.sum()
    points = []
    for share, score in zip(_SHARES, ranking.score_at(_SHARES), strict=True):
        treated = coarse.share_between(0, share)[group]
        start, end = max(share - _MARGIN, 0), min(share + _MARGIN, 1)
        at_cut = totals @ coarse.share_between(start, end) / (end - start)
        # The cut is a quantile of these same people, which fixes how many are treated.
        influence = -at_cut * (treated - share)
        gain = contrast(dr_scores, treated[:, None] * against_control, influence=influence)
        points.append(CurvePoint(float(share), float(score), gain.estimate()))
    return points
