"""What every member is given, and what it returns."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property

import numpy as np

from liftgate.core.arrays import Floats
from liftgate.core.boosting import TreeGrower
from liftgate.learners.auto.groups import Groups, Target
from liftgate.learners.auto.shrinkage import MainEffects, Shape
from liftgate.learners.auto.sums import Layout, Sums
from liftgate.models import Predictor
from liftgate.models.binned import Codes

# However much is explained, this share of the noise is assumed to remain.
_LEAST_NOISE = 0.02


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
    """A target on the sample, sums over all rows, and what earlier members made of them."""

    groups: Groups
    layout: Layout
    target: Target
    shape: Shape
    # How many groups of the whole experiment each sampled one stands for.
    expansion: Floats
    # Over the rows outside the sample, if there are any.
    other_sums: Sums | None = None
    # For the columns of the layout.
    main: MainEffects | None = None
    # Groups × outputs: the sum of the members so far.
    fitted: Floats | None = None
    # Set where several fits of trees would each bin the groups again.
    grower: TreeGrower | None = None

    def after(self, predicted: Floats) -> "MemberTask":
        fitted = predicted if self.fitted is None else self.fitted + predicted
        return replace(self, fitted=fitted, main=None)

    @cached_property
    def residual(self) -> Target:
        """What is left of the target, on the sample."""
        if self.fitted is None:
            return self.target
        left = self.target.minus(self.fitted)
        return replace(left, squares=left.squares * self._noise_left)

    @cached_property
    def sums(self) -> Sums:
        """What is left of the target, on all rows. The sample says what members took from them."""
        fitted = np.zeros(1) if self.fitted is None else self.expansion[:, None] * self.fitted
        people = self.groups.people.sum()
        sums = self.layout.add_up(self.groups.codes, self.target.minus(fitted), people)
        if self.other_sums is not None:
            sums += self.other_sums
        return sums.transformed(self._noise_left, np.eye(self.target.total.shape[1]))

    def gram_rows(self, most: int) -> tuple[Codes, Floats]:
        """At most so many rows, with weights under which they are spread as all rows are.

        Products of columns hold no noise from the outcome, so a sample settles them.
        """
        codes, weight = self.groups.codes, self.target.weight * self.expansion
        if len(weight) > most:
            # A systematic sample, in proportion to the weights.
            weight = np.diff(np.rint(np.cumsum(weight) * (most / weight.sum())), prepend=0)
            codes, weight = np.asfortranarray(codes[weight > 0]), weight[weight > 0]
        return codes, weight * (self.sums.weight / weight.sum())

    @cached_property
    def _noise_left(self) -> float:
        if self.fitted is None:
            return 1.0
        target = self.target.minus(self.target.mean)
        varying = self.fitted - np.average(self.fitted, axis=0, weights=target.weight)
        explained = (varying * (target.total + target.minus(varying).total)).sum()
        share = explained / target.noise / self.groups.people.sum()
        return float(np.clip(1 - share, _LEAST_NOISE, 1))
