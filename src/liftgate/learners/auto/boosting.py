"""The boosted members. Each fold stops early, and the stored member averages the folds."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from liftgate.arrays import Floats
from liftgate.learners.auto.groups import Groups, Member, Target
from liftgate.models import Booster, Sum
from liftgate.models.binned import Codes
from liftgate.models.booster import threads_for
from liftgate.progress import track
from liftgate.workers import Workers

_MOST_BOOSTED_OUTPUTS = 6


@dataclass(frozen=True)
class Growth:
    leaves: int
    rate: float
    rounds: int
    patience: int
    # The fewest people in a leaf.
    leaf_people: float
    # Random thresholds give smoother functions, which suits a faint signal.
    random_splits: bool = False


@dataclass(frozen=True, eq=False)
class Job:
    """One output, learned without one stretch of rows and checked on it."""

    codes: Codes
    label: NDArray[np.float32]
    weight: NDArray[np.float32]
    held_out: slice
    categorical: tuple[int, ...]
    settings: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Grown:
    text: str
    # The held-out loss that each number of rounds saves, from none up.
    gains: Floats


def fit_boosted(
    groups: Groups, target: Target, growth: Growth, workers: Workers, average: bool = True
) -> Member | None:
    """None if no tree helps. Without `average` one fold's trees are stored, which is quicker."""
    folds, outputs = _merged_folds(groups), target.total.shape[1]
    per_person = target.weight.sum() / groups.people.sum()
    weight = (target.weight / per_person).astype(np.float32)
    out_of_fold = np.zeros(target.total.shape, dtype=np.float32)
    parts, directions = [], []
    for output in range(min(outputs, _MOST_BOOSTED_OUTPUTS)):
        total = target.total[:, output]
        label = np.divide(total, target.weight, out=np.zeros(len(total)), where=weight > 0)
        label = (label - total.sum() / target.weight.sum()).astype(np.float32)
        jobs = [
            Job(
                groups.codes,
                label,
                weight,
                rows,
                groups.categorical,
                _settings(groups, growth, seed),
            )
            for seed, rows in enumerate(folds)
        ]
        grown = list(track(workers.map(partial(_grow, growth), jobs), "boosting folds", len(jobs)))
        longest = max(len(fold.gains) for fold in grown)
        gains = np.array(
            [np.pad(fold.gains, (0, longest - len(fold.gains)), "edge") for fold in grown]
        )
        rounds = int(gains.sum(axis=0).argmax())
        if rounds == 0:
            continue
        for place, (fold, rows) in enumerate(zip(grown, folds, strict=True)):
            # Stopping where this fold looks best would flatter the member in the stack.
            others = int((gains.sum(axis=0) - gains[place]).argmax())
            if others:
                out_of_fold[rows, output] = _first(fold, others).predict(groups.codes[rows])[:, 0]
        stored = grown if average else grown[-1:]
        parts += [_first(fold, rounds) for fold in stored]
        directions += [tuple((np.eye(outputs)[output] / len(stored)).tolist())] * len(stored)
    return Member(Sum(tuple(parts), tuple(directions)), out_of_fold) if parts else None


def _merged_folds(groups: Groups) -> list[slice]:
    """With many rows, fewer folds learn as well."""
    wanted = min(
        len(groups.folds), 5 if len(groups) < 40_000 else 3 if len(groups) < 500_000 else 2
    )
    firsts = -(-np.arange(wanted) * len(groups.folds) // wanted)
    bounds = [*(groups.folds[first].start for first in firsts), len(groups)]
    return [slice(*ends) for ends in pairwise(bounds)]


def _settings(groups: Groups, growth: Growth, seed: int) -> dict[str, Any]:
    return {
        "objective": "l2",
        "boost_from_average": False,
        "num_leaves": growth.leaves,
        "learning_rate": growth.rate,
        "extra_trees": growth.random_splits,
        # LightGBM's own minimums count rows; the sum of weights counts people.
        "min_sum_hessian_in_leaf": growth.leaf_people,
        "lambda_l2": growth.leaf_people,
        "min_data_in_leaf": 0,
        "min_data_in_bin": 1,
        "min_data_per_group": 1,
        "cat_smooth": 10 * len(groups) / groups.people.sum(),
        "max_bin": 63 if len(groups) < 500_000 and not groups.categorical else 255,
        "bin_construct_sample_cnt": 20_000,
        "seed": seed,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": threads_for(len(groups)),
        "verbosity": -1,
    }


def _grow(growth: Growth, job: Job) -> Grown:
    import lightgbm

    rows = job.held_out
    codes, label, weight = (
        np.delete(column, rows, axis=0) for column in (job.codes, job.label, job.weight)
    )
    training = lightgbm.Dataset(
        codes, label, weight=weight, categorical_feature=list(job.categorical), params=job.settings
    )
    booster = lightgbm.Booster(job.settings, training)
    label, weight = job.label[rows], job.weight[rows]
    booster.add_valid(
        training.create_valid(job.codes[rows], label, weight, params=job.settings), "held out"
    )
    total = weight.sum(dtype=np.float64)
    start = (weight * label.astype(np.float64) ** 2).sum()
    gains = [0.0]
    while len(gains) <= min(growth.rounds, np.argmax(gains) + growth.patience):
        if booster.update():
            break
        gains.append(start - total * booster.eval_valid()[0][2])
    return Grown(booster.model_to_string(), np.array(gains))


def _first(grown: Grown, rounds: int) -> Booster:
    import lightgbm

    booster = lightgbm.Booster(model_str=grown.text)
    booster.best_iteration = rounds
    return Booster.of(booster)
