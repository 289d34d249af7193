"""The scale on which effects are simple.

Members model f, where an effect is f times the outcome's variance to some power. At 0, effects add
to the outcome. At 1 they multiply a count or revenue, or the odds of a binary outcome.
"""

from dataclasses import replace

import numpy as np

from liftgate.core.arrays import Floats
from liftgate.learners.auto.groups import Groups, predict_rows
from liftgate.learners.auto.loss import RLoss
from liftgate.learners.auto.shrinkage import MainEffects, Shape
from liftgate.learners.auto.smooth import fit_smooth
from liftgate.learners.auto.sums import Layout
from liftgate.learners.auto.task import MemberTask

# Halfway, the noise is even, and neither kind of effect is far off.
_POWERS = np.array([0.0, 0.5, 1.0])
# With less spread in the logarithm of the variance, all powers fit alike.
_LEAST_UNEVENNESS = 0.4
# Fits are compared on the rows that they learned from, so a lead counts for less than it seems.
_TEMPERING = 0.5


def choose_power(
    groups: Groups, layout: Layout, shape: Shape, loss: RLoss, main: MainEffects, variance: Floats
) -> float:
    """The powers' mean, weighted by how well each fits. `variance` is each cell's relative one."""
    if np.cov(np.log(variance), aweights=loss.count, ddof=0) < _LEAST_UNEVENNESS**2:
        return float(_POWERS.mean())
    # Only the rules need the pairs' tables, which take most of the time.
    layout, losses = replace(layout, pairs=layout.pairs[:0]), np.zeros(len(_POWERS))
    for place, power in enumerate(_POWERS):
        scaled = loss.scaled(variance**power)
        task = MemberTask.of(groups, layout, shape, scaled.minus(scaled.constant_effects()), main)
        predicted = predict_rows(fit_smooth(task, is_rough=True).model, groups.codes)
        losses[place] = task.loss.minus(predicted[groups.of_cell]).value()
    weights = np.exp(_TEMPERING * (losses.min() - losses) / (2 * task.target.noise))
    return float(weights @ _POWERS / weights.sum())
