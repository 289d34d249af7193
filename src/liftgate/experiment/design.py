"""The probabilities with which arms were assigned."""

from dataclasses import dataclass, replace

import numpy as np

from liftgate.arrays import Flags, Floats, sum_by
from liftgate.experiment.cells import Cells

# An arm that should have this many people in a random subset is never absent from it.
_SURELY_PRESENT = 20


@dataclass(frozen=True, eq=False)
class Design:
    """One row per distinct way of assigning arms; `Cells.design` points into it."""

    # Rows × arms. A row of NaN means that only the taken arm's probability was logged.
    probabilities: Floats
    # Rows whose probabilities are the observed shares, which no test can contradict.
    observed: Flags

    def narrowed_to(self, cells: Cells) -> "Design":
        """The design of a random subset. Observed shares are counted afresh, except in strata so
        small that an arm could be absent by chance and then look impossible."""
        if not self.observed.any() or len(self.observed) == 1:
            return self.fitted_to(cells)
        rarest = np.where(self.probabilities > 0, self.probabilities, 1).min(axis=1)
        large = rarest * sum_by(cells.design, cells.count, len(rarest)) >= _SURELY_PRESENT
        recounted = replace(self, observed=self.observed & large).fitted_to(cells)
        return replace(recounted, observed=self.observed)

    def fitted_to(self, cells: Cells) -> "Design":
        """This design with its observed shares counted on `cells`."""
        if not self.observed.any():
            return self
        rows, arms = self.probabilities.shape
        place = cells.design.astype(np.int64) * arms + cells.arm
        people = sum_by(place, cells.count, rows * arms).reshape(rows, arms)
        shares = people / np.maximum(people.sum(axis=1, keepdims=True), 1)
        return replace(
            self, probabilities=np.where(self.observed[:, None], shares, self.probabilities)
        )
