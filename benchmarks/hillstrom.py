"""Holdout AUUC of `auto` and of its peers on visits in Kevin Hillstrom's e-mail experiment."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import liftgate
from benchmarks.peers import PEERS, STRONGEST, Task, add_cache_option, run_liftgate, run_peers
from liftgate.core.progress import track

# Each is (control, treated).
CONTRASTS = {
    "Mens against Womens": ("Womens E-Mail", "Mens E-Mail"),
    "Womens against none": ("No E-Mail", "Womens E-Mail"),
}


def tasks(path: Path, arms: tuple[str, str], splits: int) -> Iterator[Task]:
    frame = pd.read_csv(path).rename(columns={"segment": "arm", "visit": "y"})
    frame = frame[frame["arm"].isin(arms)]
    for seed in range(splits):
        held_out = np.random.default_rng(seed).random(len(frame)) < 0.3
        features = tuple(frame.columns[:8])
        yield Task(frame[~held_out], frame[held_out], features, dict.fromkeys(arms, 0.5))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path, help="the experiment's CSV file")
    parser.add_argument("--splits", type=int, default=20)
    parser.add_argument("--all-peers", action="store_true", help="not only the strongest")
    add_cache_option(parser)
    options = parser.parse_args()
    records, names = [], PEERS if options.all_peers else STRONGEST
    for contrast, arms in CONTRASTS.items():
        for task in track(tasks(options.path, arms, options.splits), contrast, options.splits):
            treated = task.test["arm"] == arms[1]
            results = {"auto": run_liftgate(task), **run_peers(task, options.cache, names)}
            for method, result in results.items():
                area = liftgate.auuc(result.effects[:, 1], treated, task.test["y"])
                records.append((contrast, method, 1000 * area.value))
    frame = pd.DataFrame(records, columns=["contrast", "method", "auuc"])
    table = frame.pivot_table("auuc", "method", "contrast")

    print(f"| Mean AUUC, in visits per 1,000 | {' | '.join(table.columns)} |\n|---|---|---|")
    for method, row in table.loc[table.sum(axis=1).sort_values().index[::-1]].iterrows():
        print(f"| {method} | {' | '.join(f'{area:.2f}' for area in row)} |")


if __name__ == "__main__":
    main()
