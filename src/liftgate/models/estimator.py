"""A scikit-learn estimator, stored with skops."""

import io
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from zipfile import ZipFile, ZipInfo

import numpy as np

from liftgate.core.arrays import Features, Floats
from liftgate.core.errors import StorageError
from liftgate.core.groups import blocks
from liftgate.models.linear import Encoding
from liftgate.models.model import Predictor, rows_per_block

# Parts of fitted estimators that skops does not trust by itself. Nothing else is ever built.
_TRUSTED = [
    "collections.OrderedDict",
    "lightgbm.basic.Booster",
    "lightgbm.sklearn.LGBMClassifier",
    "lightgbm.sklearn.LGBMRegressor",
    "numpy.dtype",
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
    "xgboost.core.Booster",
    "xgboost.sklearn.XGBClassifier",
    "xgboost.sklearn.XGBRegressor",
]


@dataclass(frozen=True, eq=False)
class Estimator(Predictor):
    kind = "estimator"
    encoding: Encoding
    archive: bytes

    @classmethod
    def of(cls, encoding: Encoding, fitted: Any) -> "Estimator":
        import skops.io

        return cls(encoding, _repeatable(skops.io.dumps(fitted)))

    @cached_property
    def fitted(self) -> Any:
        import skops.io

        try:
            return skops.io.loads(self.archive, trusted=_TRUSTED)
        except Exception as error:  # skops passes on whatever rebuilding an object raises.
            raise StorageError(
                "A stored scikit-learn estimator cannot be loaded safely. Install the scikit-learn "
                "it was trained with, or train again with a built-in base model.",
                private=str(error),
            ) from None

    def predict(self, features: Features) -> Floats:
        # Large blocks, because every call to scikit-learn checks its input afresh.
        parts = blocks(max(len(features), 1), rows_per_block(self.encoding.width // 32))
        predicted = [self._predict(self.encoding.predict(features[block])) for block in parts]
        return np.concatenate(predicted).astype(np.float64).reshape(len(features), 1)

    def _predict(self, matrix: Floats) -> Any:
        if hasattr(self.fitted, "predict_proba"):
            return self.fitted.predict_proba(matrix)[:, 1]
        return getattr(self.fitted, "decision_function", self.fitted.predict)(matrix)


def _repeatable(archive: bytes) -> bytes:
    """A skops archive without what differs from run to run: memory addresses, names and times."""
    numbers: dict[int, int] = {}
    names: dict[str, str] = {}

    def renumbered(node: dict[str, Any]) -> dict[str, Any]:
        if "__loader__" not in node:
            return node
        # Whether two equal plain values are one object is an accident.
        if (address := node.pop("__id__", None)) and node["__loader__"] != "JsonNode":
            node["__id__"] = numbers.setdefault(address, len(numbers) + 1)
        if "file" in node:
            suffix = node["file"].rpartition(".")[2]
            node["file"] = names.setdefault(node["file"], f"{len(names)}.{suffix}")
        return node

    buffer = io.BytesIO()
    with ZipFile(io.BytesIO(archive)) as given, ZipFile(buffer, "w") as written:
        schema = json.loads(given.read("schema.json"), object_hook=renumbered)
        written.writestr(ZipInfo("schema.json"), json.dumps(schema))
        for old, new in names.items():
            written.writestr(ZipInfo(new), given.read(old))
    return buffer.getvalue()
