import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor
from threadpoolctl import threadpool_limits

import liftgate
from liftgate.core.errors import SettingsError, StorageError
from liftgate.learners.bases.choice import BUILT_IN
from liftgate.learners.settings import BASES
from liftgate.models import Estimator, load_model
from tests.learners.planted import (
    SHARES,
    experiment_of,
    people,
    planted,
    share_of_best_gain,
    stored,
)

NEW = people(1_000, np.random.default_rng(99))
BY_PATH = {
    "sklearn.ensemble.RandomForestClassifier": {"n_estimators": 10, "min_samples_leaf": 50},
    "sklearn.ensemble.HistGradientBoostingRegressor": {"max_iter": 20, "max_depth": 2},
}


def test_settings_name_every_built_in_base():
    assert set(BASES) == set(BUILT_IN)


@pytest.mark.parametrize("method", ["two_model", "x_learner"])
@pytest.mark.parametrize("base", [*BASES, *BY_PATH])
def test_every_base_learns_and_is_stored_without_pickle(base, method, tmp_path):
    experiment = experiment_of(planted(6_000), shares=SHARES)
    policy = liftgate.fit(experiment, method=method, base=base, params=BY_PATH.get(base, {}))
    assert share_of_best_gain(policy, NEW) > 0.8
    policy.save(tmp_path / "policy")
    loaded = liftgate.Policy.load(tmp_path / "policy")
    pd.testing.assert_frame_equal(loaded.score(NEW), policy.score(NEW), check_exact=True)
    assert not any(content.startswith(b"\x80") for content in stored(policy)[1].values())
    if base in BASES:
        assert loaded.score(NEW.tail(1)).equals(policy.score(NEW).tail(1))


@pytest.mark.parametrize("base", BASES)
def test_thin_data_breaks_no_base(base):
    for rows in (12, 25, 80):
        frame = planted(rows, seed=rows, binary=rows > 12).assign(visits=np.nan)
        frame.loc[0, "visits"] = 1
        for method in ("dr_learner", "s_learner", "weighted_classifier"):
            policy = liftgate.fit(
                experiment_of(frame, shares="observed"),
                method=method,
                base=base,
                calibration="sigmoid",
            )
            assert np.isfinite(policy.score(NEW).to_numpy()).all()


@pytest.mark.parametrize(
    ("binary", "params", "oracle"),
    [
        (True, {"C": 0.1}, LogisticRegression(C=0.1, solver="newton-cholesky", tol=1e-12)),
        (False, {"alpha": 30}, Ridge(alpha=30)),
    ],
)
def test_linear_matches_scikit_learn(binary, params, oracle):
    frame = planted(3_000, binary=binary).fillna(0)
    policy = liftgate.fit(
        experiment_of(frame, shares=SHARES), method="two_model", base="linear", params=params
    )
    columns = pd.get_dummies(frame[["age", "visits", "region"]], prefix_sep="=", dtype=float)
    predicted = {}
    for arm, rows in frame.groupby("arm"):
        oracle.fit(columns.loc[rows.index], rows["y"])
        expected = dict(zip(columns, oracle.coef_.ravel(), strict=True))
        assert policy.details["coefficients"][arm] == pytest.approx(expected, abs=1e-4)
        predicted[arm] = oracle.predict_proba(columns)[:, 1] if binary else oracle.predict(columns)
    np.testing.assert_allclose(
        policy.score(frame)["call"], predicted["call"] - predicted["none"], atol=1e-4
    )


def test_linear_defaults_ignore_a_features_unit_and_name_missing_values():
    frame = planted(3_000)
    first, second = (
        liftgate.fit(experiment_of(data, shares=SHARES), method="two_model", base="linear").details
        for data in (frame, frame.assign(age=frame["age"] * 1000))
    )
    assert "visits=(missing)" in first["coefficients"]["call"]
    assert first["coefficients"]["call"]["age"] == pytest.approx(
        1000 * second["coefficients"]["call"]["age"]
    )


@pytest.mark.parametrize("base", ["tree", "sklearn.tree.DecisionTreeRegressor"])
def test_a_trees_leaf_minimum_counts_people_as_scikit_learn_does_on_rows(base):
    frame, params = planted(3_000, binary=False), {"max_depth": 3, "min_samples_leaf": 150}
    policy = liftgate.fit(
        experiment_of(frame, ["age"], shares=SHARES),
        method="two_model",
        base=base,
        params=params | ({"min_split_gain": 0} if base == "tree" else {}),
    )
    predicted = {
        arm: DecisionTreeRegressor(**params).fit(rows[["age"]], rows["y"]).predict(NEW[["age"]])
        for arm, rows in frame.groupby("arm")
    }
    np.testing.assert_allclose(
        policy.score(NEW)["call"], predicted["call"] - predicted["none"], atol=1e-6
    )


@pytest.mark.parametrize("base", BASES)
def test_a_rare_outcome_is_scored_by_probabilities(base):
    random = np.random.default_rng(0)
    frame = people(40_000, random).assign(arm=random.choice(["none", "mail"], 40_000))
    keen = (frame["arm"] == "mail") & (frame["region"] == "north")
    frame["y"] = random.random(40_000) < 0.005 + 0.02 * keen
    scores = liftgate.fit(experiment_of(frame), method="two_model", base=base).score(NEW)["mail"]
    assert scores[NEW["region"] == "north"].mean() == pytest.approx(0.02, abs=0.006)


@pytest.mark.parametrize("calibration", ["sigmoid", "isotonic"])
def test_calibration_restores_the_size_of_effects(calibration):
    experiment = experiment_of(planted(8_000), shares=SHARES)
    timid = {"method": "two_model", "params": {"n_estimators": 5, "learning_rate": 0.02}}
    north = NEW[NEW["region"] == "north"]
    assert liftgate.fit(experiment, **timid).score(north)["coupon"].mean() < 0.15
    calibrated = liftgate.fit(experiment, **timid, calibration=calibration)
    assert calibrated.score(north)["coupon"].mean() == pytest.approx(0.35, abs=0.08)


def test_a_classifier_without_probabilities_is_calibrated():
    experiment = experiment_of(planted(6_000), shares=SHARES)
    policy = liftgate.fit(experiment, method="two_model", base="sklearn.svm.LinearSVC")
    north = NEW[NEW["region"] == "north"]
    assert policy.score(north)["coupon"].mean() == pytest.approx(0.35, abs=0.08)


@pytest.mark.parametrize("base", ["lightgbm", "forest", "linear"])
def test_threads_change_no_byte(base):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(22_000, 40))).add_prefix("x")
    names, arm = list(frame), random.choice(["none", "mail"], len(frame))
    outcome = frame["x0"] * (arm == "mail") + random.normal(size=len(frame))
    experiment = experiment_of(frame.assign(arm=arm, y=outcome), names)
    policies = []
    for threads in (1, 3):
        params = {} if base == "linear" else {"n_estimators": 3, "n_jobs": threads}
        with threadpool_limits(threads):
            policies.append(
                liftgate.fit(experiment, method="transformed_outcome", base=base, params=params)
            )
    assert stored(policies[0]) == stored(policies[1])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"metod": "two_model"}, "Did you mean 'method'"),
        ({"cost": {}}, "Did you mean 'costs'"),
        ({"method": "xlearner"}, "Did you mean 'x_learner'"),
        ({"base": "lightbgm"}, "Did you mean 'lightgbm'"),
        ({"base": "os.system"}, "no base model"),
        ({"base": "sklearn.nothing.Here"}, "not a classifier or regressor"),
        ({"base": "sklearn.cluster.KMeans"}, "not a classifier or regressor"),
        ({"params": {"num_leafs": 4}}, "Did you mean 'num_leaves'"),
        ({"params": {"num_leaves": 1}}, "num_leaves"),
        ({"params": {"seed": 1, "random_state": 2}}, "twice"),
        ({"base": "linear", "params": {"C": -1}}, r"train\.params\.C"),
        ({"base": "linear", "params": {"C": 1, "alpha": 1}}, "Keep one"),
        ({"base": "sklearn.linear_model.Ridge", "params": {"alfa": 1}}, "alfa"),
        ({"base": "sklearn.linear_model.Ridge", "params": {"alpha": "big"}}, "alpha"),
        (
            {"method": "r_learner", "base": "sklearn.linear_model.LogisticRegression"},
            "base: linear",
        ),
        ({"method": "class_transform", "base": "sklearn.neighbors.KNeighborsRegressor"}, "weight"),
    ],
)
def test_bad_settings_name_the_fault(keys, message):
    experiment = experiment_of(planted(300), shares=SHARES)
    with pytest.raises(SettingsError, match=message):
        liftgate.fit(experiment, **{"method": "two_model", **keys})


def test_a_stored_estimator_cannot_bring_in_other_code():
    import skops.io
    from sklearn.preprocessing import FunctionTransformer

    archive = skops.io.dumps(FunctionTransformer(subprocess.list2cmdline))
    with pytest.raises(StorageError, match="safely"):
        _ = Estimator(None, archive).fitted


def test_an_unknown_kind_of_model_asks_for_an_upgrade():
    with pytest.raises(StorageError, match="upgrade"):
        load_model({"kind": "from_the_future"}, {})


def test_settings_import_nothing_that_trains():
    script = "import sys, liftgate.learners.settings; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"lightgbm", "sklearn", "pandas", "numpy"} & set(loaded)


def test_an_estimator_object_trains_what_its_name_does():
    experiment, given = experiment_of(planted(2_000), shares=SHARES), Ridge(alpha=300.0)
    by_object = liftgate.fit(experiment, method="r_learner", base=given)
    by_name = liftgate.fit(
        experiment, method="r_learner", base="sklearn.linear_model.Ridge", params={"alpha": 300.0}
    )
    pd.testing.assert_frame_equal(by_object.score(NEW), by_name.score(NEW))
    assert not hasattr(given, "coef_")


@pytest.mark.parametrize(
    "base",
    [
        make_pipeline(StandardScaler(), DecisionTreeRegressor(max_depth=3)),
        RandomForestClassifier(n_estimators=3, max_depth=3),
        HistGradientBoostingRegressor(max_iter=8, max_depth=3),
        LGBMRegressor(n_estimators=8, num_leaves=4, verbosity=-1),
    ],
    ids=lambda base: type(base).__name__,
)
def test_an_estimator_object_is_stored_as_the_same_bytes_every_time(base, tmp_path):
    experiment = experiment_of(planted(2_000), shares=SHARES)
    one, other = (liftgate.fit(experiment, method="transformed_outcome", base=base) for _ in "12")
    assert stored(one) == stored(other)
    one.save(tmp_path / "policy")
    scores = liftgate.Policy.load(tmp_path / "policy").score(NEW)["coupon"]
    assert scores[NEW["region"] == "north"].mean() > scores.mean() + 0.05
