"""People ordered by a score, best first. Tied people share a rank and are cut fractionally."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from liftgate.core.arrays import Floats, Integers, sum_by

# Neighbouring scores this close, relative to their size, differ only by rounding error.
_TIE = 1e-12


@dataclass(frozen=True)
class Weighting:
    """How an area weights the effect at each rank, from 0 (best) to 1. The weights average 0."""

    at: Callable[[Floats], Floats]
    up_to: Callable[[Floats], Floats]


def _log(rank: Floats) -> Floats:
    return np.log(np.maximum(rank, np.finfo(np.float64).tiny))


AUUC = Weighting(at=lambda rank: 0.5 - rank, up_to=lambda rank: rank * (1 - rank) / 2)
AUTOC = Weighting(at=lambda rank: -_log(rank) - 1, up_to=lambda rank: -rank * _log(rank))


@dataclass(frozen=True, eq=False)
class Ranking:
    """Groups of tied cells, best first. Group `g` holds the ranks `edges[g]` to `edges[g + 1]`."""

    group_of_cell: Integers
    scores: Floats
    edges: Floats
    count: Floats

    @classmethod
    def of(cls, scores: Floats, count: Floats) -> "Ranking":
        order = np.argsort(-scores)
        ordered = scores[order]
        starts = np.ones(len(order), dtype=np.bool_)
        starts[1:] = ordered[:-1] - ordered[1:] > _TIE * np.abs(ordered[1:])
        group = np.empty(len(order), dtype=np.int64)
        group[order] = np.cumsum(starts) - 1
        people = np.concatenate([[0.0], np.cumsum(sum_by(group, count))])
        return cls(group, ordered[starts], people / people[-1], count)

    @classmethod
    def within(cls, scores: Floats, count: Floats, part: Integers | None) -> "Ranking":
        """Ranks taken within each part, where each has a model of its own: one model's scores
        depend on another part's outcomes, so they must not decide that part's ranks."""
        together = cls.of(scores, count)
        if part is None or part.min() == part.max():
            return together
        place = np.empty(len(scores))
        for number in np.flatnonzero(np.bincount(part)):
            cells = np.flatnonzero(part == number)
            own = cls.of(scores[cells], count[cells])
            place[cells] = (own.edges[:-1] + own.edges[1:])[own.group_of_cell]
        ranking = cls.of(2 - place, count)
        return replace(ranking, scores=together.score_at(ranking.edges[1:] * (1 - _TIE)))

    def weights(self, weighting: Weighting) -> Floats:
        """Each cell's weight: the mean over the ranks that its ties share."""
        return self._group_weights(weighting)[self.group_of_cell]

    def area(self, effects: Floats, weighting: Weighting = AUUC) -> float:
        """The area for each cell's measured effect, such as a difference of rewards."""
        return float(self._group_weights(weighting) @ self._totals(effects))

    def rank_influence(self, effects: Floats, weighting: Weighting) -> Floats:
        """How much a person in each cell moves the area by pushing others down the ranking.

        Ranks are estimated too. Without this term, a large average effect would pass for noise.
        """
        width = np.diff(self.edges)
        mean_effect = self._totals(effects) / width
        at_edges = weighting.at(self.edges)
        pushed = mean_effect * np.diff(at_edges)
        below = np.append(np.cumsum(pushed[:0:-1])[::-1], 0.0)
        influence = below + mean_effect * (at_edges[1:] - self._group_weights(weighting))
        centred: Floats = influence - influence @ width
        return centred[self.group_of_cell]

    def score_at(self, ranks: Floats) -> Floats:
        """The lowest score among the people up to each rank."""
        return self.scores[np.searchsorted(self.edges[1:-1], ranks)]

    def coarsened(self, cuts: Floats) -> "Ranking":
        """Fewer groups, which still tell exactly who is above each rank in `cuts`."""
        straddling = np.searchsorted(self.edges[1:-1], cuts)
        kept = np.unique(np.concatenate([[0, len(self.scores)], straddling, straddling + 1]))
        coarse = np.repeat(np.arange(len(kept) - 1), np.diff(kept))
        lowest = self.scores[kept[1:] - 1]
        return Ranking(coarse[self.group_of_cell], lowest, self.edges[kept], self.count)

    def share_between(self, start: float, end: float) -> Floats:
        """The share of each group that lies between two ranks."""
        inside: Floats = np.diff(np.clip(self.edges, start, end)) / np.diff(self.edges)
        return inside

    def _group_weights(self, weighting: Weighting) -> Floats:
        return np.diff(weighting.up_to(self.edges)) / np.diff(self.edges)

    def _totals(self, effects: Floats) -> Floats:
        totals: Floats = sum_by(self.group_of_cell, self.count * effects) / self.count.sum()
        return totals
