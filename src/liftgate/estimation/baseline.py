"""Each person's expected outcome, predicted without their own outcome.

Subtracting it removes noise from every comparison of arms. The probabilities of assignment are
known, so a poor baseline costs precision but never causes bias.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from liftgate.core.arrays import Floats, Integers, sum_by
from liftgate.core.boosting import TreeGrower, threads_for
from liftgate.core.groups import by_blocks, distinct, hash_rows
from liftgate.estimation.outliers import without_outliers
from liftgate.experiment import CompressedLog

if TYPE_CHECKING:
    import lightgbm

_FOLDS = 3
# More groups barely sharpen the baseline. Estimates still count every row.
_MOST_FITTED_GROUPS = 100_000
# The model's prediction counts as this many people, against others with the very same features.
_MODEL_WORTH = 30.0
_FEWEST_PEOPLE = 100
_FEWEST_GROUPS = 15


def outcome_trees(
    features: NDArray[Any], categorical: Sequence[int], people: Floats, rate: float
) -> TreeGrower:
    """Boosted trees, sized for an outcome that is centred and in standard deviations."""
    root = np.sqrt(people.sum())
    settings = {
        "boost_from_average": False,
        "learning_rate": rate,
        "num_leaves": int(np.clip(root / 10, 4, 24)),
        "min_sum_hessian_in_leaf": max(10.0, root / 3),
        "lambda_l2": max(10.0, root / 3),
    }
    return TreeGrower(features, people, categorical, settings)


@dataclass(frozen=True, eq=False)
class _LikePeople:
    """People who share their features, stratum and fold, in the order of a hash of these."""

    experiment: CompressedLog
    example: Integers
    of_cell: Integers
    fold: Integers
    people: Floats
    stratum: Integers

    @classmethod
    def of(cls, experiment: CompressedLog) -> "_LikePeople":
        """Folds follow the unit or else the features, so the order of rows changes nothing."""
        cells, stratum = experiment.cells, _strata(experiment)
        keys = [*cells.features.T, stratum]
        if cells.unit is not None:
            keys.append(np.where(cells.independent, _FOLDS, cells.unit % np.uint64(_FOLDS)))
        hashes = hash_rows(keys, len(cells))
        example, group = distinct(hashes)
        dealt = hashes if cells.unit is None else np.where(cells.independent, hashes, cells.unit)
        fold = (dealt[example] % np.uint64(_FOLDS)).astype(np.int8)
        return cls(experiment, example, group, fold, sum_by(group, cells.count), stratum[example])

    def features(self, groups: Integers | slice) -> NDArray[np.float32]:
        features = self.experiment.cells.features.take(self.example[groups], axis=0)
        return np.column_stack([features, self.stratum[groups].astype(np.float32)])


def _strata(experiment: CompressedLog) -> Integers:
    """Each cell's stratum, divided by the arms that its people could get."""
    cells, possible = experiment.cells, experiment.design.probabilities != 0
    if possible.all():
        return cells.stratum
    offer = np.unique(possible, axis=0, return_inverse=True)[1].astype(np.int32)
    return cells.stratum + max(len(experiment.strata), 1) * offer[cells.design]


@dataclass(frozen=True, eq=False)
class Baseline:
    """A model of the outcome for each fold. With no rounds, there was too little to learn."""

    origin: float
    scale: float
    folds: tuple["lightgbm.Booster", ...] = ()
    rounds: tuple[int, ...] = ()

    @classmethod
    def fit(cls, experiment: CompressedLog) -> tuple["Baseline", Floats, Floats]:
        """The model, and the `residuals` of these cells."""
        groups, first = _LikePeople.of(experiment), slice(_MOST_FITTED_GROUPS)
        winsorized, people, fold = without_outliers(experiment), groups.people, groups.fold[first]
        model, known = cls(winsorized.outcome_mean, winsorized.outcome_spread), np.empty(0)
        is_enough = len(fold) >= _FEWEST_GROUPS and people[first].sum() >= _FEWEST_PEOPLE
        if is_enough and np.bincount(fold, minlength=_FOLDS).all():
            cells = winsorized.cells
            totals = sum_by(groups.of_cell, cells.count * (cells.mean - model.origin) / model.scale)
            categorical = [*experiment.schema.categorical, cells.features.shape[1]]
            grower = outcome_trees(groups.features(first), categorical, people[first], 0.25)
            trees = grower.cross_fit((totals / people)[first], fold, most_rounds=50)
            model = replace(model, folds=tuple(trees.boosters), rounds=trees.fold_rounds)
            known = trees.out_of_fold
        return model, *model._residuals(groups, known)

    def residuals(self, experiment: CompressedLog) -> tuple[Floats, Floats]:
        """For any cells of the same log, the mean and the centred sum of squares of outcome minus
        baseline. Each is predicted by the model that left its fold out."""
        return self._residuals(_LikePeople.of(experiment), np.empty(0))

    def _residuals(self, groups: _LikePeople, known: Floats) -> tuple[Floats, Floats]:
        """`known` holds the predictions for the first groups."""
        cells, predicted = groups.experiment.cells, np.zeros(len(groups.people))
        predicted[: len(known)] = known
        for fold in np.flatnonzero(self.rounds).tolist():
            if len(wanted := len(known) + np.flatnonzero(groups.fold[len(known) :] == fold)):
                predicted[wanted] = self._predict(fold, groups, wanted)
        residual = cells.mean - self.origin - self.scale * predicted[groups.of_cell]
        # Add the shrunken mean residual of the group's other members. That is linear in a person's
        # own outcome, so the cell's moments give it exactly.
        # That does not hold in a unit, whose rows move together.
        share = cells.independent / (groups.people - 1 + _MODEL_WORTH)[groups.of_cell]
        others = sum_by(groups.of_cell, cells.count * residual)[groups.of_cell] - residual
        return residual - share * others, cells.squares * (1 + share) ** 2

    def _predict(self, fold: int, groups: _LikePeople, wanted: Integers) -> Floats:
        def of_block(block: slice) -> Floats:
            features, trees = groups.features(wanted[block]), self.folds[fold]
            threads, rounds = threads_for(len(features)), self.rounds[fold]
            return np.asarray(trees.predict(features, num_iteration=rounds, num_threads=threads))

        return by_blocks(of_block, len(wanted))
