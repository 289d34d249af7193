"""Ids that occur more than once."""

from typing import IO

import numpy as np

from liftgate.compression.cell_table import CellTable, Notes
from liftgate.core.arrays import Hashes, Integers, is_among, repeated_in

_RANGES = 256
_IDS_SORTED_AT_ONCE = 1 << 23


class RepeatFinder:
    """Finds repeats among any number of ids. They wait in a file, and are sorted range by range."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        # For each sorted run, the position in the file at which each range of hashes begins.
        self._runs: list[Integers] = []
        self._size = 0

    def add(self, ordered: Hashes) -> None:
        edges = np.arange(_RANGES, dtype=np.uint64) * np.uint64(2**64 // _RANGES)
        self._runs.append(self._size + np.append(ordered.searchsorted(edges), len(ordered)))
        self._size += len(ordered)
        self._file.write(ordered.data)

    def repeated(self) -> Hashes:
        """The hashes that were added more than once, in order."""
        found = [np.zeros(0, dtype=np.uint64)]
        if not self._size:
            return found[0]
        step = max(1, _RANGES * _IDS_SORTED_AT_ONCE // self._size)
        for low in range(0, _RANGES, step):
            high = min(low + step, _RANGES)
            ids = np.concatenate([self._read(run[low], run[high]) for run in self._runs])
            ids.sort()
            found.append(repeated_in(ids))
        return np.concatenate(found)

    def _read(self, start: int, stop: int) -> Hashes:
        self._file.seek(8 * start)
        return np.frombuffer(self._file.read(8 * (stop - start)), dtype=np.uint64)


def set_apart(table: CellTable, repeated: Hashes) -> tuple[CellTable, CellTable]:
    """The rows with a `repeated` id, as they are; and the others, compressed and with no id."""
    again = is_among(table.keys["person"], repeated)
    others = {name: column for name, column in table.keys.items() if name not in ("person", "time")}
    once = CellTable(others, dict(table.labels), table.moments, Notes())
    once.keep(~again)
    table.keep(again)
    return table, once.compressed()
