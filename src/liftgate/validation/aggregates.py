"""The check that a table of counts is read as one."""

import numpy as np

from liftgate.core.arrays import Floats, sum_by
from liftgate.core.groups import distinct, hash_rows
from liftgate.experiment import Cells
from liftgate.validation.criteria import Criterion, Figure
from liftgate.validation.log import Log

# Among people, at most half of the groups of two have one of each outcome. In a table nearly all
# do, and with this many groups chance cannot bridge the gap.
_TABULATED_SHARE = 0.9
_FEWEST_GROUPS = 30


def is_table_of_counts(log: Log) -> bool:
    """Whether each group has a row for 1 and a row for 0, and no column is named as their count."""
    sample = log.sample
    if log.settings.count or not sample.binary or abs(sample.outcome_mean - 0.5) >= 0.05:
        return False
    people, means, _ = _by_group(sample.cells)
    tabulated = (people == 2) & (means == 0.5)
    return bool(len(people) >= _FEWEST_GROUPS and tabulated.mean() >= _TABULATED_SHARE)


def aggregated_rows(log: Log) -> Criterion:
    sample, figures = log.sample, []
    if log.settings.count and not sample.binary:
        people, _, squares = _by_group(sample.cells)
        if people.mean() > 2 and squares.sum() <= 1e-12 * sample.rows * sample.outcome_spread**2:
            figures = [Figure(1, "everybody in a group has one outcome, which may be its mean")]
    elif is_table_of_counts(log):
        figures = [Figure(1, "each group has one row for each outcome, as a table of counts")]
    return Criterion(
        "Nothing suggests that a row is a summary of several outcomes",
        "If a row stands for several people, name the column that counts them in data.count. They "
        "must all have had that row's outcome, so give each group one row for each value of the "
        "outcome, such as one for 1 and one for 0. A mean would hide their noise.",
        faults=figures,
    )


def _by_group(cells: Cells) -> tuple[Floats, Floats, Floats]:
    """People, mean and centred sum of squares, for each set of features, arm and design."""
    group = distinct(hash_rows([*cells.features.T, cells.arm, cells.design], len(cells)))[1]
    people = sum_by(group, cells.count)
    means = sum_by(group, cells.count * cells.mean) / people
    squares = cells.squares + cells.count * np.square(cells.mean - means[group])
    return people, means, sum_by(group, squares)
