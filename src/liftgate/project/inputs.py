"""Today's log as local files, from `data.path` or `data.query`, with `data.events` joined on."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from liftgate.core.errors import SettingsError, StorageError
from liftgate.core.storage import flush_to_disk, hash_file
from liftgate.project.config import Config
from liftgate.project.copies import Copies, Entries, Original, link
from liftgate.project.folder import Project
from liftgate.project.snapshot import Snapshot, copies_folder
from liftgate.sources import addresses, data_files
from liftgate.sources.places import EXTRACT_NAME, Query, events_source, fetched, log_source


def local_log(project: Project, config: Config) -> Path | None:
    """`data.path`, unless the log is at an address or in the database."""
    source = log_source(config.data, project.home.root)
    return source if isinstance(source, Path) else None


def note_input(project: Project, config: Config) -> str:
    """Bring the project's copies up to date, for `snapshot` to link. Returns their hash."""
    if (log := local_log(project, config)) is not None:
        _refuse_overlap(project, config, log)
        _restore(project, config, log)
        if log.is_file() and log.parent == project.home.root / "data" / "raw":
            _mention_unread(project, config, log)
    folder, origin = copies_folder(project), config.data.path or "data.query"
    # A killed run leaves its scratch files, and only one stage runs at a time.
    shutil.rmtree(scratch := project.local / "scratch", ignore_errors=True)
    scratch.mkdir(parents=True)
    try:
        files, is_folder = _originals(project, config, scratch)
        own = {} if log is None or config.data.events is None else _users_files(log)
        parts = {"files": files, "source": own}
        entries = Copies(folder, project.snapshot).update(
            {f"{part}/{name}": file for part in parts for name, file in parts[part].items()}
        )
    finally:
        shutil.rmtree(scratch)

    def listed(part: str) -> Entries:
        return {name: entries[f"{part}/{name}"] for name in parts[part]}

    source = Snapshot(folder, origin, log.is_dir(), listed("source")) if log and own else None
    return Snapshot(folder, origin, is_folder, listed("files"), source).write_manifest()


@contextmanager
def todays_log(project: Project, config: Config) -> Iterator[Path]:
    """What a run would read now, for a command that takes no snapshot."""
    if config.data.events is None:
        with fetched(log_source(config.data, project.home.root)) as path:
            yield path
    else:
        from liftgate.project.outcomes import write_log

        with TemporaryDirectory(prefix="liftgate-") as folder:
            write_log(project, config, Path(folder))
            yield Path(folder)


def watched_folder(project: Project, config: Config) -> AbstractContextManager[Path]:
    place = config.monitor.folder
    return fetched(place if addresses.is_address(place) else project.root / place)


def _originals(project: Project, config: Config, scratch: Path) -> tuple[dict[str, Original], bool]:
    """The files of the log, and whether they are a folder."""
    source = log_source(config.data, project.home.root)
    if config.data.events is not None:
        from liftgate.project.outcomes import write_log

        keys = write_log(project.home, config, scratch)
        return {n: Original(keys[n], partial(link, scratch / n)) for n in sorted(keys)}, True
    if isinstance(source, Query):
        from liftgate.sources.extract import extract

        extract(source.sql, scratch / EXTRACT_NAME, job=source.name)
        return {EXTRACT_NAME: Original(None, partial(link, scratch / EXTRACT_NAME))}, False
    if isinstance(source, Path):
        return _users_files(source), source.is_dir()
    files, is_folder = addresses.remote_files(source)
    return {
        name: Original(file.revision and [source, file.revision], file.download)
        for name, file in files.items()
    }, is_folder


def _users_files(log: Path) -> dict[str, Original]:
    return {name: Original.of_user(path) for name, path in data_files(log).items()}


def _refuse_overlap(project: Project, config: Config, log: Path) -> None:
    snapshot = project.home.root / project.snapshot.relative_to(project.root)
    if snapshot.is_relative_to(log.resolve()) or log.resolve().is_relative_to(snapshot):
        raise SettingsError(
            f"data.path: {config.data.path} overlaps data/snapshot, which every run replaces. "
            "Keep the experiment in a folder of its own, such as data/raw."
        )


def _mention_unread(project: Project, config: Config, log: Path) -> None:
    unread = {path.resolve() for path in data_files(log.parent).values()} - {log.resolve()}
    advice = "To train on all of them, set data.path to data/raw."
    events = events_source(config.data, project.home.root)
    if isinstance(events, Path) and events.resolve().is_relative_to(log.parent.resolve()):
        unread = {path for path in unread if not path.is_relative_to(events.resolve())}
        advice = "To train on them too, give them and the log a folder without the events."
    if unread:
        print(
            f"data.path names {log.name} alone, so {len(unread)} more in data/raw went unread.",
            advice,
            file=sys.stderr,
        )


def _restore(project: Project, config: Config, log: Path) -> None:
    """A fresh clone has no data/raw, since git ignores it, but `dvc pull` brought the snapshot."""
    is_fresh = not Snapshot.exists(copies_folder(project.home))
    if not is_fresh or log.exists() or not Snapshot.exists(project.snapshot):
        return
    stored = Snapshot.open(project.snapshot)
    if stored.origin != config.data.path:
        return
    print(f"Restoring {config.data.path} from data/snapshot.")
    stored = stored.source or stored
    draft = log.with_name(f".restoring-{log.name}")
    shutil.rmtree(draft, ignore_errors=True)
    try:
        for name, entry in stored.files.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            # A link would let an edit of this file reach DVC's cache.
            shutil.copyfile(stored.file(name), draft / name)
            flush_to_disk(draft / name)
            if hash_file(draft / name) != entry["sha256"]:
                raise StorageError(
                    f"{stored.file(name)} fails its checksum, so {config.data.path} was not "
                    "restored. Run `dvc pull --force`."
                )
        (draft if stored.is_folder else draft / stored.path.name).rename(log)
    except OSError as error:
        raise StorageError(
            f"{log} could not be restored: {os.strerror(error.errno or 0)}. Nothing was changed. "
            "Make room or run `dvc pull`, then run again."
        ) from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)
