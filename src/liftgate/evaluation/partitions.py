"""One partition of the evidence: its scores, and what each step's policy gives its people."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from liftgate.core.arrays import Flags, Floats, Integers
from liftgate.core.workers import Result
from liftgate.decision import Allocation, PricedModel
from liftgate.decision.averages import largest_arm
from liftgate.decision.rationing import Rationing
from liftgate.estimation.contrast import ContrastSums
from liftgate.estimation.doubly_robust import DoublyRobustScores
from liftgate.estimation.precision import wave_precision
from liftgate.evaluation.evaluation import Evaluation
from liftgate.evaluation.steps import Steps, block_of
from liftgate.evaluation.value import Valuation
from liftgate.experiment import CompressedLog

Allocator = Callable[[CompressedLog], Allocation]
# What some cells get, and which cells those are.
_Part = tuple[Allocation, Flags]
# The best single arm is given to the judged cells as one list, and to all cells as another.
_ON_JUDGED, _ON_ALL = -1, -2


def joined(parts: Sequence[_Part], experiment: CompressedLog) -> Allocation:
    """One allocation from those of separate cells. Any other cell gets no arm at all."""
    if len(parts) == 1 and parts[0][1].all():
        return parts[0][0]
    size = len(experiment.cells)
    shares, displacement = np.zeros((size, len(experiment.arms))), np.zeros(size)
    for allocation, cells in parts:
        shares[cells], displacement[cells] = allocation.shares, allocation.displacement
    return Allocation(shares, displacement)


@dataclass(frozen=True, eq=False)
class Partition:
    """Cells that are evidence, and the steps that may judge them."""

    dr_scores: DoublyRobustScores
    steps: Steps
    precision_by_wave: Floats
    # The steps' scores for the judged cells, if those were predicted before.
    known_scores: Floats | None = None
    # In a log of several partitions: how the limits fall on each of its `parts`, and the
    # `largest_arm` of its sample.
    rationing: Mapping[int, Rationing] = field(default_factory=dict)
    treating: Rationing | None = None

    @property
    def trained(self) -> PricedModel:
        return self.steps.trained

    @cached_property
    def block(self) -> Integers:
        return block_of(self.dr_scores.experiment)

    @cached_property
    def precision(self) -> Floats:
        return wave_precision(self.dr_scores.experiment, self.precision_by_wave)

    @cached_property
    def judged(self) -> Flags:
        return self.steps.judged.take(self.block)

    @cached_property
    def step_weights(self) -> Floats:
        """How much each cell counts in judging the steps' policies. A step counts by the root of
        its training rows, since a policy that has learned more has more gain to show."""
        sizes = np.sqrt([step.trained_on.rows for step in self.steps.policies.steps])
        weights: Floats = np.append(sizes, 0.0)[self.steps.of_block].take(self.block)
        return weights * self.precision

    @cached_property
    def step_allocation(self) -> Allocation:
        """What the steps' policies give each cell that they judge."""
        parts = [(self.evaluation.allocation, self.judged)] if self.judged.any() else []
        return joined(parts, self.dr_scores.experiment)

    @cached_property
    def _by_step(self) -> tuple[DoublyRobustScores, Floats, Floats, dict[int, _Part]]:
        """For the judged cells: their doubly robust scores, the steps' scores and effects, and what
        each step's policy gives its own."""
        dr_scores, block = self.dr_scores.filter(self.judged), self.block[self.judged]
        known, parts = self.known_scores, {}
        scores, effects = np.empty((2, len(block), len(dr_scores.experiment.arms)))
        for step, (policy, blocks) in enumerate(self.steps.judges):
            if (cells := blocks.take(block)).any():
                people, places = dr_scores.filter(cells).experiment, np.flatnonzero(cells)
                own = policy.cell_scores(people) if known is None else known[places]
                scores[places], effects[places] = own, policy.effects(own)
                parts[step] = self.rationing.get(step, policy.allocate)(people, own), cells
        return dr_scores, scores, effects, parts

    @cached_property
    def evaluation(self) -> Evaluation:
        """The steps' policies on the judged cells."""
        dr_scores, scores, effects, parts = self._by_step
        experiment = dr_scores.experiment
        return Evaluation(
            dr_scores,
            self.trained.economics,
            joined(list(parts.values()), experiment),
            self.trained.best_arm,
            self._best_arm(_ON_JUDGED, experiment, scores),
            treating=self.treating,
            given_weights=self.step_weights[self.judged],
            policy=self.trained,
            scores=scores,
            effects=effects,
            step=None
            if experiment.settings.holdout
            else self.steps.of_block.take(self.block[self.judged]),
        )

    @cached_property
    def single_arm(self) -> Valuation:
        """The best single arm was learned from nothing, so all cells judge it."""
        economics, arm = self.trained.economics, self.trained.best_arm
        given = self._best_arm(_ON_ALL, self.dr_scores.experiment)
        weights, treating = self.precision, self.treating
        return Valuation(
            self.dr_scores, economics, given, arm, given, given_weights=weights, treating=treating
        )

    def _best_arm(
        self, part: int, people: CompressedLog, scores: Floats | None = None
    ) -> Allocation:
        return (self.rationing.get(part) or self.trained.single_arm().allocate)(people, scores)

    @property
    def parts(self) -> dict[int, tuple[Allocation, Flags]]:
        """Each allocation that meets the limits on its own, with its blocks."""
        judges, judged = self.steps.judges, self.steps.judged
        parts = {step: (own, judges[step][1]) for step, (own, _) in self._by_step[-1].items()}
        if parts:
            parts[_ON_JUDGED] = self.evaluation.best_arm_allocation, judged
        return parts | {_ON_ALL: (self.single_arm.allocation, np.ones_like(judged))}

    def totals(self) -> tuple[dict[str, ContrastSums], dict[str, ContrastSums]]:
        """Of the steps' policies, and of the single arm."""
        return self.evaluation.totals() if self.judged.any() else {}, self.single_arm.totals()

    def against(self, other: Allocator, single_arm: bool) -> ContrastSums | None:
        if not (single_arm or self.judged.any()):
            return None
        valuation = self.single_arm if single_arm else self.evaluation
        return valuation.sums_against(other(valuation.dr_scores.experiment))

    def without_rows(self, rationing: Mapping[int, Rationing]) -> "Partition":
        """What `of_other` needs: the baseline, the weights and how the limits fall."""
        bare = self.dr_scores.without_rows()
        treating = largest_arm(self.trained.economics, self.dr_scores.experiment)
        return replace(
            self, dr_scores=bare, known_scores=None, rationing=rationing, treating=treating
        )

    def of_other(
        self,
        statistic: Callable[["Partition"], Result],
        is_evidence: Callable[[CompressedLog], Flags],
        other: CompressedLog,
    ) -> Result | None:
        """The statistic of another partition of the same log."""
        counts = is_evidence(other) & (wave_precision(other, self.precision_by_wave) > 0)
        if not counts.any():
            return None
        dr_scores = self.dr_scores.of_others(other.filter(counts, recount=False))
        return statistic(replace(self, dr_scores=dr_scores))
