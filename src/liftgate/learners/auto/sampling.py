"""The sample that members can hold, and sums over all rows, a block at a time."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce

import numpy as np

from liftgate.core.arrays import Floats, mix, sum_by, uniform
from liftgate.core.groups import blocks, by_blocks
from liftgate.core.workers import Result, Threads
from liftgate.estimation.outliers import without_outliers
from liftgate.experiment import CompressedLog
from liftgate.experiment.totals import add
from liftgate.learners.auto import budgets
from liftgate.learners.auto.groups import FOLDS


def draw_sample(whole: CompressedLog) -> tuple[CompressedLog, Floats]:
    """The sample, and for each of its cells how many of the whole experiment it stands for.

    People who share their features are drawn together, with probability proportional to their
    number, whatever their arm or outcome.
    """
    held = without_outliers(whole.sample())
    cells, expansion = held.cells, whole.rows / held.rows
    room = min(budgets.SAMPLED_GROUPS, budgets.SAMPLED_CODES // (cells.features.shape[1] + 1))
    grown = min(whole.rows // budgets.ROWS_PER_SAMPLED_GROUP, len(cells) // 2)
    room = int(np.clip(grown, room, budgets.MOST_GROWTH * room))
    pattern = held.patterns.of_cell
    people, groups = sum_by(pattern, cells.count), np.minimum(np.bincount(pattern), FOLDS)
    if groups.sum() <= room:
        return held, np.full(len(cells), expansion)
    # Patterns are in the order of a hash, so the first are a random sample of them.
    some, rate = slice(budgets.SAMPLED_GROUPS), room / held.rows
    room_for_some = room * len(groups[some]) / len(groups)
    for _ in range(8):
        rate *= room_for_some / (groups[some] @ np.minimum(rate * people[some], 1))
    chance = np.minimum(rate * people, 1)
    key, share = pattern.astype(np.uint64), room / groups.sum()
    if held.has_large_clusters(share):
        held = replace(held, thinned_to=held.thinned_to * share)
    elif cells.unit is not None:
        # A unit stays whole, so that the sample shows how its rows move together.
        key = np.where(cells.independent, key, cells.unit)
    is_drawn = by_blocks(lambda some: uniform(mix(key[some])) < chance[pattern[some]], len(cells))
    return held.filter(is_drawn, recount=False), expansion / chance[pattern[is_drawn]]


def sum_blocks(
    statistic: Callable[[CompressedLog], Result], partition: CompressedLog
) -> Result | None:
    """The total of a statistic over blocks of cells; None if there are no cells."""

    def of_block(block: slice) -> Result:
        return statistic(partition.filter(block, recount=False))

    parts = blocks(len(partition.cells), budgets.BLOCK_CELLS)
    total: Result | None = reduce(add, Threads(budgets.BLOCK_THREADS).map(of_block, parts), None)
    return total
