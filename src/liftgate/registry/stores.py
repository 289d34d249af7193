"""Where a registry and its records lie: a folder, which machines may share, or an object store."""

import os
import shutil
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol

from liftgate.core.errors import SettingsError, TransientError
from liftgate.core.storage import flush_to_disk, locked, replacing
from liftgate.core.workers import Result
from liftgate.registry.settings import OBJECT_STORES

# S3 answers 409 to a conditional write that meets another one, and asks for a retry.
_SECONDS_BEFORE_TRIES = (0.0, 0.1, 0.2, 0.4, 0.8, 1.6)


class Store(Protocol):
    """Files by relative name, such as `versions/1/version.json`. Each appears whole or not at all.

    `str(store)` is its place, for messages.
    """

    def under(self, name: str) -> "Store":
        """The store of one subfolder."""

    def sizes(self) -> dict[str, int]:
        """Every file, however deep, and its size in bytes. Folders are read in order of name."""

    def read(self, name: str) -> bytes | None: ...

    def write(self, name: str, content: bytes) -> None: ...

    def create(self, name: str, content: bytes) -> bool:
        """Write only if there is no such file. Of two writers at once, one gets True."""

    def revision(self, name: str) -> tuple[bytes | None, object]:
        """The content of a file that `revise` keeps, and the token that `revise` asks for."""

    def revise(self, name: str, content: bytes, token: object) -> bool:
        """Write only if nobody has since `revision` gave this token."""

    def upload(self, name: str, path: Path) -> None: ...

    def download(self, name: str, path: Path) -> None:
        """Raises FileNotFoundError if there is no such file."""

    def remove(self, name: str) -> None: ...


@dataclass(frozen=True)
class FolderStore:
    """Conditional writes hold an `flock`, which ends with its process and which NFS passes on."""

    folder: Path

    def __str__(self) -> str:
        return str(self.folder)

    def under(self, name: str) -> "FolderStore":
        return FolderStore(self.folder / name)

    def sizes(self) -> dict[str, int]:
        # Paths as text: with pathlib, listing 500 records would double a dashboard page's time.
        sizes = {}
        for folder, below, files in os.walk(self.folder):
            below.sort()
            start = "".join(f"{part}/" for part in Path(folder).relative_to(self.folder).parts)
            for name in files:
                if not _is_hidden(start + name):
                    with suppress(FileNotFoundError):
                        sizes[start + name] = os.stat(f"{folder}/{name}").st_size  # noqa: PTH116
        return dict(sorted(sizes.items()))

    def read(self, name: str) -> bytes | None:
        with suppress(FileNotFoundError):
            return (self.folder / name).read_bytes()
        return None

    def write(self, name: str, content: bytes) -> None:
        with self._replacing(name) as draft:
            draft.write_bytes(content)

    def create(self, name: str, content: bytes) -> bool:
        return self.revise(name, content, None)

    def revision(self, name: str) -> tuple[bytes | None, object]:
        content = self.read(name)
        return content, content

    def revise(self, name: str, content: bytes, token: object) -> bool:
        lock = (self.folder / name).with_name(".lock")
        _make_folder(lock.parent)
        with locked(lock):
            _share(lock)
            if self.read(name) != token:
                return False
            self.write(name, content)
            return True

    def upload(self, name: str, path: Path) -> None:
        with self._replacing(name) as draft:
            shutil.copyfile(path, draft)

    def download(self, name: str, path: Path) -> None:
        with replacing(path) as draft:
            shutil.copyfile(self.folder / name, draft)

    def remove(self, name: str) -> None:
        (self.folder / name).unlink(missing_ok=True)

    @contextmanager
    def _replacing(self, name: str) -> Iterator[Path]:
        _make_folder((self.folder / name).parent)
        with replacing(self.folder / name) as draft:
            yield draft
            _share(draft)
        for folder in Path(name).parents:
            flush_to_disk(self.folder / folder)


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        _share(folder)


def _share(path: Path) -> None:
    """In a folder that a group may write to, give the group and permissions of that folder.

    Otherwise one user's umask would lock out the others. A sticky folder, such as /tmp, is open to
    all without being shared.
    """
    parent = path.parent.stat()
    if os.name == "posix" and parent.st_mode & (stat.S_IWGRP | stat.S_ISVTX) == stat.S_IWGRP:
        with suppress(OSError):
            os.chown(path, -1, parent.st_gid)
        with suppress(OSError):
            path.chmod(parent.st_mode & (0o2777 if path.is_dir() else 0o666))


@dataclass(frozen=True)
class ObjectStore:
    """The one conditional write that all object stores share is "only if absent".

    So the revisions of `name` are the objects `name.revisions/1`, `2`, …, and the last one counts.
    """

    # An fsspec file system.
    system: Any
    root: str
    # Whether machines decide in it, as against keeping a copy there.
    must_refuse: bool = False
    # Spares all reads but the first the listing of every revision.
    _last_read: dict[str, int] = field(default_factory=dict, compare=False)

    def __str__(self) -> str:
        return str(self.system.unstrip_protocol(self.root))

    def under(self, name: str) -> "ObjectStore":
        return replace(self, root=self._path(name))

    def sizes(self) -> dict[str, int]:
        with self._reaching():
            found = self.system.find(self.root, detail=True)
        start = len(self._path(""))
        sizes = {path[start:]: int(entry["size"]) for path, entry in sorted(found.items())}
        return {n: size for n, size in sizes.items() if n[-1:] not in "/" and not _is_hidden(n)}

    def read(self, name: str) -> bytes | None:
        with self._reaching(), suppress(FileNotFoundError):
            return bytes(self.system.cat_file(self._path(name)))
        return None

    def write(self, name: str, content: bytes) -> None:
        with self._writing(name):
            self.system.pipe_file(self._path(name), content)

    def create(self, name: str, content: bytes) -> bool:
        with self._writing(name):
            for seconds in _SECONDS_BEFORE_TRIES:
                time.sleep(seconds)
                try:
                    self.system.pipe_file(self._path(name), content, mode="create")
                    return True
                except (FileNotFoundError, PermissionError):
                    raise
                except OSError as error:
                    # s3fs knows the refusal of only some servers for what it is.
                    if isinstance(error, FileExistsError) or self.read(name) is not None:
                        return False
                    failure = error
            raise failure

    def revision(self, name: str) -> tuple[bytes | None, object]:
        revisions = self.under(f"{name}.revisions")
        last = self._last_read.get(revisions.root) or max(map(int, revisions.sizes()), default=0)
        content = revisions.read(str(last)) if last else self.read(name)
        while (newer := revisions.read(str(last + 1))) is not None:
            last, content = last + 1, newer
        self._last_read[revisions.root] = last
        return content, last

    def revise(self, name: str, content: bytes, token: object) -> bool:
        assert isinstance(token, int)
        revisions = self.under(f"{name}.revisions")
        if self.must_refuse and not token:
            self._require_refusals()
        if not revisions.create(str(token + 1), content):
            return False
        if token:
            # Emptied, which `is_latest` sees. Kept, since a slow writer must find its number taken.
            with suppress(TransientError):
                revisions.write(str(token), b"")
        return True

    def is_latest(self, name: str, token: object) -> bool:
        """Whether this revision is still there and the last one, by one request with no body.

        It misses a later revision whose writer died before it could empty this one.
        """
        with self._reaching(), suppress(FileNotFoundError):
            return bool(self.system.info(self._path(f"{name}.revisions/{token}"))["size"])
        return False

    def upload(self, name: str, path: Path) -> None:
        with self._writing(name):
            self.system.put_file(str(path), self._path(name))

    def download(self, name: str, path: Path) -> None:
        with replacing(path) as draft:
            with self._reaching(), suppress(FileNotFoundError):
                self.system.get_file(self._path(name), str(draft))
                return
            raise FileNotFoundError(f"{self}/{name} does not exist.")

    def remove(self, name: str) -> None:
        with self._reaching(), suppress(FileNotFoundError):
            self.system.rm_file(self._path(name))

    def _require_refusals(self) -> None:
        """Some servers that speak S3's protocol ignore the condition."""
        if all(self.create(".probe", b"probe") for _ in range(2)):
            raise SettingsError(
                f"registry.url: {self} ignores conditional writes, so two machines could both "
                "win. Upgrade its server, or name a shared folder."
            )

    def _path(self, name: str) -> str:
        return f"{self.root.rstrip('/')}/{name}"

    def _writing(self, name: str) -> AbstractContextManager[None]:
        # A DVC remote may be SSH, which has real folders. On S3 this would make a mistyped bucket.
        if str(self).partition(":")[0] not in OBJECT_STORES:
            with self._reaching():
                self.system.makedirs(self._path(name).rpartition("/")[0], exist_ok=True)
        return self._reaching()

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        # Or fsspec would answer from an old listing that a file is not there.
        self.system.invalidate_cache()
        try:
            yield
        except TransientError:
            raise
        except Exception as error:
            # Each driver has its own errors, whose text may hold a signed address.
            raise TransientError(
                f"{self} could not be read or written ({type(error).__name__}). "
                "Check that it exists, and your credentials and network.",
                private=str(error),
            ) from None


def open_store(url: str, beside: Path) -> Store:
    """`url` is an fsspec address, or a folder that may be relative to `beside`."""
    if "://" not in url:
        return FolderStore(beside / Path(url).expanduser())
    import fsspec

    try:
        system, root = fsspec.url_to_fs(url, use_listings_cache=False)
        return ObjectStore(system, root, must_refuse=True)
    except ImportError as error:
        raise SettingsError(
            f"{url} needs a driver: {error}. Install liftgate[s3] for S3, gcsfs for Google Cloud "
            "Storage, or adlfs for Azure."
        ) from None


def at_once(action: Callable[..., Result], *arguments: Iterable[Any]) -> list[Result]:
    """As `map`. Requests to an object store are mostly waiting, so several go together."""
    with ThreadPoolExecutor(8) as threads:
        return list(threads.map(action, *arguments))


def copy_new(source: Store, target: Store, but: tuple[str, ...] = ()) -> None:
    """The files that `target` lacks or holds only the start of, unless they start with `but`."""
    if source != target:
        held = target.sizes()
        new = [name for name, size in source.sizes().items() if held.get(name, -1) < size]
        copy_files(source, target, [name for name in new if not name.startswith(but)])


def copy_files(source: Store, target: Store, names: Iterable[str]) -> None:
    def copy(name: str) -> None:
        with TemporaryDirectory(prefix="liftgate-") as scratch:
            source.download(name, path := Path(scratch, "file"))
            target.upload(name, path)

    at_once(copy, names)


def _is_hidden(name: str) -> bool:
    """Locks and drafts."""
    return "/." in f"/{name}"
