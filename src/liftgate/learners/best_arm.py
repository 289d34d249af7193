"""The baseline that every other method has to beat: one arm for everybody."""

from liftgate.estimation.effects import AverageEffects
from liftgate.experiment import CompressedLog
from liftgate.learners.recipe import Fitted, LearnerRecipe
from liftgate.models import Constant


def fit_best_arm(experiment: CompressedLog, recipe: LearnerRecipe) -> Fitted:
    """Its intervals are those of the average effects."""
    effects, spread = AverageEffects(experiment), experiment.outcome_spread
    errors = [spread if own is None else own.standard_error for own in effects.estimates[1:]]
    variances = Constant(tuple(float(error**2) for error in errors))
    return Fitted(Constant(tuple(effects.values.tolist())), variances=variances)
