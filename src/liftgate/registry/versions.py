"""One registered version: a policy, what was kept with it, and where they came from."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from liftgate.core.errors import StorageError
from liftgate.core.estimate import Estimate
from liftgate.core.storage import damaged, hash_content, hash_file, unseal
from liftgate.registry.stores import FolderStore, Store, at_once

if TYPE_CHECKING:
    from liftgate.decision import PricedModel

FORMAT = 2
RECORD = "version.json"


@dataclass(frozen=True)
class Version:
    store: Store
    record: dict[str, Any]
    # Where its files are read: the store itself if that is a folder, or else a cache of it.
    local: Path

    @classmethod
    def open(cls, store: Store, cache: Path) -> "Version | None":
        """None until the record is there, which is written last."""
        if (sealed := store.read(RECORD)) is None:
            return None
        record = unseal(sealed, f"{store}/{RECORD}", FORMAT)
        in_place = isinstance(store, FolderStore)
        return cls(
            store, record, Path(str(store)) if in_place else cache / hash_content(record)[:16]
        )

    @property
    def number(self) -> int:
        return int(self.record["version"])

    @property
    def policy_hash(self) -> str:
        return str(self.record["policy"])

    @property
    def lineage(self) -> dict[str, Any]:
        return dict(self.record["lineage"])

    @property
    def promised(self) -> Estimate:
        """The gain per person over control that monitoring holds it to."""
        return Estimate(**self.record.get("promised") or self.record["gain_over_control"])

    @property
    def folder(self) -> Path:
        """A local folder with every part."""
        self.verify()
        return self.local

    def has(self, part: str) -> bool:
        return bool(self._files_of(part))

    def part(self, part: str) -> Path:
        """A local folder such as `policy` or `steps/0`, fetched alone and checked."""
        if not self.has(part):
            raise StorageError(f"Version {self.number} has no {part}.")
        at_once(self._require, self._files_of(part))
        return self.local / part

    def verify(self) -> None:
        at_once(self._require, self.record["files"])

    def load_policy(self) -> "PricedModel":
        from liftgate.decision import PricedModel

        return PricedModel.load(self.part("policy"))

    def _files_of(self, part: str) -> list[str]:
        return [name for name in self.record["files"] if name.startswith(f"{part}/")]

    def _require(self, name: str) -> None:
        path, expected = self.local / name, self.record["files"][name]
        if not path.resolve().is_relative_to(self.local.resolve()):
            raise damaged(f"{self.store}/{RECORD}")
        if path.is_file() and hash_file(path) == expected:
            return
        if not isinstance(self.store, FolderStore):
            with suppress(FileNotFoundError):
                self.store.download(name, path)
                if hash_file(path) == expected:
                    return
        raise damaged(f"{self.store}/{name}")
