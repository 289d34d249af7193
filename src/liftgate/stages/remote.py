"""Every version's input and policy in DVC's storage, though dvc.lock names only the last run's."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from liftgate.errors import StorageError, TransientError
from liftgate.project import Project
from liftgate.registry import Registry, Version
from liftgate.stages.dvc import run_dvc
from liftgate.stages.snapshot import Snapshot
from liftgate.storage import locked, write_json


def has_remote(project: Project) -> bool:
    return run_dvc(project, "remote", "default", silent=True)


def push(project: Project, lock: int | None = None) -> None:
    """Send the last run's outputs, and those behind every intact version, to the default remote."""
    registry = Registry(project.registry)
    hashes: set[str] = set()
    for number in registry.numbers():
        with suppress(StorageError):
            hashes.update(filter(None, registry.version(number).lineage["dvc"].values()))
    with _pointer(project, sorted(hashes)):
        # With no target, DVC pushes what every pointer in the project names.
        if not run_dvc(project, "push", lock=lock):
            raise TransientError("`dvc push` failed; its message is above.")


@contextmanager
def fetched_input(project: Project, version: Version) -> Iterator[Snapshot]:
    md5 = version.lineage["dvc"]["input"]
    with _pointer(project, [md5]) as (pointer, folder):
        if not any(
            run_dvc(project, verb, str(pointer), silent=True) for verb in ("checkout", "pull")
        ):
            raise StorageError(
                f"The input of version {version.number} ({md5}) is in neither DVC's cache nor its "
                "remote. Run `liftgate registry push` in the copy of the project that trained it."
            )
        yield Snapshot.open(folder / "0")


@contextmanager
def _pointer(project: Project, hashes: Iterable[str]) -> Iterator[tuple[Path, Path]]:
    """A passing .dvc file, and the folder in which it calls these stored folders 0, 1, 2, …"""
    # DVC does not see a pointer that git ignores, but the rows that it fetches must be ignored.
    pointer, folder = project.root / "registry-versions.dvc", project.local / "versions"
    outs = [
        {"path": f"{folder.relative_to(project.root)}/{place}", "hash": "md5", "md5": md5}
        for place, md5 in enumerate(hashes)
    ]
    with locked(project.local / "remote.lock", "another push or rebuild"):
        shutil.rmtree(folder, ignore_errors=True)
        write_json(pointer, {"outs": outs})
        try:
            yield pointer, folder
        finally:
            pointer.unlink()
            shutil.rmtree(folder, ignore_errors=True)
