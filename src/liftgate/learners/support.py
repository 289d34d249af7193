"""An arm is compared with control only among the people who could have got either."""

import numpy as np

from liftgate.arrays import Flags, Floats, sum_by
from liftgate.errors import NotEstimableError
from liftgate.experiment import Experiment


def offered(experiment: Experiment) -> Flags:
    """Designs × arms: whether both the arm and control were possible, as far as is known."""
    possible: Flags = experiment.design.probabilities != 0
    return possible & possible[:, :1]


def comparable(experiment: Experiment, arm: int) -> Flags:
    """The cells whose people could have got both an arm and control."""
    both: Flags = offered(experiment)[experiment.cells.design, arm]
    return both


def average_effects(experiment: Experiment) -> Floats:
    """Each arm's weighted mean minus control's. An arm that joined in a good wave gets no credit
    for the wave."""
    cells, counted = experiment.cells, offered(experiment)
    place = cells.design.astype(np.int64) * len(experiment.arms) + cells.arm

    def sums(values: Floats) -> Floats:
        """For each arm, the sum over its own people and over the control people beside them."""
        by_design = sum_by(place, values, counted.size).reshape(counted.shape)
        return np.stack([(counted * side).sum(axis=0) for side in (by_design, by_design[:, :1])])

    weight = cells.count / experiment.propensity
    sizes = sums(weight)
    if not sizes.all():
        raise nothing_to_compare(experiment, 1 + int(np.argmin(sizes[:, 1:].min(axis=0))))
    treated, control = sums(weight * (cells.mean - experiment.outcome_mean)) / sizes
    effects: Floats = treated - control
    return effects


def nothing_to_compare(experiment: Experiment, arm: int) -> NotEstimableError:
    return NotEstimableError(
        f"Not estimable: these {experiment.rows:,} training rows do not hold both "
        f"{experiment.arms[arm]!r} and {experiment.arms[0]!r} among people who could have got "
        "either. Collect more rows, or leave the arm out with data.arms."
    )
