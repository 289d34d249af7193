"""How often sound experiments fail validation, and how often planted faults are caught."""

import argparse
from collections import Counter

import numpy as np
import pandas as pd

from liftgate import Experiment, validate
from liftgate.progress import track

DESIGNS = ("equal", "4% arms", "clusters", "strata", "logged probabilities", "exploring policy")
# The fault, and the check that must name it.
FAULTS = {
    "a feature moves 0.4 SD in one arm": "balance",
    "a quarter of one arm is deleted": "sample_ratio",
    "one arm loses 15% of its outcomes": "attrition",
}


def people(random, rows):
    """Skewed, rare, tied and gappy features."""
    levels = 1 / np.arange(1, 41) ** 1.5
    return pd.DataFrame(
        {
            "normal": random.normal(size=rows),
            "skewed": random.lognormal(0, 2, rows),
            "mostly_zero": (random.random(rows) < 0.03) * random.pareto(1.2, rows),
            "rare_flag": (random.random(rows) < 0.004).astype(int),
            "visits": random.poisson(2, rows),
            "gappy": np.where(random.random(rows) < 0.2, np.nan, random.exponential(size=rows)),
            "region": random.choice([f"r{n}" for n in range(40)], rows, p=levels / levels.sum()),
        }
    )


def sound_experiment(design, rows, random):
    """A frame with no fault in it, and the `data:` settings that describe it."""
    frame = people(random, rows)
    data = {"treatment": "arm", "control": "a0", "outcome": "y", "features": list(frame)}
    arms = int(random.integers(2, 5))
    names = np.array([f"a{arm}" for arm in range(arms)])
    chances = np.full((rows, arms), 1 / arms)
    draw, baseline = random.random(rows), frame["normal"].to_numpy()
    if design == "4% arms":
        chances[:] = [1 - 0.04 * (arms - 1), *[0.04] * (arms - 1)]
        data["shares"] = dict(zip(names.tolist(), chances[0].tolist(), strict=True))
    elif design == "clusters":
        clusters = max(rows // int(random.choice([2, 10, 50])), 80)
        sizes = random.lognormal(0, 0.8, clusters)
        home = random.choice(clusters, rows, p=sizes / sizes.sum())
        frame["normal"] += random.normal(size=clusters)[home]
        frame["region"] = frame["region"].to_numpy()[home]
        frame["home"], data["cluster"], draw = home, "home", random.random(clusters)[home]
    elif design == "strata":
        wave = random.integers(3, size=rows)
        chances = random.dirichlet(np.full(arms, 2.0), 3)[wave] * 0.8 + 0.2 / arms
        frame["normal"] += wave
        frame["wave"] = wave
        data |= {"strata": "wave", "shares": "observed"}
    elif design == "logged probabilities":
        odds = np.exp(baseline[:, None] * random.uniform(-1, 1, arms))
        chances = 0.9 * odds / odds.sum(axis=1, keepdims=True) + 0.1 / arms
        if random.random() < 0.5:
            greedy = chances.argmax(axis=1)
            chances = 0.8 * np.eye(arms)[greedy] + 0.2 / arms
    elif design == "exploring policy":
        chances = 0.8 * np.eye(arms)[np.digitize(baseline, [0, 0.7]) % arms] + 0.2 / arms
    arm = (draw[:, None] > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
    frame["arm"] = names[arm]
    if design == "logged probabilities":
        frame["chance"], data["propensity"] = chances[np.arange(rows), arm], "chance"
    elif design == "exploring policy":
        frame["assigned_arm"], frame["policy_version"] = frame["arm"], 1
        frame["propensity"] = chances[np.arange(rows), arm]
        frame[[f"propensity_{name}" for name in names]] = chances
    responds = random.random(rows) < 0.1 + 0.1 * (baseline > 0) + 0.03 * (arm > 0)
    outcome = responds * (random.lognormal(3, 1, rows) if random.random() < 0.5 else 1.0)
    frame["y"] = np.where(random.random(rows) < random.choice([0, 0.03]), np.nan, outcome)
    return frame, data


def spoil(frame, fault, random):
    hit, draw = frame["arm"] == "a1", random.random(len(frame))
    if FAULTS[fault] == "balance":
        return frame.assign(normal=frame["normal"] + 0.4 * frame["normal"].std() * hit)
    if FAULTS[fault] == "sample_ratio":
        return frame[~(hit & (draw < 0.25))]
    return frame.assign(y=frame["y"].mask(hit & (draw < 0.15)))


def failed_checks(design, seed, fault=None):
    random = np.random.default_rng([seed, DESIGNS.index(design)])
    rows = 20_000 if fault else int(np.exp(random.uniform(np.log(1000), np.log(30_000))))
    frame, data = sound_experiment(design, rows, random)
    experiment = Experiment.from_frame(spoil(frame, fault, random) if fault else frame, **data)
    return [check.name for check in validate(experiment).failures]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--experiments", type=int, default=1000)
    parser.add_argument("--faulty", type=int, default=10, help="per design and fault")
    options = parser.parse_args()
    print(
        f"| Design | Sound experiments that fail | {' | '.join(f'Caught: {f}' for f in FAULTS)} |"
    )
    print("|---" * (2 + len(FAULTS)) + "|")
    for number, design in enumerate(DESIGNS):
        seeds = range(number, options.experiments, len(DESIGNS))
        alarms = [found for seed in track(seeds, design) if (found := failed_checks(design, seed))]
        causes = ", ".join(Counter(name for found in alarms for name in found))
        cells = [f"{len(alarms)} of {len(seeds)}" + (f" ({causes})" if causes else "")]
        for fault, name in FAULTS.items():
            if (design, name) == ("strata", "sample_ratio"):
                cells.append("not tested: shares are observed")
                continue
            caught = sum(name in failed_checks(design, s, fault) for s in range(options.faulty))
            cells.append(f"{caught} of {options.faulty}")
        print(f"| {design} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
