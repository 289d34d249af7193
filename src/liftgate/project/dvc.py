"""What liftgate asks of DVC outside a run: its cache, its remote and its record of the last run."""

import subprocess
import sys
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from liftgate.core.errors import SettingsError, TransientError
from liftgate.project.folder import Project
from liftgate.registry.stores import FolderStore, ObjectStore, Store


def cache(project: Project) -> Path:
    from dvc.repo import Repo

    with Repo(str(project.root)) as repository:
        return Path(repository.cache.local_cache_dir)


def suit_large_data(root: Path) -> None:
    """Where the user has chosen nothing else: the snapshot and DVC's cache share one copy of the
    data, and hashing is not held to half of the cores."""
    from dvc.repo import Repo

    with Repo(str(root)) as repository, repository.config.edit() as settings:
        if not repository.config["cache"].get("type"):
            settings["cache"]["type"] = "hardlink,copy"
        if not repository.config["core"].get("checksum_jobs"):
            settings["core"]["checksum_jobs"] = 4


def default_remote(project: Project) -> Store | None:
    """Opened as DVC opens it, so with the endpoint and credentials of DVC's settings."""
    from dvc.exceptions import DvcException
    from dvc.repo import Repo

    try:
        with Repo(str(project.root)) as repository:
            if not repository.config["core"].get("remote"):
                return None
            remote = repository.cloud.get_remote()
    except DvcException as error:
        raise SettingsError(
            "DVC cannot open its default remote. See `dvc remote list`.", private=str(error)
        ) from None
    if remote.fs.protocol == "local":
        return FolderStore(Path(remote.path))
    return ObjectStore(remote.fs.fs, remote.path)


def push(project: Project) -> None:
    command = [sys.executable, "-P", "-m", "dvc", "push"]
    if subprocess.run(command, cwd=project.root, stdout=subprocess.DEVNULL, check=False).returncode:
        raise TransientError("`dvc push` failed; its message is in the run's output.")


def last_outputs(project: Project) -> dict[str, dict[str, Any]]:
    """By path, the entries of dvc.lock for what the stages last wrote."""
    lock = project.root / "dvc.lock"
    stages = YAML(typ="safe").load(lock)["stages"] if lock.exists() else {}
    return {out["path"]: out for stage in stages.values() for out in stage.get("outs", ())}
