"""Rows counted by how they were assigned. Every rule that needs all rows reads this table.

Each partition is counted apart, and its rows are given the key "entry", which points to their
count. The rules then drop entries and change their keys, and each partition follows.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from liftgate.compression.cell_table import BLANK, CONTEXT, CellTable, Notes
from liftgate.compression.moments import Moments
from liftgate.compression.probabilities import CHANCE, SOURCE
from liftgate.core.groups import group_rows, members
from liftgate.experiment import repeats
from liftgate.schema.settings import DataSettings

# A partition keeps these beside the keys that the census settles.
_SHARED = ("day", SOURCE)
_OWN = ("arm", "stratum", "young", "certain", "copies", "later")
_SETTLED = ("arm", "stratum", "design", "wave", "lost")


def count_rows(data: DataSettings, number: int, table: CellTable) -> tuple[int, CellTable]:
    """The partition's number and its entries. It hands over the keys that they describe."""
    keys = table.keys
    if "due" in keys:
        keys["young"] = keys.pop("due") > data.last_day
    repeats.mark_repeats(table, data)
    own = [name for name in keys if name in _OWN or name.startswith((CHANCE, BLANK))]
    shared = [*_SHARED, *(CONTEXT + name for name in data.extra_columns.context)]
    columns = {name: keys[name] for name in shared if name in keys}
    columns |= {name: keys.pop(name) for name in own}
    labels = {name: table.labels.pop(name) for name in own if name in table.labels}
    grouped = group_rows(list(columns.values()), len(table))
    entry, entries = grouped or (np.arange(len(table)), len(table))
    keys["entry"], member = entry.astype(np.min_scalar_type(entries)), members(entry, entries)
    counts = Moments(np.zeros(entries), table.people(entry, entries), np.zeros(entries))
    values = {name: column.take(member) for name, column in columns.items()}
    return number, CellTable(values, labels, counts, Notes())


@dataclass(frozen=True, eq=False)
class Census:
    table: CellTable
    # By partition, its first entry and the one after its last.
    spans: dict[int, tuple[int, int]]

    @classmethod
    def of(cls, counted: Iterable[tuple[int, CellTable]], notes: Notes) -> "Census":
        tables, spans, entries = [], {}, 0
        for number, table in counted:
            tables.append(table)
            spans[number] = entries, (entries := entries + len(table))
        whole = CellTable.join(tables)
        whole.keys["entry"], whole.notes = np.arange(entries), notes
        return cls(whole, spans)

    def apply(self, number: int, table: CellTable) -> None:
        """Drop the rows whose entries are gone, and give the others their settled keys."""
        (start, stop), keys = self.spans[number], self.table.keys
        left = np.arange(*keys["entry"].searchsorted([start, stop]))
        place = np.full(stop - start, -1, dtype=np.int32)
        place[keys["entry"][left] - start] = left
        if len(left) < len(place):
            table.keep((place >= 0).take(table.keys["entry"]))
        entry = table.keys.pop("entry")
        for name in _SETTLED:
            # A key that is absent is 0, and takes no memory.
            if name == "arm" or (name in keys and keys[name][left].any()):
                table.keys[name] = keys[name].take(place).take(entry)
