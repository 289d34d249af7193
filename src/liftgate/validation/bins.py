"""A covariate as a few bins, and the groups of bins on which arms are compared."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from liftgate.core.arrays import Floats, sum_by
from liftgate.core.binning import bin_numbers, quantile_edges
from liftgate.core.groups import by_blocks
from liftgate.validation.units import FEWEST_NAMED, Covariate

_QUANTILES = np.array([0.01, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95, 0.99])
# Bins need only be roughly even, so their edges come from a sample. Every row is then counted.
_SAMPLED_ENTRIES = 10_000
_MOST_LEVELS = 100


@dataclass(frozen=True, eq=False)
class CovariateBins:
    # Each entry's bin. The last bin holds the missing values.
    codes: NDArray[np.uint8]
    size: int
    label: str
    # The name of each bin but the last, unless they are ordered.
    levels: list[str] | None

    @classmethod
    def of(cls, covariate: Covariate, count: Floats) -> "CovariateBins":
        levels = covariate.levels
        if levels is None:
            return cls(*_ordered(covariate, count), covariate.label, None)
        level = np.fmin(covariate.values, len(levels)).astype(np.intp)
        sizes = sum_by(level, count, len(levels) + 1)[:-1]
        # Rare levels are pooled, since they have no power.
        common = np.argsort(-sizes, kind="stable")[:_MOST_LEVELS]
        common = common[sizes[common] >= FEWEST_NAMED]
        code = np.full(len(sizes) + 1, len(common), dtype=np.uint8)
        code[common], code[-1] = np.arange(len(common)), len(common) + 1
        # Among very many levels, a common one may be a person with many rows.
        few = len(levels) <= _MOST_LEVELS
        names = [f"{levels[kept]!r:.60}" if few else "one of its levels" for kept in common]
        return cls(code.take(level), len(common) + 2, covariate.label, [*names, "a rare level"])

    def contrasts(self, sizes: Floats) -> tuple[Floats, list[str]]:
        """Weights from 0 to 1, bins × contrasts, and the words for each contrast's average.

        Every bin is one. Ordered bins add each cut between them, and the rank.
        """
        shares = sizes[:-1] / max(sizes[:-1].sum(), 1)
        above = 1 - np.cumsum(shares)
        filled = np.flatnonzero(shares)
        single, position = np.eye(self.size), np.arange(self.size)
        found = [(single[-1], f"the share with {self.label} missing")] if sizes[-1] else []
        if self.levels is not None:
            found += [
                (single[code], f"the share whose {self.label} is {self.levels[code]}")
                for code in filled
            ]
        else:
            known = position < self.size - 1
            found += [
                (
                    known * (position > code),
                    f"the share in the top {_percent(above[code])} of {self.label}",
                )
                for code in filled[:-1]
            ]
            found += [
                (
                    single[code],
                    f"the share in a band that holds {_percent(shares[code])} of {self.label}",
                )
                for code in filled[1:-1]
            ]
            if len(filled) > 2:
                rank = np.append(1 - above - shares / 2, 0.5)
                found.append((rank, f"the mean percentile of {self.label}"))
        weights = np.array([weight for weight, _ in found], dtype=np.float64)
        return weights.reshape(-1, self.size).T, [words for _, words in found]


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def _ordered(covariate: Covariate, count: Floats) -> tuple[NDArray[np.uint8], int]:
    step = len(count) // _SAMPLED_ENTRIES + 1
    edges = quantile_edges(covariate.values[::step], count[::step], _QUANTILES)
    codes = by_blocks(lambda rows: bin_numbers(covariate.values[rows], edges), len(count))
    return codes.astype(np.uint8, copy=False), len(edges) + 2
