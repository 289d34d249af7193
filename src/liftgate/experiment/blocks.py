"""Matched pairs, and other small strata in which each arm got a fixed number of people.

Their members' arms depend on each other, and no outcome model can learn so many strata. So a block
is a unit, as a cluster is: errors sum over it, which for pairs gives the paired test, and it stays
together when the log is split.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from liftgate.compression.buckets import Buckets
from liftgate.compression.cell_table import CellTable, hashes_of_labels
from liftgate.core.arrays import Hashes
from liftgate.experiment.design import people_by_stratum
from liftgate.schema.labels import label_key

# Errors that sum over fewer units are unreliable, and the outcome model learns so few strata.
_FEWEST_BLOCKS = 100
# A larger stratum is a site or a wave, which may grow, and which the outcome model learns too.
_LARGEST_BLOCK = 100
# Arm sizes vary from block to block by less than this share of what independent draws give.
_MOST_DISPERSION = 0.5


def are_blocks(census: CellTable) -> bool:
    """Whether the strata are many, small, and more evenly filled than chance allows."""
    people = people_by_stratum(census)
    if len(people) < _FEWEST_BLOCKS or people.sum(axis=1).max() > _LARGEST_BLOCK:
        return False
    expected = np.outer(people.sum(axis=1), people.sum(axis=0) / people.sum())
    pearson = ((people - expected) ** 2 / np.maximum(expected, 1e-9)).sum()
    return bool(pearson < _MOST_DISPERSION * (len(people) - 1) * (people.shape[1] - 1))


def give_one_day(census: CellTable) -> None:
    """A block belongs to the wave in which it was filled."""
    if "day" in census:
        census["day"] = (
            pd.Series(census["day"]).groupby(census["stratum"]).transform("max").to_numpy()
        )


def block_ids(labels: Sequence[str]) -> Hashes:
    return hashes_of_labels(tuple(labels), label_key)


def make_units(strata: Sequence[str], buckets: Buckets, table: CellTable) -> None:
    table["unit"] = block_ids(strata).take(table.get("stratum", np.intp))
    table["bucket"] = buckets.deal(table["unit"])
