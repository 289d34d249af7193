"""A year of a policy that keeps experimenting, in which the effect reverses at wave 6.

    python examples/twelve_waves.py FOLDER
    cd FOLDER && liftgate dashboard

Each wave is scored, gets its outcomes, is monitored, and joins the training data.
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
from liftgate.scaffold import create_project
from liftgate.stages.decision import read_decision

WAVES, REVERSAL = 12, 6
CUSTOMERS, PER_WAVE = 60_000, 20_000
COST = 0.01
FIRST_DAY = pd.Timestamp("2025-01-06")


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


def true_gain(scored, wave):
    """What a list earns per person, exploring included, which only a simulation can know."""
    return float(((effect(scored, wave) - COST) * scored["propensity_offer"]).mean())


def sample(everybody, wave, random):
    sent = FIRST_DAY + pd.DateOffset(months=wave)
    return everybody.sample(PER_WAVE, random_state=random).assign(wave=wave, sent=sent)


def start(folder, everybody, random):
    """Wave 0 is an ordinary A/B test."""
    first = sample(everybody, 0, random)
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
        "time": "sent",
    }
    create_project(folder, raw, data, "auto")  # liftgate init
    project, yaml = Project.at(folder), YAML()
    params = yaml.load(project.params)
    params["policy"] = {"costs": {"offer": COST}}
    yaml.dump(params, project.params)
    return project


def liftgate_run(project):
    subprocess.run(["liftgate", "run"], cwd=project.root, stdout=subprocess.DEVNULL, check=True)


def play(folder, run=liftgate_run, seed=0):
    """Yields each wave's number, its health, its true gain, and the next run's decision."""
    random = np.random.default_rng(seed)
    everybody = customers(random)
    project = start(folder, everybody, random)
    run(project)
    for wave in range(1, WAVES + 1):
        people, log = folder / "data" / "people.csv", folder / "data" / "raw" / f"wave_{wave}.csv"
        sample(everybody, wave, random).to_csv(people, index=False)
        # liftgate score people.csv --output wave.csv --explore auto
        score(project, people, log, explore="auto", seed=seed)
        scored = pd.read_csv(log)
        scored["bought"] = outcomes(scored, scored["assigned_arm"], wave, random)
        scored.to_csv(log, index=False)
        health = monitor(project, log)  # liftgate monitor wave.csv
        run(project)
        yield wave, health, true_gain(scored, wave), read_decision(project)


def main():
    print("| Wave | Version | Promised | Realised | True | Alerts | The next run |")
    print("|---|---|---|---|---|---|---|")
    for wave, health, truth, decision in play(Path(sys.argv[1]).absolute()):
        gains = (health.promised_gain, health.realised_gain)
        promised, realised = (f"{1000 * gain.value:+.0f}" if gain else "" for gain in gains)
        alerts = ", ".join(alert.kind for alert in health.alerts)
        cells = (wave, health.version, promised, realised, f"{1000 * truth:+.0f}", alerts)
        print("|", " | ".join(map(str, cells)), "|", decision["status"], "|", flush=True)


if __name__ == "__main__":
    main()
