"""registry.lock.json: what git remembers of the registry, so that no other passes for it."""

import secrets
from dataclasses import asdict, dataclass
from pathlib import Path

from liftgate.core.errors import StorageError
from liftgate.core.storage import read_json, write_json
from liftgate.registry.history import History

FORMAT = 1


@dataclass(frozen=True)
class Bookmark:
    """A registry is known by how its history starts, so a copy or a move keeps its identity."""

    # `registry.url` at the time.
    url: str | None
    decisions: int
    # The registry's name on a DVC remote, which several projects may share.
    name: str
    # The fingerprint of those decisions.
    history: str

    @classmethod
    def new(cls) -> "Bookmark":
        return cls.of(History(), None)

    @classmethod
    def of(cls, history: History, url: str | None, name: str | None = None) -> "Bookmark":
        length = len(history.events)
        name = name or history.name or secrets.token_hex(8)
        return cls(url, length, name, history.fingerprint(length))

    def is_in(self, history: History) -> bool:
        return history.fingerprint(self.decisions) == self.history

    def save(self, path: Path) -> None:
        write_json(path, {"format": FORMAT, **asdict(self)})

    @classmethod
    def load(cls, path: Path) -> "Bookmark | None":
        if not path.exists():
            return None
        if b"<<<<<<<" in path.read_bytes():
            raise StorageError(
                f"{path.name} has a merge conflict. Keep the side with more decisions."
            )
        stored = read_json(path, FORMAT)
        return cls(stored["url"], stored["decisions"], stored["name"], stored["history"])
