"""How often sound experiments fail validation, and how often spoiled ones are stopped."""

import argparse
from collections import Counter
from itertools import product

import numpy as np
import pandas as pd
from scipy import stats

import liftgate
from benchmarks.sound_designs import DESIGNS, DRAWS, sound_experiment
from benchmarks.spoiled_designs import SPOILED, no_effect, shifted_predictor
from liftgate import Experiment, validate
from liftgate.core.errors import LiftgateError
from liftgate.core.progress import track
from liftgate.validation.criteria import significance_level

# A fault that any design can have, and the check that must name it.
FAULTS = {
    "a feature moves 0.4 SD in one arm": "balance",
    "a quarter of one arm is deleted": "sample_ratio",
    "one arm loses 15% of its outcomes": "attrition",
}


def spoil(frame, fault, random):
    hit, draw = frame["arm"] == "a1", random.random(len(frame))
    if FAULTS[fault] == "balance":
        return frame.assign(normal=frame["normal"] + 0.4 * frame["normal"].std() * hit)
    if FAULTS[fault] == "sample_ratio":
        return frame[~(hit & (draw < 0.25))]
    return frame.assign(y=frame["y"].mask(hit & (draw < 0.15)))


def failures(experiment):
    return [check.name for check in validate(experiment).failures]


def failed_checks(design, seed, fault=None):
    random = np.random.default_rng([seed, DESIGNS.index(design)])
    rows = 20_000 if fault else int(np.exp(random.uniform(np.log(1000), np.log(30_000))))
    frame, data = sound_experiment(design, rows, random)
    return failures(Experiment.from_frame(spoil(frame, fault, random) if fault else frame, **data))


def is_stopped(name, seed):
    design, check = SPOILED[name]
    log = design(30_000, np.random.default_rng([seed, list(SPOILED).index(name)]))
    if check is not None:
        return check in failures(log.experiment())
    try:
        result = liftgate.learn(log.experiment(), method="best_arm", costs={"mail": log.cost})
    except LiftgateError:
        return True
    return not result.promoted


def failed_in_a_series(seed, weeks, rows=2000):
    """The checks that fail at any of the weekly runs on a growing log."""
    random, found = np.random.default_rng(seed), set()
    log = pd.concat(no_effect(rows, random).assign(week=week) for week in range(weeks))
    log["y"] = (log["y"] > 1.5).astype(float).mask(random.random(len(log)) < 0.01)
    data = {"treatment": "arm", "control": "control", "outcome": "y", "features": ["x", "z"]}
    data["strata"] = "week" if seed % 2 else None
    for week in range(1, weeks + 1):
        found.update(failures(Experiment.from_frame(log[: week * rows], **data)))
    return found


def share_failed(alarms):
    causes = ", ".join(Counter(name for found in alarms for name in found))
    return f"{sum(map(bool, alarms))} of {len(alarms)}" + (f" ({causes})" if causes else "")


def sound_table(options):
    print("| Sound design | Fails |\n|---|---|")
    for design in DESIGNS:
        seeds = track(range(options.seed, options.seed + options.sound), design)
        alarms = [failed_checks(design, seed) for seed in seeds]
        print(f"| {design} | {share_failed(alarms)} |", flush=True)


def series_table(options):
    seeds = track(range(options.seed, options.seed + options.series), "series")
    alarms = [failed_in_a_series(seed, options.weeks) for seed in seeds]
    print(f"Series of {options.weeks} weekly runs with any failure: {share_failed(alarms)}")


def spoiled_table(options):
    print("| Spoiled design | Stopped by | Runs stopped |\n|---|---|---|")
    for name, (_, check) in SPOILED.items():
        runs = options.spoiled if check else options.gated
        seeds = track(range(options.seed, options.seed + runs), name)
        stopped = sum(is_stopped(name, seed) for seed in seeds)
        by = f"`{check}`" if check else "the gate"
        print(f"| {name} | {by} | {stopped} of {runs} |", flush=True)


def faults_table(options):
    print(f"| Design | {' | '.join(f'Caught: {fault}' for fault in FAULTS)} |")
    print("|---" * (1 + len(FAULTS)) + "|")
    seeds = range(options.seed, options.seed + options.faulty)
    for design in DRAWS:
        cells = [
            "not tested: shares are observed"
            if (design, check) == ("strata", "sample_ratio")
            else f"{sum(check in failed_checks(design, s, fault) for s in seeds)} of {len(seeds)}"
            for fault, check in FAULTS.items()
        ]
        print(f"| {design} | {' | '.join(cells)} |", flush=True)


def shifts_table(options, rows=30_000):
    """Beside a t-test of the one feature that moved, at the level of `balance`."""
    print("| Feature | Shift in SD | `balance` fails | The t-test fails |\n|---|---|---|---|")
    for skewed, shift in product((False, True), (0, 0.03, 0.06)):
        caught = by_t_test = 0
        for seed in track(range(options.seed, options.seed + options.shifted), "shifts"):
            log = shifted_predictor(rows, np.random.default_rng(seed), shift, skewed)
            caught += "balance" in failures(log.experiment())
            arms = (values for _, values in log.rows.groupby("arm").x)
            by_t_test += stats.ttest_ind(*arms).pvalue < significance_level(rows)
        counts = " | ".join(f"{count} of {options.shifted}" for count in (caught, by_t_test))
        print(f"| {'skewed' if skewed else 'normal'} | {shift} | {counts} |", flush=True)


TABLES = {
    "sound": sound_table,
    "series": series_table,
    "spoiled": spoiled_table,
    "faults": faults_table,
    "shifts": shifts_table,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--sound", type=int, default=80, help="runs per design")
    parser.add_argument("--series", type=int, default=50)
    parser.add_argument("--weeks", type=int, default=26)
    parser.add_argument(
        "--spoiled", type=int, default=40, help="runs per design that a check stops"
    )
    parser.add_argument(
        "--gated", type=int, default=200, help="runs per design that the gate stops"
    )
    parser.add_argument("--faulty", type=int, default=10, help="runs per design and fault")
    parser.add_argument("--shifted", type=int, default=100, help="runs per shift")
    parser.add_argument("--seed", type=int, default=2000, help="the first; tests use lower ones")
    options = parser.parse_args()
    for name in options.tables:
        TABLES[name](options)
        print()


if __name__ == "__main__":
    main()
