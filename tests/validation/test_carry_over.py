"""The earlier arm's effect on later outcomes, against known truth."""

import numpy as np
import pytest

import liftgate
from benchmarks.spoiled_designs import WAVES, Log, brought_forward, kept_arms, no_effect
from liftgate.core.estimate import Estimate
from liftgate.estimation.carry_over import carry_over, undoes

MAIL_FOR_ALL = np.array([-1.0, 1.0])


def extra_columns(effect, later, seed=0):
    log = brought_forward(12_000, np.random.default_rng(seed), effect, later)
    return carry_over(log.experiment(), MAIL_FOR_ALL)


@pytest.mark.parametrize(
    ("later", "cost", "blocked"),
    [(-1, 0.3, True), (-0.5, 0.6, True), (-0.5, 0.1, False), (0, 0.9, False), (0.5, 0.9, False)],
)
def test_it_blocks_only_where_it_undoes_the_gain(later, cost, blocked):
    estimate = extra_columns(1, later)
    assert abs(estimate.value - later) < 3 * estimate.standard_error
    assert undoes(Estimate.normal(1 - cost, 0.02), estimate) == blocked


def test_its_error_is_the_spread_of_its_values():
    estimates = [extra_columns(1, -0.5, seed) for seed in range(30)]
    errors = [(each.value + 0.5) / each.standard_error for each in estimates]
    assert abs(np.mean(errors)) < 0.6
    assert 0.7 < np.std(errors) < 1.3


def test_it_follows_the_people_whom_a_policy_treats():
    random = np.random.default_rng(0)
    helped, hurt = (brought_forward(8000, random, sign, -sign).rows for sign in (1, -1))
    frame = helped.assign(z=1).merge(hurt.assign(z=0, person=hurt.person + 10**6), how="outer")
    experiment = Log(frame, WAVES).experiment()
    targeted = experiment.cells.features[:, 1:] * MAIL_FOR_ALL
    assert carry_over(experiment, targeted).value == pytest.approx(-0.5, abs=0.1)
    assert carry_over(experiment, MAIL_FOR_ALL).value == pytest.approx(0, abs=0.15)


def test_a_baseline_removes_noise_and_no_effect():
    log = brought_forward(12_000, np.random.default_rng(0))
    experiment = Log(log.rows.assign(y=log.rows.y + 5 * log.rows.x), WAVES).experiment()
    plain = carry_over(experiment, MAIL_FOR_ALL)
    adjusted = carry_over(experiment, MAIL_FOR_ALL, experiment.cells.features[:, 0])
    assert adjusted.standard_error < plain.standard_error / 3
    assert adjusted.value == pytest.approx(-0.5, abs=0.1)


def test_there_is_none_unless_arms_are_drawn_again():
    random = np.random.default_rng(0)
    for log in (Log(kept_arms(2000, random)[0], WAVES), Log(no_effect(500, random))):
        assert carry_over(log.experiment(), MAIL_FOR_ALL) is None


@pytest.mark.parametrize(("later", "promoted"), [(-0.5, False), (-0.05, True), (0.3, True)])
def test_the_gate_counts_it(later, promoted):
    log = brought_forward(20_000, np.random.default_rng(0), extra_columns=later)
    result = liftgate.learn(log.experiment(), method="best_arm", costs={"mail": log.cost})
    assert result.promoted == promoted


def test_a_gain_among_people_who_keep_their_arm_is_promoted():
    frame = kept_arms(12_000, np.random.default_rng(0))[0]
    log = Log(frame.assign(y=frame.y + 0.5 * (frame.arm == "mail")), WAVES)
    assert liftgate.learn(log.experiment(), method="best_arm", costs={"mail": 0.3}).promoted
