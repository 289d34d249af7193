"""Regret of `auto` as rows grow, for the kind of effect that each of its members is there for."""

import argparse
from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks.peers import Task, run_liftgate
from benchmarks.tasks import TEST_ROWS, regret, scenario_task, true_means

SIZES = (10_000, 40_000, 150_000, 500_000, 990_000, 1_010_000, 4_000_000, 14_000_000)
_BY_SEGMENT = np.random.default_rng(0).normal(size=(6, 6, 6))

EFFECTS = {
    "smooth": lambda x: 0.05 * (x["x0"] + np.sin(2 * x["x1"]) + x["x2"] * x["x3"]),
    "rules": lambda x: 0.4 * ((x["x0"].abs() < 0.67) == (x["x1"].abs() < 0.67)) - 0.2,
    "segments": lambda x: 0.15 * _BY_SEGMENT[x["c0"], x["c1"], x["c2"]],
    "trees": lambda x: 0.15 * np.sign((x["x0"] - 0.5) * (x["x1"] - 0.5) * (x["x2"] + 0.5)),
}


def people(kind: str, rows: int, seed: int) -> pd.DataFrame:
    """Five normal features, three categories and unit noise."""
    random = np.random.default_rng([seed, rows])
    frame = pd.DataFrame(random.standard_normal((rows, 5), dtype=np.float32)).add_prefix("x")
    categories = {f"c{place}": random.integers(6, size=rows, dtype=np.int8) for place in range(3)}
    effect, treated = EFFECTS[kind](frame.assign(**categories)), random.integers(2, size=rows)
    return frame.assign(
        **{name: pd.Categorical.from_codes(c, list("uvwxyz")) for name, c in categories.items()},
        arm=pd.Categorical.from_codes(treated, ["control", "treated"]),
        y=0.5 * frame["x4"] + treated * effect + random.standard_normal(rows),
        mean_control=0.0,
        mean_treated=effect,
    )


def task_of(kind: str, rows: int, seed: int) -> Task:
    train, test = (people(kind, size, seed) for size in (rows, TEST_ROWS + 1))
    return Task(train, test, tuple(train.columns[:8]), {"control": 0.5, "treated": 0.5})


def large(seed: int) -> Iterator[tuple[str, Task]]:
    """Enough rows to show effects of many parts."""
    yield from ((f"{kind} kind", task_of(kind, 150_000, seed)) for kind in EFFECTS)
    yield "playlists", scenario_task("playlists", 10_000_000, seed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES)
    parser.add_argument("--kinds", nargs="+", choices=list(EFFECTS), default=list(EFFECTS))
    parser.add_argument("--seed", type=int, default=1001)
    options = parser.parse_args()
    print(
        f"| Rows | {' | '.join(options.kinds)} | CPU s |\n"
        + "|---" * (len(options.kinds) + 2)
        + "|"
    )
    for rows in options.sizes:
        regrets, seconds = [], []
        for kind in options.kinds:
            task = task_of(kind, rows, options.seed)
            result = run_liftgate(task)
            regrets.append(f"{regret(result.effects, true_means(task)):.3f}")
            seconds.append(result.fit_seconds)
        print(f"| {rows:,} | {' | '.join(regrets)} | {np.mean(seconds):.1f} |", flush=True)


if __name__ == "__main__":
    main()
