"""The baseline that every other method has to beat: one arm for everybody."""

from liftgate.experiment import Experiment
from liftgate.learners.recipe import Fitted, LearnerRecipe
from liftgate.learners.support import average_effects
from liftgate.models import Constant


def fit_best_arm(experiment: Experiment, recipe: LearnerRecipe) -> Fitted:
    effects = average_effects(experiment)
    return Fitted(Constant(tuple(effects.tolist())))
