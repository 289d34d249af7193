"""The chance of each arm given the features alone, where some people could not get it.

Members never see who was eligible. Unless the eligible stand in for the others who look like them,
an arm that half of the people opted out of would seem to have half its effect.
"""

import numpy as np

from liftgate.core.arrays import Floats, Integers
from liftgate.estimation.baseline import outcome_trees
from liftgate.experiment import Experiment
from liftgate.learners.auto.groups import Groups, predict_rows
from liftgate.learners.auto.trees import Boosted
from liftgate.models import Curve, Predictor, Sum
from liftgate.models.binned import Codes


def fit_eligibility(experiment: Experiment, groups: Groups) -> dict[int, Predictor]:
    """For each arm that was not open to all, the share of people to whom it was."""
    cells, possible, models = experiment.cells, experiment.design.probabilities != 0, {}
    grower = outcome_trees(groups.codes, groups.categorical, groups.people, rate=0.4)
    for arm in np.flatnonzero(~possible.all(axis=0)):
        eligible = groups.sum(cells.count * possible[cells.design, arm])
        mean = float(eligible.sum() / experiment.rows)
        trees = Boosted.of(grower, groups, eligible / groups.people - mean).refitted()
        # Nobody stands in for more than a few times the usual number.
        bounds = np.array([mean / 3, 1.0])
        models[int(arm)] = Curve(Sum(tuple(trees), (1.0,) * len(trees), mean), bounds, bounds)
    return dict(models)


def propensities(
    experiment: Experiment, eligibility: dict[int, Predictor], codes: Codes, of_cell: Integers
) -> Floats:
    """Each cell's chance of its arm, and of being eligible for it."""
    chance = experiment.propensity.copy()
    for arm, model in eligibility.items():
        own = experiment.cells.arm == arm
        chance[own] *= predict_rows(model, codes)[of_cell[own], 0]
    return chance
