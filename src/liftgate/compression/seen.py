"""What one run remembers of its input, so that later runs can tell which rows are new."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from liftgate.core.arrays import Hashes, load_arrays, save_arrays
from liftgate.core.groups import hash_rows
from liftgate.core.storage import hash_content, read_json, write_json
from liftgate.schema.rows import column_key
from liftgate.schema.settings import DataSettings

_FORMAT = 2
_DESCRIPTION, _IDS = "seen.json", "seen.npz"
# Stands for the hash of a frame, or of a file with rows that do not count yet. No file has it.
NO_FILE = ""


@dataclass(frozen=True)
class Watermark:
    """How far the rows reach in time, in days since 1970-01-01."""

    column: str
    latest: float
    # Days in the future are listed apart. One mistyped year would else hide all later rows.
    future_days: Sequence[float] = ()


def id_columns(data: DataSettings) -> tuple[str, ...]:
    """What was randomized, and the columns that name the occasion."""
    return tuple(column_key(name) for name in (data.unit_name, data.strata, data.time) if name)


@dataclass(frozen=True, eq=False)
class SeenRows:
    """One run's record. It is false if it adds nothing to the earlier ones."""

    # The rows that were new, with those that settings such as `arms` left out.
    rows: int = 0
    # The SHA-256 of each file that no earlier record lists; of all files, if `rewritten`.
    files: tuple[str, ...] = ()
    # Whether a file of the run before had changed or was gone.
    rewritten: bool = False
    watermark: Watermark | None = None
    # Hashes of ids or clusters, each combined with its occasion, and the `id_columns` of those.
    ids: Hashes | None = field(default=None, repr=False)
    id_columns: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.files)

    @cached_property
    def digest(self) -> str:
        total = None if self.ids is None else int(self.ids.sum(dtype=np.uint64))
        return hash_content([self._description(), total])

    def _description(self) -> dict[str, Any]:
        return {
            "rows": self.rows,
            "files": self.files,
            "rewritten": self.rewritten,
            "watermark": self.watermark and asdict(self.watermark),
            "ids": self.id_columns or None,
        }

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        if self.ids is not None:
            save_arrays(folder / _IDS, {"hashes": self.ids})
        write_json(folder / _DESCRIPTION, {"format": _FORMAT, **self._description()})

    @classmethod
    def load(cls, folder: Path) -> "SeenRows":
        stored = read_json(folder / _DESCRIPTION, _FORMAT)
        if stored["format"] == 1:
            return _from_format_1(stored, folder)
        watermark = stored["watermark"] and Watermark(**stored["watermark"])
        ids = stored["ids"] and load_arrays(folder / _IDS)["hashes"]
        files, columns = tuple(stored["files"]), tuple(stored["ids"] or ())
        return cls(stored["rows"], files, stored["rewritten"], watermark, ids, columns)


def _from_format_1(stored: dict[str, Any], folder: Path) -> SeenRows:
    """It has an entry for each file with new rows. Of a large log it lists only some ids."""
    entries, identity = stored["rosters"], stored["identity"]
    files = tuple(entry["file"] or NO_FILE for entry in entries)
    record = SeenRows(sum(entry["rows"] for entry in entries), files)
    if not (identity["id"] and entries and all(e["ceiling"] == 2**64 - 1 for e in entries)):
        return record
    arrays = load_arrays(folder / _IDS)
    unit, occasion = (
        np.concatenate([arrays[f"{number}.{name}"] for number in range(len(entries))])
        for name in ("unit", "occasion")
    )
    columns = (column_key(identity["id"]), *identity["occasion"])
    return replace(record, ids=np.sort(hash_rows([unit, occasion], len(unit))), id_columns=columns)
