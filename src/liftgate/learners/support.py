"""An arm is compared with control only among the people who could have got either."""

import numpy as np

from liftgate.core.arrays import Flags, Floats
from liftgate.core.errors import NotEstimableError
from liftgate.estimation.effects import AverageEffects, offered
from liftgate.experiment import Experiment


def comparable(experiment: Experiment, arm: int) -> Flags:
    """The cells whose people could have got both an arm and control."""
    both: Flags = offered(experiment)[experiment.cells.design, arm]
    return both


def average_effects(experiment: Experiment, residual: Floats | None = None) -> Floats:
    """The values of `AverageEffects`, or a refusal if an arm has none."""
    effects = AverageEffects(experiment, residual).values
    if np.isnan(effects).any():
        raise nothing_to_compare(experiment, 1 + int(np.isnan(effects[1:]).argmax()))
    return effects


def nothing_to_compare(experiment: Experiment, arm: int) -> NotEstimableError:
    return NotEstimableError(
        f"Not estimable: these {experiment.rows:,} training rows do not hold both "
        f"{experiment.arms[arm]!r} and {experiment.arms[0]!r} among people who could have got "
        "either. Collect more rows, or leave the arm out with data.arms."
    )
