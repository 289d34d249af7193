"""Small experiments whose answers are known."""

import numpy as np
import pandas as pd

from liftgate.experiment import CompressedLog

FEATURES = ["age", "region", "visits"]


def experiment_of(frame, features=FEATURES, **data):
    keys = {"treatment": "arm", "control": "none", "outcome": "y", "features": features, **data}
    return CompressedLog.from_frame(frame, **keys)


def people(rows, random):
    frame = pd.DataFrame(
        {
            "age": random.integers(20, 60, rows).astype(float),
            "region": random.choice(["east", "north", "south"], rows),
            "visits": random.poisson(1, rows).astype(float),
        }
    )
    frame.loc[random.random(rows) < 0.05, "visits"] = np.nan
    return frame


def effects(frame):
    """A call helps the older half; a coupon helps the north more. Both put off everybody else."""
    return pd.DataFrame(
        {
            "none": 0.0,
            "call": np.where(frame["age"] >= 40, 0.2, -0.15),
            "coupon": np.where(frame["region"] == "north", 0.35, -0.15),
        }
    )


SHARES = {"none": 0.5, "call": 0.3, "coupon": 0.2}


def planted(rows, seed=0, binary=True):
    random = np.random.default_rng(seed)
    frame = people(rows, random)
    arm = random.choice(3, rows, p=list(SHARES.values()))
    mean = 0.3 + 0.1 * (frame["visits"] > 1) + effects(frame).to_numpy()[np.arange(rows), arm]
    outcome = 1.0 * (random.random(rows) < mean) if binary else random.gamma(2, mean / 2)
    return frame.assign(arm=np.array(list(SHARES))[arm], y=outcome)


def share_of_best_gain(policy, frame, sign=1):
    true = sign * effects(frame)
    picked = true.to_numpy()[np.arange(len(frame)), true.columns.get_indexer(policy.assign(frame))]
    return picked.mean() / true.max(axis=1).mean()


def predicted_effects(policy, frame):
    """Effects in outcome units, also for a model that only ranks."""
    return policy.priced_model.effects(
        policy.priced_model.scores_of(policy.priced_model.schema.encode(frame).features)
    )[:, 1:]


def stored(policy):
    files = {}
    return policy.priced_model.model.store(files), files, policy.priced_model.calibrations
