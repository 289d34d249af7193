"""What arms are compared on: a covariate as a few bins, and weighted sums of those bins."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from liftgate.core.arrays import Floats, sum_by
from liftgate.core.binning import bin_numbers, quantile_edges
from liftgate.core.groups import by_blocks
from liftgate.validation.units import FEWEST_NAMED, Units, joined

_QUANTILES = np.array([0.01, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95, 0.99])
# Bins need only be roughly even, so their edges come from a sample. Every row is then counted.
_SAMPLED_ENTRIES = 10_000
_MOST_LEVELS = 100
# Of a category, clusters are compared on their share of this many of the commonest levels.
_CLUSTER_LEVELS = 6


@dataclass(frozen=True, eq=False)
class Covariate:
    # The bin of each entry of `Units`. The last bin holds the missing values.
    codes: NDArray[np.uint8]
    size: int
    label: str
    # The name of each bin but the last, unless they are ordered.
    levels: list[str] | None = None
    # Each bin's mean, from 0 to 1, if arms are to be compared on nothing but the overall mean.
    means: Floats | None = None
    # What one unit typically adds to a contrast.
    step: float = 1.0

    @classmethod
    def of_numbers(cls, label: str, values: NDArray[Any], count: Floats) -> Self:
        step = len(count) // _SAMPLED_ENTRIES + 1
        edges = quantile_edges(values[::step], count[::step], _QUANTILES)
        codes = by_blocks(lambda rows: bin_numbers(values[rows], edges), len(count))
        return cls(codes.astype(np.uint8, copy=False), len(edges) + 2, label)

    @classmethod
    def of_mean(cls, label: str, values: NDArray[Any], count: Floats) -> Self:
        """Ranks would miss a change in the long tail that makes up most of a skewed mean."""
        binned = cls.of_numbers(label, values, count)
        sizes = sum_by(binned.codes, count, binned.size)
        means = sum_by(binned.codes, count * values, binned.size) / np.maximum(sizes, 1)
        if not (span := np.ptp(means[sizes > 0])):
            return binned
        means = (means - means[sizes > 0].min()) / span
        distance = np.abs(means - np.average(means, weights=sizes))
        return replace(binned, means=means, step=sizes @ distance**3 / (sizes @ distance**2))

    @classmethod
    def of_levels(
        cls, label: str, values: NDArray[Any], count: Floats, levels: Sequence[str]
    ) -> Self:
        level = np.fmin(values, len(levels)).astype(np.intp)
        sizes = sum_by(level, count, len(levels) + 1)[:-1]
        # Rare levels are pooled, since they have no power.
        common = np.argsort(-sizes, kind="stable")[:_MOST_LEVELS]
        common = common[sizes[common] >= FEWEST_NAMED]
        code = np.full(len(sizes) + 1, len(common), dtype=np.uint8)
        code[common], code[-1] = np.arange(len(common)), len(common) + 1
        # Among very many levels, a common one may be a person with many rows.
        few = len(levels) <= _MOST_LEVELS
        names = [f"{levels[kept]!r:.60}" if few else "one of its levels" for kept in common]
        return cls(code.take(level), len(common) + 2, label, [*names, "a rare level"])

    def contrasts(self, sizes: Floats) -> tuple[Floats, list[str]]:
        """Weights from 0 to 1, bins × contrasts, and the words for each contrast's average."""
        found = list(self._contrasts(sizes))
        weights = np.array([weight for weight, _ in found], dtype=np.float64)
        return weights.reshape(-1, self.size).T, [words for _, words in found]

    def _contrasts(self, sizes: Floats) -> Iterator[tuple[NDArray[Any], str]]:
        """Every bin is one. Ordered bins add each cut between them, and the rank."""
        label, single, position = self.label, np.eye(self.size), np.arange(self.size)
        if self.means is not None:
            yield self.means, f"as a share of its range, the mean of {label}"
            return
        if sizes[-1]:
            yield single[-1], f"the share with {label} missing"
        shares = sizes[:-1] / max(sizes[:-1].sum(), 1)
        filled, above = np.flatnonzero(shares), 1 - np.cumsum(shares)
        if self.levels is not None:
            for code in filled:
                yield single[code], f"the share whose {label} is {self.levels[code]}"
            return
        for code in filled[:-1]:
            top = (position > code) & (position < self.size - 1)
            yield top, f"the share in the top {100 * above[code]:.3g}% of {label}"
        for code in filled[1:-1]:
            yield single[code], f"the share in a band with {100 * shares[code]:.3g}% of {label}"
        if len(filled) > 2:
            yield np.append(1 - above - shares / 2, 0.5), f"the mean percentile of {label}"


def of_feature(units: Units, place: int) -> Iterator[Covariate]:
    """People are compared on the feature itself, and units of several rows on their means."""
    feature, count = units.experiment.schema.features[place], units.count
    values, label = joined(units.experiment, "features", place), repr(feature.name)
    if units.members is not None and (missing := np.isnan(values)).any():
        yield Covariate.of_numbers(f"the missing share of {label}", units.average(missing), count)
    if feature.kind != "category":
        yield Covariate.of_numbers(label, units.average(values), count)
    elif units.members is None:
        yield Covariate.of_levels(label, values, count, feature.levels)
    else:
        entry, people = units.members
        last_level = np.full(len(count), np.nan, dtype=values.dtype)
        np.fmax.at(last_level, entry, values)
        yield Covariate.of_levels(label, last_level, count, feature.levels)
        sizes = sum_by(values[~missing].astype(np.intp), people[~missing])
        for level in np.argsort(-sizes, kind="stable")[:_CLUSTER_LEVELS]:
            share = units.average(values == level)
            yield Covariate.of_numbers(f"the share of one level of {label}", share, count)
