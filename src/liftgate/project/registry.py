"""A project's own registry, wherever params.yaml puts it, and the records kept beside it."""

import sys
from dataclasses import dataclass

from liftgate.core.errors import SettingsError, StorageError, TransientError
from liftgate.core.storage import read_params
from liftgate.ledger.ledger import copy_ledger
from liftgate.project import dvc
from liftgate.project.folder import Project, is_experiment
from liftgate.project.git import git
from liftgate.registry import History, PartedError, Registry
from liftgate.registry.bookmark import Bookmark
from liftgate.registry.settings import RegistrySettings
from liftgate.registry.stores import FolderStore, Store, copy_new, open_store

# In a registry that has moved: its new address.
MOVED = "moved-to"
# In a default folder that has been pushed or pulled, and so may fall behind the remote.
SHARED = ".shared"
_ADOPT = "`liftgate registry adopt`"


@dataclass(frozen=True)
class Place:
    """Where a registry and its records are, with no check that they are the project's own."""

    registry: Registry
    monitoring: Store

    @classmethod
    def of(cls, project: Project, url: str | None) -> "Place":
        default = FolderStore(project.registry)
        store = default if url is None else open_store(url, project.root)
        monitoring = FolderStore(project.monitoring) if store == default else None
        return cls.in_store(project, store, monitoring)

    @classmethod
    def in_store(cls, project: Project, store: Store, monitoring: Store | None = None) -> "Place":
        registry = Registry(store, project.local / "registry")
        return cls(registry, monitoring or store.under("records/monitoring"))

    @classmethod
    def on_remote(cls, project: Project, remote: Store, name: str) -> "Place":
        return cls.in_store(project, remote.under(f"liftgate/registries/{name}"))

    def keep_out_of_git(self) -> None:
        """A registry holds people's features, and its folder may lie in a repository."""
        if isinstance(store := self.registry.store, FolderStore) and store.folder.is_dir():
            store.create(".gitignore", b"*\n")

    def catch_up(self, other: "Place") -> None:
        records, theirs = (place.registry.store.under("records") for place in (self, other))
        for number in self.registry.catch_up(other.registry):
            print(f"Version {number} is damaged, and was left behind.", file=sys.stderr)
        copy_new(other.monitoring, self.monitoring)
        copy_new(theirs, records, but=("monitoring/", "sent/"))
        copy_ledger(theirs.under("sent"), records.under("sent"))


def open_registry(project: Project) -> Registry:
    """A clone gets it back from the DVC remote. Raises rather than start a second history."""
    return _own_place(project).registry


def open_records(project: Project, kind: str) -> Store:
    """Files that go wherever the registry goes, such as `monitoring` or `sent`.

    Give each record a name of its own and leave it unchanged, or only add to its end: a push or a
    move copies the files that the other side lacks or holds only the start of.
    """
    place = _own_place(project)
    return (
        place.monitoring if kind == "monitoring" else place.registry.store.under(f"records/{kind}")
    )


def open_latest(project: Project) -> Registry:
    """As `open_registry`, before a decision: with whatever other clones have pushed."""
    # Git may predate the first push, so a copy that has decided nothing yet asks too.
    may_be_behind = (project.registry / SHARED).exists() or not project.registry.exists()
    if registry_url(project) is None and may_be_behind:
        try:
            pull(project)
        except (TransientError, SettingsError) as error:
            print(f"{error} Going on with this copy of the registry.", file=sys.stderr)
    return open_registry(project)


def registry_url(project: Project) -> str | None:
    section = read_params(project.params).get("registry") or {}
    return RegistrySettings.parse(section, "registry").url


def pull(project: Project) -> bool:
    """Bring the default folder up to the DVC remote's copy. False if there is none."""
    local, bookmark = Place.of(project, None), Bookmark.load(project.registry_lock)
    name = bookmark.name if bookmark else local.registry.history().name
    if name is None or (remote := dvc.default_remote(project)) is None:
        return False
    pushed = Place.on_remote(project, remote, name)
    if not pushed.registry.history().events:
        return False
    exchange(project, local, pushed)
    return True


def exchange(project: Project, behind: Place, ahead: Place) -> None:
    """A push or a pull."""
    try:
        behind.catch_up(ahead)
    except PartedError as error:
        raise StorageError(
            f"{error} To go on from the remote's, rename the folder registry, then run "
            f"`liftgate registry pull` and {_ADOPT}. With registry.url this cannot happen."
        ) from None
    (project.registry / SHARED).touch()


def remember(project: Project, *, afresh: bool = False) -> Bookmark:
    """Note in git's working tree and index how far the registry has come."""
    url, before = registry_url(project), Bookmark.load(project.registry_lock)
    place = Place.of(project, url)
    if url is not None:
        place.keep_out_of_git()
    # Every machine sees the same store, so its bookmark can stand still and never conflict.
    if before and not afresh and before.decisions and url is not None and before.url == url:
        return before
    history = place.registry.history()
    # A history that is begun again must not meet the old one on the remote.
    keeps_name = before is not None and (bool(history.events) or not afresh)
    bookmark = Bookmark.of(history, url, before.name if before and keeps_name else None)
    if bookmark != before and (afresh or before is None or bookmark.decisions >= before.decisions):
        bookmark.save(project.registry_lock)
        # Staged, it survives `git clean` and goes with the next commit, whatever that names.
        git(project, "add", project.registry_lock.name)
    return bookmark


def _own_place(project: Project) -> Place:
    if is_experiment():
        # It decides nothing, so it cannot start a second history.
        return Place.of(project.home, registry_url(project.home))
    url = registry_url(project)
    place = Place.of(project, url)
    store, bookmark = place.registry.store, Bookmark.load(project.registry_lock)
    if address := store.read(MOVED):
        raise StorageError(
            f"The registry in {store} has moved. Set registry.url in params.yaml to "
            f"{address.decode()}."
        )
    if bookmark and bookmark.decisions and bookmark.url not in (None, url):
        raise StorageError(
            f"This project's registry is at {bookmark.url}, but params.yaml names another place. "
            f"Set registry.url back, or copy it over with `liftgate registry move`. To use "
            f"{store} as it is, run {_ADOPT}."
        )
    if bookmark is None and url is not None:
        unmoved = Place.of(project, None).registry.history()
        bookmark = Bookmark.of(unmoved, None) if unmoved.events else None

    def is_own(history: History) -> bool:
        if bookmark is None:
            return bool(history.events) or not has_decided(project)
        return bookmark.is_in(history)

    if is_own(place.registry.history()):
        return place
    if url is None and pull(project) and is_own(place.registry.history()):
        print("Got the registry and monitoring history from the DVC remote.", file=sys.stderr)
        return place
    if url is None:
        remedy = (
            "In the copy of the project that has it, run `liftgate registry push` and commit "
            "registry.lock.json; or copy its registry and monitoring folders here."
        )
    else:
        remedy = "Check registry.url, or copy the registry there with `liftgate registry move`."
    raise StorageError(
        f"This project has made decisions that {store} does not hold, and going on without them "
        f"would start a second history. {remedy} To give them up for good, run {_ADOPT}."
    )


def has_decided(project: Project) -> bool:
    """With no bookmark, a committed dvc.lock still shows that a run reached the gate."""
    lock = project.root / "dvc.lock"
    return lock.exists() and b"liftgate stage promote" in lock.read_bytes()
