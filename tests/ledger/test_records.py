"""Whatever the ledger accepted can be read back, and what was taken back stays so."""

import json
import os
import shutil
from contextlib import closing
from datetime import UTC
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from liftgate.core.errors import SettingsError, StorageError
from liftgate.decision.contacts import Contacts
from liftgate.experiment import read_experiment
from liftgate.ledger import events, joined, recording
from liftgate.ledger.ledger import Ledger, copy_ledger
from liftgate.ledger.recording import Recorder
from liftgate.project.inputs import note_input, todays_log
from liftgate.project.sent import decision_log, policies_of, sent_since
from liftgate.registry.stores import FolderStore
from liftgate.schema.labels import hash_labels
from liftgate.serving.log import DecisionLog, Entry
from tests.ledger.shop import START, WEEK, people
from tests.pipeline.projects import command

FORMAT_1 = Path(__file__).parent / "format_1"


def serve(shop, frame, part="090000.000000-1"):
    """As the service ships its decisions."""
    answers = {"policy_version": 1, "propensity": 0.5, "propensity_none": 0.5, "propensity_a": 0.5}
    times = frame.sent_at.map(lambda time: time.tz_localize(UTC).isoformat())
    rows = frame.assign(sent_at=times, assigned_arm=np.resize(["none", "a"], len(frame)), **answers)
    recorder = Recorder(shop.ledger, shop.config.data, policies_of(shop.project))
    recorder.add_served(part, rows.to_dict("records"))


def experiment_of(shop):
    with todays_log(shop.project, shop.config) as path:
        return read_experiment(path, shop.config.data, extra_columns=shop.config.extra_columns)


def test_lists_names_each_list_and_retract_takes_one_back(shop):
    assert all(name in command(shop.root, "lists") for name in shop.names)
    assert "1,000 rows no longer count" in command(shop.root, "lists", "retract", shop.names[0])
    assert shop.totals() == shop.true_totals(but=[1])
    assert "retracted" in command(shop.root, "lists")
    assert "already" in command(shop.root, "lists", "retract", shop.names[0])
    for name, advice in (("scored.csv", "Name one of"), ("../other", "There is no list")):
        refusal = command(shop.root, "lists", "retract", name)
        assert isinstance(refusal, SettingsError)
        assert advice in str(refusal)


@pytest.mark.parametrize("first", ["push", "pull"])
def test_a_deleted_list_stays_deleted_wherever_it_was_copied(shop, tmp_path, first):
    own, remote, early, late = shop.ledger.store, *(FolderStore(tmp_path / name) for name in "abc")
    copy_ledger(own, remote)
    copy_ledger(remote, early)
    own.remove(record := f"lists/{shop.names[1]}.parquet")
    for source, target in [(own, remote), (remote, own)][:: 1 if first == "push" else -1]:
        copy_ledger(source, target)
    for clone in (early, late):
        copy_ledger(remote, clone)
        copy_ledger(clone, own)
        assert [each.is_retracted for each in Ledger(clone).lists()] == [False, True, False]
    assert own.read(record) is None
    assert late.read(record) is None
    assert shop.totals() == shop.true_totals(but=[2])


def test_the_cooldown_knows_who_was_last_treated(shop):
    shop.send(people(1, 4).assign(sent_at=START + 4 * WEEK), ["a", "none"])
    shop.ledger.retract(shop.ledger.find(shop.names[2]), "")
    since = (START + 2 * WEEK).value // 1000
    found = Contacts.among(sent_since(shop.project, shop.config, since)).times
    assert len(found) == 502
    assert found[hash_labels([200_000])[0]] == (START + 4 * WEEK).value // 1000


def test_whatever_the_service_accepted_is_read_back_whole(shop):
    odd = pd.Series(["7713377,5", 2.5, "3.25", None, 1, "1,500", "lots"], dtype=object)
    serve(shop, people(1, 7).assign(customer=[1, "2", 3.0, "d", 5, 6, 2**63 + 1], x=odd, z=odd))
    crowd = people(2, 10_000).assign(customer=lambda frame: frame.customer + 10_000)
    serve(shop, crowd.assign(z=[f"level {number}" for number in range(len(crowd))]))
    command(shop.root, "lists", "accept", "service-2024-03-18")
    pd.read_csv(shop.log).assign(region="north", new=1.5, ok=1).to_csv(shop.log, index=False)
    shop.set("report", by=["region"])
    shop.set("data", features=["x", "z", "new"])
    shop.set("policy", eligible={"a": "ok"})
    assert experiment_of(shop).rows == 4000 + 7 + 10_000
    read = shop.next_log()["service-2024-03-11.parquet"]
    np.testing.assert_array_equal(read.x, [7713377.5, 2.5, 3.25, np.nan, 1, 1500, np.nan])


def test_somebody_who_is_decided_again_in_one_wave_is_no_repeated_id(shop):
    pd.read_csv(shop.log).assign(wave="first").to_csv(shop.log, index=False)
    shop.set("data", strata="wave")
    for hours in (0, 1, 30):
        times = START + WEEK + pd.Timedelta(hours=hours)
        again = people(1, 4).assign(customer=np.roll([1, 2, 3, 4], hours), sent_at=times)
        serve(shop, again.assign(wave="spring"), f"{hours:02}-1")
    experiment = experiment_of(shop)
    assert (experiment.rows, experiment.audit.repeated_ids) == (4008, 0)


def test_lists_from_before_a_cluster_or_a_margin_was_named_stop_no_run(shop):
    log = pd.read_csv(shop.log).assign(home=lambda frame: frame.customer, margin=2.0)
    log.to_csv(shop.log, index=False)
    shop.send(people(1, 4).assign(customer=[1, 2, 3, 4], home=[7, 7, 8, 8], margin=1.0))
    shop.set("data", cluster="home")
    experiment = experiment_of(shop)
    assert (experiment.rows, experiment.audit.clusters_in_two_arms) == (4004, 0)
    shop.set("policy", outcome_value={"column": "margin"})
    assert sum(map(len, shop.next_log().values())) == 1004
    assert "3,000 rows" in shop.printed
    assert "without the column 'margin'" in shop.printed


def test_a_cluster_that_is_drawn_twice_in_a_day_stops_no_run(shop):
    pd.read_csv(shop.log).assign(home=lambda frame: frame.customer).to_csv(shop.log, index=False)
    shop.set("data", cluster="home")
    shop.send(people(1, 2).assign(customer=[1, 2], home=[71, 72]), ["a"])
    serve(shop, people(1, 4).assign(customer=[3, 4, 5, 6], home=[71, 73, 74, 75]), "09-1")
    later = people(1, 2).assign(sent_at=START + WEEK + pd.Timedelta(hours=1))
    serve(shop, later.assign(customer=[7, 8], home=[73, 75]), "10-5")
    experiment = experiment_of(shop)
    assert (experiment.rows, experiment.audit.clusters_in_two_arms) == (4000 + 2 + 3, 0)


def test_a_rule_that_comes_between_two_shipments_holds_only_for_later_requests(shop):
    def decide(first, **fields):
        answer = '{"assigned_arm": "a", "policy_version": 1, "propensity": 0.5}'
        time = (START + WEEK).tz_localize(UTC).isoformat(timespec="microseconds")
        with closing(DecisionLog.open(decision_log(shop.project))) as log:
            for person in range(first, first + 3):
                request = json.dumps({"customer": person, "x": 1, **fields, "sent_at": time})
                log.add(Entry(time, str(person), 1, "a", answer, request))

    decide(1)
    decide(4, ok=True, margin=2.0)
    shop.set("data", eligible={"a": "ok"})
    assert shop.next_log()["service-2024-03-11.parquet"].ok.tolist() == [1] * 6
    shop.set("policy", outcome_value={"column": "margin"})
    assert shop.next_log()["service-2024-03-11.parquet"].margin.tolist() == [2] * 3


def test_a_row_whose_incumbent_is_no_arm_is_left_out(shop):
    serve(shop, people(1, 4).assign(customer=[1, 2, 3, 4], today=["A", "none", None, "fax"]))
    shop.set("promote", incumbent={"column": "today"})
    assert shop.next_log()["service-2024-03-11.parquet"].customer.tolist() == ["1", "2", "3"]
    assert "names no arm" in shop.printed


def test_ids_and_times_may_be_renamed(shop):
    names = {"customer": "client", "sent_at": "drawn"}
    pd.read_csv(shop.log).rename(columns=names).to_csv(shop.log, index=False)
    shop.set("data", id="client", time="drawn")
    shop.set_events(id="customer")
    rows = pd.concat(shop.next_log().values())
    assert (rows.client.nunique(), rows.drawn.nunique()) == (4000, 4)
    assert rows.y.sum() == shop.orders.y.sum()


def test_a_run_reads_only_what_is_new(shop, monkeypatch):
    def reading(module, name):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *args: read.append(name) or real(*args))

    read = []
    serve(shop, people(1, 50).assign(customer=range(50)))
    first = note_input(shop.project, shop.config)
    for module, name in ((events, "folded_ids"), (joined, "_write"), (recording, "write_table")):
        reading(module, name)
    assert (note_input(shop.project, shop.config), read) == (first, [])
    serve(shop, people(2, 50).assign(customer=range(50)))
    assert note_input(shop.project, shop.config) != first
    assert read == ["write_table", "_write"]


def test_records_of_format_1_move_in_whole(shop):
    shutil.rmtree(sent := shop.ledger.store.folder)
    shutil.copytree(FORMAT_1 / "sent", sent)
    decision_log(shop.project).parent.mkdir()
    shutil.copy(FORMAT_1 / "log.sqlite", decision_log(shop.project))
    expected = pd.read_csv(FORMAT_1 / "expected.csv", parse_dates=["sent_at"])
    bought = expected[expected.y > 0].assign(at=lambda f: f.sent_at.dt.tz_localize(None) + WEEK / 2)
    others = shop.orders.customer.mask(shop.orders.customer >= 200_000, 1)
    shop.export(pd.concat([shop.orders.assign(customer=others), bought[list(shop.orders)]]))
    for _ in range(2):
        found = pd.concat([frame for name, frame in shop.next_log().items() if "log." not in name])
        found = found[expected.columns].reset_index(drop=True).astype(expected.dtypes)
        pd.testing.assert_frame_equal(found, expected)
    assert [each.rows for each in shop.ledger.lists()] == [30, 15, 15, 30]
    next((sent / "lists").iterdir()).unlink()
    assert 1 not in shop.totals()


def test_records_of_a_later_format_are_refused(shop):
    shop.ledger.store.write("format.json", b'{"format": 3}')
    with pytest.raises(StorageError, match="Upgrade"):
        shop.next_log()


def test_a_list_that_is_added_while_the_ledger_is_listed_is_not_taken_for_deleted(
    shop, monkeypatch
):
    ledger, walk = shop.ledger, os.walk
    (sent, *_), added = ledger.lists(), []

    def while_lists_are_added(top):
        for entry in walk(top):
            yield entry
            added.append(f"lists/later-{len(added)}")
            ledger.append(added[-1], sent.paths()[0], sent.contents[0])

    monkeypatch.setattr(os, "walk", while_lists_are_added)
    seen = Ledger(ledger.store)
    assert len(seen.lists()) > 3
    assert not seen.deleted()


def test_callers_that_spell_an_id_in_two_ways_take_no_event_from_it(shop):
    shop.ledger.retract(shop.ledger.find(shop.names[0]), "")
    shop.send(people(1).assign(customer=lambda frame: frame.customer.map("{:09d}".format)))
    spellings = [form.format(id) for id in people(1).customer[:200] for form in ("{}", "{:09d}")]
    serve(shop, people(3, 400).assign(customer=spellings))
    assert shop.totals()[1] == shop.true_totals()[1]
