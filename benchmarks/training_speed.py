"""CPU time of training, beside causalml and EconML with the same base model and folds.

Our time runs from the data frame to the policy; the peers' from ready arrays to a fitted model.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from causalml.inference import meta
from lightgbm import LGBMRegressor
from threadpoolctl import threadpool_limits

import liftgate
from benchmarks.peers import SETTINGS, Task, run_liftgate, run_peer
from benchmarks.tasks import regret
from liftgate.experiment import CompressedLog

FEATURES = tuple(f"x{number}" for number in range(12))
SHARES = {"control": 0.5, "treated": 0.5}
# LightGBM's defaults, spelled out so that none of ours applies.
SAME_BOOSTER = {
    "n_estimators": 100,
    "learning_rate": 0.1,
    "num_leaves": 31,
    "min_child_samples": 20,
    "min_split_gain": 0.0,
    "reg_lambda": 0.0,
    "max_bin": 255,
}
META_LEARNERS = {
    "s_learner": meta.BaseSRegressor,
    "two_model": meta.BaseTRegressor,
    "x_learner": meta.BaseXRegressor,
    # liftgate's R-learner cross-fits in three folds. One job keeps all the work on our clock.
    "r_learner": partial(meta.BaseRLearner, n_fold=3, cv_n_jobs=1, random_state=0),
    "dr_learner": meta.BaseDRRegressor,
}


def people(rows: int, seed: int) -> pd.DataFrame:
    random = np.random.default_rng(seed)
    x = random.standard_normal((rows, len(FEATURES)))
    baseline = x[:, 0] + np.sin(2 * x[:, 1]) + 0.5 * x[:, 2] * x[:, 3]
    effect = 0.3 * x[:, 4] + 0.4 * (x[:, 0] > 0) * (x[:, 5] > 0) - 0.1
    treated = random.random(rows) < SHARES["treated"]
    return pd.DataFrame(x, columns=FEATURES).assign(
        arm=np.where(treated, "treated", "control"),
        y=baseline + treated * effect + random.standard_normal(rows),
        mean_control=baseline,
        mean_treated=baseline + effect,
    )


def fit_ours(frame: pd.DataFrame, **keys) -> None:
    experiment = CompressedLog.from_frame(
        frame, treatment="arm", control="control", outcome="y", features=FEATURES
    )
    liftgate.fit(experiment, **keys)


def fit_theirs(kind, arrays: tuple[np.ndarray, ...]) -> None:
    learner = kind(learner=LGBMRegressor(**SAME_BOOSTER, n_jobs=1, verbosity=-1))
    learner.fit(*arrays, p=np.full(len(arrays[0]), SHARES["treated"]))


def quickest(repeats: int, *jobs: Callable[[], object]) -> np.ndarray:
    """Each job's lowest CPU time. They take turns, so that a busy spell falls on all alike."""
    seconds = np.zeros((repeats, len(jobs)))
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for repeat, job in np.ndindex(seconds.shape):
            start = time.process_time()
            jobs[job]()
            seconds[repeat, job] = time.process_time() - start
    return seconds.min(axis=0)


def show(method: str, peer: str, ours: float, theirs: float, regrets: str = "") -> None:
    cells = [f"`{method}`", f"{ours:.2f}", peer, f"{theirs:.2f}", f"{ours / theirs:.2f}", regrets]
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    methods = [*META_LEARNERS, "auto", "causal_forest"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=5, help="of each meta-learner")
    parser.add_argument("--methods", nargs="+", choices=methods, default=methods)
    options = parser.parse_args()
    task = Task(people(options.rows, seed=0), people(20_000, seed=1), FEATURES, SHARES)
    frame, means = task.train, task.test[["mean_control", "mean_treated"]].to_numpy()
    treated = (frame["arm"] == "treated").to_numpy(int)
    arrays = frame[list(FEATURES)].to_numpy(), treated, frame["y"].to_numpy()
    print("| Method | CPU s | Peer | CPU s | Ratio | Regret, ours and theirs |")
    print("|---" * 6 + "|")
    for method in options.methods:
        if method in META_LEARNERS:
            seconds = quickest(
                options.repeats,
                partial(fit_ours, frame, method=method, params=SAME_BOOSTER),
                partial(fit_theirs, META_LEARNERS[method], arrays),
            )
            show(method, "causalml, same learner", *seconds)
            continue
        # Imports happen here, off the clock.
        fit_ours(frame.head(2_000), method=method)
        ours = run_liftgate(task, method)
        peer = "causalml X" if method == "auto" else "CausalForestDML"
        for setting in SETTINGS:
            theirs = run_peer(f"{peer}, {setting}", task)
            regrets = f"{regret(ours.effects, means):.3f}, {regret(theirs.effects, means):.3f}"
            show(method, f"{peer}, {setting}", ours.fit_seconds, theirs.fit_seconds, regrets)


if __name__ == "__main__":
    main()
