"""Training under prices by person, costs per outcome and guardrails, against known truth."""

import numpy as np
import pandas as pd
import pytest

import liftgate
from liftgate.estimation.doubly_robust import DoublyRobustScores
from liftgate.evaluation.spending import JudgedList, limit_costs, spend_curve, spend_marks
from liftgate.experiment import CompressedLog
from liftgate.learners.methods import METHODS

ARMS = np.array(["none", "call", "coupon"])
TERMS = {
    "outcome_value": {"column": "margin"},
    "costs": {"call": 0.2, "coupon": {"fixed": 0.01, "per_outcome": 0.1}},
    "capacity": {"call": 400},
    "total_budget": 500,
    "list_size": 4000,
    "guardrails": {"left": {"max_increase": 0.04}},
}


def campaign(rows, seed):
    """A log, and each person's true outcome and chance of leaving under each arm."""
    random = np.random.default_rng(seed)
    x, z, w = random.integers(0, 4, (3, rows))
    may = random.random(rows) < 0.7
    levels = (1 + z)[:, None] + np.column_stack([0 * x, 0.5 * (3 - x), 0.6 * x])
    leaving = 0.02 + np.column_stack([0 * w, 0 * w, 0.4 * (w == 0)])
    arm = np.where(may, random.integers(3, size=rows), 2 * random.integers(2, size=rows))
    frame = pd.DataFrame({"x": x, "z": z, "w": w, "may": may, "arm": ARMS[arm]}).assign(
        margin=random.choice([0.5, 1.0], rows),
        y=random.normal(levels[np.arange(rows), arm], 0.7),
        left=random.random(rows) < leaving[np.arange(rows), arm],
    )
    return frame, levels, leaving - 0.02


ROLES = {"treatment": "arm", "control": "none", "outcome": "y", "features": ["x", "z", "w"]}
PEOPLE, LEVELS, HARM = campaign(4000, 1)
SPEND = np.array([0, 0.2, 0.01]) + np.array([0, 0, 0.1]) * LEVELS
GAINS = PEOPLE[["margin"]].to_numpy() * (LEVELS - LEVELS[:, :1]) - SPEND


@pytest.fixture(scope="module")
def log():
    return CompressedLog.from_frame(campaign(12_000, 0)[0], eligible={"call": "may"}, **ROLES)


@pytest.mark.parametrize("method", sorted(set(METHODS) - {"class_transform"}))
def test_every_method_keeps_every_limit_in_truth(log, method, tmp_path):
    base = {} if method == "auto" else {"base": "linear"}
    liftgate.fit(log, method=method, **base, **TERMS).save(tmp_path)
    given = liftgate.Policy.load(tmp_path).assign(PEOPLE).to_numpy()[:, None] == ARMS
    assert not given[~PEOPLE.may, 1].any()
    assert given[:, 1].sum() <= 400
    assert (given * SPEND).sum() < 500 * 1.05
    assert (given * HARM).sum() / 4000 <= 0.04
    assert (given * GAINS).sum() > (100 if method in ("best_arm", "response") else 1000)
    if method in ("auto", "two_model", "dr_learner"):
        assert (given * SPEND).sum() > 500 * 0.95


def test_a_guardrail_that_binds_leaves_room_for_the_gates_test(log):
    terms = {"guardrails": {"left": {"max_increase": 0.04}}}
    policy = liftgate.fit(log, method="two_model", base="tree", **terms)
    wide = log.carrying(policy.priced_model.economics.extra_columns)
    shares = policy.priced_model.allocate(wide).shares
    shares[:, 0] -= 1
    harm = DoublyRobustScores.doubly_robust(wide.of_outcome("left")).estimate(shares)
    assert 2 < (0.04 - harm.value) / harm.standard_error < 6


def test_a_week_that_explored_little_does_not_widen_the_slack():
    first, later = campaign(6000, 0)[0].assign(week=1), campaign(60_000, 2)[0]
    later = later[later.may & ((later.arm == "none") | (later.index % 40 == 0))].assign(
        week=2,
        policy_version=1,
        assigned_arm=lambda frame: frame.arm,
        propensity_none=40 / 42,
        propensity_call=1 / 42,
        propensity_coupon=1 / 42,
    )

    def variances(frame):
        log = CompressedLog.from_frame(frame, eligible={"call": "may"}, strata="week", **ROLES)
        policy = liftgate.fit(log, method="best_arm", guardrails=TERMS["guardrails"])
        return np.array(policy.priced_model.side_models.guardrails["left"].variances[1:])

    assert (variances(pd.concat([first, later])) < variances(first)).all()


def test_a_column_of_prices_is_read_as_in_training():
    def typed(frame):
        return frame.assign(
            margin=frame.margin.map("{:.0%}".format), may=frame.may.map({True: "yes", False: "no"})
        )

    def assigned(frame):
        log = CompressedLog.from_frame(frame, eligible={"call": "may"}, **ROLES)
        terms = {"outcome_value": {"column": "margin"}, "costs": {"call": 0.2, "coupon": 0.5}}
        return liftgate.fit(log, method="two_model", base="linear", **terms).assign(frame)

    assert assigned(typed(PEOPLE)).equals(assigned(PEOPLE))


def test_a_part_of_the_log_knows_the_size_of_its_list(log):
    policy = liftgate.fit(log.split()[0], method="best_arm", capacity={"call": 9})
    assert policy.priced_model.economics.people_in_list == 12_000
    later = CompressedLog.from_frame(PEOPLE, eligible={"call": "may"}, **ROLES)
    shares = policy.priced_model.fixed_arm("call").allocate(later).shares
    assert later.cells.count @ shares[:, 1] == pytest.approx(9)


def test_the_cost_of_each_limit_covers_the_truth(log):
    policy = liftgate.fit(log, method="two_model", base="linear", max_share=0.9, **TERMS)
    new = CompressedLog.from_frame(PEOPLE, eligible={"call": "may"}, **ROLES)
    new = new.carrying(policy.priced_model.economics.extra_columns)
    dr_scores, scores = DoublyRobustScores.doubly_robust(new), policy.priced_model.cell_scores(new)
    lists = [JudgedList(dr_scores, scores, 1.0)]
    found = limit_costs(policy.priced_model, lists, new)
    costs = {cost.setting: cost for cost in found}
    assert not costs["max_share"].binds
    assert (costs["total_budget"].limit, costs["total_budget"].used) == pytest.approx((500, 500))

    def earned(**change):
        used = policy.priced_model.under(
            policy.priced_model.economics.settings.model_copy(update=change)
        )
        used = liftgate.Policy(used)
        return ((used.assign(PEOPLE).to_numpy()[:, None] == ARMS) * GAINS).sum() / 4000

    lifted = costs["capacity.call"].gain_if_lifted
    assert 0 < lifted.low < earned(capacity={}) - earned() < lifted.high
    curve = spend_curve(policy.priced_model, lists)
    assert curve[0].spend == pytest.approx(0, abs=1e-9)
    assert curve[-1].gain.value > curve[3].gain.value > curve[3].untargeted.value
    assert spend_marks(policy.priced_model)["spend_limit"] == 500 / 4000


@pytest.mark.slow
def test_on_hillstrom_visits_are_won_without_losing_spend(public_data):
    frame = pd.read_csv(public_data / "hillstrom.csv")
    experiment = CompressedLog.from_frame(
        frame,
        treatment="segment",
        control="No E-Mail",
        outcome="visit",
        features=["recency", "history", "mens", "womens", "newbie"],
    )
    result = liftgate.learn(
        experiment, method="dr_learner", base="linear", guardrails={"spend": {"max_decrease": 0.05}}
    )
    assert result.promoted
    assert result.gain_over_control.low > 0.04
    assert set(result.champion.priced_model.side_models.guardrails) == {"spend"}
