"""The baseline that every other method has to beat: one arm for everybody."""

from liftgate.errors import SettingsError
from liftgate.experiment import Experiment
from liftgate.learners.recipe import Fitted, Recipe
from liftgate.models import Constant
from liftgate.rewards import Rewards


def fit_best_arm(experiment: Experiment, recipe: Recipe) -> Fitted:
    if recipe.params:
        raise SettingsError(
            "best_arm has nothing to set or tune. Remove train.params and train.tune, "
            "or use method: two_model."
        )
    effects = Rewards.unadjusted(experiment).average_effects
    return Fitted(Constant(tuple(effects.tolist())), average_effects=effects)
