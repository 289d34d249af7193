"""A whole programme, played at random through the commands' own functions.

It is short and seeded. With LIFTGATE_PROGRAMME_MINUTES it plays one year after another for that
long. LIFTGATE_PROGRAMME_SEED gives the first seed, and LIFTGATE_PROGRAMME_STEPS each one's length.
"""

import json
import math
import os
import re
import secrets
import shutil
import time
from contextlib import suppress
from copy import deepcopy
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pandas as pd
import pytest
from dvc.repo import Repo
from hypothesis import HealthCheck, Phase, assume, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from liftgate.core.errors import DataError, NotEstimableError, SettingsError
from liftgate.dashboard.site import Site
from liftgate.jobs.earnings import earnings, refresh_statement
from liftgate.jobs.score import score
from liftgate.jobs.serve import ChampionWatcher
from liftgate.ledger.accounts import DateRange
from liftgate.project import remote
from liftgate.project.config import load_config
from liftgate.project.outcomes import matured_lists
from liftgate.project.sent import decision_log, open_ledger, ship_decisions
from liftgate.serving.log import DecisionLog
from liftgate.serving.settings import QuotaPeriod
from tests.ledger.programme import (
    BASKET,
    CUSTOMERS,
    DAY,
    FIRST_MONDAY,
    NEW_OFFER,
    OFFERS,
    REGULARS,
    WEEK,
    Orders,
    customers,
    lift,
)
from tests.pipeline.projects import Folder, command

pytestmark = pytest.mark.slow

LIST_ROWS, REQUESTS = 900, 300
TERMS = {
    "costs": [{"small": 0.2, "large": 0.6}, {"small": 0.5, "large": 0.3}],
    "max_share": [None, 0.5],
    "budget": [None, 0.25],
    "capacity": [{}, {"large": 130}],
    "eligible": [{}, {"*": "contactable"}],
    "closed": [[], ["small"], ["large"]],
    "cooldown": [None, "2w"],
    "global_holdout": [None, 0.1],
}
ANY_TERMS = st.fixed_dictionaries({key: st.sampled_from(TERMS[key]) for key in TERMS})
FAULTS = ["late", "short", "a week absent", "zero-padded", "a few respelt", "misspelt", "twice"]
MINUTES = float(os.environ.get("LIFTGATE_PROGRAMME_MINUTES", 0))
WEEKS = st.fixed_dictionaries(
    {
        "explore": st.sampled_from(["auto", "auto", 0.3, 0.0]),
        "serves": st.booleans(),
        "fault": st.sampled_from([None] * 4 + FAULTS),
        "runs": st.booleans(),
    }
)


class TimeIsUp(BaseException):
    """Ends a long run. Hypothesis would take an ordinary exception for a failure."""


def step(**strategies):
    """A rule, after which a week usually passes. Hypothesis switches off rules at random, so a rule
    of its own would leave many programmes without a week."""

    def decorate(action):
        def act(self, week, pauses, choices):
            if time.monotonic() > self.deadline:
                raise TimeIsUp
            print(f"Week {self.week}: {action.__name__} {choices}, then {not pauses and week}")
            action(self, **choices)
            if not pauses:
                self.play_a_week(**week)

        act.__name__, pauses = action.__name__, st.sampled_from([False, False, True])
        return rule(week=WEEKS, pauses=pauses, choices=st.fixed_dictionaries(strategies))(act)

    return decorate


@pytest.fixture(scope="module")
def launched(tmp_path_factory):
    """The project after its first experiment and run, its orders, and that experiment."""
    parent, random = tmp_path_factory.mktemp("programme"), np.random.default_rng(0)
    orders, log = Orders(parent / "orders", random), customers(range(CUSTOMERS))
    log = log.assign(sent_at=FIRST_MONDAY, arm=random.choice(["none", *OFFERS], len(log)))
    log["y"] = orders.answer(log, log.arm, FIRST_MONDAY, 0)
    orders.from_passers_by(FIRST_MONDAY)
    orders.from_passers_by(FIRST_MONDAY + WEEK)
    orders.export(FIRST_MONDAY + WEEK + DAY, 1, None)
    folder = Folder.make(parent, log)
    roles = {"id": "customer", "time": "sent_at", "outcome_window": "7d", "offers": OFFERS}
    places = {"path": "../export/log.csv", "events": {"path": "../orders", "time": "at"}}
    folder.set("data", **roles, **places, as_of=str((FIRST_MONDAY + WEEK + DAY).date()))
    folder.set("train", base="linear")
    folder.set("policy", costs=TERMS["costs"][0])
    with Repo(str(folder.root)) as repository, repository.config.edit() as config:
        # DVC stores this relative to the project, so each copy has a remote of its own.
        store = {"url": os.path.relpath(parent / "remote")}
        config["core"]["remote"], config["remote"]["store"] = "store", store
    assert folder.run_stages()["promoted"]
    return folder, orders, log


class Programme(RuleBasedStateMachine):
    def __init__(self, folder, orders, log, deadline):
        super().__init__()
        self.deadline = deadline
        self.home = Path(mkdtemp(prefix="liftgate-programme-"))
        shutil.copytree(folder.root.parent, self.home, dirs_exist_ok=True)
        self.folder, self.orders = Folder(self.home / folder.root.name), deepcopy(orders)
        self.orders.folder = self.home / "orders"
        self.first_log = log.rename(columns={"arm": "assigned_arm"})
        # By name: the rows of each list that went out and was not taken back.
        self.sent, self.week, self.fault, self.service = {}, 1, None, None

    @initialize(world=st.integers(0, 10**6), terms=ANY_TERMS)
    def begin(self, world, terms):
        # Hypothesis starts with the simplest programme, which repeats one step.
        assume(world > 0)
        print(f"World {world}, with {terms}")
        Programme.draws = self.random = self.orders.random = np.random.default_rng(world)
        self.folder.set("policy", **terms)

    def teardown(self):
        self.stop_service()
        shutil.rmtree(self.home)

    @property
    def project(self):
        return self.folder.project

    @property
    def config(self):
        return load_config(self.project.params)

    @property
    def monday(self):
        return FIRST_MONDAY + self.week * WEEK

    @property
    def history(self):
        return self.folder.registry.history()

    # A week

    def play_a_week(self, explore, serves, fault, runs):
        people = customers(self.random.choice(CUSTOMERS, LIST_ROWS, replace=False))
        scored = self.score(people.assign(sent_at=self.monday), explore)
        if scored is not None:
            name = max(
                each.name for each in open_ledger(self.project).lists() if not each.is_service
            )
            self.went_out(name, scored, self.monday, is_list=True)
        if serves:
            self.serve()
        self.week += 1
        self.orders.from_passers_by(self.monday)
        self.folder.set("data", as_of=str((self.monday + DAY).date()))
        self.export(fault)
        if runs:
            self.run()

    @step(fault=st.sampled_from([None, *FAULTS]))
    def export_again(self, fault):
        self.export(fault)

    @step()
    def run_again(self):
        self.run()

    def export(self, fault):
        self.fault = fault
        self.orders.export(self.monday + DAY, self.week, fault)

    def run(self):
        if self.fault == "twice":
            with pytest.raises(DataError, match="count twice"):
                self.folder.run_stages()
        else:
            assert self.folder.run_stages()["status"] != "failed"

    def score(self, people, explore, trial=False):
        """None if there is no policy to score with."""
        source, target = self.home / "people.csv", self.home / "scored.csv"
        people.to_csv(source, index=False)
        try:
            score(self.project, source, target, None, explore, self.week, trial)
        except SettingsError as error:
            if self.history.champion is None and "No policy is in use" in str(error):
                return None
            raise
        return pd.read_csv(target)

    def serve(self):
        """New people, some from the lists, and on the next day one who has opted out."""
        ids = 10_000 + self.week * REQUESTS + np.arange(REQUESTS)
        ids[:20] = self.random.choice(REGULARS, 20, replace=False)
        answered = self.ask(customers(ids), self.monday + DAY)
        treated = answered[:20].query("assigned_arm != 'none'").customer[:1]
        if self.config.policy.eligible and len(treated):
            self.ask(customers(treated).assign(contactable=False), self.monday + 2 * DAY)

    def ask(self, people, now):
        watcher, log = self.running_service()
        requests = people.drop(columns="region").to_dict("records")
        requests[0]["x"] = f"{requests[0]['x']:.1f}".replace(".", ",")
        (answers,) = watcher.decider.answer([requests], log, now.to_pydatetime())
        assert isinstance(answers, list), answers
        answered = people.join(pd.DataFrame(map(json.loads, answers)))
        if watcher.decider.deployment is not None:
            self.went_out(f"service-{now.date()}", answered, now, is_list=False)
        return answered

    def running_service(self):
        if self.service is None:
            watcher = ChampionWatcher(self.project, "auto", QuotaPeriod.week)
            self.service = watcher, DecisionLog.open(decision_log(self.project))
        self.service[0].look()
        self.service[0].read_contacts()
        return self.service

    def went_out(self, name, rows, now, is_list):
        rows = rows.assign(sent_at=now)
        self.require_limits(rows, now, is_list)
        self.orders.answer(rows, rows.assigned_arm, now, self.week)
        self.sent[name] = rows

    def require_limits(self, rows, now, is_list):
        terms, treated = self.config.policy, rows[rows.assigned_arm != "none"]
        assert not treated.assigned_arm.isin(terms.closed).any()
        assert not terms.eligible or treated.contactable.all()
        for arm, most in terms.capacity.items():
            assert (treated.assigned_arm == arm).sum() <= most
        # The service keeps the limits per person only on average.
        if is_list and terms.max_share is not None:
            assert len(treated) <= terms.max_share * len(rows)
        if is_list and terms.budget is not None:
            assert self.costs(rows).sum() <= terms.budget * len(rows) + 1e-6
        if terms.cooldown:
            before = pd.concat([self.first_log, *self.sent.values()])
            cooling = (before.assigned_arm != "none") & (before.sent_at > now - 2 * WEEK)
            assert not treated.customer.isin(before.customer[cooling]).any()
        if terms.global_holdout:
            assert not treated.global_holdout.any()
            before = pd.concat([rows, *self.sent.values()]).dropna(subset="global_holdout")
            assert before.groupby("customer").global_holdout.nunique().max() == 1

    def costs(self, rows):
        costs = {arm: cost.fixed for arm, cost in self.config.policy.costs.items()}
        return rows.assigned_arm.map(costs).fillna(0.0)

    # Changes of mind

    @step(terms=ANY_TERMS)
    def change_terms(self, terms):
        self.folder.set("policy", **terms)

    @step(by=st.sampled_from([["region"], []]), features=st.sampled_from(["x z age", "x z"]))
    def change_columns(self, by, features):
        self.folder.set("report", by=by)
        self.folder.set("data", features=features.split())

    @step()
    def add_an_offer(self):
        self.folder.set("data", offers=OFFERS | NEW_OFFER)

    @step(approval=st.sampled_from(["manual", "automatic"]))
    def set_approval(self, approval):
        self.folder.set("promote", approval=approval)

    @step(age=st.integers(0, 3), share=st.sampled_from([0.3, 1.0]))
    def promote(self, age, share):
        history = self.history
        others = [number for number in self.folder.registry.numbers() if number != history.champion]
        if others:
            number = history.awaiting or others[-1 - age % len(others)]
            self.by_hand("promote", number, "--share", share, "--reason", "A hunch.")

    @precondition(lambda self: self.history.champion is not None)
    @step()
    def roll_back(self):
        self.by_hand("rollback")

    def by_hand(self, *arguments):
        before = self.history
        if not isinstance(command(self.folder.root, "registry", *arguments), str):
            assert self.history == before

    @precondition(lambda self: self.sent)
    @step(age=st.integers(0, 5), by_deleting=st.booleans())
    def take_a_list_back(self, age, by_deleting):
        name = list(self.sent)[-1 - age % len(self.sent)]
        if by_deleting and not name.startswith("service"):
            open_ledger(self.project).store.remove(f"lists/{name}.parquet")
        else:
            assert "Retracted" in command(self.folder.root, "lists", "retract", name)
        del self.sent[name]

    # Machines

    @step()
    def restart_the_service(self):
        self.stop_service()

    def stop_service(self):
        if self.service is not None:
            self.service[1].close()
        self.service = None

    @step()
    def move_to_a_new_clone(self):
        self.stop_service()
        ship_decisions(self.project)
        remote.push(self.project, allow_missing=True)
        self.folder = self.folder.clone(Path(mkdtemp(dir=self.home)))

    # What must hold after every step

    @invariant()
    def the_books_are_true(self):
        if self.fault == "twice":
            with pytest.raises(DataError, match="count twice"):
                earnings(self.project, DateRange())
            return
        lists = {each["name"]: each for each in refresh_statement(self.project)["lists"]}
        live = {name: each for name, each in lists.items() if each["state"] != "retracted"}
        assert {name: each["arms"] for name, each in live.items()} == {
            name: rows.assigned_arm.value_counts().to_dict() for name, rows in self.sent.items()
        }
        known = self.known_outcomes()
        for name, rows in self.sent.items():
            if name in known:
                assert known[name].y.tolist() == self.orders.outcomes(rows).tolist(), name
            elif self.fault in (None, "zero-padded", "a few respelt"):
                assert rows.sent_at[0] + WEEK > (self.monday + DAY).normalize(), live[name]
        self.require_true_earnings(live, {name: self.sent[name] for name in known})

    def known_outcomes(self):
        with matured_lists(self.project, self.config) as folder:
            files = folder.iterdir() if folder else ()
            return {file.stem.removeprefix("list-"): pd.read_parquet(file) for file in files}

    def require_true_earnings(self, live, known):
        try:
            result = earnings(self.project, DateRange())
        except NotEstimableError:
            assert not any(each["counted"] for each in live.values())
            return
        assert result.rows + sum(result.not_counted.values()) == sum(map(len, self.sent.values()))
        counted = [known[name] for name, each in live.items() if each["counted"]]
        if counted:
            rows = pd.concat(counted).dropna(subset="propensity")
            truth = (BASKET * lift(rows, rows.assigned_arm.to_numpy()) - self.costs(rows)).sum()
            assert abs(result.total.value - truth) < 5 * result.total.standard_error
        if result.holdout is not None:
            rows = pd.concat(known.values(), ignore_index=True).dropna(subset="global_holdout")
            net = self.orders.outcomes(rows) - self.costs(rows)
            assert result.holdout.rows + result.holdout.other_rows == len(rows)
            assert result.holdout.mean == pytest.approx(
                net[~rows.global_holdout.astype(bool)].mean()
            )

    @invariant()
    def all_agree_on_what_is_in_use(self):
        champion, rollout = self.history.champion, self.history.rollout
        in_use = {champion, rollout and rollout.version} - {None}
        scored = self.score(customers(range(60)), 0.0, trial=True)
        assert in_use == (set() if scored is None else set(scored.policy_version) - {0})
        if self.service is not None and in_use:
            assert set(self.running_service()[0].decider.versions) == in_use
        page = re.sub(r"<[^>]+>", "", Site(self.project).page("index.html"))
        assert rollout or f"{f'Version {champion}' if champion else 'No policy'} is in use" in page
        if (report := self.project.reports / "report.html").exists():
            assert self.folder.report("decision")["champion"] == champion
            assert (
                f"In use: {f'version {champion}' if champion else 'no policy'}"
                in report.read_text()
            )


@pytest.mark.timeout(60 * (15 + MINUTES))
def test_a_programme_keeps_its_rules_and_its_books(launched, monkeypatch):
    # The service draws from the operating system's randomness.
    monkeypatch.setattr(secrets, "SystemRandom", lambda: Programme.draws)
    deadline = time.monotonic() + 60 * MINUTES if MINUTES else math.inf
    first = int(os.environ.get("LIFTGATE_PROGRAMME_SEED", 0))
    options = settings(
        max_examples=1,
        stateful_step_count=int(os.environ.get("LIFTGATE_PROGRAMME_STEPS", 78 if MINUTES else 10)),
        phases=[Phase.generate],
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    with suppress(TimeIsUp):
        for number in count(first) if MINUTES else [first]:
            print(f"Seed {number}")
            programme = seed(number)(partial(Programme, *launched, deadline))
            run_state_machine_as_test(programme, settings=options)
