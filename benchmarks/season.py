"""The regret of a whole season of weekly lists, beside two bandits and release 0.2.0's loop.

python -m benchmarks.season --cache DIR [--kinds steady] [--seasons 30] [--loops liftgate]

Regret is that of what was really sent, exploration included: 0 is the oracle, and 1 a random arm.
The loop was developed on seeds below 1000. Each result is kept in the cache, so a run can be
stopped and taken up again. After a change to liftgate, delete the cache's folder `liftgate`.
"""

import argparse
import json
import os
import subprocess
import sys
import tarfile
import warnings
from io import BytesIO
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.seasons import bandits, loops
from benchmarks.seasons.world import KINDS, WEEKS, Season

FIRST_SEED = 5_000
EARLIER_COMMIT = "f44fd04"
LOOPS = {
    "liftgate": loops.default,
    "earlier": loops.earlier,
    "thompson": bandits.thompson,
    "vowpal_wabbit": bandits.vowpal_wabbit,
}
# The bandits know nothing of budgets and capacities.
PEERS = ("thompson", "vowpal_wabbit")
BOUNDS = {"oracle": Season.oracle_gain, "random": Season.random_gain}
# A rise in regret from one week to the next that counts as a setback.
SETBACK = 0.1


def weekly_gains(season, name, cache):
    path = cache / name / f"{season.kind}-{season.seed}.json"
    if not path.exists():
        if name in BOUNDS:
            gains = [BOUNDS[name](season, week) for week in range(1, WEEKS + 1)]
        else:
            gains = [season.earned(week, arm) for week, arm in enumerate(LOOPS[name](season), 1)]
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".part").write_text(json.dumps(gains))
        path.with_suffix(".part").rename(path)
    return np.array(json.loads(path.read_text()))


def regrets(season, name, cache):
    """The season's regret, and each week's."""
    oracle, random, earned = (weekly_gains(season, each, cache) for each in (*BOUNDS, name))
    return (oracle - earned).sum() / (oracle - random).sum(), (oracle - earned) / (oracle - random)


def play_earlier_release(cache):
    """This command again, with that commit's source in front of today's."""
    if not (source := cache / EARLIER_COMMIT).exists():
        archive = subprocess.check_output(["git", "archive", EARLIER_COMMIT, "src"])
        with tarfile.open(fileobj=BytesIO(archive)) as files:
            files.extractall(source, filter="data")
    command = [sys.executable, "-m", "benchmarks.season", *sys.argv[1:], "--as-earlier"]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(source / "src")}, check=True)


def print_table(kind, seeds, names, cache):
    found = {n: [regrets(Season(kind, seed), n, cache) for seed in seeds] for n in names}
    totals = {name: np.array([total for total, _ in each]) for name, each in found.items()}
    ours = totals.get("liftgate", np.full(len(seeds), np.nan))
    print(f"\n## {kind}: {len(seeds)} seasons from seed {seeds[0]}\n")
    print(
        "| Loop | Regret | Its error | Last week | Weeks with a setback | liftgate's share of it "
        "| Seasons that liftgate wins |\n" + "|---" * 7 + "|"
    )
    for name, total in totals.items():
        weeks = np.array([weekly for _, weekly in found[name]])
        print(
            f"| {name} | {total.mean():.3f} | {total.std(ddof=1) / len(total) ** 0.5:.3f} "
            f"| {weeks[:, -1].mean():.3f} | {(np.diff(weeks) > SETBACK).mean():.1%} "
            f"| {ours.mean() / total.mean():.2f} | {(ours < total).sum()} |"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, required=True, help="a folder that keeps results")
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--loops", nargs="+", choices=list(LOOPS), default=list(LOOPS))
    parser.add_argument("--seasons", type=int, default=30, help="of each kind")
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    parser.add_argument("--as-earlier", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    seeds = range(options.first_seed, options.first_seed + options.seasons)
    if options.as_earlier:
        assert EARLIER_COMMIT in loops.liftgate.__file__
        for kind, seed in product(options.kinds, seeds):
            weekly_gains(Season(kind, seed), "earlier", options.cache)
        return
    if "earlier" in options.loops:
        play_earlier_release(options.cache)
    for kind in options.kinds:
        names = [name for name in options.loops if kind != "limited" or name not in PEERS]
        print_table(kind, seeds, names, options.cache)


if __name__ == "__main__":
    main()
