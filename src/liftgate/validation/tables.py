"""Tables of counts over millions of cells, and the p-value of a count."""

import numpy as np
import pandas as pd
from scipy.special import ndtr

from liftgate.core.arrays import Floats, Integers
from liftgate.core.groups import blocks

# Small enough that the arrays in use stay in the processor's cache.
_CHUNK = 1 << 16


def cross_sums(
    row: Integers, column: Integers, values: Floats | None, shape: tuple[int, int]
) -> Floats:
    """The table of sums of `values` by `row` and `column`; of counts, without values."""
    sums = np.zeros(shape[0] * shape[1])
    for part in blocks(len(row), max(_CHUNK, len(sums))):
        slot = np.multiply(row[part], shape[1], dtype=np.intp)
        slot += column[part]
        sums += np.bincount(slot, None if values is None else values[part], len(sums))
    return sums.reshape(shape)


def numbered(keys: Integers) -> tuple[Integers, Integers]:
    """The distinct keys, and the position of each key among them."""
    positions, found = pd.factorize(keys, sort=True)
    return found, positions


def tail(excess: Floats, variance: Floats, step: Floats | float = 1.0) -> Floats:
    """The two-sided p-value of a sum of independent terms, none larger than `step`.

    The exponent is Bennett's. It is the normal one for large counts, but keeps the long tail of
    small ones, where a normal approximation would raise false alarms.
    """
    variance = np.maximum(variance / step**2, 1e-9)
    ratio = np.abs(excess) / step / variance
    deviance = 2 * variance * ((1 + ratio) * np.log1p(ratio) - ratio)
    p_values: Floats = 2 * ndtr(-np.sqrt(np.maximum(deviance, 0)))
    return p_values
