"""A contender and the rival on the same rows, and the term that those add to a claim."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from liftgate.core.arrays import Flags, Floats
from liftgate.core.estimate import Estimate
from liftgate.decision import Allocation, Economics
from liftgate.estimation.contrast import contrast
from liftgate.estimation.rewards import Rewards
from liftgate.evaluation.breakdown import in_waves, wave_runs
from liftgate.evaluation.evidence import Evidence
from liftgate.evaluation.lots import Lot
from liftgate.evaluation.value import difference, part_of
from liftgate.promotion.rivals import Rival
from liftgate.promotion.sequence import Term


@dataclass(frozen=True, eq=False)
class Pairing:
    """Two allocations of the same cells, which no earlier look of the series has counted."""

    rewards: Rewards
    economics: Economics
    contender: Allocation
    rival: Allocation
    emphasis: Floats
    # For each further lot, its `terms` for these cells' waves.
    on_disk: Sequence[Sequence[Term | None]] = ()

    def among(self, keep: Flags) -> "Pairing":
        return Pairing(
            self.rewards.where(keep),
            self.economics,
            part_of(self.contender, keep),
            part_of(self.rival, keep),
            self.emphasis[keep],
        )

    @cached_property
    def term(self) -> Term:
        return _total([self._own_term, *(terms[0] for terms in self.on_disk)])

    @cached_property
    def waves(self) -> list[range]:
        """None at all where there is only one."""
        runs = wave_runs(self.rewards.experiment)
        return runs if runs[1:] else []

    def terms_by_wave(self) -> list[Term]:
        _, *by_wave = zip(self.terms(self.waves), *self.on_disk, strict=True)
        return list(map(_total, by_wave)) or [self.term]

    def terms(self, waves: Sequence[range]) -> list[Term | None]:
        """Of these cells, and then of those in each run of waves."""
        parts = (in_waves(self.rewards.experiment, run) for run in waves)
        return [self._own_term, *(self.among(p)._own_term if p.any() else None for p in parts)]

    @cached_property
    def _own_term(self) -> Term:
        experiment = self.rewards.experiment
        weights, influence = difference(self.contender, self.rival)
        prices = self.economics.prices(experiment)
        gain = contrast(self.rewards, weights, prices, influence, self.emphasis)
        shift = self._baseline_shift()
        plain = replace(
            gain,
            value=gain.value + shift.value,
            standard_error=float(np.hypot(gain.standard_error, shift.standard_error)),
            pooled_error=float(np.hypot(gain.pooled_error, shift.standard_error)),
        )
        return Term(float(experiment.cells.count @ self.emphasis), gain, plain)

    def _baseline_shift(self) -> Estimate:
        """What the arms' mean baselines differ by, in the mix of arms that is compared. Adjusting
        takes this out of the gain, which is wrong if the treatment moved a feature."""
        experiment, cells = self.rewards.experiment, self.rewards.experiment.cells
        emphasis = self.emphasis * experiment.rows / (cells.count @ self.emphasis)
        mix = (cells.count * emphasis) @ self.worth / experiment.rows
        mix[0] = -mix[1:].sum()
        centred = self.rewards.baseline - self.rewards.centres.take(cells.stratum)
        weight = emphasis * mix[cells.arm] / experiment.propensity
        return experiment.average(weight * centred)

    @property
    def worth(self) -> Floats:
        """Cells × arms: what a unit of outcome under each arm adds to the gain."""
        experiment = self.rewards.experiment
        worth = difference(self.contender, self.rival)[0] * self.economics.prices(experiment).worth
        return np.broadcast_to(worth, (len(experiment.cells), len(experiment.arms)))


def _total(terms: Sequence[Term | None]) -> Term:
    found = [term for term in terms if term]
    return Term.total(found) if found[1:] else found[0]


@dataclass(frozen=True, eq=False)
class Contest:
    """The steps' policies, and then each of `arms`, against the rival on some blocks."""

    rival: Rival
    policy_blocks: Flags
    arms: Sequence[str]
    arm_blocks: Flags

    def pairings(self, evidence: Evidence) -> list[Pairing | None]:
        """None for a contender without rows."""
        pairings = self._pairings(evidence.lot)
        waves = [pairing.waves if pairing else [] for pairing in pairings]
        on_disk = evidence.on_disk(partial(self._terms, waves))
        return [
            pairing and replace(pairing, on_disk=[lot[place] for lot in on_disk if lot[place]])
            for place, pairing in enumerate(pairings)
        ]

    def _terms(self, waves: list[list[range]], lot: Lot) -> list[list[Term | None]]:
        pairs = zip(self._pairings(lot), waves, strict=True)
        return [pairing.terms(runs) if pairing else [] for pairing, runs in pairs]

    def _pairings(self, lot: Lot) -> list[Pairing | None]:
        return [self.of_policy(lot), *self.of_arms(lot)]

    def of_policy(self, lot: Lot) -> Pairing | None:
        if not (cells := self.policy_blocks.take(lot.block)).any():
            return None
        evaluation, judged = lot.evaluation, cells[lot.judged]
        rewards = evaluation.rewards.where(judged)
        return Pairing(
            rewards,
            evaluation.economics,
            part_of(evaluation.allocation, judged),
            self.rival.allocate(rewards, lot.block[cells]),
            evaluation.emphasis[judged],
        )

    def of_arms(self, lot: Lot) -> Sequence[Pairing | None]:
        if not (cells := self.arm_blocks.take(lot.block)).any():
            return [None] * len(self.arms)
        trained, rewards, precision = lot.trained, lot.rewards.where(cells), lot.precision[cells]
        rival = self.rival.allocate(rewards, lot.block[cells])
        allocations = (trained.fixed_arm(arm).allocate(rewards.experiment) for arm in self.arms)
        return [Pairing(rewards, trained.economics, own, rival, precision) for own in allocations]
