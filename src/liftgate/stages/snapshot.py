"""A copy of the input that DVC stores, and that cannot change during a run."""

import shutil
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from liftgate.errors import TransientError
from liftgate.progress import track
from liftgate.project import Project
from liftgate.storage import hash_content, hash_file, read_json, write_json

FORMAT = 1
_MANIFEST = "manifest.json"


@dataclass(frozen=True)
class Snapshot:
    folder: Path
    # `data.path` as params.yaml gave it.
    origin: str
    is_folder: bool
    # By relative name: `size` and `sha256`.
    files: dict[str, dict[str, Any]]

    @staticmethod
    def exists(folder: Path) -> bool:
        return (folder / _MANIFEST).is_file()

    @classmethod
    def open(cls, folder: Path) -> "Snapshot":
        stored = read_json(folder / _MANIFEST, FORMAT)
        return cls(folder, stored["origin"], stored["is_folder"], stored["files"])

    @property
    def path(self) -> Path:
        """What to read in place of `data.path`."""
        return self.folder / "files" if self.is_folder else self.file(next(iter(self.files)))

    @property
    def content_hash(self) -> str:
        return hash_content(self.files)

    def file(self, name: str) -> Path:
        return self.folder / "files" / name


def stamp(files: Iterable[Path]) -> list[tuple[int, int, int]]:
    """Changes whenever one of the files is written, without reading any."""
    return [(s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in map(Path.stat, files)]


def snapshot(project: Project) -> None:
    found = read_json(project.local / "input.json")
    source, names = Path(found["source"]), found["files"]
    originals = [source / name for name in names] if source.is_dir() else [source]
    before = stamp(originals)
    shutil.rmtree(project.snapshot, ignore_errors=True)

    def copy(name: str, original: Path) -> dict[str, Any]:
        target = project.snapshot / "files" / name
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(original, target)
        return {"size": target.stat().st_size, "sha256": hash_file(target)}

    with ThreadPoolExecutor(4) as threads:
        entries = list(track(threads.map(copy, names, originals), "Files copied", len(names)))
    if stamp(originals) != before:
        raise TransientError(f"{source} changed while it was being copied. Run again.")
    manifest = {
        "format": FORMAT,
        "origin": read_json(project.settings)["data"]["path"],
        "is_folder": source.is_dir(),
        "files": dict(zip(names, entries, strict=True)),
    }
    write_json(project.snapshot / _MANIFEST, manifest)
