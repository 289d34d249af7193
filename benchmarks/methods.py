"""`auto` against liftgate's other methods: on simulated families, and on public experiments.

A simulated task's figure is 1 − regret. A public experiment's is the AUUC on held-out folds, per
1,000 people, summed over its arms.
"""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import liftgate
from benchmarks import real_data, tasks
from benchmarks.peers import Task, run_liftgate

METHODS = ("auto", "two_model", "s_learner", "x_learner", "dr_learner")


def stores(seed: int, levels: int = 1_500, rows: int = 30_000) -> Iterator[tuple[str, Task]]:
    """Each store has its own mean and its own effect."""
    random = np.random.default_rng(seed)
    store, treated = random.integers(levels, size=2 * rows), random.integers(2, size=2 * rows)
    mean, effect = random.normal(0, 0.5, (2, levels))[:, store]
    frame = pd.DataFrame({"store": [f"s{n}" for n in store], "x": random.normal(size=2 * rows)})
    frame["y"] = mean + 0.5 * frame["x"] + treated * effect + random.normal(size=2 * rows)
    frame = frame.assign(arm=np.where(treated, "b", "a"), mean_a=0.0, mean_b=effect)
    yield "stores", Task(frame[:rows], frame[rows:], ("store", "x"), {"a": 0.5, "b": 0.5})


def share_of_oracle(task: Task, method: str) -> float:
    return 1 - tasks.regret(run_liftgate(task, method).effects, tasks.true_means(task))


def auuc(task: Task, method: str) -> float:
    effects, (control, *others) = run_liftgate(task, method).effects, task.shares
    total = 0.0
    for place, arm in enumerate(others, start=1):
        pair = task.test["arm"].isin([control, arm]).to_numpy()
        rows = task.test[pair]
        total += liftgate.auuc(effects[pair, place], rows["arm"] == arm, rows["y"]).value
    return 1_000 * total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=f"a folder with {', '.join(real_data.FILES)}")
    parser.add_argument("--only", nargs="+", help="families or files")
    parser.add_argument("--methods", nargs="+", default=METHODS, help="auto first")
    parser.add_argument("--first-seed", type=int, default=1_000)
    options = parser.parse_args()
    # Each family's tasks for a seed, and its number of seeds.
    families = {
        "worlds": (tasks.worlds, 12),
        "others": (tasks.others, 2),
        "scenarios": (tasks.scenarios, 1),
        "covariates": (partial(real_data.covariate_worlds, options.data), 2),
        "stores": (stores, 2),
    }
    print(f"| Family | {' | '.join(options.methods)} | Lead over the best other |")
    print("|---" * (len(options.methods) + 2) + "|")
    for name in options.only or [*families, *real_data.FILES]:
        if name in families:
            draw, count = families[name]
            seeds = range(options.first_seed, options.first_seed + count)
            found, judge = [task for seed in seeds for _, task in draw(seed)], share_of_oracle
        else:
            found, judge = list(real_data.folds(options.data / name, options.first_seed)), auuc
        table = pd.DataFrame({m: [judge(task, m) for task in found] for m in options.methods})
        lead = table.iloc[:, 0] - table[table.iloc[:, 1:].mean().idxmax()]
        means = " | ".join(f"{mean:.3g}" for mean in table.mean())
        print(f"| {name} | {means} | {lead.mean():+.2g} ± {lead.sem():.2g} |", flush=True)


if __name__ == "__main__":
    main()
