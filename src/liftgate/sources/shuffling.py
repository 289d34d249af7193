"""An order that depends on the rows alone and looks random, for more rows than memory holds.

Sorting by a hash of each row would put equal rows side by side, and a log of a few categories
would then look sorted by arm and outcome. So each further copy of a row gets a hash of its own.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from liftgate.core.arrays import Hashes, Integers, mix, repeated_in
from liftgate.core.groups import hash_rows
from liftgate.schema.labels import hash_text

_PILE_BITS = 8
_VALUES_PER_TABLE = 1 << 22
_NULL = np.uint64(0x6E756C6C5F76616C)


def joined_up(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Small tables put together. There is at least one if `tables` has one."""
    held: list[pa.Table] = []
    values = 0
    for table in tables:
        held.append(table)
        values += table.num_rows * table.num_columns
        if values >= _VALUES_PER_TABLE:
            yield pa.concat_tables(held)
            held, values = [], 0
    if held:
        yield pa.concat_tables(held)


def shuffled(tables: Iterable[pa.Table], scratch: Path) -> Iterator[pa.Table]:
    """The same tables for any order of the rows. Memory holds a 256th of them at a time."""
    by_content, by_copy = _Piles(scratch / "content"), _Piles(scratch / "copies")
    common = None
    for table in map(pa.Table.combine_chunks, tables):
        hashes = _row_hashes(table)
        # Rows that repeat from the start are counted as they come, which spares them a pass.
        common = common or _CopyCounter(repeated_in(np.sort(hashes)))
        known = common.places(hashes) >= 0
        by_copy.add(table, np.flatnonzero(known), common.keys(hashes[known]))
        by_content.add(table, np.flatnonzero(~known), hashes[~known])
    piles = range(1 << _PILE_BITS)
    with_copies = {pile for pile in piles if by_content.has_equal_keys(pile)}
    for table in joined_up(part for p in with_copies for part in _rekeyed(by_content.read(p))):
        rows, keys = _without_keys(table)
        by_copy.add(rows, np.arange(len(rows)), keys)

    def in_order(pile: int) -> pa.Table:
        parts = [*by_copy.read(pile), *(() if pile in with_copies else by_content.read(pile))]
        rows, keys = _without_keys(pa.concat_tables([by_content.empty, *parts]))
        return rows.take(np.argsort(keys))

    yield from joined_up(map(in_order, piles))


class _CopyCounter:
    """Counts the rows of each hash. The first keeps its hash as its key."""

    def __init__(self, hashes: Hashes) -> None:
        self._hashes, self._counts = pd.Index(hashes), np.zeros(len(hashes), dtype=np.int64)

    def places(self, hashes: Hashes) -> Integers:
        """-1 for a hash that is not being counted."""
        return self._hashes.get_indexer(pd.Index(hashes, copy=False))

    def keys(self, hashes: Hashes) -> Hashes:
        if ((group := self.places(hashes)) < 0).any():
            self._hashes = self._hashes.append(pd.Index(pd.unique(hashes[group < 0])))
            self._counts = np.pad(self._counts, (0, len(self._hashes) - len(self._counts)))
            group = self.places(hashes)
        sizes, before = np.bincount(group, minlength=len(self._counts)), np.empty_like(group)
        # NumPy sorts small integers by counting.
        order = np.argsort(group.astype(np.min_scalar_type(len(sizes))), kind="stable")
        self._counts += sizes
        before[order] = np.arange(len(group)) + np.repeat(self._counts - np.cumsum(sizes), sizes)
        return np.where(before == 0, hashes, mix(hashes + mix(before.astype(np.uint64))))


class _Piles:
    """Rows in a file, found again by the top bits of their keys, which are the last column."""

    def __init__(self, path: Path) -> None:
        self._path = path
        path.touch()
        self._places: list[list[tuple[int, int]]] = [[] for _ in range(1 << _PILE_BITS)]
        self.empty = pa.table({})

    def add(self, table: pa.Table, chosen: Integers, keys: Hashes) -> None:
        pile = (keys >> np.uint64(64 - _PILE_BITS)).astype(np.uint8)
        order = np.argsort(pile, kind="stable")
        ordered, start = table.take(chosen[order]).append_column("", pa.array(keys[order])), 0
        self.empty = ordered.schema.empty_table()
        with self._path.open("ab") as file:
            for places, rows in zip(self._places, np.bincount(pile).tolist(), strict=False):
                for batch in ordered.slice(start, rows).to_batches() if rows else ():
                    places.append((file.tell(), file.write(batch.serialize())))
                start += rows

    def read(self, pile: int) -> Iterator[pa.Table]:
        with pa.OSFile(str(self._path)) as file:
            for start, size in self._places[pile]:
                file.seek(start)
                yield pa.table(pa.ipc.read_record_batch(file.read_buffer(size), self.empty.schema))

    def has_equal_keys(self, pile: int) -> bool:
        seen = np.zeros(0, dtype=np.uint64)
        for table in joined_up(part.select([part.num_columns - 1]) for part in self.read(pile)):
            seen = np.sort(np.concatenate([seen, table.column(0).to_numpy()]))
            if (seen[1:] == seen[:-1]).any():
                return True
        return False


def _without_keys(table: pa.Table) -> tuple[pa.Table, Hashes]:
    last = table.num_columns - 1
    return table.remove_column(last), table.column(last).to_numpy()


def _rekeyed(pile: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """The rows of a pile, each keyed by its content and the number of copies before it."""
    copies = _CopyCounter(np.zeros(0, dtype=np.uint64))
    for table in joined_up(pile):
        rows, hashes = _without_keys(table)
        yield rows.append_column("", pa.array(copies.keys(hashes)))


def _row_hashes(table: pa.Table) -> Hashes:
    words = [word for column in table.columns for word in _words(column.combine_chunks())]
    return hash_rows(words, len(table))


def _words(values: pa.Array) -> list[Hashes]:
    """Numbers that are equal only where the values are, down to the sign of a zero."""
    kind = values.type
    if pa.types.is_boolean(kind):
        return _words(values.cast(pa.uint8()))
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):
        coded = values.dictionary_encode()
        hashes = np.append(hash_text(coded.dictionary.cast(pa.string())), _NULL)
        return [hashes.take(coded.indices.fill_null(len(hashes) - 1).to_numpy())]
    if not len(values) or not (pa.types.is_primitive(kind) or pa.types.is_decimal(kind)):
        return _words(pa.array(map(repr, values.to_pylist()), pa.string()))
    if pa.types.is_null(kind):
        return []
    size = min(kind.byte_width, 8)
    bits = np.frombuffer(
        values.buffers()[1],
        f"u{size}",
        len(values) * kind.byte_width // size,
        values.offset * kind.byte_width,
    )
    words = list(bits.astype(np.uint64, copy=False).reshape(len(values), -1).T)
    if not values.null_count:
        return words
    return [np.where(np.asarray(values.is_null()), _NULL, word) for word in words]
