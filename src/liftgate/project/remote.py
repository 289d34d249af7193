"""Taking a project's registry off this machine: to the DVC remote, or into a store of its own."""

import io
import sys

from ruamel.yaml import YAML

from liftgate.core.errors import SettingsError, StorageError
from liftgate.core.storage import write_text
from liftgate.project import dvc
from liftgate.project.archive import Archive
from liftgate.project.folder import Project
from liftgate.project.git import git
from liftgate.project.registry import MOVED, Place, exchange, open_registry, registry_url, remember
from liftgate.registry.bookmark import Bookmark
from liftgate.registry.registry import HISTORY
from liftgate.registry.settings import RegistrySettings
from liftgate.registry.stores import FolderStore


def push(project: Project, *, allow_missing: bool = False) -> None:
    """Send the registry if it is the default folder, every version's input, and the last run."""
    registry = open_registry(project)
    if (remote := dvc.default_remote(project)) is None:
        raise SettingsError(
            "There is nowhere to push to. Name a place with `dvc remote add --default NAME URL`."
        )
    name = remember(project).name
    if registry_url(project) is None and registry.history().events:
        exchange(project, Place.on_remote(project, remote, name), Place.of(project, None))
    versions, archive = registry.versions(), Archive(project)
    archive.keep(versions)
    lost = archive.send(versions, remote)
    dvc.push(project)
    if lost:
        message = (
            f"The input of version {', '.join(map(str, lost))} is in neither DVC's cache nor its "
            "remote, so it cannot be rebuilt. All else was pushed."
        )
        if not allow_missing:
            raise StorageError(
                f"{message} Push from a copy of the project that still has it, or else add "
                "--allow-missing."
            )
        print(message, file=sys.stderr)


def move(project: Project, url: str | None) -> str:
    """Copy the registry and its records to `url`, close the old one, and return the new address.

    Either side may already stand in params.yaml. After a crash, moving again finishes the job.
    """
    named, bookmark = registry_url(project), Bookmark.load(project.registry_lock)
    url = RegistrySettings.parse({"url": url}, "registry").url or named
    if url is None:
        raise SettingsError("Name the new place, as in `liftgate registry move s3://bucket/shop`.")
    origin = named if named != url else (bookmark.url if bookmark else None)
    source, target = Place.of(project, origin), Place.of(project, url)
    if source.registry.store == target.registry.store:
        raise SettingsError(f"The registry is already at {url}.")
    if origin == named and source.registry.store.read(MOVED) != url.encode():
        open_registry(project)
    elif bookmark and not bookmark.is_in(source.registry.history()):
        raise StorageError(
            f"{source.registry.store} does not hold this project's decisions. "
            "Move the registry from the copy of the project that has them."
        )
    old, new = source.registry.store, target.registry.store
    if isinstance(new, FolderStore) and git(project, "ls-files", "--", str(new)):
        raise SettingsError(f"Git tracks files in {url}. Give the registry a folder of its own.")
    try:
        target.catch_up(source)
    finally:
        target.keep_out_of_git()
    if new.read(MOVED):
        new.write(MOVED, b"")
    old.write(MOVED, url.encode())
    # A running service watches only the history, so that gets a new revision.
    history, token = old.revision(HISTORY)
    if history is not None:
        old.revise(HISTORY, history, token)
    # Again, for whatever another machine decided before the old registry was closed.
    target.catch_up(source)
    if named != url:
        _name_in_params(project, url)
    remember(project, afresh=True)
    return url


def _name_in_params(project: Project, url: str) -> None:
    yaml, text = YAML(), io.StringIO()
    yaml.preserve_quotes, yaml.width = True, 4096
    params = yaml.load(project.params)
    if "registry" in params or params.fa.flow_style():
        params["registry"] = {"url": url}
    else:
        # Added as text, so that every other line stays as it was typed.
        text.write(project.params.read_text(encoding="utf-8").rstrip() + "\n")
        params = {"registry": {"url": url}}
    yaml.dump(params, text)
    write_text(project.params, text.getvalue())
