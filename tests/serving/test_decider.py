"""The service's decisions, limits and log, without a server."""

import json
from collections import Counter
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import stats

from liftgate.core.errors import DataError
from liftgate.decision.contacts import Contacts, Mailing, draws_of
from liftgate.jobs.serve import ChampionWatcher
from liftgate.schema.ids import Clashes
from liftgate.schema.rows import Rows
from liftgate.serving import log as logs
from liftgate.serving.decider import Decider
from liftgate.serving.log import DecisionLog, ship
from liftgate.serving.requests import RefusedError
from liftgate.serving.settings import QuotaPeriod
from liftgate.sources.times import microseconds
from tests.helpers import trial
from tests.pipeline.projects import Folder
from tests.serving.helpers import deployed, people, records

MONDAY = datetime(2024, 3, 4, 9, tzinfo=UTC)


@pytest.fixture
def log(tmp_path):
    opened = DecisionLog.open(tmp_path / "log.sqlite")
    yield opened
    opened.close()


def decider(tree, explore=0.0, number=1, **settings):
    return Decider(deployed(tree, number, **settings), tree[1], explore=explore)


def ask(by, log, asking, now=MONDAY):
    return pd.DataFrame(map(json.loads, by.answer([asking], log, now)[0]))


def test_logged_chances_are_the_true_ones(tree, log):
    frame = people(6000, seed=1)
    answers = ask(decider(tree, 0.3, eligible={"call": "may_call"}), log, records(frame))
    assert "call" not in set(answers.assigned_arm[~frame.may_call])
    chances = answers[["propensity_none", "propensity_mail", "propensity_call"]]
    for expected, group in answers.groupby(list(chances)):
        for arm, chance in zip(("none", "mail", "call"), expected, strict=True):
            given = group[group.assigned_arm == arm]
            assert (given.propensity == chance).all()
            assert stats.binomtest(len(given), len(group), chance).pvalue > 1e-7


def test_a_person_keeps_their_arm_for_the_period_and_the_version(tree, log):
    asking, exploring = records(people(300, seed=1)), decider(tree, 1.0)
    first = ask(exploring, log, asking + asking)
    assert first[:300].equals(first[300:].reset_index(drop=True))
    respelled = [
        {k.upper(): v for k, v in p.items()} | {"CUSTOMER": f"{p['customer']}.0"} for p in asking
    ]
    assert ask(exploring, log, respelled, MONDAY + timedelta(6)).equals(first[:300])
    assert not ask(exploring, log, asking, MONDAY + timedelta(7)).equals(first[:300])
    assert set(ask(decider(tree, number=2), log, asking, MONDAY + timedelta(7)).policy_version) == {
        2
    }


def test_opting_out_overrules_an_earlier_answer(tree, log):
    by, frame = decider(tree, eligible={"call": "may_call"}), people(100, seed=1)
    assert "call" in set(ask(by, log, records(frame)).assigned_arm)
    assert "call" not in set(ask(by, log, records(frame.assign(may_call=False))).assigned_arm)


@pytest.mark.parametrize("explore", [0.0, 0.2])
def test_limits_hold_in_each_period_across_restarts_and_versions(tree, tmp_path, explore):
    limits = {"costs": {"call": 0.3, "mail": 0.1}, "capacity": {"call": 20}, "total_budget": 16}
    for week in (0, 1):
        given = Counter()
        for day in range(6):
            log = DecisionLog.open(tmp_path / "log.sqlite")
            by = decider(tree, explore, 1 + day // 3, **limits, list_size=100)
            asking, now = records(people(100, 1 + day)), MONDAY + timedelta(7 * week + day)
            ask(by, log, asking[:50], now)
            answers = ask(by, log, asking, now)
            given.update(answers.assigned_arm)
            log.close()
        assert given["call"] == 20
        assert 0.3 * given["call"] + 0.1 * given["mail"] == pytest.approx(16, abs=0.11)
        assert 0.3 * given["call"] + 0.1 * given["mail"] <= 16 + 1e-9
        assert not explore or (answers.propensity == 1).all()


def under(tree, **data):
    return tree[0], tree[1].model_copy(update=data)


def test_the_cooldown_counts_the_services_own_contacts_and_those_of_lists(tree, log):
    timed, frame = under(tree, time="sent_at"), people(200, seed=1)
    listed, last_week = frame.index < 50, np.full(50, microseconds(MONDAY - timedelta(7)))
    padded = (
        frame.customer[listed].astype(str).str.upper().str.replace(r"(\d+)", r"00\1", regex=True)
    )
    sent = Rows(pa.table({"customer": padded, "assigned_arm": ["mail"] * 50}))
    contacts = Contacts.among([Mailing(50, Clashes(), draws_of(sent, last_week, timed[1]))])
    by = replace(decider(timed, 0.2, cooldown="3w"), contacts=lambda: contacts)
    weeks = [ask(by, log, records(frame), MONDAY + timedelta(7 * week)) for week in range(5)]
    last = pd.Series(-1, frame.index).where(listed, -9)
    for week, answers in enumerate(weeks):
        assert (answers.propensity_none == 1).equals(week - last < 3)
        last = last.mask(answers.assigned_arm != "none", week)
    assert (weeks[3].assigned_arm != "none").any()


def test_the_global_holdout_and_closed_arms_hold_while_exploring(tree, log):
    by, frame = decider(tree, "auto", global_holdout=0.3, closed=["call"]), people(500, seed=1)
    answers = ask(by, log, records(frame))
    assert answers.global_holdout.mean() == pytest.approx(0.3, abs=0.07)
    assert set(answers.assigned_arm[answers.global_holdout]) == {"none"}
    assert set(answers.assigned_arm) == {"none", "mail"}
    assert (answers.propensity_mail > 0).equals(~answers.global_holdout)


def test_a_rollout_reaches_its_share_and_keeps_those_who_had_it(tree, log):
    def on_new_version(share):
        by = Decider(deployed(tree, 2).rolled_out(share, deployed(tree, 1)), tree[1])
        return ask(by, log, records(people(1000, seed=1))).policy_version == 2

    tenth, half = on_new_version(0.1), on_new_version(0.5)
    assert (tenth.mean(), half.mean()) == pytest.approx((0.1, 0.5), abs=0.05)
    assert half[tenth].all()


def test_a_cluster_gets_one_arm_unless_a_member_may_not_have_it(tree, log):
    frame = people(300, seed=1).assign(home=lambda rows: rows.index % 100)
    frame["may_call"] |= frame.index < 200
    by = decider(under(tree, cluster="home"), 0.6, eligible={"call": "may_call"})
    first, second, third = (ask(by, log, records(frame[n : n + 100])) for n in (0, 100, 200))
    drawn = ["assigned_arm", "propensity", "propensity_none"]
    assert second[drawn].equals(first[drawn])
    assert not second.uplift_mail.equals(first.uplift_mail)
    barred = (first.assigned_arm == "call") & ~frame.may_call[200:].to_numpy()
    assert barred.any()
    assert third.assigned_arm.equals(first.assigned_arm.mask(barred, "none"))
    assert sum(log.usage("2024")[0].values()) == 300
    may_call = frame.may_call[200:].to_numpy()
    assert third.propensity_call.equals(first.propensity_call * may_call)
    assert third.propensity_none.equals(first.propensity_none + first.propensity_call * ~may_call)
    assert all(
        row.propensity == row[f"propensity_{row.assigned_arm}"] for _, row in third.iterrows()
    )


def test_a_cluster_that_was_drawn_without_exploring_has_no_chances_later(tree, log):
    frame, by_home = people(40, seed=1).assign(home=[*range(20)] * 2), under(tree, cluster="home")
    first = ask(decider(by_home), log, records(frame[:20]))
    second = ask(decider(by_home, 0.5), log, records(frame[20:]))
    assert second.assigned_arm.equals(first.assigned_arm)
    assert list(second) == list(first)


def test_the_cooldown_holds_within_one_request(tree, log):
    by = decider(under(tree, time="sent_at"), 1.0, cooldown="1w", eligible={"call": "may_call"})
    frame = people(100, seed=1)
    asking = records(pd.concat([frame.assign(may_call=True), frame.assign(may_call=False)]))
    arms = ask(by, log, asking).assigned_arm.to_numpy()
    assert set(arms[100:][arms[:100] == "call"]) == {"none"}


@pytest.mark.parametrize("id", [None, "NULL", " ", "1.23457E+17", 2.0**53, True])
def test_an_id_that_names_nobody_is_refused_where_it_is_needed(tree, log, id):
    person = records(people(1, seed=1))[0] | {"customer": id}
    assert len(ask(decider(tree), log, [person])) == 1
    (refusal,) = decider(tree, global_holdout=0.1).answer([[person]], log)
    assert (refusal.status, "'customer'" in str(refusal)) == (422, True)


def test_a_log_of_the_first_format_keeps_its_answers(tree, tmp_path):
    asking, by = records(people(50, seed=1)), decider(tree, 1.0)
    with closing(DecisionLog.open(tmp_path / "log.sqlite")) as log:
        first = ask(by, log, asking)
        log.connection.executescript("DROP TABLE clusters; PRAGMA user_version = 1")
    with closing(DecisionLog.open(tmp_path / "log.sqlite")) as log:
        assert ask(by, log, asking).equals(first)
        assert log.first_of("1", "2024") is None


def test_exploring_is_paid_for_out_of_the_cap(tree, log):
    answers = ask(decider(tree, 0.2, max_share=0.3), log, records(people(4000, seed=1)))
    assert (1 - answers.propensity_none).mean() == pytest.approx(0.3, abs=0.025)


@pytest.mark.parametrize(
    "value", ["many", [1], {"a": 1}, 1e39, 10**400, "\ud800", "x" * 40_000, ...]
)
def test_a_bad_field_refuses_its_own_request_and_no_other(tree, log, value):
    good, bad = records(people(5, seed=1)), records(people(5, seed=2))
    bad[3]["x"] = value
    if value is ...:
        del bad[3]["x"]
    answers, refusal = decider(tree).answer([good, bad], log, MONDAY)
    assert isinstance(refusal, RefusedError)
    assert refusal.status == 422
    assert str(refusal).startswith("Person 4: ")
    assert "'x'" in str(refusal)
    assert len(answers) == sum(log.usage("2024")[0].values()) == 5


def test_true_for_an_amount_is_logged_as_a_number(tree, log):
    person = records(people(1, seed=1))[0] | {"x": True}
    ask(decider(tree), log, [person])
    assert '"x": 1,' in log.latest(str(person["customer"]), "2024").request


@pytest.mark.slow
def test_a_feature_that_the_logged_chance_would_replace_is_refused(tmp_path):
    frame = trial().rename(columns={"z": "propensity"})
    folder = Folder.make(tmp_path, frame, features=["x", "propensity"])
    folder.run_stages()
    assert ChampionWatcher(folder.project, 0.0, QuotaPeriod.week).decider.version == 1
    with pytest.raises(DataError, match="'propensity'"):
        ChampionWatcher(folder.project, 0.1, QuotaPeriod.week)


def test_each_decision_is_shipped_once_with_only_the_named_fields(tree, log, tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "_ROWS_PER_FILE", 4)
    shipped, answers = [], []
    for seed, now in ((1, MONDAY), (2, datetime.now(UTC))):
        asking = [person | {"mail": "ann@example.com"} for person in records(people(8, seed))]
        answers += ask(decider(tree, 0.5), log, asking, now).assigned_arm.tolist()
        for _ in range(2):
            ship(tmp_path / "log.sqlite", lambda _, rows: shipped.extend(rows), {})
    assert [row["assigned_arm"] for row in shipped] == answers
    assert not any("mail" in row for row in shipped)
    assert log.connection.execute("SELECT count(*) FROM decisions").fetchone() == (8,)
