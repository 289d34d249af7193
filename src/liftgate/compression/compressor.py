"""From rows to cells: the one path for frames and files, small and large."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from liftgate.compression.arrival import Arrivals, marks_of
from liftgate.compression.buckets import Buckets
from liftgate.compression.cell_table import CellTable, Part, SideTable
from liftgate.compression.parsing import RowParser
from liftgate.compression.sample import sample_of
from liftgate.compression.shuffle import POSITION, position_of
from liftgate.core.arrays import Hashes
from liftgate.core.groups import by_blocks
from liftgate.schema.rows import Rows

# Beyond this stride, which is about 8 million rows, the ids would swamp the registry.
_LARGEST_STRIDE_WITH_IDS = 8


@dataclass(frozen=True, eq=False)
class Compressor:
    parser: RowParser
    buckets: Buckets
    # One row in this many is in the row sample.
    stride: int = 1
    # Keep every row, in order and with its id, because ids may repeat.
    by_person: bool = False
    # Keep every row, with the position that decides its partition.
    shuffled: bool = False

    def __call__(self, rows: Rows, arrivals: Arrivals) -> Iterator[Part]:
        for parsed in self.parser(rows):
            table, person = parsed.table, parsed.person
            randomized = table.keys.get("unit", person)
            randomized = parsed.rows.keys() if randomized is None else randomized
            if arrivals.otherwise:
                table.keys["arrival"] = arrivals.of(parsed)
            yield SideTable("sample", sample_of(parsed, self.parser, self.stride))
            yield from marks_of(parsed, self.parser.data, self.stride <= _LARGEST_STRIDE_WITH_IDS)
            if person is not None and self.by_person:
                table.keys["person"], table.loose = person, True
                table.keys |= {} if parsed.time is None else {"time": parsed.time}
            elif person is not None:
                yield SideTable("ids", {"id": np.sort(person)})
            if self.shuffled:
                table.keys[POSITION] = position_of(randomized if person is None else person)
                table.loose = True
            self._deal(table, randomized)
            yield table.compressed()

    def _deal(self, table: CellTable, randomized: Hashes) -> None:
        if self.parser.data.count and "unit" not in table.keys and len(table):
            counts = table.moments.filled()[0]
            row, bucket, people = self.buckets.deal_counts(counts, int(randomized[0]))
            table.select(row, replace(table.moments.take(row), count=people))
        else:
            bucket = by_blocks(lambda block: self.buckets.deal(randomized[block]), len(table))
        table.keys["bucket"] = bucket
