"""The probabilities with which arms were assigned."""

from dataclasses import dataclass, replace

import numpy as np

from liftgate.arrays import Flags, Floats, sum_by
from liftgate.experiment.cells import Cells


@dataclass(frozen=True, eq=False)
class Design:
    """One row per distinct way of assigning arms; `Cells.design` points into it."""

    # Rows × arms. A row of NaN means that only the taken arm's probability was logged.
    probabilities: Floats
    # Rows whose probabilities are the observed shares, which no test can contradict.
    observed: Flags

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
