"""An experiment as methods see it: pooled, standardised, and with constant shares of the arms."""

from dataclasses import dataclass, replace

import numpy as np

from liftgate.core.arrays import Flags, Floats, Integers, sum_by
from liftgate.estimation.baseline import Baseline
from liftgate.estimation.effects import offered
from liftgate.experiment import CompressedLog
from liftgate.learners.bases.task import Task
from liftgate.learners.support import comparable, nothing_to_compare
from liftgate.models import Predictor, Sum
from liftgate.schema.features import Schema


@dataclass(frozen=True, eq=False)
class Trial:
    """People by features, arm and fold, all of whom could have got any of these arms.

    Where the probability of an arm varies, its people are weighted by the inverse. So the arms
    are alike in every wave and segment, and a method needs to know only their sizes.
    """

    # The experiment's number and name of each arm here; control is first.
    arms: tuple[int, ...]
    names: tuple[str, ...]
    arm: Integers
    # The outcome is `origin + scale * outcome.target`.
    outcome: Task
    origin: float
    scale: float

    @property
    def schema(self) -> Schema:
        return self.outcome.schema

    @property
    def others(self) -> range:
        return range(1, len(self.arms))

    def of_arm(self, arm: int) -> Task:
        return self.outcome.filter(self.arm == arm)

    def pair(self, arm: int) -> tuple[Task, Flags]:
        """The people of an arm and of control, and which groups of them got the arm."""
        if len(self.arms) == 2:
            return self.outcome, self.arm == 1
        both = (self.arm == 0) | (self.arm == arm)
        return self.outcome.filter(both), self.arm[both] == arm

    def as_effect(self, predictor: Predictor) -> Predictor:
        """A predictor of differences in the target, in outcome units."""
        return Sum((predictor,), (self.scale,))


def trials(experiment: CompressedLog, adjusted: bool = False) -> list[Trial]:
    """One trial, unless some arms were impossible for some people: an arm is compared only with
    the control people who could have got it. If `adjusted`, a baseline is taken off the outcome."""
    cells = experiment.cells
    levels = None if adjusted else two_values(experiment)
    if levels is None:
        origin, scale = experiment.outcome_mean, experiment.outcome_spread
        mean, squares = (
            Baseline.fit(experiment)[1:] if adjusted else (cells.mean - origin, cells.squares)
        )
        total, squares = cells.count * mean / scale, squares / scale**2
    else:
        origin, scale = levels[0], levels[1] - levels[0]
        total = np.rint(cells.count * (cells.mean - origin) / scale)
        squares = total * (1 - total / cells.count)
    alike: dict[bytes, list[int]] = {}
    for arm, designs in enumerate(offered(experiment).T[1:], start=1):
        alike.setdefault(designs.tobytes(), [0]).append(arm)
    found = []
    for arms in alike.values():
        keep = comparable(experiment, arms[1]) & np.isin(cells.arm, arms)
        arm_of_group, task = _pool(experiment, arms, keep, total, squares)
        names = tuple(experiment.arms[arm] for arm in arms)
        task = replace(task, probability=levels is not None)
        found.append(Trial(tuple(arms), names, arm_of_group, task, origin, scale))
    return found


def _pool(
    experiment: CompressedLog, arms: list[int], keep: Flags, total: Floats, squares: Floats
) -> tuple[Integers, Task]:
    cells, patterns, folds = experiment.cells, experiment.patterns, experiment.buckets.folds
    kept = slice(None) if keep.all() else np.flatnonzero(keep)
    place: Integers = np.zeros(len(experiment.arms), dtype=np.int16)
    place[arms] = range(len(arms))
    arm, count, total = place[cells.arm[kept]], cells.count[kept], total[kept]
    people = sum_by(arm, count, len(arms))
    if not people.all():
        raise nothing_to_compare(experiment, arms[max(int(people.argmin()), 1)])
    inverse = 1 / experiment.propensity[kept]
    # Rounded, so that an arm with a constant probability weighs exactly its people.
    each = np.round(inverse * (people / sum_by(arm, count * inverse))[arm], 9)
    pattern, fold = patterns.of_cell[kept], experiment.fold[kept]
    sums = [count, each * count, each * total, each * (squares[kept] + total**2 / count)]
    # Pooling pays only where cells repeat a pattern more often than arms and folds explain.
    if len(count) > len(patterns.example) * len(arms) * folds:
        key = (pattern * len(arms) + arm) * folds + fold
        sums = [sum_by(key, values) for values in sums]
        key = np.flatnonzero(sums[0])
        sums = [values[key] for values in sums]
        pattern, arm, fold = key // (folds * len(arms)), key // folds % len(arms), key % folds
    count, weight, total, second = sums
    target = total / weight
    variance = np.maximum(second / weight - target**2, 0)
    features = cells.features.take(patterns.example, axis=0)
    return arm, Task(experiment.schema, features, pattern, fold, count, weight, target, variance)


def two_values(experiment: CompressedLog) -> tuple[float, float] | None:
    """The outcome's values if it takes just two: 0 and 100 must train what 0 and 1 would."""
    if experiment.binary:
        return 0.0, 1.0
    cells, spread = experiment.cells, experiment.outcome_spread
    mean = (cells.mean - experiment.outcome_mean) / spread
    # With mean 0 and variance 1, two values multiply to -1. Every person's, and so every cell's,
    # mean square is then 1 + (the sum of the two) × the mean.
    excess = cells.squares / cells.count / spread**2 + mean**2 - 1
    extreme = np.argmax(np.abs(mean))
    if abs(mean[extreme]) < 1e-6:
        return None
    both = excess[extreme] / mean[extreme]
    if np.abs(excess - both * mean).max() > 1e-5 * (1 + abs(both)):
        return None
    half_gap = np.sqrt(both**2 / 4 + 1)
    low, high = experiment.outcome_mean + spread * (both / 2 + np.array([-half_gap, half_gap]))
    ones = cells.count * (cells.mean - low) / (high - low)
    is_whole = np.abs(ones - np.rint(ones)) <= 1e-5 * cells.count
    return (float(low), float(high)) if is_whole.all() else None
