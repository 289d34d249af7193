"""An experiment from a file or folder."""

from collections.abc import Collection, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa

from liftgate.compression.cache import prune
from liftgate.compression.collection import compress
from liftgate.compression.log import MOST_THREADS, LogFiles
from liftgate.compression.memory import usable_memory
from liftgate.compression.parsing import Wanted
from liftgate.core.errors import DataError, suggest
from liftgate.core.progress import track
from liftgate.core.storage import hash_content, hash_file
from liftgate.core.workers import THIS_PROCESS, Threads, Workers
from liftgate.experiment.assembly import assemble
from liftgate.experiment.log import CompressedLog
from liftgate.schema.roles import NO_EXTRA_COLUMNS, ExtraColumns
from liftgate.schema.settings import DataSettings

_THREAD_BYTES = 1 << 30


def read_experiment(
    path: str | Path,
    data: DataSettings,
    *,
    extra_columns: ExtraColumns = NO_EXTRA_COLUMNS,
    only: Collection[str] | None = None,
    hashes: Mapping[str, str] | None = None,
    cache: Path | None = None,
    overflow: Path | None = None,
    workers: Workers = THIS_PROCESS,
    **options: Any,
) -> CompressedLog:
    """The experiment in a file or folder. `options` are those of `compress`.

    Args:
        only: The relative names of the files to read, if not all.
        hashes: The files' SHA-256 by name, if the caller has them.
        cache: A folder that spares parsing a file again.
        overflow: A folder for cells that are too many for one partition. Without one, they all
            stay in memory, or are refused.
    """
    # Imported here so that scoring and frames do not load the readers.
    from liftgate.sources.table import open_table

    files = open_table(Path(path).absolute(), data, Wanted.by(data, extra_columns).keys).files
    names = [file.name for file in files]
    for name in sorted(set(only or ()) - set(names)):
        raise DataError(f"There is no data file {name!r} in {path}. {suggest(name, names)}")
    files = tuple(file for file in files if only is None or file.name in only)
    threads = Threads(min(MOST_THREADS, usable_memory() // _THREAD_BYTES + 1))
    found = threads.map(lambda file: (hashes or {}).get(file.name) or hash_file(file.path), files)
    found = track(found, "Files checked for changes", len(files))
    log = LogFiles(files, list(found), cache, threads if workers is THIS_PROCESS else workers)
    # A second reading with other features must leave the partitions of the first alone.
    folder = overflow and overflow.absolute() / hash_content(data.features)[:8]
    for needed in filter(None, (folder, cache)):
        needed.mkdir(parents=True, exist_ok=True)
    options = {"extra_columns": extra_columns, "partitions": None if overflow else 1} | options
    with TemporaryDirectory(prefix="shuffle-", dir=folder or cache) as scratch:
        tables, reading = compress(log, data, scratch=Path(scratch), **options)
        if cache and only is None:
            prune(cache, log.fingerprints)
        # Arrow keeps freed memory for itself, where training could not use it.
        pa.default_memory_pool().release_unused()
        return CompressedLog(**vars(assemble(tables, reading, folder)))
