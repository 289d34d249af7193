"""The boosted members. The folds choose the number of rounds."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from liftgate.learners.auto.groups import (
    MOST_SEARCHED_OUTPUTS,
    Groups,
    Member,
    Target,
    predict_rows,
)
from liftgate.learners.auto.growing import NO_ROWS, Grown, Lesson, Rows
from liftgate.lightgbm_settings import settings_for
from liftgate.models import Sum
from liftgate.workers import Workers

# From so many groups on, fewer folds and fewer, longer steps learn about as well.
MANY_GROUPS = 40_000
HUGE_GROUPS = 500_000

# The rest of a worker's memory is for its libraries, and for Dask's own margin.
_USABLE_MEMORY = 0.5


@dataclass(frozen=True)
class Growth:
    leaves: int
    rate: float
    rounds: int
    patience: int
    # The fewest people in a leaf.
    leaf_people: float
    # The square of the standard errors by which a split's two sides must differ.
    least_surprise: float = 0.0


def fit_boosted(groups: Groups, target: Target, growth: Growth, workers: Workers) -> Member | None:
    """None if no tree helps."""
    folds, outputs = _merged_folds(groups), target.total.shape[1]
    to_people = groups.people.sum() / target.weight.sum()
    weight = (target.weight * to_people).astype(np.float32)
    noise = to_people * target.squares.sum() / target.weight.sum()
    labels = [
        (total / target.weight - total.sum() / target.weight.sum()).astype(np.float32)
        for total in target.total.T[:MOST_SEARCHED_OUTPUTS]
    ]
    lesson = Lesson(
        Rows(groups.codes, weight, list(groups.categorical), _settings(groups, growth, noise)),
        {output: (label, growth.rounds) for output, label in enumerate(labels)},
        growth.patience,
    )
    by_fold = list(_grow_folds(lesson, folds, workers))
    out_of_fold, helpful = np.zeros(target.total.shape, dtype=np.float32), {}
    for output, label in enumerate(labels):
        grown = [fold[output] for fold in by_fold]
        longest = max(len(fold.gains) for fold in grown)
        gains = [np.pad(fold.gains, (0, longest - len(fold.gains)), "edge") for fold in grown]
        overall = np.sum(gains, axis=0)
        if (best := int(overall.argmax())) == 0:
            continue
        helpful[output] = (label, best)
        for fold, rows, own in zip(grown, folds, gains, strict=True):
            # Stopping where this fold looks best would flatter the member in the stack.
            if rounds := int((overall - own).argmax()):
                predicted = predict_rows(fold.first(rounds), groups.codes[rows])
                out_of_fold[rows, output] = predicted[:, 0]
    if not helpful:
        return None
    # One model of all rows predicts quicker than many folds. Two folds are not worth a refit.
    if len(folds) > 2:
        by_fold = list(_grow_folds(replace(lesson, outputs=helpful), [NO_ROWS], workers))
    parts, directions = [], []
    for output, (_, best) in helpful.items():
        parts += [fold[output].first(best) for fold in by_fold]
        directions += [tuple((np.eye(outputs)[output] / len(by_fold)).tolist())] * len(by_fold)
    return Member(Sum(tuple(parts), tuple(directions)), out_of_fold)


def _grow_folds(lesson: Lesson, folds: list[slice], workers: Workers) -> Iterable[dict[int, Grown]]:
    client = getattr(workers, "client", None)
    if client is None or lesson.working_bytes <= _USABLE_MEMORY * _least_memory(client):
        return workers.map(lesson.grow, folds)
    if client.cluster is not None:
        # We started these workers, so they share this machine's memory and spreading gains
        # nothing. It would also open LightGBM's ports, which cannot be kept to loopback.
        return map(lesson.grow, folds)
    return map(partial(lesson.grow_across, client), folds)


def _least_memory(client: Any) -> float:
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    return float(min((worker["memory_limit"] or np.inf for worker in workers), default=np.inf))


def _merged_folds(groups: Groups) -> list[slice]:
    most = 5 if len(groups) < MANY_GROUPS else 3 if len(groups) < HUGE_GROUPS else 2
    wanted = min(len(groups.folds), most)
    firsts = -(-np.arange(wanted) * len(groups.folds) // wanted)
    bounds = [*(groups.folds[first].start for first in firsts), len(groups)]
    return [slice(*ends) for ends in pairwise(bounds)]


def _settings(groups: Groups, growth: Growth, noise: float) -> dict[str, Any]:
    return {
        **settings_for(len(groups)),
        "boost_from_average": False,
        "num_leaves": growth.leaves,
        "learning_rate": growth.rate,
        "min_gain_to_split": float(growth.least_surprise * noise),
        "min_sum_hessian_in_leaf": float(growth.leaf_people),
        "lambda_l2": float(growth.leaf_people),
        "cat_smooth": float(10 * len(groups) / groups.people.sum()),
        "max_bin": 63 if len(groups) < HUGE_GROUPS else 255,
        "bin_construct_sample_cnt": 20_000,
        "verbosity": -1,
    }
