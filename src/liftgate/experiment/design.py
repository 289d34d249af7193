"""The probabilities with which arms were assigned."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import gammainc

from liftgate.core.arrays import Flags, Floats, sum_by
from liftgate.experiment.cells import Cells

# An arm that should have this many people in a random subset is never absent from it.
_SURELY_PRESENT = 20
# Where luck would leave an arm out of any stratum less often than this, it was not on offer.
_LUCK = 0.001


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
        rows, arms = self.probabilities.shape
        place = cells.design.astype(np.int64) * arms + cells.arm
        return sum_by(place, cells.count, rows * arms).reshape(rows, arms)

    def counted(self, cells: Cells, others: Floats | float = 0.0) -> tuple[Floats, Floats]:
        """The possible arms' shares among `cells` in each row, and its people as a column."""
        people = self.people(cells) + others
        return self._among_possible(people), people.sum(axis=1, keepdims=True)

    def fitted_to(self, cells: Cells, others: Floats | float = 0.0) -> "Design":
        """This design with its observed shares counted on `cells`, and on the `people` of others.
        A stratum so small that it lacks an arm by luck takes everybody's shares."""
        if not self.observed.any():
            return self
        shares, sizes = self.counted(cells, others)
        overall = self._among_possible((shares * sizes).sum(axis=0))
        absent = (shares == 0) & (self.probabilities > 0)
        chance = (1 - overall) ** sizes
        explained = chance * shares.size >= _LUCK
        if cells.unit is None:
            # Luck may explain each of many small strata, and yet not all of them.
            counted = self.observed[:, None] & (sizes > 0) & (self.probabilities > 0)
            found, expected = (absent & counted).sum(axis=0), (chance * counted).sum(axis=0)
            explained &= (found < 2) | (gammainc(found, 2 * expected) >= _LUCK)
        unlucky = absent.any(axis=1) & (explained | ~absent).all(axis=1)
        return self._with(self.observed, np.where(unlucky[:, None], overall, shares))

    def narrowed_to(self, cells: Cells) -> "Design":
        """The design of a random subset. Observed shares are counted afresh, except in strata so
        small that the subset could lose an arm."""
        if not self.observed.any():
            return self
        shares, sizes = self.counted(cells)
        rarest = np.where(self.probabilities > 0, self.probabilities, 1).min(axis=1)
        large = (rarest * sizes[:, 0] >= _SURELY_PRESENT) | (len(sizes) == 1)
        return self._with(self.observed & large, shares)

    def _among_possible(self, people: Floats) -> Floats:
        possible = people * (self.probabilities != 0)
        shares: Floats = possible / np.maximum(possible.sum(axis=1, keepdims=True), 1)
        return shares

    def _with(self, rows: Flags, shares: Floats) -> "Design":
        return replace(self, probabilities=np.where(rows[:, None], shares, self.probabilities))


def against_shares(people: Floats, shares: Floats) -> Floats:
    """From two tables of blocks × arms: each arm's people, their expected number, its variance."""
    sizes = people.sum(axis=1)
    return np.array([people.sum(axis=0), sizes @ shares, sizes @ (shares * (1 - shares))])
