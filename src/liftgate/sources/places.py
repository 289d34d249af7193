"""Where rows come from and go to: a path, an address, or the database. Work is done on files."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from liftgate.core.errors import DataError, SettingsError
from liftgate.sources import addresses
from liftgate.sources.addresses import is_address

if TYPE_CHECKING:
    from liftgate.schema.settings import DataSettings

EXTRACT_NAME = "query.parquet"


@dataclass(frozen=True)
class Query:
    sql: str
    # What messages call it. Its text may mention values.
    name: str = "the query"


@dataclass(frozen=True)
class DatabaseTable:
    name: str


Source = str | Path | Query
Target = str | Path | DatabaseTable


def source_of(path: str | None, query: str | None) -> Source:
    """The source that a command was given."""
    if bool(path) == bool(query):
        raise SettingsError("Name a file, a folder or an address, or else give --query.")
    return _plain(path) if path else Query(str(query))


def target_of(output: str | None, table: str | None) -> Target:
    if bool(output) == bool(table):
        raise SettingsError("Give either --output or --table.")
    return _plain(output) if output else DatabaseTable(str(table))


def _plain(place: str) -> str:
    """A local file's address as its path, so that whatever guards a path guards it too."""
    scheme, _, path = place.partition("://")
    return str(Path(path).expanduser()) if path and scheme in ("file", "local") else place


def log_source(data: "DataSettings", folder: Path) -> Source:
    """A path is relative to `folder`."""
    return located(data.path, data.query, folder, "data")


def events_source(data: "DataSettings", folder: Path) -> Source | None:
    events = data.events
    return located(events.path, events.query, folder, "data.events") if events else None


def located(path: str | None, query: str | None, folder: Path, section: str) -> Source:
    """The source that a section of params.yaml names."""
    if query:
        return Query(query, f"{section}.query")
    if not path:
        raise SettingsError(f"{section}.path: name a file, a folder or an address.")
    if not is_address(path := _plain(path)):
        return folder / Path(path).expanduser()
    if addresses.secrets_in(path):
        raise SettingsError(
            f"{section}.path holds a password or token, which would reach git and the report. "
            "Give it to the driver through the environment."
        )
    return path


def shown(place: Source | Target) -> str:
    """A name for messages and pages. It holds no secret, and no value that a query mentions."""
    if isinstance(place, Query):
        return place.name
    if isinstance(place, DatabaseTable):
        return f"the table {place.name}"
    return addresses.public_address(str(place)) if is_address(place) else str(place)


@contextmanager
def fetched(source: Source, keep_order: bool = False) -> Iterator[Path]:
    """The source as a local file or folder. A query's order is forgotten unless `keep_order`."""
    if not isinstance(source, Query) and not is_address(source):
        yield Path(source)
        return
    with TemporaryDirectory(prefix="liftgate-") as scratch:
        if isinstance(source, Query):
            from liftgate.sources.extract import extract

            path = Path(scratch, EXTRACT_NAME)
            extract(source.sql, path, keep_order, source.name)
        else:
            files, is_folder = addresses.remote_files(str(source))
            path = Path(scratch, addresses.file_name(str(source)))
            for name, file in files.items():
                file.download(path / name if is_folder else path)
        try:
            yield path
        except DataError as error:
            message = str(error).replace(str(path), shown(source))
            message = message.replace(EXTRACT_NAME, shown(source))
            raise DataError(message, private=error.private) from None


@contextmanager
def delivered(target: Target) -> Iterator[Path]:
    """A local file to write, which goes to the target if the block succeeds."""
    if not isinstance(target, DatabaseTable) and not is_address(target):
        yield Path(target)
        return
    with TemporaryDirectory(prefix="liftgate-") as scratch:
        if isinstance(target, DatabaseTable):
            from liftgate.sources.loading import load_table, require_writable

            require_writable(target.name)
            yield (path := Path(scratch, "table.parquet"))
            load_table(path, target.name)
        else:
            yield (path := Path(scratch, addresses.file_name(str(target))))
            addresses.upload(path, str(target))
