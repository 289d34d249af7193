"""The contenders that this run did not train, and the rows on which each is judged fairly."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from liftgate.core.arrays import Flags, Floats
from liftgate.core.errors import SettingsError
from liftgate.decision import Allocation, PricedModel
from liftgate.decision.averages import RuleWithinLimits
from liftgate.decision.rationing import Rationing
from liftgate.evaluation.evidence import Evidence
from liftgate.evaluation.partitions import Allocator, Partition, joined
from liftgate.evaluation.steps import StepPolicies, Steps, fair_steps
from liftgate.evaluation.value import part_of
from liftgate.experiment import CompressedLog
from liftgate.promotion.settings import Incumbent
from liftgate.schema.labels import find_label, match_label
from liftgate.schema.rows import find_column, require_column
from liftgate.schema.settings import DataSettings


@dataclass(frozen=True, eq=False)
class Champion:
    """A version in use."""

    number: int
    policy: PricedModel
    # None where nothing is known of its training rows.
    steps: StepPolicies | None
    # It saw no row that was first read after the run with this number.
    saw_through: float
    # Its `method_key`.
    method: str = ""

    def reading(self, data: DataSettings) -> DataSettings:
        """These settings, with any features that only this version uses."""
        features = self.policy.schema.features if self.policy.personalised else ()
        dropped = [each for each in features if find_column(each.name, data.features) is None]
        categories = (each.name for each in dropped if each.kind == "category")
        wider = {
            "features": (*data.features, *(each.name for each in dropped)),
            "categorical": (*data.categorical, *categories),
        }
        return data.model_copy(update=wider)

    def rival(self, evidence: Evidence, first_read: Sequence[float]) -> "Rival":
        """As it is used today: at today's arms, prices and limits. `first_read` gives each value
        of `CompressedLog.arrival` the run that first read those rows."""
        experiment, (arrivals, slices) = evidence.experiment, evidence.blocks.shape

        def today(policy: PricedModel) -> Allocator:
            terms = evidence.trained.economics.settings
            return policy.under(terms, experiment.arms, experiment.settings.eligible).allocate

        # An experiment may know of more runs than `first_read` does. Their rows are new.
        run = np.take(first_read, np.arange(arrivals), mode="clip").repeat(slices)
        # A single arm was learned from nothing. It was chosen on these rows, which only favours it.
        unseen = evidence.usable & ((run > self.saw_through) | (not self.policy.personalised))
        if self.steps is None or (unseen == evidence.usable).all():
            return Rival(today(self.policy), unseen)
        place = np.where(evidence.usable, fair_steps(self.steps, evidence.blocks).of_block, -1)
        unseen |= place == len(self.steps.steps) - 1
        earlier = Steps(self.steps, np.where(unseen, -1, place))
        if self.steps.recipe == evidence.all_steps.policies.recipe:
            # Today's steps are its own, and have scored those rows already.
            shared = earlier.judged & evidence.all_steps.judged
            return Rival(today(self.policy), unseen, shared=shared)
        stand_ins = [(today(policy), blocks) for policy, blocks in earlier.judges]
        return Rival(today(self.policy), unseen, stand_ins)


@dataclass(frozen=True, eq=False)
class Rival:
    allocator: Allocator
    # The blocks that it was not learned from.
    unseen: Flags
    # Its steps' policies, each with other blocks that this step never saw.
    stand_ins: Sequence[tuple[Allocator, Flags]] = ()
    # Blocks on which the steps of this run stand in for it.
    shared: Flags | bool = False
    # In a log of several partitions, how the limits fall on each of its `parts`.
    rationing: Mapping[int, Rationing] = field(default_factory=dict)

    @property
    def fair(self) -> Flags:
        by_steps = np.any([self.unseen, *(blocks for _, blocks in self.stand_ins)], axis=0)
        return np.asarray(by_steps | self.shared)

    def allocate(self, partition: Partition) -> Allocation:
        """What each cell gets. Blocks that are not `fair` flatter it."""
        parts = [
            (own, blocks.take(partition.block)) for own, blocks in self.parts(partition).values()
        ]
        if (cells := (self.fair & self.shared).take(partition.block)).any():
            parts.append((part_of(partition.step_allocation, cells), cells))
        return joined(parts, partition.dr_scores.experiment)

    def parts(self, partition: Partition) -> dict[int, tuple[Allocation, Flags]]:
        """What the policy itself and each stand-in give their cells, with their blocks."""
        # Limits are met within each part. Mixed with older rows, the unseen would get other prices
        # than a step gives them, and a refit would differ from its own model.
        own, parts = [(self.allocator, self.unseen), (self.allocator, ~self.fair)], {}
        for place, (allocator, blocks) in enumerate([*own, *self.stand_ins]):
            if (cells := blocks.take(partition.block)).any():
                people = partition.dr_scores.filter(cells).experiment
                parts[place] = self.rationing.get(place, allocator)(people), blocks
        return parts


def incumbent_allocator(policy: PricedModel, incumbent: Incumbent) -> Allocator:
    """It is held to the same limits as `policy`, by cutting its excess at random."""
    # An arm's spend is predicted as a candidate's is, or the same arm would reach more people.
    # A column may choose its people by what the model does not see.
    is_predicted = incumbent.column is None and any(policy.economics.per_outcome)
    forecast = policy.cell_forecast if is_predicted else None
    return RuleWithinLimits(policy.economics, partial(_incumbent_shares, incumbent), forecast)


def _incumbent_shares(incumbent: Incumbent, people: CompressedLog) -> Floats:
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
    return np.eye(len(arms)).take(chosen, axis=0)
