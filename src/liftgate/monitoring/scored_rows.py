"""The rows of scored files, by the version that scored them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa

from liftgate.core.arrays import Integers
from liftgate.schema.rows import Rows, find_column
from liftgate.schema.settings import POLICY_VERSION
from liftgate.schema.spelling import Spelling
from liftgate.sources import Table, write_table

# In place of a version's number, for a row that none scored.
UNSCORED = 0


def is_scored(table: Table) -> bool:
    return find_column(POLICY_VERSION, table.columns) is not None


def versions(rows: Rows) -> Integers:
    if not rows.has(POLICY_VERSION):
        return np.full(len(rows), UNSCORED)
    column = rows.column(POLICY_VERSION, "the version that scored it", Spelling())
    numbers = np.nan_to_num(column.numbers(), nan=UNSCORED)
    column.refuse(
        (numbers != np.rint(numbers)) | (numbers < 0) | (numbers > 1e9),
        "is not a version's number. Restore the column that `liftgate score` wrote.",
    )
    return numbers.astype(np.int64)


def count_versions(table: Table) -> Counter[int]:
    counts = Counter[int]()
    for rows in table.chunks() if is_scored(table) else ():
        numbers, people = np.unique(versions(rows), return_counts=True)
        counts.update(dict(zip(numbers.tolist(), people.tolist(), strict=True)))
    return counts


@contextmanager
def gathered(parts: Iterable[Iterable[pa.Table]]) -> Iterator[Path]:
    """A passing folder with a file for each part, from which chosen rows are read as a log."""
    with TemporaryDirectory() as folder:
        for number, tables in enumerate(parts, start=1):
            write_table(Path(folder, f"part-{number}.parquet"), tables)
        yield Path(folder)
