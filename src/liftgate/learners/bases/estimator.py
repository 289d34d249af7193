"""Any scikit-learn estimator as a base model."""

from dataclasses import dataclass
from importlib import import_module
from inspect import signature
from pkgutil import resolve_name
from typing import Any

import numpy as np

from liftgate.core.arrays import Floats, Integers
from liftgate.core.errors import SettingsError, StorageError
from liftgate.learners.bases.encoding import choose_encoding, encode
from liftgate.learners.bases.task import Examples
from liftgate.models import Estimator, Predictor

# Up to this many people, each gets a row, so that the estimator's own minimums count people.
_MOST_ROWS = 2_000_000


@dataclass(frozen=True)
class EstimatorParams:
    # A class's path, or an estimator to copy.
    base: Any
    params: dict[str, Any]

    @property
    def name(self) -> str:
        return self.base if isinstance(self.base, str) else type(self.base).__name__

    def build(self, probability: bool) -> Any:
        """The unfitted estimator. A classifier hands a real-valued target to its regressor."""
        from sklearn.base import clone, is_classifier

        try:
            if isinstance(self.base, str):
                estimator = self._named_class()(**self.params)
            else:
                estimator = clone(self.base).set_params(**self.params)
            if is_classifier(estimator) and not probability:
                estimator = self._regressor_like(estimator)
        except SettingsError:
            raise
        except (TypeError, ValueError) as error:
            raise SettingsError(f"train.params: {error}") from None
        unseeded = {
            name: 0
            for name, value in estimator.get_params().items()
            if name.endswith("random_state") and value is None
        }
        return estimator.set_params(**unseeded)

    def _named_class(self) -> Any:
        from sklearn.base import ClassifierMixin, RegressorMixin

        try:
            found = resolve_name(self.base)
        except (ImportError, AttributeError, ValueError):
            found = None
        if not isinstance(found, type) or not issubclass(found, ClassifierMixin | RegressorMixin):
            raise SettingsError(
                f"train.base: {self.base!r} is not a classifier or regressor of scikit-learn. "
                "Give a path such as sklearn.ensemble.ExtraTreesRegressor."
            )
        return found

    def _regressor_like(self, classifier: Any) -> Any:
        kind = type(classifier)
        name = kind.__name__.replace("Classifier", "Regressor").replace("SVC", "SVR")
        regressor = getattr(import_module(kind.__module__), name, kind)
        if regressor is kind:
            raise SettingsError(
                f"train.base: {kind.__name__} only classifies, and this method and outcome need a "
                "regression. Name a regressor, or use base: linear, which does both."
            )
        defaults = signature(kind).parameters
        chosen = {
            name: value
            for name, value in classifier.get_params(deep=False).items()
            if value is not None and (name not in defaults or value != defaults[name].default)
        }
        return regressor(**chosen)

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
            model = Estimator.of(encoding, estimator)
            model.predict(examples.features[:1])
        except SettingsError:
            raise
        except (StorageError, skops.io.exceptions.UnsupportedTypeException):
            raise SettingsError(
                f"train.base: {self.name} cannot be stored without pickle. Choose another "
                "estimator, or one of linear, lightgbm, tree, forest and svm."
            ) from None
        except (ValueError, TypeError, NotImplementedError) as error:
            message = f"{self.name} cannot fit these {examples.people:,.0f} people."
            if not isinstance(self.base, str):
                # Only Python's callers pass an object, so this text reaches no file or notice.
                raise SettingsError(
                    f"{message} It gets an array of numbers, with categories encoded and no "
                    f"column names. The cause: {error}"
                ) from error
            raise SettingsError(
                f"{message} Change train.params or train.base.{_named_parameter(error)}",
                private=str(error),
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
                f"train.base: {self.name} would count min_samples_leaf in groups of people, "
                f"because {examples.people:,.0f} are too many for a row each. Use base: "
                "lightgbm, tree or forest, which count people."
            )
        return row, target, weight

    def _weighting(self, estimator: Any, weight: Floats) -> dict[str, Floats]:
        from sklearn.pipeline import Pipeline
        from sklearn.utils.validation import has_fit_parameter

        if np.allclose(weight, 1):
            return {}
        if isinstance(estimator, Pipeline):
            step, last = estimator.steps[-1]
            return {f"{step}__{key}": weight for key in self._weighting(last, weight)}
        if not has_fit_parameter(estimator, "sample_weight"):
            raise SettingsError(
                f"train.base: {self.name} takes no sample_weight, and this method and design "
                "weight people. Choose an estimator that does, or base: lightgbm."
            )
        return {"sample_weight": weight}


def _named_parameter(error: Exception) -> str:
    """scikit-learn's text about a parameter quotes settings only. Any other may quote a row."""
    return f" {error}" if type(error).__name__ == "InvalidParameterError" else ""
