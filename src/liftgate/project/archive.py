"""The inputs of registered versions, kept where `dvc gc` does not reach.

DVC stores a file under its MD5, and a folder as a list of its files under a hash that ends in
`.dir`. `dvc gc` takes whatever dvc.lock has stopped naming. So each object of an input also stands
in `liftgate/inputs`: in the cache as a hard link, which takes no room, and on the remote as a copy.
"""

import hashlib
import json
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from liftgate.core.errors import StorageError
from liftgate.core.storage import replacing
from liftgate.project import dvc
from liftgate.project.copies import link
from liftgate.project.folder import Project
from liftgate.registry import Version
from liftgate.registry.stores import Store, at_once

_KEPT = "liftgate/inputs"


def folder_hash(entry: dict[str, Any] | None) -> str | None:
    """Of an output in dvc.lock. After a push to a versioned bucket, it lists only its files."""
    if entry is None or "files" not in entry:
        return None if entry is None else entry.get("md5")
    return f"{hashlib.md5(_listing(entry), usedforsecurity=False).hexdigest()}.dir"


def _listing(entry: dict[str, Any]) -> bytes:
    files = sorted(entry["files"], key=lambda file: file["relpath"])
    return json.dumps([{"md5": f["md5"], "relpath": f["relpath"]} for f in files]).encode()


class Archive:
    def __init__(self, project: Project) -> None:
        self._project, self._cache = project, dvc.cache(project)
        self._kept = self._cache / _KEPT

    def keep(self, versions: Iterable[Version]) -> None:
        """Those inputs that this machine has."""
        last = dvc.last_outputs(self._project).get("data/snapshot")
        if last and "files" in last:
            listing = self._cache / _dvc_name(str(folder_hash(last)))
            if not listing.exists():
                with replacing(listing) as draft:
                    draft.write_bytes(_listing(last))
        for md5 in {_input_of(version) for version in versions} - {""}:
            if not (self._kept / md5).exists():
                with suppress(FileNotFoundError):
                    self._gather(md5, remote=None)

    def send(self, versions: Iterable[Version], remote: Store) -> list[int]:
        """Copy the inputs to the remote. Returns the versions whose input is nowhere to be had."""
        target, lost = remote.under(_KEPT), []
        held = set(target.sizes())
        for version in versions:
            md5 = _input_of(version)
            if md5 in held:
                continue
            try:
                needed = set(self._gather(md5, remote, but=held).values()) - held
            except FileNotFoundError:
                lost.append(version.number)
                continue
            at_once(lambda name: target.upload(name, self._kept / name), needed)
            # The list goes last, so where it stands the input is whole.
            target.upload(md5, self._kept / md5)
            held |= {md5, *needed}
        return lost

    @contextmanager
    def input_of(self, version: Version) -> Iterator[Path]:
        """A passing folder with the snapshot that the version was trained on."""
        try:
            files = self._gather(_input_of(version), dvc.default_remote(self._project))
        except FileNotFoundError:
            raise StorageError(
                f"The input of version {version.number} is in neither DVC's cache nor its remote. "
                "Run `liftgate registry push` in the copy of the project that trained it."
            ) from None
        self._project.local.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="rebuild-", dir=self._project.local) as folder:
            for name, md5 in files.items():
                link(self._kept / md5, Path(folder, name))
            yield Path(folder)

    def _gather(self, md5: str, remote: Store | None, but: Iterable[str] = ()) -> dict[str, str]:
        """Bring a folder's objects into this machine's archive, and return their hashes by name."""
        if not md5:
            raise FileNotFoundError
        with replacing(self._kept / md5) as draft:
            self._fetch(md5, draft, remote)
            files = {file["relpath"]: file["md5"] for file in json.loads(draft.read_bytes())}
            for name in set(files.values()).difference(but):
                if not (self._kept / name).exists():
                    with replacing(self._kept / name) as file:
                        self._fetch(name, file, remote)
        return files

    def _fetch(self, md5: str, target: Path, remote: Store | None) -> None:
        names = (f"{_KEPT}/{md5}", _dvc_name(md5))
        for name in names:
            if (self._cache / name).is_file():
                return link(self._cache / name, target)
        if remote is None:
            raise FileNotFoundError
        for name in names:
            with suppress(FileNotFoundError):
                remote.download(name, target)
                with target.open("rb") as file:
                    if md5.startswith(hashlib.file_digest(file, "md5").hexdigest()):
                        return None
        raise FileNotFoundError


def _input_of(version: Version) -> str:
    """Empty if its stages were called without DVC."""
    return version.lineage["dvc"]["input"] or ""


def _dvc_name(md5: str) -> str:
    return f"files/md5/{md5[:2]}/{md5[2:]}"
