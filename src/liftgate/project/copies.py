"""The project's own copy of each input file, which is made once and never written again.

The snapshot and DVC's cache are hard links to these copies. So an unchanged file is neither copied
nor hashed again, by liftgate or by DVC, and an edit of the user's file reaches no stored version.
"""

import filecmp
import os
import shutil
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from liftgate.core.errors import TransientError
from liftgate.core.progress import track
from liftgate.core.storage import hash_file, read_json, replacing, write_json

# By relative name: `size` and `sha256`.
Entries = dict[str, dict[str, Any]]


def stamp(path: Path) -> list[int]:
    """Changes whenever the file is written, without reading it."""
    facts = path.stat()
    return [facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns]


def link(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(source, target)
    except OSError:
        # Another disk, or a file system without hard links.
        shutil.copyfile(source, target)


@dataclass(frozen=True)
class Original:
    # Changes when the content does. With None, the content is looked at every time.
    revision: object
    write: Callable[[Path], object]

    @classmethod
    def of_user(cls, path: Path) -> "Original":
        before = stamp(path)

        def write(target: Path) -> None:
            shutil.copyfile(path, target)
            if stamp(path) != before:
                raise TransientError(f"{path} changed while it was being copied. Run again.")

        return cls([str(path), *before], write)


@dataclass(frozen=True)
class Copies:
    folder: Path
    # Where files of the same names and content may lie already, linked to DVC's cache.
    snapshot: Path

    def update(self, originals: Mapping[str, Original]) -> Entries:
        """Make the copies these files and no others."""
        index = self.folder / "copies.json"
        known = read_json(index) if index.exists() else {}
        # First, since a name may turn from a file into a folder, or back.
        for path in sorted(self.folder.glob("*/**/*"), reverse=True):
            if path.is_dir() and not any(path.iterdir()):
                path.rmdir()
            elif path.is_file() and path.relative_to(self.folder).as_posix() not in originals:
                path.unlink()

        def entry(name: str) -> dict[str, Any]:
            return self._entry(name, originals[name], known.get(name, {}))

        with ThreadPoolExecutor(4) as threads:
            made = track(threads.map(entry, originals), "Files checked", len(originals))
            entries = dict(zip(originals, made, strict=True))
        write_json(index, entries)
        return {name: {"size": e["size"], "sha256": e["sha256"]} for name, e in entries.items()}

    def _entry(self, name: str, original: Original, old: dict[str, Any]) -> dict[str, Any]:
        copy, earlier = self.folder / name, self.snapshot / name
        intact = copy.is_file() and old.get("identity") == _identity(copy)
        if intact and original.revision is not None and original.revision == old["revision"]:
            return old
        with replacing(copy) as draft:
            original.write(draft)
            sha256 = hash_file(draft)
            if earlier.is_file() and filecmp.cmp(draft, earlier, shallow=False):
                draft.unlink()
                link(earlier, draft)
        return {
            "size": copy.stat().st_size,
            "sha256": sha256,
            "revision": original.revision,
            "identity": _identity(copy),
        }


def _identity(copy: Path) -> list[int]:
    """Unlike `stamp`, it stays the same when the file gains a link or DVC protects it."""
    facts = copy.stat()
    return [facts.st_ino, facts.st_size, facts.st_mtime_ns]
