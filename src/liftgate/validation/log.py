"""What a check can look at. Each part is computed once, when a check first asks for it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from liftgate.core.progress import track
from liftgate.experiment import CompressedLog
from liftgate.schema.labels import label_key
from liftgate.schema.settings import DataSettings
from liftgate.validation.comparison import ArmComparison
from liftgate.validation.criteria import Figure, significance_level, smallest
from liftgate.validation.totals import LogTotals, count
from liftgate.validation.units import FEWEST_NAMED, Units

if TYPE_CHECKING:
    from liftgate.sources import Table

# A label this short, such as an item's number, tells nothing of a person.
_LONGEST_CODE = 3
# Enough cells to show a value that nearly everybody has.
_CELLS_FOR_USUAL = 1000


@dataclass(frozen=True, eq=False)
class Log:
    """Counts come from every row. Comparisons of features come from a sample of whole units,
    which is the whole log unless that is larger than memory."""

    experiment: CompressedLog
    waive: Sequence[str] = ()
    # The files that it was read from, for the checks that look at other columns.
    table: "Table | None" = None

    @property
    def settings(self) -> DataSettings:
        return self.experiment.settings

    @cached_property
    def totals(self) -> LogTotals:
        return self.experiment.sum(partial(count, usual=self.usual_outcome))

    @property
    def level(self) -> float:
        return significance_level(self.totals.draws.sum())

    @cached_property
    def arms(self) -> tuple[str, ...]:
        """The names to show. An arm of very few rows may be a stray value from somebody's row,
        such as their address, so it goes by a number unless the settings name it."""
        settings, names = self.settings, list(self.experiment.arms)
        shares = settings.shares if isinstance(settings.shares, dict) else ()
        named = (names[0], *(settings.arms or ()), *shares, *(settings.offers or ()))
        keys, rows = set(map(label_key, named)), self.totals.rows + self.totals.lost.sum(axis=0)
        rare = np.flatnonzero(rows < np.clip(rows.max() / FEWEST_NAMED, 3, FEWEST_NAMED))
        strays = (a for a in rare if len(names[a]) > _LONGEST_CODE)
        for number, arm in enumerate((a for a in strays if label_key(names[a]) not in keys), 1):
            names[arm] = f"rare arm {number}"
        return tuple(names)

    @cached_property
    def sample(self) -> CompressedLog:
        return self.experiment.sample()

    @cached_property
    def units(self) -> Units:
        """Those of the sample, whose arms have the names to show."""
        return replace(Units.of(self.sample), experiment=replace(self.sample, arms=self.arms))

    @property
    def keep_their_arm(self) -> bool:
        return self.experiment.audit.arms_are_kept

    @cached_property
    def usual_outcome(self) -> float:
        """If nearly all outcomes are one value, it is the median of the cells that hold one."""
        cells = self.sample.cells
        if self.experiment.binary:
            return float(self.sample.outcome_mean > 0.5)
        alike = cells.mean[np.flatnonzero(cells.squares == 0)[:_CELLS_FOR_USUAL]]
        return float(np.quantile(alike, 0.5, method="lower")) if len(alike) else 0.0

    @cached_property
    def comparisons(self) -> list[ArmComparison]:
        """The last one adds up all waves. Units that keep their arm may count there only once."""
        if not self.keep_their_arm:
            return [ArmComparison(self.units)]
        return [ArmComparison(self.units, pooled=False), ArmComparison(self.units.over_waves())]

    @cached_property
    def imbalance(self) -> list[Figure]:
        """For each feature, the test that it does not predict the arm."""
        names, found = self.experiment.schema.names, []
        for name in track(names, "Testing balance", len(names)):
            tests = (
                test
                for each in self.comparisons
                for covariate in each.features[name]
                for test in each.balance(covariate)
            )
            found += smallest(tests, name)
        return found
