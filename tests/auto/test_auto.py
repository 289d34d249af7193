import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

import liftgate
from liftgate.core.errors import SettingsError
from liftgate.experiment import CompressedLog
from liftgate.simulate import SCENARIOS, simulate
from tests.auto.helpers import bell_curves, experiment_of, fit, two_arms


def fit_scenario(name, rows, seed=0):
    scenario = SCENARIOS[name]
    shares = dict(zip(scenario.arms, scenario.shares, strict=True))
    return fit(simulate(name, rows, seed), scenario.features, scenario.arms[0], shares=shares)


def regret(policy, people):
    means = people[[f"mean_{arm}" for arm in policy.arms]].to_numpy()
    chosen = pd.Index(policy.arms).get_indexer(policy.assign(people))
    best = means.max(axis=1).mean()
    return (best - means[np.arange(len(means)), chosen].mean()) / (best - means.mean())


@pytest.mark.parametrize("name", ["small_trial", "many_features", "loud_baseline", "interactions"])
def test_regret_is_low(name):
    policy = fit_scenario(name, SCENARIOS[name].default_rows, seed=11)
    assert regret(policy, simulate(name, 5_000, seed=12, truth=True)) < 0.2


def test_scores_are_calibrated_effects():
    policy, people = fit_scenario("campaign", 40_000), simulate("campaign", 9_000, 1, truth=True)
    for arm, scores in policy.score(people).items():
        effects = people[f"mean_{arm}"] - people["mean_none"]
        assert np.polyfit(scores, effects, 1)[0] == pytest.approx(1, abs=0.15)
        assert scores.mean() == pytest.approx(effects.mean(), abs=0.015)


def test_a_constant_effect_gives_nearly_everybody_the_best_arm():
    for seed in range(4):
        random = np.random.default_rng(seed)
        frame, treated = bell_curves(random, 3_000), random.random(3_000) < 0.5
        frame["arm"] = np.where(treated, "treated", "control")
        frame["y"] = frame["x0"] + 0.3 * treated + random.normal(size=3_000)
        policy = fit(frame, ["x0", "x1", "x2", "x3"])
        assert (policy.assign(frame) == "treated").mean() > 0.98
        assert policy.score(frame)["treated"].std() < 0.08


def test_trees_find_what_no_smooth_term_can():
    random = np.random.default_rng(0)
    frame = bell_curves(random, 12_000)
    helped = (frame["x0"] > 0) & (frame["x1"].abs() < 0.7) & (frame["x2"] > -0.5)
    policy = fit(two_arms(random, frame, 2 * helped - 0.5), list(frame))
    assert policy.details["members"]["trees"] > 0
    assert ((policy.assign(frame) == "treated") == helped).mean() > 0.97


def test_rules_find_two_conditions_that_only_matter_together():
    random = np.random.default_rng(0)
    frame = bell_curves(random, 10_000, features=10)
    helped = (frame["x3"] > 0) == (frame["x8"] > 0)
    policy = fit(two_arms(random, frame, 0.8 * helped - 0.4), list(frame))
    assert policy.details["members"]["rules"] > 0.5
    assert ((policy.assign(frame) == "treated") == helped).mean() > 0.97


def test_trees_get_past_a_split_that_shows_nothing_by_itself():
    random = np.random.default_rng(0)
    frame = bell_curves(random, 15_000, features=6)
    high = frame > 0
    helped = np.where(high["x0"], high["x1"], np.where(high["x2"], high["x3"], high["x4"]))
    policy = fit(two_arms(random, frame, helped - 0.5), list(frame))
    assert policy.details["members"]["trees"] > 0.1
    assert ((policy.assign(frame) == "treated") == helped).mean() > 0.93


def test_many_people_resolve_an_effect_for_every_segment():
    random = np.random.default_rng(0)
    effects, codes = random.normal(size=(8, 8, 8)), random.integers(8, size=(3, 200_000))
    frame, treated = pd.DataFrame(codes.T).add_prefix("x"), random.random(200_000) < 0.5
    frame["arm"] = np.where(treated, "treated", "control")
    frame["y"] = (treated - 0.5) * effects[*codes] + random.normal(size=200_000)
    policy = fit(frame, ["x0", "x1", "x2"])
    assert policy.details["members"]["segments"] > 0
    # A segment's own difference in means has a standard error of 0.1.
    error = policy.score(frame[:2_000])["treated"] - effects[*codes[:, :2_000]]
    assert error.std() < 0.12


def test_a_log_with_little_exploration_is_not_confounded():
    random = np.random.default_rng(0)
    frame = bell_curves(random, 30_000)
    chance = np.where(frame["x0"] > 0, 0.95, 0.05)
    treated = random.random(30_000) < chance
    frame["arm"] = np.where(treated, "treated", "control")
    frame["chance"] = np.where(treated, chance, 1 - chance)
    frame["y"] = 3 * np.sign(frame["x0"]) + 0.5 * frame["x1"] * treated + random.normal(size=30_000)
    policy = fit(frame, ["x0", "x1", "x2", "x3"], propensity="chance")
    assert np.sqrt(((policy.score(frame)["treated"] - 0.5 * frame["x1"]) ** 2).mean()) < 0.12


def explored(random, rows, chances, effects):
    """A log of three arms with every arm's propensity. `chances` and `effects` take the people."""
    frame, names = bell_curves(random, rows), ["control", "a", "b"]
    table = chances(frame)
    arm = (random.random((rows, 1)) > table.cumsum(axis=1)).sum(axis=1)
    outcome = frame["x3"] + effects(frame)[np.arange(rows), arm] + random.normal(size=rows)
    logged = {f"propensity_{name}": column for name, column in zip(names, table.T, strict=True)}
    return frame.assign(assigned_arm=np.array(names)[arm], policy_version=1, y=outcome, **logged)


def test_a_contrast_in_doubt_is_learned_in_full_however_rare_another_arm_is():
    def chances(x):
        return np.where(x[["x0"]] > 0, [0.01, 0.495, 0.495], [0.495, 0.495, 0.01])

    def effects(x):
        return np.column_stack([0 * x["x1"], 0.2 * x["x1"], -0.2 * x["x2"]])

    frame = explored(np.random.default_rng(0), 12_000, chances, effects)
    scores, true = fit(frame, ["x0", "x1", "x2", "x3"]).score(frame), effects(frame)
    error = (scores["a"] - scores["b"] - true[:, 1] + true[:, 2])[frame["x0"] > 0]
    # One coefficient has a standard error of 0.026 there, and of 0.09 with inverse propensities.
    assert np.sqrt((error**2).mean()) < 0.08


def test_weeks_that_hardly_explore_add_no_noise_to_average_effects():
    def effects(x):
        return np.tile([0, 0.1, 0.2], (len(x), 1))

    def greedy(x):
        return np.where(x[["x0"]] > 0, [0.002, 0.996, 0.002], [0.002, 0.002, 0.996])

    for seed in range(3):
        random = np.random.default_rng(seed)
        first = explored(random, 3_000, lambda x: np.full((len(x), 3), 1 / 3), effects)
        logs = first, pd.concat([first, explored(random, 9_000, greedy, effects)])
        before, after = (
            fit(log, ["x0", "x1", "x2", "x3"]).priced_model.average_effects for log in logs
        )
        # Inverse propensities would move them by about 0.2.
        assert after == pytest.approx(before, abs=0.03)


def test_only_the_given_arms_propensity_among_three_is_not_confounded():
    def chances(x):
        return np.where(x[["x0"]] > 0, [0.1, 0.8, 0.1], [0.1, 0.1, 0.8])

    def effects(x):
        return np.column_stack([0 * x["x1"], 0.5 * x["x1"], 0.3 + 0 * x["x1"]])

    frame = explored(np.random.default_rng(0), 12_000, chances, effects)
    given = pd.Index(["control", "a", "b"]).get_indexer(frame["assigned_arm"])
    log = frame[["x0", "x1", "x2", "x3"]].assign(
        arm=frame["assigned_arm"],
        p=chances(frame)[np.arange(len(frame)), given],
        y=frame["y"] + 2 * np.sign(frame["x0"]),
    )
    scores = fit(log, ["x0", "x1", "x2", "x3"], propensity="p").score(frame)
    assert np.sqrt(((scores[["a", "b"]] - effects(frame)[:, 1:]) ** 2).mean(axis=None)) < 0.13


def test_each_of_1500_stores_gets_its_own_effect(tmp_path):
    random = np.random.default_rng(0)
    store, (means, effects) = random.integers(1_500, size=30_000), random.normal(0, 0.7, (2, 1_500))
    frame = two_arms(random, pd.DataFrame({"store": [f"s{n}" for n in store]}), effects[store])
    frame["y"] += means[store]
    fit(frame, ["store"]).save(tmp_path)
    policy = liftgate.Policy.load(tmp_path)
    by_arm = frame.groupby(["store", "arm"])["y"].mean().unstack()
    plain = (by_arm["treated"] > by_arm["control"])[frame["store"]].to_numpy()
    assert effects[store] @ (policy.assign(frame) == "treated") > 0.97 * (effects[store] @ plain)
    assert np.isfinite(policy.score(pd.DataFrame({"store": ["s1", "unknown"]}))).all(axis=None)


def test_outcome_models_carry_a_sharp_real_experiment(public_data):
    frame = pd.read_csv(public_data / "information.csv.gz").drop(columns="UNIQUE_ID")
    frame = frame.rename(columns={"TREATMENT": "arm", "PURCHASE": "y"})
    train, test = frame[:7_000], frame[7_000:]
    experiment = experiment_of(train, list(frame.columns.drop(["arm", "y"])), control="0")
    ours, simple = (
        liftgate.auuc(policy.score(test)["1"], test["arm"] == 1, test["y"]).value
        for policy in (liftgate.fit(experiment, method=name) for name in ("auto", "two_model"))
    )
    assert ours > 0.9 * simple


def test_intervals_cover_true_effects_and_narrow_with_rows():
    people, widths = simulate("campaign", 2_000, seed=1, truth=True), []
    for rows in (3_000, 30_000):
        policy = fit_scenario("campaign", rows)
        ends = policy.intervals(people)
        for arm in policy.arms[1:]:
            effect = people[f"mean_{arm}"] - people["mean_none"]
            assert effect.between(ends[f"{arm}_low"], ends[f"{arm}_high"]).mean() > 0.8
        widths.append((ends[f"{arm}_high"] - ends[f"{arm}_low"]).mean())
    assert 0.25 < widths[1] / widths[0] < 0.7


def test_a_method_without_intervals_says_which_has_them():
    frame = two_arms(np.random.default_rng(0), bell_curves(np.random.default_rng(1), 200), 0)
    with pytest.raises(SettingsError, match="auto"):
        liftgate.fit(experiment_of(frame, ["x0"]), method="two_model").intervals(frame)


def test_luck_shared_within_clusters_is_not_an_effect():
    random = np.random.default_rng(0)
    villages = bell_curves(random, 200).assign(
        village=range(200), arm=["control", "treated"] * 100, luck=random.normal(size=200)
    )
    frame = villages.loc[villages.index.repeat(50)]
    frame = frame.assign(y=frame["luck"] + random.normal(size=len(frame)))
    policy = fit(frame, ["x0", "x1", "x2", "x3"], cluster="village")
    # An effect measured on half of the villages has a standard error of 0.2.
    assert policy.score(villages)["treated"].std() < 0.2


@pytest.mark.parametrize("opt_outs", ["at random", "by a feature"])
def test_an_arm_that_few_could_get_keeps_the_size_of_its_effect(opt_outs):
    random = np.random.default_rng(0)
    frame = bell_curves(random, 20_000)
    may = random.random(20_000) < 0.3 if opt_outs == "at random" else frame["x2"] > 0.5
    arm = np.array(["control", "mail", "call"])[random.integers(2 + may)]
    effects = {"mail": 0.5 * frame["x0"], "call": 0.3 + 0.8 * frame["x1"] + 0.5 * frame["x2"]}
    gains = sum(effect * (arm == name) for name, effect in effects.items())
    frame = frame.assign(arm=arm, may=may, y=2 * may + gains + random.normal(size=20_000))
    policy = fit(frame, ["x0", "x1", "x2", "x3"], eligible={"call": "may"})
    for name, scores in policy.score(frame).items():
        assert np.sqrt(((scores - effects[name])[may] ** 2).mean()) < 0.25


def revenue(random, rows, conversion, basket):
    frame, treated = bell_curves(random, rows), random.random(rows) < 0.5
    buys = random.random(rows) < 0.2 + treated * conversion * np.tanh(frame["x0"])
    spent = random.lognormal(treated * basket * np.tanh(frame["x1"]), 0.8)
    return frame.assign(arm=np.where(treated, "treated", "control"), y=buys * spent)


@pytest.mark.parametrize(("conversion", "basket", "feature"), [(0.08, 0, "x0"), (0, 0.5, "x1")])
def test_revenue_may_change_by_who_buys_or_by_how_much(conversion, basket, feature):
    frame = revenue(np.random.default_rng(0), 15_000, conversion, basket)
    policy = fit(frame, ["x0", "x1", "x2", "x3"])
    assert ((policy.assign(frame) == "treated") == (frame[feature] > 0)).mean() > 0.8


def test_threads_change_no_score():
    people, scores = simulate("segments", 500, seed=1), []
    for threads in (1, 2):
        with threadpool_limits(threads):
            scores.append(fit_scenario("segments", 25_000).score(people))
    pd.testing.assert_frame_equal(*scores, check_exact=True)


def test_a_person_scores_the_same_alone_and_with_gaps():
    policy, people = fit_scenario("campaign", 8_000), simulate("campaign", 40, seed=1)
    people = people.astype({"channel": str, "orders": float})
    people.loc[0, "channel"], people.loc[1, "orders"] = "post", np.nan
    alone = pd.concat(policy.score(people.iloc[[row, 39]])[:1] for row in range(40))
    pd.testing.assert_frame_equal(alone, policy.score(people), check_exact=True)
    assert np.isfinite(alone).all(axis=None)


def test_the_colon_trial_gives_most_patients_the_better_therapy(public_data):
    frame = pd.read_csv(public_data / "colon.csv").query("etype == 2")
    features = ["sex", "age", "obstruct", "perfor", "adhere", "nodes", "differ", "extent", "surg"]
    shares = []
    for seed in range(10):
        experiment = CompressedLog.from_frame(
            frame, treatment="rx", control="Obs", outcome="status", features=features, seed=seed
        )
        policy = liftgate.fit(experiment.split()[0], outcome_value=-1)
        shares.append((policy.assign(frame) == "Lev+5FU").mean())
    assert sum(share > 0.5 for share in shares) >= 9
