"""Small experiments, and policies whose scores are given."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

import liftgate
from liftgate.decision import Economics, PolicySettings, PricedModel
from liftgate.experiment import CompressedLog

ARMS = ("none", "a", "b")


def experiment_of(frame, features=("x", "z"), **data):
    keys = {"treatment": "arm", "control": "none", "outcome": "y", "features": features, **data}
    return CompressedLog.from_frame(frame, **keys)


def trial(rows=6_000, seed=0, shares=(1 / 3, 1 / 3, 1 / 3)):
    """Arm a helps where x is high, and b where z is."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": random.integers(-4, 5, rows), "z": random.integers(-2, 3, rows)})
    arm = random.choice(len(shares), rows, p=shares)
    effect = np.choose(arm, [0 * frame.x, 0.1 * frame.x, 0.2 * frame.z])
    return frame.assign(arm=np.array(ARMS)[arm], y=frame.z + effect + random.normal(size=rows))


@dataclass(frozen=True)
class FeaturesAsEffects:
    """Each feature is the effect of one arm."""

    ranks_only = False

    def predict(self, features):
        return np.column_stack([np.zeros(len(features)), features])


def policy_for(effects, data=None, columns=None, **keys):
    """A policy trained on people with these effects (rows × arms but control), and their frame."""
    frame = pd.DataFrame(np.asarray(effects, dtype=np.float32).reshape(len(effects), -1))
    frame.columns = [f"arm{number + 1}" for number in frame]
    arms = ["none", *frame]
    frame, settings = frame.assign(**columns or {}), PolicySettings.parse(keys)
    log = pd.concat([frame.assign(arm=arm, y=0.0) for arm in arms], ignore_index=True)
    training = experiment_of(log.assign(person=log.index), arms[1:], **data or {})
    training = training.carrying(settings.extra_columns)
    policy = PricedModel.build(
        training,
        FeaturesAsEffects(),
        Economics.for_experiment(settings, training),
        method="given",
        average_effects=np.array([0, *frame[arms[1:]].mean()]),
    )
    return liftgate.Policy(policy), frame
