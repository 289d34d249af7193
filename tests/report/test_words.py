"""The words of a run, for results given as JSON."""

from dataclasses import replace

import pytest

from liftgate.report.run import Run
from liftgate.report.tables import guardrails
from liftgate.report.terms import DecisionTerms
from liftgate.report.wording import percent


def gain(low, high):
    return {"value": (low + high) / 2, "standard_error": (high - low) / 4, "low": low, "high": high}


def run(status="rejected", champion=None, estimate=None, failed=("gain",), **keys):
    estimate = estimate or gain(-0.01, 0.03)
    look = {"gain": estimate, "failed": failed}
    decision = {"status": status, "reason": "", "champion": champion, "candidate": 2, "look": look}
    candidate = {
        "gain_over_control": estimate,
        "assigned": {"none": 0.01, **{f"arm {number}": 0.99 / 7 for number in range(7)}},
        "personalised": True,
        "fell_back": False,
        "cost": 0,
    }
    lead = {"gain_over_best_arm": estimate, "best_arm": "arm 0", "detectable_gain": 0.04}
    candidate["metrics"] = candidate | lead
    return Run(decision, None, candidate, {"outcome": "y", "terms": {"policy": {}}}, **keys)


def test_an_interval_below_zero_is_a_loss_and_every_arm_is_listed():
    shares, earned, personalising, *_ = run(estimate=gain(-0.724, -0.076)).summary()
    assert shares.count("%") == 8
    assert earned.endswith("(95% interval −724 to −76.0). It loses.")
    assert personalising.startswith("Personalising loses.")
    assert "not proven to pay" in run().summary()[2]


@pytest.mark.parametrize(
    ("result", "command", "advice"),
    [
        (run("promoted", 2), "liftgate score", "version 2"),
        (run(), "liftgate plan --gain 0.01", "10.0 per 1,000"),
        (run(estimate=gain(-0.03, -0.01)), "liftgate run", "will not help"),
        (run(estimate=gain(0, 0)), "liftgate plan --gain 0.02", "20.0 per 1,000"),
        (run(champion=1), "liftgate score", "version 1"),
        (run(failed=["guardrail"]), "liftgate run", "policy.guardrails"),
        (run("awaiting approval", 1), "liftgate registry promote 2", "--share"),
        (run("withdrawn"), "liftgate score", "Keep exploring"),
        (run("unresolved", 1), "liftgate registry promote 2", "by hand"),
        (run("failed"), "liftgate run", "Put right"),
        (run("promoted", 2, in_project=False), "result.score", "version 2"),
    ],
)
def test_the_next_step_fits_the_decision(result, command, advice):
    assert result.next_step.command.startswith(command)
    assert advice in result.next_step.advice


def test_every_term_of_a_campaign_is_in_words():
    policy = {
        "outcome_value": {"column": "margin"},
        "costs": {
            "call": {"fixed": 3, "per_outcome": 0},
            "off": {"fixed": 0.05, "per_outcome": 0.1},
        },
        "eligible": {"call": "may_call"},
        "capacity": {"call": 2000},
        "total_budget": 30000,
        "guardrails": {"left": {"max_increase": 0.0005, "max_decrease": None}},
    }
    promote = {"confidence": 0.95, "margin": 0, "incumbent": {"column": "rfm_arm", "arm": None}}
    terms = dict(DecisionTerms("sales", policy, promote).sections())
    assert terms["Value"] == ["Each unit of sales is worth the amount in margin."]
    assert terms["Costs"][1] == "off costs 0.05 per person, plus 0.1 per unit of sales."
    assert terms["Limits"] == [
        "Spend at most 30,000 per list.",
        "Give call to at most 2,000 people per list.",
    ]
    assert terms["Guardrails"] == ["left may rise by at most 0.5 per 1,000 people."]
    assert "the arms in the column rfm_arm" in terms["To promote"][0]


def test_a_guardrail_that_is_not_proven_is_not_called_broken():
    tested = [
        {"outcome": "orders", "direction": "decrease", "limit": 0.01, "change": c, "passed": False}
        for c in (gain(-0.03, 0.0), gain(-0.05, -0.02))
    ]
    assert [row[-1].text for row in guardrails(tested).rows] == ["Not proven to hold", "Broken"]


def test_only_nobody_is_no_percent():
    assert [percent(share) for share in (0, 0.0001, 0.9999, 1)] == [
        "0%",
        "under 0.1%",
        "over 99.9%",
        "100%",
    ]


def test_a_column_of_negative_values_makes_lower_better():
    policy = {"outcome_value": {"column": "loss"}}
    assert DecisionTerms("churn", policy).outcome_unit == "increase in churn"
    assert DecisionTerms("churn", policy, value_sign=-1).outcome_unit == "reduction in churn"


@pytest.mark.parametrize(
    ("value", "p_value", "command"),
    [(1, 0.4, "liftgate run"), (-1, 0.4, "liftgate plan"), (1, 0.01, "liftgate plan")],
)
def test_no_larger_test_is_advised_of_an_arm_that_is_proven_to_harm(value, p_value, command):
    arms = {"none": {"effect": None}, "mail": {"effect": gain(-0.37, -0.2)}}
    result = replace(run(), validation={"arms": arms})
    result.candidate["metrics"]["heterogeneity_p_value"] = p_value
    result.figures["terms"]["policy"]["outcome_value"] = value
    assert result.next_step.command.startswith(command)


def test_an_arm_that_nearly_all_get_is_described_by_the_rest():
    result = run()
    result.candidate["assigned"] = {"none": 0.96, "mail": 0.04}
    result.candidate["who_gets_what"] = {"none": {"groups": []}}
    assert result.judged.people[0].who == "Everybody but the people below."
