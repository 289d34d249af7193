"""Sequential validation: each step is judged by the policy trained on the steps before it."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from liftgate.core.arrays import Flags
from liftgate.core.estimate import Estimate
from liftgate.core.workers import THIS_PROCESS, Result, Workers
from liftgate.decision import Policy
from liftgate.estimation.doubly_robust import DoublyRobustScores
from liftgate.estimation.outliers import HeaviestRow
from liftgate.estimation.precision import WavePrecision
from liftgate.evaluation.breakdown import gain_by_group, gain_by_wave
from liftgate.evaluation.evaluation import Evaluation
from liftgate.evaluation.partitions import Allocator, Partition
from liftgate.evaluation.steps import Blocks, Steps, is_sampled
from liftgate.evaluation.value import Gains, Valuation
from liftgate.experiment import Experiment


@dataclass(frozen=True, eq=False)
class Candidate:
    """What stands for promotion, with its figures."""

    policy: Policy
    valuation: Valuation
    # It gives everybody the best single arm, as far as the limits allow.
    is_single_arm: bool
    # The trained policy gave way to that arm.
    fell_back: bool


@dataclass(frozen=True, eq=False)
class Evidence:
    """An experiment, with the policy that was trained on it and the policies of its steps."""

    blocks: Blocks
    all_steps: Steps
    workers: Workers = THIS_PROCESS

    @property
    def experiment(self) -> Experiment:
        return self.blocks.experiment

    @property
    def trained(self) -> Policy:
        return self.all_steps.trained

    @cached_property
    def heaviest_row(self) -> HeaviestRow:
        return HeaviestRow.of(self.experiment, self.trained.economics.direction)

    @cached_property
    def usable(self) -> Flags:
        """The cells that are evidence: all, a locked holdout, or the judged ones among millions."""
        experiment = self.experiment
        usable = self.all_steps.judged.take(self.blocks.of_cell)
        if experiment.settings.holdout is None and not is_sampled(experiment, ~usable):
            usable[:] = True
        usable[self.heaviest_row.cell] &= not self.heaviest_row.flatters
        return usable

    @cached_property
    def partition(self) -> Partition:
        """The usable cells."""
        usable, blocks = self.usable, self.blocks
        experiment = self.experiment if usable.all() else self.experiment.filter(usable)
        present = np.bincount(blocks.of_cell[usable], minlength=len(blocks.people)) > 0
        dr_scores = DoublyRobustScores.doubly_robust(experiment)
        return Partition(dr_scores, self.all_steps, present, WavePrecision.of(experiment))

    @property
    def dr_scores(self) -> DoublyRobustScores:
        return self.partition.dr_scores

    def on_disk(self, function: Callable[[Partition], Result]) -> list[Result]:
        """Its result for each further lot. The errors of lots add up only if no cluster, and no
        person who returns, is in two of them; so with either there are none."""
        shards = self.experiment.rest if self.experiment.cells.unit is None else ()
        return list(self.partition.map_shards(function, shards, self.workers))

    @cached_property
    def _gains_on_disk(self) -> list[tuple[Gains | None, Gains]]:
        return self.on_disk(Partition.gains)

    @cached_property
    def evaluation(self) -> Evaluation:
        on_disk = [gains for gains, _ in self._gains_on_disk if gains]
        return replace(self.partition.evaluation, on_disk=on_disk).checked()

    @cached_property
    def candidate(self) -> Candidate:
        """The trained policy, unless the best single arm does better by a standard error, or
        alone keeps the guardrails."""
        trained, evaluation = self.trained, self.evaluation
        single = replace(
            self.partition.single_arm, on_disk=[gains for _, gains in self._gains_on_disk]
        )
        if evaluation.is_single_arm:
            return Candidate(trained, single, True, False)
        lead = evaluation.against_best_arm
        gives_way = lead.value < -lead.standard_error
        if _keeps_guardrails(evaluation):
            gives_way = gives_way and _keeps_guardrails(single)
        else:
            gives_way = single.against_control.value > 0 and _keeps_guardrails(single)
        if gives_way:
            return Candidate(trained.single_arm(), single, True, True)
        return Candidate(trained, evaluation, False, False)

    def gain_over(self, other: Allocator) -> Estimate:
        """The candidate's."""
        valuation = self.candidate.valuation
        own = valuation.against(other(valuation.dr_scores.experiment))
        on_disk = self.on_disk(
            partial(Partition.against, other=other, single_arm=self.candidate.is_single_arm)
        )
        return valuation.with_disk(own, [each for each in on_disk if each]).estimate()

    def metrics(self, by: Sequence[str] = ()) -> dict[str, Any]:
        """The content of reports/metrics.json. Gains and sizes are the candidate's. The lead over
        the best single arm and the rankings are the trained policy's."""
        candidate, valuation = self.candidate, self.candidate.valuation
        return (
            valuation.metrics()
            | self.evaluation.ranking_metrics()
            | {
                "gain_over_best_arm": asdict(self.gain_over_best_arm),
                "gain_by_wave": gain_by_wave(valuation),
                "groups": {name: gain_by_group(valuation, name) for name in by},
                "heaviest_row": self.heaviest_row.share,
                "heaviest_row_left_out": self.heaviest_row.flatters,
                "personalised": not candidate.is_single_arm,
            }
        )

    @property
    def gain_over_best_arm(self) -> Estimate:
        candidate = self.candidate
        return (self.evaluation if candidate.fell_back else candidate.valuation).gain_over_best_arm


def _keeps_guardrails(valuation: Valuation) -> bool:
    return all(effect.passed for effect in valuation.guardrails)
