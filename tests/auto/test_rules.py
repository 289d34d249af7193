import numpy as np
import pytest

from liftgate.learners.auto.groups import Groups, Target
from liftgate.learners.auto.rules import fit_rules

ROWS = 5_000
FOLDS = tuple(slice(start, start + 1_000) for start in range(0, ROWS, 1_000))


def fit(codes, values):
    people = np.ones(ROWS)
    groups = Groups(codes, np.zeros((3, 256)), (2,), people, FOLDS, np.arange(ROWS))
    return fit_rules(groups, Target(people, values, (values**2).mean(axis=1)))


@pytest.fixture
def planted():
    random = np.random.default_rng(0)
    codes = random.integers(1, 9, size=(ROWS, 3), dtype=np.uint8)
    truth = np.column_stack([(codes[:, 0] > 3) & (codes[:, 2] != 5), codes[:, 1] < 3]) * [1, -1]
    truth = truth - truth.mean(axis=0)
    return codes, truth, truth + random.normal(size=truth.shape)


def test_each_output_gets_its_own_rule(planted):
    codes, truth, values = planted
    member = fit(codes, values)
    assert np.abs(member.predictor.predict(codes) - truth).mean() < 0.04
    assert np.abs(member.out_of_fold - truth).mean() < 0.04


def test_a_fold_is_predicted_without_its_own_outcomes(planted):
    codes, _, values = planted
    before = fit(codes, values).out_of_fold
    values[FOLDS[0]] *= -1
    after = fit(codes, values).out_of_fold
    np.testing.assert_allclose(after[FOLDS[0]], before[FOLDS[0]], atol=1e-4)
    assert np.abs(after[FOLDS[1]] - before[FOLDS[1]]).mean() > 0.1
