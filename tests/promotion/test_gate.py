"""`decide` on evidence that is written down, and the split of its error to the last digit."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

from liftgate.decision import Guardrail
from liftgate.estimation.intervals import Contrast, Increment
from liftgate.promotion.changes import find_change
from liftgate.promotion.gate import decide
from liftgate.promotion.sequence import Series, later_boundary, winners_curse
from liftgate.promotion.settings import PromoteSettings
from liftgate.promotion.state import ChangePoint, GateEvidence, GateState, Nominee, Period

POLICY, ARM = "policy over control", "arm a over control"
LOSS, LEAD, HARM = "champion over control", "policy over champion", "champion on left"
IN_USE, RAIL = (("champion", 1),), (Guardrail("left", 1, 10.0),)
# The error of the first series of one kind, and of its main look.
SERIES = 0.05 / 2 * 0.9
MAIN = 0.85 * SERIES


def step(value=0.0, error=1.0):
    return Increment(Contrast(value, error, error), 1.0, 1_000, 1.0)


def evidence(sums, settings=None, first=0, **fields):
    """`sums` gives each running sum's gains, period by period. Each has a standard error of 1."""
    periods = tuple(
        Period("all", first + place, {name: step(values[place]) for name, values in sums.items()})
        for place in range(len(next(iter(sums.values()))))
    )
    fields = {"candidate": Nominee("policy", "arm a"), "followed": ("arm a",)} | fields
    return GateEvidence(periods, PromoteSettings(**settings or {}), **fields)


def passes(shown, state=None):
    return not decide(state or GateState(), shown).entry.failed


def assert_turns_at(z, holds):
    assert (holds(z - 1e-6), holds(z + 1e-6)) == (False, True)


@pytest.mark.parametrize("confidence", [0.95, 0.99])
def test_the_policy_has_half_of_the_error_and_the_arms_share_the_rest(confidence):
    settings, main = {"confidence": confidence}, MAIN * (1 - confidence) / 0.05
    arm = {"candidate": Nominee("arm a", "arm a"), "arms": 4}
    assert_turns_at(norm.isf(main), lambda z: passes(evidence({POLICY: [z], ARM: [0]}, settings)))
    assert_turns_at(norm.isf(main / 3), lambda z: passes(evidence({ARM: [z]}, settings, **arm)))
    assert_turns_at(
        norm.isf(2 * main), lambda z: passes(evidence({POLICY: [z], ARM: [z]}, settings))
    )


def test_each_new_method_has_less_error_and_all_together_no_more_than_their_half():
    state = GateState()
    for number, share in enumerate([0.9, 0.1 / 2, 0.1 / 6]):
        shown = {"method": str(number)}
        needed = norm.isf(0.85 * 0.025 * share)
        assert_turns_at(needed, lambda z: passes(evidence({POLICY: [z]}, **shown), state))  # noqa: B023
        state = decide(state, evidence({POLICY: [0]}, **shown)).state
    assert 0.02499 < sum(Series(True, number).error(0.95) for number in range(1, 2_000)) <= 0.025


def test_the_same_evidence_spends_nothing_and_later_looks_share_what_is_left():
    state = decide(GateState(), evidence({POLICY: [2.5]}, {"margin": 1})).state
    assert passes(evidence({POLICY: [2.5]}), state)
    main = norm.isf(MAIN)
    odds = (main * norm.cdf(main) + norm.pdf(main)) / (0.15 * SERIES * np.sqrt(2 * np.pi))
    needed = np.sqrt(2 * np.log(odds) + np.log(4))
    assert_turns_at(needed, lambda z: passes(evidence({POLICY: [z / 2] * 4}), state))


def test_looks_before_the_planned_size_spend_a_twentieth():
    plan, early = {"planned_rows": 4_000}, 2 * norm.isf(0.05 * SERIES / 2)
    assert_turns_at(early, lambda z: passes(evidence({POLICY: [z]}, plan)))
    state = decide(GateState(), evidence({POLICY: [0]}, plan)).state
    needed = norm.isf(0.8 * SERIES)
    assert_turns_at(needed, lambda z: passes(evidence({POLICY: [z / 2] * 4}, plan), state))


@pytest.mark.parametrize("growth", [1.0, 1.05])
def test_a_random_walk_crosses_the_boundary_no_more_often_than_allowed(growth):
    errors = growth ** np.arange(200)
    steps = [step(error=error) for error in errors]
    needed = [
        norm.isf(0.85 * 0.05),
        *(later_boundary(0.05, steps[:n], 1_000) for n in range(2, 201)),
    ]
    walks = (np.random.default_rng(0).normal(size=(40_000, 200)) * errors).cumsum(axis=1)
    assert 0.04 < (walks > needed * np.sqrt(np.cumsum(errors**2))).any(axis=1).mean() <= 0.05


def test_rows_that_left_the_log_still_count_unless_the_prices_changed():
    state = decide(GateState(), evidence({POLICY: [2.0]})).state
    later = evidence({POLICY: [3.0]}, first=1)
    assert passes(later, state)
    assert not passes(replace(later, prices="dearer"), state)


def withdrawn(shown, state=None):
    return decide(state or GateState(), replace(shown, in_use=IN_USE, candidate=None)).withdrawals


def test_a_years_runs_share_two_fifths_of_the_error_of_a_withdrawal():
    weekly = 0.05 * 0.4 / 52
    assert_turns_at(norm.isf(weekly), lambda z: bool(withdrawn(evidence({LOSS: [-z]}))))
    # Eight periods have four windows, and a guardrail is a second test.
    good, known = [9] * 7, GateState(guardrails=RAIL)
    assert_turns_at(
        norm.isf(weekly / 4 / 2),
        lambda z: bool(withdrawn(evidence({LOSS: [*good, -z]}, guardrails=RAIL), known)),
    )
    assert_turns_at(
        norm.isf(0.05 * 0.2 / 2),
        lambda z: bool(withdrawn(evidence({HARM: [10 + z]}, guardrails=RAIL))),
    )


def test_rows_that_left_the_log_do_not_break_a_guardrail_that_was_tightened_since():
    state = GateState(evidence({HARM: [9] * 4}).periods, guardrails=RAIL, in_use=IN_USE)
    tighter = (Guardrail("left", 1, 2.0),)
    assert not withdrawn(evidence({HARM: [1]}, first=4, guardrails=tighter), state)
    same = evidence({HARM: [1]}, first=4, guardrails=RAIL, in_use=IN_USE)
    assert all(HARM in period.increments for period in state.periods_with(same))


@pytest.mark.parametrize("role", ["champion", "rollout"])
def test_the_good_past_that_hid_a_loss_launches_nothing(role):
    past = [5, 5, 5, -5]
    sums = {f"{role} over control": past, POLICY: past}
    decision = decide(GateState(), evidence(sums, in_use=((role, 1),)))
    assert (len(decision.withdrawals), decision.entry.failed) == (1, ("gain",))
    assert decision.state.since == ChangePoint("all", 3)
    assert not passes(evidence({POLICY: [*past, 1]}), decision.state)
    assert passes(evidence({POLICY: [*past, 6, 6]}), decision.state)


@pytest.mark.parametrize(
    ("is_refit", "settings", "gain", "needed"),
    [
        (True, {}, 0, -1),
        (False, {}, 3, 0),
        (False, {}, 1, np.inf),
        (True, {"replace": "proven"}, 3, norm.isf(MAIN)),
        (True, {"margin": 1}, 3, 1 + norm.isf(MAIN)),
    ],
)
def test_what_it_takes_to_replace(is_refit, settings, gain, needed):
    def replaces(lead):
        fields = {"in_use": IN_USE, "candidate": Nominee("policy", "arm a", is_refit)}
        return passes(evidence({POLICY: [gain], LEAD: [lead]}, settings, **fields))

    if needed == np.inf:
        assert not replaces(9)
    else:
        assert_turns_at(needed, replaces)


@pytest.mark.parametrize(
    ("gains", "first"),
    [
        ([9] * 5 + [1] * 2, 5),
        ([30, 0, 20, 10] * 5 + [0], None),
        ([0] * 5 + [9], 5),
        ([90] * 4 + [80] * 4, None),
        ([1, 2, 0, 1], None),
    ],
)
def test_a_change_is_found_where_it_is_clear_and_material(gains, first):
    found = find_change(GateState(), evidence({ARM: gains}))
    assert found == (first and ChangePoint("all", first))


def test_a_policy_that_learns_or_treats_fewer_people_is_no_change():
    assert find_change(GateState(), evidence({POLICY: [0, 0, 9, 9]})) is None
    shown = evidence({ARM: [20, 20]})
    few = Period("all", 2, {ARM: Increment(Contrast(0.4, 0.1, 0.1), 1.0, 1_000, 0.02)})
    assert find_change(GateState(), replace(shown, periods=(*shown.periods, few))) is None


@pytest.mark.parametrize("truth", [2.5, 3.4, 6])
def test_the_promise_loses_most_of_what_selection_added(truth):
    seen = norm.ppf(np.linspace(0.0005, 0.9995, 1_000), truth)
    seen = seen[seen > 2.14]
    promised = [value - winners_curse(Contrast(value, 1, 1), 2.14) for value in seen]
    assert abs(np.mean(promised) - truth) <= 0.5 * (seen.mean() - truth) + 0.01
