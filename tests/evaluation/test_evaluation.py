from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_ind

import liftgate
from liftgate.core.errors import DataError, NotEstimableError
from liftgate.estimation.intervals import Contrast
from tests.helpers import experiment_of, trial

LIMITS = {"outcome_value": 2, "costs": {"a": 0.1, "b": 0.3}, "budget": 0.06}


@pytest.fixture(scope="module")
def policy():
    return liftgate.fit(experiment_of(trial(seed=1)), method="two_model", base="linear", **LIMITS)


def numbers(content):
    if isinstance(content, dict):
        content = list(content.values())
    if isinstance(content, list | tuple):
        return [number for part in content for number in numbers(part)]
    return [content] if isinstance(content, int | float) else []


def everything(policy, holdout):
    result = liftgate.evaluate(policy, holdout)
    # The spend curve's prices are found on a sample of the cells.
    return numbers([result.metrics(), result.figures() | {"spend_curve": None}])


def test_rows_and_their_cells_give_the_same_figures(policy):
    frame = trial()
    compressed = experiment_of(frame)
    apart = experiment_of(frame.assign(row=frame.index), ["x", "z", "row"])
    raw = replace(compressed, cells=replace(apart.cells, features=apart.cells.features[:, :2]))
    assert len(raw.cells) == len(frame) > 2 * len(compressed.cells)
    assert everything(policy, raw) == pytest.approx(everything(policy, compressed), abs=1e-9)


@pytest.mark.parametrize("column", ["arm", "y"])
def test_row_order_changes_no_figure(policy, column):
    ordered = everything(policy, experiment_of(trial().sort_values(column)))
    assert ordered == pytest.approx(everything(policy, experiment_of(trial())), abs=1e-9)


@pytest.mark.parametrize(("times", "plus"), [(100, 0), (1, 1e9)])
def test_gains_follow_the_outcome_scale_and_ignore_its_origin(times, plus):
    def run(frame):
        training, holdout = experiment_of(frame).split()
        fitted = liftgate.fit(training, method="two_model", base="linear")
        result = liftgate.evaluate(fitted, holdout)
        gains = (result.gain_over_control, result.gain_over_control_ipw, result.auuc["a"])
        return fitted.assign(frame), np.array([(gain.value, gain.low) for gain in gains])

    frame = trial()
    (arms, gain), (new_arms, new_gain) = run(frame), run(frame.assign(y=frame.y * times + plus))
    assert new_arms.equals(arms)
    assert new_gain == pytest.approx(times * gain, rel=1e-5)


def test_always_one_arm_by_inverse_propensity_is_its_mean():
    frame = trial(shares=(0.7, 0.2, 0.1))
    _, holdout = experiment_of(frame, shares="observed").split()
    rows = holdout.to_frame()
    value = liftgate.evaluate("a", holdout).mean_outcome_ipw.value
    assert value == pytest.approx(rows.y[rows.arm == "a"].mean(), abs=1e-12)


def test_arms_are_matched_by_name_and_control_is_the_one_declared():
    frame = pd.DataFrame({"arm": ["coupon", "none"] * 50, "y": [2, 1] * 50, "x": 0, "z": 0})
    assert liftgate.evaluate("coupon", experiment_of(frame)).gain_over_control.value == (
        pytest.approx(1, abs=0.01)
    )


def test_waves_with_different_shares_show_no_effect():
    random = np.random.default_rng(0)
    wave = np.repeat([0, 1], 20_000)
    treated = random.random(40_000) < np.where(wave, 0.9, 0.1)
    y = random.random(40_000) < np.where(wave, 0.2, 0.05)
    frame = pd.DataFrame({"arm": np.where(treated, "a", "none"), "y": y, "wave": wave, "x": 0})
    pooled = experiment_of(frame, ["x"], shares="observed")
    stratified = experiment_of(frame, ["x"], shares="observed", strata="wave")
    assert liftgate.evaluate("a", pooled).gain_over_control.value == pytest.approx(0.12, abs=0.01)
    assert liftgate.evaluate("a", stratified).gain_over_control.value == pytest.approx(0, abs=0.015)


def test_small_strata_with_observed_shares_can_still_be_valued():
    frame = trial(3_000).assign(site=np.arange(3_000) // 6, arm=["none", "a"] * 1_500)
    frame["y"] = frame.site % 7 + 1.0 * (frame.arm == "a")
    _, holdout = experiment_of(frame, shares="observed", strata="site").split()
    gain = liftgate.evaluate("a", holdout).gain_over_control
    assert gain.low < 1 < gain.high


def test_an_arm_is_never_valued_where_it_was_impossible():
    frame = trial().assign(wave=np.arange(6_000) % 2)
    frame = frame[(frame.wave == 1) | (frame.arm != "b")]
    holdout = experiment_of(frame, shares="observed", strata="wave")
    assert liftgate.evaluate("a", holdout).gain_over_control.standard_error > 0
    valued = liftgate.evaluate("b", holdout)
    alone = liftgate.evaluate("b", experiment_of(frame[frame.wave == 1], shares="observed"))
    assert valued.rows_without_overlap == (frame.wave == 0).sum()
    assert valued.gain_over_control.value == pytest.approx(alone.gain_over_control.value, abs=0.02)


def test_too_small_an_effective_sample_is_refused():
    frame = trial(300, shares=(0.49, 0.49, 0.02))
    with pytest.raises(NotEstimableError, match="effective sample size"):
        liftgate.evaluate("b", experiment_of(frame, shares="observed"))


def test_deciles_are_plain_averages_and_say_what_cannot_be_estimated():
    frame = trial(1_000, shares=(0.5, 0.5)).assign(x=np.arange(1_000), z=0)
    frame["y"] += frame.x / 500 * (frame.arm == "a")
    other = frame.assign(y=frame.y + 1)[1:]
    fitted = liftgate.fit(experiment_of(other), method="two_model", base="linear")
    frame.loc[frame.x < 100, "arm"] = "a"
    table = liftgate.evaluate(fitted, experiment_of(frame)).deciles["a"]
    top = frame[frame.x >= 900].groupby("arm").y
    assert table[0].difference.value == pytest.approx(top.mean()["a"] - top.mean()["none"])
    assert table[0].difference.standard_error == pytest.approx(np.hypot(*top.sem()), rel=0.02)
    assert table[9].difference is None
    assert table[9].not_estimable == "Not estimable: 100 treated and 0 control rows"


def test_curves_agree_with_the_truth_and_with_the_other_figures(policy):
    result = liftgate.evaluate(policy, experiment_of(trial(60_000, seed=2)))
    curve = result.curves["a"]
    truth = np.append(0, np.cumsum(0.1 * np.arange(4, -5, -1))) / 9
    for point in curve[1:]:
        expected = np.interp(point.share, np.linspace(0, 1, 10), truth)
        assert abs(point.gain.value - expected) < 4 * point.gain.standard_error + 0.005
    heights = [point.gain.value - point.share * curve[-1].gain.value for point in curve]
    assert np.trapezoid(heights, dx=1 / 40) == pytest.approx(result.auuc["a"].value, rel=0.01)
    spend, gain = zip(*((p.spend, p.gain.value) for p in result.spend_curve), strict=True)
    assert np.interp(result.cost, spend, gain) == pytest.approx(
        result.gain_over_control.value, rel=0.05
    )
    assert result.spend_curve[5].gain_over_untargeted.low > 0
    assert result.heterogeneity_p_value < 1e-6


def test_explanations_find_the_planted_feature():
    frame = trial(20_000, shares=(0.5, 0.5))
    training, holdout = experiment_of(frame).split()
    result = liftgate.evaluate(liftgate.fit(training, method="two_model", base="linear"), holdout)
    assert result.drivers["x"] > 0.95
    best, worst = result.segments[0], result.segments[-1]
    assert (best.name, worst.name) == ("x > 2", "x ≤ -2")
    assert best.measured.low < 0.35 < best.measured.high
    assert worst.measured.low < -0.3 < worst.measured.high


def test_a_rule_and_assignments_are_valued_like_the_policy_that_makes_them():
    frame = trial().set_index(np.arange(6_000)[::-1] * 2)
    training, holdout = experiment_of(frame).split()
    fitted = liftgate.fit(training, method="two_model", base="linear")
    for theirs in (fitted.assign, fitted.assign(frame), list(fitted.assign(holdout.to_frame()))):
        result = liftgate.evaluate(theirs, holdout, against=fitted)
        assert result.gain_over_rival.value == 0
        expected = liftgate.evaluate(fitted, holdout).gain_over_control.value
        assert result.gain_over_control.value == pytest.approx(expected)
    wrong = liftgate.evaluate(fitted, holdout, against=lambda f: np.where(f.x < 0, "a", "none"))
    assert wrong.gain_over_rival.low > 0


def test_a_rule_cannot_see_the_outcome_and_must_cover_every_row():
    holdout = experiment_of(trial())
    with pytest.raises(KeyError):
        liftgate.evaluate(lambda rows: np.where(rows["y"] > 0, "a", "none"), holdout)
    with pytest.raises(DataError, match="2 assignments for 6,000 rows"):
        liftgate.evaluate(["a", "b"], holdout)


def test_the_bound_towards_no_effect_uses_the_pooled_error():
    near, far = Contrast(1.0, 1.0, 2.0), Contrast(1000.0, 1.0, 2.0)
    assert (near.bound(-2), near.bound(2)) == (-3, 3)
    assert far.bound(-2) == pytest.approx(998, abs=0.01)
    assert Contrast(4.0 + 1e-9, 1.0, 2.0).bound(-2) == pytest.approx(0, abs=1e-6)


def test_few_clusters_get_welchs_interval_on_their_means():
    random = np.random.default_rng(0)
    site = np.arange(400) // 50
    frame = pd.DataFrame({"site": site, "arm": np.where(site % 2, "a", "none"), "x": 0, "z": 0})
    frame["y"] = random.normal(size=8)[site] + random.normal(size=400)
    means = frame.groupby("site").y.mean()
    expected = ttest_ind(means[1::2], means[::2]).confidence_interval()
    gain = liftgate.evaluate("a", experiment_of(frame, cluster="site")).gain_over_control
    assert gain.high - gain.value == pytest.approx((expected.high - expected.low) / 2, rel=0.1)
    with pytest.raises(NotEstimableError, match="people or clusters"):
        liftgate.evaluate("a", experiment_of(frame[site < 3], cluster="site"))


def test_a_policys_own_log_is_neither_learned_from_nor_valued():
    frame = trial().rename(columns={"arm": "assigned_arm"}).assign(policy_version=1)
    for use in (liftgate.fit, lambda log: liftgate.evaluate("a", log)):
        with pytest.raises(NotEstimableError, match="without logging its probabilities"):
            use(experiment_of(frame))


def test_an_arm_that_a_logging_system_withheld_is_not_valued():
    frame = trial(shares=(0.5, 0.5)).assign(p=0.5)
    frame.loc[frame.x < 0, ["arm", "p"]] = "none", 0.9999
    with pytest.raises(NotEstimableError, match=r"overlap|no chance"):
        liftgate.evaluate("a", experiment_of(frame, propensity="p"))


def test_a_tiny_site_that_lacks_an_arm_by_luck_stops_nothing():
    frame = trial(shares=(0.5, 0.5)).assign(site=np.arange(6_000) % 10)
    frame.loc[:1, ["site", "arm"]] = 99, "a"
    experiment = experiment_of(frame, strata="site", shares="observed")
    assert liftgate.validate(experiment).passed
    assert liftgate.evaluate("a", experiment).gain_over_control.standard_error < 0.05


def test_limits_given_to_evaluate_hold_for_the_policy_as_for_the_best_arm(policy):
    frame = trial()
    holdout = experiment_of(frame.assign(y=frame.y + (frame.arm == "a")))
    assert liftgate.evaluate("a", holdout, max_share=0.1).gain_over_best_arm.value == 0
    assert liftgate.evaluate(policy, holdout, budget=0.01).cost == pytest.approx(0.01)


def test_letter_case_in_the_data_changes_no_gain(policy):
    frame = trial()
    shouted = frame.assign(arm=frame.arm.str.upper()).rename(columns={"x": "X"})
    expected = liftgate.evaluate(policy, experiment_of(frame)).gain_over_control
    holdout = experiment_of(shouted, ["X", "z"])
    assert liftgate.evaluate(policy, holdout).gain_over_control == expected


def test_a_decile_with_no_control_responder_is_not_certain(policy):
    frame = trial()
    frame["y"] = (frame.arm != "none") & (frame.index % 20 == 0)
    decile = liftgate.evaluate(policy, experiment_of(frame)).deciles["a"][0]
    assert decile.control_mean.value == pytest.approx(0, abs=1e-12)
    assert decile.control_mean.high > 0.01


@pytest.mark.parametrize(("name", "value"), [("random", 0.0038), ("bts", 0.00236)])
def test_the_uniform_policy_on_the_open_bandit_logs(public_data, name, value):
    frame = pd.read_csv(public_data / f"obd_{name}_all.csv.gz")
    roles = {"treatment": "item_id", "control": 0, "outcome": "click"}
    log = experiment_of(frame, ["user_feature_0"], propensity="propensity_score", **roles)
    result = liftgate.evaluate("uniform", log)
    assert result.mean_outcome_ipw.value == pytest.approx(value, abs=5e-6)
    assert result.effective_rows == pytest.approx(340 if name == "bts" else 10_000, abs=1)


@pytest.mark.parametrize("features", [["x", "z"], ["x", "z", "income"]])
def test_a_policy_is_not_valued_on_its_own_training_rows(features):
    frame = trial().assign(income=np.random.default_rng(1).normal(size=6_000))
    whole = experiment_of(frame, features)
    training, holdout = whole.split()
    fitted = liftgate.fit(training, method="two_model", base="linear")
    resorted = experiment_of(training.to_frame().sort_values("y"), features)
    for seen in (training, whole, resorted):
        with pytest.raises(NotEstimableError, match="trained on these rows"):
            liftgate.evaluate(fitted, seen)
    assert liftgate.evaluate(fitted, holdout).gain_over_control.low > 0


def test_a_rule_that_loses_the_rows_index_is_refused():
    holdout = experiment_of(trial().sample(frac=1, random_state=0))
    with pytest.raises(DataError, match="numbered afresh"):
        liftgate.evaluate(lambda rows: pd.Series(np.where(rows.x > 0, "a", "none")), holdout)


def test_money_by_person_and_per_outcome_matches_the_truth():
    frame = trial(60_000, shares=(0.5, 0.5)).assign(margin=lambda f: 2.0 + (f.x > 0))
    frame["y"] += 3 + 0.5 * (frame.arm == "a")
    terms = {"outcome_value": {"column": "margin"}, "costs": {"a": {"per_outcome": 0.2}}}
    result = liftgate.evaluate("a", experiment_of(frame), **terms)
    level, effect = 3 + frame.z, 0.5 + 0.1 * frame.x
    truth = (frame.margin * effect - 0.2 * (level + effect)).mean()
    assert result.gain_over_control.low < truth < result.gain_over_control.high
    assert result.cost == pytest.approx(0.2 * 3.5, rel=0.01)


@pytest.mark.parametrize("value", [2, -2])
def test_a_gain_is_the_signed_value_of_the_effect_less_the_extra_cost(value):
    frame = trial(3_000)
    experiment = experiment_of(frame.assign(y=frame.y + 0.5 * (frame.arm == "a")))
    effect = liftgate.evaluate("a", experiment).gain_over_control.value
    priced = liftgate.evaluate("a", experiment, outcome_value=value, costs={"none": 0.1, "a": 0.4})
    assert priced.gain_over_control.value == pytest.approx(value * effect - 0.3)
