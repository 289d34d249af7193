"""A year of a policy that keeps experimenting, in which the effect reverses at wave 6.

    python examples/twelve_waves.py FOLDER
    cd FOLDER && liftgate dashboard

Each wave is scored with exploration, gets its outcomes, is monitored, and joins the training data.
The comments give the command that each call stands for.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from ruamel.yaml import YAML

from liftgate.jobs.monitor import monitor
from liftgate.jobs.score import score
from liftgate.project.folder import Project
from liftgate.project.registry import open_registry
from liftgate.scaffold import create_project
from liftgate.stages.decision import read_decision

WAVES, REVERSAL = 12, 6
CUSTOMERS, PER_WAVE = 60_000, 20_000
COST = 0.01


def customers(random):
    return pd.DataFrame(
        {
            "customer": np.arange(CUSTOMERS),
            "age": random.integers(18, 80, CUSTOMERS),
            "visits": random.poisson(3, CUSTOMERS),
            "plan": random.choice(["basic", "plus"], CUSTOMERS),
        }
    )


def effect(people, wave):
    """At first the offer wins the young and puts off the old. Later it is the other way round."""
    return np.where(people["age"] < 45, 0.12, -0.08) * (1 if wave < REVERSAL else -1)


def outcomes(people, arms, wave, random):
    chance = 0.2 + 0.02 * people["visits"] + effect(people, wave) * (arms == "offer")
    return (random.random(len(people)) < chance).astype(int)


def true_gain(project, people, wave):
    """What the champion earns per person in this wave, which only a simulation can know."""
    offered = open_registry(project).version().load_policy().assign(people) == "offer"
    return float(((effect(people, wave) - COST) * offered).mean())


def start(folder, everybody, random):
    """Wave 0 is an ordinary A/B test."""
    first = everybody.sample(PER_WAVE, random_state=random).assign(wave=0)
    first["arm"] = random.choice(["none", "offer"], PER_WAVE)
    first["bought"] = outcomes(first, first["arm"], 0, random)
    raw = folder / "data" / "raw"
    raw.mkdir(parents=True)
    first.to_csv(raw / "wave_0.csv", index=False)
    data = {
        "treatment": "arm",
        "control": "none",
        "outcome": "bought",
        "features": ["age", "visits", "plan"],
        "id": "customer",
        "strata": "wave",
        "recent_strata": 2,
    }
    create_project(folder, raw, data, "auto")  # liftgate init
    project, yaml = Project.at(folder), YAML()
    params = yaml.load(project.params)
    params["policy"] = {"costs": {"offer": COST}}
    yaml.dump(params, project.params)
    return project


def reproduce(project):
    subprocess.run(["dvc", "repro"], cwd=project.root, stdout=subprocess.DEVNULL, check=True)


def play(folder, retrain=reproduce, seed=0):
    """Yields what happened in each wave."""
    random = np.random.default_rng(seed)
    everybody = customers(random)
    project = start(folder, everybody, random)
    retrain(project)
    for wave in range(1, WAVES + 1):
        people = everybody.sample(PER_WAVE, random_state=random).assign(wave=wave)
        batch, log = project.local / "batch.csv", folder / "data" / "raw" / f"wave_{wave}.csv"
        people.to_csv(batch, index=False)
        # liftgate score batch.csv -o wave.csv --explore 0.2
        score(project, batch, log, explore=0.2, seed=seed)
        scored = pd.read_csv(log)
        scored["bought"] = outcomes(scored, scored["assigned_arm"], wave, random)
        scored.to_csv(log, index=False)
        truth = true_gain(project, people, wave)
        # liftgate monitor wave.csv
        health = monitor(project, log)
        retrain(project)
        yield wave, health, truth, read_decision(project), true_gain(project, people, wave)


def main():
    print("| Wave | Champion | Promised | Realised | True | Health | Retraining |")
    print("|---|---|---|---|---|---|---|")
    for wave, health, truth, decision, _ in play(Path(sys.argv[1])):
        gains = (health.promised_gain.value, health.realised_gain.value, truth)
        shown = " | ".join(f"{1000 * gain:+.0f}" for gain in gains)
        print(f"| {wave} | {health.version} | {shown} | {health.status} | {decision['status']} |")


if __name__ == "__main__":
    main()
