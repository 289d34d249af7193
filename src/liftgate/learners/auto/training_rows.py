"""The rows that `auto` learns from, in the forms that its steps need."""

from dataclasses import dataclass

from liftgate.core.arrays import Floats
from liftgate.experiment import CompressedLog
from liftgate.learners.auto.contrasts import Contrasts
from liftgate.learners.auto.effects import Effects
from liftgate.learners.auto.groups import Groups
from liftgate.learners.auto.terms import Terms
from liftgate.models.binned import Bins


@dataclass(frozen=True, eq=False)
class TrainingRows:
    whole: CompressedLog
    sample: CompressedLog
    # For each cell of the sample, how many of the whole experiment it stands for.
    expansion: Floats
    groups: Groups
    bins: Bins
    terms: Terms
    contrasts: Contrasts

    def predicted(self, effects: Effects) -> Floats:
        """Groups × arms but control."""
        return effects.predicted((len(self.groups), len(self.sample.arms) - 1))

    def by_cell(self, predicted: Floats) -> Floats:
        """From the groups' effects to the cells' contrasts."""
        return self.contrasts.of_effects(predicted)[self.groups.of_cell]
