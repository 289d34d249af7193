"""A version under today's settings, for a batch and for one person at a time."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import liftgate
from liftgate.core.errors import SettingsError
from liftgate.decision import Deployment, PolicySettings
from liftgate.scoring import score_file
from tests.helpers import experiment_of, trial

TERMS = {"costs": {"a": 0.05, "b": 0.05}}
PEOPLE = trial(3000, seed=1)[["x", "z"]].assign(person=range(3000), may=np.arange(3000) % 4 > 0)


@pytest.fixture(scope="module")
def deploy():
    log = experiment_of(trial().assign(person=range(6000)), id="person")
    trained = liftgate.fit(log, method="two_model", base="linear", **TERMS)

    def deployed(data=None, policy=trained, **keys):
        today = log.settings.model_copy(update=data or {})
        return Deployment.of(7, policy.priced_model, today, PolicySettings.parse(TERMS | keys))

    deployed.trained = trained
    return deployed


def mix(deployment):
    return liftgate.Policy(deployment.policy).assign(PEOPLE).value_counts().to_dict()


def test_unchanged_settings_change_nothing(deploy):
    assert deploy().policy.economics == deploy.trained.priced_model.economics
    assert (deploy().changes, set(mix(deploy()))) == ((), {"none", "a", "b"})


@pytest.mark.parametrize("single", [False, True])
@pytest.mark.parametrize(
    "change", [{"data": {"arms": ("none", "b")}}, {"costs": {"a": 1000}}, {"capacity": {"a": 0}}]
)
def test_an_arm_that_is_dropped_or_too_dear_goes_to_nobody(deploy, change, single):
    policy = deploy.trained
    if single:
        policy = liftgate.fit(
            experiment_of(trial().eval("y = y + (arm == 'a')")), method="best_arm"
        )
    deployment = deploy(policy=policy, **change)
    assert "a" in set(policy.assign(PEOPLE))
    assert "a" not in mix(deployment)
    assert "a" not in {c.decide().arm for c in deployment.decide_each(PEOPLE.to_dict("records"))}
    assert deployment.changes


def test_new_limits_get_prices_that_serve_one_person_too(deploy):
    deployment = deploy(capacity={"a": 300}, list_size=3000)
    singly = [choice.decide().arm for choice in deployment.decide_each(PEOPLE.to_dict("records"))]
    assert mix(deployment)["a"] == 300
    assert 250 < singly.count("a") < 350


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"data": {"control": "a"}}, "data.control"),
        ({"data": {"outcome": "revenue"}, "outcome_value": 3}, "predicts 'y'"),
        ({"costs": {"a": {"per_outcome": 0.1}}}, "per_outcome"),
        ({"eligible": {"none!": "may"}}, "Did you mean"),
    ],
)
def test_terms_that_a_version_cannot_follow_are_refused(deploy, change, message):
    with pytest.raises(SettingsError, match=f"Version 7 .*{message}"):
        deploy(**change)


def test_terms_of_an_arm_that_the_version_lacks_are_passed_over(deploy):
    assert mix(deploy(costs=TERMS["costs"] | {"letter": 5})) == mix(deploy())
    (remark,) = deploy(eligible={"phone": "may"}).changes
    assert "policy.eligible names 'phone'" in remark


def test_one_by_one_agrees_with_the_scored_file(deploy, tmp_path):
    deployment, people = deploy(eligible={"a": "may"}), PEOPLE[:300]
    people.to_parquet(tmp_path / "in.parquet")
    for explore in (0, 0.2):
        target = tmp_path / "out.parquet"
        score_file(deployment, tmp_path / "in.parquet", target, explore=explore)
        choices = deployment.decide_each(people.to_dict("records"), explore)
        singly = pd.DataFrame([choice.decide().columns for choice in choices])
        scored = pd.read_parquet(target).drop(columns=list(people))
        assert list(singly) == list(scored)
        drawn = ["assigned_arm", "propensity"] * bool(explore)
        pd.testing.assert_frame_equal(singly.drop(columns=drawn), scored.drop(columns=drawn))
        assert "a" not in set(singly.assigned_arm[~people.may])


def test_exploring_one_by_one_is_paid_for_within_the_limits(deploy):
    choices = deploy(max_share=0.2).decide_each(PEOPLE.to_dict("records"), 0.1)
    treated = 1 - np.mean([choice.decide().columns["propensity_none"] for choice in choices])
    assert treated == pytest.approx(0.2, abs=0.015)
    with pytest.raises(SettingsError, match=r"alone exceeds policy\.max_share"):
        deploy(max_share=0.2).decide_each([], 0.5)


def test_closed_arms_have_no_chance_and_the_next_best_is_given(deploy):
    (choice,) = deploy(costs={"a": 0.1, "b": 0.01}).decide_each([{"x": 4, "z": 1}], 0.3)
    assert choice.decide(draw=0.5).arm == "a"
    for decision in (choice.decide(["a"], draw=0.5), choice.decide(money_left=0.05, draw=0.5)):
        chances = [decision.columns[f"propensity_{arm}"] for arm in ("none", "a", "b")]
        assert (decision.arm, decision.spend, chances) == (
            "b",
            0.01,
            pytest.approx([0.15, 0, 0.85]),
        )
    draws = [choice.decide(draw=draw).arm for draw in np.arange(0.005, 1, 0.01)]
    assert [draws.count(arm) for arm in ("none", "a", "b")] == [10, 80, 10]


@pytest.mark.parametrize(
    ("keys", "rows", "words"),
    [
        ({"budget": 30_000}, 3000, "If it is a total"),
        ({"max_share": 0.3}, 3, "Keeping policy.max_share on this batch changed"),
        ({"max_share": 0.3}, 3000, "who gets what: policy.max_share"),
        ({"capacity": {"a": 50}}, 100, "part of a list of 6,000"),
        ({"eligible": {"a": "gappy"}}, 100, "taken as not eligible: gappy 25"),
    ],
)
def test_the_summary_remarks_on_limits(deploy, tmp_path, keys, rows, words):
    people = PEOPLE.assign(gappy=PEOPLE.may.map({True: "yes"}))[:rows]
    (people.assign(x=4) if rows == 3 else people).to_csv(tmp_path / "in.csv", index=False)
    deployment = deploy(**keys)
    summary = score_file(deployment, tmp_path / "in.csv", tmp_path / "out.csv")
    assert words in " ".join(summary.lines(deployment.policy.economics))


def test_a_policy_of_format_1_follows_todays_terms():
    stored = Path(__file__).parents[1] / "stored" / "format_1"
    policy = liftgate.Policy.load(stored / "policies" / "lightgbm")
    people, own = pd.read_csv(stored / "people.csv"), policy.priced_model
    terms = own.economics.settings
    assert own.under(terms, own.arms) is own
    capped = liftgate.Policy(own.under(terms.model_copy(update={"capacity": {"email": 2}})))
    assert (policy.assign(people) == "email").sum() > (capped.assign(people) == "email").sum() == 2
