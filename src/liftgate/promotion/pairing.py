"""A contender and the rival on the same rows, and the term that those add to a claim."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from liftgate.core.arrays import Flags, Floats
from liftgate.core.estimate import Estimate
from liftgate.decision import Allocation, Economics
from liftgate.estimation.contrast import contrast
from liftgate.estimation.doubly_robust import DoublyRobustScores
from liftgate.evaluation.breakdown import in_waves, wave_runs
from liftgate.evaluation.evidence import Evidence
from liftgate.evaluation.partitions import Partition
from liftgate.evaluation.value import difference, part_of
from liftgate.promotion.rivals import Rival
from liftgate.promotion.sequence import Increment


@dataclass(frozen=True, eq=False)
class Pairing:
    """Two allocations of the same cells, which no earlier look of the series has counted."""

    dr_scores: DoublyRobustScores
    economics: Economics
    contender: Allocation
    rival: Allocation
    cell_weights: Floats
    # For each further lot, its `terms` for these cells' waves.
    on_disk: Sequence[Sequence[Increment | None]] = ()

    def filter(self, keep: Flags) -> "Pairing":
        return Pairing(
            self.dr_scores.filter(keep),
            self.economics,
            part_of(self.contender, keep),
            part_of(self.rival, keep),
            self.cell_weights[keep],
        )

    @cached_property
    def term(self) -> Increment:
        return _total([self._own_term, *(terms[0] for terms in self.on_disk)])

    @cached_property
    def waves(self) -> list[range]:
        """None at all where there is only one."""
        runs = wave_runs(self.dr_scores.experiment)
        return runs if runs[1:] else []

    def terms_by_wave(self) -> list[Increment]:
        _, *by_wave = zip(self.terms(self.waves), *self.on_disk, strict=True)
        return list(map(_total, by_wave)) or [self.term]

    def terms(self, waves: Sequence[range]) -> list[Increment | None]:
        """Of these cells, and then of those in each run of waves."""
        parts = (in_waves(self.dr_scores.experiment, run) for run in waves)
        return [self._own_term, *(self.filter(p)._own_term if p.any() else None for p in parts)]

    @cached_property
    def _own_term(self) -> Increment:
        experiment = self.dr_scores.experiment
        weights, influence = difference(self.contender, self.rival)
        prices = self.economics.prices(experiment)
        gain = contrast(self.dr_scores, weights, prices, influence, self.cell_weights)
        shift = self._baseline_shift()
        plain = replace(
            gain,
            value=gain.value + shift.value,
            standard_error=float(np.hypot(gain.standard_error, shift.standard_error)),
            pooled_error=float(np.hypot(gain.pooled_error, shift.standard_error)),
        )
        return Increment(float(experiment.cells.count @ self.cell_weights), gain, plain)

    def _baseline_shift(self) -> Estimate:
        """What the arms' mean baselines differ by, in the mix of arms that is compared. Adjusting
        takes this out of the gain, which is wrong if the treatment moved a feature."""
        experiment, cells = self.dr_scores.experiment, self.dr_scores.experiment.cells
        cell_weights = self.cell_weights * experiment.rows / (cells.count @ self.cell_weights)
        mix = (cells.count * cell_weights) @ self.worth / experiment.rows
        mix[0] = -mix[1:].sum()
        centred = self.dr_scores.baseline - self.dr_scores.centres.take(cells.stratum)
        weight = cell_weights * mix[cells.arm] / experiment.propensity
        return experiment.average(weight * centred)

    @property
    def worth(self) -> Floats:
        """Cells × arms: what a unit of outcome under each arm adds to the gain."""
        experiment = self.dr_scores.experiment
        worth = difference(self.contender, self.rival)[0] * self.economics.prices(experiment).worth
        return np.broadcast_to(worth, (len(experiment.cells), len(experiment.arms)))


def _total(terms: Sequence[Increment | None]) -> Increment:
    found = [term for term in terms if term]
    return Increment.total(found) if found[1:] else found[0]


@dataclass(frozen=True, eq=False)
class Contest:
    """The steps' policies, and then each of `arms`, against the rival on some blocks."""

    rival: Rival
    policy_blocks: Flags
    arms: Sequence[str]
    arm_blocks: Flags

    def pairings(self, evidence: Evidence) -> list[Pairing | None]:
        """None for a contender without rows."""
        pairings = self._pairings(evidence.partition)
        waves = [pairing.waves if pairing else [] for pairing in pairings]
        on_disk = evidence.on_disk(partial(self._terms, waves))
        return [
            pairing
            and replace(
                pairing, on_disk=[partition[place] for partition in on_disk if partition[place]]
            )
            for place, pairing in enumerate(pairings)
        ]

    def _terms(
        self, waves: list[list[range]], partition: Partition
    ) -> list[list[Increment | None]]:
        pairs = zip(self._pairings(partition), waves, strict=True)
        return [pairing.terms(runs) if pairing else [] for pairing, runs in pairs]

    def _pairings(self, partition: Partition) -> list[Pairing | None]:
        return [self.of_policy(partition), *self.of_arms(partition)]

    def of_policy(self, partition: Partition) -> Pairing | None:
        if not (cells := self.policy_blocks.take(partition.block)).any():
            return None
        evaluation, judged = partition.evaluation, cells[partition.judged]
        dr_scores = evaluation.dr_scores.filter(judged)
        return Pairing(
            dr_scores,
            evaluation.economics,
            part_of(evaluation.allocation, judged),
            self.rival.allocate(dr_scores, partition.block[cells]),
            evaluation.cell_weights[judged],
        )

    def of_arms(self, partition: Partition) -> Sequence[Pairing | None]:
        if not (cells := self.arm_blocks.take(partition.block)).any():
            return [None] * len(self.arms)
        trained, dr_scores, precision = (
            partition.trained,
            partition.dr_scores.filter(cells),
            partition.precision[cells],
        )
        rival = self.rival.allocate(dr_scores, partition.block[cells])
        allocations = (trained.fixed_arm(arm).allocate(dr_scores.experiment) for arm in self.arms)
        return [Pairing(dr_scores, trained.economics, own, rival, precision) for own in allocations]
