"""Each person's expected outcome, predicted without their own outcome.

Subtracting it removes noise from every comparison of arms. The probabilities of assignment are
known, so a poor baseline costs precision but never causes bias.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from liftgate.core.arrays import Features, Floats, Hashes, Integers, sum_by
from liftgate.core.boosting import TreeGrower, threads_for
from liftgate.core.groups import by_blocks, distinct, hash_rows
from liftgate.estimation.outliers import without_outliers
from liftgate.experiment import Experiment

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
class _Groups:
    """People who share their features, stratum and fold, in the order of a hash of these."""

    example: Integers
    of_cell: Integers
    fold: Integers
    people: Floats
    stratum: Integers

    @classmethod
    def of(cls, experiment: Experiment) -> "_Groups":
        stratum = _strata(experiment)
        hashes, fold = _hashes_and_folds(experiment, stratum)
        example, group = distinct(hashes)
        people = sum_by(group, experiment.cells.count)
        return cls(example, group, fold[example], people, stratum[example])


def _hashes_and_folds(experiment: Experiment, stratum: Integers) -> tuple[Hashes, Integers]:
    """Folds follow the unit or else the features, so the order of rows changes nothing."""
    cells = experiment.cells
    keys = [*cells.features.T, stratum]
    if cells.unit is not None:
        keys.append(np.where(cells.independent, _FOLDS, cells.unit % np.uint64(_FOLDS)))
    hashes = hash_rows(keys, len(cells))
    dealt = hashes if cells.unit is None else np.where(cells.independent, hashes, cells.unit)
    return hashes, (dealt % np.uint64(_FOLDS)).astype(np.int8)


def _strata(experiment: Experiment) -> Integers:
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

    def predict(self, experiment: Experiment) -> Floats:
        """For any cells of the same log, each by the model that left its fold out."""
        strata, predicted = _strata(experiment), np.zeros(len(experiment.cells))
        _, fold_of_cell = _hashes_and_folds(experiment, strata)
        for fold in range(len(self.folds)):
            cells = np.flatnonzero(fold_of_cell == fold)
            predicted[cells] = self._of_fold(fold, experiment, cells, strata[cells])
        return self.origin + self.scale * predicted

    def _of_fold(
        self, fold: int, experiment: Experiment, cells: Integers, strata: Integers
    ) -> Floats:
        if not (self.rounds[fold] and len(cells)):
            return np.zeros(len(cells))

        def of_block(block: slice) -> Floats:
            features = _features(experiment, cells[block], strata[block])
            threads = threads_for(len(features))
            return np.asarray(
                self.folds[fold].predict(
                    features, num_iteration=self.rounds[fold], num_threads=threads
                )
            )

        return by_blocks(of_block, len(cells))

    @classmethod
    def fit(cls, experiment: Experiment) -> tuple["Baseline", Floats, Floats]:
        """Also, per cell, the mean and the centred sum of squares of outcome minus baseline."""
        cells, groups = experiment.cells, _Groups.of(experiment)
        model, known = cls._fit_first(experiment, groups)
        predicted = np.zeros(len(groups.people))
        predicted[: len(known)] = known
        for fold in range(len(model.folds)):
            wanted = len(known) + np.flatnonzero(groups.fold[len(known) :] == fold)
            example, strata = groups.example[wanted], groups.stratum[wanted]
            predicted[wanted] = model._of_fold(fold, experiment, example, strata)
        residual = cells.mean - model.origin - model.scale * predicted[groups.of_cell]
        # Add the shrunken mean residual of the group's other members. That is linear in a person's
        # own outcome, so the cell's moments give it exactly.
        # That does not hold in a unit, whose rows move together.
        share = cells.independent / (groups.people - 1 + _MODEL_WORTH)[groups.of_cell]
        others = sum_by(groups.of_cell, cells.count * residual)[groups.of_cell] - residual
        return model, residual - share * others, cells.squares * (1 + share) ** 2

    @classmethod
    def _fit_first(cls, experiment: Experiment, groups: _Groups) -> tuple["Baseline", Floats]:
        """The model of the first groups, and its predictions for them."""
        winsorized, some = without_outliers(experiment), slice(_MOST_FITTED_GROUPS)
        origin, scale = winsorized.outcome_mean, winsorized.outcome_spread
        people, fold = groups.people[some], groups.fold[some]
        is_enough = len(fold) >= _FEWEST_GROUPS and people.sum() >= _FEWEST_PEOPLE
        if not (is_enough and np.bincount(fold, minlength=_FOLDS).all()):
            return cls(origin, scale), np.empty(0)
        totals = sum_by(
            groups.of_cell, winsorized.cells.count * (winsorized.cells.mean - origin) / scale
        )
        categorical = [*experiment.schema.categorical, experiment.cells.features.shape[1]]
        features = _features(experiment, groups.example[some], groups.stratum[some])
        grower = outcome_trees(features, categorical, people, 0.25)
        trees = grower.cross_fit(totals[some] / people, fold, most_rounds=50)
        return cls(origin, scale, tuple(trees.boosters), trees.fold_rounds), trees.out_of_fold


def _features(experiment: Experiment, cells: Integers, strata: Integers) -> Features:
    features = experiment.cells.features.take(cells, axis=0)
    return np.column_stack([features, strata.astype(np.float32)])
