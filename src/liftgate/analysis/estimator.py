"""liftgate's methods behind scikit-learn's interface."""

from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from liftgate.core.arrays import Floats
from liftgate.core.errors import DataError, SettingsError
from liftgate.evaluation import auuc
from liftgate.experiment import Experiment
from liftgate.learners import fit
from liftgate.schema.labels import find_label

_TREATMENT, _OUTCOME = "liftgate treatment", "liftgate outcome"


class UpliftEstimator(BaseEstimator):  # type: ignore[misc]
    """Estimates each person's CATE, with scikit-learn's conventions.

    It works with `clone`, in a `Pipeline`, and in cross-validation, where its score is the AUUC.
    Everybody must have had the same chances of the arms; `liftgate.learn` handles other designs.

    Args:
        method: The name of one of liftgate's methods.
        control: The value of `treatment` that means doing nothing.
        base: The base model of a method that has one, by name or as a scikit-learn estimator.
        params: Settings of the method and of its base model.

    Attributes:
        arms_: The arms other than control, in the order of the columns of `predict`.
        policy_: The fitted `Policy`.
    """

    # With metadata routing, scikit-learn passes `treatment` on without being asked.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"treatment": True}
    __metadata_request__score: ClassVar[dict[str, bool]] = {"treatment": True}

    def __init__(
        self,
        method: str = "auto",
        *,
        control: object = 0,
        base: Any = "lightgbm",
        params: dict[str, Any] | None = None,
    ) -> None:
        self.method = method
        self.control = control
        self.base = base
        self.params = params

    def fit(self, X: ArrayLike, y: ArrayLike, treatment: ArrayLike | None = None) -> Self:
        """Learn the effects.

        Args:
            X: Features that were known before the arm was drawn. They may hold text and blanks.
            y: Each row's outcome.
            treatment: Each row's arm.
        """
        people = self._frame(X, reset=True)
        arm, outcome = _arms_and_outcomes(people, y, treatment)
        experiment = Experiment.from_frame(
            people.assign(**{_TREATMENT: arm, _OUTCOME: outcome}),
            treatment=_TREATMENT,
            control=self.control,
            outcome=_OUTCOME,
            features=list(people),
            shares="observed",
        )
        self.policy_ = fit(experiment, method=self.method, base=self.base, params=self.params)
        self.arms_ = self.policy_.arms[1:]
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """Each row's effects over control, with one column for each of `arms_`.

        Args:
            X: The same features as in `fit`.
        """
        check_is_fitted(self)
        policy = self.policy_.priced_model
        features = policy.schema.encode(self._frame(X, reset=False)).features
        return policy.effects(policy.model.predict(features))[:, 1:]

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        treatment: ArrayLike | None = None,
        sample_weight: None = None,
    ) -> float:
        """The AUUC of each arm against control, averaged over the arms. Higher is better.

        Args:
            X: The same features as in `fit`, for people that it did not see.
            y: Each row's outcome.
            treatment: Each row's arm.
            sample_weight: Not supported. A `Pipeline` passes it as None.
        """
        if sample_weight is not None:
            raise SettingsError("UpliftEstimator.score takes no sample_weight.")
        effects = self.predict(X)
        names, outcome = _arms_and_outcomes(effects, y, treatment)
        codes, labels = pd.factorize(names)
        arms = [find_label(str(label), self.policy_.arms, "treatment") for label in labels]
        arm = np.array(arms)[codes]
        areas = []
        for number, scores in enumerate(effects.T, start=1):
            pair = (arm == 0) | (arm == number)
            areas.append(auuc(scores[pair], arm[pair] == number, outcome[pair]).value)
        return float(np.mean(areas))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags

    def _frame(self, X: Any, *, reset: bool) -> pd.DataFrame:
        """Columns count by position, as elsewhere in scikit-learn, which checks their names."""
        if np.ndim(X) != 2:
            raise DataError(f"X must have rows and columns, but has the shape {np.shape(X)}.")
        validate_data(self, X, reset=reset, skip_check_array=True)
        numbered = [f"x{place}" for place in range(self.n_features_in_)]
        frame = pd.DataFrame(X.toarray() if issparse(X) else X).infer_objects()
        return frame.set_axis(getattr(self, "feature_names_in_", numbered), axis=1)


def _arms_and_outcomes(rows: Any, y: ArrayLike, treatment: ArrayLike | None) -> tuple[Any, Any]:
    if treatment is None:
        raise SettingsError(
            "Pass each row's arm as treatment=. To have scikit-learn pass it on in a Pipeline or "
            "in cross-validation, call sklearn.set_config(enable_metadata_routing=True) and give "
            "it as params={'treatment': ...}."
        )
    check_consistent_length(rows, y, treatment)
    arm, outcome = column_or_1d(np.asarray(treatment)), column_or_1d(y)
    # Leaving these rows out would bias the effects wherever an arm decides who has a blank.
    for name, values in (("treatment", arm), ("y", outcome)):
        if blanks := int(pd.isna(values).sum()):
            raise DataError(f"{name} is missing in {blanks:,} rows. Fill them in, or remove them.")
    return arm, outcome
