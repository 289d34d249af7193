"""Any scikit-learn estimator as a base model."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from liftgate.arrays import Floats, Integers
from liftgate.errors import SettingsError, StorageError
from liftgate.learners.bases.encoding import choose_encoding, encode
from liftgate.learners.bases.task import Examples
from liftgate.models import Estimator, Predictor

# Up to this many people, each gets a row, so that the estimator's own minimums count people.
_MOST_ROWS = 2_000_000


@dataclass(frozen=True)
class EstimatorParams:
    path: str
    params: dict[str, Any]

    def build(self, probability: bool) -> Any:
        """The unfitted estimator. A classifier hands a real-valued target to its regressor."""
        from sklearn.base import ClassifierMixin, RegressorMixin

        module_name, _, name = self.path.rpartition(".")
        try:
            module = import_module(module_name)
            found = getattr(module, name)
        except (ImportError, AttributeError):
            found = None
        if not isinstance(found, type) or not issubclass(found, ClassifierMixin | RegressorMixin):
            raise SettingsError(
                f"train.base: {self.path!r} is not a classifier or regressor of scikit-learn. "
                "Give a path such as sklearn.ensemble.ExtraTreesRegressor."
            )
        if issubclass(found, ClassifierMixin) and not probability:
            sibling = name.replace("Classifier", "Regressor").replace("SVC", "SVR")
            if sibling == name or (found := getattr(module, sibling, None)) is None:
                raise SettingsError(
                    f"train.base: {name} only classifies, and this method and outcome need a "
                    "regression. Name a regressor, or use base: linear, which does both."
                )
        try:
            estimator = found(**self.params)
        except TypeError as error:
            raise SettingsError(f"train.params: {error}") from None
        if estimator.get_params().get("random_state", 0) is None:
            estimator.set_params(random_state=0)
        return estimator

    def needs_calibration(self, probability: bool) -> bool:
        """Whether it would give decision values where probabilities are wanted."""
        from sklearn.base import is_classifier

        estimator = self.build(probability)
        return bool(is_classifier(estimator)) and not hasattr(estimator, "predict_proba")

    def fit(self, examples: Examples) -> Predictor:
        import skops.io
        from sklearn.base import is_classifier

        estimator = self.build(examples.probability)
        row, target, weight = self._rows(estimator, examples, is_classifier(estimator))
        encoding = choose_encoding(examples)
        matrix = encode(encoding, examples.features)[row].astype(np.float64)
        try:
            estimator.fit(matrix, target, **self._weighting(estimator, weight))
            model = Estimator(encoding, skops.io.dumps(estimator))
            model.predict(examples.features[:1])
        except SettingsError:
            raise
        except (StorageError, skops.io.exceptions.UnsupportedTypeException):
            raise SettingsError(
                f"train.base: {self.path} cannot be stored without pickle. Choose another "
                "estimator, or one of linear, lightgbm, tree, forest and svm."
            ) from None
        except (ValueError, TypeError, NotImplementedError) as error:
            raise SettingsError(
                f"{self.path} cannot fit these {examples.people:,.0f} people: {error} "
                "Change train.params or train.base."
            ) from None
        return model

    def _rows(
        self, estimator: Any, examples: Examples, classifies: bool
    ) -> tuple[Integers, Floats, Floats]:
        row, target = np.arange(len(examples.target)), examples.target
        count, weight = examples.count, examples.weight
        if classifies:
            share = np.column_stack([1 - target, target])
            row, label = np.nonzero(share > 1e-12)
            count, weight = count[row] * share[row, label], weight[row] * share[row, label]
            target = label.astype(np.float64)
        if examples.people <= max(_MOST_ROWS, len(row) + 1):
            copies = np.maximum(np.rint(count), 1).astype(np.int64)
            return row.repeat(copies), target.repeat(copies), (weight / copies).repeat(copies)
        if estimator.get_params().get("min_samples_leaf", 1) != 1:
            raise SettingsError(
                f"train.base: {self.path} would count min_samples_leaf in groups of people, "
                f"because {examples.people:,.0f} are too many for a row each. Use base: "
                "lightgbm, tree or forest, which count people."
            )
        return row, target, weight

    def _weighting(self, estimator: Any, weight: Floats) -> dict[str, Floats]:
        from sklearn.utils.validation import has_fit_parameter

        if np.allclose(weight, 1):
            return {}
        if not has_fit_parameter(estimator, "sample_weight"):
            raise SettingsError(
                f"train.base: {self.path} takes no sample_weight, and this method and design "
                "weight people. Choose an estimator that does, or base: lightgbm."
            )
        return {"sample_weight": weight}
