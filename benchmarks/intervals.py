"""How often the 95% intervals for single people's effects cover the truth, and how wide they are.

The peer is EconML's CausalForestDML. A width is in root mean squares of the true effects.
"""

import argparse
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from econml.dml import CausalForestDML
from lightgbm import LGBMRegressor

import liftgate
from benchmarks import real_data, tasks
from benchmarks.peers import SETTINGS, KnownShares, Task, _as_numbers
from liftgate.core.progress import track


def by_auto(task: Task) -> tuple[np.ndarray, np.ndarray]:
    control, *others = task.shares
    roles = {"treatment": "arm", "control": control, "outcome": "y", "shares": task.shares}
    experiment = liftgate.Experiment.from_frame(task.train, features=task.features, **roles)
    ends = liftgate.fit(experiment).intervals(task.test)
    return tuple(ends[[f"{arm}_{end}" for arm in others]].to_numpy() for end in ("low", "high"))


def by_forest(task: Task, leaf: int) -> tuple[np.ndarray, np.ndarray]:
    train, test = _as_numbers(task)
    forest = CausalForestDML(
        model_y=LGBMRegressor(**SETTINGS["regularised"], n_jobs=1, verbosity=-1),
        model_t=KnownShares(np.array(list(task.shares.values()))),
        discrete_treatment=True,
        min_samples_leaf=leaf,
        n_jobs=1,
        random_state=0,
    )
    arm = pd.Index(list(task.shares)).get_indexer(task.train["arm"].astype(str))
    with warnings.catch_warnings(action="ignore"):
        ends = forest.fit(task.train["y"], arm, X=train).const_marginal_effect_interval(test)
    return tuple(end.reshape(len(test), -1) for end in ends)


def measured(task: Task, peer_rows: int) -> list[dict]:
    task = Task(task.train, task.test[:2_000], task.features, task.shares)
    methods, means = {"auto": by_auto}, tasks.true_means(task)
    if is_small := len(task.train) <= peer_rows:
        methods |= {f"forest, leaves of {n}": partial(by_forest, leaf=n) for n in (5, 200)}
    effects, rows = means[:, 1:] - means[:, :1], []
    for name, method in methods.items():
        low, high = method(task)
        covered = ((low <= effects) & (effects <= high)).mean()
        width = (high - low).mean() / np.sqrt((effects**2).mean())
        rows.append({"method": name, "with peer": is_small, "covered": covered, "width": width})
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--first-seed", type=int, default=1_000)
    parser.add_argument("--peer-rows", type=int, default=8_000, help="the most that the peer gets")
    parser.add_argument("--data", type=Path, help="use worlds with these experiments' covariates")
    options = parser.parse_args()
    draw = partial(real_data.covariate_worlds, options.data) if options.data else tasks.worlds
    seeds = track(range(options.first_seed, options.first_seed + options.seeds), "Worlds")
    found = (task for seed in seeds for _, task in draw(seed))
    table = pd.DataFrame([row for task in found for row in measured(task, options.peer_rows)])
    for name, rows in {
        "All worlds": table.query("method == 'auto'"),
        "With the peer": table[table["with peer"]],
    }.items():
        summary = rows.groupby("method")[["covered", "width"]].agg(["mean", "count"])
        print(f"{name}:\n{summary.round(3).to_string()}\n")


if __name__ == "__main__":
    main()
