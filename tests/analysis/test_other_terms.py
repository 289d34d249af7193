"""Figures under other prices and limits, against the known effects."""

import numpy as np
import pytest

import liftgate
from tests.helpers import experiment_of, trial

LINEAR = {"method": "two_model", "base": "linear"}
TERMS = [{"costs": {"a": 0.3, "b": 0.3}}, {"max_share": 0.1}, {"outcome_value": -1}]


@pytest.mark.parametrize("terms", TERMS)
def test_evaluate_decides_afresh_as_a_policy_trained_at_those_terms(terms):
    training, holdout = experiment_of(trial(20_000)).split()
    afresh = liftgate.evaluate(liftgate.fit(training, **LINEAR), holdout, **terms)
    trained = liftgate.evaluate(liftgate.fit(training, **LINEAR, **terms), holdout)
    assert afresh.gain_over_control.value > 0
    np.testing.assert_allclose(
        afresh.gain_over_control.value, trained.gain_over_control.value, atol=0.003
    )
    assert afresh.assigned == pytest.approx(trained.assigned, abs=0.02)


@pytest.fixture(scope="module")
def experiment():
    frame = trial(5_000)
    frame = frame.assign(margin=1 + (frame.x > 0), reachable=frame.z != 2, band=frame.x // 3)
    return experiment_of(frame.assign(complaints=(frame.y > 2.5) * 1.0))


@pytest.mark.parametrize("method", ["two_model", "best_arm"])
@pytest.mark.parametrize(
    "terms",
    [
        *TERMS,
        {"costs": {"a": 0.1, "b": 0.2}, "budget": 0.02, "max_share": None},
        {"outcome_value": {"column": "margin"}, "eligible": {"b": "reachable"}},
        {"capacity": {"a": 500}},
    ],
)
def test_what_if_agrees_with_a_run_at_those_terms(experiment, method, terms):
    keys = {"method": method, "base": "linear", "max_share": 0.5}
    found = liftgate.learn(experiment, **keys).what_if(**terms)
    run = liftgate.learn(experiment, **keys | terms)
    assert found.gain_over_control.value == pytest.approx(run.gain_over_control.value, abs=1e-4)
    assert found.assigned == pytest.approx(run.assigned, abs=1e-3)
    assert found.cost == pytest.approx(run.cost, abs=1e-4)


def test_what_if_refuses_terms_that_need_another_model(experiment):
    result = liftgate.learn(experiment, **LINEAR)
    with pytest.raises(liftgate.LiftgateError, match="Call learn with the guardrail"):
        result.what_if(guardrails={"complaints": {"max_increase": 0.01}})
    with pytest.raises(liftgate.LiftgateError, match="per_outcome"):
        result.what_if(costs={"a": {"per_outcome": 0.1}})
    with pytest.raises(liftgate.LiftgateError, match="max_share"):
        result.what_if(maxshare=0.1)


def test_none_lifts_any_limit(experiment):
    cheap = {"method": "two_model", "base": "linear"}
    limited = liftgate.learn(experiment, capacity={"a": 100}, list_size=6000, **cheap)
    lifted = limited.what_if(capacity=None, guardrails=None)
    assert lifted.assigned == pytest.approx(liftgate.learn(experiment, **cheap).assigned)
    with pytest.raises(liftgate.LiftgateError, match="unknown key"):
        limited.what_if(capacities=None)


def test_a_new_offer_alone_may_have_a_cost_per_outcome():
    offers = {"a": {"dose": 10}, "b": {"dose": 20}, "c": {"dose": 15}}
    log = experiment_of(trial().assign(y=lambda frame: frame.y + 5), offers=offers)
    result = liftgate.learn(log, method="two_model", base="linear", costs={"c": {"per_outcome": 1}})
    assert set(result.score(trial(500)[["x", "z"]]).assigned_arm) == {"none", "a", "b"}
