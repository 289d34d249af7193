"""What sent lists earned, against the known effects of the arms that people really got."""

from datetime import date

import numpy as np
import pandas as pd
import pytest

from benchmarks.earnings import coverage
from liftgate.core.errors import NotEstimableError
from liftgate.jobs.earnings import earnings
from liftgate.jobs.monitor import monitor
from liftgate.ledger.accounts import DateRange
from liftgate.ledger.difference import Difference
from liftgate.project.sent import statement
from tests.monitoring.campaign import COST, effect, people, send, with_outcomes
from tests.pipeline.projects import Folder

pytestmark = pytest.mark.slow


def truth(*waves):
    return sum(((effect(w) - COST) * (w.assigned_arm == "mail")).sum() for w in waves)


@pytest.fixture
def batches(folder):
    (watched := folder.root / "data" / "batches").mkdir(exist_ok=True)
    return watched


def test_the_total_is_what_was_sent_across_versions(folder, batches, random):
    first, second = send(folder, random, 1, 20_000, explore=0.5), send(folder, random, 2, 5_000)
    first.to_csv(batches / "first.csv", index=False)
    second.to_parquet(batches / "second.parquet")
    result = earnings(folder.project, DateRange())
    assert (result.rows, [each.version for each in result.versions]) == (25_000, [1, 2])
    assert abs(result.total.value - truth(first, second)) < 3 * result.total.standard_error
    without_exploring = ((effect(first) - COST) * (first.x > 0)).sum()
    assert result.versions[0].earned.high < without_exploring
    assert folder.report("earnings")["total"]["value"] == result.total.value


@pytest.mark.parametrize("data", [{}, {"id": "person"}])
def test_a_copy_counts_once_and_a_second_sending_twice(folder, batches, random, data):
    folder.set("data", **data)
    everybody = people(random, 3000)
    first, again = (send(folder, random, 1, frame=everybody) for _ in range(2))
    first.to_csv(batches / "first.csv", index=False)
    first.sample(frac=1, random_state=0).to_parquet(batches / "first copy.parquet", index=False)
    first.drop(columns="y").to_csv(batches / "as scored.csv", index=False)
    again.to_csv(batches / "again.csv", index=False)
    result = earnings(folder.project, DateRange())
    assert (result.rows, result.not_counted) == (6000, {})


def test_the_period_chooses_rows_and_the_rest_are_accounted_for(folder, batches, random):
    waves = [
        send(folder, random, 1, 2000).assign(sent=f"2024-03-0{day} 18:00") for day in (1, 2, 3)
    ]
    pd.concat(waves).to_csv(batches / "all.csv", index=False)
    with pytest.raises(NotEstimableError, match=r"data\.time"):
        earnings(folder.project, DateRange(date(2024, 3, 2)))
    folder.set("data", time="sent", id="person")
    pd.concat(waves[1:]).to_csv(batches / "overlap.csv", index=False)
    send(folder, random, 1, 700, explore=0).assign(sent="2024-03-02").to_csv(batches / "sure.csv")
    waiting = send(folder, random, 1, 900).assign(sent="2024-03-03").drop(columns="y")
    waiting.to_csv(batches / "waiting.csv")
    result = earnings(folder.project, DateRange(date(2024, 3, 2), date(2024, 3, 3)))
    assert (result.rows, sorted(result.not_counted.values())) == (4000, [700, 900])
    assert abs(result.total.value - truth(*waves[1:])) < 3 * result.total.standard_error
    with pytest.raises(NotEstimableError, match="No list was sent"):
        earnings(folder.project, DateRange(date(2025, 1, 1)))
    assert not (folder.root / "reports" / "earnings.json").exists()


def test_the_same_people_every_week_are_no_copies(folder, batches, random):
    everybody = people(random, 3000).assign(x=random.uniform(-4, 4, 3000))
    for week in range(3):
        wave = send(folder, random, 1, explore=0.1, frame=everybody)
        wave.assign(y=(wave.y > 6.5) * 1).to_csv(batches / f"week {week}.csv", index=False)
    (batches / "empty.csv").write_text(",".join(wave) + "\n")
    assert earnings(folder.project, DateRange()).rows == 9000


def test_a_lists_own_propensity_is_no_sign_of_exploring(folder, batches, random):
    send(folder, random, 1, 2000).to_csv(batches / "explored.csv", index=False)
    own = people(random, 700).assign(propensity=random.random(700))
    send(folder, random, 1, explore=0, frame=own).to_csv(batches / "sure.csv", index=False)
    result = earnings(folder.project, DateRange())
    ((why, rows),) = result.not_counted.items()
    assert (result.rows, rows, "without --explore" in why) == (2000, 700, True)


def test_chances_that_r_wrote_as_na_are_no_sign_of_exploring(folder, batches, random):
    both = pd.concat([send(folder, random, 1, 2000), send(folder, random, 1, 700, explore=0)])
    both.to_csv(batches / "both.csv", index=False, na_rep="NA")
    result = earnings(folder.project, DateRange())
    assert (result.rows, sum(result.not_counted.values())) == (2000, 700)


def test_blank_outcomes_give_no_figure(folder, batches, random):
    wave = send(folder, random, 1)
    wave.assign(y=wave.y.where(wave.y > 5)).to_csv(batches / "wave.csv", index=False)
    with pytest.raises(NotEstimableError, match="missing_outcome"):
        earnings(folder.project, DateRange())


def test_the_interval_covers_the_truth():
    assert coverage("binary", 2_000, "auto", 50, np.random.default_rng(0), "two_model") >= 0.86


def test_a_campaign_is_valued_by_person_from_its_orders(tmp_path, random):
    def customers(rows, first, day):
        frame = people(random, rows).assign(person=first + np.arange(rows), sent=day)
        return frame.assign(may_mail=random.random(rows) < 0.75)

    def bought(frame, arm):
        return with_outcomes(frame, arm, random)[["person", "sent", "y"]]

    log = customers(4000, 0, "2024-03-01")
    log["arm"] = np.where(log.may_mail, random.choice(["none", "mail"], len(log)), "none")
    folder = Folder.make(tmp_path, log.assign(y=bought(log, "arm").y), features=["x"], id="person")
    log.to_csv(folder.log, index=False)
    (orders := bought(log, "arm")).to_csv(folder.root / "orders.csv", index=False)
    events = {"path": "orders.csv", "time": "sent", "complete_until": "2024-05-01"}
    folder.set(
        "data", time="sent", outcome_window="7d", events=events, eligible={"mail": "may_mail"}
    )
    costs = {"mail": {"fixed": COST, "per_outcome": 0.05}}
    folder.set("policy", outcome_value={"column": "margin"}, costs=costs, capacity={"mail": 4000})
    assert folder.run_stages()["promoted"]
    wave = send(folder, random, 1, frame=customers(20_000, 4000, "2024-04-01"))
    pd.concat([orders, wave[list(orders)]]).to_csv(folder.root / "orders.csv", index=False)
    gain = wave.margin * effect(wave) - 0.05 * (5 + effect(wave)) - COST
    result = earnings(folder.project, DateRange())
    assert result.rows + sum(result.not_counted.values()) == len(wave)
    earned = (gain * (wave.assigned_arm == "mail")).sum()
    assert abs(result.total.value - earned) < 3 * result.total.standard_error < earned / 2
    realised = monitor(folder.project, tmp_path / "scored.parquet").realised_gain
    best = gain[wave.may_mail].nlargest(4000).sum() / len(wave)
    assert abs(realised.value - best) < 3 * realised.standard_error < best / 2


def test_arms_that_a_list_ruled_out_need_no_cost_and_no_chance(tmp_path, random):
    log = people(random, 3000).assign(arm=random.choice(["none", "mail", "call"], 3000))
    folder = Folder.make(tmp_path, with_outcomes(log, "arm", random), features=["x"])
    folder.set("train", base="linear")
    assert folder.run_stages()["promoted"]
    (batches := folder.root / "data" / "batches").mkdir(exist_ok=True)
    folder.set("policy", costs={"mail": {"column": "postage"}}, eligible={"mail": "has_address"})
    waves = []
    for calls in (100_000, 0):
        folder.set("policy", capacity={"call": calls})
        frame = people(random, 6000).assign(has_address=random.random(6000) < 0.7)
        frame["postage"] = np.where(frame.has_address, COST, np.nan)
        waves.append(send(folder, random, 1, frame=frame))
        waves[-1].to_csv(batches / f"{calls}.csv", index=False)
    result = earnings(folder.project, DateRange())
    assert result.rows + sum(result.not_counted.values()) == 12_000
    assert abs(result.total.value - truth(*waves)) < 3 * result.total.standard_error < truth(*waves)


def test_an_arm_that_the_version_does_not_know_is_valued_at_its_cost(folder, batches, random):
    wave = send(folder, random, 1, 4000).rename(columns=lambda name: name.replace("mail", "post"))
    wave.replace({"assigned_arm": {"mail": "post"}}).to_csv(batches / "wave.csv", index=False)
    totals = []
    for cost in (0, 2):
        folder.set("policy", costs={"post": cost})
        totals.append((result := earnings(folder.project, DateRange())).total.value)
    assert result.rows == 4000
    assert totals[0] - totals[1] == pytest.approx(2 * (wave.assigned_arm == "mail").sum(), rel=0.05)


def test_the_holdout_and_a_rollout_are_plain_differences(folder, batches, random):
    folder.set("data", id="person")
    folder.set("policy", global_holdout=0.2)
    folder.registry.promote_by_hand(1, "A trial.", share=0.3)
    everybody = people(random, 3000)
    waves = [send(folder, random, None, explore=share, frame=everybody) for share in (0, 0.2)]
    waves[0].to_csv(batches / "0.csv", index=False)
    assert earnings(folder.project, DateRange()).total is None
    waves[1].to_csv(batches / "1.csv", index=False)
    result, rows = earnings(folder.project, DateRange()), pd.concat(waves)
    rows["net"] = rows.y - COST * (rows.assigned_arm == "mail")
    programme = rows[~rows.global_holdout]
    expected = programme.net.mean() - rows[rows.global_holdout].net.mean()
    assert result.holdout.total.value == pytest.approx(expected * len(programme))
    by_version = programme.groupby("policy_version").net.mean()
    assert result.rollouts[1].per_person.value == pytest.approx(by_version[1] - by_version[2])
    assert "global holdout" in repr(result)
    assert statement(folder.project)["rollouts"] == folder.report("earnings")["rollouts"]
    assert [each["counted"] for each in statement(folder.project)["lists"]] == [0, result.rows]


@pytest.mark.parametrize("shares", [(0.2, 0.2), (0.5, 0.1)])
def test_a_difference_allows_for_people_who_return_and_shares_that_change(shares):
    random, covered = np.random.default_rng(0), 0
    for _ in range(200):
        draw, habit = random.random(400), random.normal(size=400)
        lists = [
            pd.DataFrame({"list": week, "unit": range(400), "is_other": draw < share}).assign(
                value=3 * week + habit + 0.5 * (draw >= share) + 0.3 * random.normal(size=400)
            )
            for week, share in enumerate(shares)
        ]
        found = Difference.of(pd.concat(lists, ignore_index=True)).per_person
        covered += found.low <= 0.5 <= found.high
    assert 180 <= covered <= 198


def test_a_list_and_its_file_with_outcomes_are_one_entry(folder, batches, random):
    folder.set("data", id="person", time="sent")
    folder.set("policy", cooldown="1d")
    folder.log.write_text("person,sent,arm\n1,2024-01-01,none\n")
    frame = people(random, 1000).assign(sent="2024-03-01")
    send(folder, random, 1, frame=frame).to_csv(batches / "wave.csv", index=False)
    earnings(folder.project, DateRange())
    (entry,) = statement(folder.project)["lists"]
    assert (entry["state"], entry["counted"], entry["name"][:2]) == ("known", 1000, "20")


def test_a_list_without_a_file_of_outcomes_is_named_as_not_counted(folder, batches, random):
    folder.set("data", id="person", time="sent")
    folder.set("policy", cooldown="1d")
    folder.log.write_text("person,sent,arm\n1,2024-01-01,none\n")
    frames = (people(random, 1000 + day).assign(sent=f"2024-03-0{day}") for day in (1, 3, 5))
    *joined, _ = (send(folder, random, 1, frame=frame) for frame in frames)
    pd.concat(joined).to_csv(batches / "two lists.csv", index=False)
    result = earnings(folder.project, DateRange())
    ((why, rows),) = result.not_counted.items()
    assert (result.rows, rows, "have not been joined" in why) == (2004, 1005, True)
    assert not earnings(folder.project, DateRange(last=date(2024, 3, 4))).not_counted


def test_errors_stay_clustered_where_a_member_is_barred_from_an_arm(folder, batches, random):
    folder.set("data", cluster="home")
    wave = send(folder, random, 1, explore=0.5, frame=people(random, 600).assign(home=range(600)))
    wave = pd.concat([wave] * 9, ignore_index=True).assign(limit_reached=False)
    wave["y"] += 0.01 * random.normal(size=len(wave))
    errors = []
    for barred in (wave[:0], wave[wave.assigned_arm == "mail"][:1]):
        member = barred.assign(assigned_arm="none", limit_reached=True)
        member["propensity"] = member.propensity_none
        pd.concat([wave, member]).to_csv(batches / "wave.csv", index=False)
        errors.append(earnings(folder.project, DateRange()).total.standard_error)
    assert errors[1] == pytest.approx(errors[0], rel=0.05)


def test_exploring_while_no_policy_is_in_use_is_counted(folder, batches, random):
    wave = send(folder, random, 1, 4000, explore=0.5)
    wave.to_csv(batches / "wave.csv", index=False)
    expected = earnings(folder.project, DateRange()).total
    wave.assign(policy_version=0).to_csv(batches / "wave.csv", index=False)
    result = earnings(folder.project, DateRange())
    assert (result.rows, result.not_counted, result.versions[0].version) == (4000, {}, 0)
    assert result.total.value == pytest.approx(expected.value)


def test_a_list_that_lacks_a_price_is_in_no_figure_and_stops_no_other(folder, batches, random):
    folder.set("data", id="person")
    folder.set("policy", global_holdout=0.2)
    send(folder, random, 1, 1000).to_csv(batches / "old.csv", index=False)
    send(folder, random, 1, 2000).assign(postage=COST).to_csv(batches / "new.csv", index=False)
    folder.set("policy", costs={"mail": {"column": "postage"}})
    result = earnings(folder.project, DateRange())
    assert result.holdout.rows + result.holdout.other_rows == 2000
    assert result.rows == result.holdout.rows
    assert [rows for why, rows in result.not_counted.items() if "'postage'" in why] == [1000]


def test_a_version_that_could_not_be_read_once_is_valued_the_next_time(
    folder, batches, random, monkeypatch
):
    send(folder, random, 1, 2000).to_csv(batches / "sent.csv", index=False)
    with monkeypatch.context() as patch:
        patch.setattr("liftgate.jobs.earnings.policies_of", lambda project: lambda number: None)
        with pytest.raises(NotEstimableError, match=r"2,000 rows: .* does not have that version"):
            earnings(folder.project, DateRange())
    assert earnings(folder.project, DateRange()).rows == 2000
