"""Evidence in lots: the cells in memory, and then each shard of those on disk."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from liftgate.core.arrays import Flags, Floats, Integers
from liftgate.core.workers import Result, Workers
from liftgate.decision import Allocation, Policy
from liftgate.estimation.contrast import Contrast
from liftgate.estimation.doubly_robust import DoublyRobustScores
from liftgate.estimation.outliers import HeaviestRow
from liftgate.estimation.precision import WavePrecision
from liftgate.evaluation.evaluation import Evaluation
from liftgate.evaluation.steps import Steps, block_of
from liftgate.evaluation.value import Gains, Valuation
from liftgate.experiment import Experiment
from liftgate.experiment.shards import Shard, map_shards

Allocator = Callable[[Experiment], Allocation]


def joined(parts: Sequence[tuple[Allocation, Flags]], arms: int) -> Allocation:
    """One allocation from those of separate cells, which together are all cells."""
    if len(parts) == 1:
        return parts[0][0]
    shares, displacement = np.zeros((len(parts[0][1]), arms)), np.zeros(len(parts[0][1]))
    for allocation, cells in parts:
        shares[cells], displacement[cells] = allocation.shares, allocation.displacement
    return Allocation(shares, displacement)


@dataclass(frozen=True, eq=False)
class Partition:
    """Cells that are evidence, and the steps that may judge them."""

    dr_scores: DoublyRobustScores
    steps: Steps
    # The blocks that the cells in memory have, which are the only ones that count.
    blocks: Flags
    wave_precision: WavePrecision

    @property
    def trained(self) -> Policy:
        return self.steps.trained

    @cached_property
    def block(self) -> Integers:
        return block_of(self.dr_scores.experiment)

    @cached_property
    def precision(self) -> Floats:
        return self.wave_precision.of_cells(self.dr_scores.experiment)

    @cached_property
    def judged(self) -> Flags:
        return self.steps.judged.take(self.block)

    @cached_property
    def evaluation(self) -> Evaluation:
        """The steps' policies on the judged cells. A step counts by the root of its training
        rows, since a policy that has learned more has more gain to show."""
        dr_scores, block = self.dr_scores.filter(self.judged), self.block[self.judged]
        experiment, arms = dr_scores.experiment, len(dr_scores.experiment.arms)
        scores, effects = (np.empty((len(experiment.cells), arms)) for _ in range(2))
        parts = []
        for policy, blocks in self.steps.judges:
            if (cells := blocks.take(block)).any():
                people, places = dr_scores.filter(cells).experiment, np.flatnonzero(cells)
                scores[places] = own = policy.cell_scores(people)
                effects[places] = policy.effects(own)
                parts.append((policy.allocate(people, own), cells))
        sizes = np.sqrt([step.trained_on.rows for step in self.steps.policies.steps])
        step = self.steps.of_block.take(block)
        return Evaluation(
            dr_scores,
            self.trained.economics,
            joined(parts, arms),
            self.trained.best_arm,
            self.trained.single_arm().allocate(experiment, scores),
            given_weights=sizes.take(step) * self.precision[self.judged],
            policy=self.trained,
            scores=scores,
            effects=effects,
            step=None if experiment.settings.holdout else step,
        )

    @cached_property
    def single_arm(self) -> Valuation:
        """The best single arm was learned from nothing, so all cells judge it."""
        trained = self.trained
        allocation = trained.single_arm().allocate(self.dr_scores.experiment)
        return Valuation(
            self.dr_scores,
            trained.economics,
            allocation,
            trained.best_arm,
            allocation,
            given_weights=self.precision,
        )

    def gains(self) -> tuple[Gains | None, Gains]:
        """Of the steps' policies, if they judge anybody, and of the single arm."""
        return self.evaluation.gains() if self.judged.any() else None, self.single_arm.gains()

    def against(self, other: Allocator, single_arm: bool) -> Contrast | None:
        if not (single_arm or self.judged.any()):
            return None
        valuation = self.single_arm if single_arm else self.evaluation
        return valuation.contrast_with(other(valuation.dr_scores.experiment))

    def map_shards(
        self,
        function: Callable[["Partition"], Result],
        shards: Sequence[Shard[Experiment]],
        workers: Workers,
    ) -> Iterator[Result]:
        """Its result for each shard that holds evidence. Each is a fair sample, so limits
        hold on it as on a list. The baseline and the weights are this lot's."""
        if shards:
            like = Partition(
                self.dr_scores.without_rows(), self.steps, self.blocks, self.wave_precision
            )
            for results in map_shards(partial(like._of_shard, function), shards, workers):
                yield from results

    def _of_shard(
        self, function: Callable[["Partition"], Result], shard: Experiment
    ) -> list[Result]:
        counts = np.append(self.blocks, False).take(block_of(shard), mode="clip")
        counts &= self.wave_precision.of_cells(shard) > 0
        heaviest = HeaviestRow.of(shard, self.trained.economics.direction)
        counts[heaviest.cell] &= not heaviest.flatters
        if not counts.any():
            return []
        dr_scores = self.dr_scores.of_others(shard.filter(counts, recount=False))
        return [function(Partition(dr_scores, self.steps, self.blocks, self.wave_precision))]
