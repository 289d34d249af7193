"""A policy on disk: policy.json and the model's files, each with a checksum. Never a pickle."""

import hashlib
from pathlib import Path
from typing import Any

from liftgate.errors import StorageError
from liftgate.storage import hash_content, read_json, replacing, write_json

FORMAT = 1
_MANIFEST = "policy.json"


def write(folder: Path, description: dict[str, Any], files: dict[str, bytes]) -> None:
    # Files are named by content and the manifest goes last, so saving over an older policy
    # leaves one of the two whole at every moment.
    checksums = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    for name, content in files.items():
        with replacing(_blob(folder, checksums[name])) as draft:
            draft.write_bytes(content)
    content = {**description, "files": checksums}
    write_json(folder / _MANIFEST, {"format": FORMAT, "checksum": hash_content(content), **content})
    for stale in set(folder.glob("model-*.part")) - {_blob(folder, c) for c in checksums.values()}:
        stale.unlink()


def read(folder: Path) -> tuple[dict[str, Any], dict[str, bytes]]:
    """What `write` stored, after checking every byte of it."""
    description = read_json(folder / _MANIFEST, FORMAT)
    del description["format"]
    if description.pop("checksum", None) != hash_content(description):
        raise _damaged(folder / _MANIFEST)
    files = {}
    for name, expected in description.pop("files").items():
        path = _blob(folder, expected)
        if not path.is_file() or hashlib.sha256(path.read_bytes()).hexdigest() != expected:
            raise _damaged(path)
        files[name] = path.read_bytes()
    return description, files


def checksum(folder: Path) -> str:
    """Identifies the policy in `folder`, model included."""
    return str(read_json(folder / _MANIFEST, FORMAT)["checksum"])


def _blob(folder: Path, checksum: str) -> Path:
    return folder / f"model-{checksum[:16]}.part"


def _damaged(path: Path) -> StorageError:
    return StorageError(
        f"{path} does not match its checksum, so the policy is damaged. Restore it from a backup."
    )
