"""An experiment's log as cells, and the ways to make, divide and sample one."""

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
from liftgate.core.arrays import Flags, Floats, Hashes, Integers, hash_together
from liftgate.core.errors import DataError
from liftgate.core.groups import hash_rows
from liftgate.core.progress import track
from liftgate.core.workers import THIS_PROCESS, Result, Workers
from liftgate.experiment.assembly import assemble
from liftgate.experiment.audit import few_blanks
from liftgate.experiment.blocks import block_ids
from liftgate.experiment.cells import Cells
from liftgate.experiment.contents import LogContents, not_carried
from liftgate.experiment.partitions import CellsAndLost, Partitions
from liftgate.experiment.totals import add
from liftgate.schema.features import Schema
from liftgate.schema.labels import hash_labels
from liftgate.schema.roles import NO_EXTRA_COLUMNS, ExtraColumns
from liftgate.schema.rows import Rows, find_column, require_frame
from liftgate.schema.settings import DataSettings
from liftgate.schema.spelling import Spelling

# The mean of so many rows stands for their cluster's.
_ROWS_TO_SHOW = 20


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
    ) -> "CompressedLog":
        log, seen, known = LogFiles([Frame(self.frame.assign(**self.added))]), self.seen, self.known
        read = compress(
            log, data, extra_columns=extra_columns, seen=seen, known=known, buckets=buckets
        )
        return CompressedLog(**vars(assemble(*read)), origin=self)


@dataclass(frozen=True, eq=False, repr=False)
class CompressedLog(LogContents):
    """People who agree in all but their outcome are one cell, with their count, mean and variance.

    All of liftgate works on this. `Experiment` is what users see of it.
    """

    origin: Origin | None = None

    @classmethod
    def from_frame(
        cls,
        frame: pd.DataFrame,
        *,
        buckets: Buckets | None = None,
        extra_columns: ExtraColumns = NO_EXTRA_COLUMNS,
        seen: Sequence[SeenRows] = (),
        known: Schema | None = None,
        **data: Any,
    ) -> "CompressedLog":
        """`data` are the keys of `data:`, and the other keywords are those of `compress`."""
        settings = DataSettings.parse(data, "data")
        # A shallow copy costs nothing, and later changes to the caller's frame do not reach it.
        origin = Origin(require_frame(frame).copy(deep=False), tuple(seen), known)
        return origin.read(settings, extra_columns, buckets)

    def __repr__(self) -> str:
        count = len(self.partitions)
        held = f"{count:,} partitions" if count else f"{len(self.cells):,} cells"
        return f"<CompressedLog: {self.rows:,} rows in {held}, arms {self.arms}>"

    def of_outcome(self, name: str) -> "CompressedLog":
        """The same cells in the same order, with `name` as the main outcome and no other."""
        if name == self.settings.outcome:
            return self
        if name not in self.outcomes:
            raise not_carried(name)
        if self.partitions:
            cells, lost = self._changed(
                partial(CompressedLog.of_outcome, name=name), self.partitions
            )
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

    def carrying(
        self, extra_columns: ExtraColumns, seen: Sequence[SeenRows] = ()
    ) -> "CompressedLog":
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
        if self.settings.missing_outcome is None and self.rows - found.rows > few_blanks(self.rows):
            blank = [name for name in outcomes if name in found.audit.blank_outcomes]
            raise DataError(
                f"{self.rows - found.rows:,} of {self.rows:,} rows are blank in "
                f"{' or '.join(map(repr, blank))}. Set missing_outcome to zero if a blank means "
                "that nothing happened, or to drop if it is unknown."
            )
        return found

    def with_row_context(self, name: str, values: Floats) -> "CompressedLog":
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
    ) -> "CompressedLog":
        whole = origin.read(self.settings, extra_columns, self.buckets)
        if self.row_sample is not None:
            return whole
        shared = [name for name in self.extra_columns.context if name != changed]
        renumbered = () if origin.seen is self._origin().seen else ("arrival",)

        def hashes(side: CompressedLog) -> Hashes:
            keys = side.cells.hashes(without=("context", "design", *renumbered))
            return hash_rows([keys, *map(side.context, shared)], len(keys))

        kept = np.isin(hashes(whole), hashes(self))
        return whole if kept.all() else whole.filter(kept)

    def map(
        self, function: Callable[["CompressedLog"], Result], workers: Workers = THIS_PROCESS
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
        self, statistic: Callable[["CompressedLog"], Result], workers: Workers = THIS_PROCESS
    ) -> Result:
        """The total of `statistic` over the partitions, as `totals.add` adds it up."""
        total: Result = reduce(add, self.map(statistic, workers))
        return total

    def sample(self, most_cells: int | None = None) -> "CompressedLog":
        """A random sample in one partition: of whole units, or of the rows of every cluster where
        those are large. A small log is its own.

        Args:
            most_cells: About how many cells to keep, if fewer are wanted than memory holds. Cells
                that pool two people or more on average are all kept.
        """
        held = self._held if self.partitions else self
        if most_cells is None or not most_cells < len(held.cells) > held.rows / 2:
            return held
        share = most_cells / len(held.cells)
        return replace(held._drawn(share, not held.has_large_clusters(share)), origin=None)

    def has_large_clusters(self, share: float) -> bool:
        """Whether this share of the rows still shows what the average person's cluster is like. A
        share of such clusters would be too few, and might lack an arm or a wave."""
        return bool(self.settings.cluster and share * self._sizes[1] >= _ROWS_TO_SHOW * self.rows)

    @cached_property
    def _sizes(self) -> Floats:
        return self.sum(_cells_and_squared_sizes)

    @cached_property
    def _held(self) -> "CompressedLog":
        """As many cells as memory holds. The first partitions are a sample of whole units."""
        room, leading = cells_in_memory(len(self.schema.features), self.extra_columns), []
        share = room / self._sizes[0] if self.settings.cluster else 1.0
        if share < 1 and self.has_large_clusters(share):
            return self._drawn(share, whole_units=False)
        for part in map(self._partition, self.partitions):
            leading.append((part.cells, part.lost))
            if sum(len(cells) for cells, _ in leading) >= room:
                break
        del part
        return self._joined(leading)

    def _drawn(self, share: float, whole_units: bool) -> "CompressedLog":
        if whole_units:
            return self.gathered(lambda cells: cells.drawn(share, whole_units=True))
        # A cell draws the same number each time, so a thinned sample holds only the low ones.
        left = self.thinned_to * share
        thinned = self.gathered(lambda cells: cells.drawn(left, whole_units=False))
        return replace(thinned, thinned_to=left)

    def gathered(self, keep: Callable[[Cells], Flags]) -> "CompressedLog":
        """Some cells of every partition, with or without an outcome, as one partition."""

        def kept(part: CompressedLog) -> CellsAndLost:
            lost = None if part.lost is None else part.lost.take(keep(part.lost))
            return part.cells.take(keep(part.cells)), lost

        if self.partitions:
            return self._joined(list(self.map(kept)))
        cells, lost = kept(self)
        return replace(self, cells=cells, lost=lost)

    def _joined(self, parts: list[CellsAndLost]) -> "CompressedLog":
        """It empties `parts`, so that the cells are not held three times over."""
        lost = [lost for _, lost in parts if lost is not None]
        cells = Cells.join([cells for cells, _ in parts])
        parts.clear()
        return replace(self, cells=cells.merged(), lost=Cells.join(lost).merged() if lost else None)

    def filter(
        self,
        keep: Flags | Integers | slice | Callable[["CompressedLog"], Flags],
        *,
        recount: bool = True,
    ) -> "CompressedLog":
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
            change = partial(CompressedLog.filter, keep=keep, recount=False)
            cells = self._changed(change, filled or dict([files.popitem()]))[0]
        else:
            cells = self.cells.take(keep(self) if callable(keep) else keep)
            counts = [self.design.people(cells)] if recount else []
        design = self.design.narrowed_to(np.sum(counts, axis=0)) if recount else self.design
        return replace(self, cells=cells, design=design, lost=None, row_sample=None)

    def _changed(
        self, change: Callable[["CompressedLog"], "CompressedLog"], files: dict[Path, Floats]
    ) -> CellsAndLost:
        """Partitions to which `change` is made whenever they are read."""
        return Partitions(files, partial(_apply, partial(_people, change), self._header)).as_cells()

    @property
    def _header(self) -> "CompressedLog":
        """This experiment of several partitions, small enough to send to a worker."""
        return replace(self, new_rows=None, row_sample=None)

    def to_frame(self) -> pd.DataFrame:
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
            keys = hash_together(ids)
        else:
            keys = rows.keys()
        return frame, np.isin(self.buckets.deal(keys), self.cells.bucket)

    def split(self) -> tuple["CompressedLog", "CompressedLog"]:
        """The training set and the holdout."""
        return self.filter(partial(_on_side, False)), self.filter(partial(_on_side, True))


def _cells_and_squared_sizes(part: CompressedLog) -> Floats:
    return np.array([len(part.cells), part.unit_squares(part.cells.count, part.cells.count)])


def _on_side(held_out: bool, experiment: CompressedLog) -> Flags:
    on_side: Flags = experiment.buckets.is_holdout(experiment.cells.bucket) == held_out
    return on_side


def _apply(
    function: Callable[[CompressedLog], Result], header: CompressedLog, path: Path
) -> Result:
    return function(header._partition(path))


def _people(change: Callable[[CompressedLog], CompressedLog], part: CompressedLog) -> CellsAndLost:
    changed = change(part)
    return changed.cells, changed.lost
