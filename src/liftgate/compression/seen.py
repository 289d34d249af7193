"""What one run remembers of its input, so that later runs can tell which rows are new."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from liftgate.compression.archive import load_arrays, save_arrays
from liftgate.core.arrays import Hashes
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
    future_days: tuple[float, ...] = ()


@dataclass(frozen=True, eq=False)
class KnownIds:
    """Hashes of ids or clusters, each combined with its occasion."""

    # The `id_columns` that they were made from.
    columns: tuple[str, ...]
    hashes: Hashes = field(repr=False)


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
    ids: KnownIds | None = None

    def __bool__(self) -> bool:
        return bool(self.files)

    @cached_property
    def digest(self) -> str:
        total = self.ids and int(self.ids.hashes.sum(dtype=np.uint64))
        return hash_content([self._description(), total])

    def _description(self) -> dict[str, Any]:
        return {
            "rows": self.rows,
            "files": self.files,
            "rewritten": self.rewritten,
            "watermark": self.watermark and asdict(self.watermark),
            "ids": self.ids and self.ids.columns,
        }

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        if self.ids:
            save_arrays(folder / _IDS, {"hashes": self.ids.hashes})
        write_json(folder / _DESCRIPTION, {"format": _FORMAT, **self._description()})

    @classmethod
    def load(cls, folder: Path) -> "SeenRows":
        stored = read_json(folder / _DESCRIPTION, _FORMAT)
        if stored["format"] == 1:
            return _from_format_1(stored, folder)
        watermark, ids = stored["watermark"], stored["ids"]
        if watermark:
            future_days = tuple(watermark["future_days"])
            watermark = Watermark(watermark["column"], watermark["latest"], future_days)
        if ids:
            ids = KnownIds(tuple(ids), load_arrays(folder / _IDS)["hashes"])
        return cls(stored["rows"], tuple(stored["files"]), stored["rewritten"], watermark, ids)


def _from_format_1(stored: dict[str, Any], folder: Path) -> SeenRows:
    """It has an entry for each file with new rows. Of a large log it lists only some ids."""
    entries, identity, ids = stored["rosters"], stored["identity"], None
    if identity["id"] and entries and all(entry["ceiling"] == 2**64 - 1 for entry in entries):
        arrays = load_arrays(folder / _IDS)
        unit, occasion = (
            np.concatenate([arrays[f"{number}.{name}"] for number in range(len(entries))])
            for name in ("unit", "occasion")
        )
        columns = (column_key(identity["id"]), *identity["occasion"])
        ids = KnownIds(columns, np.sort(hash_rows([unit, occasion], len(unit))))
    files = tuple(entry["file"] or NO_FILE for entry in entries)
    return SeenRows(sum(entry["rows"] for entry in entries), files, ids=ids)
