"""From rows to cells: the one path for frames and files, small and large."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from liftgate.compression.buckets import Buckets
from liftgate.compression.cell_table import Part, SideTable, take_columns
from liftgate.compression.marks import EVERY_HASH, feature_hashes, marks_of_rows
from liftgate.compression.parsing import ParsedRows, RowParser
from liftgate.compression.sample import sample_of
from liftgate.core.arrays import Hashes, Integers, mix
from liftgate.core.groups import by_blocks
from liftgate.schema.rows import Rows

# A record of seen rows holds the marks of this many times as many rows as the sample has.
_MARKS_PER_SAMPLED_ROW = 8
# Any number but the hash of a seed, so that the sample has nothing to do with the buckets.
_THINNING_SEED = np.uint64(0x5A3D1F7E9B2C4867)


@dataclass(frozen=True, eq=False)
class Compressor:
    parser: RowParser
    buckets: Buckets
    # One row in this many is in the sample.
    stride: int = 1
    # Keep every row, in order and with its id, because some ids are known to repeat.
    by_person: bool = False
    # One unit in this many, a power of 2, goes into cells. With `others`, all but those do.
    thinning: int = 1
    others: bool = False

    @property
    def marks_rows(self) -> bool:
        """Whether marks come from rows. Those of a large log without ids come from its cells."""
        data = self.parser.data
        return self.stride == 1 or self.thinning > 1 or bool(data.id or data.cluster)

    @property
    def ceiling(self) -> int:
        """Of rows that do not compress, only the units that hash to at most this are marked."""
        return min(EVERY_HASH, EVERY_HASH * _MARKS_PER_SAMPLED_ROW // self.stride)

    def __call__(self, rows: Rows, arrival: Integers | None = None) -> Iterator[Part]:
        """`arrival` has an entry for each row of the file, where they did not all come at once."""
        for parsed in self.parser(rows):
            table, person = parsed.table, parsed.person
            randomized = table.keys.get("unit", person)
            randomized = parsed.rows.keys() if randomized is None else randomized
            table.keys["bucket"] = self._deal(randomized)
            if arrival is not None:
                numbers = parsed.rows.numbers.astype(np.intp)
                table.keys["arrival"] = arrival.take(numbers, mode="clip")
            if not self.others:
                yield from self._side_tables(parsed)
            if person is not None and self.by_person:
                table.keys["person"], table.loose = person, True
                table.keys |= {} if parsed.time is None else {"time": parsed.time}
            if self.thinning > 1:
                drawn = mix(randomized ^ _THINNING_SEED) % np.uint64(self.thinning) == 0
                table.keep(drawn != self.others)
                table.loose |= self.others
            if self.parser.data.count and "unit" not in table.keys and len(table):
                counts = table.moments.filled()[0]
                row, bucket, people = self.buckets.deal_counts(counts, int(randomized[0]))
                table.select(row, replace(table.moments.take(row), count=people))
                table.keys["bucket"] = bucket
            yield table.compressed()

    def _side_tables(self, parsed: ParsedRows) -> Iterator[SideTable]:
        features = feature_hashes(parsed.table) if self.stride == 1 else None
        yield SideTable("sample", sample_of(parsed, self.parser, self.stride, features))
        if self.marks_rows:
            marks = marks_of_rows(parsed, self.parser, features)
            if self.ceiling < EVERY_HASH:
                marks = take_columns(marks, marks["unit"] <= self.ceiling)
            yield SideTable("marks", marks)
        if parsed.person is not None and not self.by_person:
            yield SideTable("ids", {"id": np.sort(parsed.person)})

    def _deal(self, keys: Hashes) -> Integers:
        return by_blocks(lambda block: self.buckets.deal(keys[block]), len(keys))
