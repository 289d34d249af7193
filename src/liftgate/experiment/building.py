"""One pass from any source of rows to an experiment; a second only if ids repeat."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Protocol

import pandas as pd

from liftgate.arrays import Hashes
from liftgate.errors import DataError
from liftgate.experiment import limits
from liftgate.experiment.assembly import assemble
from liftgate.experiment.buckets import Buckets
from liftgate.experiment.counting import Counter, Wanted
from liftgate.experiment.experiment import Experiment
from liftgate.experiment.kinds import SURVEYED_ROWS, survey
from liftgate.experiment.people import Ledger, set_apart
from liftgate.experiment.rows import Rows
from liftgate.experiment.settings import DataSettings
from liftgate.experiment.tally import Part, Tally, pooled

_IDS_IN_MEMORY_BYTES = 1 << 26
# Fewer cells than this fit anywhere.
_FEW_CELLS = 50_000


class RowSource(Protocol):
    def expected_rows(self) -> float:
        """About how many rows there are, or 0 if that is unknown."""
        ...

    def chunks(self, size: int) -> Iterator[Rows]: ...

    def parts(self, counter: Counter, require_room: Callable[[int], None]) -> Iterator[Part]:
        """What `counter` makes of all rows, in order."""
        ...


@dataclass(frozen=True, eq=False)
class FrameSource:
    frame: pd.DataFrame
    data: DataSettings

    def expected_rows(self) -> float:
        return len(self.frame)

    def chunks(self, size: int) -> Iterator[Rows]:
        for start in range(0, len(self.frame), size):
            rows = Rows.of(self.frame.iloc[start : start + size], Wanted.by(self.data))
            yield replace(rows, start=start)

    def parts(self, counter: Counter, require_room: Callable[[int], None]) -> Iterator[Part]:
        for rows in self.chunks(Wanted.by(self.data).chunk_rows):
            yield from counter(rows)


def build(
    source: RowSource, data: DataSettings, buckets: Buckets | None, scratch: Path | None = None
) -> Experiment:
    """`scratch` is a folder for the hashes of ids, once there are too many for memory."""
    kinds = survey(source.chunks(min(SURVEYED_ROWS, Wanted.by(data).chunk_rows)), data)
    counter = Counter(data, kinds, buckets or Buckets(data.seed, data.holdout))
    with SpooledTemporaryFile(_IDS_IN_MEMORY_BYTES, dir=str(scratch) if scratch else None) as file:
        ledger = Ledger(file)
        tallies = _collect(source, counter, partial(_record_ids, ledger))
        repeated = ledger.repeated()
    if len(repeated):
        tallies.clear()
        counter = replace(counter, by_person=True)
        tallies = _collect(source, counter, partial(_keep_people, data, repeated))
    if not tallies:
        raise DataError("The data has no rows. Check data.path, or export it again.")
    return assemble(Tally.join(tallies), counter)


def _record_ids(ledger: Ledger, part: Part) -> Iterable[Tally]:
    if isinstance(part, Tally):
        return (part,)
    ledger.add(part)
    return ()


def _keep_people(data: DataSettings, repeated: Hashes, part: Part) -> Iterable[Tally]:
    assert isinstance(part, Tally)
    # If some people may keep several rows, errors sum over people, so all need their id.
    if data.cluster is None and (data.strata is not None or data.repeated_ids == "fail"):
        return (part,)
    return set_apart(part, repeated)


def _collect(
    source: RowSource, counter: Counter, sort_out: Callable[[Part], Iterable[Tally]]
) -> list[Tally]:
    memory = 0

    def require_room(cells: float) -> None:
        nonlocal memory
        if cells > _FEW_CELLS:
            memory = memory or limits.usable_memory()
            limits.require_room(cells, len(counter.kinds), memory, _why_so_many(counter))

    def arriving() -> Iterator[Tally]:
        rows = loose = 0
        expected = None
        for part in source.parts(counter, require_room):
            for tally in sort_out(part):
                rows, loose = rows + tally.notes.rows_read, loose + len(tally) * tally.loose
                if loose > _FEW_CELLS:
                    expected = source.expected_rows() if expected is None else expected
                    require_room(loose * max(expected / rows, 1))
                yield tally

    tallies = [part for part in pooled(arriving(), require_room) if isinstance(part, Tally)]
    require_room(sum(map(len, tallies)))
    return tallies


def _why_so_many(counter: Counter) -> str:
    if counter.by_person:
        return (
            f"Some ids in {counter.data.id!r} are repeated, so every person is kept apart. If that "
            "is a fault, set data.repeated_ids to first or drop."
        )
    return (
        "Only rows that agree in every feature (and in cluster and propensity) share a cell, so "
        "round or bin continuous features, or use fewer of them."
    )
