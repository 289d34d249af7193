"""The words of a run, for results given as JSON."""

import re
from dataclasses import replace

import pytest

from liftgate.report.changes import changed_settings
from liftgate.report.notebook import result_html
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
    ("contender", "personalised", "ending"),
    [
        ("mail", True, "It is that of mail for all."),
        ("policy", False, "It is that of the trained policy."),
        ("policy", True, ")."),
        ("mail", False, ")."),
    ],
)
def test_a_gain_that_is_not_the_candidates_own_says_whose_it_is(contender, personalised, ending):
    result = run("promoted", 2, gain(0.01, 0.03), failed=())
    result.decision["look"] |= {"test": "launch", "rival": "control for all"}
    result.decision["look"]["contender"] = contender
    result.candidate["personalised"] = personalised
    assert result.summary()[1].endswith(ending)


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
    assert [row["Finding"].text for row in guardrails(tested)] == ["Not proven to hold", "Broken"]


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


def decided(result, **look):
    decision = result.decision | {"look": result.decision["look"] | look}
    return replace(result, decision=decision)


def test_every_figure_says_whose_it_is_and_both_come_from_the_same_rows():
    def side(value, harm):
        guardrail = {"outcome": "left", "direction": "increase", "limit": 0.01, "change": harm}
        figures = {"gain_over_control": gain(value - 0.1, value + 0.1), "cost": 0}
        return figures | {"guardrails": [guardrail], "assigned": {"none": 1}}

    comparison = {
        "rows": 900,
        "champion_version": 1,
        "champion": side(0.5, gain(0.03, 0.05)),
        "candidate": side(0.4, gain(-0.001, 0.001)),
        "difference": gain(-0.15, -0.05),
        "moves": {"none": {"none": 0.7, "arm 0": 0.3}},
    }
    result = decided(run(champion=1), comparison=comparison)
    first = run(estimate=gain(0.6, 0.622)).candidate | {"version": 1}
    page = result_html(replace(result, champion=first, previous=first))
    in_use, challenger = page.split("Not in use: version 2")
    assert re.findall(r'class="big[^>]*>(.*?)<', in_use)[:2] == ["+500", "Broken"]
    assert re.findall(r'class="big[^>]*>(.*?)<', challenger)[:2] == ["+400", "Holds"]
    assert "+611" not in in_use.partition("Does personalising")[0]
    said = replace(result, previous=first).changes.sentences
    assert said[0].startswith("On the same 900 rows, version 2 makes −100 per 1,000")
    assert said[1] == "It gives another arm to 30% of people."


def test_a_gain_that_the_gate_did_not_prove_is_shown_with_the_bound_that_decided():
    summary = " ".join(
        decided(
            run(estimate=gain(0.028, 0.039)), lower_bound=-0.003, rival="control for all"
        ).summary()
    )
    assert "as low as −3.00" in summary
    assert "+28.0 to" not in summary
    assert "is not proven to pay" in summary


def test_a_launch_is_shown_with_the_gain_that_proved_it():
    proof = {"test": "launch", "rival": "control for all", "contender": "arm 0", "failed": []}
    result = decided(run("promoted", 2, gain(-0.013, 0.161)), gain=gain(0.02, 0.1), **proof)
    assert "+60.0 (95% interval +20.0 to +100)" in result.summary()[1]
    assert "arm 0 for all" in result.in_use.source


def test_a_policy_that_gave_way_for_a_guardrail_is_not_called_unproven():
    result = run("promoted", 2, gain(0.028, 0.039))
    result.candidate["fell_back"] = True
    assert result.judged.personalising[0] == "Ruled out"


def test_segments_are_a_table_and_backticks_in_a_name_are_text():
    result = run()
    segment = {"conditions": ["mens is 1 (yes)"], "holds": 0.81, "given": 1.0}
    result.candidate["assigned"] = {"none": 0.5, "`a`": 0.5}
    result.candidate["who_gets_what"] = {"`a`": {"groups": [segment], "effect": 0, "others": 0}}
    result.decision["reason"] = "It gives `a` to all. See `liftgate registry list`."
    (row,) = result.judged.people[1].segments
    assert list(map(str, row.values())) == ["mens is 1 (yes)", "81%", "100%"]
    assert "It gives `a` to all. See <code>liftgate registry list</code>." in result_html(result)


def test_a_change_of_address_is_named_without_its_password():
    then, now = ({"data": {"path": f"s3://{key}@b", "seed": key}} for key in ("old", "new"))
    assert changed_settings(then, now | {"report": {"by": ["x"]}}) == [
        ("data.path", "(not shown)", "(changed)"),
        ("data.seed", "old", "new"),
    ]
