"""What every method in the name table must do."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

import liftgate
from liftgate.learners.methods import METHODS
from tests.learners.planted import (
    SHARES,
    experiment_of,
    people,
    planted,
    predicted_effects,
    share_of_best_gain,
    stored,
)

NEW = people(1_000, np.random.default_rng(99))
PERSONALISING = [name for name, method in METHODS.items() if method.family != "baseline"]
FOR_ANY_OUTCOME = [name for name in METHODS if name != "class_transform"]
every_method = pytest.mark.parametrize("method", METHODS)


@cache
def training(binary=True):
    return experiment_of(planted(8_000, binary=binary), shares=SHARES)


@cache
def trained(method, binary=True):
    return liftgate.fit(training(binary), method=method)


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("method", PERSONALISING)
def test_recovers_a_planted_effect(method, binary):
    if method == "class_transform" and not binary:
        with pytest.raises(liftgate.LiftgateError, match="transformed_outcome"):
            trained(method, binary)
        return
    assert share_of_best_gain(trained(method, binary), NEW) > 0.85
    effects = predicted_effects(trained(method, binary), NEW)
    assert effects[NEW["age"] >= 40, 0].mean() == pytest.approx(0.2, abs=0.06)
    assert effects[NEW["region"] == "north", 1].mean() == pytest.approx(0.35, abs=0.1)


@pytest.mark.parametrize("method", PERSONALISING)
def test_follows_a_negative_value_and_costs(method):
    lower = liftgate.fit(training(), method=method, outcome_value=-2)
    assert share_of_best_gain(lower, NEW, sign=-1) > 0.85
    # A call earns at most 2, and a coupon 3.5.
    costly = liftgate.fit(
        training(), method=method, outcome_value=10, costs={"call": 3, "coupon": 1}
    )
    right = np.where(NEW["region"] == "north", "coupon", "none")
    assert (costly.assign(NEW) == right).mean() > 0.9


@every_method
def test_finds_no_effect_at_85_15(method):
    random = np.random.default_rng(1)
    frame = people(20_000, random).assign(
        arm=np.where(random.random(20_000) < 0.85, "mail", "none"), y=random.random(20_000) < 0.05
    )
    policy = liftgate.fit(experiment_of(frame, shares={"mail": 0.85, "none": 0.15}), method=method)
    effects = predicted_effects(policy, NEW)
    assert abs(effects.mean()) < 0.012
    assert np.abs(effects).mean() < 0.025


@every_method
def test_is_deterministic_in_any_order_of_cells(method):
    again = liftgate.fit(replace(training()), method=method)
    assert stored(again) == stored(trained(method))
    backwards = replace(training(), cells=training().cells.take(slice(None, None, -1)))
    scores = liftgate.fit(backwards, method=method).score(NEW)
    np.testing.assert_allclose(scores, again.score(NEW), atol=1e-6)


@every_method
def test_survives_save_and_load(method, tmp_path):
    policy = trained(method)
    policy.save(tmp_path / "policy")
    loaded = liftgate.Policy.load(tmp_path / "policy")
    pd.testing.assert_frame_equal(loaded.score(NEW), policy.score(NEW), check_exact=True)
    assert stored(loaded) == stored(policy)
    alone = [loaded.assign_one(record) for record in NEW.head(20).to_dict("records")]
    assert alone == policy.assign(NEW).head(20).tolist()


@every_method
def test_rows_and_cells_agree(method):
    cells = training().cells
    count = cells.count.astype(int)
    assert count.max() > 2
    cell = np.arange(len(cells)).repeat(count)
    place = np.arange(len(cell)) - (np.cumsum(count) - count)[cell]
    rows = replace(
        cells.take(cell),
        count=np.ones(len(cell)),
        mean=1.0 * (place < np.rint(cells.count * cells.mean)[cell]),
        squares=np.zeros(len(cell)),
    )
    policy = liftgate.fit(replace(training(), cells=rows), method=method)
    np.testing.assert_allclose(policy.score(NEW), trained(method).score(NEW), atol=1e-6)


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("method", FOR_ANY_OUTCOME)
def test_the_outcomes_unit_and_origin_change_nobody(method, binary):
    frame = planted(8_000, binary=binary)
    changes = [frame["y"] * 100] + [frame["y"] + 1e9] * (method != "two_model_ratio")
    for outcome in changes:
        policy = liftgate.fit(experiment_of(frame.assign(y=outcome), shares=SHARES), method=method)
        assert (policy.assign(NEW) == trained(method, binary).assign(NEW)).all()


@pytest.mark.parametrize("design", [{"strata": "wave", "shares": "observed"}, {"propensity": "p"}])
@every_method
def test_waves_with_different_shares_confound_nothing(method, design):
    random = np.random.default_rng(2)
    late = random.random(30_000) < 0.5
    treated = random.random(30_000) < np.where(late, 0.9, 0.1)
    frame = people(30_000, random).assign(
        wave=late.astype(int),
        arm=np.where(treated, "mail", "none"),
        p=np.where(treated == late, 0.9, 0.1),
        y=random.random(30_000) < np.where(late, 0.2, 0.05),
    )
    assert frame.groupby("arm")["y"].mean().diff().iloc[1] == pytest.approx(-0.12, abs=0.01)
    policy = liftgate.fit(experiment_of(frame, **design), method=method)
    assert abs(predicted_effects(policy, NEW).mean()) < 0.02


@every_method
def test_an_arm_added_in_a_better_wave_gets_no_credit_for_it(method):
    random = np.random.default_rng(3)
    late = random.random(12_000) < 0.5
    frame = people(12_000, random).assign(
        wave=late.astype(int),
        arm=np.array(["none", "old", "new"])[random.integers(2 + late)],
        y=random.random(12_000) < np.where(late, 0.4, 0.1),
    )
    frame["y"] |= (frame["arm"] == "old") & (random.random(12_000) < 0.1)
    policy = liftgate.fit(experiment_of(frame, strata="wave", shares="observed"), method=method)
    effects = dict(zip(policy.arms[1:], predicted_effects(policy, NEW).mean(axis=0), strict=True))
    assert effects == pytest.approx({"new": 0, "old": 0.075}, abs=0.045)


@pytest.mark.parametrize("method", PERSONALISING)
def test_counts_are_people(method):
    """Three feature rows, each a crowd: a leaf minimum that counted rows would allow no split."""
    experiment = experiment_of(planted(8_000), features=["region"], shares=SHARES)
    policy = liftgate.fit(experiment, method=method)
    assert ((policy.assign(NEW) == "coupon") == (NEW["region"] == "north")).all()


@every_method
def test_folds_may_be_missing(method):
    for folds in ([0, 3, 4], [1, 4]):
        policy = liftgate.fit(training().filter(np.isin(training().fold, folds)), method=method)
        assert method not in PERSONALISING or share_of_best_gain(policy, NEW) > 0.7


@every_method
def test_thin_data_gives_a_model_or_a_clear_error(method):
    frames = [planted(rows, seed=rows) for rows in (4, 7, 15, 60)]
    frames += [frames[-1].assign(y=0.0), frames[-1].assign(age=1.0, region="east", visits=1.0)]
    fitted = 0
    for frame in frames:
        try:
            policy = liftgate.fit(experiment_of(frame, shares="observed"), method=method)
        except liftgate.LiftgateError:
            continue
        assert np.isfinite(predicted_effects(policy, NEW)).all()
        fitted += 1
    assert fitted >= 3


@cache
def wide(arms, features):
    random, rows = np.random.default_rng(4), 4_000 if arms > 2 else 500
    frame = pd.DataFrame(random.integers(2, size=(rows, features))).add_prefix("x")
    names, arm = list(frame), random.integers(arms, size=rows)
    chance = np.where((arm == 1) & (frame["x1"] == 1), 0.95, 0.05)
    frame = frame.assign(arm=np.where(arm, arm.astype(str), "none"), y=random.random(rows) < chance)
    return experiment_of(frame, names), frame[frame["x1"] == 1].head(100)


@pytest.mark.parametrize(("arms", "features"), [(80, 2), (2, 500)])
@every_method
def test_many_arms_and_many_features(method, arms, features):
    experiment, helped = wide(arms, features)
    assert (liftgate.fit(experiment, method=method).assign(helped) == "1").mean() > 0.9


@every_method
def test_unknown_params_are_refused(method):
    with pytest.raises(liftgate.LiftgateError, match=r"train\.params"):
        liftgate.fit(training(), method=method, params={"max_dept": 3})


@every_method
def test_without_features_everybody_gets_the_best_arm(method):
    frame = planted(3_000)
    policy = liftgate.fit(experiment_of(frame, features=[], shares=SHARES), method=method)
    assert set(policy.assign(NEW)) == {frame.groupby("arm")["y"].mean().idxmax()}


@pytest.mark.parametrize("method", FOR_ANY_OUTCOME)
def test_one_huge_outcome_changes_hardly_anybody(method):
    frame = planted(8_000, binary=False)
    frame.loc[(frame["arm"] == "none").idxmax(), "y"] = 1e7
    policy = liftgate.fit(experiment_of(frame, shares=SHARES), method=method)
    usual = trained(method, False)
    assert share_of_best_gain(policy, NEW) > share_of_best_gain(usual, NEW) - 0.05
    np.testing.assert_allclose(
        policy.priced_model.average_effects, usual.priced_model.average_effects, atol=0.03
    )


@every_method
def test_an_arm_gets_no_credit_for_who_was_eligible(method):
    random = np.random.default_rng(5)
    may = random.random(9_000) < 0.4
    arm = np.array(["none", "mail", "call"])[random.integers(2 + may)]
    chance = np.where(may, 0.5, 0.1) + 0.1 * (arm == "mail")
    frame = people(9_000, random).assign(may=may, arm=arm, y=random.random(9_000) < chance)
    policy = liftgate.fit(experiment_of(frame, eligible={"call": "may"}), method=method)
    effects = predicted_effects(policy, NEW.assign(may=True)).mean(axis=0)
    assert dict(zip(policy.arms[1:], effects, strict=True)) == pytest.approx(
        {"call": 0, "mail": 0.1}, abs=0.05
    )
