"""Cells in the making: they have their own labels, so any chunk can be compressed alone."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from liftgate.compression.moments import MOMENTS, pool_moments
from liftgate.core.arrays import Columns, Flags, Floats, Hashes, Integers
from liftgate.core.errors import DataError
from liftgate.core.groups import Grid, members
from liftgate.schema.labels import hash_labels, label_meaning
from liftgate.schema.limits import MOST_LEVELS

_FEWEST_CELLS_TO_MERGE = 1 << 21
_MOST_CELLS_MERGED_IN_VAIN = 1 << 22
# Each of these goes on with a column's name. The last marks where that outcome is blank.
FEATURE, CONTEXT, BLANK = "feature:", "context:", "blank:"


@dataclass(eq=False)
class CellTable:
    """Parallel arrays: the `MOMENTS`, and keys. Cells that agree in all keys are interchangeable.

    Methods change a table in place, column by column, so that it is never held twice.
    """

    columns: Columns
    # What the codes in some columns stand for. "" is missing.
    labels: dict[str, list[str]] = field(default_factory=dict)
    # Counts of what the cells do not show, such as "rows_read".
    notes: Counter[str] = field(default_factory=Counter)
    # Set once merging it with others is not worth trying.
    loose: bool = False
    # Beside its cells, a chunk yields its row sample, its sorted ids, and its rows' marks.
    kind: Literal["cells", "sample", "ids", "marks"] = "cells"
    partition: int = 0

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.columns[name]

    def __setitem__(self, name: str, column: NDArray[Any]) -> None:
        self.columns[name] = column

    def get(self, name: str, kind: type = bool) -> NDArray[Any]:
        """A column that is left out where it would be all 0, or false."""
        return self[name] if name in self else np.zeros(len(self), kind)

    def people(self, group: Integers, groups: int = 0) -> Floats:
        return np.bincount(group, self.columns.get("count"), groups).astype(np.float64)

    def people_in(self, which: Flags) -> int:
        return int(self["count"][which].sum() if "count" in self else np.count_nonzero(which))

    def label_hashes(self, key: str, form: Callable[[str], str] = label_meaning) -> Hashes:
        """For each cell, a hash of its label in this `form`; 0 where it has none."""
        return hashes_of_labels(tuple(self.labels[key]), form).take(self[key])

    def keep(self, which: Flags) -> int:
        """Drop all other cells, and return the number of people in them."""
        if which.all():
            return 0
        dropped = self.people_in(~which)
        self.select(np.flatnonzero(which))
        return dropped

    def select(self, cells: Integers) -> None:
        for name, column in self.columns.items():
            self[name] = column.take(cells, axis=0)

    def subset(self, which: Integers | slice) -> "CellTable":
        columns = {name: column[which] for name, column in self.columns.items()}
        return CellTable(columns, dict(self.labels), loose=self.loose)

    def compressed(self) -> "CellTable":
        """This table with equal cells pooled; marked as loose if there are too few of those."""
        if len(self) and not self.loose:
            self.loose = not self._pool() or bool(
                len(self) > max(_MOST_CELLS_MERGED_IN_VAIN, 0.8 * self["count"].sum())
            )
        for name, labels in self.labels.items():
            self[name] = self[name].astype(_code_type(len(labels)), copy=False)
        return self

    def _pool(self) -> bool:
        names = [name for name in self.columns if name not in MOMENTS]
        grid, rows = Grid.of([self[name] for name in names]), len(self)
        if grid.is_small and grid.slots <= rows:
            used, moments = pool_moments(self.columns, grid.numbers(rows), grid.slots)
            keys = grid.values(used)
        elif groups := grid.groups(rows):
            moments, member = pool_moments(self.columns, *groups)[1], members(*groups)
            keys = [column.take(member) for column in grid.columns]
        else:
            return False
        self.columns = dict(zip(names, keys, strict=True)) | moments
        return True

    @staticmethod
    def join(parts: Sequence["CellTable"]) -> "CellTable":
        """One table with the cells of `parts` in order. It takes their columns from them."""
        if len(parts) == 1:
            return parts[0]
        sizes = list(map(len, parts))
        whole = CellTable({}, notes=sum((part.notes for part in parts), Counter()))
        for name in dict.fromkeys(name for part in parts for name in part.columns):
            if any(name in part.labels for part in parts):
                whole.labels[name] = _share_labels(name, parts)
            like = next(part[name] for part in parts if name in part)
            whole[name] = np.concatenate(
                [
                    part.columns.pop(name) if name in part else _absent(name, like, size)
                    for part, size in zip(parts, sizes, strict=True)
                ]
            )
        return whole


def _absent(name: str, like: NDArray[Any], size: int) -> NDArray[Any]:
    """What a table means by leaving a column out."""
    is_unknown = like.dtype.kind == "f" and name not in MOMENTS
    value = np.nan if is_unknown else int(name == "count")
    return np.full((size, *like.shape[1:]), value, like.dtype)


@lru_cache(maxsize=256)
def hashes_of_labels(labels: tuple[str, ...], form: Callable[[str], str]) -> Hashes:
    """Chunk after chunk has the same labels."""
    hashes = hash_labels(pa.array(list(map(form, labels)), pa.string()))
    hashes[[not label for label in labels]] = 0
    return hashes


def _code_type(labels: int) -> type[np.integer[Any]]:
    return np.uint8 if labels <= 256 else np.uint16


def _share_labels(name: str, parts: Sequence[CellTable]) -> list[str]:
    """Recode the column `name` of every part to one list of labels."""
    labels = list(dict.fromkeys(label for part in parts for label in part.labels[name]))
    require_few_labels(name, labels)
    codes, kind = {label: code for code, label in enumerate(labels)}, _code_type(len(labels))
    for part in parts:
        if part.labels[name] == labels:
            part[name] = part[name].astype(kind, copy=False)
        else:
            part[name] = np.array([codes[x] for x in part.labels[name]], kind).take(part[name])
    return labels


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


def pooled(tables: Iterable[CellTable], require_room: Callable[[int], None]) -> Iterator[CellTable]:
    """Merge the cells that compress; pass on all else as it comes.

    A merge waits until the cells have doubled, so the work is linear. What is merged when
    depends on `tables` alone, so the sums come out the same to the last bit.
    """
    held: list[CellTable] = []
    cells, due = 0, _FEWEST_CELLS_TO_MERGE
    for table in tables:
        if table.kind != "cells" or table.loose:
            yield table
            continue
        held.append(table)
        cells += len(table)
        if cells >= due and len(held) > 1:
            merged = CellTable.join(held).compressed()
            held, cells = ([], 0) if merged.loose else ([merged], len(merged))
            due = max(2 * cells, _FEWEST_CELLS_TO_MERGE)
            require_room(cells)
            if merged.loose:
                yield merged
    if held:
        yield CellTable.join(held).compressed() if len(held) > 1 else held[0]
