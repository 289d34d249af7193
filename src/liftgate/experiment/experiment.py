"""A randomized experiment, as cells."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from operator import attrgetter
from typing import Any, cast

import numpy as np
import pandas as pd

from liftgate.compression.buckets import Buckets
from liftgate.compression.cell_table import Columns
from liftgate.compression.collection import compress
from liftgate.compression.parsing import cell_width
from liftgate.compression.seen import SeenRows
from liftgate.compression.shuffle import PARTITION_THREADS, cells_in_memory
from liftgate.compression.source import FrameSource
from liftgate.core.arrays import Flags, Floats, Hashes, Integers, mix, sum_by, uniform
from liftgate.core.errors import DataError, NotEstimableError, SettingsError
from liftgate.core.estimate import Estimate
from liftgate.core.groups import distinct, hash_rows
from liftgate.core.progress import track
from liftgate.core.workers import THIS_PROCESS, Result, Workers
from liftgate.experiment.arms import eligibility_columns
from liftgate.experiment.assembly import assemble
from liftgate.experiment.blocks import block_ids
from liftgate.experiment.cells import Cells
from liftgate.experiment.contents import Contents
from liftgate.experiment.design import Design
from liftgate.experiment.partitions import CellsAndLost, PartitionHandle, Partitions
from liftgate.experiment.totals import add
from liftgate.schema.features import Schema
from liftgate.schema.labels import hash_labels
from liftgate.schema.roles import NOTHING_CARRIED, ExtraColumns
from liftgate.schema.rows import Rows, find_column, require_frame
from liftgate.schema.settings import DataSettings
from liftgate.schema.spelling import Spelling

# The share of people whom a new outcome's blanks may take away unasked.
_FEW = 0.05
_PUBLIC = (
    "arms",
    "audit",
    "from_frame",
    "rows",
    "schema",
    "settings",
    "split",
    "to_frame",
    "waves",
)


@dataclass(frozen=True, eq=False)
class Patterns:
    """The distinct feature rows among cells, in an order that row order does not affect."""

    # A cell that has each pattern, and the pattern of each cell.
    example: Integers
    of_cell: Integers


@dataclass(frozen=True, eq=False)
class Origin:
    """What an experiment was made from, so that it can be read again with more columns."""

    frame: pd.DataFrame
    seen: tuple[SeenRows, ...] = ()
    known: Schema | None = None
    # Context that is no column of the frame, with a number for each of its rows.
    added: Mapping[str, Floats] = field(default_factory=dict)

    def read(
        self, data: DataSettings, extra_columns: ExtraColumns, buckets: Buckets | None
    ) -> "Experiment":
        source = FrameSource(self.frame.assign(**self.added))
        compressed = compress(
            source,
            data,
            extra_columns=extra_columns,
            seen=self.seen,
            known=self.known,
            buckets=buckets,
        )
        return Experiment(**vars(assemble(compressed)), origin=self)


@dataclass(frozen=True, eq=False, repr=False)
class Experiment(Contents):
    """A randomized experiment: who got which arm, with what probability, and what followed.

    Make one with `Experiment.from_frame`. People who agree in all but their outcome are kept as
    one cell, with their count, mean and variance, so a large log can take little memory.

    Attributes:
        arms: The arms' names, control first.
        waves: The waves' names, in order of time.
        audit: How many rows were read, and how many were left out for each reason.
        rows: The number of people with an outcome.
        schema: The features, each with its kind and how it was read.
        settings: The keys of `data:` that it was read with.
    """

    origin: Origin | None = None
    # Going away.
    rest = ()
    all_rows = property(lambda self: self.rows)

    @classmethod
    def from_frame(
        cls,
        frame: pd.DataFrame,
        *,
        # These four are for liftgate's own use, and are those of `compress`.
        buckets: Buckets | None = None,
        extra_columns: ExtraColumns = NOTHING_CARRIED,
        seen: Sequence[SeenRows] = (),
        known: Schema | None = None,
        **data: Any,
    ) -> "Experiment":
        """Read an experiment from a frame with one row for each person.

        Args:
            frame: A pandas, Polars or Arrow frame. It is not changed.
            **data: The keys of `data:` in params.yaml, as listed below. `treatment`, `control`
                and `outcome` are required.

        Keyword Args:
            treatment (str): The column of the arm that each person was assigned.
            control (str): The arm that the others are compared with.
            outcome (str): The column of the outcome, a number or true/false.
            outcome_cap (float): Winsorize the outcome at this value.
            features (list[str]): The columns that a model may use. All must be known before the
                arm is drawn.
            categorical (list[str]): The features that are categories, though they look like
                numbers or dates.
            arms (list[str]): The arms to keep beside control. By default, all.
            shares (str | dict): The probability of each arm: `"equal"`, which is the default,
                `"observed"`, or a dict by arm.
            propensity (str): The column of the probability of the arm that each person got. It
                replaces `shares`.
            eligible (dict): By arm, the true/false column that says who could get it.
            offers (dict): By arm, what the offer is made of, such as its discount and channel.
            id (str): The column that names the person.
            repeated_ids (str): What an id with several rows in one stratum leads to: `"fail"`,
                which is the default, `"first"` or `"drop"`.
            cluster (str | list[str]): The columns that name the group that was randomized.
            count (str): The column that says how many people each row stands for.
            strata (str): The column of the waves, sites or blocks within which arms were drawn.
            strata_are_waves (bool): Whether the strata follow one another in time. By default
                their labels, or `time`, decide.
            recent_strata (int): Keep only so many of the latest strata.
            time (str): The column of the time at which each arm was drawn.
            time_zone (str): The zone of times that are written without one.
            outcome_window (str): How long an outcome takes, such as `"14d"`. Younger rows are
                left out.
            as_of (date | str): The day on which the rows' age is taken. By default, today.
            missing_outcome (str): What a blank outcome means: `"zero"`, or `"drop"` if unknown.
            holdout (float): The share of people to lock away for judging. By default all rows
                train, and are judged by sequential validation.
            seed (int): The seed that deals people into folds and the holdout.
            missing (list[str]): Further codes for a missing value, such as `-999`.
            decimal (str): The decimal mark of numbers that are stored as text, `"."` or `","`.
            day_first (bool): Whether a date such as 03/04/2025 begins with the day.

        Raises:
            DataError: A column is absent, or a value cannot be read.
            SettingsError: A key is unknown, or contradicts another.
        """
        settings = DataSettings.parse(data, "data")
        # A shallow copy costs nothing, and later changes to the caller's frame do not reach it.
        origin = Origin(require_frame(frame).copy(deep=False), tuple(seen), known)
        return origin.read(settings, extra_columns, buckets)

    @classmethod
    def of_arrays(cls, arm: Integers, outcome: Floats) -> "Experiment":
        """A cell for each row, in order, with no features. Arms are numbers from 0, control first,
        and had their observed shares."""
        rows, arms = len(arm), int(arm.max()) + 1
        columns: Columns = {
            "features": np.zeros((rows, 0), np.float32),
            "arm": arm.astype(np.int16),
        }
        cells = Cells.of(columns | {"mean": np.asarray(outcome, dtype=np.float64)})
        design = Design(np.ones((1, arms)), observed=np.array([True]), logged=np.array([False]))
        return cls(
            settings=DataSettings(treatment="arm", control="0", outcome="y", shares="observed"),
            schema=Schema(()),
            arms=tuple(map(str, range(arms))),
            strata=("all",),
            design=design.fitted_to(design.people(cells)),
            buckets=Buckets(),
            cells=cells,
            binary_outcomes=("y",) if np.isin(outcome, (0, 1)).all() else (),
            waves=("all",),
            log_waves=(rows,),
        )

    def __dir__(self) -> list[str]:
        """What a notebook offers. The other members serve liftgate itself, and may change."""
        return [*(name for name in super().__dir__() if name.startswith("__")), *_PUBLIC]

    def __repr__(self) -> str:
        count = len(self.partitions)
        held = f"{count:,} partitions" if count else f"{len(self.cells):,} cells"
        return f"<Experiment: {self.rows:,} rows in {held}, arms {self.arms}>"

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

    def context(self, name: str) -> Floats:
        """For each cell a number; or 1, 0 or NaN for a flag; or a level's position or NaN."""
        if self.cells.context is None or name not in self.extra_columns.context:
            raise _not_carried(name)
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

    def of_outcome(self, name: str) -> "Experiment":
        """The same cells in the same order, with `name` as the main outcome and no other."""
        if name == self.settings.outcome:
            return self
        if name not in self.outcomes:
            raise _not_carried(name)
        change = partial(_of_outcome, self.outcomes.index(name))
        if self.partitions:
            cells, lost = Partitions.as_cells(tuple(each.then(change) for each in self.partitions))
        else:
            cells, lost = change((self.cells, self.lost))
        return replace(
            self,
            settings=self.settings.model_copy(update={"outcome": name}),
            extra_columns=ExtraColumns(self.extra_columns.context),
            cells=cells,
            lost=lost,
            row_sample=None,
        )

    def carrying(self, extra_columns: ExtraColumns, seen: Sequence[SeenRows] = ()) -> "Experiment":
        """The same people with these columns too, and their arrival by `seen` if that is given.

        Whoever is blank in a new outcome is lost, as for the main one.
        """
        outcomes = tuple(name for name in extra_columns.outcomes if name != self.settings.outcome)
        wider = self.extra_columns | ExtraColumns(extra_columns.context, outcomes)
        if wider == self.extra_columns and not seen:
            return self
        names = sorted({*wider.context, *outcomes} - {*self.extra_columns.context, *self.outcomes})
        origin = self._origin(f"It needs them for {', '.join(map(repr, names)) or 'a later run'}. ")
        found = self._read_again(replace(origin, seen=tuple(seen) or origin.seen), wider)
        if self.settings.missing_outcome is None and found.rows < (1 - _FEW) * self.rows:
            blank = [name for name in outcomes if name in found.audit.blank_outcomes]
            raise DataError(
                f"{self.rows - found.rows:,} of {self.rows:,} rows are blank in "
                f"{' or '.join(map(repr, blank))}. Set missing_outcome to zero if a blank means "
                "that nothing happened, or to drop if it is unknown."
            )
        return found

    def with_row_context(self, name: str, values: Floats) -> "Experiment":
        """The same people, with one number for each row of the original frame as context."""
        origin = self._origin()
        origin = replace(origin, added={**origin.added, name: values})
        return self._read_again(
            origin, self.extra_columns | ExtraColumns({name: "number"}), changed=name
        )

    def _origin(self, reason: str = "") -> Origin:
        if self.origin is None:
            raise DataError(
                f"This experiment keeps no rows. {reason}Make it with Experiment.from_frame."
            )
        return self.origin

    def _read_again(
        self, origin: Origin, extra_columns: ExtraColumns, changed: str = ""
    ) -> "Experiment":
        if self.partitions:
            kept = self.sample()._read_again(origin, extra_columns, changed)
            return kept.partitioned(len(self.partitions))
        whole = origin.read(self.settings, extra_columns, self.buckets)
        if self.row_sample is not None:
            return whole
        shared = [name for name in self.extra_columns.context if name != changed]
        renumbered = () if origin.seen is self._origin().seen else ("arrival",)

        def hashes(side: Experiment) -> Hashes:
            keys = side.cells.hashes(without=("context", "design", *renumbered))
            return hash_rows([keys, *map(side.context, shared)], len(keys))

        return whole.filter(np.isin(hashes(whole), hashes(self)))

    @cached_property
    def rows(self) -> int:
        return int(self.arm_rows.sum())

    @cached_property
    def arm_rows(self) -> Floats:
        if self.partitions:
            return np.asarray(np.sum([each.arm_rows for each in self.partitions], axis=0))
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
            units: int = self.sum(attrgetter("units"))
            return units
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

    @property
    def partitions(self) -> tuple[PartitionHandle, ...]:
        """Empty where `cells` holds everybody."""
        cells: object = self.cells
        return cells.handles if isinstance(cells, Partitions) else ()

    def map(
        self, function: Callable[["Experiment"], Result], workers: Workers = THIS_PROCESS
    ) -> Iterator[Result]:
        """The result of `function` for each partition, in order.

        A partition is an experiment with this one's design, and a random sample of its units.
        Workers read it themselves, so `function` must be picklable.
        """
        if not self.partitions:
            return iter([function(self)])
        readers = PARTITION_THREADS if workers is THIS_PROCESS else workers
        results = readers.map(partial(_apply, function, self._header), self.partitions)
        return track(results, "Partitions", len(self.partitions))

    def sum(
        self, statistic: Callable[["Experiment"], Result], workers: Workers = THIS_PROCESS
    ) -> Result:
        """The total of `statistic` over the partitions, as `totals.add` adds it up."""
        total: Result = reduce(add, self.map(statistic, workers))
        return total

    def sample(self, most_cells: int | None = None) -> "Experiment":
        """A random sample of whole units in one partition. A small experiment is its own.

        Args:
            most_cells: About how many cells to keep, if fewer are wanted than memory holds. Cells
                that pool two people or more on average are all kept.
        """
        held = self._leading_partitions if self.partitions else self
        if most_cells is None or not most_cells < len(held.cells) > held.rows / 2:
            return held
        share = most_cells / len(held.cells)
        cells, lost = _units_between(0, share, (held.cells, held.lost))
        return replace(held, cells=cells, lost=lost, origin=None)

    @cached_property
    def _leading_partitions(self) -> "Experiment":
        room = cells_in_memory(cell_width(len(self.schema.features), self.extra_columns))
        loaded: list[CellsAndLost] = []
        for handle in self.partitions:
            loaded.append(handle.load())
            if sum(len(cells) for cells, _ in loaded) >= room:
                break
        lost = [lost for _, lost in loaded if lost is not None]
        cells = Cells.join([cells for cells, _ in loaded])
        loaded.clear()
        return replace(self, cells=cells.merged(), lost=Cells.join(lost).merged() if lost else None)

    def partitioned(self, count: int) -> "Experiment":
        """The same experiment in `count` partitions, which stay in memory."""
        whole = self.cells, self.lost
        parts = (_units_between(n / count, (n + 1) / count, whole) for n in range(count))
        handles = tuple(PartitionHandle.of(*part, len(self.arms)) for part in parts)
        cells, lost = Partitions.as_cells(handles)
        return replace(self, cells=cells, lost=lost)

    def filter(
        self,
        keep: Flags | Integers | slice | Callable[["Experiment"], Flags],
        *,
        recount: bool = True,
    ) -> "Experiment":
        """Some of the cells.

        Args:
            keep: Flags or positions of the cells to keep. For an experiment of several
                partitions, a picklable function from a partition to its flags.
            recount: Whether observed shares are counted afresh among the cells that are kept.
        """
        if self.partitions and callable(keep):
            cells, people = self._filter_partitions(keep)
        else:
            cells = self.cells.take(keep(self) if callable(keep) else keep)
            people = self.design.people(cells) if recount and self.design.observed.any() else None
        design = self.design.narrowed_to(people) if recount and people is not None else self.design
        return replace(self, cells=cells, design=design, lost=None, row_sample=None)

    def _filter_partitions(self, keep: Callable[["Experiment"], Flags]) -> tuple[Cells, Floats]:
        """The partitions that keep anybody, and their people by design and arm."""
        change, handles = partial(_filtered, keep, self._header), []
        people = np.zeros(self.design.probabilities.shape)
        counts = self.map(lambda part: self.design.people(part.cells.take(keep(part))))
        for handle, own in zip(self.partitions, counts, strict=True):
            people += own
            handles.append(replace(handle.then(change), arm_rows=own.sum(axis=0)))
        filled = [handle for handle in handles if handle.arm_rows.any()] or handles[:1]
        return Partitions.as_cells(tuple(filled))[0], people

    @property
    def _header(self) -> "Experiment":
        """This experiment with nobody in it, which is small enough to send to a worker."""
        nobody = cast(Cells, Partitions(()))
        return replace(self, cells=nobody, origin=None, new_rows=None, row_sample=None)

    def to_frame(self) -> pd.DataFrame:
        """The rows of the original frame that are on this side of `split`.

        Rows that the settings left out, such as those of other arms, are included.
        """
        if self._divides_rows:
            raise DataError(
                "With count, the people of one row are on both sides of a split, so neither has "
                "rows of its own. Repeat each row as often as its count, and leave count out."
            )
        frame, kept = self.source_rows()
        return frame[kept]

    @property
    def _divides_rows(self) -> bool:
        return bool(self.settings.count and not self.settings.cluster)

    def source_rows(self) -> tuple[pd.DataFrame, Flags]:
        """The original frame, and which of its rows are in this experiment's buckets."""
        frame, data = self._origin().frame, self.settings
        rows = Rows.of(frame, lambda name: find_column(name, data.unit_columns) is not None)
        ids = [hash_labels(rows.column(name, "", Spelling()).values) for name in data.unit_columns]
        keys = hash_rows(ids, len(rows)) if len(ids) > 1 else ids[0] if ids else rows.keys()
        if self.audit.strata_are_blocks and data.strata:
            strata = Rows.of(frame, lambda _: True).column(data.strata, "", Spelling())
            codes, labels = strata.labels()
            keys = block_ids(labels).take(codes)
        return frame, np.isin(
            self.buckets.deal(keys), self.sample().cells.bucket
        ) | self._divides_rows

    def split(self) -> tuple["Experiment", "Experiment"]:
        """Divide the people at random, keeping each id or cluster on one side.

        Returns:
            The training set and the holdout. The holdout's share is `holdout`, or else 0.3.
        """
        return self.filter(partial(_on_side, False)), self.filter(partial(_on_side, True))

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


def _on_side(held_out: bool, experiment: Experiment) -> Flags:
    on_side: Flags = experiment.buckets.is_holdout(experiment.cells.bucket) == held_out
    return on_side


def _apply(
    function: Callable[[Experiment], Result], header: Experiment, handle: PartitionHandle
) -> Result:
    cells, lost = handle.load()
    return function(replace(header, cells=cells, lost=lost))


def _filtered(
    keep: Callable[[Experiment], Flags], header: Experiment, people: CellsAndLost
) -> CellsAndLost:
    return people[0].take(keep(replace(header, cells=people[0]))), None


def _of_outcome(place: int, people: CellsAndLost) -> CellsAndLost:
    cells, lost = people
    return cells.of_outcome(place), None if lost is None else lost.of_outcome(place)


def _units_between(low: float, high: float, people: CellsAndLost) -> CellsAndLost:
    """The units whose random position, from 0 to 1, lies in this range."""

    def some(cells: Cells) -> Cells:
        keys = cells.hashes()
        keys = keys if cells.unit is None else np.where(cells.independent, keys, cells.unit)
        position = uniform(mix(~keys))
        return cells.take((low <= position) & (position < high))

    cells, lost = people
    return some(cells), None if lost is None else some(lost)


def require_experiment(given: object, function: str) -> Experiment:
    if not isinstance(given, Experiment):
        raise SettingsError(
            f"{function} takes an Experiment, not a {type(given).__name__}. "
            "Make one with liftgate.Experiment.from_frame."
        )
    return given


def _not_carried(name: str) -> DataError:
    return DataError(f"The experiment was read without the column {name!r}. Read it again with it.")
