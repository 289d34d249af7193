"""A randomized experiment, as cells."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from liftgate.compression.buckets import Buckets
from liftgate.compression.collection import compress
from liftgate.compression.log import Frame, LogFiles
from liftgate.compression.seen import SeenRows
from liftgate.compression.shuffle import PARTITION_THREADS, cells_in_memory
from liftgate.core.arrays import Flags, Floats, Hashes, Integers
from liftgate.core.errors import DataError, SettingsError
from liftgate.core.groups import hash_rows
from liftgate.core.progress import track
from liftgate.core.workers import THIS_PROCESS, Result, Workers
from liftgate.experiment.assembly import assemble
from liftgate.experiment.blocks import block_ids
from liftgate.experiment.cells import Cells
from liftgate.experiment.contents import Contents, not_carried
from liftgate.experiment.partitions import CellsAndLost, Partitions
from liftgate.experiment.totals import add
from liftgate.schema.features import Schema
from liftgate.schema.labels import hash_labels
from liftgate.schema.roles import NO_EXTRA_COLUMNS, ExtraColumns
from liftgate.schema.rows import Rows, find_column, require_frame
from liftgate.schema.settings import DataSettings
from liftgate.schema.spelling import Spelling

# The share of people whom a new outcome's blanks may take away unasked.
_FEW = 0.05
_PUBLIC = "arms audit from_frame rows schema settings split to_frame waves"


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
        log, seen, known = LogFiles([Frame(self.frame.assign(**self.added))]), self.seen, self.known
        read = compress(
            log, data, extra_columns=extra_columns, seen=seen, known=known, buckets=buckets
        )
        return Experiment(**vars(assemble(*read)), origin=self)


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

    @classmethod
    def from_frame(
        cls,
        frame: pd.DataFrame,
        *,
        # These four are for liftgate's own use, and are those of `compress`.
        buckets: Buckets | None = None,
        extra_columns: ExtraColumns = NO_EXTRA_COLUMNS,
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

    def __dir__(self) -> list[str]:
        """What a notebook offers. The other members serve liftgate itself, and may change."""
        return [*(name for name in super().__dir__() if name.startswith("__")), *_PUBLIC.split()]

    def __repr__(self) -> str:
        count = len(self.partitions)
        held = f"{count:,} partitions" if count else f"{len(self.cells):,} cells"
        return f"<Experiment: {self.rows:,} rows in {held}, arms {self.arms}>"

    def of_outcome(self, name: str) -> "Experiment":
        """The same cells in the same order, with `name` as the main outcome and no other."""
        if name == self.settings.outcome:
            return self
        if name not in self.outcomes:
            raise not_carried(name)
        if self.partitions:
            cells, lost = self._changed(partial(Experiment.of_outcome, name=name), self.partitions)
        else:
            place = self.outcomes.index(name)
            cells = self.cells.of_outcome(place)
            lost = None if self.lost is None else self.lost.of_outcome(place)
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
        whole = origin.read(self.settings, extra_columns, self.buckets)
        if self.row_sample is not None:
            return whole
        shared = [name for name in self.extra_columns.context if name != changed]
        renumbered = () if origin.seen is self._origin().seen else ("arrival",)

        def hashes(side: Experiment) -> Hashes:
            keys = side.cells.hashes(without=("context", "design", *renumbered))
            return hash_rows([keys, *map(side.context, shared)], len(keys))

        kept = np.isin(hashes(whole), hashes(self))
        return whole if kept.all() else whole.filter(kept)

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
        lost = None if held.lost is None else held.lost.sample(share)
        return replace(held, cells=held.cells.sample(share), lost=lost, origin=None)

    @cached_property
    def _leading_partitions(self) -> "Experiment":
        room = cells_in_memory(len(self.schema.features), self.extra_columns)
        cells, lost = [], []
        for part in map(self._partition, self.partitions):
            cells.append(part.cells)
            lost += [] if part.lost is None else [part.lost]
            if sum(map(len, cells)) >= room:
                break
        joined, all_lost = Cells.join(cells), Cells.join(lost).merged() if lost else None
        cells.clear()
        return replace(self, cells=joined.merged(), lost=all_lost)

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
        recount = recount and bool(self.design.observed.any())
        if self.partitions and callable(keep):
            counts = list(self.map(lambda part: self.design.people(part.cells.take(keep(part)))))
            files = {
                path: own.sum(axis=0) for path, own in zip(self.partitions, counts, strict=True)
            }
            filled = {path: rows for path, rows in files.items() if rows.any()}
            change = partial(Experiment.filter, keep=keep, recount=False)
            cells = self._changed(change, filled or dict([files.popitem()]))[0]
        else:
            cells = self.cells.take(keep(self) if callable(keep) else keep)
            counts = [self.design.people(cells)] if recount else []
        design = self.design.narrowed_to(np.sum(counts, axis=0)) if recount else self.design
        return replace(self, cells=cells, design=design, lost=None, row_sample=None)

    def _changed(
        self, change: Callable[["Experiment"], "Experiment"], files: dict[Path, Floats]
    ) -> CellsAndLost:
        """Partitions to which `change` is made whenever they are read."""
        return Partitions(files, partial(_apply, partial(_people, change), self._header)).as_cells()

    @property
    def _header(self) -> "Experiment":
        """This experiment of several partitions, small enough to send to a worker."""
        return replace(self, new_rows=None, row_sample=None)

    def to_frame(self) -> pd.DataFrame:
        """The rows of the original frame that are on this side of `split`.

        Rows that the settings left out, such as those of other arms, are included.
        """
        if self.settings.count and not self.settings.cluster:
            raise DataError(
                "With count, the people of one row are on both sides of a split, so neither has "
                "rows of its own. Repeat each row as often as its count, and leave count out."
            )
        frame, kept = self.source_rows()
        return frame[kept]

    def source_rows(self) -> tuple[pd.DataFrame, Flags]:
        """The original frame, and which of its rows are in this experiment's buckets."""
        frame, data = self._origin().frame, self.settings
        if data.count and not data.cluster:
            return frame, np.ones(len(frame), dtype=bool)
        names = (str(data.strata),) if self.audit.strata_are_blocks else data.unit_columns
        rows = Rows.of(frame, lambda name: find_column(name, names) is not None)
        columns = [rows.column(name, "", Spelling()) for name in names]
        if self.audit.strata_are_blocks:
            codes, labels = columns[0].labels()
            keys = block_ids(labels).take(codes)
        elif ids := [hash_labels(column.values) for column in columns]:
            keys = hash_rows(ids, len(rows)) if len(ids) > 1 else ids[0]
        else:
            keys = rows.keys()
        return frame, np.isin(self.buckets.deal(keys), self.cells.bucket)

    def split(self) -> tuple["Experiment", "Experiment"]:
        """Divide the people at random, keeping each id or cluster on one side.

        Returns:
            The training set and the holdout. The holdout's share is `holdout`, or else 0.3.
        """
        return self.filter(partial(_on_side, False)), self.filter(partial(_on_side, True))


def _on_side(held_out: bool, experiment: Experiment) -> Flags:
    on_side: Flags = experiment.buckets.is_holdout(experiment.cells.bucket) == held_out
    return on_side


def _apply(function: Callable[[Experiment], Result], header: Experiment, path: Path) -> Result:
    return function(header._partition(path))


def _people(change: Callable[[Experiment], Experiment], part: Experiment) -> CellsAndLost:
    changed = change(part)
    return changed.cells, changed.lost


def require_experiment(given: object, function: str) -> Experiment:
    if not isinstance(given, Experiment):
        raise SettingsError(
            f"{function} takes an Experiment, not a {type(given).__name__}. "
            "Make one with liftgate.Experiment.from_frame."
        )
    return given
