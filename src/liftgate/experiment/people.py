"""Ids that occur more than once."""

from typing import IO

import numpy as np

from liftgate.arrays import Flags, Hashes, Integers
from liftgate.experiment.grouping import distinct, hash_rows
from liftgate.experiment.tally import Notes, Tally

_RANGES = 256
_IDS_SORTED_AT_ONCE = 1 << 23


class Ledger:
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
            found.append(np.unique(ids[1:][ids[1:] == ids[:-1]]))
        return np.concatenate(found)

    def _read(self, start: int, stop: int) -> Hashes:
        self._file.seek(8 * start)
        return np.frombuffer(self._file.read(8 * (stop - start)), dtype=np.uint64)


def set_apart(tally: Tally, repeated: Hashes) -> tuple[Tally, Tally]:
    """The rows with a `repeated` id, as they are; and the others, compressed and with no id."""
    person = tally.keys["person"]
    again = repeated.take(repeated.searchsorted(person), mode="clip") == person
    others = {name: column for name, column in tally.keys.items() if name != "person"}
    once = Tally(others, dict(tally.labels), tally.moments, Notes())
    once.keep(~again)
    tally.keep(again)
    return tally, once.compressed()


def _by_stratum(tally: Tally, key: str) -> tuple[Integers, Integers, Integers]:
    """The cells that have the key; the first cell of each (key, stratum); each cell's pair."""
    cells = np.flatnonzero(tally.keys[key])
    pairs = hash_rows([tally.keys[key][cells], tally.keys["stratum"][cells]], len(cells))
    first, pair = distinct(pairs)
    return cells, cells[first], pair


def resolve_repeats(tally: Tally, rule: str) -> int:
    """Apply `repeated_ids` within each stratum, and return the number of rows it removed."""
    if rule == "fail" or "person" not in tally.keys:
        return 0
    cells, first, pair = _by_stratum(tally, "person")
    keep: Flags = np.ones(len(tally), dtype=bool)
    keep[cells] = cells == first[pair] if rule == "first" else np.bincount(pair)[pair] == 1
    return tally.keep(keep)


def count_conflicts(tally: Tally, key: str) -> tuple[int, int]:
    """How many ids or clusters have several cells within a stratum, and how many several arms."""
    if key not in tally.keys:
        return 0, 0
    cells, first, pair = _by_stratum(tally, key)
    arm = tally.keys["arm"]
    differs = arm[cells] != arm[first][pair]
    return int((np.bincount(pair) > 1).sum()), int(np.count_nonzero(np.bincount(pair[differs])))


def settle_units(tally: Tally) -> None:
    """Make the person the unit where anybody has several rows and no cluster covers them."""
    if "person" in tally.keys:
        person = tally.keys.pop("person")
        known = np.sort(person[person != 0])
        if "unit" not in tally.keys and (known[1:] == known[:-1]).any():
            tally.keys["unit"] = person
