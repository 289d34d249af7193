"""What a candidate has to beat, and on which rows that is fair."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from liftgate.core.arrays import Flags, Floats, Integers
from liftgate.core.errors import SettingsError
from liftgate.decision import Allocation, Economics, Policy
from liftgate.estimation.doubly_robust import DoublyRobustScores
from liftgate.evaluation.evidence import Evidence
from liftgate.evaluation.partitions import Allocator, joined
from liftgate.evaluation.steps import StepPolicies, Steps, fair_steps
from liftgate.experiment import Experiment
from liftgate.promotion.settings import Incumbent
from liftgate.schema.labels import find_label, match_label
from liftgate.schema.rows import find_column, require_column
from liftgate.schema.settings import DataSettings


@dataclass(frozen=True, eq=False)
class Champion:
    number: int
    policy: Policy
    # None where nothing is known of its training rows.
    steps: StepPolicies | None
    # It saw no row that was first read after the run with this number.
    saw_through: float

    def reading(self, data: DataSettings) -> DataSettings | None:
        """Today's settings with the features that only the champion uses, if it has any."""
        features = self.policy.schema.features if self.policy.personalised else ()
        dropped = [each for each in features if find_column(each.name, data.features) is None]
        if not dropped:
            return None
        categories = (each.name for each in dropped if each.kind == "category")
        wider = {
            "features": (*data.features, *(each.name for each in dropped)),
            "categorical": (*data.categorical, *categories),
        }
        return data.model_copy(update=wider)


@dataclass(frozen=True, eq=False)
class Rival:
    """Flags are for blocks, and mark only those that hold evidence."""

    name: str
    allocator: Allocator
    # The blocks that it was not learned from.
    fair: Flags
    # Its steps' policies, each with other blocks that this step never saw.
    stand_ins: Sequence[tuple[Allocator, Flags]] = ()

    @property
    def fair_by_steps(self) -> Flags:
        return np.asarray(np.any([self.fair, *(blocks for _, blocks in self.stand_ins)], axis=0))

    def allocate(self, dr_scores: DoublyRobustScores, block: Integers) -> Allocation:
        """What these cells get, given the block of each. All of those are `fair_by_steps`."""
        parts = [
            (allocator(dr_scores.filter(cells).experiment), cells)
            for allocator, blocks in ((self.allocator, self.fair), *self.stand_ins)
            if (cells := blocks.take(block)).any()
        ]
        return joined(parts, len(dr_scores.experiment.arms))


def choose_rival(
    evidence: Evidence, champion: Champion | None, incumbent: Incumbent | None, first_read: Floats
) -> Rival:
    """`first_read` gives each block the number of the run that first read its rows."""
    economics, everybody = evidence.trained.economics, evidence.partition.blocks
    if champion is not None:
        return _champion(evidence, champion, first_read)
    if incumbent is not None:
        return Rival("what is done today", incumbent_allocator(economics, incumbent), everybody)
    control = Allocation(np.eye(1, len(evidence.experiment.arms)))
    return Rival("control for all", lambda _: control, everybody)


def incumbent_allocator(economics: Economics, incumbent: Incumbent) -> Allocator:
    return partial(_incumbent_allocation, economics, incumbent)


def _incumbent_allocation(
    economics: Economics, incumbent: Incumbent, people: Experiment
) -> Allocation:
    """It is held to the same limits as the candidate, by cutting its excess at random."""
    arms = people.arms
    if incumbent.column is None:
        chosen = np.array([find_label(incumbent.arm or "", arms, "promote.incumbent")])
    else:
        schema = people.context_schema
        place = require_column(incumbent.column, schema.names, "The data", "promote.incumbent")
        levels = schema.features[place].levels
        known = [match_label(level, arms) for level in levels]
        if None in known:
            raise SettingsError(
                f"promote.incumbent: the column {incumbent.column!r} holds values that are no arm "
                f"of the experiment ({known.count(None):,} of its {len(levels):,}). It must name "
                f"one of {', '.join(map(repr, arms))}, or be empty for control.",
                private=f"The first is {levels[known.index(None)]!r}.",
            )
        level = np.nan_to_num(people.context(incumbent.column), nan=len(levels))
        chosen = np.array([*known, 0])[level.astype(np.int64)]
    return Allocation(economics.within_limits(np.eye(len(arms))[chosen], people))


def _champion(evidence: Evidence, champion: Champion, first_read: Floats) -> Rival:
    """As it is used today: at today's arms, prices and limits."""
    experiment = evidence.experiment
    settings, name = evidence.trained.economics.settings, f"version {champion.number}"

    def today(policy: Policy) -> Allocator:
        used = policy.under(settings, experiment.arms, experiment.settings.eligible)
        return used.allocate

    # A single arm was learned from nothing. It was chosen on these rows, which only favours it.
    present = evidence.partition.blocks
    fair = present & ((first_read > champion.saw_through) | (not champion.policy.personalised))
    if champion.steps is None or (fair == present).all():
        return Rival(name, today(champion.policy), fair)
    place = np.where(present, fair_steps(champion.steps, evidence.blocks).of_block, -1)
    fair |= place == len(champion.steps.steps) - 1
    earlier = Steps(champion.steps, np.where(fair, -1, place))
    stand_ins = [(today(policy), blocks) for policy, blocks in earlier.judges]
    return Rival(name, today(champion.policy), fair, stand_ins)
