"""The probabilities with which arms were assigned."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import gammainc

from liftgate.compression.cell_table import CellTable
from liftgate.core.arrays import Flags, Floats
from liftgate.core.groups import cross_sums
from liftgate.experiment.cells import Cells

# An arm that should have this many people in a random subset is never absent from it.
_SURELY_PRESENT = 20
# Where luck would leave an arm out of any stratum less often than this, it was not on offer.
LUCK = 0.001


@dataclass(frozen=True, eq=False)
class Design:
    """One row per distinct way of assigning arms; `Cells.design` points into it."""

    # Rows × arms. NaN where only the taken arm's probability was logged; 0 if not eligible.
    probabilities: Floats
    # Rows whose probabilities are the observed shares, which no test can contradict.
    observed: Flags
    # Rows that a policy or another system assigned, rather than `data.shares`.
    logged: Flags

    def people(self, cells: Cells) -> Floats:
        """Rows × arms."""
        return cross_sums(cells.design, cells.arm, cells.count, self.probabilities.shape)

    def counted(self, cells: Cells) -> tuple[Floats, Floats]:
        """The possible arms' shares among `cells` in each row, and its people as a column."""
        return self._shares_of(self.people(cells))

    def fitted_to(self, people: Floats, independent: bool = True) -> "Design":
        """This design with its observed shares counted on `people`, who are not `independent` if
        they share units. A stratum that lacks an arm by luck takes everybody's shares."""
        if not self.observed.any():
            return self
        shares, sizes = self._shares_of(people)
        overall = self._shares_of((shares * sizes).sum(axis=0, keepdims=True))[0]
        absent = (shares == 0) & (self.probabilities > 0)
        chance = (1 - overall) ** sizes
        explained = chance * shares.size >= LUCK
        if independent:
            # Luck may explain each of many small strata, and yet not all of them.
            counted = self.observed[:, None] & (sizes > 0) & (self.probabilities > 0)
            found, expected = (absent & counted).sum(axis=0), (chance * counted).sum(axis=0)
            explained &= (found < 2) | (gammainc(found, 2 * expected) >= LUCK)
        unlucky = absent.any(axis=1) & (explained | ~absent).all(axis=1)
        return self._with(self.observed, np.where(unlucky[:, None], overall, shares))

    def narrowed_to(self, people: Floats) -> "Design":
        """The design of a random subset. Observed shares are counted afresh, except in strata so
        small that the subset could lose an arm."""
        if not self.observed.any():
            return self
        shares, sizes = self._shares_of(people)
        rarest = np.where(self.probabilities > 0, self.probabilities, 1).min(axis=1)
        large = (rarest * sizes[:, 0] >= _SURELY_PRESENT) | (len(sizes) == 1)
        return self._with(self.observed & large, shares)

    def _shares_of(self, people: Floats) -> tuple[Floats, Floats]:
        possible = people * (self.probabilities != 0)
        shares = possible / np.maximum(possible.sum(axis=1, keepdims=True), 1)
        return shares, people.sum(axis=1, keepdims=True)

    def _with(self, rows: Flags, shares: Floats) -> "Design":
        return replace(self, probabilities=np.where(rows[:, None], shares, self.probabilities))


def people_by_stratum(census: CellTable, weight: Floats | Flags | float = 1.0) -> Floats:
    """Strata × arms."""
    shape = len(census.labels["stratum"]), len(census.labels["arm"])
    return cross_sums(census["stratum"], census["arm"], census["count"] * weight, shape)
