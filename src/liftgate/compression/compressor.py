"""From a chunk of rows to cells: the one path for frames and files, small and large."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from liftgate.compression.arrival import Arrivals, marks_of
from liftgate.compression.buckets import Buckets
from liftgate.compression.cell_table import FEATURE, CellTable
from liftgate.compression.parsing import RowParser
from liftgate.compression.shuffle import position_of
from liftgate.core.arrays import Hashes, Integers
from liftgate.core.groups import by_blocks, hash_rows
from liftgate.schema.labels import label_key
from liftgate.schema.rows import Rows

_MOST_SAMPLED_ROWS = 1 << 20
# The row sample takes runs of consecutive rows, so that it shows what follows what.
_RUN = 256
# Beyond this stride, which is about 8 million rows, the ids would swamp the registry.
_LARGEST_STRIDE_WITH_IDS = 8


def stride_for(expected_rows: float) -> int:
    """It moves in large steps, since a new stride makes every cached file stale."""
    stride = 1
    while expected_rows > stride * _MOST_SAMPLED_ROWS:
        stride *= 8
    return stride


@dataclass(frozen=True, eq=False)
class Compressor:
    parser: RowParser
    buckets: Buckets
    # One run in this many is in the row sample.
    stride: int = 1
    # Keep every row, in order and with its id, because ids may repeat.
    by_person: bool = False
    # Keep every row, with the position that decides its partition.
    shuffled: bool = False

    def __call__(self, chunk: Rows, arrivals: Arrivals) -> Iterator[CellTable]:
        data = self.parser.data
        for rows, table in self.parser(chunk):
            person = table.columns.get("person")
            randomized = (
                table["unit"] if data.cluster else rows.keys() if person is None else person
            )
            if arrivals.otherwise:
                table["arrival"] = arrivals.of(rows, table)
            if not data.count:
                yield self._sample(rows, table)
            yield from marks_of(rows, table, data, self.stride <= _LARGEST_STRIDE_WITH_IDS)
            if person is not None and not self.by_person:
                yield CellTable({"id": np.sort(person)}, kind="ids")
            if person is None or not self.by_person:
                forget_people(table)
            if self.shuffled:
                table["position"] = position_of(randomized if person is None else person)
            table.loose = self.shuffled or "person" in table
            self._deal(table, randomized)
            yield table.compressed()

    def _deal(self, table: CellTable, randomized: Hashes) -> None:
        if "count" in table and "unit" not in table and len(table):
            row, bucket, people = self.buckets.deal_counts(table["count"], int(randomized[0]))
            table.select(row)
            table["count"] = people
        else:
            bucket = by_blocks(lambda block: self.buckets.deal(randomized[block]), len(table))
        table["bucket"] = bucket

    def _sample(self, rows: Rows, table: CellTable) -> CellTable:
        """Some rows as they stood in their file, with a hash in place of their features."""
        which = slice(None) if self.stride == 1 else _in_runs(rows, self.stride * _RUN)
        sample = table.subset(which)
        content = [sample[name] for name in ("mean", "time", "person") if name in sample]
        content += [
            sample.label_hashes(key, label_key) for key in ("arm", "stratum") if key in sample
        ]
        for name in (FEATURE + feature.name for feature in self.parser.features):
            content.append(sample.label_hashes(name) if name in sample.labels else sample[name])
            sample.labels.pop(name, None)
            del sample.columns[name]
        sample["content"], sample.kind = hash_rows(content, len(sample)), "sample"
        sample["row"] = rows.numbers[which].astype(np.int64)
        return sample


def forget_people(table: CellTable) -> None:
    """Without their ids and exact times, equal rows can pool."""
    for name in ("person", "time"):
        table.columns.pop(name, None)


def _in_runs(rows: Rows, step: int) -> Integers:
    """The rows in the runs that begin at the file's first row, and at every `step`th after it."""
    if not isinstance(rows.start, int):
        return np.flatnonzero(rows.start % step < _RUN)
    # Without a number for every row, which would take longer than the sample does.
    places = np.add.outer(np.arange(-(rows.start % step), len(rows), step), np.arange(_RUN))
    return np.asarray(places[(places >= 0) & (places < len(rows))])
