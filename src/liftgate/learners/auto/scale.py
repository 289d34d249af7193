"""The scale on which effects are simple.

Members model f, where an effect is f times the outcome's variance to some power. At 0, effects add
to the outcome. At 1 they multiply a count or revenue, or the odds of a binary outcome.
"""

from dataclasses import replace

import numpy as np

from liftgate.core.arrays import Floats
from liftgate.learners.auto.groups import predict_rows
from liftgate.learners.auto.problem import MemberTask
from liftgate.learners.auto.smooth import fit_smooth

# Halfway, the noise is even, and neither kind of effect is far off.
USUAL_POWER = 0.5
_POWERS = np.array([0.0, USUAL_POWER, 1.0])
# With less spread in the logarithm of the variance, all powers fit alike.
_LEAST_UNEVENNESS = 0.4
# Fits are compared on the rows that they learned from, so a lead counts for less than it seems.
_TEMPERING = 0.5


def choose_power(problem: MemberTask, variance: Floats) -> float:
    """`problem` is at the usual power, and `variance` is each group's relative one."""
    if np.cov(np.log(variance), aweights=problem.groups.people, ddof=0) < _LEAST_UNEVENNESS**2:
        return USUAL_POWER
    # Only the rules need the pairs' tables, which take most of the time.
    problem = replace(problem, layout=replace(problem.layout, pairs=problem.layout.pairs[:0]))
    gains = np.zeros(len(_POWERS))
    for place, power in enumerate(_POWERS):
        target = problem.target.over(variance ** (power - USUAL_POWER))
        if fit := fit_smooth(replace(problem, target=target), sceptical=False):
            predicted = predict_rows(fit.model, problem.groups.codes)
            gains[place] = (predicted * (target.total + target.minus(predicted).total)).sum()
    weights = np.exp(_TEMPERING * (gains - gains.max()) / (2 * problem.target.noise))
    return float(weights @ _POWERS / weights.sum())
