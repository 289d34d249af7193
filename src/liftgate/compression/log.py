"""The files of a log, or a frame, compressed in pieces that any worker can take."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from liftgate.compression import cache
from liftgate.compression.arrival import Arrivals
from liftgate.compression.cell_table import CellTable, pooled
from liftgate.compression.compressor import Compressor
from liftgate.compression.parsing import Wanted
from liftgate.compression.seen import NO_FILE
from liftgate.core.groups import blocks
from liftgate.core.progress import track
from liftgate.core.workers import THIS_PROCESS, Threads, Workers
from liftgate.schema.inference import SURVEYED_ROWS
from liftgate.schema.rows import Piece, Rows

if TYPE_CHECKING:
    from liftgate.sources.file import DataFile

# Each thread holds a chunk, and beyond this many the merging thread cannot keep up.
MOST_THREADS = 8
# Up to this size, opening a file and parsing its columns costs more than reading its cache.
_SMALL_FILE_ROWS = 100_000


@dataclass(frozen=True, eq=False)
class Frame:
    """A frame that is read as a `DataFile` is."""

    frame: pd.DataFrame
    name = "The data"
    in_folder = is_parquet = False

    @property
    def columns(self) -> list[str]:
        return [str(name) for name in self.frame.columns]

    @property
    def expected_rows(self) -> float:
        return len(self.frame)

    def chunks(self, size: int, wanted: Wanted) -> Iterator[Rows]:
        for block in blocks(len(self.frame), size):
            yield replace(Rows.of(self.frame.iloc[block], wanted), start=block.start)

    def pieces(self, size: int, wanted: Wanted, labels: object) -> Iterator[Piece]:
        return (partial(iter, [rows]) for rows in self.chunks(size, wanted))


@dataclass(frozen=True, eq=False)
class LogFiles:
    files: Sequence["DataFile | Frame"]
    # The SHA-256 of each.
    hashes: Sequence[str] = (NO_FILE,)
    # With a folder here, a file is parsed only if its content or the settings are new.
    cache: Path | None = None
    workers: Workers = THIS_PROCESS

    @cached_property
    def expected_rows(self) -> float:
        return sum(file.expected_rows for file in self.files)

    @cached_property
    def fingerprints(self) -> list[str]:
        pairs = zip(self.files, self.hashes, strict=True)
        return [cache.fingerprint(file.name, file.in_folder, sha256) for file, sha256 in pairs]

    def first_rows(self, wanted: Wanted) -> Iterator[Rows]:
        """All rows, in chunks so small that a survey which stops early has read little."""
        for file in self.files:
            yield from file.chunks(min(SURVEYED_ROWS, wanted.chunk_rows), wanted)

    def tables(
        self,
        compressor: Compressor,
        arrivals: Sequence[Arrivals],
        require_room: Callable[[int], None],
    ) -> Iterator[tuple[int, CellTable]]:
        """What `compressor` makes of all rows, in order, each table with its file's position."""
        key = self.cache and cache.key_of(compressor)
        entries = [
            self.cache and cache.entry(self.cache, fingerprint, key, arrival.cache_key)
            for fingerprint, arrival in zip(self.fingerprints, arrivals, strict=True)
        ]
        stored = list(Threads(MOST_THREADS).map(cache.is_whole, entries))
        new = [
            (f, a) for f, a, whole in zip(self.files, arrivals, stored, strict=True) if not whole
        ]
        results = self._parsed(compressor, new)
        for number, (file, entry) in enumerate(zip(self.files, entries, strict=True)):
            if entry and stored[number]:
                tables = cache.replayed(entry)
            else:
                tables = pooled(chain.from_iterable(iter(results.__next__, None)), require_room)
                # A large Parquet file that does not pool is read as quickly as a copy is.
                is_quick = file.is_parquet and file.expected_rows > _SMALL_FILE_ROWS
                tables = cache.recorded(tables, entry, not is_quick) if entry else tables
            yield from ((number, table) for table in tables)

    def _parsed(
        self, compressor: Compressor, files: Sequence[tuple["DataFile | Frame", Arrivals]]
    ) -> Iterator[Any]:
        """The list of each piece's tables, with None at the end of each file."""
        wanted, labels = compressor.parser.wanted, compressor.parser.label_columns
        pieces = (
            (piece, arrivals)
            for file, arrivals in files
            for piece in chain(file.pieces(wanted.chunk_rows, wanted, labels), [None])
        )
        results = self.workers.map(partial(_compress, compressor), pieces)
        expected = round(sum(file.expected_rows for file, _ in files))
        return track(results, "Rows read", expected, _rows_read)


def _compress(
    compressor: Compressor, work: tuple[Piece | None, Arrivals]
) -> list[CellTable] | None:
    piece, arrivals = work
    return piece and [table for rows in piece() for table in compressor(rows, arrivals)]


def _rows_read(tables: list[CellTable] | None) -> int:
    return sum(table.notes["rows_read"] for table in tables or ())
