"""How often the interval of `liftgate earnings` covers what two sent lists truly earned."""

import argparse

import numpy as np
import pandas as pd

from liftgate import Experiment
from liftgate.decision import Economics, PolicySettings
from liftgate.monitoring.earnings import Sending, total

ARMS = np.array(["none", "mail", "call"])
COSTS = np.array([0.0, 0.02, 0.05])
# The chance of a purchase under control for the average person, and the spread of its log amount.
OUTCOMES = {"binary": (0.2, 0.0), "rare": (0.02, 0.0), "revenue": (0.1, 1.0)}


def sent_list(outcome, rows, explore, cut, random):
    """A scored file with outcomes, and the true net gain of the arms that its people got."""
    rate, spread = OUTCOMES[outcome]
    x = random.integers(-4, 5, rows)
    chance = rate * (1 + 0.1 * x[:, None]) * (1 + np.outer(x + 2, [0, 0.1, 0.15]))
    planned = np.digitize(x, [cut, cut + 3])
    arm = np.where(random.random(rows) < explore, random.integers(3, size=rows), planned)
    given = chance[np.arange(rows), arm]
    amount = random.lognormal(-(spread**2) / 2, spread, rows)
    probabilities = explore / 3 + (1 - explore) * np.eye(3)[planned]
    frame = pd.DataFrame(
        {"x": x, "y": amount * (random.random(rows) < given), "assigned_arm": ARMS[arm]}
        | {"policy_version": 1, "propensity": probabilities[np.arange(rows), arm]}
        | {f"propensity_{name}": probabilities[:, place] for place, name in enumerate(ARMS)}
    )
    return frame, (given - chance[:, 0] - COSTS[arm]).sum()


def coverage(outcome, rows, explore, replicates, random):
    settings = PolicySettings(costs=dict(zip(ARMS.tolist(), COSTS.tolist(), strict=True)))
    roles = {"treatment": "arm", "control": "none", "outcome": "y", "features": ["x"]}
    covered = 0
    for _ in range(replicates):
        frames, truths = zip(
            *(sent_list(outcome, rows, explore, cut, random) for cut in (-2, 0)), strict=True
        )
        lists = [Experiment.from_frame(frame, **roles) for frame in frames]
        gains = [Sending.of(sent, Economics.of(settings, sent.arms)).gain() for sent in lists]
        earned = total(gains, [rows, rows])
        covered += earned.low <= sum(truths) <= earned.high
    return covered / replicates


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=1000)
    replicates, random = parser.parse_args().replicates, np.random.default_rng(2)
    print("| Outcome | People in each list | Explored | Covered |\n|---|---|---|---|")
    for case in (
        ("binary", 5_000, 0.1),
        ("binary", 5_000, 0.5),
        ("rare", 20_000, 0.1),
        ("revenue", 20_000, 0.1),
    ):
        share = coverage(*case, replicates, random)
        print(f"| {case[0]} | {case[1]:,} | {case[2]:.0%} | {share:.1%} |", flush=True)


if __name__ == "__main__":
    main()
