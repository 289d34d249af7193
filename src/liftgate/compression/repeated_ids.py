"""Ids that occur more than once."""

from dataclasses import dataclass, field
from typing import IO

import numpy as np

from liftgate.compression.cell_table import CellTable
from liftgate.compression.compressor import forget_people
from liftgate.core.arrays import Hashes, Integers, is_among, repeated_in

_RANGES = 256
_IDS_SORTED_AT_ONCE = 1 << 23


@dataclass(frozen=True)
class RepeatFinder:
    """Finds repeats among any number of ids. They wait in a file, and are sorted range by range."""

    file: IO[bytes]
    # For each sorted run, the byte at which each range of hashes begins, and the run's end.
    runs: list[Integers] = field(default_factory=list)

    def add(self, ordered: Hashes) -> None:
        edges = np.arange(_RANGES, dtype=np.uint64) * np.uint64(2**64 // _RANGES)
        self.runs.append(
            self.file.tell() + 8 * np.append(ordered.searchsorted(edges), len(ordered))
        )
        self.file.write(ordered.data)

    def repeated(self) -> Hashes:
        """The hashes that were added more than once, in order."""
        found, size = [np.zeros(0, dtype=np.uint64)], self.file.tell() // 8
        for low in range(0, _RANGES, step := max(1, _RANGES * _IDS_SORTED_AT_ONCE // max(size, 1))):
            high = min(low + step, _RANGES)
            ids = np.concatenate(
                [found[0], *(self._read(run[low], run[high]) for run in self.runs)]
            )
            ids.sort()
            found.append(repeated_in(ids))
        return np.concatenate(found)

    def _read(self, start: int, stop: int) -> Hashes:
        self.file.seek(start)
        return np.frombuffer(self.file.read(stop - start), dtype=np.uint64)


def set_apart(table: CellTable, repeated: Hashes) -> tuple[CellTable, CellTable]:
    """The rows with a `repeated` id, as they are; and the others, compressed and with no id."""
    again, once = is_among(table["person"], repeated), table.subset(slice(None))
    table.keep(again)
    forget_people(once)
    once.keep(~again)
    once.loose = False
    return table, once.compressed()
