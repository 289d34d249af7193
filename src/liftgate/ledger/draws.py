"""Who was drawn when: the two columns by which rows meet their events."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from liftgate.core.arrays import Flags, Hashes, Integers, mix
from liftgate.decision.contacts import is_treated
from liftgate.ledger.ledger import SentList
from liftgate.schema.inference import infer_columns
from liftgate.schema.labels import hash_labels
from liftgate.schema.rows import Rows, column_key
from liftgate.schema.settings import DataSettings
from liftgate.schema.spelling import Spelling
from liftgate.schema.values import as_text
from liftgate.sources.file import DataFile
from liftgate.sources.table import Table
from liftgate.sources.times import Times, WrittenTimes, read_times, to_utc


@dataclass(frozen=True, eq=False)
class Draws:
    """An entry for each row."""

    person: Hashes
    # The same for ids that differ only in letter case or leading zeros.
    folded: Hashes
    has_id: Flags
    # In UTC.
    time: Times
    is_control: Flags

    @classmethod
    def of(cls, chunks: Iterable[tuple[Rows, WrittenTimes]], data: DataSettings) -> "Draws":
        none = np.zeros(0, np.uint64), np.zeros(0, bool), np.zeros(0, np.int64)
        parts = [cls(none[0], none[0], none[1], none[2], none[1])]
        for rows, times in chunks:
            ids = rows.column(str(data.id), "", data.spelling, optional=True)
            person = hash_labels(ids.values)
            folded = folded_ids(ids.values, person)
            is_control = ~is_treated(rows, data)
            parts.append(cls(person, folded, ~ids.names_nobody(), times.utc, is_control))
        return cls.joined(parts)

    @classmethod
    def joined(cls, parts: list["Draws"]) -> "Draws":
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    def __len__(self) -> int:
        return len(self.time)

    def keys(self, occasion: Integers) -> Hashes:
        """The same for the rows of one person on one occasion."""
        return mix(self.person ^ mix(occasion.astype(np.uint64)))


def folded_ids(ids: pa.Array, hashes: Hashes) -> Hashes:
    """`hashes` are those of the ids as they are written."""
    if pa.types.is_integer(ids.type):
        return hashes
    text = pc.utf8_trim_whitespace(as_text(ids))
    folded = pc.utf8_lower(text)
    if pc.any(pc.starts_with(folded, "0")).as_py():
        folded = pc.replace_substring_regex(folded, r"^0+(\d+)$", r"\1")
    return hashes if folded.equals(text) else hash_labels(folded)


def file_chunks(file: DataFile, data: DataSettings) -> Iterator[tuple[Rows, WrittenTimes]]:
    """Of a user's log or batch. It may list people who were never drawn, with no arm or time."""
    table, time = Table((file,)), str(data.time)
    parser = infer_columns(table.chunks(), {time: "date"}, data.spelling)[time].parser
    for rows in table.chunks():
        if rows.has(data.treatment):
            no_arm = rows.column(data.treatment, "", data.spelling).is_missing()
            no_time = np.isnan(rows.column(time, "data.time", data.spelling, parser).dates())
            rows = rows.filter(~(no_arm & no_time))
        rows.column(str(data.id), "data.id", data.spelling).ids("data.events")
        yield rows, read_times(rows, time, "data.time", data.spelling, parser, data.time_zone)


def list_table(sent: SentList, data: DataSettings) -> Table:
    return Table(tuple(DataFile(p, sent.name, False, data, frozenset()) for p in sent.paths()))


def list_chunks(sent: SentList, data: DataSettings) -> Iterator[tuple[Rows, WrittenTimes]]:
    """Of a list in the ledger, with its ids under today's `data.id`."""
    for file, contents in zip(list_table(sent, data).files, sent.contents, strict=True):
        for rows in Table((file,)).chunks():
            times = read_times(rows, contents.time, "", Spelling(), None, data.time_zone)
            if data.id and contents.id and not rows.has(data.id):
                names = rows.table.column_names
                names = [data.id if column_key(n) == column_key(contents.id) else n for n in names]
                rows = replace(rows, table=rows.table.rename_columns(names))
            yield rows, times


def list_span(sent: SentList, data: DataSettings) -> tuple[int, int]:
    """Its first and last draw, in UTC."""
    ends = np.array([(each.first, each.last) for each in sent.contents])
    is_local = np.array([each.is_local for each in sent.contents])
    ends[is_local] = to_utc(ends[is_local].ravel(), data.time_zone).reshape(-1, 2)
    return int(ends.min()), int(ends.max())
