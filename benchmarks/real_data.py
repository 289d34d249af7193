"""Public experiments, and worlds with their covariates in which the truth is known."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor

from benchmarks.peers import Task

# By file: the arm's column, control, the outcome, and the features, or after a minus the others.
FILES = {
    "information.csv.gz": ("TREATMENT", "0", "PURCHASE", "-UNIQUE_ID"),
    "hillstrom.csv": ("segment", "No E-Mail", "visit", "-conversion spend"),
    "gotv.csv.gz": ("treatment", "No Postcard", "primary_06", "-cluster general_04 hh_id_derived"),
    "actg175.txt": ("arms", "0", "cd420", "age wtkg hemo homo drugs karnof z30 preanti cd40 cd80"),
}
_MOST_ROWS = 60_000


def read(path: Path) -> tuple[pd.DataFrame, tuple[str, ...], dict[str, float]]:
    """The rows with `arm` and `y`, the features, and the arms' shares, control first."""
    arm, control, outcome, named = FILES[path.name]
    frame = pd.read_csv(path, sep=" " if path.suffix == ".txt" else ",")
    frame = frame.rename(columns={arm: "arm", outcome: "y"}).astype({"arm": str})
    # One person of each household, so that rows are independent.
    frame = frame.drop_duplicates("hh_id_derived") if "hh_id_derived" in frame else frame
    names = named.removeprefix("-").split()
    features = frame.columns.drop(["arm", "y", *names]) if named.startswith("-") else names
    shares = frame["arm"].value_counts(normalize=True).to_dict()
    frame = frame.sample(min(len(frame), _MOST_ROWS), random_state=0)
    return frame, tuple(features), {control: shares[control]} | shares


def folds(path: Path, seed: int, count: int = 4) -> Iterator[Task]:
    frame, features, shares = read(path)
    fold = np.random.default_rng(seed).permutation(len(frame)) % count
    return (Task(frame[fold != n], frame[fold == n], features, shares) for n in range(count))


def covariate_worlds(folder: Path, seed: int) -> Iterator[tuple[str, Task]]:
    """A forest for each arm of a real experiment is the truth, and new arms and outcomes are drawn.
    Each arm costs its mean effect, so that targeting matters."""
    for name in FILES:
        frame, features, shares = read(folder / name)
        frame, random = frame[:20_000], np.random.default_rng(seed)
        numbers = pd.get_dummies(frame[list(features)], dtype=float).fillna(-1)
        means = pd.DataFrame(index=frame.index)
        for arm in shares:
            forest = RandomForestRegressor(
                30, min_samples_leaf=40, max_features=0.3, random_state=seed
            )
            own = frame["arm"] == arm
            means[f"mean_{arm}"] = forest.fit(numbers[own], frame["y"][own]).predict(numbers)
        means += means.iloc[:, 0].mean() - means.mean()
        is_binary = frame["y"].nunique() == 2
        means = means.clip(0.001, 0.999) if is_binary else means
        arm = random.choice(len(shares), len(frame), p=list(shares.values()))
        mean = means.to_numpy()[np.arange(len(frame)), arm]
        noise = random.normal(0, (frame["y"] - mean).std(), len(frame))
        outcome = 1.0 * (random.random(len(frame)) < mean) if is_binary else mean + noise
        people = frame.assign(arm=np.array(list(shares))[arm], y=outcome, **means)
        is_new = random.random(len(frame)) < 0.25
        yield name, Task(people[~is_new], people[is_new], features, shares)
