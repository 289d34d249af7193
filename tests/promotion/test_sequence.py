import numpy as np
import pytest
from scipy.stats import norm

from liftgate.estimation.contrast import Contrast
from liftgate.promotion.sequence import Increment, errors_needed, series_error, without_selection


def term(error=1.0, weight=1.0, value=0.0):
    gain = Contrast(value, error, error)
    return Increment(weight, gain, gain)


def test_all_series_together_spend_no_more_than_the_allowed_error():
    assert 0.0499 < sum(series_error(0.05, number) for number in range(1, 2_000)) <= 0.05


@pytest.mark.parametrize("growth", [1.0, 1.05])
def test_a_random_walk_crosses_the_boundary_no_more_often_than_allowed(growth):
    errors = growth ** np.arange(200)
    terms = [term(error) for error in errors]
    needed = np.array([errors_needed(terms[: look + 1], 0.05) for look in range(len(terms))])
    walks = (np.random.default_rng(0).normal(size=(40_000, 200)) * errors).cumsum(axis=1)
    crossed = (walks > needed * np.sqrt(np.cumsum(errors**2))).any(axis=1).mean()
    assert 0.04 < crossed <= 0.05


def test_a_look_that_could_not_have_erred_spends_nothing():
    assert errors_needed([term(0), term(0), term()], 0.05) == errors_needed([term()], 0.05)


def test_terms_add_up_as_weighted_means_do():
    total = Increment.total([term(1, 1, value=4), term(2, 3, value=0)]).gain
    assert (total.value, total.standard_error) == pytest.approx((1, np.hypot(1 / 4, 2 * 3 / 4)))


@pytest.mark.parametrize("truth", [2.5, 3.4, 6])
def test_the_promise_loses_most_of_what_selection_added(truth):
    seen = norm.ppf(np.linspace(0.0005, 0.9995, 1_000), truth)
    seen = seen[seen > 2.14]
    promised = [value - without_selection(Contrast(value, 1, 1), 2.14) for value in seen]
    assert abs(np.mean(promised) - truth) <= 0.5 * (seen.mean() - truth) + 0.01
