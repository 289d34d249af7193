"""Regret of `auto` and of its peers on experiments with known truth.

Regret is (oracle value − policy value) / (oracle value − value of a random arm). `auto` was
developed on seeds below 1000.
"""

import argparse

import pandas as pd

from benchmarks import sizes, tasks
from benchmarks.peers import PEERS, STRONGEST, Task, add_cache_option, run_liftgate, run_peers
from liftgate.core.progress import track

FIRST_SEED = 1_000
# Each family's tasks for a seed, and its usual number of seeds.
FAMILIES = {
    "worlds": (tasks.worlds, 30),
    "others": (tasks.others, 6),
    "scenarios": (tasks.scenarios, 1),
    "large": (sizes.large, 1),
}


def regrets(task: Task, options: argparse.Namespace) -> dict[str, float]:
    results = {"auto": run_liftgate(task)}
    names = PEERS if options.all_peers else STRONGEST
    is_small = len(task.train) <= options.bcf_rows
    results |= run_peers(task, options.cache, [n for n in names if n != "BCFModel" or is_small])
    means = tasks.true_means(task)
    return {method: tasks.regret(result.effects, means) for method, result in results.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--families", nargs="+", choices=list(FAMILIES), default=list(FAMILIES)[:3])
    parser.add_argument("--seeds", type=int, help="for every family")
    parser.add_argument("--all-peers", action="store_true", help="not only the strongest")
    parser.add_argument("--bcf-rows", type=int, default=10_000, help="the most that BCFModel gets")
    add_cache_option(parser)
    options = parser.parse_args()
    for family in options.families:
        draw, seeds = FAMILIES[family]
        chosen = range(FIRST_SEED, FIRST_SEED + (options.seeds or seeds))
        found = [
            (name, regrets(task, options)) for s in track(chosen, family) for name, task in draw(s)
        ]
        table = pd.DataFrame([row for _, row in found], [name for name, _ in found])
        print(f"\n## {family}\n\n{table.groupby(level=0).mean().round(3).to_string()}\n")
        print(
            "| Method | Tasks | Mean regret | `auto` on those | Ratio | Its error |\n"
            + "|---" * 6
            + "|"
        )
        for method, mean in table.mean().sort_values().items():
            both = table[table[method].notna()]
            ratio = both["auto"].mean() / mean
            error = (both["auto"] - ratio * both[method]).sem() / mean
            print(
                f"| {method} | {len(both)} | {mean:.3f} | {both['auto'].mean():.3f} "
                f"| {ratio:.2f} | {error:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
