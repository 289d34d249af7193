"""Regret of `auto` and of its peers on simulations with known truth.

Regret is (oracle value − policy value) / (oracle value − value of a random arm).
"""

import argparse
from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks.peers import FORESTS, Task, add_cache_option, run_liftgate, run_peers
from liftgate.progress import track
from liftgate.simulate import SCENARIOS, simulate
from liftgate.simulate.trials import TRIALS

NAMES = (*TRIALS, "campaign")
TEST_ROWS = 20_000
TEST_SEED = 1_000


def regret(effects: np.ndarray, means: np.ndarray) -> float:
    best = means.max(axis=1).mean()
    return (best - means[np.arange(len(means)), effects.argmax(axis=1)].mean()) / (
        best - means.mean()
    )


def tasks(name: str, seeds: int | None = None) -> Iterator[Task]:
    """By default small scenarios get more seeds: they are noisier, and cheaper."""
    scenario = SCENARIOS[name]
    rows, shares = scenario.default_rows, dict(zip(scenario.arms, scenario.shares, strict=True))
    test = simulate(name, TEST_ROWS, TEST_SEED, truth=True)
    for seed in range(seeds or (4 if rows <= 5_000 else 2 if rows <= 20_000 else 1)):
        yield Task(simulate(name, rows, seed), test, scenario.features, shares)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, help="seeds for every scenario")
    parser.add_argument("--quick", action="store_true", help="skip the forests above 100,000 rows")
    add_cache_option(parser)
    options = parser.parse_args()
    records = []
    for name in track(NAMES, "scenarios", len(NAMES)):
        for task in tasks(name, options.seeds):
            means = task.test[[f"mean_{arm}" for arm in task.shares]].to_numpy()
            without = FORESTS if options.quick and len(task.train) > 100_000 else ()
            results = {"auto": run_liftgate(task), **run_peers(task, options.cache, without)}
            for method, result in results.items():
                records.append((name, method, regret(result.effects, means)))
    frame = pd.DataFrame(records, columns=["scenario", "method", "regret"])
    table = frame.pivot_table("regret", "scenario", "method", sort=False)
    peers = table.drop(columns="auto")

    print("| Scenario | Rows | Arms | `auto` | Best peer there | Which |\n" + "|---" * 6 + "|")
    for name, row in peers.iterrows():
        scenario = SCENARIOS[name]
        print(
            f"| `{name}` | {scenario.default_rows:,} | {len(scenario.arms)} "
            f"| {table['auto'][name]:.3f} | {row.min():.3f} | {row.idxmin()} |"
        )
    print("\n| Method | Scenarios | Mean regret | `auto` as a share of it |\n" + "|---" * 4 + "|")
    for method, mean in table.mean().sort_values().items():
        ours = table["auto"][table[method].notna()]
        print(f"| {method} | {len(ours)} | {mean:.3f} | {ours.mean() / mean:.2f} |")


if __name__ == "__main__":
    main()
