"""`UpliftEstimator` under scikit-learn's own tools."""

import pickle

import numpy as np
import pytest
import sklearn
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import liftgate
from liftgate import LiftgateError, UpliftEstimator
from tests.helpers import experiment_of, trial

LINEAR = {"method": "two_model", "base": "linear"}


@pytest.fixture
def two_arms():
    frame = trial(shares=(0.5, 0.5))
    return frame[["x", "z"]], frame.y, (frame.arm == "a").astype(int)


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


def test_it_predicts_what_fit_does_with_a_column_for_each_arm():
    frame = trial()
    model = UpliftEstimator(control="none").fit(frame[["x", "z"]], frame.y, treatment=frame.arm)
    expected = liftgate.fit(experiment_of(frame, shares="observed")).score(frame)
    assert model.arms_ == ("a", "b")
    np.testing.assert_allclose(model.predict(frame[["x", "z"]]), expected)
    copy = pickle.loads(pickle.dumps(model))
    np.testing.assert_allclose(copy.predict(frame[["x", "z"]]), expected)


@pytest.mark.parametrize("kind", [int, float, bool])
def test_arrays_give_the_true_effects(two_arms, kind):
    X, y, t = (part.to_numpy() for part in two_arms)
    effects = clone(UpliftEstimator(**LINEAR)).fit(X, y, treatment=t.astype(kind)).predict(X)
    np.testing.assert_allclose(effects, 0.1 * X[:, :1], atol=0.15)


def test_a_method_that_only_ranks_predicts_effects_too(two_arms):
    X, y, t = two_arms
    effects = UpliftEstimator("weighted_classifier", base="linear").fit(X, 100 * y, t).predict(X)
    assert np.abs(effects[:, 0] - 10 * X.x).mean() < 8


def test_cross_validation_of_a_pipeline_scores_the_auuc(two_arms, routing):
    X, y, t = two_arms
    encoder = make_column_transformer((OneHotEncoder(), ["z"]), (StandardScaler(), ["x"]))
    pipeline, folds = make_pipeline(encoder, UpliftEstimator(**LINEAR)), KFold(3)
    by_hand = []
    for train, test in folds.split(X):
        fitted = clone(pipeline).fit(X.iloc[train], y[train], treatment=t[train])
        by_hand.append(liftgate.auuc(fitted.predict(X.iloc[test]), t[test], y[test]).value)
    own_scorer = make_scorer(
        lambda y, effects, treatment: liftgate.auuc(effects, treatment, y).value
    ).set_score_request(treatment=True)
    for scoring in (None, own_scorer):
        found = cross_val_score(pipeline, X, y, cv=folds, scoring=scoring, params={"treatment": t})
        np.testing.assert_allclose(found, by_hand)
    assert min(by_hand) > 0.04


def test_a_grid_search_prefers_the_method_that_targets(two_arms, routing):
    X, y, t = two_arms
    grid = {"method": ["best_arm", "two_model"]}
    search = GridSearchCV(UpliftEstimator(base="linear"), grid, cv=2).fit(X, y, treatment=t)
    assert search.best_params_ == {"method": "two_model"}


def test_mistakes_are_named(two_arms):
    X, y, t = two_arms
    with pytest.raises(NotFittedError):
        UpliftEstimator().predict(X)
    with pytest.raises(LiftgateError, match="enable_metadata_routing"):
        UpliftEstimator().fit(X, y)
    with pytest.raises(LiftgateError, match="auto uses no base"):
        UpliftEstimator(base="linear").fit(X, y, t)
    with pytest.raises(LiftgateError, match="y is missing in"):
        UpliftEstimator(**LINEAR).fit(X, y.mask((t == 1) & (y < 0)), t)
    with pytest.raises(ValueError, match="feature names"):
        UpliftEstimator(**LINEAR).fit(X, y, t).predict(X[["z", "x"]])


def test_a_base_pipeline_that_cannot_be_fitted_gives_the_cause():
    from sklearn.linear_model import Ridge

    by_name = make_pipeline(make_column_transformer((StandardScaler(), ["x"])), Ridge())
    with pytest.raises(LiftgateError, match=r"The cause: .*strings"):
        liftgate.fit(experiment_of(trial(600)), method="two_model", base=by_name)
