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
