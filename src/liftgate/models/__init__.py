"""Fitted models as a policy stores and applies them. Nothing here trains.

Each kind of predictor registers itself for `load_model` as it is imported here.
"""

from liftgate.models.binned import Binned
from liftgate.models.booster import Booster
from liftgate.models.combine import AgainstFirst, Columns, Curve, EachArm, Scores, Sum
from liftgate.models.estimator import Estimator
from liftgate.models.linear import Encoding, Linear, Similarities
from liftgate.models.loading import load_model
from liftgate.models.model import Constant, Model, Predictor
from liftgate.models.tree import Branch, ByLevel, Question

__all__ = [
    "AgainstFirst",
    "Binned",
    "Booster",
    "Branch",
    "ByLevel",
    "Columns",
    "Constant",
    "Curve",
    "EachArm",
    "Encoding",
    "Estimator",
    "Linear",
    "Model",
    "Predictor",
    "Question",
    "Scores",
    "Similarities",
    "Sum",
    "load_model",
]
