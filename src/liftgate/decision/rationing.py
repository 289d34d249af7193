"""Who gets what in an experiment's cells, and how limits fall on a list of several partitions."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
import pandas as pd

from liftgate.allocation.problem import stacked
from liftgate.core.arrays import Floats, Integers, mix, sum_by, uniform
from liftgate.core.groups import distinct, hash_rows
from liftgate.decision.offers import Offers
from liftgate.experiment import CompressedLog

# Beyond so many, a random sample stands for the small clusters.
_MOST_CLUSTERS = 1_000_000


@dataclass(frozen=True, eq=False)
class Allocation:
    # The share of each cell that gets each of the experiment's arms.
    shares: Floats
    # In money: see `ShadowPrices.displacement`.
    displacement: Floats | float = 0.0
    # Where there are limits, how they fell on these people.
    rationing: "Rationing | None" = None


@dataclass(frozen=True, eq=False)
class Demand:
    """All that limits need to know of a list: its offers, pooled into few rows."""

    offers: Offers
    count: Floats

    @classmethod
    def at_random(cls, offers: Offers, count: Floats) -> Self:
        """Where nobody is chosen, all who may get the same arms are alike."""
        allowed = np.broadcast_to(offers.allowed, (len(count), offers.gains.shape[1]))
        group: Integers = pd.factorize(hash_rows(list(allowed.T), len(count)))[0]
        return cls(offers.pooled(group, count), sum_by(group, count))

    @classmethod
    def of_clusters(cls, offers: Offers, people: CompressedLog) -> Self:
        """A row for each cluster and wave. Its cells have the same offers."""
        cells = people.cells
        keys = cells.unit_and_wave()
        example, cluster = distinct(keys)
        sizes, least = sum_by(cluster, cells.count), sum(people.log_waves) / _MOST_CLUSTERS
        drawn = uniform(mix(keys[example])) < sizes / least
        kept = offers if len(offers.gains) == 1 else offers.take(example[drawn])
        return cls(kept, np.maximum(sizes[drawn], least))

    def __add__(self, other: "Demand") -> "Demand":
        first, second, rows = self.offers, other.offers, (len(self.count), len(other.count))
        offers = Offers(
            stacked([first.gains, second.gains], rows),
            stacked([first.spend, second.spend], rows),
            {name: stacked([harm, second.harms[name]], rows) for name, harm in first.harms.items()},
        )
        return Demand(offers, np.concatenate([self.count, other.count]))


class Rationing(Protocol):
    """It decides any part of a list as in the whole. A partition could not meet the limits on its
    own, since it may hold too few clusters to choose among."""

    @property
    def at_random(self) -> bool:
        """Whether the excess over a limit is cut at random."""

    def __call__(self, people: CompressedLog, scores: Floats | None = None, /) -> Allocation: ...

    def demand(self, people: CompressedLog) -> Demand:
        """Either it is `at_random`, or these people are in clusters."""

    def meeting(self, demand: Demand) -> "Rationing":
        """The same policy, for the list that has this demand."""
