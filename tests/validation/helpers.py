import numpy as np
import pandas as pd

from liftgate import validate
from liftgate.experiment import CompressedLog


def trial(rows=4000, **columns):
    """A sound two-arm experiment; `columns` adds to it or spoils it."""
    random = np.random.default_rng(7)
    frame = pd.DataFrame(
        {
            "age": random.normal(40, 10, rows),
            "tier": random.choice(["gold", "silver", "none"], rows),
            "noise": random.normal(size=rows),
            "arm": random.choice(["a", "b"], rows),
            "y": (random.random(rows) < 0.3).astype(float),
        }
    )
    return frame.assign(**columns)


def validated(frame, waive=(), features=("age", "tier"), **data):
    roles = {"treatment": "arm", "control": "a", "outcome": "y", "features": features}
    return validate(CompressedLog.from_frame(frame, **roles, **data), waive)


def check(result, name):
    (found,) = (check for check in result.checks if check.name == name)
    return found


def failed(result):
    return {check.name for check in result.failures}
