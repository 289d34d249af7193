"""Writing files so that a crash leaves the old content or the new, never a part."""

import fcntl
import hashlib
import json
import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from liftgate.errors import StorageError


def flush_to_disk(path: Path) -> None:
    """Make a file's content, or a folder's entries, survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden path beside `path`; it takes that file's place if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".draft-{secrets.token_hex(4)}-{path.name}")
    try:
        yield draft
        flush_to_disk(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def locked(path: Path, waiting_for: str) -> Iterator[int]:
    """Hold a lock that ends when the last process with its descriptor does, even by `kill -9`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            print(f"Waiting for {waiting_for} to finish.", file=sys.stderr)
            fcntl.flock(file, fcntl.LOCK_EX)
        yield file.fileno()


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(path: Path, content: object) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: Path, newest_format: int | None = None) -> Any:
    """Read a file that liftgate wrote, refusing a `format` number above `newest_format`."""
    try:
        content = json.loads(path.read_bytes())
        found = None if newest_format is None else int(content["format"])
    except FileNotFoundError:
        raise StorageError(f"{path} does not exist.") from None
    except (ValueError, KeyError, TypeError) as error:
        raise StorageError(f"{path} is damaged ({error}). Restore it from a backup.") from None
    if found is not None and newest_format is not None and found > newest_format:
        raise StorageError(
            f"{path} has format {found}, and this liftgate reads up to {newest_format}. "
            "Upgrade liftgate."
        )
    return content


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_content(content: object) -> str:
    """A hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def write_sealed(path: Path, format_number: int, content: dict[str, Any]) -> None:
    """Write JSON that carries its format number and a checksum of the rest."""
    write_json(path, {"format": format_number, "checksum": hash_content(content), **content})


def read_sealed(path: Path, newest_format: int) -> dict[str, Any]:
    content: dict[str, Any] = read_json(path, newest_format)
    del content["format"]
    if content.pop("checksum", None) != hash_content(content):
        raise damaged(path)
    return content


def damaged(path: Path) -> StorageError:
    return StorageError(f"{path} is damaged: it fails its checksum. Restore it from a backup.")
