"""Array types, archives of arrays, and hashes that are the same in every version and machine."""

import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from liftgate.core.errors import StorageError

Floats = NDArray[np.float64]
Integers = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]
Hashes = NDArray[np.uint64]
# Rows × features. Categories are their level's number, and NaN is a missing value.
Features = NDArray[np.float32]
# Parallel arrays by name.
Columns = dict[str, NDArray[Any]]


def save_arrays(path: Path, arrays: Columns) -> None:
    """As a NumPy archive, whose checksums reveal damage."""
    np.savez(path, allow_pickle=False, **arrays)


def load_arrays(path: Path) -> Columns:
    try:
        with np.load(path) as arrays:
            return dict(arrays)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile):
        raise StorageError(
            f"{path} is damaged or gone. If it is in data/cells, delete that folder and run again."
        ) from None


def mix(values: Hashes) -> Hashes:
    """The SplitMix64 step. Splits depend on it, so it must never change."""
    mixed = values + np.uint64(0x9E3779B97F4A7C15)
    mixed ^= mixed >> np.uint64(30)
    mixed *= np.uint64(0xBF58476D1CE4E5B9)
    mixed ^= mixed >> np.uint64(27)
    mixed *= np.uint64(0x94D049BB133111EB)
    mixed ^= mixed >> np.uint64(31)
    return mixed


def hash_columns(columns: Iterable[NDArray[Any]], rows: int) -> Hashes:
    """One hash per row of these numeric columns, taken from the values' bits. Stored models and
    draws among ties depend on it."""
    hashes = np.zeros(rows, dtype=np.uint64)
    for place, column in enumerate(columns):
        if place and column.dtype == np.uint64:
            # It may hold `mix` of a number, as `hashes` may, and mix(a) ^ mix(b) is symmetric.
            column = column * np.uint64(0xD6E8FEB86659FD93)
        if column.dtype.kind == "f":
            # Zero has two bit patterns, and NaN has many.
            column = column + 0
            column[np.isnan(column)] = np.nan
        hashes = mix(hashes ^ column.view(f"u{column.itemsize}"))
    return hashes


def hash_together(hashes: Sequence[Hashes]) -> Hashes:
    """One hash for each row of an id or cluster that has several columns. One column is its own."""
    return hashes[0] if len(hashes) == 1 else hash_columns(hashes, len(hashes[0]))


def is_among(values: Hashes, ordered: Hashes) -> Flags:
    """Which `values` are in the sorted array `ordered`."""
    if not len(ordered):
        return np.zeros(len(values), dtype=bool)
    found: Flags = ordered.take(ordered.searchsorted(values), mode="clip") == values
    return found


def repeated_in(ordered: Hashes) -> Hashes:
    """The values that a sorted array holds more than once."""
    again = ordered[1:][ordered[1:] == ordered[:-1]]
    return np.append(again[:1], again[1:][again[1:] != again[:-1]])


def uniform(hashes: Hashes) -> Floats:
    """Hashes as numbers in [0, 1)."""
    return (hashes >> np.uint64(11)) * 2.0**-53


def sum_by(group: Integers, values: NDArray[Any], groups: int = 0) -> Floats:
    """The sum of `values` in each group, for at least `groups` groups."""
    return np.bincount(group, weights=values, minlength=groups).astype(np.float64, copy=False)


def rows_of(table: Floats, rows: Integers | Flags | slice) -> Floats:
    """Some rows of a table that has either a row for each person, or one for everybody."""
    return table if len(table) == 1 else table[rows]


def taken(table: Floats, arm: Integers) -> Floats:
    """From a table of (rows or 1) × arms, each row's entry under its arm."""
    return table[0].take(arm) if len(table) == 1 else table[np.arange(len(arm)), arm]


def ratio(numerator: Floats | float, denominator: Floats) -> Floats:
    """0 where the denominator is not above 0."""
    return numerator / np.where(denominator > 0, denominator, np.inf)


def snap(scores: Floats) -> Floats:
    """Round to about nine digits, so that scores which differ only by rounding error are tied."""
    mantissa, exponent = np.frexp(scores)
    snapped: Floats = np.ldexp(np.rint(mantissa * 2.0**30), exponent - 30)
    return snapped
