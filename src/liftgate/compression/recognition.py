"""Finding the rows of an earlier roster among today's. In doubt, a row was seen.

No method lets a row's own outcome decide whether it counts as new.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from liftgate.compression.cell_table import Columns
from liftgate.compression.marks import EVERY_HASH
from liftgate.compression.seen import RowHashes, checksum, hash_marks
from liftgate.core.arrays import Flags, Hashes, Integers

# Where at most this share of returning people has another arm, nothing was drawn afresh.
MOST_CHANGED_ARMS = 0.01
# Rows that hold all of a roster's are taken for them, if other people would do so this seldom.
_COINCIDENCE = 1e-4
_CONTENT = ("unit", "arm", "outcome")


@dataclass(frozen=True, eq=False)
class Search:
    """One roster, and the marks of the rows that no earlier one claimed, in reading order.

    Beside the marks, `rows` has each row's `file`, and is `unreadable` where that file lacks a
    column which the roster's units were made from.
    """

    row_hashes: RowHashes
    rows: Columns
    by_id: bool
    # Whether both name the occasion by the same columns, and whether today's rows name any.
    same_occasions: bool
    has_occasions: bool
    # Whether `holds_all` this roster's rows and those of the others, which is easier to show.
    vouched: bool

    def run(self) -> tuple[Flags, bool]:
        """The rows that were seen, and whether that is a doubt rather than a finding."""
        for method in (self._same_people_in_a_run, self._contained, self._same_results_in_a_run):
            if (found := method()) is not None:
                return found, False
        return self._by_unit()

    def _same_people_in_a_run(self) -> Flags | None:
        """A file that grew, or was sorted, converted, split, joined or given late outcomes."""
        names = ("unit", "arm")
        listed = np.flatnonzero(self.rows["unit"] <= self.row_hashes.ceiling)
        return self._run_with(names, checksum(self.row_hashes.marks, names), listed)

    def _same_results_in_a_run(self) -> Flags | None:
        """The same rows with other ids, or with features that were rounded or dropped."""
        if self.row_hashes.results is None:
            return None
        everybody = np.arange(len(self.rows["arm"]))
        return self._run_with(("arm", "outcome"), self.row_hashes.results, everybody)

    def _run_with(self, names: tuple[str, str], wanted: int, listed: Integers) -> Flags | None:
        """Consecutive rows with this checksum. They must begin or end where a file does, since
        among a few kinds of rows some run anywhere would fit by chance."""
        size = self.row_hashes.listed
        if not 0 < size <= len(listed):
            return None
        sums = np.append(np.uint64(0), np.cumsum(hash_marks(self.rows, names)[listed]))
        edges = np.flatnonzero(np.diff(self.rows["file"][listed], prepend=-1, append=-1))
        starts = np.concatenate([edges, edges - size])
        starts = starts[(starts >= 0) & (starts + size <= len(listed))]
        starts = starts[sums[starts + size] - sums[starts] == np.uint64(wanted)]
        if not len(starts):
            return None
        found = np.zeros(len(self.rows["arm"]), dtype=bool)
        # Unlisted rows at either end may belong to the run.
        before, after = starts[0] - 1, starts[0] + size
        first = listed[before] + 1 if before >= 0 else 0
        found[first : listed[after] if after < len(listed) else None] = True
        files = self.rows["file"][listed[[before + 1, after - 1]]]
        found &= (self.rows["file"] >= files[0]) & (self.rows["file"] <= files[1])
        return found

    def _contained(self) -> Flags | None:
        """A log that grew and was shuffled. Rows that agree even in their outcome are
        interchangeable, so it does not matter which of them are taken for the old ones."""
        if not (
            self.row_hashes.has_outcomes
            and (self.vouched or holds_all([self.row_hashes], self.rows))
        ):
            return None
        names = (*_CONTENT, *(["occasion"] if self.same_occasions else []))
        kind, before, now = _kinds([self.row_hashes], self.rows, names)
        if (before > now).any():
            return None
        found: Flags = pd.Series(kind).groupby(kind).cumcount().to_numpy() < before[kind]
        return found

    def _by_unit(self) -> tuple[Flags, bool]:
        old, rows = self.row_hashes.marks, self.rows
        occasion = pd.factorize(rows["occasion"])[0]
        # An occasion that the roster lacks proves a row new, unless people keep their arm.
        later = self.same_occasions & ~_is_in(rows["occasion"], old["occasion"])
        lone = ~pd.Series(old["unit"]).duplicated(keep=False).to_numpy()
        lone &= old.get("count", 1) == 1
        if not self.by_id and 2 * lone.sum() < self.row_hashes.listed:
            return ~later, True
        known = _is_in(rows["unit"], old["unit"])
        seen = known
        if self.has_occasions:
            again = _is_in(*(hash_marks(marks, ("unit", "occasion")) for marks in (rows, old)))
            seen = known & (again | ~self._drawn_afresh(known & ~again, occasion))
        unsure = rows["unreadable"] & ~later
        if self.row_hashes.ceiling < EVERY_HASH:
            # What holds for the listed units of an occasion may hold for any other.
            overlaps = np.bincount(occasion, seen) > 0
            unsure |= (rows["unit"] > self.row_hashes.ceiling) & overlaps[occasion]
        return seen | unsure, bool(unsure.any()) or not self.by_id

    def _drawn_afresh(self, returning: Flags, occasion: Integers) -> Flags:
        """The rows of the occasions at which returning people got their arm by a new draw."""
        old = self.row_hashes.marks
        pairs = hash_marks(old, ("unit", "arm"))
        if len(pd.unique(pairs)) > (1 + MOST_CHANGED_ARMS) * len(pd.unique(old["unit"])):
            # The roster itself shows new draws, so it may hold any arm for anybody.
            return np.full(len(occasion), self.same_occasions)
        changed = returning & ~_is_in(hash_marks(self.rows, ("unit", "arm")), pairs)
        most = MOST_CHANGED_ARMS * np.bincount(occasion, returning)
        afresh: Flags = (np.bincount(occasion, changed) > most)[occasion]
        return afresh


def holds_all(rosters: Sequence[RowHashes], rows: Columns) -> bool:
    """Whether `rows` include all rows of `rosters`, and not by mere chance or size."""
    from scipy.special import bdtr, chdtr

    _, before, now = _kinds(rosters, rows, _CONTENT)
    if (before > now).any():
        return False
    total, share = before + now, before.sum() / (before.sum() + now.sum())
    # Other people would fall short in some rare kind of row, or differ more in the common kinds.
    if np.log(bdtr(total // 2, total, share)).sum() < np.log(_COINCIDENCE):
        return True
    common = total * share >= 5
    distance = ((before - share * total) ** 2 / (share * (1 - share) * total))[common].sum()
    return bool(common.sum() > 1 and chdtr(common.sum() - 1, distance) < _COINCIDENCE)


def _kinds(
    rosters: Sequence[RowHashes], rows: Columns, names: Sequence[str]
) -> tuple[Integers, Integers, Integers]:
    """The kind of each of `rows`, and how many of each kind the rosters and the rows have."""
    hashes = [
        hash_marks(marks, names) for marks in (rows, *(row_hashes.marks for row_hashes in rosters))
    ]
    kind, kinds = pd.factorize(np.concatenate(hashes))
    now, before = np.split(kind, [len(hashes[0])])
    return now, np.bincount(before, minlength=len(kinds)), np.bincount(now, minlength=len(kinds))


def _is_in(values: Hashes, among: Hashes) -> Flags:
    """By a hash table, where NumPy would sort."""
    return pd.Series(values).isin(among).to_numpy()
