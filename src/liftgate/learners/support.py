"""An arm is compared with control only among the people who could have got either."""

from dataclasses import replace

import numpy as np

from liftgate.core.arrays import Flags, Floats
from liftgate.core.errors import NotEstimableError
from liftgate.estimation.effects import AverageEffects, offered
from liftgate.experiment import CompressedLog


def comparable(experiment: CompressedLog, arm: int) -> Flags:
    """The cells whose people could have got both an arm and control."""
    both: Flags = offered(experiment)[experiment.cells.design, arm]
    return both


def comparable_arms(experiment: CompressedLog) -> CompressedLog:
    """The experiment without the arms that cannot be compared with control; itself if all can."""
    has_effect = ~np.isnan(AverageEffects(experiment).values)
    if not has_effect[1:].any():
        raise nothing_to_compare(experiment, min(1, len(experiment.arms) - 1))
    if has_effect.all():
        return experiment
    cells = experiment.cells.take(has_effect[experiment.cells.arm])
    cells = replace(cells, arm=(np.cumsum(has_effect) - 1).astype(np.int16)[cells.arm])
    chances = experiment.design.probabilities[:, has_effect]
    chances = chances / np.maximum(chances.sum(axis=1, keepdims=True), 1e-300)
    return replace(
        experiment.filter(has_effect[experiment.cells.arm], recount=False),
        arms=tuple(np.array(experiment.arms)[has_effect].tolist()),
        cells=cells,
        design=replace(experiment.design, probabilities=chances),
    )


def average_effects(experiment: CompressedLog) -> Floats:
    """The effects by which to choose one arm for all, or a refusal if an arm has none."""
    effects = AverageEffects(experiment).stabilised
    if np.isnan(effects).any():
        raise nothing_to_compare(experiment, 1 + int(np.isnan(effects[1:]).argmax()))
    return effects


def nothing_to_compare(experiment: CompressedLog, arm: int) -> NotEstimableError:
    return NotEstimableError(
        f"Not estimable: these {experiment.rows:,} training rows do not hold both "
        f"{experiment.arms[arm]!r} and {experiment.arms[0]!r} among people who could have got "
        "either. Collect more rows, or leave the arm out with data.arms."
    )
