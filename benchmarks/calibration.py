"""Whether intervals and tests keep their promises, in simulations with known truth.

python -m benchmarks.calibration [--replicates 2000]
"""

import argparse
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

import liftgate
from liftgate.estimation.ranking import AUTOC, AUUC, Ranking
from liftgate.experiment import CompressedLog

FEATURES = ["x1", "x2", "group"]


@dataclass(frozen=True)
class World:
    shares: tuple = (0.5, 0.5)
    outcome: str = "binary"
    # Each arm's effect is `effect`, plus `spread` times a function of the features.
    effect: float = 0.0
    spread: float = 0.0
    household: int = 1
    rows: int = 4_000

    @property
    def arms(self):
        return ["control", "a", "b"][: len(self.shares)]

    def people(self, random, rows):
        frame = pd.DataFrame(
            {
                "x1": random.normal(size=rows),
                "x2": random.uniform(-1, 1, rows),
                "group": random.integers(0, 4, rows),
            }
        )
        base = 0.2 + 0.08 * np.tanh(frame.x1 + frame.x2).to_numpy()
        shapes = (np.tanh(frame.x1), np.where(frame.group < 2, 1.0, -1.0) * frame.x2.abs())
        effects = [0 * base, *(self.effect + self.spread * np.asarray(s) for s in shapes)]
        return frame, np.column_stack([base + effect for effect in effects[: len(self.shares)]])

    def experiment(self, random):
        frame, means = self.people(random, self.rows)
        unit = np.arange(self.rows) // self.household
        arm = random.choice(len(self.shares), unit[-1] + 1, p=self.shares)[unit]
        mean = means[np.arange(self.rows), arm]
        if self.outcome == "binary":
            outcome = random.random(self.rows) < mean
        elif self.outcome == "revenue":
            # About 1% buy, and what they spend has a long tail.
            buys = random.random(self.rows) < mean / 20
            outcome = buys * 20 * random.lognormal(-0.5, 1, self.rows)
        else:
            shared = random.normal(size=unit[-1] + 1)[unit]
            outcome = mean + 0.3 * (shared + random.normal(size=self.rows))
        return CompressedLog.from_frame(
            frame.assign(arm=np.array(self.arms)[arm], y=outcome.astype(float), unit=unit),
            treatment="arm",
            control="control",
            outcome="y",
            features=FEATURES,
            shares=dict(zip(self.arms, self.shares, strict=True)),
            cluster="unit" if self.household > 1 else None,
        )


THIRDS = (1 / 3, 1 / 3, 1 / 3)
BUDGET = {"outcome_value": 10, "costs": {"a": 0.2, "b": 0.4}, "budget": 0.08}
COVERAGE = {
    "binary, three arms": (World(THIRDS, effect=0.03, spread=0.1), {}),
    "binary, 85/15, a large effect": (World((0.15, 0.85), effect=0.2, spread=0.1), {}),
    "continuous, households of 4": (World(outcome="normal", spread=0.1, household=4), {}),
    "three arms under a budget": (World(THIRDS, effect=0.05, spread=0.1), BUDGET),
    "continuous, 25 clusters": (World(outcome="normal", spread=0.1, household=40, rows=1_000), {}),
    "a cap, and effects far above the noise": (
        World(outcome="normal", effect=2, spread=0.3),
        {"max_share": 0.4},
    ),
    "revenue, 15% treated, buyers doubled": (World((0.85, 0.15), "revenue", 0.2, rows=10_000), {}),
    "revenue, 95/5, no effect": (World((0.05, 0.95), "revenue", rows=10_000), {}),
}


def fixed_policy(world, **keys):
    """A policy whose scores vary, whether or not effects do."""
    varied = replace(world, spread=world.spread or 0.1, outcome="normal", household=1, rows=4_000)
    training = varied.experiment(np.random.default_rng(0))
    return liftgate.fit(training, method="two_model", base="linear", **keys)


def coverage(world, keys, replicates):
    """The share of 95% intervals that hold the truth, by figure."""
    random, policy = np.random.default_rng(1), fixed_policy(world, **keys)
    frame, means = world.people(random, 400_000)
    if world.household > 1:
        # A household gets one arm, in a list as in the experiment.
        frame["unit"] = np.arange(len(frame)) // world.household
        policy = liftgate.Policy(replace(policy.priced_model, cluster_columns=("unit",)))
    costs = [keys.get("costs", {}).get(arm, 0) for arm in world.arms]
    gains = keys.get("outcome_value", 1) * (means - means[:, :1]) - costs
    arm = pd.Index(world.arms).get_indexer(policy.assign(frame))
    single = pd.Index(world.arms).get_indexer(
        liftgate.Policy(policy.priced_model.single_arm()).assign(frame)
    )
    reach = np.bincount(single, minlength=len(costs)) / len(frame)
    ranking = Ranking.of(policy.score(frame)["a"].to_numpy(), np.ones(len(frame)))
    gain = gains[np.arange(len(frame)), arm].mean()
    truths = {
        "gain": gain,
        "gain over best arm": gain - gains.mean(axis=0) @ reach,
        "AUUC": ranking.area(means[:, 1] - means[:, 0], AUUC),
        "AUTOC": ranking.area(means[:, 1] - means[:, 0], AUTOC),
    }
    covered = []
    for _ in range(replicates):
        result = liftgate.evaluate(policy, world.experiment(random))
        found = (
            result.gain_over_control,
            result.gain_over_best_arm,
            result.auuc["a"],
            result.autoc["a"],
        )
        covered.append([e.low <= t <= e.high for e, t in zip(found, truths.values(), strict=True)])
    return dict(zip(truths, np.mean(covered, axis=0), strict=True))


def heterogeneity_alarms(replicates):
    world, random = World(THIRDS, effect=0.1), np.random.default_rng(2)
    policy = fixed_policy(world)
    results = (liftgate.evaluate(policy, world.experiment(random)) for _ in range(replicates))
    return np.mean([result.heterogeneity_p_value < 0.05 for result in results])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=2_000)
    replicates = parser.parse_args().replicates
    print("| Design | Gain | Gain over best arm | AUUC | AUTOC |\n|---|---|---|---|---|")
    for name, (world, keys) in COVERAGE.items():
        rates = (f"{rate:.1%}" for rate in coverage(world, keys, replicates).values())
        print(f"| {name} | {' | '.join(rates)} |", flush=True)
    print(
        f"\nHeterogeneity found where effects are constant: {heterogeneity_alarms(replicates):.1%}"
    )


if __name__ == "__main__":
    main()
