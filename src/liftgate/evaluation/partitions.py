"""One partition of the evidence: its scores, and what each step's policy gives its people."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from liftgate.core.arrays import Flags, Floats, Integers
from liftgate.core.workers import Result
from liftgate.decision import Allocation, Policy
from liftgate.estimation.contrast import ContrastSums
from liftgate.estimation.doubly_robust import DoublyRobustScores
from liftgate.estimation.outliers import HeaviestRow
from liftgate.estimation.precision import WavePrecision
from liftgate.evaluation.evaluation import Evaluation
from liftgate.evaluation.steps import Steps, block_of
from liftgate.evaluation.value import Totals, Valuation
from liftgate.experiment import Experiment

Allocator = Callable[[Experiment], Allocation]


def joined(parts: Sequence[tuple[Allocation, Flags]], size: int, arms: int) -> Allocation:
    """One allocation from those of separate cells. Any other cell gets no arm at all."""
    if len(parts) == 1 and parts[0][1].all():
        return parts[0][0]
    shares, displacement = np.zeros((size, arms)), np.zeros(size)
    for allocation, cells in parts:
        shares[cells], displacement[cells] = allocation.shares, allocation.displacement
    return Allocation(shares, displacement)


@dataclass(frozen=True, eq=False)
class Partition:
    """Cells that are evidence, and the steps that may judge them."""

    dr_scores: DoublyRobustScores
    steps: Steps
    # The blocks that are evidence.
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
            joined(parts, len(block), arms),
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

    def totals(self) -> tuple[Totals | None, Totals]:
        """Of the steps' policies, if they judge anybody, and of the single arm."""
        return self.evaluation.totals() if self.judged.any() else None, self.single_arm.totals()

    def against(self, other: Allocator, single_arm: bool) -> ContrastSums | None:
        if not (single_arm or self.judged.any()):
            return None
        valuation = self.single_arm if single_arm else self.evaluation
        return valuation.sums_against(other(valuation.dr_scores.experiment))

    def of_other(
        self, statistic: Callable[["Partition"], Result], other: Experiment
    ) -> Result | None:
        """The statistic of another partition, with this one's baseline and weights."""
        counts = self.blocks.take(block_of(other))
        counts &= self.wave_precision.of_cells(other) > 0
        heaviest = HeaviestRow.of(other, self.trained.economics.direction)
        counts[heaviest.cell] &= not heaviest.flatters
        if not counts.any():
            return None
        dr_scores = self.dr_scores.of_others(other.filter(counts, recount=False))
        return statistic(replace(self, dr_scores=dr_scores))
