"""Evidently's drift methods, each chosen by name: its defaults depend on the sample's size."""

from typing import Any

import numpy as np
import pandas as pd
from evidently.legacy.calculations.stattests import get_stattest
from evidently.legacy.core import ColumnType
from numpy.typing import NDArray
from scipy.stats import hypergeom, wasserstein_distance

from liftgate.core.arrays import Floats

# A number with so few values is also compared value by value.
_FEW_VALUES = 12
_MOST_LEVELS = 30
# A small shift of d standard deviations has a Jensen-Shannon distance of d / √8.
_DEVIATIONS_PER_DISTANCE = np.sqrt(8)


def compare_numbers(reference: Floats, batch: Floats) -> tuple[float, float]:
    """The larger of the distances between values and between ranks, each over its standard
    deviation in the reference, and a p-value."""
    values, counts = np.unique(reference, return_counts=True)
    if len(values) == 1:
        return compare_levels(reference, batch)
    p_values = [_measure(method, reference, batch) for method in ("ks", "mannw")]
    if len(values) <= _FEW_VALUES:
        p_values.append(compare_levels(reference, batch)[1])
    usual = values[np.argmax(counts)]
    if counts.max() > len(reference) / 2 and (batch != usual).any():
        # Where most values are 0, a change of unit shows only in the others.
        p_values.append(_measure("ks", reference[reference != usual], batch[batch != usual]))
    # On ranks too, because one outlier can make any shift look small beside the deviation.
    ranks = _ranks(reference, batch)
    distance = max(_standardised_distance(reference, batch), _standardised_distance(*ranks))
    return distance, min(min(p_values) * len(p_values), 1.0)


def percentiles_moved(reference: Floats, batch: Floats) -> float:
    """How many of the reference's percentiles the average value lies from its counterpart."""
    return 100 * float(wasserstein_distance(*_ranks(reference, batch)))


def _ranks(reference: Floats, batch: Floats) -> tuple[Floats, Floats]:
    """Both samples as ranks within the reference, from 0 to 1."""
    values, counts = np.unique(reference, return_counts=True)
    ranks = (np.cumsum(counts) - counts / 2) / len(reference)
    return np.interp(reference, values, ranks), np.interp(batch, values, ranks)


def compare_levels(reference: Floats, batch: Floats) -> tuple[float, float]:
    """The distance between two mixes of levels, scaled as in `compare_numbers`, and a p-value."""
    levels, counts = np.unique(np.concatenate([reference, batch]), return_counts=True)
    common = pd.Index(levels[np.argsort(-counts, kind="stable")[:_MOST_LEVELS]])
    # Code 0 pools the rarer levels.
    then, now = (common.get_indexer(pd.Index(part)) + 1 for part in (reference, batch))
    distance = _measure("jensenshannon", then, now, ColumnType.Categorical)
    before, after = (np.bincount(codes, minlength=len(common) + 1) for codes in (then, now))
    p_values = compare_shares(before, len(reference), after, len(batch))[before + after > 0]
    scaled = float(np.nan_to_num(distance) * _DEVIATIONS_PER_DISTANCE)
    return scaled, min(float(p_values.min()) * len(p_values), 1.0)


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


def _standardised_distance(reference: Floats, batch: Floats) -> float:
    # Evidently divides by at least 0.001, which would hide any shift in very small scores.
    centre, spread = reference.mean(), reference.std()
    return _measure("wasserstein", (reference - centre) / spread, (batch - centre) / spread)


def _measure(
    method: str, reference: NDArray[Any], batch: NDArray[Any], kind: Any = ColumnType.Numerical
) -> float:
    samples = pd.Series(reference), pd.Series(batch)
    return float(get_stattest(*samples, kind, method)(*samples, kind, None).drift_score)
