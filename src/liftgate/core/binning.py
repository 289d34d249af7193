"""Numbers as bins that hold given shares of the people."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from liftgate.core.arrays import Floats, Integers, sum_by

# Up to this many edges, comparing with each is quicker than a binary search.
_MOST_COMPARED_EDGES = 12
_GRID = 4096


def quantile_edges(
    values: NDArray[Any], people: Floats, quantiles: ArrayLike, *, halfway: bool = False
) -> NDArray[Any]:
    """The highest value in each bin but the last, rising, in the type of `values`.

    Bins end at the rising `quantiles` of the people whose value is not NaN, and none is empty.
    A value that spans several quantiles, such as a spend of 0, gets a bin to itself, as does every
    value where there are no more values than bins. With `halfway`, an edge lies between two values.
    This sorts `values`, so give it a random sample of a long column.
    """
    known, quantiles = ~np.isnan(values), np.asarray(quantiles)
    distinct, which = np.unique(values[known], return_inverse=True)
    last = np.arange(len(distinct) - 1)
    if len(last) > len(quantiles):
        below = np.cumsum(sum_by(which, people[known]))
        reached = np.searchsorted(below, quantiles * below[-1])
        # Only a value that took several edges adds one, so bins never outnumber those asked for.
        common = reached[1:][np.diff(reached) == 0]
        last = np.unique(np.concatenate([reached, common - 1]).clip(0, len(last) - 1))
    if not halfway:
        return distinct[last]
    middle = distinct[last] / 2 + distinct[last + 1] / 2
    # Rounding to the values' type can reach the next value.
    return np.where(middle < distinct[last + 1], middle, distinct[last])


def even_quantiles(bins: int) -> Floats:
    return np.arange(1, bins) / bins


def bin_numbers(values: NDArray[Any], edges: NDArray[Any]) -> Integers:
    """0 up to the first edge, 1 up to the second, and so on. NaN gets `len(edges) + 1`."""
    if len(edges) > _MOST_COMPARED_EDGES:
        bins = edges_below(values, edges)
    else:
        bins, values = np.zeros(len(values), dtype=np.uint8), np.ascontiguousarray(values)
        for edge in edges:
            bins += (values > edge).view(np.uint8)
    bins[np.isnan(values)] = len(edges) + 1
    return bins


def edges_below(values: NDArray[Any], edges: NDArray[Any]) -> Integers:
    """`np.searchsorted`, but for NaN, and ten times as fast on many values: an even grid over the
    edges gives the count to within a few, and a search without branches does the rest."""
    finite = edges[np.isfinite(edges)] if len(values) >= _GRID else edges[:0]
    if len(finite) < 2 or finite[0] == finite[-1] or values.dtype.kind != "f":
        return np.searchsorted(edges, values)
    kind = np.result_type(values, edges)
    low, span = finite[0].astype(kind), float(finite[-1]) - float(finite[0])
    scale = kind.type(np.clip(_GRID / span, 1e-35, 1e35))

    def slots(numbers: NDArray[Any]) -> Integers:
        """They never fall as the numbers rise, whatever the rounding."""
        with np.errstate(all="ignore"):
            place = numbers.astype(kind, copy=False) - low
            place *= scale
        slot: Integers = np.fmin(np.fmax(place, 0, out=place), _GRID, out=place).astype(np.intp)
        return slot

    crowd = np.bincount(slots(edges[edges < np.inf]), minlength=_GRID + 1)
    below: Integers = (np.cumsum(crowd) - crowd).take(slots(values))
    padded = np.append(edges, np.full(len(edges), np.inf, edges.dtype))
    for power in reversed(range(int(crowd.max()).bit_length())):
        below += (padded[2**power - 1 :].take(below) < values) * np.intp(2**power)
    return below
