"""The CPU time of a weekly `learn` against that of one `fit` on the same log.

python -m benchmarks.weekly_speed [--rows 5000] [--weeks 4 52]

Both start from the frame. One run on all the weeks before stands for their own runs.
"""

import argparse
from time import process_time

import numpy as np
import pandas as pd

import liftgate
from benchmarks import worlds
from liftgate.experiment import CompressedLog


def seconds(function):
    start = process_time()
    result = function()
    return process_time() - start, result


def times(rows, week):
    """Of `fit`, and of `learn` after the run of the week before, which launched a champion."""
    world = worlds.draw(2_001, sizes=(rows * week, rows * week + 1))
    log = world.log.assign(id=np.arange(len(world.log)))
    # An effect that is plain enough for a champion in every week.
    lifted = np.random.default_rng(0).random(len(log)) < 0.04 * (log.arm == "a") * (log.x0 > 0)
    log["y"] = np.maximum(log.y, lifted)
    log["sent"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(log.id // rows * 7, "D")

    def until(weeks):
        return CompressedLog.from_frame(log[: rows * weeks], **world.roles, id="id", time="sent")

    before, experiment = liftgate.learn(until(week - 1)), until(week)
    fit, _ = seconds(lambda: liftgate.fit(until(week)))
    learn, result = seconds(lambda: liftgate.learn(until(week), after=before))
    assert before.promoted
    assert result.evidence.experiment.rows == experiment.rows
    return fit, learn


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000)
    parser.add_argument("--weeks", type=int, nargs="+", default=[8, 52])
    arguments = parser.parse_args()
    print("| Week | `fit` | `learn` | Ratio |\n|---|---|---|---|")
    for week in arguments.weeks:
        fit, learn = times(arguments.rows, week)
        print(f"| {week} | {fit:.1f} s | {learn:.1f} s | {learn / fit:.2f} |", flush=True)


if __name__ == "__main__":
    main()
