"""`liftgate.learn`, from one run to the next."""

import itertools

import numpy as np
import pandas as pd
import pytest

import liftgate
from benchmarks.gate import CHEAP, OVERFITTING
from liftgate.core.errors import LiftgateError
from liftgate.estimation.intervals import Increment
from liftgate.evaluation import steps
from liftgate.experiment import CompressedLog
from liftgate.promotion import recipe
from liftgate.promotion.state import running_sum
from liftgate.simulate import SCENARIOS, simulate
from tests.helpers import experiment_of, trial


def people(rows=8_000, seed=0, lift=0.2):
    """Like `trial`, with a lift for arm a and a feature that no two people share."""
    frame = trial(rows, seed)
    income = np.random.default_rng([seed, 1]).normal(size=rows)
    ids = np.arange(rows) + 1_000_000 * seed
    return frame.assign(y=frame.y + lift * (frame.arm == "a"), income=income, person=ids)


def learn(frame, after=None, data=None, **keys):
    experiment = experiment_of(frame, **{"features": ["x", "z", "income"]} | (data or {}))
    return liftgate.learn(experiment, after=after, **(keys if "method" in keys else CHEAP | keys))


def two_arms(rows, effect, seed=0, chance=0.5, **columns):
    random = np.random.default_rng(seed)
    treated = random.random(rows) < chance
    frame = pd.DataFrame({name: random.normal(size=rows) for name in ("x", "z", "income")})
    y = effect * treated + random.normal(size=rows)
    return frame.assign(arm=np.where(treated, "a", "none"), y=y, **columns)


@pytest.fixture
def fits(monkeypatch):
    """The rows behind each policy that is fitted."""
    sizes, fit = [], recipe.fit_policy

    def counted(experiment, *settings, **keys):
        sizes.append(experiment.rows)
        return fit(experiment, *settings, **keys)

    monkeypatch.setattr(recipe, "fit_policy", counted)
    return sizes


def test_the_policy_trains_on_every_row_and_its_figure_is_true():
    frame, others = people(), people(100_000, seed=9)
    result = learn(frame)
    whole = liftgate.fit(experiment_of(frame, ["x", "z", "income"]), **CHEAP)
    assert result.promoted
    assert result.champion.score(others).equals(whole.score(others))
    arm = result.policy.assign(others)
    truth = ((arm == "a") * (0.2 + 0.1 * others.x) + (arm == "b") * 0.2 * others.z).mean()
    assert result.gain_over_control.low < truth < result.gain_over_control.high
    assert result.gain_over_best_arm.low > 0
    assert result.metrics["judged_rows"] == pytest.approx(6_000, rel=0.03)


def test_no_row_is_judged_by_a_policy_that_saw_it():
    frame = two_arms(4_000, 0)
    result = learn(frame, **OVERFITTING)
    flattered = result.evidence.evaluation.in_use.gain_over_control
    assert flattered.low > 0.1
    assert abs(result.evidence.evaluation.gain_over_control.value) < 0.07
    assert (result.promoted, result.champion) == (False, None)


def test_a_locked_holdout_gives_what_split_fit_and_evaluate_give():
    frame = people()
    result = learn(frame, data={"holdout": 0.3})
    training, holdout = experiment_of(frame, ["x", "z", "income"]).split()
    by_hand = liftgate.evaluate(liftgate.fit(training, **CHEAP), holdout)
    assert result.gain_over_control.value == pytest.approx(by_hand.gain_over_control.value)
    assert result.gain_over_control.low == pytest.approx(by_hand.gain_over_control.low)


def test_a_weekly_run_fits_only_the_final_policy(fits):
    log, result = None, None
    for week in range(6):
        log = pd.concat([log, people(2_000, week)], ignore_index=True)
        fits.clear()
        result = learn(log, result, {"id": "person"}, margin=5)
        assert fits == [len(log)] if week >= 2 else len(fits) == (5, 2)[week]
    assert len(result.memory.state.periods) == 6
    assert result.metrics["judged_rows"] > 11_000


@pytest.mark.parametrize(("rows", "fitted"), [(2_900, 5), (3_100, 2)])
def test_two_steps_are_enough_where_rows_are_plentiful(monkeypatch, fits, rows, fitted):
    monkeypatch.setattr(steps, "PLENTIFUL_ROWS", 3_000)
    monkeypatch.setattr(steps, "MOST_TRAINING_CELLS", 1_500)
    result = learn(people(rows))
    assert result.gain_over_control.low > 0
    assert result.evidence.usable.all() == (fitted == 5)
    assert (len(fits), fits[0], max(fits[1:])) == (fitted, rows, pytest.approx(1_500, rel=0.05))


@pytest.mark.parametrize("data", [{}, {"id": "person"}])
def test_the_same_rows_in_another_order_spend_no_look(data):
    frame = people()
    first = learn(frame, data=data, margin=5)
    again = learn(frame.sample(frac=1, random_state=0), first, data, margin=0)
    assert again.memory.state.series == first.memory.state.series
    assert again.promoted
    champion = learn(frame, data=data)
    assert learn(frame.sort_values("y"), champion, data).status == "unchanged"


def test_another_method_on_old_rows_is_compared_step_by_step_and_spends_error():
    frame = people()
    first = learn(frame, method="response", base="linear")
    second = learn(frame, first)
    assert first.promoted
    assert second.promoted
    worse = learn(frame, second, method="response", base="linear")
    other = learn(frame, worse, method="s_learner", base="linear")
    numbers = [each.number for each in other.memory.state.series.values() if each.of_policy]
    assert (worse.status, other.status, numbers) == ("rejected", "rejected", [1, 2])
    assert other.champion == second.policy


@pytest.mark.parametrize("change", ["sorted", "padded ids", "seed"])
def test_a_champion_is_never_judged_on_its_own_rows(change):
    frame, data = people(), {"id": "person"} if change == "padded ids" else {}
    first = learn(frame, data=data, method="two_model")
    if change == "padded ids":
        frame = frame.assign(person=frame.person.astype(str).str.zfill(8))
    changed = frame.sort_values("income") if change == "sorted" else frame
    second = learn(changed, first, data | ({"seed": 1} if change == "seed" else {}))
    assert first.promoted
    assert second.status == "unresolved"


def test_an_export_of_new_people_is_compared_and_its_evidence_adds_up():
    data = {"id": "person", "features": ["x", "z"]}
    first = learn(people(), data=data)
    reversed_ = [people(5_000, seed).assign(x=lambda f: -f.x) for seed in (1, 2)]
    second = learn(reversed_[0], first, data, margin=0.3)
    third = learn(reversed_[1], second, data, replace="proven")
    errors = [each.finding.look["gain"]["standard_error"] for each in (second, third)]
    assert (second.status, third.status) == ("rejected", "promoted")
    assert errors[1] < 0.8 * errors[0]


def test_people_who_keep_their_arm_are_judged_by_policies_that_never_saw_them():
    base, random = people(6_000), np.random.default_rng(1)
    waves = [base.assign(wave=wave, y=base.y + random.normal(size=6_000)) for wave in range(2)]
    data = {"id": "person", "strata": "wave"}
    first = learn(waves[0], data=data, method="two_model", params={"min_child_samples": 5})
    second = learn(pd.concat(waves), first, data)
    assert first.promoted
    # Judged on its own people, the champion's noise would look like skill.
    assert second.finding.look["gain"]["value"] > 0


def test_the_costs_carry_over_and_the_champion_is_valued_at_todays():
    frame = people(lift=1)
    first = learn(frame, method="best_arm")
    dear = learn(frame, first, method="best_arm", costs={"a": 3, "b": 3})
    assert set(dear.champion.assign(frame)) == {"none"}
    assert set(learn(frame, dear).policy.assign(frame)) == {"none"}


def test_a_policy_that_trails_the_best_arm_gives_way_and_keeps_its_scores():
    frame = two_arms(6_000, 0.3)
    result = learn(frame, **OVERFITTING)
    assert result.promoted
    assert set(result.policy.assign(frame)) == {"a"}
    assert result.policy.score(frame).equals(liftgate.Policy(result.evidence.trained).score(frame))
    assert result.metrics["judged_rows"] == 6_000
    assert result.gain_over_best_arm.high < 0


@pytest.mark.parametrize(
    ("column", "effects", "promoted"),
    [
        ("wave", (0.5, 0.1, -0.1, -0.1), False),
        ("wave", (0.5, 0.4, 0.2, 0.2), True),
        ("site", (0.5, 0.1, -0.1, -0.1), True),
    ],
)
def test_only_the_waves_since_a_change_count(column, effects, promoted):
    parts = [
        two_arms(7_500, effect, n, **{column: n if column == "wave" else "abcd"[n]})
        for n, effect in enumerate(effects)
    ]
    result = learn(pd.concat(parts), data={"strata": column}, method="best_arm")
    assert result.promoted == promoted
    if column == "wave":
        assert result.evidence.experiment.rows == 15_000
        assert result.gain_over_control.value == pytest.approx(max(effects[-1], 0), abs=0.04)


def test_a_lightly_explored_wave_lowers_the_error():
    first = two_arms(30_000, 0.2, wave=0, p=0.5)
    later = two_arms(10_000, 0.2, 1, chance=0.95, wave=1)
    later["p"] = np.where(later.arm == "a", 0.95, 0.05)
    data = {"strata": "wave", "propensity": "p"}
    errors = [
        learn(frame, data=data, method="best_arm").gain_over_control.standard_error
        for frame in (first, pd.concat([first, later]))
    ]
    assert errors[1] == pytest.approx(errors[0] / np.sqrt(1 + 0.19 / 3), rel=0.01)


@pytest.mark.parametrize(("later", "promoted"), [(-0.8, False), (0.0, True)])
def test_a_purchase_that_is_only_brought_forward_is_no_gain(later, promoted):
    waves = [two_arms(5_000, 0.5, wave, wave=wave, person=np.arange(5_000)) for wave in range(4)]
    for before, wave in itertools.pairwise(waves):
        wave["y"] += later * (before.arm == "a")
    result = learn(pd.concat(waves), data={"id": "person", "strata": "wave"}, method="best_arm")
    assert result.promoted == promoted
    assert result.gain_over_control.value == pytest.approx(0.5 + later, abs=0.06)


def test_one_huge_outcome_is_named_and_does_not_drown_the_rest():
    frame = two_arms(6_000, 1.0, seed=1)
    frame.loc[frame.index[frame.arm == "a"][5], "y"] = 1e6
    result = learn(frame, method="auto")
    assert result.promoted
    assert result.gain_over_control.value == pytest.approx(1, abs=0.1)
    assert "One row holds" in repr(result)


def test_the_incumbent_must_be_beaten():
    frame = people(20_000)
    frame["good"] = np.where(0.2 + 0.1 * frame.x > 0.2 * frame.z, "a", "b")
    frame.loc[(frame.x < -2) & (frame.z < 0), "good"] = None
    assert not learn(frame, incumbent={"column": "good"}).promoted
    beaten = learn(frame, incumbent={"arm": "b"})
    assert beaten.promoted
    assert beaten.metrics["gain_over_incumbent"]["low"] > 0.2
    with pytest.raises(LiftgateError, match="no arm of the experiment"):
        learn(frame, incumbent={"column": "x"})


def test_a_guardrail_that_cannot_be_proven_blocks():
    frame = two_arms(6_000, 0.5)
    frame["left"] = np.random.default_rng(5).random(6_000) < 0.02 + 0.03 * (frame.arm == "a")
    result = learn(frame, guardrails={"left": {"max_increase": 0.02}})
    (guardrail,) = result.guardrails
    assert result.promoted == guardrail.passed == (guardrail.change.high <= 0.02)
    assert 0 < 0.03 * result.assigned["a"] < 0.02


def test_groups_add_up_to_the_whole_list():
    frame = people().assign(band=lambda f: np.where(f.x > 0, "high", "low"))
    result = learn(frame, data={"holdout": 0.5}, by=["band"], max_share=0.3)
    groups = result.table("groups")
    whole = np.average(groups.gain_value, weights=groups.rows)
    assert whole == pytest.approx(result.gain_over_control.value, rel=1e-6)
    assert groups.set_index("name").assigned_a["high"] > 0.4


def test_a_failed_check_raises_unless_it_is_waived():
    frame = people()
    frame = frame[(frame.arm != "a") | (frame.index % 4 > 0)]
    with pytest.raises(LiftgateError, match="sample_ratio"):
        learn(frame)
    assert learn(frame, waive=["sample_ratio"]).promoted


def test_arms_are_compared_without_any_feature():
    result = liftgate.learn(experiment_of(people(), []))
    assert result.promoted
    assert result.assigned["a"] == 1
    assert "Promoted" in result._repr_html_()


def test_hillstrom_for_visits_with_a_guardrail_on_spend(public_data):
    frame = pd.read_csv(public_data / "hillstrom.csv")
    roles = {"treatment": "segment", "control": "No E-Mail", "outcome": "visit"}
    experiment = experiment_of(frame, list(frame)[:8], **roles)
    result = liftgate.learn(experiment, guardrails={"spend": {"max_decrease": 0.01}}, **CHEAP)
    assert result.promoted
    assert result.guardrails[0].change.low > 0


def weekly(logs, data, **keys):
    results = [None]
    for log in logs:
        results.append(learn(log, results[-1], data, **{"method": "best_arm"} | keys))
    return results[1:]


def test_every_followed_arm_counts_its_bad_weeks_too():
    random = np.random.default_rng(0)
    arms = ["none", *(f"offer {number}" for number in range(14))]
    logs = [two_arms(1_500, 0, week).assign(arm=random.choice(arms, 1_500)) for week in range(5)]
    tested = [set(result.memory.state.followed) for result in weekly(logs, {})]
    assert len(tested[0]) < 10
    assert all(before <= after for before, after in itertools.pairwise(tested))


def test_a_proven_champion_gives_way_to_what_the_latest_rows_teach():
    def log(rows, seed, effect):
        frame = two_arms(rows, 0, seed)
        return frame.assign(y=frame.y + (frame.arm == "a") * np.where(frame.x > 0, 0.8, effect))

    old = log(10_000, 0, -0.3)
    both = pd.concat([old, log(800, 1, 0.8)]).assign(person=np.arange(10_800))
    first, second = weekly(
        [both[:10_000], both], {"id": "person"}, method="policy_tree", replace="proven"
    )
    assert (first.promoted, second.promoted) == (True, True)
    assert (first.assigned["a"] < 0.6, second.assigned["a"] > 0.9) == (True, True)


def test_revised_outcomes_replace_the_evidence_that_they_gave():
    wrong, right = (two_arms(4_000, effect, person=np.arange(4_000)) for effect in (-0.5, 0.3))
    later = two_arms(50, 0.3, 1, person=np.arange(4_000, 4_050))
    _, second = weekly([wrong, pd.concat([right, later])], {"id": "person"})
    assert second.promoted
    assert {series.number for series in second.memory.state.series.values()} == {1}


def test_old_losses_do_not_hide_a_treatment_that_has_come_to_pay():
    waves = [two_arms(3_000, -0.2 if week < 5 else 0.25, week, wave=week) for week in range(7)]
    logs = [pd.concat(waves[: week + 1]) for week in range(7)]
    assert weekly(logs, {"strata": "wave"})[-1].champion is not None


def test_people_who_mostly_keep_their_arm_are_not_counted_afresh_each_week():
    random, waves = np.random.default_rng(1), [two_arms(2_000, 0, wave=0, person=np.arange(2_000))]
    for week in range(1, 4):
        redrawn = np.where(random.random(2_000) < 0.05, random.choice(["a", "none"], 2_000), None)
        arm = pd.Series(redrawn).fillna(waves[-1].arm)
        waves.append(waves[0].assign(wave=week, arm=arm, y=waves[0].y + random.normal(size=2_000)))
    logs = [pd.concat(waves[: week + 1]) for week in range(4)]
    last = weekly(logs, {"id": "person", "strata": "wave"}, margin=1)[-1]
    gain = Increment.total(running_sum(last.memory.state.periods, "arm a over control")).contrast
    assert gain.standard_error > 2 / np.sqrt(2_000) * 0.95


def test_big_spenders_who_were_almost_surely_treated_prove_nothing():
    frame = two_arms(10_000, 0, p=0.5)
    big = frame.index < 100
    frame.loc[big, ["arm", "p"]] = "a", 0.99
    frame["y"] += 50.0 * big
    result = learn(frame, data={"propensity": "p"}, method="best_arm", waive=["sample_ratio"])
    assert not result.promoted


def test_the_spend_curve_ends_at_the_gain_where_a_cap_stops_it():
    frame = simulate("campaign", 6_000)
    experiment = CompressedLog.from_frame(
        frame, treatment="arm", control="none", outcome="y", features=SCENARIOS["campaign"].features
    )
    costs = dict.fromkeys(experiment.arms[1:], 1e-4)
    result = liftgate.learn(
        experiment, method="two_model", base="linear", costs=costs, max_share=0.2
    )
    assert result.spend_curve[-1].spend == pytest.approx(0.2 * 1e-4)
    wanted = result.evidence.evaluation.gain_over_control.value
    assert result.spend_curve[-1].gain.value == pytest.approx(wanted, rel=0.01)


def test_under_a_limit_a_refit_ties_with_its_champion_on_a_list_of_other_people():
    def wave(number, rows, keenness):
        frame = two_arms(rows, 0, seed=number, week=number)
        x = frame.x + keenness
        person = np.arange(len(frame)) + 10_000 * number
        return frame.assign(x=x, y=frame.y + (frame.arm == "a") * (1 + x / 2), person=person)

    data = {"id": "person", "strata": "week"}
    terms = {"total_budget": 80, "costs": {"a": 0.1}, "list_size": 4_000}
    first = learn(wave(1, 4_000, 0), data=data, **terms)
    second = learn(pd.concat([wave(1, 4_000, 0), wave(2, 1_000, -0.5)]), first, data, **terms)
    assert (first.status, second.status) == ("promoted", "promoted")
    assert "no row shows it to be worse" in second.reason


def test_an_experiment_shows_only_what_the_manual_names():
    shown = {"arms", "audit", "rows", "schema", "settings", "waves"}
    shown |= {"from_frame", "split", "to_frame"}
    assert {name for name in dir(liftgate.Experiment) if not name.startswith("_")} == shown
