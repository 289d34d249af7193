"""The input as DVC stores it, which cannot change during a run."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from liftgate.core.errors import DataError
from liftgate.core.storage import hash_content, read_json, write_json
from liftgate.project.copies import Entries
from liftgate.project.folder import Project

if TYPE_CHECKING:
    from liftgate.experiment import CompressedLog
    from liftgate.schema.settings import DataSettings

FORMAT = 2
MANIFEST = "manifest.json"


@dataclass(frozen=True)
class Snapshot:
    folder: Path
    # `data.path` as params.yaml gave it, or the words `data.query`.
    origin: str
    is_folder: bool
    files: Entries
    # With `data.events`, `files` have their outcomes joined on. These are then the user's own, by
    # which a clone restores a local `data.path`.
    source: "Snapshot | None" = None
    part: str = "files"

    @staticmethod
    def exists(folder: Path) -> bool:
        return (folder / MANIFEST).is_file()

    @classmethod
    def open(cls, folder: Path) -> "Snapshot":
        stored = read_json(folder / MANIFEST, FORMAT)
        origin, own = stored["origin"], stored.get("source")
        source = own and cls(folder, origin, own["is_folder"], own["files"], part="source")
        return cls(folder, origin, stored["is_folder"], stored["files"], source)

    def write_manifest(self) -> str:
        """Returns a hash of all that the snapshot holds."""
        own = self.source and {"is_folder": self.source.is_folder, "files": self.source.files}
        manifest = {
            "format": FORMAT,
            "origin": self.origin,
            "is_folder": self.is_folder,
            "files": self.files,
            "source": own,
        }
        write_json(self.folder / MANIFEST, manifest)
        return hash_content(manifest)

    @property
    def path(self) -> Path:
        """What to read in place of `data.path`."""
        return self.folder / self.part if self.is_folder else self.file(next(iter(self.files)))

    def read(self, data: "DataSettings", **options: Any) -> "CompressedLog":
        """`options` are those of `read_experiment`."""
        from liftgate.experiment import read_experiment

        hashes = {name: file["sha256"] for name, file in self.files.items()}
        try:
            return read_experiment(self.path, data, hashes=hashes, **options)
        except DataError as error:
            # The file to mend is the original.
            message = str(error).replace(str(self.path), self.origin)
            raise DataError(message, private=error.private) from None

    def file(self, name: str) -> Path:
        return self.folder / self.part / name


def copies_folder(project: Project) -> Path:
    return project.local / "input"
