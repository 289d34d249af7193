"""What every member is given, and what it returns."""

from dataclasses import KW_ONLY, dataclass, replace

import numpy as np

from liftgate.core.arrays import Floats, Integers
from liftgate.learners.auto.groups import Groups
from liftgate.learners.auto.loss import RLoss, Target
from liftgate.learners.auto.shrinkage import MainEffects, Shape
from liftgate.learners.auto.sums import Layout, Sums
from liftgate.models import Predictor
from liftgate.models.binned import Codes

# Below this mean imbalance, what rows say of one contrast says next to nothing of another.
_MOST_IMBALANCE = 1.03


@dataclass(frozen=True, eq=False)
class Fit:
    # From codes to outputs.
    model: Predictor
    _: KW_ONLY
    # From a member that learns from sums: its log Bayes factor against a constant, and the sum
    # over all rows of its predictions times the centred target.
    evidence: float = 0.0
    moment: float = 0.0
    # Groups × outputs, from a member whose own predictions would flatter it.
    out_of_fold: Floats | None = None


@dataclass(frozen=True, eq=False)
class MemberTask:
    """What is left to learn: by cell and by group in the sample, and as sums over all rows."""

    groups: Groups
    layout: Layout
    shape: Shape
    loss: RLoss
    target: Target
    sums: Sums
    # How many groups of the whole experiment each sampled one stands for.
    expansion: Floats
    # For the columns of the layout.
    main: MainEffects | None = None

    @classmethod
    def of(
        cls,
        groups: Groups,
        layout: Layout,
        shape: Shape,
        loss: RLoss,
        main: MainEffects | None = None,
    ) -> "MemberTask":
        """For the sample alone."""
        target = groups.pooled(loss.target())
        sums = layout.add_up(groups.codes, target, groups.people.sum())
        return cls(groups, layout, shape, loss, target, sums, np.ones(len(groups)), main)

    @property
    def is_balanced(self) -> bool:
        """Whether the contrasts can be fitted one by one, as under constant propensities."""
        loss = self.loss
        return bool(np.average(loss.imbalance, weights=loss.count) < _MOST_IMBALANCE)

    def gradient_of(self, effects: Floats) -> Floats:
        """What effects, groups × outputs, add to the target's totals."""
        if self.is_balanced:
            return self.target.weight[:, None] * effects
        explained = self.loss.explained(effects[self.groups.of_cell])
        return self.groups.pooled(replace(self.loss, outcome=explained).target()).total

    def after(self, predicted: Floats) -> "MemberTask":
        """The task that a member's predictions, groups × outputs, leave."""
        groups, loss = self.groups, self.loss.minus(predicted[self.groups.of_cell])
        target = groups.pooled(loss.target())
        if (self.expansion == 1).all():
            sums = self.layout.add_up(groups.codes, target, self.sums.people)
        else:
            # The sample says what the member takes from the sums over all rows.
            none = np.zeros(len(groups))
            taken = Target(none, -self.expansion[:, None] * self.gradient_of(predicted), none)
            sums = self.sums + self.layout.add_up(groups.codes, taken, 0)
            sums = sums.transformed(target.noise / self.target.noise, np.eye(predicted.shape[1]))
        return replace(self, loss=loss, target=target, sums=sums, main=None)

    def rotated(self, rotation: Floats, shape: Shape) -> "MemberTask":
        return replace(
            self,
            shape=shape,
            loss=replace(self.loss, treatment=self.loss.treatment @ rotation),
            target=replace(self.target, total=self.target.total @ rotation),
            sums=self.sums.transformed(1.0, rotation),
        )

    def gram_rows(self, most: int) -> tuple[Codes, Floats]:
        """At most so many rows, with weights under which they are spread as all rows are.

        Products of columns hold no noise from the outcome, so a sample settles them.
        """
        rows, weight = systematic_sample(self.target.weight * self.expansion, most)
        return np.asfortranarray(self.groups.codes[rows]), weight * self.sums.weight / weight.sum()


def systematic_sample(weight: Floats, most: int) -> tuple[Integers, Floats]:
    """At most so many rows, drawn in proportion to `weight`, and what each then stands for."""
    if len(weight) > most:
        step = weight.sum() / most
        weight = step * np.diff(np.rint(np.cumsum(weight) / step), prepend=0)
    rows = np.flatnonzero(weight)
    return rows, weight[rows]
