"""Matched pairs, and other small strata in which each arm got a fixed number of people.

Their members' arms depend on each other, and no outcome model can learn so many strata. So a block
is a unit, as a cluster is: errors sum over it, which for pairs gives the paired test, and it stays
together when the log is split.
"""

from collections.abc import Sequence

import numpy as np

from liftgate.compression.buckets import Buckets
from liftgate.compression.cell_table import CellTable, hashes_of_labels
from liftgate.core.arrays import Hashes
from liftgate.experiment.design import people_by_arm
from liftgate.schema.labels import label_key

# Errors that sum over fewer units are unreliable, and the outcome model learns so few strata.
_FEWEST_BLOCKS = 100
# A larger stratum is a site or a wave, which may grow, and which the outcome model learns too.
_LARGEST_BLOCK = 100
# Arm sizes vary from block to block by less than this share of what independent draws give.
_MOST_DISPERSION = 0.5


def are_blocks(census: CellTable) -> bool:
    """Whether the strata are many, small, and more evenly filled than chance allows."""
    shape = len(census.labels["stratum"]), len(census.labels["arm"])
    if shape[0] < _FEWEST_BLOCKS:
        return False
    keys = census.keys
    people = people_by_arm(keys["stratum"], keys["arm"], census.moments.filled()[0], shape)
    if people.sum(axis=1).max() > _LARGEST_BLOCK:
        return False
    expected = np.outer(people.sum(axis=1), people.sum(axis=0) / people.sum())
    pearson = ((people - expected) ** 2 / np.maximum(expected, 1e-9)).sum()
    return bool(pearson < _MOST_DISPERSION * (shape[0] - 1) * (shape[1] - 1))


def give_one_day(census: CellTable) -> None:
    """A block belongs to the wave in which it was filled."""
    if (day := census.keys.get("day")) is not None:
        last = np.full(len(census.labels["stratum"]), -np.inf, day.dtype)
        np.maximum.at(last, census.keys["stratum"], day)
        census.keys["day"] = last.take(census.keys["stratum"])


def block_ids(labels: Sequence[str]) -> Hashes:
    return hashes_of_labels(tuple(labels), label_key)


def make_units(ids: Hashes, buckets: Buckets, _number: int, table: CellTable) -> None:
    """`ids` holds each stratum's."""
    unit = ids.take(table.keys.get("stratum", np.zeros(len(table), dtype=np.intp)))
    table.keys["unit"], table.keys["bucket"] = unit, buckets.deal(unit)
