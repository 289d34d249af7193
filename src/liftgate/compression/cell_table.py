"""Cells in the making: they have their own labels, so any chunk can be compressed alone."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from liftgate.compression.moments import Moments
from liftgate.core.arrays import Flags, Floats, Hashes, Integers
from liftgate.core.errors import DataError
from liftgate.core.groups import Grid, members
from liftgate.schema.labels import hash_labels, label_meaning
from liftgate.schema.limits import MOST_LEVELS

_FEWEST_CELLS_TO_MERGE = 1 << 21
_MOST_CELLS_MERGED_IN_VAIN = 1 << 22
# Keys that go on with a column's name. The last marks where that outcome is blank.
FEATURE, CONTEXT, BLANK = "feature:", "context:", "blank:"

# Parallel arrays by name.
Columns = dict[str, NDArray[Any]]


@dataclass
class Notes:
    """What a table knows beyond its cells."""

    rows_read: int = 0
    rows_without_arm: int = 0
    outcomes_not_binary: list[str] = field(default_factory=list)
    files_without_probabilities: list[str] = field(default_factory=list)

    def __add__(self, other: "Notes") -> "Notes":
        return Notes(
            self.rows_read + other.rows_read,
            self.rows_without_arm + other.rows_without_arm,
            sorted({*self.outcomes_not_binary, *other.outcomes_not_binary}),
            sorted({*self.files_without_probabilities, *other.files_without_probabilities}),
        )


@dataclass(eq=False)
class CellTable:
    """Cells that agree in all `keys` are interchangeable. An absent key is 0, or NaN.

    Methods change a table in place, column by column, so that it is never held twice.
    """

    keys: Columns
    # What the codes of some keys stand for. "" is missing.
    labels: dict[str, list[str]]
    moments: Moments
    notes: Notes
    # Set once merging it with others is not worth trying.
    loose: bool = False

    def __len__(self) -> int:
        return len(self.moments.mean)

    def people(self, group: Integers | Flags, groups: int = 0) -> Floats:
        return np.bincount(group, self.moments.count, groups).astype(np.float64)

    def people_in(self, which: Flags) -> int:
        count = self.moments.count
        return int(np.count_nonzero(which) if count is None else count[which].sum())

    def label_hashes(self, key: str, form: Callable[[str], str] = label_meaning) -> Hashes:
        """For each cell, a hash of its label in this `form`; 0 where it has none."""
        return hashes_of_labels(tuple(self.labels[key]), form).take(self.keys[key])

    def keep(self, which: Flags) -> int:
        """Drop all other cells, and return the number of people in them."""
        if which.all():
            return 0
        dropped = self.people_in(~which)
        self.select(np.flatnonzero(which), self.moments.take(which))
        return dropped

    def subset(self, which: Flags | Integers | slice) -> "CellTable":
        keys = {name: column[which] for name, column in self.keys.items()}
        return CellTable(keys, dict(self.labels), self.moments.take(which), Notes(), self.loose)

    def select(self, cells: Integers, moments: Moments) -> None:
        self.moments = moments
        for name, column in self.keys.items():
            self.keys[name] = column.take(cells)

    def compressed(self) -> "CellTable":
        """This table with equal cells pooled; marked as loose if there are too few of those."""
        if len(self) and not self.loose:
            self.loose = not self._pool() or (
                len(self) > _MOST_CELLS_MERGED_IN_VAIN
                and len(self) > 0.8 * self.moments.filled()[0].sum()
            )
        for name, labels in self.labels.items():
            self.keys[name] = self.keys[name].astype(_code_type(len(labels)), copy=False)
        return self

    def _pool(self) -> bool:
        grid = Grid.of(list(self.keys.values()))
        if grid.is_small and grid.slots <= len(self):
            used, self.moments = self.moments.pooled(grid.numbers(len(self)), grid.slots)
            self.keys.update(zip(self.keys, grid.values(used), strict=True))
            return True
        if (groups := grid.groups(len(self))) is not None:
            self.select(members(*groups), self.moments.pooled(*groups)[1])
        return groups is not None

    @staticmethod
    def join(parts: Sequence["CellTable"]) -> "CellTable":
        """One table with the cells of `parts` in order. It takes their columns from them."""
        if len(parts) == 1:
            return parts[0]
        keys, labels = {}, {}
        for name in dict.fromkeys(name for part in parts for name in part.keys):
            if any(name in part.labels for part in parts):
                labels[name] = _share_labels(name, parts)
            kind = next(part.keys[name].dtype for part in parts if name in part.keys)
            absent = np.nan if kind.kind == "f" else 0
            keys[name] = np.concatenate(
                [
                    part.keys.pop(name) if name in part.keys else np.full(len(part), absent, kind)
                    for part in parts
                ]
            )
        moments = Moments.join([part.moments for part in parts])
        notes = sum((part.notes for part in parts), Notes())
        for part in parts:
            part.moments = Moments(np.zeros(0))
        return CellTable(keys, labels, moments, notes)


@dataclass(frozen=True, eq=False)
class SideTable:
    """What a chunk yields beside its cells: its sorted ids, its sample, or its rows' marks."""

    kind: Literal["ids", "sample", "marks"]
    columns: Columns


Part = CellTable | SideTable


def join_columns(parts: Sequence[Columns]) -> Columns:
    if len(parts) == 1:
        return parts[0]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def take_columns(columns: Columns, which: Flags | Integers) -> Columns:
    places = np.flatnonzero(which) if which.dtype == bool else which
    return {name: column.take(places) for name, column in columns.items()}


@lru_cache(maxsize=256)
def hashes_of_labels(labels: tuple[str, ...], form: Callable[[str], str]) -> Hashes:
    """Chunk after chunk has the same labels."""
    hashes = hash_labels(pa.array(list(map(form, labels)), pa.string()))
    hashes[[not label for label in labels]] = 0
    return hashes


def _code_type(labels: int) -> type[np.integer[Any]]:
    return np.uint8 if labels <= 256 else np.uint16


def _share_labels(name: str, parts: Sequence[CellTable]) -> list[str]:
    """Recode the key `name` of every part to one list of labels."""
    codes: dict[str, int] = {}
    for part in parts:
        for label in part.labels.get(name, ()):
            codes.setdefault(label, len(codes))
    require_few_labels(name, codes)
    for part in parts:
        if name in part.keys:
            lookup = np.array([codes[label] for label in part.labels[name]], _code_type(len(codes)))
            if (lookup == np.arange(len(lookup))).all():
                part.keys[name] = part.keys[name].astype(lookup.dtype, copy=False)
            else:
                part.keys[name] = lookup.take(part.keys[name])
    return list(codes)


def require_few_labels(key: str, labels: Iterable[str]) -> None:
    found = len(set(labels) - {""})
    if found <= MOST_LEVELS:
        return
    excess = f"has at least {found:,} different values, and the limit is {MOST_LEVELS:,}"
    if key.startswith(FEATURE):
        raise DataError(
            f"The feature {key.removeprefix(FEATURE)!r} {excess} levels. It looks like an id or "
            "free text: remove it from data.features, or group its values."
        )
    if key.startswith(CONTEXT):
        raise DataError(f"The column {key.removeprefix(CONTEXT)!r} {excess}. Group its values.")
    setting = "data.treatment" if key == "arm" else "data.strata"
    raise DataError(f"The {key} column {excess}. Check that {setting} names the right column.")


def pooled(parts: Iterable[Part], require_room: Callable[[int], None]) -> Iterator[Part]:
    """Merge the tables that compress; pass on all else as it comes.

    A merge waits until the cells have doubled, so the work is linear. What is merged when
    depends on `parts` alone, so the sums come out the same to the last bit.
    """
    held: list[CellTable] = []
    cells, due = 0, _FEWEST_CELLS_TO_MERGE
    for part in parts:
        if not isinstance(part, CellTable) or part.loose:
            yield part
            continue
        held.append(part)
        cells += len(part)
        if cells >= due and len(held) > 1:
            merged = CellTable.join(held).compressed()
            held, cells = ([], 0) if merged.loose else ([merged], len(merged))
            due = max(2 * cells, _FEWEST_CELLS_TO_MERGE)
            require_room(cells)
            if merged.loose:
                yield merged
    if held:
        yield CellTable.join(held).compressed() if len(held) > 1 else held[0]
