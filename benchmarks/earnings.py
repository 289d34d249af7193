"""How often the interval of `liftgate earnings` covers what two sent lists truly earned.

python -m benchmarks.earnings [--replicates 1000] [--seed 2]
"""

import argparse

import numpy as np
import pandas as pd

import liftgate
from liftgate.decision import Economics, PolicySettings
from liftgate.experiment import CompressedLog
from liftgate.ledger.earnings import Sending, total

ARMS = ["none", "mail", "call"]
# As shares of the average person's outcome under control.
COSTS = np.array([0.0, 0.1, 0.25])
# The chance of a purchase under control for the average person, and the spread of its log amount.
OUTCOMES = {"binary": (0.2, 0.0), "rare": (0.02, 0.0), "revenue": (0.1, 1.0)}
ROLES = {"treatment": "arm", "control": "none", "outcome": "y", "features": ["x", "z"]}
# Lists that are scored by one policy, before another is trained on a new experiment.
PAIRS_PER_POLICY = 50
CASES = (
    ("binary", 5_000, "auto"),
    ("rare", 20_000, "auto"),
    ("revenue", 20_000, "auto"),
    ("binary", 5_000, 0.1),
    ("revenue", 20_000, 0.1),
)


def people(rows, random):
    return pd.DataFrame({"x": random.integers(-4, 5, rows), "z": random.integers(0, 3, rows)})


def respond(frame, arms, outcome, random):
    """The rows with their outcomes, and the true net gain of the arms that they got."""
    rate, spread = OUTCOMES[outcome]
    x, arm = frame.x.to_numpy(), pd.Index(ARMS).get_indexer(arms)
    chance = rate * (1 + 0.1 * x[:, None]) * (1 + np.outer(x + 2, [0, 0.1, 0.15]))
    given = chance[np.arange(len(frame)), arm]
    amount = random.lognormal(-(spread**2) / 2, spread, len(frame))
    truth = (given - chance[:, 0] - rate * COSTS[arm]).sum()
    return frame.assign(y=amount * (random.random(len(frame)) < given)), truth


def coverage(outcome, rows, explore, replicates, random, method="auto"):
    costs = dict(zip(ARMS, (OUTCOMES[outcome][0] * COSTS).tolist(), strict=True))
    covered = 0
    for replicate in range(replicates):
        if replicate % PAIRS_PER_POLICY == 0:
            log = people(4 * rows, random).assign(arm=random.choice(ARMS, 4 * rows))
            first = CompressedLog.from_frame(respond(log, log.arm, outcome, random)[0], **ROLES)
            result = liftgate.learn(first, method=method, costs=costs)
        gains, sizes, truth = [], [], 0.0
        for _ in range(2):
            seed = int(random.integers(2**31))
            # Without a champion, only `auto` goes on sending.
            share = explore if result.memory.champion else "auto"
            scored = result.score(people(rows, random), share, seed)
            frame, earned = respond(scored, scored.assigned_arm, outcome, random)
            sent = CompressedLog.from_frame(frame, **ROLES)
            gains.append(
                Sending.of(sent, Economics.of(PolicySettings(costs=costs), sent.arms)).gain()
            )
            sizes.append(sent.rows)
            truth += earned
        found = total(gains, sizes)
        covered += found.low <= truth <= found.high
    return covered / replicates


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--cases", type=int, nargs="*", default=range(len(CASES)))
    options = parser.parse_args()
    print("| Outcome | People in each list | `--explore` | Covered |\n|---|---|---|---|")
    for number in options.cases:
        outcome, rows, explore = CASES[number]
        random = np.random.default_rng([options.seed, number])
        share = coverage(outcome, rows, explore, options.replicates, random)
        print(f"| {outcome} | {rows:,} | {explore} | {share:.1%} |", flush=True)


if __name__ == "__main__":
    main()
