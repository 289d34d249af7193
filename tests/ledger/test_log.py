"""How the first experiment and the lists since become the next log."""

import pandas as pd
import pytest

from liftgate.core.errors import DataError, SettingsError
from liftgate.project.outcomes import matured_lists, with_outcomes
from liftgate.project.sent import sending
from liftgate.sources.places import target_of
from tests.ledger.shop import START, WEEK, frames, people


def last_list(shop):
    return shop.next_log().get(f"list-{shop.names[-1]}.parquet")


def test_a_list_joins_the_log_when_its_window_has_passed(shop):
    shop.set("data", as_of="2024-04-01")
    assert shop.totals() == shop.true_totals(but=[3])
    assert "outcome_window has not passed" in shop.printed
    shop.set("data", as_of="2024-04-02")
    assert shop.totals() == shop.true_totals()
    shop.set("data", as_of="2024-03-10")
    with pytest.raises(DataError, match="outcome_window has not passed"):
        shop.next_log()


def test_a_list_without_a_time_is_dated_when_it_is_scored(shop):
    before = pd.Timestamp.now("UTC")
    shop.send(people(9, 2).drop(columns="sent_at"))
    assert last_list(shop) is None
    later = str(before.date() + pd.Timedelta(days=9))
    shop.set("data", as_of=later)
    shop.set_events(complete_until=later)
    assert before <= last_list(shop).sent_at[0] <= pd.Timestamp.now("UTC")
    assert "set data.time_zone" in shop.printed


@pytest.mark.parametrize("cooldown", [None, "1d"])
def test_only_what_went_out_and_explored_is_learned_from(shop, cooldown):
    def send(ids, hours, *arm, **options):
        frame = people(1, len(ids)).assign(customer=ids, sent_at=START + pd.Timedelta(hours=hours))
        shop.send(frame, *arm, **options)

    shop.set("policy", cooldown=cooldown)
    send([1, 2, 2], 24, ["a"])
    send([1], 25, ["none"])
    send([2], 26, ["none"], keep=False)
    send([3], 27, ["a"], explored=False)
    send([100_000], 0, ["a"])
    shop.set("policy", cooldown=None if cooldown else "1d")
    sent = pd.concat([frame for name, frame in shop.next_log().items() if "list-" in name])
    sent = sent[sent.sent_at.dt.tz_localize(None) < START + WEEK]
    counted = dict(zip(sent.customer, sent.assigned_arm, strict=True))
    assert (len(sent), counted) == (2, {"1": "a" if cooldown else "none", "2": "a"})
    with matured_lists(shop.project, shop.config) as lists:
        assert sum(map(len, frames(lists).values())) == 3004


def test_a_list_that_could_not_be_joined_is_refused_before_it_is_written(shop):
    (shop.root / "scored.csv").unlink()
    faults = {
        "names nobody": {"customer": [1, None]},
        "sent_at": {"sent_at": "soon"},
        "time_zone": {"sent_at": ["2024-03-11 09:00", "2024-03-11T09:00Z"]},
    }
    for fault, columns in faults.items():
        with pytest.raises(DataError, match=fault):
            shop.send(people(1, 2).assign(**columns))
    assert not (shop.root / "scored.csv").exists()
    assert len(shop.ledger.lists()) == 3


def test_a_logs_own_outcomes_stand_only_before_the_events(shop):
    log = pd.read_csv(shop.log).assign(y=7)
    early = [log.assign(sent_at=START - days * WEEK / 7) for days in (28, 5)]
    pd.concat([*early, log]).to_csv(shop.log, index=False)
    assert shop.totals() == shop.true_totals() | {-4: 7000, -1: 7000}
    assert not shop.printed


def test_a_blank_stratum_is_the_date(shop):
    pd.read_csv(shop.log).assign(wave="first").to_csv(shop.log, index=False)
    shop.set("data", strata="wave")
    shop.send(people(1, 2).assign(customer=[1, 2], wave=["spring", None]))
    assert last_list(shop).wave.tolist() == ["spring", "2024-03-11"]


def test_a_propensity_that_came_with_the_input_is_not_exploring(shop):
    shop.send(people(1, 2).assign(customer=[1, 2], propensity=0.3), explored=False)
    assert last_list(shop) is None


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_scores_never_replace_the_events(shop, scheme):
    target = target_of(f"{scheme}{shop.root}/orders/orders.csv", None)
    with pytest.raises(SettingsError, match="part of the events"):
        sending(shop.project, shop.config, shop.log, target).__enter__()


def test_people_who_were_never_drawn_need_no_time(shop):
    shop.log.write_text(shop.log.read_text() + "4,1,a,,\n")
    assert len(shop.next_log()["log.csv.parquet"]) == 1000
    shop.log.write_text(shop.log.read_text() + "5,1,a,,none\n")
    with pytest.raises(DataError, match="'sent_at', row 1002"):
        shop.next_log()


def test_a_monitored_batch_gets_its_outcomes(shop):
    with with_outcomes(shop.project, shop.config, shop.root / "scored.csv") as joined:
        assert frames(joined)["scored.csv.parquet"].y.sum() == shop.true_totals()[3]


def test_a_list_that_is_scored_again_with_padded_ids_counts_once(shop):
    again = people(3)
    shop.send(again.assign(customer=again.customer.map("{:09d}".format)))
    assert shop.totals() == shop.true_totals()
    assert "another decision for the same person and day" in shop.printed


def test_a_cluster_that_two_lists_of_a_day_spell_differently_is_drawn_once(shop):
    pd.read_csv(shop.log).assign(home=lambda log: log.customer).to_csv(shop.log, index=False)
    for name in shop.names:
        shop.ledger.retract(shop.ledger.find(name), "")
    shop.set("data", cluster="home")
    both = people(1).assign(home=[f"{n % 500:0{1 + 8 * (n >= 500)}d}" for n in range(1000)])
    shop.send(both[:500])
    shop.send(both[500:])
    assert sum(map(len, shop.next_log().values())) == 1000 + 500
