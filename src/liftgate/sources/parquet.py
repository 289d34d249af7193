"""Parquet files, whole or by row groups."""

from collections.abc import Callable, Collection, Iterator
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from liftgate.schema.rows import column_key
from liftgate.schema.values import is_text, without_views

_VALUES_PER_TABLE = 1 << 21
# Spark writes times as INT96. In nanoseconds, a date such as 9999-12-31 would overflow.
_TIME_UNIT = "us"


class ParquetFile:
    decimal = None

    def __init__(self, path: Path) -> None:
        self._path = path
        with pq.ParquetFile(path, coerce_int96_timestamp_unit=_TIME_UNIT) as file:
            self._metadata = file.metadata
            self.schema = without_views(pa.Table.from_batches([], file.schema_arrow)).schema
        self.group_rows: list[int] = [
            self._metadata.row_group(group).num_rows
            for group in range(self._metadata.num_row_groups)
        ]

    def runs(self, size: int) -> Iterator[tuple[range, int, int]]:
        """Runs of row groups with up to `size` rows: the groups, first row and length."""
        first = start = rows = 0
        for group, more in enumerate(self.group_rows):
            if rows and rows + more > size:
                yield range(first, group), start, rows
                first, start, rows = group, start + rows, 0
            rows += more
        if rows:
            yield range(first, len(self.group_rows)), start, rows

    def tables(
        self,
        wanted: Callable[[str], bool],
        groups: range | None = None,
        labels: Collection[str] = (),
    ) -> Iterator[pa.Table]:
        """Text columns whose keys are in `labels` stay dictionary-coded, as the file has them."""
        columns = [name for name in self.schema.names if wanted(name)] or self.schema.names[:1]
        coded = [f.name for f in self.schema if is_text(f) and column_key(f.name) in labels]
        with pq.ParquetFile(
            self._path,
            metadata=self._metadata,
            read_dictionary=coded,
            coerce_int96_timestamp_unit=_TIME_UNIT,
            pre_buffer=False,
            buffer_size=1 << 20,
            page_checksum_verification=True,
        ) as file:
            # Arrow cannot join the categories of several row groups into one batch.
            apart = any(pa.types.is_dictionary(f.type) for f in self.schema if f.name in columns)
            every = range(len(self.group_rows)) if groups is None else groups
            batches = chain.from_iterable(
                file.iter_batches(
                    max(_VALUES_PER_TABLE // max(len(columns), 1), 1),
                    row_groups=run,
                    columns=None if len(columns) == len(self.schema) else columns,
                    use_threads=False,
                )
                for run in ([[group] for group in every] if apart else [groups])
            )
            for batch in batches:
                # Arrow does not check that text is UTF-8 as it reads.
                for column in batch.columns:
                    getattr(column, "dictionary", column).validate(full=True)
                yield without_views(pa.table(batch))
