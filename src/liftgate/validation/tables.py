"""Numbering the rows of a table of counts, and the p-value of a count."""

import numpy as np
import pandas as pd
from scipy.special import ndtr

from liftgate.core.arrays import Floats, Integers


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
