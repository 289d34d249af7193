import numpy as np
import pytest

from liftgate.learners.auto.dictionary import Dictionary
from liftgate.learners.auto.groups import Groups
from liftgate.learners.auto.loss import RLoss, Target
from liftgate.learners.auto.rules import fit_rules
from liftgate.learners.auto.shrinkage import Shape
from liftgate.learners.auto.sums import Layout
from liftgate.learners.auto.task import MemberTask
from liftgate.learners.auto.terms import build_terms

ROWS = 5_000
CODES = np.random.default_rng(0).integers(1, 9, size=(ROWS, 3), dtype=np.uint8)
NOISE = np.random.default_rng(1).normal(size=(ROWS, 2))


def posed(effects):
    """Each person has a cell for each output, and the outcome there is its effect plus noise."""
    people, every, ones = np.full(ROWS, 2.0), np.arange(ROWS), np.ones(2 * ROWS)
    values = np.tile(np.arange(256.0), (3, 1))
    groups = Groups(CODES, values, (2,), people, every % 3, 2 * every, every.repeat(2))
    treatment = np.tile(np.eye(2), (ROWS, 1))
    loss = RLoss(ones, effects.ravel(), 0 * ones, treatment, ones, ones / 2, ones)
    layout = Layout.choose(groups, build_terms(groups), groups.pooled(loss.target()), True)
    arms = np.array([[-(0.5**0.5), -(0.5**0.5)], [1, 0], [0, 1]])
    return MemberTask.of(groups, layout, Shape(np.ones(2), arms, np.zeros(3), np.ones(3) / 3), loss)


def fitted(effects, sceptical):
    task = posed(effects)
    return fit_rules(task, Dictionary.of(task.groups, task.layout), sceptical)


@pytest.mark.parametrize("sceptical", [False, True])
def test_each_output_gets_its_own_rule(sceptical):
    truth = np.column_stack([(CODES[:, 0] > 3) & (CODES[:, 2] != 5), CODES[:, 1] < 3]) * [1, -1]
    model = fitted(truth + NOISE, sceptical).model
    assert np.abs(model.predict(CODES) - truth).mean() < 0.05


def test_a_sceptic_finds_no_rule_in_noise():
    assert fitted(NOISE, sceptical=True) is None


def test_sums_over_tables_are_sums_over_rows():
    problem = posed(NOISE)
    dictionary = Dictionary.of(problem.groups, problem.layout)
    by_column = dictionary.sums(problem.sums.tables[..., 2:].reshape(-1, 2).astype(np.float32))
    slopes = np.random.default_rng(2).normal(size=by_column.shape).astype(np.float32)
    by_row = problem.layout.membership(CODES, dictionary.features) @ dictionary.tables(slopes)
    assert (by_row * NOISE).sum() == pytest.approx((slopes * by_column).sum(), rel=1e-3)


def test_sums_add_up_over_blocks():
    problem = posed(NOISE)
    one, other = (
        problem.layout.add_up(
            CODES[rows], Target(*(column[rows] for column in vars(problem.target).values())), 0
        )
        for rows in (slice(1_234), slice(1_234, None))
    )
    np.testing.assert_allclose((one + other).tables, problem.sums.tables, atol=1e-9)
    np.testing.assert_allclose((one + other).products, problem.sums.products, atol=1e-9)
