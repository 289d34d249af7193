"""Sound designs pass, faults are caught, and the figures match other ways of computing them."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.false_alarms import FAULTS, failed_checks
from benchmarks.sound_designs import DESIGNS, sound_experiment
from benchmarks.spoiled_designs import shifted_predictor
from liftgate import validate
from liftgate.experiment import CompressedLog
from liftgate.validation.balance import _prognostic_balance
from liftgate.validation.criteria import Figure, bonferroni, significance_level
from liftgate.validation.log import Log
from liftgate.validation.tables import tail
from tests.validation.helpers import check, failed, trial, validated


@pytest.mark.slow
def test_sound_experiments_rarely_fail():
    alarms = [failed_checks(design, seed) for design in DESIGNS for seed in range(3)]
    assert sum(map(bool, alarms)) <= 1, alarms


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("design", ["equal", "4% arms", "exploring policy"])
def test_faults_are_caught(design, fault):
    assert FAULTS[fault] in failed_checks(design, 0, fault)


@pytest.mark.parametrize("draws", [30, 300, 30_000])
@pytest.mark.parametrize("chance", [0.001, 0.04, 0.5])
def test_far_tail_is_close_to_the_exact_one_or_above_it(draws, chance):
    found = np.arange(draws + 1.0)
    exact = stats.binom.sf(found - 1, draws, chance)
    ours = tail(found - draws * chance, np.array(draws * chance * (1 - chance)))
    for level in (1e-4, 1e-6):
        rejected = (ours < level) & (found > draws * chance)
        assert exact[rejected].max(initial=0) < 4 * level


@pytest.mark.parametrize(("units", "level"), [(500, 1e-3), (6000, 5e-4), (10**6, 5e-5)])
def test_the_level_falls_with_size_and_is_shared_between_tests(units, level):
    assert significance_level(units) == pytest.approx(level)
    corrected = bonferroni([Figure(0.2, "one"), Figure(0.01, "other")])
    assert [figure.value for figure in corrected] == [0.02, 0.4]


def test_balance_agrees_with_the_chi_square_test():
    """The arm alone decides the outcome, so there is no prognostic score to test."""
    frame = trial(40_000, member=lambda f: f.noise + 0.03 * (f.arm == "b") > 0)
    found = check(validated(frame.assign(y=frame.arm == "b"), features=["member"]), "balance")
    exact = stats.chi2_contingency(pd.crosstab(frame.member, frame.arm), correction=False)
    assert exact.pvalue < 0.05
    # Bennett's tail is a little longer than the normal one.
    assert exact.pvalue < found.p_value < 1.3 * exact.pvalue


@pytest.mark.parametrize("skewed", [False, True])
def test_the_prognostic_score_is_tested_about_as_sharply_as_the_true_predictor(skewed):
    log = shifted_predictor(30_000, np.random.default_rng(0), 0.05, skewed)
    mailed = log.rows.arm == "mail"
    ideal = stats.ttest_ind(log.rows.x[mailed], log.rows.x[~mailed]).statistic
    (test,) = _prognostic_balance(Log(log.experiment()), ["x", "z"])
    assert stats.norm.isf(test.value / 2) > 0.85 * abs(ideal) > 3


def test_effect_matches_welch_on_cells_and_far_from_zero():
    frame = trial(y=lambda f: f.noise * (1 + (f.arm == "b")) + 1e9)
    control, treated = (frame.y[frame.arm == arm] - 1e9 for arm in "ab")
    effect = validated(frame, features=["tier"]).arms["b"].effect
    assert effect.value == pytest.approx(treated.mean() - control.mean(), abs=1e-6)
    assert effect.value / effect.standard_error == pytest.approx(
        stats.ttest_ind(treated, control, equal_var=False).statistic, abs=1e-4
    )


def test_two_waves_with_other_shares_and_base_rates():
    random = np.random.default_rng(0)
    wave = np.repeat([0, 1], 10_000)
    frame = pd.DataFrame(
        {
            "wave": wave,
            "age": random.normal(40 + 5 * wave, 10),
            "arm": np.where(random.random(20_000) < 0.1 + 0.8 * wave, "b", "a"),
            "y": random.random(20_000) < 0.05 + 0.15 * wave,
        }
    )
    pooled = validated(frame, features=["age"])
    assert pooled.arms["b"].effect.value == pytest.approx(0.12, abs=0.015)
    assert failed(pooled) == {"balance", "stable_shares"}
    result = validated(frame, features=["age"], strata="wave", shares="observed")
    assert result.passed
    groups = frame.groupby(["wave", "arm"]).y
    effect = result.arms["b"].effect
    assert effect.value == pytest.approx(groups.mean().unstack().diff(axis=1).b.mean())
    by_hand = np.sqrt((groups.var() / groups.size()).sum()) / 2
    assert effect.standard_error == pytest.approx(by_hand, rel=0.01)
    assert effect.low < 0 < effect.high
    declared = validated(frame, features=["age"], strata="wave")
    assert failed(declared) == {"sample_ratio"}
    assert "in stratum" in check(declared, "sample_ratio").message


def test_a_small_loss_in_every_stratum_adds_up():
    frame = trial(40_000, wave=lambda f: f.index % 100)
    kept = frame[(frame.arm == "a") | (frame.noise > -1.4)]
    assert failed(validated(kept, strata="wave")) == {"sample_ratio"}


def clustered(homes=400, size=25):
    frame = trial(homes, home=lambda f: f.index).loc[np.repeat(np.arange(homes), size)]
    return frame.reset_index(drop=True).assign(own=np.random.default_rng(1).normal(size=len(frame)))


def test_clusters_are_tested_as_clusters():
    assert "balance" in failed(validated(clustered()))
    assert validated(clustered(), cluster="home").passed


def test_a_leak_within_clusters_is_caught():
    frame = clustered().assign(own=lambda f: f.own + 0.25 * (f.arm == "b"))
    assert failed(validated(frame, cluster="home", features=["own"])) == {"balance"}


def test_rows_lost_inside_clusters_are_caught():
    frame = clustered()
    result = validated(frame[(frame.arm == "a") | (frame.own > -1.3)], cluster="home")
    assert failed(result) == {"sample_ratio"}
    assert "rows per cluster" in check(result, "sample_ratio").message


def test_people_who_keep_their_arm_over_waves_count_once():
    frame = clustered().assign(wave=lambda f: f.index % 25)
    assert validated(frame, id="home", strata="wave").passed


def test_missingness_that_follows_the_arm_fails():
    frame = trial(age=lambda f: f.age.mask((f.arm == "b") & (f.noise > 1.5)))
    assert "'age' missing" in check(validated(frame), "balance").message


def test_a_wider_spread_in_one_arm_fails():
    frame = trial(age=lambda f: f.noise * (1 + 0.5 * (f.arm == "b")))
    assert failed(validated(frame)) == {"balance"}


def test_rows_without_outcomes_count_towards_the_ratio():
    frame = trial(y=lambda f: f.y.mask((f.arm == "b") & (f.noise > 0)))
    assert failed(validated(frame, missing_outcome="drop")) == {"attrition"}


def logged(chance_of_b, claimed=None):
    frame = trial(20_000)
    chance = chance_of_b(frame)
    treated = np.random.default_rng(2).random(len(frame)) < chance
    told = chance if claimed is None else claimed
    frame = frame.assign(arm=np.where(treated, "b", "a"), chance=np.where(treated, told, 1 - told))
    return validated(frame.assign(y=frame.age + treated), propensity="chance")


def test_logged_probabilities_remove_the_confounding():
    result = logged(lambda f: np.where(f.age > 40, 0.8, 0.2))
    assert result.passed
    assert result.arms["b"].mean - result.arms["a"].mean > 5
    difference = result.arms["b"].weighted_mean - result.arms["a"].weighted_mean
    assert difference == pytest.approx(result.arms["b"].effect.value)
    assert result.arms["b"].effect.low < 1 < result.arms["b"].effect.high


def test_false_probabilities_fail():
    assert "balance" in failed(logged(lambda f: np.where(f.age > 40, 0.6, 0.4), claimed=0.5))
    assert "sample_ratio" in failed(logged(lambda f: np.full(len(f), 0.3), claimed=0.4))


def test_an_arm_that_some_could_not_get_fails():
    assert "overlap" in failed(logged(lambda f: np.where(f.age > 57, 0.0, 0.5), claimed=0.5))


def test_tiny_probabilities_leave_too_small_a_sample():
    result = logged(lambda f: np.where(f.age > 40, 0.5, 0.0005))
    assert "effective_sample_size" in failed(result)


def test_an_arm_that_a_wave_lacks_passes():
    frame = trial(wave=lambda f: f.index % 2)
    frame.loc[(frame.wave == 1) & (frame.noise > 0.4), "arm"] = "c"
    result = validated(frame, strata="wave", shares="observed")
    assert result.passed
    assert result.arms["c"].effect is not None


def test_an_arm_that_was_never_drawn_against_control_fails():
    frame = trial(wave=lambda f: f.index % 2)
    frame.loc[(frame.wave == 1) & (frame.arm == "a"), "arm"] = "c"
    chances = {"a": 0.5 * (frame.wave == 0), "b": 0.5, "c": 0.5 * (frame.wave == 1)}
    frame = frame.assign(policy_version=1, assigned_arm=frame.arm)
    frame = frame.assign(**{f"propensity_{arm}": chance for arm, chance in chances.items()})
    assert failed(validated(frame)) == {"overlap"}
    assert validated(frame, arms=["b"]).passed


def test_a_policys_log_without_probabilities_fails():
    frame, data = sound_experiment("exploring policy", 3000, np.random.default_rng(0))
    bare = frame.drop(columns=frame.filter(like="propensity").columns)
    result = validate(CompressedLog.from_frame(bare, **data))
    assert "probabilities" in failed(result)
    assert "--explore" in check(result, "probabilities").message
    assert all(arm.effect is None for arm in result.arms.values())
