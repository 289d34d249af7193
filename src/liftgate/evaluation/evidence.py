"""Sequential validation: each step is judged by the policy trained on the steps before it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from liftgate.core.arrays import Flags
from liftgate.core.estimate import Estimate
from liftgate.core.workers import Result
from liftgate.decision import Allocation, PricedModel
from liftgate.decision.rationing import Demand, Rationing
from liftgate.estimation.contrast import ContrastSums
from liftgate.estimation.doubly_robust import DoublyRobustScores
from liftgate.estimation.outliers import HeaviestRow
from liftgate.estimation.precision import precision_by_wave
from liftgate.evaluation.breakdown import gain_by_group, gain_by_wave
from liftgate.evaluation.evaluation import Evaluation
from liftgate.evaluation.partitions import Allocator, Partition
from liftgate.evaluation.steps import Blocks, Steps, block_of
from liftgate.evaluation.value import Valuation
from liftgate.experiment import CompressedLog

Key = TypeVar("Key")


@dataclass(frozen=True, eq=False)
class Candidate:
    """What stands for promotion, with its figures."""

    policy: PricedModel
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
    # The same cells and models under other terms. No score depends on the terms.
    earlier: Partition | None = None

    @property
    def experiment(self) -> CompressedLog:
        return self.blocks.experiment

    @property
    def trained(self) -> PricedModel:
        return self.all_steps.trained

    @cached_property
    def heaviest_row(self) -> HeaviestRow:
        direction = self.trained.economics.direction
        return HeaviestRow.of(self.experiment, direction, self.blocks.workers)

    @cached_property
    def usable(self) -> Flags:
        """The blocks that are evidence: all, a locked holdout, or the judged ones among millions
        of rows that hardly pool."""
        people, judged = self.blocks.people, self.all_steps.judged
        only_judged = self.blocks.is_vast(~judged) or self.experiment.settings.holdout is not None
        return np.asarray(people.any(axis=1) & (judged | (not only_judged)))

    @cached_property
    def partition(self) -> Partition:
        """The usable cells of the sample, on which all that is not a sum is fitted."""
        if (earlier := self.earlier) is not None:
            return replace(earlier, steps=self.all_steps, known_scores=earlier.evaluation.scores)
        sample = self.blocks.sample
        counts = self._counts(sample)
        people = sample if counts.all() else sample.filter(counts)
        dr_scores = DoublyRobustScores.doubly_robust(people)
        guarded = (rail.outcome for rail in self.trained.economics.guardrails)
        dr_scores = replace(dr_scores, side_outcomes={y: dr_scores.of_outcome(y) for y in guarded})
        return Partition(dr_scores, self.all_steps, precision_by_wave(people))

    @property
    def _counts(self) -> Callable[[CompressedLog], Flags]:
        return partial(_is_evidence, self.usable, self.heaviest_row)

    @property
    def dr_scores(self) -> DoublyRobustScores:
        return self.partition.dr_scores

    @property
    def is_sampled(self) -> bool:
        return self.blocks.sample.rows < self.experiment.rows

    def sum(self, statistic: Callable[[Partition], Result]) -> Result:
        """The total of `statistic` over all usable rows. It must be picklable."""
        if not self.is_sampled:
            return statistic(self.partition)
        of_partition = partial(self._without_rows.of_other, statistic, self._counts)
        total = self.experiment.sum(of_partition, self.blocks.workers)
        assert total is not None
        return total

    @cached_property
    def _without_rows(self) -> Partition:
        is_limited = self.trained.economics.is_limited
        return self.partition.without_rows(
            self.rationed(self.partition.parts) if is_limited else {}
        )

    def rationed(self, parts: Mapping[Key, tuple[Allocation, Flags]]) -> dict[Key, Rationing]:
        """How the limits fall on all rows, for allocations of some blocks of the sample.

        Prices from a sample of whole units will do, since the displacement makes up for their
        error. A random cut has no such term, and thinned clusters differ more than whole ones.
        """
        found = {key: own.rationing for key, (own, _) in parts.items() if own.rationing}
        is_thinned = self.blocks.sample.thinned_to < 1
        anew = {
            key: (own, parts[key][1]) for key, own in found.items() if is_thinned or own.at_random
        }
        if not (anew and self.is_sampled):
            return found
        demands = self.experiment.sum(partial(_demands, anew, self._counts), self.blocks.workers)
        return found | {key: found[key].meeting(demand) for key, demand in demands.items()}

    @cached_property
    def _whole_log(self) -> tuple[dict[str, ContrastSums], dict[str, ContrastSums]]:
        return self.sum(Partition.totals) if self.is_sampled else ({}, {})

    @cached_property
    def evaluation(self) -> Evaluation:
        return replace(self.partition.evaluation, whole_log=self._whole_log[0]).checked()

    @property
    def choices(self) -> int:
        """The arms among which the best single one was chosen by the rows that judge it."""
        return len(self.experiment.arms) - 1 if self.experiment.settings.holdout is None else 1

    @cached_property
    def candidate(self) -> Candidate:
        """The trained policy, unless the best single arm does better by a standard error, or
        alone keeps the guardrails."""
        trained, evaluation = self.trained, self.evaluation
        single = replace(
            self.partition.single_arm, whole_log=self._whole_log[1], choices=self.choices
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

    def gain_over(self, other: Allocator) -> Estimate | None:
        """The candidate's. None if the arms of the two were never open together."""
        single_arm = self.candidate.is_single_arm
        if self.is_sampled:
            blocks = self.usable if single_arm else self.all_steps.judged
            given = other(self.candidate.valuation.dr_scores.experiment)
            other = self.rationed({0: (given, blocks)}).get(0, other)
        sums = self.sum(partial(Partition.against, other=other, single_arm=single_arm))
        choices = self.candidate.valuation.choices
        return sums.contrast().estimate(choices) if sums and sums.rows else None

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


def _is_evidence(usable: Flags, heaviest: HeaviestRow, people: CompressedLog) -> Flags:
    return usable.take(block_of(people)) & heaviest.spares(people.cells)


def _demands(
    parts: Mapping[Key, tuple[Rationing, Flags]],
    is_evidence: Callable[[CompressedLog], Flags],
    people: CompressedLog,
) -> dict[Key, Demand]:
    counts, block, found = is_evidence(people), block_of(people), {}
    for key, (rationing, blocks) in parts.items():
        if (cells := counts & blocks.take(block)).any():
            found[key] = rationing.demand(people.filter(cells, recount=False))
    return found


def _keeps_guardrails(valuation: Valuation) -> bool:
    return all(effect.passed for effect in valuation.guardrails)
