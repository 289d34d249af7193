"""Files that follow from the ledger and the events, so that a run reads only what is new."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from liftgate.core.storage import hash_content, read_json, write_json

# Raise it when the same inputs come to give other files.
_FORMAT = 3


@dataclass(frozen=True)
class Cached:
    key: str
    # A Parquet file. It does not exist if there were no rows to write.
    path: Path
    facts: Any


@dataclass(frozen=True)
class Cache:
    folder: Path
    _used: set[str] = field(default_factory=set)

    def get(self, inputs: object, make: Callable[[Path], Any]) -> Cached:
        """`make` may write the file that it is given, and returns what JSON can hold."""
        key = hash_content([_FORMAT, inputs])[:32]
        path, note = self.folder / f"{key}.parquet", self.folder / f"{key}.json"
        self._used.add(key)
        stored = read_json(note) if note.exists() else None
        if stored is None or stored["has_file"] != path.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            stored = {"facts": make(path), "has_file": path.exists()}
            write_json(note, stored)
        return Cached(key, path, stored["facts"])

    def prune(self) -> None:
        """Remove all that this object was not asked for."""
        for path in self.folder.glob("*.*"):
            if path.stem not in self._used:
                path.unlink(missing_ok=True)
