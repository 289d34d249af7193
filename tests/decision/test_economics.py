"""From predicted effects to money and harm, on figures that can be checked by hand."""

import numpy as np

from liftgate.decision import Economics, PolicySettings
from liftgate.decision.offers import Forecast

EFFECTS = np.array([[0.0, 0.5]])


def offers(forecast, **keys):
    return Economics.of(PolicySettings.parse(keys), ("none", "mail"), {}).offers(forecast, {})


def test_an_arm_is_charged_what_it_costs_more_than_control():
    found = offers(Forecast(EFFECTS), outcome_value=4, costs={"none": 0.25, "mail": 1})
    np.testing.assert_allclose(found.gains, [[0, 1.25]])


def test_harm_is_a_move_in_the_guardrails_own_direction():
    rails = {"complaints": {"max_increase": 0.1}, "renewals": {"max_decrease": 0.1}}
    found = offers(Forecast(EFFECTS, None, dict.fromkeys(rails, EFFECTS)), guardrails=rails)
    assert {name: harm[0, 1] for name, harm in found.harms.items()} == {
        "complaints": 0.5,
        "renewals": -0.5,
    }
