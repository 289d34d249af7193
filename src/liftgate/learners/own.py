"""A user's own learner: a function on frames, from any library, as one of the methods."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from liftgate.core.arrays import Features, Floats
from liftgate.core.errors import SettingsError
from liftgate.experiment import CompressedLog
from liftgate.learners.recipe import Fitted, LearnerRecipe
from liftgate.models import Model
from liftgate.models.expressions import Value
from liftgate.schema.features import Schema
from liftgate.schema.labels import match_label
from liftgate.schema.rows import require_column

_OUTCOME_CODE = "liftgate outcome code"
# Enough people to notice that a model has been fitted again.
_PROBES = 20


def fit_own(learner: Callable[..., Any], experiment: CompressedLog, _: LearnerRecipe) -> Fitted:
    experiment = _with_one_outcome_per_cell(experiment)
    cells = experiment.cells
    # Shuffled, so that a learner which splits rows by position gets fair folds.
    cell = np.random.default_rng(0).permutation(
        np.repeat(np.arange(len(cells)), cells.count.astype(np.int64))
    )
    predict = learner(
        _as_frame(cells.features[cell], experiment.schema),
        pd.Series(np.array(experiment.arms, dtype=object)[cells.arm[cell]], name="treatment"),
        pd.Series(cells.mean[cell], name="outcome"),
        pd.Series(experiment.propensity[cell], name="propensity"),
    )
    if not callable(predict):
        raise SettingsError(
            f"The learner returned a {type(predict).__name__}. It must return a function that "
            "takes a frame of people and gives their effects."
        )
    return Fitted(OwnModel(predict, experiment.schema, experiment.arms, cells.features[:_PROBES]))


class OwnModel(Model):
    def __init__(
        self, effects_of: Callable[..., Any], schema: Schema, arms: Sequence[str], probes: Features
    ) -> None:
        self.effects_of, self.schema, self.arms = effects_of, schema, tuple(arms)
        self._probes, self._first_answers = probes, self._predict(probes)

    @property
    def ranks_only(self) -> bool:
        return False

    def predict(self, features: Features) -> Floats:
        # One model object that every call refits would be judged on its own training rows.
        if not np.allclose(self._predict(self._probes), self._first_answers):
            raise SettingsError(
                "The learner's function has changed its answers since it was fitted. The learner "
                "is called several times, so it must make a new model in each call."
            )
        return self._predict(features)

    def _predict(self, features: Features) -> Floats:
        people = _as_frame(features, self.schema)
        effects = self._in_order_of_arms(self.effects_of(people))
        if len(effects) != len(people):
            raise SettingsError(
                f"The learner's function gave {len(effects):,} rows of effects "
                f"for {len(people):,} people."
            )
        if unknown := int((~np.isfinite(effects)).any(axis=1).sum()):
            raise SettingsError(
                f"The learner's function gave missing or infinite effects for {unknown:,} of "
                f"{len(people):,} people."
            )
        return np.column_stack([np.zeros(len(people)), effects])

    def describe(self, features: Sequence[Value]) -> list[Value]:
        raise SettingsError(
            "A policy from your own learner cannot be written as SQL. Train with a built-in method."
        )

    def store(self, files: dict[str, bytes]) -> dict[str, Any]:
        raise SettingsError(
            "A policy from your own learner cannot be saved: that would take a pickle, which runs "
            "code when it is loaded. Use it in this process, or pass a scikit-learn estimator as "
            "the base of a built-in method."
        )

    def _in_order_of_arms(self, effects: Any) -> Floats:
        treatments = self.arms[1:]
        if not isinstance(effects, pd.DataFrame):
            # With several treatments, only names say which column is whose.
            if len(treatments) > 1 or np.size(effects) != len(np.atleast_1d(effects)):
                raise SettingsError(
                    f"The learner's function must return a frame with the columns {treatments}."
                )
            return np.asarray(effects, dtype=np.float64).reshape(-1, 1)
        names = [str(name) for name in effects.columns]
        places = [match_label(arm, names) for arm in treatments]
        if None in places:
            raise SettingsError(
                f"The learner's function returned the columns {tuple(names)}. "
                f"It needs one for each of {treatments}."
            )
        return effects.take(np.array(places), axis=1).to_numpy(np.float64)


def _with_one_outcome_per_cell(experiment: CompressedLog) -> CompressedLog:
    """A cell keeps only the mean and spread of its outcomes, but the learner needs each one."""
    if not experiment.cells.squares.any():
        return experiment
    frame, outcome = experiment.source_rows()[0], experiment.settings.outcome
    place = require_column(outcome, list(map(str, frame)), "The frame", "data.outcome")
    codes, _ = pd.factorize(frame.iloc[:, place], use_na_sentinel=False)
    return experiment.with_row_context(_OUTCOME_CODE, codes.astype(np.float64))


def _as_frame(features: Features, schema: Schema) -> pd.DataFrame:
    """Numbers, dates and categories as pandas holds them, with the same levels in every call."""
    columns: dict[str, Any] = {}
    for feature, values in zip(schema.features, features.T.astype(np.float64), strict=True):
        if feature.kind == "category":
            codes = np.nan_to_num(values, nan=-1).astype(np.int64)
            columns[feature.name] = pd.Categorical.from_codes(codes, pd.Index(feature.levels))
        elif feature.kind == "date":
            columns[feature.name] = pd.to_datetime(values, unit="D")
        else:
            columns[feature.name] = values
    return pd.DataFrame(columns)
