"""The batches that a schedule watches, and which of them are new."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from liftgate.core.storage import hash_content, hash_file, read_json, write_json
from liftgate.project.config import Config
from liftgate.project.copies import stamp
from liftgate.project.folder import Project
from liftgate.project.inputs import watched_folder
from liftgate.project.outcomes import matured_lists
from liftgate.project.registry import open_records
from liftgate.sources import data_files
from liftgate.sources.folder import is_data_name

_FORMAT = 2


@contextmanager
def watched_folders(project: Project, config: Config) -> Iterator[list[Path]]:
    """Those that hold any batch: `monitor.folder`, and the sent lists whose window has passed."""
    with watched_folder(project, config) as watched, matured_lists(project, config) as matured:
        present = (folder for folder in (watched, matured) if folder and folder.exists())
        yield [folder for folder in present if data_files(folder, may_be_empty=True)]


@dataclass(frozen=True)
class Batch:
    name: str
    path: Path
    sha256: str

    @property
    def record(self) -> str:
        return f"seen/{hash_content([self.name, self.sha256])[:32]}"


class Inbox:
    """Each file or subfolder of a watched folder is one batch. It counts as new until its present
    content has been monitored, on any machine that shares the registry."""

    def __init__(self, project: Project, folder: Path) -> None:
        self._folder, self._store = folder, open_records(project, "monitoring")
        self._hashes = project.local / "batch_hashes.json"

    def unseen(self) -> list[Batch]:
        """Oldest first."""
        # A record's name ends with the day on which the batch is due again, or with "done".
        seen = {
            f"seen/{name.partition('.')[0]}"
            for name in self._store.under("seen").sizes()
            if name.split(".")[1] > date.today().isoformat()
        }
        earlier = json.loads(self._store.read("seen.json") or "{}").get("batches", {})
        return [
            batch
            for batch in self._batches()
            if batch.record not in seen
            and earlier.get(batch.name, {}).get("sha256") != batch.sha256
        ]

    def mark_seen(self, batch: Batch, due_again: str | None = None) -> None:
        until = due_again or "done"
        content = {"format": _FORMAT, "batch": batch.name, "sha256": batch.sha256}
        self._store.write(f"{batch.record}.{until}.json", json.dumps(content).encode())

    def _batches(self) -> list[Batch]:
        entries = self._folder.iterdir() if self._folder.is_dir() else ()
        # Spark keeps `_temporary` in a folder until its last part is written.
        ready = [e for e in entries if is_data_name(e.name) and not (e / "_temporary").exists()]
        known = read_json(self._hashes) if self._hashes.exists() else {}
        batches = []
        for entry in sorted(ready, key=lambda entry: (entry.stat().st_mtime, entry.name)):
            hashes = {}
            for name, path in data_files(entry, may_be_empty=True).items():
                current = stamp(path)
                if known.get(str(path), [None])[0] != current:
                    known[str(path)] = [current, hash_file(path)]
                hashes[name] = known[str(path)][1]
            if hashes:
                content = hashes[entry.name] if entry.is_file() else hash_content(hashes)
                batches.append(Batch(entry.name, entry, content))
        write_json(self._hashes, {path: known[path] for path in known if Path(path).exists()})
        return batches
