import numpy as np
import pandas as pd

import liftgate
from liftgate.experiment import CompressedLog


def experiment_of(frame, features, control="control", **data):
    return CompressedLog.from_frame(
        frame, treatment="arm", control=control, outcome="y", features=features, **data
    )


def fit(frame, features, control="control", **data):
    return liftgate.fit(experiment_of(frame, features, control, **data), method="auto")


def bell_curves(random, rows, features=4):
    return pd.DataFrame(random.normal(size=(rows, features))).add_prefix("x")


def two_arms(random, frame, effect):
    treated = random.random(len(frame)) < 0.5
    outcome = (treated - 0.5) * effect + random.normal(size=len(frame))
    return frame.assign(arm=np.where(treated, "treated", "control"), y=outcome)
