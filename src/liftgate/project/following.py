"""Following a project's registry for months, through moves, outages and other people's changes."""

import time

from liftgate.core.errors import StorageError
from liftgate.project.folder import Project
from liftgate.project.registry import MOVED, Place, open_registry
from liftgate.registry import History
from liftgate.registry.bookmark import Bookmark
from liftgate.registry.registry import HISTORY
from liftgate.registry.stores import ObjectStore

# An object store's cheap request can miss a change, so the history is also read this often.
_SECONDS_BETWEEN_READINGS = 30


class RegistryFollower:
    def __init__(self, project: Project) -> None:
        self._project, self.registry = project, open_registry(project)
        self.latest = History()
        # Of the last reading, if it succeeded: the address, the history's revision and the time.
        self._reading: tuple[str | None, object, float] | None = None

    def history(self, url: str | None) -> History:
        """The latest history at `url`, or wherever it has moved from there.

        A folder that is not mounted looks like a registry with no policy in use. So this raises
        unless the history continues the one that it last gave.
        """
        reading, self._reading = self._reading, None
        self._reading = reading if reading and self._is_current(url, *reading) else self._read(url)
        return self.latest

    def _is_current(self, url: str | None, read_at: str | None, token: object, when: float) -> bool:
        store, is_recent = self.registry.store, time.monotonic() < when + _SECONDS_BETWEEN_READINGS
        is_same = url == read_at and is_recent
        return is_same and isinstance(store, ObjectStore) and store.is_latest(HISTORY, token)

    def _read(self, url: str | None) -> tuple[str | None, object, float]:
        registry = Place.of(self._project, url).registry
        if address := registry.store.read(MOVED):
            registry = Place.of(self._project, address.decode()).registry
            if registry.store.read(MOVED):
                raise StorageError("The registry has moved twice. Update registry.url.")
        token, history = registry.store.revision(HISTORY)[1], registry.history()
        if not history.continues(self.latest):
            raise StorageError(
                f"{registry.store} lacks decisions that the service has seen. Mount it or restore "
                "it. If you have adopted another registry on purpose, restart the service."
            )
        bookmark = Bookmark.load(self._project.registry_lock)
        if not self.latest.events or (bookmark and not bookmark.is_in(history)):
            # Fetches what git knows of and this copy lacks, or raises.
            open_registry(self._project)
        self.registry, self.latest = registry, history
        return url, token, time.monotonic()
