"""An experiment as a sample that members can hold, and blocks of all the other rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from liftgate.core.arrays import Floats, Integers, mix, sum_by, uniform
from liftgate.core.groups import blocks, by_blocks
from liftgate.core.progress import track
from liftgate.core.workers import Result, Workers
from liftgate.experiment import Experiment
from liftgate.experiment.shards import BLOCK_THREADS, map_shards
from liftgate.learners.auto import budgets
from liftgate.learners.auto.groups import FOLDS


@dataclass(frozen=True, eq=False)
class Sampled:
    whole: Experiment
    sample: Experiment
    # For each cell of the sample, how many of the whole experiment it stands for.
    expansion: Floats
    # The places of the other cells in memory. `whole.rest` holds those on disk.
    blocks: Sequence[Integers]

    @classmethod
    def of(cls, whole: Experiment) -> "Sampled":
        """Crowds are likelier to be drawn than lone people, whatever their arm or outcome."""
        cells, on_disk = whole.cells, whole.all_rows / whole.rows
        room = min(budgets.SAMPLED_GROUPS, budgets.SAMPLED_CODES // (cells.features.shape[1] + 1))
        grown = min(whole.all_rows // budgets.ROWS_PER_SAMPLED_GROUP, len(cells) // 2)
        room = int(np.clip(grown, room, budgets.MOST_GROWTH * room))
        pattern = whole.patterns.of_cell
        people = sum_by(pattern, cells.count)
        groups = np.minimum(np.bincount(pattern), FOLDS)
        if groups.sum() <= room:
            return cls(whole, whole, np.full(len(cells), on_disk), [])
        # Patterns are in the order of a hash, so the first are a random sample of them.
        some, rate = slice(budgets.SAMPLED_GROUPS), room / whole.rows
        room_for_some = room * len(groups[some]) / len(groups)
        for _ in range(8):
            rate *= room_for_some / (groups[some] @ np.minimum(rate * people[some], 1))

        def chance(places: Integers | slice) -> Floats:
            return np.minimum(rate * people.take(pattern[places]), 1)

        # A unit stays whole, so that the sample shows how its rows move together.
        key = pattern.astype(np.uint64)
        key = key if cells.unit is None else np.where(cells.independent, key, cells.unit)
        is_drawn = by_blocks(lambda block: uniform(mix(key[block])) < chance(block), len(cells))
        drawn, others = np.flatnonzero(is_drawn), np.flatnonzero(~is_drawn)
        parts = [others[block] for block in blocks(len(others), budgets.BLOCK_CELLS)]
        return cls(whole, whole.filter(drawn, recount=False), on_disk / chance(drawn), parts)

    @property
    def is_whole(self) -> bool:
        return not (self.blocks or self.whole.rest)

    def map(self, function: Callable[[Experiment], Result], workers: Workers) -> Iterator[Result]:
        """Its result for each block outside the sample. Workers read those on disk themselves."""
        held = BLOCK_THREADS.map(
            lambda places: function(self.whole.filter(places, recount=False)), self.blocks
        )
        yield from track(held, "Blocks in memory", len(self.blocks))
        yield from map_shards(function, self.whole.rest, workers)
