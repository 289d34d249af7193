"""Which files a path stands for."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import takewhile
from pathlib import Path

from liftgate.core.errors import DataError

# What tools leave beside data. Anything else is read, or else refused by name.
_NOT_DATA = re.compile(
    r"(\.|~\$).*|.*\.(dvc|crc|md)|readme(\.txt)?|thumbs\.db|desktop\.ini|__macosx"
    r"|_(success|temporary|metadata|common_metadata|(started|committed)_\w+)",
    re.IGNORECASE | re.DOTALL,
)
# Spark and Hive write a part for each task, whether or not it had rows.
_PART = re.compile(r"part-.*|\d{6}_\d+.*")
_EMPTY_GZIP_BYTES = 20
# These keep deleted rows on disk, and only their logs say which files are current.
_TABLE_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}


def is_data_name(name: str) -> bool:
    return not _NOT_DATA.fullmatch(name)


def is_empty_part(name: str, size: int) -> bool:
    return size <= _EMPTY_GZIP_BYTES * name.endswith(".gz") and bool(_PART.fullmatch(name))


def data_files(path: str | Path, may_be_empty: bool = False) -> dict[str, Path]:
    """A file by its name, or the data files under a folder by their relative names, in order."""
    path = Path(path)
    try:
        if path.is_file():
            return {path.name: path}
        if not path.is_dir():
            raise DataError(f"There is no file or folder {path}. Check the path.")
        for above in takewhile(lambda folder: "=" in folder.name, (path, *path.resolve().parents)):
            refuse_table_format(above.parent, partial(_holds, above.parent))
        found = {file.relative_to(path).as_posix(): file for file in _walk(path, ())}
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error}") from None
    if not (found or may_be_empty):
        raise DataError(f"The folder {path} holds no data file. Add one, or check the path.")
    return dict(sorted(found.items()))


def _walk(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    if folder.resolve() in above:
        raise DataError(f"{folder} links to a folder that contains it. Remove the link.")
    refuse_table_format(folder, partial(_holds, folder))
    for entry in folder.iterdir():
        if not is_data_name(entry.name):
            continue
        if entry.is_dir():
            yield from _walk(entry, (*above, folder.resolve()))
        elif entry.is_file():
            if not is_empty_part(entry.name, entry.stat().st_size):
                yield entry
        else:
            raise DataError(f"{entry} is a broken link or no regular file. Mend or remove it.")


def _holds(folder: Path, pattern: str) -> bool:
    return any(folder.glob(pattern))


def refuse_table_format(folder: object, holds: Callable[[str], object]) -> None:
    """`holds` tells whether anything in the folder matches a pattern."""
    for pattern, kind in _TABLE_LOGS.items():
        if holds(pattern):
            raise DataError(
                f"{folder} is a table in {kind} format, whose files also hold deleted rows. "
                "Export its current rows as Parquet, or read them with data.query."
            )
