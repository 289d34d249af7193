"""What reading yields, and the statistics that follow from its cells."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self, cast

import numpy as np

from liftgate.compression.buckets import Buckets
from liftgate.compression.seen import SeenRows
from liftgate.core.arrays import Flags, Floats, Integers, sum_by
from liftgate.core.errors import DataError, NotEstimableError
from liftgate.core.estimate import Estimate
from liftgate.core.groups import distinct, hash_rows
from liftgate.experiment.arms import eligibility_columns
from liftgate.experiment.audit import Audit
from liftgate.experiment.cells import Cells
from liftgate.experiment.design import Design
from liftgate.experiment.partitions import Partitions
from liftgate.experiment.row_sample import RowSample
from liftgate.schema.features import Schema
from liftgate.schema.roles import NO_EXTRA_COLUMNS, ExtraColumns
from liftgate.schema.settings import DataSettings

# Cells keep their arrival in 16 bits.
MOST_ARRIVALS = 1 << 16


@dataclass(frozen=True, eq=False)
class Patterns:
    """The distinct feature rows among cells, in an order that row order does not affect."""

    # A cell that has each pattern, and the pattern of each cell.
    example: Integers
    of_cell: Integers


@dataclass(frozen=True, eq=False, repr=False)
class LogContents:
    """The fields of a `CompressedLog`."""

    settings: DataSettings
    schema: Schema
    # Control comes first.
    arms: tuple[str, ...]
    strata: tuple[str, ...]
    design: Design
    buckets: Buckets
    # With several partitions there are none to read. See `CompressedLog.sum` and `sample`.
    cells: Cells
    # The outcomes that are always 0 or 1.
    binary_outcomes: tuple[str, ...]
    # In order of time; and the people in each wave of the whole log, whatever subset this is.
    waves: tuple[str, ...]
    log_waves: tuple[int, ...]
    # The columns of `Cells.context`, and of `Cells.other_means`, in this order.
    extra_columns: ExtraColumns = NO_EXTRA_COLUMNS
    context_schema: Schema = field(default_factory=lambda: Schema(()))
    # People who were given an arm but lack an outcome. Only validation looks at them.
    lost: Cells | None = None
    audit: Audit = field(default_factory=Audit)
    # The record of the whole log's rows that no earlier run had read.
    new_rows: SeenRows | None = None
    # Only a whole log has one, and only until it is stored.
    row_sample: RowSample | None = None
    # In a sample of large clusters, the share of each one's rows that it holds.
    thinned_to: float = 1.0

    @property
    def binary(self) -> bool:
        """Whether every outcome is 0 or 1."""
        return self.settings.outcome in self.binary_outcomes

    @property
    def outcomes(self) -> tuple[str, ...]:
        """Those beside the main one."""
        return self.extra_columns.outcomes

    @property
    def wave(self) -> Integers:
        return self.cells.wave

    @property
    def arrival(self) -> Integers:
        return self.cells.arrival

    @property
    def period(self) -> Integers:
        """For each cell, a number that rises with its wave, and then with its arrival."""
        return self.wave.astype(np.int64) * MOST_ARRIVALS + self.arrival

    def context(self, name: str) -> Floats:
        """For each cell a number; or 1, 0 or NaN for a flag; or a level's position or NaN."""
        if self.cells.context is None or name not in self.extra_columns.context:
            raise not_carried(name)
        return self.cells.context[:, self.context_schema.names.index(name)].astype(np.float64)

    @cached_property
    def eligible(self) -> Flags | None:
        """Cells × arms, by `data.eligible`; None if everybody could get every arm."""
        if not (columns := eligibility_columns(self.settings, self.arms)):
            return None
        allowed = np.ones((len(self.cells), len(self.arms)), dtype=bool)
        for arm, column in columns.items():
            allowed[:, arm] = self.context(column) == 1
        return allowed

    @property
    def partitions(self) -> dict[Path, Floats]:
        """Their files, each with its people by arm. Empty where `cells` holds everybody."""
        cells: object = self.cells
        return cells.files if isinstance(cells, Partitions) else {}

    def _partition(self, path: Path) -> Self:
        cells, lost = cast(Partitions, self.cells).read(path)
        return replace(self, cells=cells, lost=lost)

    @cached_property
    def rows(self) -> int:
        return int(self.arm_rows.sum())

    @cached_property
    def arm_rows(self) -> Floats:
        if self.partitions:
            return np.asarray(np.sum(list(self.partitions.values()), axis=0))
        return sum_by(self.cells.arm, self.cells.count, len(self.arms))

    @cached_property
    def propensity(self) -> Floats:
        """For each cell, the probability of the arm it got."""
        place = self.cells.design.astype(np.intp) * len(self.arms) + self.cells.arm
        designed: Floats = self.design.probabilities.take(place)
        logged = self.cells.logged_propensity
        return designed if logged is None else np.where(np.isnan(logged), designed, logged)

    @cached_property
    def fold(self) -> Integers:
        return self.buckets.fold(self.cells.bucket)

    @cached_property
    def outcome_mean(self) -> float:
        origin = self.cells.mean[0]
        return float(origin + (self.cells.count * (self.cells.mean - origin)).sum() / self.rows)

    @cached_property
    def outcome_spread(self) -> float:
        """The outcome's standard deviation, or 1 if it is constant: a scale to divide by."""
        between = self.cells.count * (self.cells.mean - self.outcome_mean) ** 2
        return float(np.sqrt((between + self.cells.squares).sum() / self.rows)) or 1.0

    @cached_property
    def patterns(self) -> Patterns:
        return Patterns(*distinct(hash_rows(list(self.cells.features.T), len(self.cells))))

    @cached_property
    def unit_of_cell(self) -> Integers | None:
        """Units numbered from 0, or None where every person is independent. A cell of
        independent people has a number of its own, though each of them is a unit."""
        if self.cells.unit is None:
            return None
        alone = self.cells.independent
        number = np.empty(len(alone), dtype=np.intp)
        units, number[~alone] = np.unique(self.cells.unit[~alone], return_inverse=True)
        number[alone] = len(units) + np.arange(alone.sum())
        return number

    @cached_property
    def units(self) -> int:
        """Clusters, people who return, and independent people."""
        if self.partitions:
            return sum(self._partition(path).units for path in self.partitions)
        if self.unit_of_cell is None:
            return self.rows
        alone = self.cells.independent
        numbers = int(self.unit_of_cell.max(initial=-1)) + 1
        return numbers + int((self.cells.count[alone] - 1).sum())

    def unit_squares(self, totals: Floats, squares: Floats) -> float:
        """The sum over units of the square of a quantity's total, given for each cell the sum of
        the quantity over its people, and the sum of its square."""
        if self.unit_of_cell is None:
            return float(squares.sum())
        alone = self.cells.independent
        shared = sum_by(self.unit_of_cell, np.where(alone, 0.0, totals))
        return float((shared**2).sum() + squares[alone].sum())

    def design_effect(self, totals: Floats, squares: Floats) -> float:
        """How much units raise the variance of a sum, were they whole. The arguments are those of
        `unit_squares`."""
        if not squares.any():
            return 1.0
        found = self.unit_squares(totals, squares)
        # Thinning keeps a cell whole, so it hides only what different cells of a unit share.
        between = found - np.where(self.cells.independent, squares, totals**2).sum()
        return float((found + max(between, 0) * (1 / self.thinned_to - 1)) / squares.sum())

    def effective_units(self, weight: Floats, group: Integers, groups: int) -> Floats:
        """Per group of cells, how many equally weighted independent units would be as precise as
        its people with these weights (Kish's size)."""
        totals, squares = self.cells.count * weight, self.cells.count * weight**2
        if self.unit_of_cell is not None:
            first, part = distinct(hash_rows([self.unit_of_cell, group], len(group)))
            totals, group = sum_by(part, totals), group[first]
            squares = np.where(self.cells.independent[first], squares[first], totals**2)
        sizes = sum_by(group, totals, groups) ** 2
        return sizes / np.maximum(sum_by(group, squares, groups), np.finfo(np.float64).tiny)

    @cached_property
    def arm_units(self) -> Floats:
        return self.effective_units(1 / self.propensity, self.cells.arm, len(self.arms))

    def require_probabilities(self) -> None:
        if rows := self.audit.rows_without_probabilities:
            raise NotEstimableError(
                f"Not estimable: a policy assigned {rows:,} rows without logging its "
                "probabilities, so its choices would pass for effects. Leave those rows out, and "
                "score with --explore."
            )

    def average(self, values: Floats, squares: Floats | float = 0.0) -> Estimate:
        """The mean over people of a quantity, given each cell's mean and centred sum of squares.

        The error is that of the rows behind the cells, summed over units where there are any.
        """
        count, units = self.cells.count, self.units
        values, squares = (np.broadcast_to(each, count.shape) for each in (values, squares))
        value = np.einsum("c,c->", count, values) / self.rows
        distance = values - value
        if self.unit_of_cell is None:
            variation = np.einsum("c,c,c->", count, distance, distance) + squares.sum()
        else:
            variation = self.unit_squares(count * distance, count * distance**2 + squares)
        return Estimate.normal(value, np.sqrt(variation * units / max(units - 1, 1)) / self.rows)


def not_carried(name: str) -> DataError:
    return DataError(f"The experiment was read without the column {name!r}. Read it again with it.")
