"""Campaigns that an earlier gate got wrong: quick forms of benchmarks/gate_cases.py."""

import numpy as np
import pandas as pd
import pytest

import liftgate
from benchmarks.gate import CHEAP, Campaign
from benchmarks.gate_cases import (
    BEST_ARM,
    launched_after_a_peek,
    launched_on_a_heavy_tail,
    results,
    run,
    wave,
)
from liftgate.experiment import CompressedLog

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("case", ["reversal", "long"])
def test_a_champion_that_turns_harmful_is_withdrawn_however_long_its_good_past(case):
    assert np.median(results(case, 3)) <= 3


@pytest.mark.parametrize(
    ("case", "replicates", "most"),
    [("fading", 20, 3), ("harm", 3, 0), ("forward", 20, 2), ("twelve", 30, 2), ("tail", 40, 4)],
)
def test_what_will_not_gain_on_the_next_list_is_seldom_launched(case, replicates, most):
    assert results(case, replicates).sum() <= most


def test_a_strong_baseline_blocks_no_proven_gain():
    assert results("baseline", 8).all()


def test_a_peek_before_the_planned_size_costs_no_power():
    def launched(**keys):
        return sum(launched_after_a_peek(np.random.default_rng(seed), **keys) for seed in range(10))

    assert launched() >= launched(peek=False, planned_rows=None) - 1 > launched(planned_rows=None)


def test_lists_under_a_tight_cap_do_not_spoil_the_interval():
    assert results("cap", 12).sum() >= 10


def test_under_a_cap_the_gain_is_that_of_the_capped_outcome():
    # The offer has more buyers, and under a cap of 1 that is nearly all that counts.
    assert launched_on_a_heavy_tail(np.random.default_rng(0), data={"outcome_cap": 1})


def test_a_weekly_budget_and_late_orders_start_no_new_series():
    random, result, waves = np.random.default_rng(0), None, []
    for week in range(5):
        waves.append(wave(random, 4_000, 0.01, week))
        early = waves[-1].assign(y=waves[-1].y * (random.random(4_000) > 0.1))
        keys = {"costs": {"offer": 0.001}, "budget": 0.0005 + 0.0001 * week, "margin": 1}
        result = run([*waves[:-1], early], result, {"id": "unit"}, **keys | BEST_ARM)
    assert {series.number for series in result.memory.state.series.values()} == {1}
    assert result.finding.look["rows"] == 20_000


def test_a_rewritten_file_without_ids_still_launches_and_replaces():
    campaign, random, result = (
        Campaign(4_000, effect=0.05, spread=0.06),
        np.random.default_rng(0),
        None,
    )
    log = pd.concat([campaign.draw(random) for _ in range(3)])
    for rows in (4_000, 8_000, 12_000):
        result = campaign.run(log[:rows].sample(frac=1, random_state=0), result, **CHEAP)
        assert result.promoted


def test_a_much_smaller_export_is_no_refit():
    campaign, random = Campaign(20_000, spread=0.05, data={"id": "unit"}), np.random.default_rng(0)
    first = campaign.run(campaign.draw(random), **CHEAP)
    second = campaign.run(campaign.draw(random, 20_000)[:300], first, **CHEAP)
    assert (first.promoted, second.promoted) == (True, False)


def test_a_new_wave_that_breaks_a_guardrail_withdraws_the_champion():
    random, result, waves = np.random.default_rng(0), None, []
    for week, harm in enumerate((0, 0, 0.06)):
        rows = wave(random, 5_000, 0.05, week)
        waves.append(rows.assign(left=random.random(5_000) < 0.02 + harm * (rows.arm == "offer")))
        guardrails = {"left": {"max_increase": 0.015}}
        result = run(waves, result, {"id": "unit"}, guardrails=guardrails, **BEST_ARM)
    assert result.status == "withdrawn"
    assert "breaks the guardrail on 'left'" in result.reason


@pytest.mark.parametrize("approval", ["automatic", "manual"])
def test_a_run_that_withdraws_the_champion_and_launches_its_successor_has_promoted(approval):
    random = np.random.default_rng(0)
    rows = wave(random, 20_000, 0.1, 0)
    waves = [rows.assign(left=random.random(20_000) < 0.02 + 0.1 * (rows.arm == "offer"))]
    first, keys = run(waves, None, {"id": "unit"}, **BEST_ARM), {"approval": approval, **BEST_ARM}
    second = run(waves, first, {"id": "unit"}, guardrails={"left": {"max_increase": 0.05}}, **keys)
    assert (second.status, second.promoted) == ("withdrawn", approval == "automatic")
    assert second.promoted or second.approve().promoted


def test_a_champion_that_loses_to_the_incumbent_is_withdrawn():
    campaign = Campaign(20_000, effect=0.03, spread=0.08)
    log = campaign.draw(np.random.default_rng(0))
    log["today"] = np.where(log.group.cat.codes % 2, "none", "offer")
    first = campaign.run(log, **BEST_ARM)
    second = campaign.run(log, first, incumbent={"column": "today"}, **BEST_ARM)
    assert (second.status, second.champion) == ("withdrawn", None)
    assert "loses to what is done today" in second.reason


def test_a_policy_waits_for_approval_in_python_too():
    campaign = Campaign(effect=0.1)
    result = campaign.run(campaign.draw(np.random.default_rng(0)), approval="manual", **BEST_ARM)
    assert (result.status, result.champion) == ("awaiting approval", None)
    assert result.approve().champion.priced_model is result.policy.priced_model


def test_the_arm_that_a_bandit_rightly_favoured_is_named_best():
    random, named = np.random.default_rng(0), []
    for _ in range(20):
        arm = random.choice(3, 20_000, p=(chances := np.array([0.02, 0.03, 0.95])))
        y = random.random(20_000) < np.array([0.1, 0.12, 0.14])[arm]
        frame = pd.DataFrame({"arm": np.array(list("ABC"))[arm], "p": chances[arm], "y": y})
        log = CompressedLog.from_frame(
            frame, treatment="arm", control="A", outcome="y", propensity="p"
        )
        named.append(liftgate.fit(log).best_arm)
    assert named.count("C") >= 17


def test_the_shared_bandit_log_names_its_best_arm(public_data):
    frame = pd.read_csv(public_data.parent / "cases" / "thompson.csv")
    roles = {"treatment": "arm", "control": "A", "outcome": "y", "propensity": "p", "time": "day"}
    assert liftgate.learn(CompressedLog.from_frame(frame, **roles)).best_arm == "C"


def test_an_arm_that_opens_later_is_compared_on_its_own_waves():
    random = np.random.default_rng(0)
    first, second = wave(random, 6_000, 0.03), wave(random, 9_000, 0, 1)
    arm = random.choice(3, 9_000)
    # The second wave is a better season for every arm.
    second["y"] = random.random(9_000) < 0.2 + np.array([0, 0.03, 0.08])[arm]
    second["arm"] = np.array(["none", "offer", "new"])[arm]
    result = run([first, second], data={"shares": "observed"}, **BEST_ARM)
    assert (result.promoted, result.best_arm) == (True, "new")
    assert result.gain_over_control.value == pytest.approx(0.08, abs=0.025)
    assert (result.metrics["judged_rows"], result.metrics["rows_without_overlap"]) == (9_000, 6_000)
