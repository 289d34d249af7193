"""From a file or folder to cells, in pieces that any worker can compress."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, count, takewhile
from pathlib import Path
from typing import Any

import pyarrow as pa

from liftgate.compression import cache as caching
from liftgate.compression.arrival import Arrivals
from liftgate.compression.cell_table import CellTable, Part, pooled
from liftgate.compression.collection import Compressed, compress
from liftgate.compression.compressor import Compressor
from liftgate.compression.memory import usable_memory
from liftgate.compression.parsing import RowParser, Wanted
from liftgate.core.errors import DataError, suggest
from liftgate.core.progress import track
from liftgate.core.storage import hash_file
from liftgate.core.workers import THIS_PROCESS, Threads, Workers
from liftgate.schema.roles import NO_EXTRA_COLUMNS, ExtraColumns
from liftgate.schema.rows import Rows
from liftgate.schema.settings import DataSettings
from liftgate.sources.file import DataFile
from liftgate.sources.formats import is_compressed
from liftgate.sources.parquet import ParquetFile
from liftgate.sources.table import open_table

# Each thread holds a chunk, and beyond this many the merging thread cannot keep up.
_MOST_THREADS = 8
_THREAD_BYTES = 1 << 30
_SMALL_FILE_BYTES = 1 << 27
# Up to this size, opening a file and parsing its columns costs more than reading its cache.
_SMALL_FILE_ROWS = 100_000
_USUAL_COMPRESSION = 5


def compress_files(
    path: str | Path,
    data: DataSettings,
    *,
    extra_columns: ExtraColumns = NO_EXTRA_COLUMNS,
    only: Collection[str] | None = None,
    hashes: Mapping[str, str] | None = None,
    cache: Path | None = None,
    workers: Workers = THIS_PROCESS,
    **options: Any,
) -> Compressed:
    """Read a file, or the files of a folder (`only` those of these relative names, if given).

    With a `cache` folder, a file is parsed only if its content or the settings are new. `hashes`
    gives the files' SHA-256 by name, if the caller has them. `options` are those of `compress`.
    """
    files = open_table(Path(path).absolute(), data, Wanted.by(data, extra_columns).keys).files
    if only is not None:
        names = [file.name for file in files]
        for name in sorted(set(only) - set(names)):
            raise DataError(f"There is no data file {name!r} in {path}. {suggest(name, names)}")
        files = tuple(file for file in files if file.name in only)
    if cache is not None:
        cache.mkdir(parents=True, exist_ok=True)
    threads = Threads(min(_MOST_THREADS, usable_memory() // _THREAD_BYTES + 1))
    known = hashes or {}
    found = threads.map(lambda file: known.get(file.name) or hash_file(file.path), files)
    log = _Log(
        files,
        list(track(found, "Files checked for changes", len(files))),
        None if cache is None else caching.Cache(cache),
        threads,
        threads if workers is THIS_PROCESS else workers,
    )
    compressed = compress(log, data, extra_columns=extra_columns, **options)
    if log.cache is not None and only is None:
        log.cache.prune(log.fingerprints)
    # Arrow keeps freed memory for itself, where training could not use it.
    pa.default_memory_pool().release_unused()
    return compressed


@dataclass(frozen=True, eq=False)
class _Piece:
    """A file or some row groups of one, which a worker reads for itself, or else given `rows`."""

    file: DataFile
    arrivals: Arrivals
    groups: range | None = None
    start: int = 0
    rows: Rows | None = None

    def chunks(self, parser: RowParser) -> Iterator[Rows]:
        file, wanted = self.file, parser.wanted
        if self.rows is not None:
            return iter([self.rows])
        if not isinstance(file.reader, ParquetFile):
            return file.chunks(wanted.chunk_rows, wanted)
        tables = file.reader.tables(wanted, self.groups, parser.label_columns)
        return file.chunks_of(tables, wanted.chunk_rows, wanted, self.start)

    def chunk_by_chunk(self, parser: RowParser) -> Iterator["_Piece"]:
        unopened = replace(self.file)
        return (_Piece(unopened, self.arrivals, rows=rows) for rows in self.chunks(parser))


def _pieces(file: DataFile, arrivals: Arrivals, parser: RowParser) -> Iterator[_Piece | None]:
    """Where a file is cut depends on the file alone, never on the workers. None marks its end."""
    size = parser.wanted.chunk_rows
    if file.is_parquet and isinstance(file.reader, ParquetFile):
        for groups, start, rows in _runs(file.reader.group_rows, size):
            piece = _Piece(file, arrivals, groups, start)
            yield from (piece,) if rows <= 4 * size else piece.chunk_by_chunk(parser)
    else:
        swelling = _USUAL_COMPRESSION if is_compressed(file.path) else 1
        # Only a reader that starts at the top can tell a line break in quotes from a row's end.
        small = file.path.stat().st_size * swelling <= _SMALL_FILE_BYTES
        piece = _Piece(replace(file), arrivals)
        yield from (piece,) if small else piece.chunk_by_chunk(parser)
    yield None


def _runs(group_rows: list[int], size: int) -> Iterator[tuple[range, int, int]]:
    """Runs of row groups with up to `size` rows: the groups, their first row, and their rows."""
    first = start = rows = 0
    for group, more in enumerate(group_rows):
        if rows and rows + more > size:
            yield range(first, group), start, rows
            first, start, rows = group, start + rows, 0
        rows += more
    if rows:
        yield range(first, len(group_rows)), start, rows


def _compress(compressor: Compressor, piece: _Piece | None) -> list[Part] | None:
    if piece is None:
        return None
    chunks = piece.chunks(compressor.parser)
    return [part for rows in chunks for part in compressor(rows, piece.arrivals)]


def _with_progress(
    results: Iterator[list[Part] | None], expected_rows: float
) -> Iterator[list[Part] | None]:
    millions = track(count(), "Million rows read", round(expected_rows / 1e6))
    rows, shown = 0, next(millions)
    for parts in results:
        rows += sum(part.notes.rows_read for part in parts or () if isinstance(part, CellTable))
        while shown < rows // 1_000_000:
            shown = next(millions)
        yield parts


@dataclass(frozen=True, eq=False)
class _Log:
    files: tuple[DataFile, ...]
    hashes: Sequence[str]
    cache: caching.Cache | None
    threads: Threads
    workers: Workers

    @cached_property
    def names(self) -> list[str]:
        return [file.name for file in self.files]

    @cached_property
    def fingerprints(self) -> list[str]:
        return list(map(caching.fingerprint, self.files, self.hashes))

    @cached_property
    def _expected_rows(self) -> list[float]:
        return [file.expected_rows() for file in self.files]

    def columns(self, file: int) -> Sequence[str]:
        return list(self.files[file].schema.names)

    def expected_rows(self, file: int) -> float:
        return self._expected_rows[file]

    def chunks(self, file: int, wanted: Wanted, size: int) -> Iterator[Rows]:
        return self.files[file].chunks(size, wanted)

    def parts(
        self,
        compressor: Compressor,
        arrivals: Sequence[Arrivals],
        require_room: Callable[[int], None],
    ) -> Iterator[tuple[int, Part]]:
        entries = [
            self.cache.entry(found, compressor, arrival) if self.cache else None
            for found, arrival in zip(self.fingerprints, arrivals, strict=True)
        ]
        stored = list(self.threads.map(lambda entry: entry and caching.is_whole(entry), entries))
        new = [file for file, whole in enumerate(stored) if not whole]
        pieces = chain.from_iterable(
            _pieces(self.files[file], arrivals[file], compressor.parser) for file in new
        )
        results = self.workers.map(partial(_compress, compressor), pieces)
        results = _with_progress(results, sum(map(self.expected_rows, new)))
        for file, entry in enumerate(entries):
            if entry and stored[file]:
                parts = caching.replayed(entry)
            else:
                of_file = takewhile(lambda parts: parts is not None, results)
                parts = pooled(chain.from_iterable(parts or () for parts in of_file), require_room)
                if entry is not None:
                    # A large Parquet file that does not pool is read as quickly as a copy is.
                    is_large = self.expected_rows(file) > _SMALL_FILE_ROWS
                    is_quick = self.files[file].is_parquet and is_large
                    parts = caching.recorded(parts, entry, even_if_loose=not is_quick)
            yield from ((file, part) for part in parts)
