import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

from liftgate import Policy
from liftgate.core.errors import DataError, SettingsError
from liftgate.decision.batch import assign_batch
from tests.helpers import policy_for


def arms_of(policy, frame):
    return pd.Index(policy.arms).get_indexer(policy.assign(frame))


def offers_of(policy, frame):
    features = frame[policy.priced_model.schema.names].to_numpy(np.float32)
    context = {
        name: frame[name].to_numpy(float)
        for name in policy.priced_model.economics.extra_columns.context
    }
    return policy.priced_model.economics.offers(policy.priced_model.forecast(features), context)


def linear_programme(gains, economics):
    rows, arms = gains.shape
    treated = np.arange(arms) > 0
    limits = [(np.tile(treated, rows), np.floor((economics.settings.max_share or 1) * rows + 1e-9))]
    if economics.settings.budget is not None:
        limits.append((np.tile(economics.costs, rows), economics.settings.budget * rows))
    one_arm_each = np.kron(np.eye(rows), np.ones(arms))
    found = linprog(-gains.ravel(), *zip(*limits, strict=True), one_arm_each, np.ones(rows))
    return -found.fun


@pytest.mark.parametrize("seed", range(24))
def test_allocation_matches_a_linear_programme_to_within_one_person(seed):
    random = np.random.default_rng(seed)
    arms = random.integers(1, 6)
    effects = random.normal(0.5, 1, (random.integers(20, 150), arms))
    policy, frame = policy_for(
        effects.round() if seed % 3 == 0 else effects,
        costs={f"arm{arm + 1}": random.uniform(0.05, 1) for arm in range(arms)},
        budget=random.uniform(0.01, 0.3) if seed % 4 else None,
        max_share=random.uniform(0.1, 0.7) if seed % 4 != 1 else None,
    )
    gains = offers_of(policy, frame).gains
    earned = gains[np.arange(len(frame)), arms_of(policy, frame)].sum()
    best = linear_programme(gains, policy.priced_model.economics)
    assert best - gains.max() - 1e-6 <= earned <= best + 1e-6


@settings(max_examples=120, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10**6),
    rows=st.integers(1, 300),
    levels=st.sampled_from([1, 2, 5, 1000]),
    costs=st.lists(st.sampled_from([0, 0.1, 0.3, 1]), min_size=3, max_size=3),
    spare=st.none() | st.sampled_from([0, 0.03, 0.1, 0.25]),
    cap=st.none() | st.sampled_from([0, 0.1, 0.3, 1 / 3, 0.9, 1]),
    explore=st.sampled_from([0, 0, 0.02, 0.1, "auto"]),
)
def test_no_batch_exceeds_its_limits(seed, rows, levels, costs, spare, cap, explore):
    random = np.random.default_rng(seed)
    budget = None if spare is None or not any(costs) else costs[0] + spare
    policy, frame = policy_for(
        random.integers(0, levels, (40, 2)) / levels + 0.2,
        costs=dict(zip(["none", "arm1", "arm2"], costs, strict=True)),
        budget=budget,
        max_share=cap,
    )
    # The batch is keener than the training rows, so the stored threshold is too loose.
    offers = offers_of(policy, frame.sample(rows, replace=True, random_state=seed) + seed % 2)
    try:
        arm = assign_batch(policy.priced_model, offers, None, explore, seed).arm
    except SettingsError as error:
        assert explore in (0.02, 0.1) and "alone exceeds" in str(error)  # noqa: PT017, PT018
        return
    assert budget is None or np.array(costs)[arm].sum() <= budget * rows + 1e-9
    assert cap is None or (arm > 0).sum() <= cap * rows + 1e-9


@pytest.mark.parametrize(
    ("room", "expected"), [(1, ["arm1", "none", "none"]), (3, ["arm1", "arm1", "none"])]
)
def test_room_goes_to_the_best_and_never_to_a_loss(room, expected):
    policy, frame = policy_for([5, 3, -1], max_share=room / 3)
    assert policy.assign(frame).tolist() == expected


def test_costs_follow_names_not_order():
    policy, frame = policy_for([[2, 2]], costs={"arm2": 0.5, "arm1": 3, "none": 0})
    assert policy.assign(frame).tolist() == ["arm2"]


def test_lower_is_better():
    policy, frame = policy_for([[1, -2], [1, 2]], outcome_value=-1)
    assert policy.assign(frame).tolist() == ["arm2", "none"]


def test_a_tie_fills_the_cap_exactly_and_follows_the_id():
    policy, frame = policy_for(np.ones(1000), {"id": "person"}, max_share=0.3)
    frame["person"] = np.arange(1000)
    assigned = policy.assign(frame)
    assert (assigned == "arm1").sum() == 300
    assert policy.assign(frame[::-1]).sort_index().equals(assigned)
    singly = [policy.assign_one(record) for record in frame.to_dict("records")]
    assert (assigned == singly).mean() > 0.95


def test_the_stored_threshold_is_never_loosened_and_serves_one_person():
    policy, frame = policy_for(np.arange(1, 101), max_share=0.2)
    assert set(policy.assign(frame[:70])) == {"none"}
    assert [policy.assign_one({"arm1": effect}) for effect in (79, 82)] == ["none", "arm1"]


def test_the_single_arm_goes_to_a_random_share_at_the_same_budget():
    effects = np.random.default_rng(0).normal([3, 2], 1, (2000, 2))
    policy, frame = policy_for(effects, costs={"arm1": 1, "arm2": 0.2}, budget=0.1)
    assigned = Policy(policy.priced_model.single_arm()).assign(frame)
    assert assigned.value_counts().to_dict() == {"none": 1000, "arm2": 1000}
    assert abs(np.corrcoef(assigned == "arm2", frame["arm2"])[0, 1]) < 0.08


def crowd(rows, seed=0, levels=None, **keys):
    """Three arms, with a margin, a postage and an opt-out for each person."""
    random = np.random.default_rng(seed)
    effects = random.integers(0, levels, (rows, 3)) if levels else random.normal(1, 1, (rows, 3))
    columns = {
        "margin": random.uniform(0.5, 1.5, rows).round(1),
        "postage": random.choice([0.25, 0.5, 1.0], rows),
        "may": np.where(random.random(rows) < 0.1, np.nan, random.random(rows) < 0.7),
    }
    terms = {
        "outcome_value": {"column": "margin"},
        "costs": {"arm1": 0.25, "arm2": {"column": "postage"}, "arm3": 0.5},
        "eligible": {"arm3": "may"},
        "list_size": rows,
    }
    policy, frame = policy_for(effects, {"id": "person"}, columns, **terms | keys)
    return policy, frame.assign(person=np.arange(rows))


def spent(frame, arm):
    return np.choose(arm, [0, 0.25, frame.postage, 0.5]).sum()


@pytest.mark.parametrize("seed", range(24))
def test_totals_and_eligibility_hold_on_every_batch(seed):
    random = np.random.default_rng(seed)
    policy, frame = crowd(
        400,
        seed,
        [None, 2][seed % 2],
        capacity={"arm3": 30, "arm1": 80},
        total_budget=70,
        max_share=0.6,
    )
    policy = (
        Policy(policy.priced_model.fixed_arm(f"arm{seed % 3 + 1}")) if seed % 4 == 3 else policy
    )
    for rows, explore in (
        (7, 0),
        (150, 0),
        (400, 0),
        (400, 0.1),
        (900, 0),
        (900, 0.05),
        (7, "auto"),
        (150, "auto"),
        (400, "auto"),
        (900, "auto"),
    ):
        batch = frame.sample(rows, replace=True, random_state=random)
        ids = batch.person.to_numpy(np.uint64) if seed % 5 == 0 else None
        arm = assign_batch(policy.priced_model, offers_of(policy, batch), ids, explore, seed).arm
        assert not (arm == 3)[batch.may != 1].any()
        assert (arm == 3).sum() <= 30
        assert (arm == 1).sum() <= 80
        assert (arm > 0).mean() <= 0.6
        assert spent(batch, arm) <= 70


def test_a_whole_list_uses_up_its_totals_whatever_training_saw():
    policy, _ = crowd(2000, capacity={"arm3": 50}, total_budget=300)
    batch = crowd(1900, seed=1)[1]
    arm = arms_of(policy, batch)
    assert (arm == 3).sum() >= 49
    assert 298 <= spent(batch, arm) <= 300


@pytest.mark.parametrize("levels", [None, 2])
def test_a_part_of_a_list_is_decided_as_in_the_whole(levels):
    policy, frame = crowd(4000, levels=levels, capacity={"arm3": 200}, total_budget=500)
    whole = policy.assign(frame)
    parts = pd.concat(policy.assign(frame[start : start + 20]) for start in range(0, 1000, 20))
    assert (parts == whole[:1000]).mean() > (0.98 if levels else 0.997)
    assert [policy.assign_one(record) for record in frame[:200].to_dict("records")] == list(
        parts[:200]
    )


def test_a_part_of_a_list_leaves_room_for_exploring():
    policy, frame = crowd(4000, capacity={"arm3": 200})
    offers = offers_of(policy, frame)
    halves = (offers.take(np.arange(start, 4000, 2)) for start in (0, 1))
    expected = sum(
        assign_batch(policy.priced_model, half, None, 0.1).propensities.by_row[:, 3].sum()
        for half in halves
    )
    assert expected == pytest.approx(200, rel=0.1)


def test_a_fixed_arm_goes_to_the_eligible_whatever_they_cost_or_gain():
    policy, frame = crowd(4000, eligible={"arm2": "may"}, total_budget=600)
    given = Policy(policy.priced_model.fixed_arm("arm2")).assign(frame) == "arm2"
    assert not given[frame.may != 1].any()
    assert 570 < frame.postage[given].sum() <= 600
    assert frame[frame.may == 1][["postage", "arm2"]].corrwith(given).abs().max() < 0.06
    assert set(Policy(policy.priced_model.fixed_arm("none")).assign(frame)) == {"none"}


@pytest.mark.parametrize(("explore", "times"), [(0.2, 500), ("auto", 150)])
def test_logged_probabilities_are_the_true_frequencies(explore, times):
    policy, frame = crowd(60, levels=3, capacity={"arm3": 8}, total_budget=18)
    offers = offers_of(policy, frame)
    draws = [
        assign_batch(policy.priced_model, offers, None, explore, seed) for seed in range(times)
    ]
    logged = draws[0].propensities.by_row
    seen = np.mean([np.eye(4)[draw.arm] for draw in draws], axis=0)
    assert all(np.array_equal(draw.propensities.by_row, logged) for draw in draws)
    assert ((logged > 0) == offers.allowed).all()
    assert (np.abs(seen - logged) <= 4 * np.sqrt(logged * (1 - logged) / times) + 1 / times).all()


def test_exploring_more_than_a_limit_allows_is_refused_by_name():
    policy, frame = crowd(400, capacity={"arm3": 5})
    with pytest.raises(SettingsError, match=r"policy\.capacity\.arm3"):
        assign_batch(policy.priced_model, offers_of(policy, frame), None, 0.2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame.drop(columns="may"), r"no column 'may' \(policy.eligible"),
        (lambda frame: frame.assign(may="maybe"), "'may'"),
        (lambda frame: frame.assign(postage=-1.0), "'postage'.* negative"),
        (lambda frame: frame.assign(postage=np.nan), "'postage'.* missing"),
        (lambda frame: frame.assign(margin=np.nan), "'margin'.* missing"),
    ],
)
def test_bad_prices_are_refused_by_column(change, message):
    policy, frame = crowd(20)
    with pytest.raises(DataError, match=message):
        policy.assign(change(frame))
    with pytest.raises(DataError, match=message):
        policy.assign_one(change(frame).iloc[0].to_dict())


def test_a_cost_may_be_missing_where_its_arm_is_not_allowed():
    policy, frame = crowd(200, eligible={"arm2": "may"})
    gappy = frame.assign(postage=frame.postage.where(frame.may == 1))
    assert policy.assign(gappy).equals(policy.assign(frame))


def test_exploring_draws_afresh_without_a_seed():
    policy, frame = policy_for(np.ones(500))
    first, second = (
        assign_batch(policy.priced_model, offers_of(policy, frame), None, 0.2).arm for _ in range(2)
    )
    assert (first == 0).sum() == (second == 0).sum() == 50
    assert not np.array_equal(first, second)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"costs": {"arm9": 1}}, "no arm 'arm9'"),
        ({"budget": 1}, "no arm has a cost"),
        ({"costs": {"none": 2}, "budget": 1}, "below the cost of control"),
        ({"total_budget": 5}, "no arm has a cost"),
        ({"costs": {"none": 2}, "total_budget": 1, "list_size": 9}, "total_budget is below"),
        ({"costs": {"arm1": -1}}, "costs.arm1.*negative"),
        ({"costs": {"arm1": {"per_outcome": -1}}}, "per_outcome.*negative"),
        ({"costs": {"arm1": {"per_outcom": 1}}}, "costs.arm1.*Did you mean 'per_outcome'"),
        ({"costs": {"arm1": "postage"}}, "costs.arm1.*{column: postage}"),
        ({"capacity": {"none": 1}}, "capacity names control"),
        ({"capacity": {"arm7": 1}}, "capacity: there is no arm 'arm7'"),
        ({"guardrails": {"left": {}}}, "max_increase or max_decrease"),
        ({"guardrails": {"y": {"max_decrease": 1}}}, "the outcome that the policy is for"),
        ({"outcome_value": 0}, "must not be 0"),
        ({"max_shar": 1}, "Did you mean 'max_share'"),
    ],
)
def test_impossible_economics_are_refused(keys, message):
    with pytest.raises(SettingsError, match=message):
        policy_for([1], **keys)
