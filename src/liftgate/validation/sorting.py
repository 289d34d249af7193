"""The rows of a log that are sorted by arm or by outcome, so that their order is not time."""

import numpy as np

from liftgate.core.arrays import Flags, Floats, Integers
from liftgate.core.groups import cross_sums

STRETCHES = 20
# A run is sorted, not drawn, once chance would have ended it this many times.
_CHANCES_MISSED = 30
# A log is sorted by arm if the arm changes less than this often, relative to a draw.
_SORTED_CHANGES = 0.7


def stretches(rows: int) -> Integers:
    """For each row, which of the equal `STRETCHES` it is in."""
    return np.arange(rows) * STRETCHES // rows


def _runs(ends: Flags) -> Integers:
    """The length of each run, given whether one ends between each two neighbours."""
    return np.diff(np.concatenate([[0], np.flatnonzero(ends) + 1, [len(ends) + 1]]))


def sorted_by_outcome(outcome: Floats) -> Flags:
    """Rows in a stretch where the outcome never falls, or never rises, for too long."""
    outcome = np.nan_to_num(outcome, nan=-np.inf)
    some = outcome[:: len(outcome) // 5000 + 1]
    chance = (1 - ((np.unique(some, return_counts=True)[1] / len(some)) ** 2).sum()) / 2
    found = np.zeros(len(outcome), dtype=bool)
    for ends in (outcome[1:] < outcome[:-1], outcome[1:] > outcome[:-1]):
        lengths = _runs(ends)
        found |= np.repeat(lengths * chance > _CHANCES_MISSED, lengths)
    return found


def sorted_by_arm(arm: Integers) -> bool:
    """Whether the arm changes between neighbours far less often than its local shares imply."""
    arms = int(arm.max()) + 1
    sizes = cross_sums(stretches(len(arm)), arm, None, (STRETCHES, arms))
    people = sizes.sum(axis=1)
    expected = (people - (sizes**2).sum(axis=1) / people).sum()
    changes = np.count_nonzero(arm[1:] != arm[:-1])
    return bool(changes < max(_SORTED_CHANGES * expected, 2 * arms))


def in_lists_by_arm(arm: Integers) -> Flags:
    """Rows of a part that is sorted by arm: one overlong run of an arm, next to another's."""
    lengths = _runs(arm[1:] != arm[:-1])
    shares = np.bincount(arm) / len(arm)
    long = lengths * (1 - shares[arm[lengths.cumsum() - 1]]) > _CHANCES_MISSED
    beside_long = np.append(long[1:], False) | np.append(False, long[:-1])
    return np.repeat(long & beside_long, lengths)


def in_mixed_files(arm: Integers, file: Integers) -> Flags:
    """In a log sorted by arm, the rows of files that each hold a whole sample. One file for each
    arm holds none, nor do the parts into which one sorted list was cut."""
    cuts = np.flatnonzero(file[1:] != file[:-1])
    if (arm[cuts] == arm[cuts + 1]).mean() > 0.5:
        return np.zeros(len(arm), dtype=bool)
    changes = (arm[1:] != arm[:-1]) & (file[1:] == file[:-1])
    return np.isin(file, file[1:][changes])
