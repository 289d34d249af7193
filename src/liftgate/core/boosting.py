"""Growing LightGBM trees on rows that each pool people, with one result on any threads."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from liftgate.core.arrays import Flags, Floats, Integers
from liftgate.core.workers import Threads, usable_cores

if TYPE_CHECKING:
    import lightgbm

# Rounds without a better held-out loss, after which boosting stops.
_PATIENCE = 5
_SAMPLING = ("bagging_fraction", "feature_fraction", "feature_fraction_bynode")
# Some rows' places, and those rows as LightGBM holds them.
_Subset = tuple[Integers, "lightgbm.Dataset"]


def threads_for(rows: int) -> int:
    """LightGBM's `num_threads`. On few rows, waking other threads costs more than it saves, and
    its default of 0 counts the machine's cores, whatever a container allows."""
    if rows < 20_000:
        return 1
    return 0 if usable_cores() == os.cpu_count() else usable_cores()


@dataclass(frozen=True, eq=False)
class CrossFitted:
    # For each fold, a model of the other folds, and the rounds that are best over all folds.
    boosters: list["lightgbm.Booster"]
    rounds: int
    out_of_fold: Floats
    # The round at which each fold's part of that was predicted.
    fold_rounds: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class TreeGrower:
    """Rows that are binned once, for any number of labels and folds."""

    features: NDArray[Any]
    # In people, which leaf minimums and penalties then count.
    weight: Floats
    categorical: Sequence[int]
    # LightGBM's, over the defaults below.
    settings: dict[str, Any]
    _known_splits: dict[bytes, list[tuple[_Subset, _Subset]]] = field(
        default_factory=dict, init=False
    )

    def grow(self, label: Floats, rounds: int) -> "lightgbm.Booster":
        booster = self._booster(self._binned, label)
        is_random = any(self.settings.get(name, 1) < 1 for name in _SAMPLING)
        for _ in range(rounds):
            # Once no split qualifies, only another random draw can find one.
            if booster.update() and not is_random and not self.settings.get("extra_trees"):
                break
        return booster

    def cross_fit(self, label: Floats, fold: Integers, most_rounds: int) -> CrossFitted:
        """Least squares from 0, in all folds side by side, while the held-out loss falls.

        `fold` counts from 0. Each is predicted at the round that suits the other folds best, since
        its own best round would flatter the model.
        """
        held_out, boosters = [], []
        for (others, training), (rows, testing) in self._splits(fold):
            held_out.append(rows)
            boosters.append(self._booster(training, label[others], num_threads=1))
            boosters[-1].add_valid(testing.set_label(label[rows]), "held out")
        people = np.array([self.weight[rows].sum() for rows in held_out])
        losses = np.array([self.weight[rows] @ label[rows] ** 2 for rows in held_out])
        lowest, lowest_of_others = losses.sum(), losses.sum() - losses
        out_of_fold, best, growing = np.zeros(len(label)), 0, list(range(len(boosters)))
        latest, fold_rounds = [np.zeros(len(rows)) for rows in held_out], [0] * len(boosters)

        def goes_on(number: int) -> bool:
            if boosters[number].update():
                return False
            losses[number] = people[number] * _held_out_loss(boosters[number], latest[number])
            return True

        # LightGBM's own threads meet at every leaf, so that any other load stalls them all.
        threads = Threads(1 if self._settings["num_threads"] == 1 else len(boosters))
        for done in range(1, most_rounds + 1):
            growing = list(compress(growing, list(threads.map(goes_on, growing))))
            for number, of_others in enumerate(losses.sum() - losses):
                if of_others < lowest_of_others[number]:
                    lowest_of_others[number], fold_rounds[number] = of_others, done
                    out_of_fold[held_out[number]] = latest[number]
            if losses.sum() < lowest:
                lowest, best = losses.sum(), done
            if not growing or done >= best + _PATIENCE:
                break
        return CrossFitted(boosters, best, out_of_fold, tuple(fold_rounds))

    def _booster(
        self, rows: "lightgbm.Dataset", label: Floats, **settings: int
    ) -> "lightgbm.Booster":
        import lightgbm

        return lightgbm.Booster(self._settings | settings, rows.set_label(label))

    def _splits(self, fold: Integers) -> list[tuple[_Subset, _Subset]]:
        if (key := fold.tobytes()) not in self._known_splits:
            inside = (fold == number for number in range(fold.max() + 1))
            self._known_splits[key] = [(self._subset(~own), self._subset(own)) for own in inside]
        return self._known_splits[key]

    def _subset(self, keep: Flags) -> _Subset:
        rows = np.flatnonzero(keep)
        return rows, self._binned.subset(rows.tolist()).construct()

    @cached_property
    def _binned(self) -> "lightgbm.Dataset":
        import lightgbm  # Slow to import, and not needed by those who only read or validate.

        return lightgbm.Dataset(
            self.features,
            weight=None if (self.weight == 1).all() else self.weight,
            categorical_feature=list(self.categorical),
            params=self._settings,
        ).construct()

    @cached_property
    def _settings(self) -> dict[str, Any]:
        rows, features = self.features.shape
        return {
            "objective": "l2",
            # These minimums count rows. `min_sum_hessian_in_leaf` counts weights, so people.
            "min_data_in_leaf": 0,
            "min_data_in_bin": 1,
            "min_data_per_group": 1,
            # LightGBM skips the levels that have fewer rows than this.
            "cat_smooth": float(10 * rows / self.weight.sum()),
            "feature_pre_filter": False,
            # Hundreds of features get coarser bins, from a smaller sample.
            "max_bin": int(np.clip(12_000 / features, 15, 63)),
            "bin_construct_sample_cnt": int(np.clip(2e6 / features, 1_000, 10_000)),
            "deterministic": True,
            "force_col_wise": True,
            # A tree's threads each take some features, so they need more work than a prediction's.
            "num_threads": threads_for(rows * min(features, 100) // 100),
            "verbosity": -1,
            **self.settings,
        }


def _held_out_loss(booster: "lightgbm.Booster", predicted: Floats) -> float:
    """The mean squared error. LightGBM has the predictions at hand; they go into `predicted`."""

    def keep(scores: NDArray[Any], _: object) -> tuple[str, float, bool]:
        predicted[:] = scores
        return "kept", 0.0, False

    return float(booster.eval_valid(keep)[0][2])
