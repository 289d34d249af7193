"""Files at an fsspec address, such as `s3://crm/logs`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

from liftgate.core.errors import DataError, LiftgateError, SettingsError, TransientError
from liftgate.sources.folder import is_data_name, is_empty_part, refuse_table_format

_PASSWORD = re.compile(r"(://[^/:@]*):(.*)@")
_SECRET_FIELD = re.compile(r"[?&;\s][\w.-]*(?:pass|pwd|secret|token|key|sig)[\w.-]*=([^&;]+)", re.I)
# What the stores call the facts that change when a file is written.
_REVISION_FACTS = {"etag", "generation", "lastmodified", "last_modified", "mtime"}


def is_address(place: object) -> bool:
    return isinstance(place, str) and "://" in place


def secrets_in(address: str) -> list[str]:
    """The passwords, tokens and signatures in an address, as written and decoded."""
    found = [match[2] for match in _PASSWORD.finditer(address)] + _SECRET_FIELD.findall(address)
    return sorted({*found, *map(unquote, found)} - {""}, key=len, reverse=True)


def without_secrets(text: str, address: str) -> str:
    for secret in secrets_in(address):
        text = text.replace(secret, "***")
    return text


def public_address(address: str) -> str:
    return _PASSWORD.sub(r"\1@", address.partition("?")[0] if secrets_in(address) else address)


def file_name(address: str) -> str:
    return PurePosixPath(address.partition("::")[0].partition("://")[2].partition("?")[0]).name


@dataclass(frozen=True)
class RemoteFile:
    address: str
    system: Any
    path: str
    # Changes when the file does. None where the store cannot tell.
    revision: str | None

    def download(self, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        with _reaching(self.address):
            self.system.get_file(self.path, str(target))


def remote_files(address: str) -> tuple[dict[str, RemoteFile], bool]:
    """As `data_files`, and whether the address is a folder."""
    with _reaching(address):
        system, root = _open(address)
        entry = system.info(root)
        is_folder = entry["type"] == "directory"
        if is_folder:
            start = len(root.rstrip("/"))
            found = {
                path[start:].lstrip("/"): (path, facts)
                for path, facts in system.find(root, detail=True).items()
            }
        else:
            found = {file_name(address): (root, entry)}
    # Stores list files alone, so a folder shows only in the names below it.
    refuse_table_format(
        public_address(address),
        lambda pattern: any(fnmatchcase(f"/{name}/", f"*/{pattern}/*") for name in found),
    )
    files = {
        name: RemoteFile(address, system, path, _revision(facts))
        for name, (path, facts) in sorted(found.items())
        if not is_folder or _is_data(name.split("/"), facts["size"])
    }
    if not files:
        raise DataError(f"{public_address(address)} holds no data file. Check the address.")
    return files, is_folder


def upload(path: Path, address: str) -> None:
    """An object appears whole or not at all. Elsewhere a draft takes the file's place."""
    with _reaching(address):
        system, target = _open(address)
        if system.async_impl:
            system.put_file(str(path), target)
        else:
            folder, _, name = target.rpartition("/")
            system.makedirs(folder, exist_ok=True)
            system.put_file(str(path), f"{folder}/.draft-{name}")
            system.mv(f"{folder}/.draft-{name}", target)


def contains(folder: str, address: str) -> bool:
    """Whether an address is, or lies under, another."""
    return f"{address}/".startswith(f"{folder.rstrip('/')}/")


def _open(address: str) -> tuple[Any, str]:
    import fsspec

    try:
        system, path = fsspec.url_to_fs(address)
    except (ImportError, ValueError) as error:
        raise SettingsError(
            f"{public_address(address)} needs an fsspec driver. For S3, install liftgate[s3].",
            private=without_secrets(str(error), address),
        ) from None
    system.invalidate_cache()
    return system, path


def _is_data(parts: list[str], size: int) -> bool:
    # A name that ends in a slash is a store's marker for a folder.
    return all(parts) and all(map(is_data_name, parts)) and not is_empty_part(parts[-1], size)


def _revision(facts: dict[str, Any]) -> str | None:
    known = sorted(str(fact) for key, fact in facts.items() if key.lower() in _REVISION_FACTS)
    return repr([facts["size"], *known]) if known else None


@contextmanager
def _reaching(address: str) -> Iterator[None]:
    try:
        yield
    except LiftgateError:
        raise
    except FileNotFoundError:
        raise DataError(f"{public_address(address)} was not found. Check the address.") from None
    except Exception as error:
        # Each driver has errors of its own.
        raise TransientError(
            f"{public_address(address)} could not be read or written ({type(error).__name__}). "
            "Check your credentials, the network and the room on this disk.",
            private=without_secrets(str(error), address),
        ) from None
