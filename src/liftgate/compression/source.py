"""What compression asks of a source of rows, and the source that a frame is."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import pandas as pd

from liftgate.compression.arrival import Arrivals
from liftgate.compression.cell_table import Part
from liftgate.compression.compressor import Compressor
from liftgate.compression.parsing import Wanted
from liftgate.compression.seen import NO_FILE
from liftgate.core.groups import blocks
from liftgate.schema.inference import SURVEYED_ROWS
from liftgate.schema.rows import Rows


class RowSource(Protocol):
    """Files, which the methods take by their position."""

    @property
    def names(self) -> Sequence[str]: ...

    @property
    def hashes(self) -> Sequence[str]:
        """The SHA-256 of each file, or `NO_FILE`."""
        ...

    def columns(self, file: int) -> Sequence[str]: ...

    def expected_rows(self, file: int) -> float:
        """About how many rows it has, or 0 if that is unknown."""
        ...

    def chunks(self, file: int, wanted: Wanted, size: int) -> Iterator[Rows]: ...

    def parts(
        self,
        compressor: Compressor,
        arrivals: Sequence[Arrivals],
        require_room: Callable[[int], None],
    ) -> Iterator[tuple[int, Part]]:
        """What `compressor` makes of all rows, in order, each part with its file."""
        ...


def first_rows(source: RowSource, wanted: Wanted) -> Iterator[Rows]:
    """All rows, in chunks so small that a survey which stops early has read little."""
    for file in range(len(source.names)):
        yield from source.chunks(file, wanted, min(SURVEYED_ROWS, wanted.chunk_rows))


@dataclass(frozen=True, eq=False)
class FrameSource:
    frame: pd.DataFrame
    names: Sequence[str] = ("The data",)
    hashes: Sequence[str] = (NO_FILE,)

    def columns(self, file: int) -> Sequence[str]:
        return [str(name) for name in self.frame.columns]

    def expected_rows(self, file: int) -> float:
        return len(self.frame)

    def chunks(self, file: int, wanted: Wanted, size: int) -> Iterator[Rows]:
        for block in blocks(len(self.frame), size):
            yield replace(Rows.of(self.frame.iloc[block], wanted), start=block.start)

    def parts(
        self,
        compressor: Compressor,
        arrivals: Sequence[Arrivals],
        require_room: Callable[[int], None],
    ) -> Iterator[tuple[int, Part]]:
        wanted = compressor.parser.wanted
        for rows in self.chunks(0, wanted, wanted.chunk_rows):
            yield from ((0, part) for part in compressor(rows, arrivals[0]))
