"""The service's decisions, limits and log, without a server."""

import gzip
import json
from collections import Counter
from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest
from scipy import stats

from liftgate.core.errors import DataError
from liftgate.jobs.serve import ChampionWatcher
from liftgate.registry.stores import FolderStore
from liftgate.serving import log as logs
from liftgate.serving.decider import Decider
from liftgate.serving.log import DecisionLog, ship
from liftgate.serving.requests import RefusedError
from liftgate.serving.settings import Period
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
    assert ChampionWatcher(folder.project, 0.0, Period.week).decider().deployment.number == 1
    with pytest.raises(DataError, match="'propensity'"):
        ChampionWatcher(folder.project, 0.1, Period.week).decider()


def test_each_decision_is_shipped_once_with_only_the_named_fields(tree, log, tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "_ROWS_PER_FILE", 4)
    store, answers = FolderStore(tmp_path / "sent"), []
    for seed, now in ((1, MONDAY), (2, datetime.now(UTC))):
        asking = [person | {"mail": "ann@example.com"} for person in records(people(8, seed))]
        answers += ask(decider(tree, 0.5), log, asking, now).assigned_arm.tolist()
        for _ in range(2):
            ship(tmp_path / "log.sqlite", store)
    lines = b"".join(gzip.decompress(store.read(name)) for name in store.sizes()).splitlines()
    assert sorted(json.loads(line)["assigned_arm"] for line in lines) == sorted(answers)
    assert not any(b"ann@" in line for line in lines)
    assert log.connection.execute("SELECT count(*) FROM decisions").fetchone() == (8,)
