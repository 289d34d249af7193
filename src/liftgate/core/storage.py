"""Writing files so that a crash leaves the old content or the new, never a part."""

import hashlib
import json
import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import lock_descriptor

from liftgate.core.errors import SettingsError, StorageError

Json = dict[str, Any]


def flush_to_disk(path: Path) -> None:
    """Make a file's content, or a folder's entries, survive a power cut."""
    # Windows flushes only what is open for writing, which a folder cannot be.
    is_windows = os.name == "nt"
    if is_windows and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDWR if is_windows else os.O_RDONLY)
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
def locked(path: Path, waiting_for: str | None = None) -> Iterator[int]:
    """Hold a lock that ends when the last process with its descriptor does, even by `kill -9`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # NFS locks only a file that is open for writing. Elsewhere, another user's file will do.
    is_anothers = path.exists() and not os.access(path, os.W_OK)
    with path.open("r" if is_anothers else "a") as file:
        if not lock_descriptor(file.fileno(), blocking=False):
            if waiting_for:
                print(f"Waiting for {waiting_for} to finish.", file=sys.stderr)
            lock_descriptor(file.fileno())
        yield file.fileno()


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(path: Path, content: object) -> None:
    write_text(path, _as_json(content))


def _as_json(content: object) -> str:
    return json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n"


def read_json(path: Path, newest_format: int | None = None) -> Any:
    """Read a file that liftgate wrote, refusing a `format` number above `newest_format`."""
    return _parse_json(_read_bytes(path), path, newest_format)


def _read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        raise StorageError(f"{path} does not exist.") from None


def _parse_json(stored: bytes, place: Path | str, newest_format: int | None) -> Any:
    try:
        content = json.loads(stored)
        is_newer = newest_format is not None and int(content["format"]) > newest_format
    except (ValueError, KeyError, TypeError) as error:
        raise StorageError(
            f"{place} is damaged. Restore it from a backup.", private=str(error)
        ) from None
    if is_newer:
        raise StorageError(
            f"{place} has format {content['format']}, and this liftgate reads up to "
            f"{newest_format}. Upgrade liftgate."
        )
    return content


def with_tuples(stored: Json) -> Json:
    """JSON's lists as the tuples that frozen dataclasses hold."""
    return {key: tuple(item) if isinstance(item, list) else item for key, item in stored.items()}


def read_params(path: Path) -> dict[str, Any]:
    """params.yaml as plain data, by section. It is YAML 1.2, as in DVC: `No` and `off` are text."""
    from ruamel.yaml import YAML
    from ruamel.yaml.constructor import SafeConstructor
    from ruamel.yaml.error import YAMLError

    class DatesAsText(SafeConstructor):
        """A column, arm or missing code spelled 2024-01-31 is a name."""

    DatesAsText.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = DatesAsText
    try:
        content = yaml.load(path.read_bytes())
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        raise SettingsError(f"{path.name} is not valid YAML: {error}") from None
    if not isinstance(content, dict):
        raise SettingsError(f"{path.name} must hold sections, starting with `data:`.")
    return content


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_content(content: object) -> str:
    """A hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def seal(format_number: int, content: dict[str, Any]) -> bytes:
    """JSON that carries its format number and a checksum of the rest."""
    sealed = {"format": format_number, "checksum": hash_content(content), **content}
    return _as_json(sealed).encode()


def unseal(sealed: bytes, place: Path | str, newest_format: int) -> dict[str, Any]:
    content: dict[str, Any] = _parse_json(sealed, place, newest_format)
    del content["format"]
    if content.pop("checksum", None) != hash_content(content):
        raise damaged(place)
    return content


def write_sealed(path: Path, format_number: int, content: dict[str, Any]) -> None:
    with replacing(path) as draft:
        draft.write_bytes(seal(format_number, content))


def read_sealed(path: Path, newest_format: int) -> dict[str, Any]:
    return unseal(_read_bytes(path), path, newest_format)


def damaged(place: Path | str) -> StorageError:
    return StorageError(f"{place} is damaged: it fails its checksum. Restore it from a backup.")
