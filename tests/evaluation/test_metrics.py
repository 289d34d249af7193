import numpy as np
import pandas as pd
import pytest
from sklift.metrics import qini_auc_score, uplift_auc_score

import liftgate
from liftgate.core.errors import DataError, NotEstimableError


def sample(seed=0, rows=3_000, treated_share=0.5):
    random = np.random.default_rng(seed)
    scores, treated = random.random(rows), random.random(rows) < treated_share
    return scores, treated.astype(int), (random.random(rows) < 0.2 + 0.4 * scores * treated) * 1


def test_areas_match_their_definitions():
    scores, treated, outcome = sample(treated_share=0.8)
    means = np.array([outcome[treated == arm].mean() for arm in (0, 1)])
    weight = np.where(treated, 1 / treated.mean(), -1 / (1 - treated.mean()))
    effects = (means[1] - means[0] + weight * (outcome - means[treated]))[np.argsort(-scores)]
    share = np.linspace(0, 1, 30 * len(scores) + 1)
    curve = np.append(0, np.cumsum(np.repeat(effects, 30))) / (30 * len(scores))
    auuc = np.trapezoid(curve - share * curve[-1], share)
    autoc = np.mean(curve[1:] / share[1:] - curve[-1])
    assert liftgate.auuc(scores, treated, outcome).value == pytest.approx(auuc, abs=1e-12)
    assert liftgate.autoc(scores, treated, outcome).value == pytest.approx(autoc, abs=1e-4)


@pytest.mark.parametrize("metric", [liftgate.auuc, liftgate.autoc])
def test_the_error_matches_the_jackknife(metric):
    scores, treated, outcome = sample(rows=300)
    scores, outcome = scores.round(1), outcome + 5.0 * treated
    left_out = [
        metric(*(np.delete(column, row) for column in (scores, treated, outcome))).value
        for row in range(300)
    ]
    jackknife = np.std(left_out) * np.sqrt(299)
    assert metric(scores, treated, outcome).standard_error == pytest.approx(jackknife, rel=0.03)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("decimals", [1, 8])
@pytest.mark.parametrize("treated_share", [0.1, 0.5, 0.85])
def test_the_scikit_uplift_forms_match_that_library(decimals, treated_share):
    scores, treated, outcome = sample(treated_share=treated_share)
    scores = scores.round(decimals)
    for ours, theirs in (
        (liftgate.scikit_uplift_auuc, uplift_auc_score),
        (liftgate.scikit_uplift_qini, qini_auc_score),
    ):
        expected = theirs(outcome, scores, treated)
        assert ours(scores, treated, outcome) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("tied", [[0.3], [0.4 - 0.1, 0.3]])
def test_one_score_for_everybody_gives_zero_in_any_order(tied):
    _, treated, outcome = sample()
    scores = np.repeat(tied, len(treated) // len(tied))
    for order in (np.argsort(treated), np.argsort(outcome)):
        assert liftgate.auuc(scores, treated[order], outcome[order]).value == 0


def test_no_average_effect_gives_a_finite_area():
    assert liftgate.auuc([4, 3, 2, 1], [1, 0, 1, 0], [1, 0, 0, 1]).value == pytest.approx(0.25)


def test_a_harmful_treatment_keeps_the_better_ranking_ahead():
    scores, treated, outcome = sample()
    better, worse = (liftgate.auuc(s, treated, outcome - treated).value for s in (scores, -scores))
    assert better == pytest.approx(liftgate.auuc(scores, treated, outcome).value)
    assert better > 0 > worse


def test_columns_may_be_two_dimensional():
    scores, treated, outcome = sample()
    assert liftgate.auuc(scores, treated, outcome[:, None]) == liftgate.auuc(
        scores, treated, outcome
    )


@pytest.mark.parametrize(
    ("columns", "error", "message"),
    [
        (([np.nan, np.nan, 1], [0, 1, 1], [0, 1, 0]), DataError, "scores has 2 NaN"),
        (([1, 2], [0, 1, 1], [0, 1, 0]), DataError, "equally long"),
        (([1, 2, 3], [0, 1, 2], [0, 1, 0]), DataError, "0 or 1"),
        (([1, 2, 3], [1, 1, 1], [0, 1, 0]), NotEstimableError, "3 treated and 0 control"),
    ],
)
def test_bad_columns_are_counted(columns, error, message):
    with pytest.raises(error, match=message):
        liftgate.auuc(*columns)


def test_series_in_different_orders_are_refused():
    scores, treated, outcome = map(pd.Series, sample())
    assert liftgate.auuc(scores, treated, outcome).low > 0
    with pytest.raises(DataError, match="different indexes"):
        liftgate.auuc(scores.sort_values(), treated, outcome)
