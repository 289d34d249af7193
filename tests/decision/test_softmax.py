"""`--explore auto`."""

from dataclasses import replace

import numpy as np
import pytest

from liftgate import Policy
from liftgate.allocation.exploring import parse_explore
from liftgate.core.errors import SettingsError
from liftgate.decision.batch import assign_batch
from liftgate.decision.propensities import probability_rule, softmax_of
from tests.decision.test_allocation import crowd, offers_of
from tests.helpers import policy_for


def unsure(policy, error):
    """With this standard error for each arm's mean outcome."""
    rows = (100.0,) * len(policy.arms)
    return Policy(replace(policy.priced_model, arm_rows=rows, outcome_spread=10 * error))


def probabilities(policy, frame):
    return assign_batch(
        policy.priced_model, offers_of(policy, frame), None, "auto", 0
    ).propensities.by_row


def test_probabilities_are_a_softmax_of_net_gains_on_a_grid_above_a_floor():
    effects = np.linspace(-3, 3, 2000)
    policy, frame = policy_for(effects, outcome_value=2, costs={"arm1": 1})
    policy = unsure(policy, 0.1)
    treated = probabilities(policy, frame)[:, 1]
    temperature = softmax_of(policy.priced_model).temperatures[0, 1]
    assert temperature == pytest.approx(
        2 * softmax_of(unsure(policy, 0.05).priced_model).temperatures[0, 1]
    )
    exact = 1 / (1 + np.exp(-(2 * effects - 1) / temperature))
    assert np.abs(treated - exact).max() < 0.05
    assert (treated.min(), treated.max()) == pytest.approx((0.01, 0.98))
    assert len(np.unique(treated)) == 21


def test_the_outcomes_value_does_not_change_who_is_explored():
    found = [
        probabilities(unsure(policy, 0.1), frame)
        for value in (1, 1024)
        for policy, frame in [policy_for(np.linspace(-1, 1, 200), outcome_value=value)]
    ]
    assert found[0] == pytest.approx(found[1])


@pytest.mark.parametrize("levels", [None, 1, 2])
@pytest.mark.parametrize("error", [0.001, 0.1, 1.0])
def test_a_binding_capacity_is_filled(levels, error):
    policy, frame = crowd(2000, levels=levels, capacity={"arm3": 60}, costs={})
    assigned = assign_batch(
        unsure(policy, error).priced_model, offers_of(policy, frame), None, "auto", 0
    )
    assert (assigned.arm == 3).sum() == 60
    assert "policy.capacity.arm3" in assigned.binding or levels


def test_a_sure_model_earns_nearly_what_the_best_allocation_does_under_several_limits():
    policy, frame = crowd(6000, capacity={"arm3": 200}, total_budget=900, max_share=0.4)
    offers = offers_of(policy, frame)
    gains = np.where(offers.allowed, offers.gains, 0)
    best = gains[np.arange(6000), assign_batch(policy.priced_model, offers).arm].sum()
    assert (probabilities(unsure(policy, 0.01), frame) * gains).sum() > 0.93 * best


@pytest.mark.parametrize("limit", [{"capacity": {"arm3": 2}}, {"max_share": 0.02}])
def test_a_limit_too_tight_for_the_floors_still_leaves_every_allowed_arm_a_chance(limit):
    policy, frame = crowd(2000, **limit)
    found = probabilities(unsure(policy, 0.1), frame)
    assert ((found > 0) == offers_of(policy, frame).allowed).all()
    assert found.sum(axis=1) == pytest.approx(1)


def test_one_by_one_the_limits_hold_on_average_over_the_training_people():
    # Few enough that the policy's sample holds them all.
    policy, frame = crowd(1000, capacity={"arm3": 50}, max_share=0.3)
    found = probability_rule(unsure(policy, 0.2).priced_model, "auto")(offers_of(policy, frame))
    assert 49 < found[:, 3].sum() <= 50.001
    assert 0.295 < 1 - found[:, 0].mean() <= 0.30001


def test_a_fixed_arm_stays_the_likeliest_and_control_for_all_keeps_only_the_floors():
    policy, frame = policy_for(np.random.default_rng(0).normal(size=(500, 2)))
    found = probabilities(unsure(Policy(policy.priced_model.fixed_arm("arm2")), 0.01), frame)
    assert (found[:, 2] >= found.max(axis=1) - 0.06).all()
    assert probabilities(unsure(Policy(policy.priced_model.fixed_arm("none")), 1), frame)[
        :, 0
    ] == pytest.approx(0.98)


def test_an_arm_without_rows_is_explored_however_poor_it_looks():
    policy, frame = policy_for(np.tile([1.0, -5.0], (300, 1)))
    new = Policy(replace(policy.priced_model, arm_rows=(1000.0, 1000.0, 0.0)))
    assert probabilities(new, frame)[:, 2].min() > 0.1


@pytest.mark.parametrize("given", ["often", "10%", -0.1, 1.5, True, None, float("nan")])
def test_anything_but_auto_or_a_share_is_refused(given):
    with pytest.raises(SettingsError, match="auto, or a share"):
        parse_explore(given)
