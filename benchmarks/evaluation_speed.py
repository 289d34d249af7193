"""A full evaluation with intervals, against causalml's interval for the Qini score alone.

python -m benchmarks.evaluation_speed [--rows 1000000]
"""

import argparse
import time

import pandas as pd
from causalml.metrics import qini_score

import liftgate
from liftgate.simulate import SCENARIOS, simulate


def experiment_of(frame):
    features = SCENARIOS["criteo"].features
    roles = {"treatment": "arm", "control": "control", "outcome": "y", "features": features}
    return liftgate.Experiment.from_frame(frame, **roles, shares={"control": 0.15, "advert": 0.85})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    frame = simulate("criteo", parser.parse_args().rows, seed=1)
    policy = liftgate.fit(experiment_of(simulate("criteo", 300_000)))

    start = time.process_time()
    result = liftgate.evaluate(policy, experiment_of(frame))
    result.metrics(), result.figures()
    ours = time.process_time() - start

    columns = {"y": frame.y, "w": (frame.arm == "advert") * 1, "model": policy.score(frame).advert}
    start = time.process_time()
    qini_score(pd.DataFrame(columns), return_ci=True)
    theirs = time.process_time() - start
    print("| liftgate, CPU s | causalml, CPU s | Times faster |\n|---|---|---|")
    print(f"| {ours:.1f} | {theirs:.1f} | {theirs / ours:.0f} |")


if __name__ == "__main__":
    main()
