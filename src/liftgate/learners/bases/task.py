"""What a base model is asked to predict."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from liftgate.core.arrays import Features, Flags, Floats, Integers, sum_by
from liftgate.core.workers import THIS_PROCESS, Workers
from liftgate.models import Predictor
from liftgate.schema.features import Schema


@dataclass(frozen=True, eq=False)
class Examples:
    """Feature rows, each with the weighted mean target of the people who share it."""

    schema: Schema
    features: Features
    target: Floats
    # Scaled so that the average person weighs 1: penalties and leaf minimums count people.
    weight: Floats
    count: Floats
    # The target's variance per unit of weight: what a split on noise gains, on average.
    noise: float
    # Whether the target is the share of people with a 1.
    probability: bool = False
    # Whether the target stands for an effect. Those are mostly noise, and need more caution.
    is_effect: bool = False

    @property
    def people(self) -> float:
        return float(self.weight.sum())

    @property
    def mean(self) -> float:
        return float((self.weight * self.target).sum() / self.people)


@dataclass(frozen=True, eq=False)
class Task:
    """A target for groups of people. Groups point into `features`, and may share a row of it."""

    schema: Schema
    features: Features
    pattern: Integers
    fold: Integers
    count: Floats
    weight: Floats
    # The mean and the variance of the target among a group's people.
    target: Floats
    variance: Floats
    probability: bool = False
    is_effect: bool = False

    def filter(self, keep: Flags) -> "Task":
        kept = np.flatnonzero(keep)
        names = ("pattern", "fold", "count", "weight", "target", "variance")
        return replace(self, **{name: getattr(self, name)[kept] for name in names})

    def pooled(self) -> Examples:
        count = sum_by(self.pattern, self.count)
        present = np.flatnonzero(count)
        weight = self.weight * (count.sum() / self.weight.sum())
        total = sum_by(self.pattern, weight * self.target)[present]
        pooled_weight = sum_by(self.pattern, weight)[present]
        spread = self.variance + (self.target - total.sum() / count.sum()) ** 2
        everyone = len(present) == len(self.features)
        return Examples(
            self.schema,
            self.features if everyone else self.features.take(present, axis=0),
            total / pooled_weight,
            pooled_weight,
            count[present],
            noise=float((weight**2 / self.count * spread).sum() / count.sum()),
            probability=self.probability,
            is_effect=self.is_effect,
        )


# A base model, with its settings bound.
Base = Callable[[Task], Predictor]


def predict_patterns(predictor: Predictor, features: Features, pattern: Integers) -> Floats:
    """The first output for each entry of `pattern`. No row of `features` is predicted twice."""
    present = np.flatnonzero(np.bincount(pattern))
    predicted = np.zeros(len(features))
    if len(present):
        predicted[present] = predictor.predict(features.take(present, axis=0))[:, 0]
    return predicted[pattern]


def regroup(fold: Integers, most: int) -> Integers:
    """The folds that hold anybody, merged into at most `most` and numbered from 0."""
    return ((np.cumsum(np.bincount(fold) > 0) - 1) % most).astype(np.int16)[fold]


def fit_without_folds(
    base: Base, task: Task, folds: int, workers: Workers = THIS_PROCESS
) -> Iterator[Predictor]:
    """For each fold number below `folds`, a model of the people in the other folds."""
    return workers.map(partial(_fit_without, base, task), range(folds))


def _fit_without(base: Base, task: Task, fold: int) -> Predictor:
    others = task.fold != fold
    # The only fold is predicted from itself. The design, not this model, keeps effects unbiased.
    return base(task.filter(others) if others.any() else task)


def cross_predict(base: Base, task: Task, folds: int, workers: Workers = THIS_PROCESS) -> Floats:
    """Each group's target, as predicted by a model that did not see its fold."""
    task = replace(task, fold=regroup(task.fold, folds))
    return predict_held_out(fit_without_folds(base, task, task.fold.max() + 1, workers), task)


def predict_held_out(models: Iterable[Predictor], task: Task) -> Floats:
    """Each group's target, from the model that has its fold's number."""
    predicted = np.zeros(len(task.fold))
    for fold, model in enumerate(models):
        held_out = task.fold == fold
        predicted[held_out] = predict_patterns(model, task.features, task.pattern[held_out])
    return predicted
