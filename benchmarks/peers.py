"""causalml and EconML, run on the same rows as liftgate and given the true probabilities."""

import argparse
import hashlib
import itertools
import time
import warnings
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import parallel_config
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.base import BaseEstimator, ClassifierMixin
from threadpoolctl import threadpool_limits

import liftgate

# LightGBM's settings. The forests take the leaf minimum too.
SETTINGS = {
    "default": {},
    "regularised": {"num_leaves": 8, "learning_rate": 0.05, "min_child_samples": 200},
}


@dataclass(frozen=True)
class Task:
    """Learn from `train`, which has `arm` and `y`, and score the people in `test`."""

    train: pd.DataFrame
    test: pd.DataFrame
    features: tuple[str, ...]
    # Each arm's probability, control first.
    shares: dict[str, float]


@dataclass(frozen=True)
class Result:
    # Test rows × arms; control's column is 0.
    effects: np.ndarray
    fit_seconds: float


class KnownShares(ClassifierMixin, BaseEstimator):
    def __init__(self, shares):
        self.shares = shares

    def fit(self, features, arm):
        self.classes_ = np.arange(len(self.shares))
        return self

    def predict_proba(self, features):
        return np.tile(self.shares, (len(features), 1))

    def predict(self, features):
        return self.predict_proba(features).argmax(axis=1)


def _boosters(outcome, settings):
    """A model for the outcome, a model for effects, and whether the outcome is binary."""
    binary = bool(np.isin(outcome, (0, 1)).all())
    settings = {**settings, "n_jobs": 1, "verbosity": -1, "random_state": 0}
    outcome_model = (LGBMClassifier if binary else LGBMRegressor)(**settings)
    return outcome_model, LGBMRegressor(**settings), binary


def _causalml(letter):
    def fit(features, arm, outcome, shares, settings):
        from causalml.inference import meta

        outcome_model, effect_model, binary = _boosters(outcome, settings)
        kind = getattr(meta, f"Base{letter}{'Classifier' if binary else 'Regressor'}")
        if letter in "ST" or not binary:
            learner = kind(learner=outcome_model)
        else:
            learner = kind(outcome_learner=outcome_model, effect_learner=effect_model)
        if letter == "R":
            learner.random_state = 0

        def against_control(rows):
            pairs = enumerate(shares[1:] / (shares[1:] + shares[0]), start=1)
            return {treated: np.full(rows, share) for treated, share in pairs}

        learner.fit(features, arm, outcome, p=against_control(len(arm)))
        return lambda people: learner.predict(people, p=against_control(len(people)))

    return fit


def _econml(name):
    def fit(features, arm, outcome, shares, settings):
        from econml.dml import CausalForestDML
        from econml.dr import LinearDRLearner
        from econml.policy import DRPolicyForest

        # A regressor serves binary outcomes too, as DRPolicyForest takes no classifier.
        booster, known = _boosters(outcome, settings)[1], KnownShares(shares)
        leaf = settings.get("min_child_samples", 5)
        forest = {"min_samples_leaf": leaf, "n_jobs": 1, "random_state": 0}
        if name == "DRPolicyForest":
            learner = DRPolicyForest(model_regression=booster, model_propensity=known, **forest)
            return learner.fit(outcome, arm, X=features).predict_value
        if name == "CausalForestDML":
            learner = CausalForestDML(
                model_y=booster, model_t=known, discrete_treatment=True, **forest
            )
        else:
            learner = LinearDRLearner(
                model_regression=booster, model_propensity=known, random_state=0
            )
        return learner.fit(outcome, arm, X=features).const_marginal_effect

    return fit


PEERS = {
    **{f"causalml {letter}": _causalml(letter) for letter in "STXR"},
    **{name: _econml(name) for name in ("LinearDRLearner", "CausalForestDML", "DRPolicyForest")},
}

# These take far longer than all the rest together, most of all with their default of five rows a
# leaf, and on rare outcomes.
FORESTS = tuple(
    f"{name}, {setting}" for name in ("CausalForestDML", "DRPolicyForest") for setting in SETTINGS
)
SLOWEST = tuple(label for label in FORESTS if label.endswith("default"))


def _as_numbers(task: Task) -> tuple[np.ndarray, np.ndarray]:
    """The peers need categories as indicators, and EconML needs gaps filled."""
    both = pd.concat([task.train, task.test])[list(task.features)]
    numbers = pd.get_dummies(both, drop_first=True, dtype=float)
    gaps = numbers.isna().loc[:, numbers.isna().any()]
    matrix = np.column_stack([numbers.fillna(numbers[: len(task.train)].median()), gaps])
    return matrix[: len(task.train)].astype(float), matrix[len(task.train) :].astype(float)


def run_peer(name: str, setting: str, task: Task) -> Result:
    # Imported before the clock starts.
    import causalml.inference.meta  # noqa: F401
    import econml.policy  # noqa: F401

    train, test = _as_numbers(task)
    arm = pd.Index(list(task.shares)).get_indexer(task.train["arm"].astype(str))
    outcome, shares = task.train["y"].to_numpy(float), np.array(list(task.shares.values()))
    with (
        threadpool_limits(1),
        parallel_config("sequential"),
        warnings.catch_warnings(action="ignore"),
    ):
        start = time.process_time()
        predict = PEERS[name](train, arm, outcome, shares, SETTINGS[setting])
        seconds = time.process_time() - start
        effects = np.reshape(predict(test), (len(test), -1))
    return Result(np.column_stack([np.zeros(len(test)), effects]), seconds)


def run_liftgate(task: Task, method: str = "auto") -> Result:
    control, *others = task.shares
    with threadpool_limits(1):
        start = time.process_time()
        experiment = liftgate.Experiment.from_frame(
            task.train,
            treatment="arm",
            control=control,
            outcome="y",
            features=list(task.features),
            shares=task.shares,
        )
        policy = liftgate.fit(experiment, method=method)
        seconds = time.process_time() - start
    effects = policy.score(task.test)[others].to_numpy()
    return Result(np.column_stack([np.zeros(len(effects)), effects]), seconds)


def add_cache_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cache", type=Path, help="a folder that keeps the peers' results")


def run_peers(task: Task, cache: Path | None, without: Container[str] = ()) -> dict[str, Result]:
    """Every peer at both settings. The cache is keyed by the data, so clear it for new versions."""
    digest = hashlib.sha256(repr(task.shares).encode())
    for frame in (task.train[[*task.features, "arm", "y"]], task.test[list(task.features)]):
        digest.update(pd.util.hash_pandas_object(frame, index=False).to_numpy())
    results = {}
    for name, setting in itertools.product(PEERS, SETTINGS):
        label = f"{name}, {setting}"
        if label in without:
            continue
        path = cache / f"{digest.hexdigest()[:16]} {label}.npz" if cache else None
        if path and path.exists():
            with np.load(path) as stored:
                results[label] = Result(stored["effects"], float(stored["fit_seconds"]))
            continue
        results[label] = run_peer(name, setting, task)
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            np.savez(path, **vars(results[label]))
    return results
