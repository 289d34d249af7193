"""What is particular to single methods."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import liftgate
from examples import classic_study
from liftgate.core.errors import NotEstimableError, SettingsError
from liftgate.learners.bases.task import Examples
from liftgate.learners.bases.trees import ForestParams
from liftgate.learners.causal_forest import honest_trees
from liftgate.learners.methods import METHODS
from liftgate.learners.rising import rising_curve
from liftgate.learners.trial import two_values
from liftgate.schema.features import Feature, Schema
from tests.learners.planted import SHARES, experiment_of, planted


def test_best_arm_goes_by_name_and_by_net_gain():
    frame = pd.DataFrame({"age": range(40), "arm": ["coupon", "none"] * 20, "y": [2.0, 1.0] * 20})
    experiment = experiment_of(frame, ["age"])
    policy = liftgate.fit(experiment, method="best_arm")
    assert policy.score(frame)["coupon"].tolist() == pytest.approx([1] * 40)
    assert set(policy.assign(frame)) == {"coupon"}
    costly = liftgate.fit(experiment, method="best_arm", costs={"coupon": 1.5})
    assert set(costly.assign(frame)) == {"none"}


def test_no_cost_is_subtracted_from_a_ratio():
    """The ratios are 1.2 and 3, and the effects 0.02 and 0.2: only the second is worth 0.1."""
    random = np.random.default_rng(0)
    keen, treated = random.random((2, 20_000)) < 0.5
    outcome = random.random(20_000) < 0.1 * np.where(treated, np.where(keen, 3, 1.2), 1)
    frame = pd.DataFrame({"keen": 1 * keen, "arm": np.where(treated, "mail", "none"), "y": outcome})
    policy = liftgate.fit(
        experiment_of(frame, ["keen"]), method="two_model_ratio", costs={"mail": 0.1}
    )
    assert policy.score(frame)["mail"][keen].mean() == pytest.approx(3, abs=0.4)
    assert ((policy.assign(frame) == "mail") == keen).all()


def test_a_ratio_of_negative_outcomes_is_refused():
    frame = planted(500, binary=False)
    experiment = experiment_of(frame.assign(y=frame["y"] - 1), shares=SHARES)
    with pytest.raises(SettingsError, match="method: two_model"):
        liftgate.fit(experiment, method="two_model_ratio")


def test_response_ranks_by_outcome_and_not_by_effect():
    frame = planted(8_000)
    scores = liftgate.fit(experiment_of(frame, shares=SHARES), method="response").score(frame)
    by_visits = scores["call"].groupby(frame["visits"] > 1).mean()
    assert by_visits[True] - by_visits[False] == pytest.approx(0.1, abs=0.05)


def test_control_alone_is_refused():
    experiment = experiment_of(planted(500), shares=SHARES)
    without = experiment.filter(experiment.cells.arm == 0)
    with pytest.raises(NotEstimableError, match="'call'"):
        liftgate.fit(without, method="two_model")


def test_the_forests_leaves_owe_nothing_to_the_people_who_chose_the_splits():
    x = np.linspace(-1, 1, 4_000, dtype=np.float32)[:, None]
    ones, schema = np.ones(len(x)), Schema((Feature("x", "number"),))
    splitting = Examples(schema, x, np.sign(x[:, 0]).astype(float), ones, ones, noise=1.0)
    valuing = replace(splitting, target=-3 * splitting.target)
    forest = honest_trees(splitting, valuing, ForestParams(), trees=5)
    assert forest.predict(x[[100, -100]]).ravel() == pytest.approx([3, -3], rel=0.02)


def test_a_rising_curve_is_strict_close_to_the_truth_and_deaf_to_one_outlier():
    random = np.random.default_rng(0)
    scores = np.sort(random.uniform(-1, 1, 40_000))
    values = scores + random.normal(size=len(scores))
    values[-1] = 100
    curve = rising_curve(scores, values, np.ones(len(scores)))
    grid = np.linspace(-3, 3, 2_001)
    fitted = np.interp(grid, *curve)
    assert (np.diff(fitted) > 0).all()
    assert np.abs(fitted - grid.clip(-1, 1)).max() < 0.25


def test_two_values_are_told_from_the_moments_of_crowds():
    frame = planted(3_000)
    for outcome, expected in [
        (frame["y"] * 4 - 7, (-7, -3)),
        (frame["y"] * (1 + (frame["age"] > 50)), None),
    ]:
        found = two_values(experiment_of(frame.assign(y=outcome), ["region"], shares=SHARES))
        assert found == (pytest.approx(expected) if expected else None)


@pytest.mark.parametrize("method", METHODS)
def test_most_colon_cancer_patients_get_the_arm_with_fewest_deaths(method, public_data):
    frame = pd.read_csv(public_data / "colon.csv").query("etype == 2")
    features = ["sex", "age", "obstruct", "perfor", "adhere", "nodes", "differ", "extent", "surg"]
    roles = {"treatment": "rx", "control": "Obs", "outcome": "status", "id": "id"}
    shares = []
    for seed in range(5):
        train, _ = experiment_of(frame, features, **roles, seed=seed).split()
        policy = liftgate.fit(train, method=method, outcome_value=-1)
        shares.append((policy.assign(frame) == "Lev+5FU").mean())
    assert np.median(shares) > 0.5


def test_the_classic_study(public_data):
    mails = classic_study.read_mails(public_data / "hillstrom.csv")
    assert (mails["segment"] == "Mens E-Mail").mean() == pytest.approx(0.4990631, abs=1e-7)
    areas, coefficients = classic_study.study(mails, splits=5)
    expected = {"two_model_ratio": 0.0069, "two_model": 0.0083, "class_transform": 0.0075}
    assert areas.mean().to_dict() == pytest.approx(expected, abs=0.0015)
    assert coefficients.mean().idxmax() == "mens"
    assert coefficients["mens"].mean() == pytest.approx(0.11, abs=0.03)
