"""Each feature as bins, and the ways to split those bins in two."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from liftgate.core.arrays import Features, Flags, Floats, Integers, sum_by
from liftgate.core.binning import bin_numbers, even_quantiles, quantile_edges
from liftgate.models import Question

# Up to this many levels, every subset is tried.
_MOST_ENUMERATED = 8
_MOST_LEVELS = 64
_MOST_ORDERING_ARMS = 5


@dataclass(frozen=True, eq=False)
class Axis:
    feature: int
    # Each feature row's bin. Missing values, if there are any, have the last.
    bins: Integers
    known: int
    has_missing: bool
    # A number's highest value in each bin, or a category's bin for each level.
    edges: Floats | None = None
    bin_of_level: Integers | None = None

    @property
    def size(self) -> int:
        return self.known + self.has_missing


def make_axis(features: Features, people: Floats, feature: int, levels: int, most: int) -> Axis:
    """`levels` is 0 for a number, which gets at most `most` bins of about equal size."""
    column = features[:, feature]
    seen = ~np.isnan(column)
    values, people, edges, bin_of_level = column[seen], people[seen], None, None
    if levels:
        codes = values.astype(np.int64)
        rank = np.argsort(np.argsort(-sum_by(codes, people, levels), kind="stable"))
        bin_of_level = np.minimum(rank, _MOST_LEVELS - 1)
        found, known = bin_of_level[codes], min(levels, _MOST_LEVELS)
    else:
        cuts = quantile_edges(values, people, even_quantiles(most))
        found = bin_numbers(values, cuts)
        edges = np.append(cuts, [values.max()] if len(values) else []).astype(np.float64)
        known = len(edges)
    bins = np.full(len(column), known, dtype=np.int16)
    bins[seen] = found
    return Axis(feature, bins, known, not seen.all(), edges, bin_of_level)


@dataclass(frozen=True, eq=False)
class Splits:
    axis: Axis
    # For a category, splits × bins: which bins answer yes.
    subsets: Flags | None = None

    @classmethod
    def of(cls, axis: Axis, totals: Floats) -> "Splits":
        """`totals` holds each bin's people, then its gain under each arm."""
        if axis.edges is not None:
            return cls(axis)
        present = np.flatnonzero(totals[0])
        if len(present) <= _MOST_ENUMERATED:
            numbers = np.arange(2 ** (len(present) - 1))
            chosen = (numbers[:, None] >> np.arange(len(present))) % 2 == 1
        else:
            # Between two given arms, the best subset is a run of the levels in order of gain.
            means = totals[1:, present] / totals[0, present]
            leading = np.argsort(-totals[1:].sum(axis=1), kind="stable")[:_MOST_ORDERING_ARMS]
            runs = [
                np.argsort(np.argsort(means[one] - means[other], kind="stable"))
                < np.arange(2, len(present) - 1)[:, None]
                for one, other in combinations(leading, 2)
            ]
            chosen = np.vstack([np.eye(len(present), dtype=np.bool_), *runs])
        subsets = np.zeros((len(chosen), axis.size), dtype=np.bool_)
        subsets[:, present] = chosen
        return cls(axis, subsets)

    def yes_sums(self, totals: Floats) -> Floats:
        """From sums by bin on the last axis to sums over each split's yes side."""
        if self.subsets is not None:
            return np.asarray(np.einsum("...b,bs->...s", totals, self.subsets.T.astype(np.float64)))
        below = np.cumsum(totals[..., : self.axis.known], axis=-1)
        if not self.axis.has_missing:
            return below
        return np.concatenate([below, below + totals[..., -1:]], axis=-1)

    def question(self, split: int, yes_is_larger: bool) -> Question:
        """If training had no missing value, one goes with the larger side."""
        axis = self.axis
        if self.subsets is None:
            assert axis.edges is not None
            missing = split >= axis.known if axis.has_missing else yes_is_larger
            return Question(axis.feature, float(axis.edges[split % axis.known]), (), missing)
        subset = self.subsets[split]
        levels = tuple(np.flatnonzero(subset[axis.bin_of_level]).tolist())
        missing = bool(subset[-1]) if axis.has_missing else yes_is_larger
        return Question(axis.feature, None, levels, missing)
