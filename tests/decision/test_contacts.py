"""Who may be contacted: closed arms, eligibility, the holdout, the cooldown, clusters, rollouts."""

import numpy as np
import pandas as pd
import pytest

import liftgate
from liftgate.core.errors import DataError, SettingsError
from liftgate.decision import Deployment, PolicySettings
from liftgate.scoring import score_file
from tests.helpers import experiment_of, trial

LOG = trial().assign(person=range(6000), sent="2024-03-04")
PEOPLE = trial(3000, seed=1)[["x", "z"]].assign(
    person=range(3000), may=np.arange(3000) % 4 > 0, even=np.arange(3000) % 2 == 0
)
CHANCES = ["propensity_none", "propensity_a", "propensity_b"]


@pytest.fixture(scope="module")
def deploy():
    log = experiment_of(LOG, id="person", time="sent")
    trained = liftgate.fit(log, method="two_model", base="linear")

    def deployed(data=None, number=7, **keys):
        today = log.settings.model_copy(update=data or {})
        return Deployment.of(number, trained.priced_model, today, PolicySettings.parse(keys))

    return deployed


@pytest.fixture
def scored(tmp_path):
    def run(deployment, people=PEOPLE, explore=0.0):
        people.to_parquet(tmp_path / "in.parquet")
        source, target = tmp_path / "in.parquet", tmp_path / "out.parquet"
        score_file(deployment, source, target, explore=explore, seed=0)
        return pd.read_parquet(target)

    return run


def one_by_one(deployment, people=PEOPLE, explore=0.0):
    choices = deployment.decide_each(people.to_dict("records"), explore)
    return pd.DataFrame([choice.decide().columns for choice in choices])


@pytest.mark.parametrize("explore", [0.3, "auto"])
def test_closed_arms_and_a_rule_for_every_arm_hold_while_exploring(deploy, scored, explore):
    deployment = deploy(closed=["b"], eligible={"*": "may", "a": "even"})
    for found in (scored(deployment, explore=explore), one_by_one(deployment, explore=explore)):
        assert (found.propensity_b == 0).all()
        assert ((found.propensity_a > 0) == (PEOPLE.may & PEOPLE.even)).all()
        assert set(found.assigned_arm) == {"none", "a"}


def test_a_rule_may_name_a_column_that_the_first_experiment_lacks():
    later = trial(seed=2).assign(person=range(6000, 12_000), may=np.arange(6000) % 2 == 0)
    policy = liftgate.fit(experiment_of(LOG), method="best_arm", eligible={"*": "may"})
    assert ((policy.assign(PEOPLE) != "none") == PEOPLE.may).all()
    with pytest.raises(DataError, match="no column 'may'"):
        policy.assign(PEOPLE.drop(columns="may"))
    both = pd.concat(
        [LOG, later.assign(assigned_arm=later.arm, policy_version=1, propensity=1 / 3)]
    )
    read = experiment_of(both).carrying(policy.priced_model.economics.extra_columns)
    assert read.cells.count @ read.context("may") == 9000


def test_a_frame_gets_the_columns_and_draws_of_a_file(deploy, scored):
    deployment = deploy(max_share=0.3, global_holdout=0.1)
    in_memory = deployment.score(PEOPLE, "auto", 0, LOG)
    pd.testing.assert_frame_equal(in_memory, scored(deployment, explore="auto"))


def test_the_global_holdout_is_the_same_people_everywhere_and_grows_by_adding(deploy, scored):
    deployment = deploy(global_holdout=0.1)
    found = scored(deployment, explore="auto")
    held = found.global_holdout
    assert 250 < held.sum() < 350
    assert (found.propensity_none[held] == 1).all()
    assert (found[CHANCES][~held] > 0).all(axis=None)
    assert one_by_one(deployment, PEOPLE.astype({"person": str})).global_holdout.equals(held)
    assert set(liftgate.Policy(deployment.policy).assign(PEOPLE)[held]) == {"none"}
    assert scored(deploy(global_holdout=0.2)).global_holdout[held].all()
    assert (
        liftgate.Policy(deployment.policy).explain(PEOPLE, held.idxmax()).limit
        == "policy.global_holdout"
    )


def test_contact_rules_need_ids_and_times(deploy, scored):
    with pytest.raises(SettingsError, match=r"data\.id and data\.time"):
        deploy({"time": None}, cooldown="4w")
    with pytest.raises(SettingsError, match=r"data\.id and data\.time"):
        liftgate.fit(experiment_of(LOG), cooldown="4w")
    with pytest.raises(SettingsError, match=r"Set data\.id"):
        deploy({"id": None}, global_holdout=0.1)
    with pytest.raises(SettingsError, match="no length of time"):
        deploy(cooldown="soon")
    for decide in (scored, one_by_one):
        with pytest.raises(DataError, match="'person'"):
            decide(deploy(global_holdout=0.1), PEOPLE.drop(columns="person"))


@pytest.mark.parametrize(("sent", "waits"), [("2024-03-31 23:59", True), ("2024-04-01", False)])
def test_a_cooldown_lasts_exactly_its_length_after_any_arm_but_control(deploy, sent, waits):
    found = deploy(cooldown="4w").score(PEOPLE.assign(sent=sent), "auto", 0, LOG)
    assert ((found.propensity_none == 1) == (waits & (LOG.arm[:3000] != "none"))).all()


@pytest.mark.parametrize(
    ("again", "waits"), [("2025-01-01", False), ("2025-01-28", True), ("2025-01-29", False)]
)
def test_a_list_does_not_contact_one_id_twice_within_the_cooldown(deploy, again, waits):
    people = pd.concat([PEOPLE[:100].assign(sent=again), PEOPLE.assign(sent="2025-01-01")])
    found = deploy(cooldown="4w").score(people.reset_index(drop=True), "auto", 0, LOG)
    assert ((found.propensity_none == 1) == (waits & (people.person.to_numpy() < 100))).all()


def test_a_budget_is_spent_on_those_whom_the_cooldown_leaves(deploy):
    people = PEOPLE.assign(sent="2024-03-11")
    found = deploy(cooldown="4w", max_share=0.1).score(people, 0.0, None, LOG)
    assert (found.assigned_arm != "none").sum() == 300


@pytest.mark.parametrize("cluster", ["home", ("home", "even")])
@pytest.mark.parametrize("explore", [0.0, "auto"])
def test_a_cluster_gets_one_arm(deploy, scored, cluster, explore):
    people = PEOPLE.assign(home=PEOPLE.person // 4)
    deployment = deploy({"cluster": cluster}, global_holdout=0.1)
    found = scored(deployment, people, explore)
    arms = found.groupby(list(deployment.data.cluster_columns)).assigned_arm.nunique()
    assert (arms.max(), found.assigned_arm.nunique()) == (1, 3)
    assert one_by_one(deployment, people).global_holdout.equals(found.global_holdout)


@pytest.mark.parametrize("explore", [0.0, "auto"])
def test_a_rollout_draws_by_id_keeps_its_people_and_shares_the_limits(deploy, scored, explore):
    terms = {"capacity": {"a": 101}, "list_size": 3000}
    new, old = deploy(number=8, **terms), deploy(closed=["b"], **terms)
    small, large = (scored(new.rolled_out(share, old), explore=explore) for share in (0.1, 0.5))
    had_it = small.policy_version == 8
    assert 250 < had_it.sum() < 350
    assert (large.policy_version[had_it] == 8).all()
    assert set(zip(small.rollout_version, small.rollout_share, strict=True)) == {(8, 0.1)}
    assert set(small.policy_version[small.assigned_arm == "b"]) == {8}
    assert 99 <= (small.assigned_arm == "a").sum() <= 101
    assert one_by_one(new.rolled_out(0.1, old)).policy_version.equals(small.policy_version)


def test_the_first_version_is_rolled_out_against_control(deploy, scored):
    found = scored(deploy().rolled_out(0.3, None))
    others = found.policy_version == 0
    assert set(found.assigned_arm[others]) == {"none"}
    assert found.assigned_arm[~others].equals(scored(deploy()).assigned_arm[~others])


@pytest.mark.parametrize("terms", [{}, {"max_share": 0.3}])
def test_clusters_are_judged_by_the_one_arm_that_scoring_gives_them(terms):
    def effect(frame, arm):
        return np.select([arm == "a", arm == "b"], [0.3 * frame.x, 0.4 * frame.z])

    log = trial(9000).assign(home=np.arange(9000) // 3)
    log["arm"] = log.groupby("home").arm.transform("first")
    log["y"] = effect(log, log.arm) + np.random.default_rng(1).normal(size=9000)
    experiment = experiment_of(log, cluster="home")
    result = liftgate.learn(experiment, method="two_model", base="linear", **terms)
    scored = result.score(PEOPLE.assign(home=PEOPLE.person // 3))
    gain = result.gain_over_control
    assert abs(effect(scored, scored.assigned_arm).mean() - gain.value) < 3 * gain.standard_error
    assert (scored.assigned_arm != "none").mean() > 0.29


@pytest.mark.parametrize("blank", [None, np.nan, pd.NA, ""])
def test_a_record_with_a_blank_id_cannot_slip_past_the_holdout(deploy, blank):
    policy = liftgate.Policy(deploy(global_holdout=0.1).policy)
    with pytest.raises(DataError, match="needs 'person'"):
        policy.assign_one({"x": 4, "z": 1, "person": blank})


SPELLINGS = ["{:07d}".format, " {} ".format, "{}.0".format]


@pytest.mark.parametrize("spelt", SPELLINGS)
def test_contact_rules_hold_however_a_list_spells_its_ids(deploy, scored, spelt):
    plain = PEOPLE.assign(sent="2024-03-11")
    respelt = plain.assign(person=plain.person.map(spelt))
    cooling = deploy(cooldown="4w").score(respelt, "auto", 0, LOG)
    assert ((cooling.propensity_none == 1) == (LOG.arm[:3000] != "none")).all()
    deployment = deploy(number=8, global_holdout=0.1).rolled_out(0.3, deploy(global_holdout=0.1))
    drawn = ["global_holdout", "policy_version"]
    expected = scored(deployment, plain)[drawn]
    assert scored(deployment, respelt)[drawn].equals(expected)
    assert one_by_one(deployment, respelt)[drawn].equals(expected)


@pytest.mark.parametrize("has_both_cases", [False, True])
def test_letter_case_matters_to_a_cooldown_once_a_list_shows_that_it_does(deploy, has_both_cases):
    log = LOG.assign(person="a" + LOG.person.astype(str))
    people = PEOPLE.assign(person="A" + PEOPLE.person.astype(str), sent="2024-03-11")
    if has_both_cases:
        people = pd.concat([people, people.assign(person=log.person)], ignore_index=True)
    waits = deploy(cooldown="4w").score(people, "auto", 0, log).propensity_none.to_numpy() == 1
    assert (waits[-3000:] == (LOG.arm[:3000] != "none")).all()
    assert not waits[:-3000].any()


def test_a_few_padded_copies_leave_the_cooldown_on_for_everybody_else(deploy):
    log = LOG[:3000].assign(person=LOG.person.map("{:07d}".format))
    people = PEOPLE.assign(person=PEOPLE.person.astype(str), sent="2024-03-11")
    people = pd.concat([people, people[:60].assign(person=log.person)], ignore_index=True)
    waits = deploy(cooldown="4w").score(people, "auto", 0, log).propensity_none == 1
    assert (waits[60:3000] == (log.arm[60:] != "none")).all()


def test_a_log_tells_ids_apart_by_case_though_only_one_of_each_pair_was_contacted(deploy):
    number, is_treated = (LOG.person // 2).astype(str), LOG.person % 2 == 0
    log = LOG.assign(person=np.where(is_treated, "a", "A") + number)
    log["arm"] = np.where(is_treated, "a", "none")
    people = PEOPLE.assign(person="A" + PEOPLE.person.astype(str), sent="2024-03-11")
    assert (deploy(cooldown="4w").score(people, "auto", 0, log).propensity_none < 1).all()
