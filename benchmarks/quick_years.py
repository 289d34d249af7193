"""Years of weekly runs for benchmarks/gate.py, without reading rows or fitting models.

The estimator, the change test, the gate and the rule of `--explore auto` are liftgate's own. A week
is drawn as counts for four groups, and the learner is each group's difference in means so far.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from liftgate.allocation.problem import AllocationProblem
from liftgate.allocation.softmax import Softmax
from liftgate.decision import Allocation
from liftgate.estimation.doubly_robust import DoublyRobustScores
from liftgate.estimation.precision import wave_precision
from liftgate.evaluation.value import control_for_all, gain_sums
from liftgate.experiment import CompressedLog
from liftgate.experiment.cells import Cells
from liftgate.experiment.design import Design
from liftgate.promotion.changes import find_change
from liftgate.promotion.gate import decide
from liftgate.promotion.settings import PromoteSettings
from liftgate.promotion.state import GateEvidence, GateState, Nominee, Period, gain_of

RATE, GROUPS = 0.1, 4
ARM, GROUP = np.tile([0, 1], GROUPS), np.arange(GROUPS).repeat(2)
TEMPLATE = CompressedLog.from_frame(
    pd.DataFrame({"arm": [0, 1] * 2, "y": [0, 0, 1, 1]}), treatment="arm", control=0, outcome="y"
)


def week(random, rows, effect, chance):
    """An experiment in which each group gets the offer with its `chance`."""
    chances = np.column_stack([1 - chance, chance])
    count = np.maximum(random.multinomial(rows, chances.ravel() / GROUPS), 1).astype(float)
    mean = random.binomial(count.astype(int), RATE + effect * ARM) / count
    moments = {"count": count, "mean": mean, "squares": count * mean * (1 - mean)}
    cells = Cells.of({"features": np.zeros((len(ARM), 0)), "arm": ARM, "design": GROUP, **moments})
    flags = np.zeros(GROUPS, dtype=bool)
    return replace(TEMPLATE, cells=cells, design=Design(chances, flags, ~flags))


def increment(experiment, treated):
    scores = DoublyRobustScores.unadjusted(experiment)
    allocation = Allocation(np.column_stack([1 - treated, treated])[GROUP])
    rival, weights = control_for_all(experiment), wave_precision(experiment)
    return gain_sums(scores, allocation, rival, None, weights).by_group()[0]


def explored(effects, arm_rows, has_champion):
    """Each group's chance of the offer under `--explore auto`."""
    gains = np.column_stack([np.zeros(GROUPS), np.maximum(effects, 0) if has_champion else effects])
    softmax = Softmax.of(arm_rows, np.sqrt(RATE * (1 - RATE)), is_proven=has_champion)
    return softmax.probabilities(AllocationProblem(gains, np.ones(GROUPS), (), (1,)))[:, 1]


def year(random, rows, effect, explores=True, has_champion=False):
    """Each week's decision. A champion gives the offer to all, and so does not learn."""
    state, periods, totals = GateState(), [], np.zeros((2, len(ARM)))
    lead, chance = np.zeros(GROUPS), np.full(GROUPS, 0.5)
    in_use, settings = (("champion", 1),) if has_champion else (), PromoteSettings()
    for run in range(52):
        experiment = week(random, rows, effect, chance)
        for_all = increment(experiment, np.ones(GROUPS))
        sums = {gain_of("arm 1", "control"): for_all}
        if has_champion:
            sums[gain_of("champion", "control")] = for_all
        else:
            # The first run's steps are left out: a random rule stands in for them.
            treated = lead > 0 if run else random.random(GROUPS) < 0.5
            sums[gain_of("policy", "control")] = increment(experiment, 1.0 * treated)
        periods.append(Period("all", run, sums))
        totals += [experiment.cells.count * experiment.cells.mean, experiment.cells.count]
        means, people = (totals[0] / totals[1]).reshape(-1, 2), totals[1].reshape(-1, 2)
        lead = means[:, 1] - means[:, 0]
        chance = explored(lead, people.sum(axis=0), has_champion) if explores else chance
        candidate = None if has_champion else Nominee("policy", "arm 1")
        shown = GateEvidence(tuple(periods), settings, (), in_use, candidate, ("arm 1",))
        while found := find_change(state, shown):
            shown = replace(shown, change=found)
        yield (decision := decide(state, shown))
        state = decision.state


def launches(rows, effect, replicates, explores=True):
    random = np.random.default_rng(9)
    years = (year(random, rows, effect, explores) for _ in range(replicates))
    return np.mean([any(not each.entry.failed for each in decisions) for decisions in years])


def withdrawals(rows, effect, replicates):
    random = np.random.default_rng(10)
    years = (year(random, rows, effect, has_champion=True) for _ in range(replicates))
    return np.mean([any(each.withdrawals for each in decisions) for decisions in years])
