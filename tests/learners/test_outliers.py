import numpy as np
import pandas as pd
import pytest

from liftgate.estimation.effects import AverageEffects
from liftgate.estimation.outliers import without_outliers
from tests.learners.planted import experiment_of


def trial(outcome, crowded):
    """With `crowded`, the feature has three values, so an outlier shares its cell."""
    random = np.random.default_rng(0)
    x = random.integers(3, size=len(outcome)) if crowded else random.normal(size=len(outcome))
    arm = np.where(np.arange(len(outcome)) % 10, "mail", "none")
    return experiment_of(pd.DataFrame({"x": x, "arm": arm, "y": outcome}), ["x"], shares="observed")


@pytest.mark.parametrize("crowded", [False, True])
@pytest.mark.parametrize("huge", [[1e3], [-1e9], [1e5, 3e5, -2e4]])
def test_a_few_huge_outcomes_barely_move_the_average_effect(huge, crowded):
    outcome = np.random.default_rng(1).normal(size=6_000)
    clean = AverageEffects(trial(outcome, crowded)).estimates[1]
    outcome[10 * np.arange(len(huge))] = huge
    winsorized = without_outliers(trial(outcome, crowded))
    assert AverageEffects(winsorized).values[1] == pytest.approx(
        clean.value, abs=1.5 * clean.standard_error
    )
    assert winsorized.outcome_spread < 1.2


@pytest.mark.parametrize("crowded", [False, True])
@pytest.mark.parametrize("buyers", [1, 0.1, 0.003])
def test_skewed_revenue_keeps_its_tail(buyers, crowded):
    random = np.random.default_rng(2)
    experiment = trial(random.lognormal(0, 0.7, 10_000) * (random.random(10_000) < buyers), crowded)
    assert without_outliers(experiment) is experiment
