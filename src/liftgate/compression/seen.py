"""The record of the rows that one run read for the first time: hashes and counts, no values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from liftgate.compression.archive import load_arrays, save_arrays
from liftgate.compression.cell_table import Columns, join_columns, take_columns
from liftgate.compression.marks import EVERY_HASH
from liftgate.core.arrays import Hashes
from liftgate.core.groups import distinct, hash_rows
from liftgate.core.storage import hash_content, read_json, write_json
from liftgate.schema.features import Kind

_FORMAT = 1
_DESCRIPTION, _MARKS = "seen.json", "seen.npz"


@dataclass(frozen=True)
class Identity:
    """The columns from which a record's marks were made."""

    # The id of what was randomized. Without one, the features stand for it.
    id: str | None
    features: tuple[tuple[str, Kind], ...]
    # The strata and the time, as far as they were set.
    occasion: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class RowHashes:
    """The new rows of one file."""

    # `unit`, `occasion` and `arm`; `count` if rows are pooled; `outcome` in a small log with no id.
    marks: Columns
    rows: int
    # Only the units that hash to at most this are listed.
    ceiling: int
    # The file's SHA-256, if these are all its rows.
    file: str | None
    # The `checksum` of arms and outcomes, which knows rows whose ids or features were rewritten.
    results: int | None

    @classmethod
    def of(
        cls, parts: Sequence[Columns], rows: int, ceiling: int, file: str | None, by_id: bool
    ) -> "RowHashes":
        marks, results = dict(join_columns(parts)), None
        if ceiling < EVERY_HASH:
            marks = take_columns(marks, marks["unit"] <= ceiling)
        elif "outcome" in marks:
            results = checksum(marks, ("arm", "outcome"))
        if by_id or results is None:
            marks.pop("outcome", None)
        if "count" in marks:
            first, group = distinct(hash_marks(marks, ("unit", "occasion", "arm")))
            marks = take_columns(marks, first) | {"count": np.bincount(group, marks["count"])}
        return cls(marks, rows, ceiling, file, results)

    @property
    def has_outcomes(self) -> bool:
        return "outcome" in self.marks

    @property
    def listed(self) -> int:
        return int(self.marks["count"].sum()) if "count" in self.marks else len(self.marks["unit"])


@dataclass(frozen=True, eq=False)
class SeenRows:
    identity: Identity
    rosters: tuple[RowHashes, ...]

    @property
    def rows(self) -> int:
        """With those that settings such as `arms` left out, and those without an outcome."""
        return sum(row_hashes.rows for row_hashes in self.rosters)

    @cached_property
    def digest(self) -> str:
        """The same for the same people and arms, in whatever files and order."""
        total = sum(
            checksum(row_hashes.marks, ("unit", "occasion", "arm")) for row_hashes in self.rosters
        )
        return hash_content([self.rows, total % 2**64])

    def without_files(self) -> "SeenRows":
        """A record whose rows must be found one by one, even in unchanged files."""
        return replace(
            self, rosters=tuple(replace(row_hashes, file=None) for row_hashes in self.rosters)
        )

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        arrays = {
            f"{number}.{name}": column
            for number, row_hashes in enumerate(self.rosters)
            for name, column in row_hashes.marks.items()
        }
        save_arrays(folder / _MARKS, arrays)
        rosters = [
            vars(row_hashes) | {"marks": list(row_hashes.marks)} for row_hashes in self.rosters
        ]
        description = {"format": _FORMAT, "identity": vars(self.identity), "rosters": rosters}
        write_json(folder / _DESCRIPTION, description)

    @classmethod
    def load(cls, folder: Path) -> "SeenRows":
        stored = read_json(folder / _DESCRIPTION, _FORMAT)
        arrays, rosters = load_arrays(folder / _MARKS), []
        for number, row_hashes in enumerate(stored["rosters"]):
            marks = {name: arrays[f"{number}.{name}"] for name in row_hashes.pop("marks")}
            rosters.append(RowHashes(marks, **row_hashes))
        identity = stored["identity"]
        features = tuple((name, kind) for name, kind in identity["features"])
        return cls(Identity(identity["id"], features, tuple(identity["occasion"])), tuple(rosters))


def hash_marks(marks: Mapping[str, Hashes], names: Sequence[str]) -> Hashes:
    return hash_rows([marks[name] for name in names], len(marks["arm"]))


def checksum(marks: Columns, names: Sequence[str]) -> int:
    """A sum of hashes, so the order of the rows does not matter."""
    hashes = hash_marks(marks, names)
    if "count" in marks:
        hashes *= marks["count"].astype(np.uint64)
    return int(hashes.sum(dtype=np.uint64))
