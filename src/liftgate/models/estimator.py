"""A scikit-learn estimator, stored with skops."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from liftgate.arrays import Features, Floats
from liftgate.errors import StorageError
from liftgate.models.linear import Encoding
from liftgate.models.model import Predictor, row_blocks

# Parts of fitted estimators that skops does not trust by itself. Nothing else is ever built.
_TRUSTED = [
    "sklearn._loss.loss.HalfTweedieLossIdentity",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.gaussian_process._gpc._BinaryGaussianProcessClassifierLaplace",
    "sklearn.gaussian_process.kernels.ConstantKernel",
    "sklearn.gaussian_process.kernels.Product",
    "sklearn.gaussian_process.kernels.RBF",
    "sklearn.metrics._dist_metrics.EuclideanDistance64",
    "sklearn.metrics._dist_metrics.ManhattanDistance64",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
    "sklearn.tree._tree.Tree",
]


@dataclass(frozen=True, eq=False)
class Estimator(Predictor):
    kind = "estimator"
    encoding: Encoding
    archive: bytes

    @cached_property
    def fitted(self) -> Any:
        import skops.io

        try:
            return skops.io.loads(self.archive, trusted=_TRUSTED)
        except Exception as error:  # skops passes on whatever rebuilding an object raises.
            raise StorageError(
                f"A stored scikit-learn estimator cannot be loaded safely ({error}). Install the "
                "scikit-learn it was trained with, or train again with a built-in base model."
            ) from None

    def predict(self, features: Features) -> Floats:
        # Large blocks, because every call to scikit-learn checks its input afresh.
        blocks = row_blocks(len(features), self.encoding.width // 32)
        parts = [self._predict(self.encoding.predict(features[block])) for block in blocks]
        return np.concatenate(parts).astype(np.float64).reshape(len(features), 1)

    def _predict(self, matrix: Floats) -> Any:
        if hasattr(self.fitted, "predict_proba"):
            return self.fitted.predict_proba(matrix)[:, 1]
        return getattr(self.fitted, "decision_function", self.fitted.predict)(matrix)
