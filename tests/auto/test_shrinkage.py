"""The sparse regression, against least squares and against known coefficients."""

from dataclasses import replace

import numpy as np
import pytest

from liftgate.learners.auto.shrinkage import (
    ONE_OUTPUT,
    Equations,
    MainEffects,
    Prior,
    RawCoefficients,
    Shape,
    solve,
)

ROWS, COLUMNS = 2_000, 40


def solved(coefficients, shape=ONE_OUTPUT, seed=0):
    """The shrunk coefficients, those of least squares, and the evidence."""
    random = np.random.default_rng(seed)
    design = 0.8 * random.normal(size=(ROWS, COLUMNS)) + 0.6 * random.normal(size=(ROWS, 1))
    outcome = design @ coefficients + random.normal(size=(ROWS, coefficients.shape[1]))
    gram, moment, noise = design.T @ design, design.T @ outcome, (outcome**2).mean()
    every, ones = np.arange(COLUMNS), np.ones(COLUMNS)
    prior = Prior(every, ones, np.zeros(COLUMNS, dtype=int), np.ones(1), shape, noise / ROWS, noise)
    alone = RawCoefficients(moment / ROWS, np.full(moment.shape, ROWS / noise))
    found = solve(Equations(every, gram, moment, noise, ones, ROWS), prior, alone)
    return found.coefficients, np.linalg.solve(gram, moment), found.log_bayes_factor


def test_large_dense_coefficients_are_those_of_least_squares():
    shrunk, plain, evidence = solved(np.random.default_rng(1).normal(size=(COLUMNS, 1)))
    assert shrunk == pytest.approx(plain, abs=0.02)
    assert evidence > 100


def test_sparse_coefficients_are_found_among_correlated_columns():
    truth = 0.3 * (np.arange(COLUMNS) < 2)[:, None]
    shrunk, plain, _ = solved(truth)
    assert ((shrunk - truth) ** 2).sum() < ((plain - truth) ** 2).sum() / 5


def test_noise_alone_gets_no_evidence():
    shrunk, plain, evidence = solved(np.zeros((COLUMNS, 1)))
    assert evidence < 1
    assert (shrunk**2).sum() < (plain**2).sum() / 20


def test_terms_that_act_on_one_arm_lose_the_other_arms_noise():
    directions = np.linalg.qr(np.random.default_rng(2).normal(size=(6, 6))).Q
    truth = np.zeros((COLUMNS, 6))
    truth[:12] = 0.3 * np.vstack([directions, -directions])
    known, _, _ = solved(truth, Shape(np.ones(6), directions, np.zeros(6), np.ones(6) / 6))
    unknown, _, _ = solved(truth, Shape(np.ones(6), np.eye(6), np.zeros(6), np.ones(6) / 6))
    assert ((known - truth) ** 2).sum() < ((unknown - truth) ** 2).sum() / 2


def test_a_trace_in_the_mean_outcome_sharpens_a_term_on_one_arm():
    random, every, errors = np.random.default_rng(0), np.arange(2_000), []
    truth = random.normal(0, 3, (2_000, 1)) * (every < 200)[:, None]
    own, trace = (
        RawCoefficients(truth + random.normal(size=truth.shape), 1 + 0 * truth) for _ in "12"
    )
    shape = Shape(np.ones(1), np.ones((1, 1)), np.ones(1), np.ones(1))
    prior = Prior(every, np.ones(2_000), 0 * every, np.ones(1), shape, 1.0, 1e3)
    main = MainEffects(trace, prior.update(trace).log_exclusion)
    for used in (prior, replace(prior, main=main)):
        errors.append(((used.update(own).mean - truth) ** 2).sum())
    assert errors[1] < 0.75 * errors[0]
