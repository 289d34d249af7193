"""Columns within whose groups the arm never varies: the mark of a cluster-randomized design."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, islice

import numpy as np
import pandas as pd
import pyarrow as pa

from liftgate.core.arrays import Integers
from liftgate.schema.rows import Rows, column_key
from liftgate.schema.spelling import Spelling
from liftgate.schema.values import as_text

HEAD_ROWS = 50_000
# Most columns mix the arms within their first rows, which saves reading the others.
_PROBED_ROWS = 500
# Amounts and times of day name no group.
_MEASUREMENT = re.compile(r"-?\d*[.,]\d+(e.*)?|.*\d:\d\d.*")
# With fewer groups to an arm, the column more likely describes the arms themselves.
_FEWEST_GROUPS_PER_ARM = 3
# Independent draws must give groups of one arm less often than this, in any of many columns.
_LUCK = 1e-6
_MOST_PAIRED_COLUMNS = 20


@dataclass(frozen=True, eq=False)
class Head:
    """The first rows of a log, with all of its columns."""

    chunks: list[Rows]
    # The highest probability that anybody had of their arm, where that exceeds the largest share.
    likeliest: float = 0.0

    @classmethod
    def of(cls, chunks: Iterable[Rows], likeliest: float = 0.0) -> "Head":
        kept, wanted = [], HEAD_ROWS
        for chunk in chunks:
            kept.append(chunk.filter(np.arange(len(chunk)) < wanted))
            if (wanted := wanted - len(chunk)) <= 0:
                break
        return cls(kept, likeliest)

    def text(self, name: str, rows: int | None = None) -> pa.ChunkedArray:
        """A column's values, or its first ones."""
        chunks = self.chunks[:1] if rows else self.chunks
        columns = (chunk.column(name, "", Spelling(), optional=True) for chunk in chunks)
        return pa.chunked_array([as_text(each.values[:rows]) for each in columns], pa.string())

    def codes(self, names: Iterable[str], rows: int | None = None) -> Integers:
        """A number for each row, the same for rows that agree in these columns."""
        codes = np.zeros(len(self.chunks[0]) if rows else sum(map(len, self.chunks)), np.int64)
        for name in names:
            coded = self.text(name, rows).combine_chunks().dictionary_encode("encode")
            codes = codes[:rows] * len(coded.dictionary) + np.asarray(coded.indices)
        return pd.factorize(codes)[0]

    def determine(self, causes: Sequence[str], effects: Sequence[str]) -> bool:
        """Whether rows that agree in some columns always agree in others."""
        return all(
            _is_constant(self.codes(effects, rows), self.codes(causes, rows))
            for rows in (_PROBED_ROWS, None)
        )

    def clusters(
        self, treatment: Sequence[str], strata: Sequence[str], skipped: Collection[str]
    ) -> Iterator[str]:
        """The columns whose groups each have one arm in a stratum, and are many."""
        for name in self._labels((*treatment, *skipped)):
            if self._are_clusters([name], treatment, strata):
                yield name

    def clusters_of_two(
        self, treatment: Sequence[str], skipped: Collection[str]
    ) -> Iterator[tuple[str, str]]:
        """The same for pairs of columns, neither of which gives the arm by itself."""
        names = (
            n for n in self._labels((*treatment, *skipped)) if not self.determine([n], treatment)
        )
        for pair in combinations(islice(names, _MOST_PAIRED_COLUMNS), 2):
            if self._are_clusters(pair, treatment, ()):
                yield pair

    def _labels(self, skipped: Collection[str]) -> Iterator[str]:
        header = self.chunks[0].table.column_names
        uses, unwanted = Counter(map(column_key, header)), {"", *map(column_key, skipped)}
        for name in header:
            if uses[column_key(name)] == 1 and column_key(name) not in unwanted:
                values = self.text(name, _PROBED_ROWS).drop_null()[:20].to_pylist()
                if 2 * sum(bool(_MEASUREMENT.fullmatch(value)) for value in values) < len(values):
                    yield name

    def _are_clusters(
        self, names: Sequence[str], treatment: Sequence[str], strata: Sequence[str]
    ) -> bool:
        if not self.determine([*strata, *names], treatment):
            return False
        arm, group = self.codes(treatment), self.codes([*strata, *names])
        rows, size = np.bincount(arm), np.bincount(group)[group]
        chance = max(self.likeliest, rows.max() / len(arm)) ** (len(arm) - group.max() - 1)
        groups = np.bincount(arm, (size > 1) / size).round()
        # A stray value among the arms has no groups.
        is_real = rows > rows.mean() / 10
        enough = _FEWEST_GROUPS_PER_ARM * (self.codes(strata).max() + 1)
        return bool(chance < _LUCK and (groups[is_real] >= enough).all())


def _is_constant(values: Integers, group: Integers) -> bool:
    one = np.zeros(group.max() + 1, dtype=values.dtype)
    one[group] = values
    return bool((one[group] == values).all())
