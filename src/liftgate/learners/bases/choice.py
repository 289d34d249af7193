"""From `base`, `params` and `calibration` to a function that fits a task."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from liftgate.core.arrays import Floats, sum_by
from liftgate.learners.bases.estimator import EstimatorParams
from liftgate.learners.bases.linear import LinearParams, SvmParams
from liftgate.learners.bases.task import Examples, Task, cross_predict
from liftgate.learners.bases.trees import BoostingParams, ForestParams, TreeParams
from liftgate.learners.rising import rising_curve
from liftgate.models import Constant, Curve, Predictor
from liftgate.schema.features import Feature, Schema

BUILT_IN: dict[str, type[TreeParams] | type[LinearParams] | type[SvmParams]] = {
    "linear": LinearParams,
    "lightgbm": BoostingParams,
    "tree": TreeParams,
    "forest": ForestParams,
    "svm": SvmParams,
}
_CALIBRATION_FOLDS = 3


class Fitter(Protocol):
    def fit(self, examples: Examples) -> Predictor: ...


@dataclass(frozen=True)
class BaseModel:
    fitter: Fitter
    calibration: str | None = None

    @classmethod
    def named(cls, base: Any, params: dict[str, Any], calibration: str | None) -> "BaseModel":
        if isinstance(base, str) and base in BUILT_IN:
            return cls(BUILT_IN[base].from_params(params), calibration)
        return cls(EstimatorParams(base, params), calibration)

    def __call__(self, task: Task) -> Predictor:
        model = self._uncalibrated(task)
        calibration = self.calibration
        if isinstance(self.fitter, EstimatorParams) and not calibration:
            calibration = "sigmoid" if self.fitter.needs_calibration(task.probability) else None
        if not calibration or not task.probability or isinstance(model, Constant):
            return model
        predicted = cross_predict(self._uncalibrated, task, _CALIBRATION_FOLDS)
        if calibration == "isotonic":
            return Curve(model, *rising_curve(predicted, task.target, task.weight))
        return Curve(model, *_sigmoid_curve(predicted, task))

    def _uncalibrated(self, task: Task) -> Predictor:
        examples = task.pooled()
        has_spread = not examples.probability or 1e-12 < examples.mean < 1 - 1e-12
        if len(examples.target) > 1 and np.ptp(examples.target) > 0 and has_spread:
            return self.fitter.fit(examples)
        return Constant((examples.mean,))


def _sigmoid_curve(predicted: Floats, task: Task) -> tuple[Floats, Floats]:
    """Platt's logistic curve of the target, at points that cover the predictions."""
    values, group = np.unique(predicted.astype(np.float32), return_inverse=True)
    weight = sum_by(group, task.weight)
    target = sum_by(group, task.weight * task.target) / weight
    schema = Schema((Feature("prediction", "number"),))
    examples = Examples(schema, values[:, None], target, weight, weight, 1.0, probability=True)
    curve = LinearParams(alpha=1.0, standardise=True).fit(examples)
    margin = max(float(np.ptp(values)), 1e-3)
    points = np.linspace(float(values[0]) - margin, float(values[-1]) + margin, 301)
    return points, curve.predict(points[:, None].astype(np.float32))[:, 0]
