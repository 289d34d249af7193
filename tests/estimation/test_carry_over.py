"""The gain net of the effect on people's next wave, against known truth."""

import numpy as np
import pytest

import liftgate
from benchmarks.spoiled_designs import WAVES, Log, brought_forward, kept_arms, no_effect
from liftgate.estimation.doubly_robust import DoublyRobustScores


def test_the_gain_is_net_and_its_error_is_the_spread_of_its_values():
    logs = (brought_forward(4_000, np.random.default_rng(seed), 1, -0.5) for seed in range(40))
    gains = [liftgate.evaluate("mail", log.experiment()).gain_over_control for log in logs]
    errors = [(gain.value - 0.5) / gain.standard_error for gain in gains]
    assert abs(np.mean(errors)) < 0.5
    assert 0.75 < np.std(errors) < 1.25


def test_it_follows_the_people_whom_a_policy_treats():
    random = np.random.default_rng(0)
    helped, hurt = (brought_forward(8000, random, 1, later).rows for later in (0, -1))
    frame = helped.assign(z=1).merge(hurt.assign(z=0, person=hurt.person + 10**6), how="outer")
    experiment = Log(frame, WAVES).experiment()
    for group, truth in ((1, 0.5), (0, 0.0)):
        rule = np.where(frame.z == group, "mail", "control")
        gain = liftgate.evaluate(rule, experiment).gain_over_control
        assert gain.value == pytest.approx(truth, abs=0.08)


def test_there_is_none_unless_arms_are_drawn_again():
    random = np.random.default_rng(0)
    for log in (Log(kept_arms(2000, random)[0], WAVES), Log(no_effect(500, random))):
        assert DoublyRobustScores.doubly_robust(log.experiment()).next_wave is None


def test_a_gain_among_people_who_keep_their_arm_is_promoted():
    frame = kept_arms(12_000, np.random.default_rng(0))[0]
    log = Log(frame.assign(y=frame.y + 0.5 * (frame.arm == "mail")), WAVES)
    assert liftgate.learn(log.experiment(), method="best_arm", costs={"mail": 0.3}).promoted
