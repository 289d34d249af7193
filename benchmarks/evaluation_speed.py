"""Evaluation with intervals, against causalml's interval for the Qini score of one arm.

python -m benchmarks.evaluation_speed [--rows 1000000]
"""

import argparse
import time

import pandas as pd
from causalml.metrics import qini_score

import liftgate
from liftgate.experiment import CompressedLog
from liftgate.simulate import SCENARIOS, simulate


def experiment_of(frame, made):
    roles = {"treatment": "arm", "control": made.arms[0], "outcome": "y", "features": made.features}
    shares = dict(zip(made.arms, made.shares, strict=True))
    return CompressedLog.from_frame(frame, **roles, shares=shares)


def cpu_seconds(job, *arguments, **keys):
    start = time.process_time()
    job(*arguments, **keys)
    return time.process_time() - start


def everything(policy, holdout):
    result = liftgate.evaluate(policy, holdout)
    return result.metrics(), result.figures()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows = parser.parse_args().rows
    print("| Data | liftgate's job | CPU s | causalml, CPU s | Times faster |")
    print("|---|---|---|---|---|")
    for name in ("playlists", "criteo"):
        made, frame = SCENARIOS[name], simulate(name, rows, seed=1)
        policy = liftgate.fit(experiment_of(simulate(name, 300_000), made))
        scores, treated = policy.score(frame).iloc[:, 0], (frame.arm != made.arms[0]) * 1
        given = pd.DataFrame({"y": frame.y * 1.0, "w": treated, "model": scores})
        theirs = cpu_seconds(qini_score, given, return_ci=True)
        for job, ours in (
            ("AUUC of given scores", cpu_seconds(liftgate.auuc, scores, treated, frame.y)),
            ("Full evaluation", cpu_seconds(everything, policy, experiment_of(frame, made))),
        ):
            print(f"| `{name}` | {job} | {ours:.2f} | {theirs:.1f} | {theirs / ours:.0f} |")


if __name__ == "__main__":
    main()
