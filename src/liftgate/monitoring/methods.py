"""How far a column of a batch lies from the reference, and whether that could be chance."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import hypergeom, ks_2samp, mannwhitneyu, wasserstein_distance

from liftgate.core.arrays import Floats
from liftgate.core.storage import Json
from liftgate.evaluation.breakdown import FEWEST_PEOPLE
from liftgate.monitoring.evidently_report import as_text, value_drift
from liftgate.monitoring.health import SMALLEST_DISTANCE

# A number with so few values is also compared value by value.
_FEW_VALUES = 12
_MOST_LEVELS = 30
# A small shift of d standard deviations has a Jensen-Shannon distance of d / √8.
_DEVIATIONS_PER_DISTANCE = np.sqrt(8)
# Evidently divides its Wasserstein distance by the reference's deviation, or by this if larger.
_EVIDENTLYS_LEAST_DEVIATION = 0.001


class Drift(NamedTuple):
    # In standard deviations of the reference.
    distance: float
    p_value: float
    # The column's part of Evidently's report.
    widgets: list[Json]


def compare_numbers(name: str, reference: Floats, batch: Floats) -> Drift:
    """The distance is the larger of the Wasserstein distances between values and between ranks."""
    values, counts = np.unique(reference, return_counts=True)
    if len(values) == 1:
        usual = f"{values[0]:.2g}"
        before, after = ((each != values[0]).astype(np.float64) for each in (reference, batch))
        return compare_levels(name, before, after, [usual, f"not {usual}"])
    p_values = [ks_2samp(reference, batch).pvalue, mannwhitneyu(reference, batch).pvalue]
    if len(values) <= _FEW_VALUES:
        p_values.append(_level_p_value(reference, batch))
    commonest = values[np.argmax(counts)]
    if counts.max() > len(reference) / 2 and (batch != commonest).any():
        # Where most values are 0, a change of unit shows only in the others.
        p_values.append(ks_2samp(*(each[each != commonest] for each in (reference, batch))).pvalue)
    shown = _coarsened(reference, batch)
    score, widgets = value_drift(name, *shown, "wasserstein", SMALLEST_DISTANCE)
    of_values = score * max(shown[0].std(), _EVIDENTLYS_LEAST_DEVIATION) / reference.std()
    # On ranks too, because one outlier can make any shift look small beside the deviation.
    ranks = _ranks(reference, batch)
    distance = max(of_values, wasserstein_distance(*ranks) / ranks[0].std())
    return Drift(float(distance), min(float(min(p_values)) * len(p_values), 1.0), widgets)


def _coarsened(reference: Floats, batch: Floats) -> tuple[Floats, Floats]:
    """Winsorized, and rounded to a hundredth of the range or finer, so that the ends of a
    histogram are nobody's own value."""
    pooled = np.sort(np.concatenate([reference, batch]))
    end = min(FEWEST_PEOPLE, len(pooled) // 2) - 1
    low, high = pooled[end], pooled[-1 - end]
    digits = 2 - int(np.floor(np.log10(high - low))) if high > low else 2
    return reference.clip(low, high).round(digits), batch.clip(low, high).round(digits)


def percentiles_moved(reference: Floats, batch: Floats) -> float:
    """How many of the reference's percentiles the average value lies from its counterpart."""
    return 100 * float(wasserstein_distance(*_ranks(reference, batch)))


def _ranks(reference: Floats, batch: Floats) -> tuple[Floats, Floats]:
    """Both samples as ranks within the reference, from 0 to 1."""
    values, counts = np.unique(reference, return_counts=True)
    ranks = (np.cumsum(counts) - counts / 2) / len(reference)
    return np.interp(reference, values, ranks), np.interp(batch, values, ranks)


def compare_levels(name: str, reference: Floats, batch: Floats, levels: Sequence[str]) -> Drift:
    """The samples hold places in `levels`. The distance is Jensen and Shannon's, scaled as in
    `compare_numbers`. Rare levels are pooled."""
    before, after = reference.astype(np.intp), batch.astype(np.intp)
    counts = np.bincount(np.concatenate([before, after]), minlength=len(levels))
    labels = np.full(len(levels), "(rarer values)", dtype=object)
    for level in np.argsort(-counts, kind="stable")[:_MOST_LEVELS]:
        if counts[level] >= FEWEST_PEOPLE:
            labels[level] = as_text(levels[level])
    threshold = round(SMALLEST_DISTANCE / _DEVIATIONS_PER_DISTANCE, 3)
    score, widgets = value_drift(name, labels[before], labels[after], "jensenshannon", threshold)
    distance = float(np.nan_to_num(score) * _DEVIATIONS_PER_DISTANCE)
    return Drift(distance, _level_p_value(reference, batch), widgets)


def _level_p_value(reference: Floats, batch: Floats) -> float:
    """Each of the commonest levels is tested, and the others together."""
    _, level, counts = np.unique(
        np.concatenate([reference, batch]), return_inverse=True, return_counts=True
    )
    code = np.argsort(np.argsort(-counts, kind="stable")).clip(max=_MOST_LEVELS)[level]
    before, after = (
        np.bincount(part, minlength=code.max() + 1) for part in np.split(code, [len(reference)])
    )
    p_values = compare_shares(before, len(reference), after, len(batch))
    return min(float(p_values.min()) * len(p_values), 1.0)


def compare_shares(
    reference: NDArray[Any], reference_rows: int, batch: NDArray[Any], batch_rows: int
) -> Floats:
    """Fisher's exact test of each pair of counts.

    Evidently's chi-square test takes the reference's shares as exact, and its Fisher test needs
    samples of equal length.
    """
    # Drawing the reference's side keeps the sums short, however large the batch is.
    urn = hypergeom(reference_rows + batch_rows, reference + batch, reference_rows)
    p_values: Floats = np.minimum(2 * np.minimum(urn.cdf(reference), urn.sf(reference - 1)), 1.0)
    return p_values
