"""Every contender on the same rows: the running sums that the gate reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import compress, product

import numpy as np

from liftgate.core.arrays import Flags, Floats, Integers, sum_by
from liftgate.decision import Allocation
from liftgate.estimation.contrast import ContrastSums
from liftgate.evaluation.evidence import Evidence
from liftgate.evaluation.partitions import Allocator, Partition
from liftgate.evaluation.value import Valuation, difference, gain_sums
from liftgate.experiment.contents import MOST_ARRIVALS
from liftgate.promotion.rivals import Rival
from liftgate.promotion.state import CHAMPION, CONTROL, POLICY, Period, change_in, gain_of


@dataclass(frozen=True, eq=False)
class Contest:
    # All but `POLICY`, by name.
    contenders: Mapping[str, Rival]
    # Who is compared with whom, and whose guardrails are measured.
    pairs: Sequence[tuple[str, str]]
    guarded: Sequence[str]
    # For a contender, the blocks on which it is compared with the champion, if not on all.
    fair_to_champion: Mapping[str, Flags]

    def periods(self, evidence: Evidence) -> tuple[Period, ...]:
        # A period so small that the sample lacks it has no precision, and counts for nothing.
        keys, waves = np.unique(evidence.dr_scores.experiment.period), evidence.experiment.waves
        is_rationed = evidence.is_sampled and evidence.trained.economics.is_limited
        sums = evidence.sum(
            partial((self._rationed(evidence) if is_rationed else self)._sums, keys)
        )
        increments = {name: each.by_group() for name, each in sums.items() if each.rows}
        return tuple(
            Period(
                waves[key // MOST_ARRIVALS],
                key % MOST_ARRIVALS,
                {name: found[place] for name, found in increments.items() if place in found},
            )
            for place, key in enumerate(keys.tolist())
        )

    def _rationed(self, evidence: Evidence) -> "Contest":
        parts = {name: each.parts(evidence.partition) for name, each in self.contenders.items()}
        found = evidence.rationed({(name, n): own[n] for name, own in parts.items() for n in own})
        contenders = {
            name: replace(
                each, rationing={n: found[whose, n] for whose, n in found if whose == name}
            )
            for name, each in self.contenders.items()
        }
        return replace(self, contenders=contenders)

    def _sums(self, keys: Integers, partition: Partition) -> dict[str, ContrastSums]:
        dr_scores, economics = partition.dr_scores, partition.trained.economics
        place = np.searchsorted(keys, dr_scores.experiment.period, side="right") - 1
        by_period, prices = (place.clip(min=0), len(keys)), economics.prices(dr_scores.experiment)

        @cache
        def entry(contender: str) -> tuple[Allocation, Floats]:
            """What it gives each cell, and how much the cell counts in judging it."""
            if contender == POLICY:
                return partition.step_allocation, partition.step_weights
            return self.contenders[contender].allocate(partition), partition.precision

        sums = {}
        for contender, rival in self.pairs:
            (first, weights), (second, _) = entry(contender), entry(rival)
            if rival == CHAMPION and contender in self.fair_to_champion:
                weights = weights * self.fair_to_champion[contender].take(partition.block)
            gain = gain_sums(dr_scores, first, second, prices, weights, *by_period)
            sums[gain_of(contender, rival)] = gain
        for contender, rail in product(self.guarded, economics.guardrails):
            (first, weights), (second, _) = entry(contender), entry(CONTROL)
            scores = dr_scores.of_outcome(rail.outcome)
            change = gain_sums(scores, first, second, None, weights, *by_period)
            sums[change_in(rail.outcome, contender)] = change
        return sums


def silent_arm(valuation: Valuation, rival: Allocator) -> str | None:
    """An arm whose amounts count against the gain, and which has none. One rare purchase of an
    unknown size could close any gap."""
    experiment = valuation.dr_scores.experiment
    if experiment.binary or not valuation.dr_scores.noise.skew.any():
        return None
    cells, arms = experiment.cells, len(experiment.arms)
    sizes = sum_by(cells.arm, np.abs(cells.mean) + cells.squares, arms)
    if sizes.all():
        return None
    worth = difference(valuation.allocation, rival(experiment))[0] * valuation.prices.worth
    counts_against = cells.count @ np.broadcast_to(worth, (len(cells), arms)) < 0
    return next(compress(experiment.arms, (sizes == 0) & counts_against), None)
