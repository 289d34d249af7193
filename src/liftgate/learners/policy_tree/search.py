"""Exhaustive search over pairs of splits, on histograms."""

from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np

from liftgate.core.arrays import Features, Flags, Floats, Integers, sum_by
from liftgate.learners.policy_tree.axes import Axis, Splits
from liftgate.models import Branch, Constant, Predictor, Question


@dataclass(frozen=True, eq=False)
class Node:
    """Some of the people, by feature row and the arm they got."""

    pattern: Integers
    arm: Integers
    count: Floats
    # The sum of residual / propensity. With each arm's offset, it gives every AIPW score.
    surplus: Floats

    def filter(self, keep: Flags) -> "Node":
        return Node(self.pattern[keep], self.arm[keep], self.count[keep], self.surplus[keep])


@dataclass(frozen=True, eq=False)
class SplitSearch:
    features: Features
    axes: list[Axis]
    offsets: Floats
    outcome_value: float
    # What giving each arm to a person is charged.
    charges: Floats
    leaf_people: float
    # A gain per person below this is rounding error.
    tolerance: float

    def grow(self, node: Node, depth: int) -> Predictor:
        """The best tree if `depth` is at most 2. Deeper, each split is the best for two levels."""
        question = self._best_question(node, depth) if depth else None
        if question is None:
            dr_scores = (
                self.offsets + sum_by(node.arm, node.surplus, len(self.offsets)) / node.count.sum()
            )
            return Constant(tuple((dr_scores - dr_scores[0]).tolist()))
        yes = question.answers(self.features)[node.pattern]
        sides = (self.grow(node.filter(side), depth - 1) for side in (yes, ~yes))
        return Branch(question, *sides)

    def totals(self, node: Node, bins: Integers, size: int) -> Floats:
        """For each bin, its people, then their total net gain under each arm."""
        arms = len(self.offsets)
        people = sum_by(bins, node.count, size)
        surplus = sum_by(node.arm * size + bins, node.surplus, arms * size).reshape(arms, size)
        each = self.outcome_value * self.offsets - self.charges
        return np.vstack([people, self.outcome_value * surplus + each[:, None] * people])

    def _best_question(self, node: Node, depth: int) -> Question | None:
        bins: list[Integers] = [axis.bins[node.pattern].astype(np.int64) for axis in self.axes]
        totals = [
            self.totals(node, *pair) for pair in zip(bins, (a.size for a in self.axes), strict=True)
        ]
        splits = [Splits.of(*pair) for pair in zip(self.axes, totals, strict=True)]
        if not splits:
            return None
        whole = totals[0].sum(axis=1)
        yes = [split.yes_sums(total) for split, total in zip(splits, totals, strict=True)]
        # For each feature: the best value of each split's yes side and no side.
        values = [np.stack([self._leaf(side), self._leaf(whole[:, None] - side)]) for side in yes]
        if depth > 1:
            self._look_ahead(node, bins, splits, values, self.tolerance * whole[0])
        # Rounded, so that among equally good splits the first wins whatever the outcome's unit.
        unit, unsplit = self.tolerance * whole[0], whole[1:].max()
        gains = [np.rint((value.sum(axis=0) - unsplit) / unit) for value in values]
        feature = int(np.argmax([gain.max() for gain in gains]))
        split = int(np.argmax(gains[feature]))
        if gains[feature][split] < 1:
            return None
        return splits[feature].question(split, bool(2 * yes[feature][0, split] > whole[0]))

    def _look_ahead(
        self,
        node: Node,
        bins: list[Integers],
        splits: list[Splits],
        values: list[Floats],
        toll: float,
    ) -> None:
        """Raise `values` to what each side earns with its best further split, less a `toll` that
        makes the smaller of two equally good trees win."""
        for one, other in combinations_with_replacement(range(len(splits)), 2):
            shape = self.axes[one].size, self.axes[other].size
            joint = self.totals(node, bins[one] * shape[1] + bins[other], shape[0] * shape[1])
            joint = joint.reshape(-1, *shape)
            for first, second, table in ((one, other, joint.swapaxes(1, 2)), (other, one, joint)):
                yes = np.ascontiguousarray(splits[first].yes_sums(table).swapaxes(1, 2))
                for value, side in zip(
                    values[first], (yes, table.sum(axis=2)[:, None] - yes), strict=True
                ):
                    part = splits[second].yes_sums(side)
                    both = self._leaf(part) + self._leaf(side.sum(axis=2, keepdims=True) - part)
                    np.maximum(value, both.max(axis=1) - 3 * toll, out=value)

    def _leaf(self, totals: Floats) -> Floats:
        return np.where(totals[0] >= self.leaf_people, totals[1:].max(axis=0), -np.inf)

    def with_most_telling(self, node: Node, most: int) -> "SplitSearch":
        """This search, on the features along which the AIPW scores differ most."""

        def evidence(axis: Axis) -> float:
            totals = self.totals(node, axis.bins[node.pattern].astype(np.int64), axis.size)
            people, gains = totals[0], totals[1:] - totals[1:].mean(axis=0)
            excess = gains - np.outer(gains.sum(axis=1), people / people.sum())
            spread = (excess**2 / np.maximum(people, 1)).sum()
            # Chance alone adds the same amount for every bin but one.
            return float(spread / max(np.count_nonzero(people) - 1, 1))

        kept = sorted(self.axes, key=evidence, reverse=True)[:most]
        return replace(self, axes=sorted(kept, key=lambda axis: axis.feature))
