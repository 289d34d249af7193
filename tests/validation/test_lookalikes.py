"""Sound logs that resemble a fault, each beside the fault that it resembles."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.spoiled_designs import Log, no_effect, partly_arrived, schools
from liftgate import validate
from tests.validation.helpers import check, failed

MONDAY = np.datetime64("2024-01-01")


@pytest.fixture
def random():
    return np.random.default_rng(0)


def checked(frame, **data):
    return validate(Log(frame, data).experiment())


@pytest.mark.parametrize("logged", ["every arm", "the arm taken"])
def test_many_features_under_a_policy_that_targets_likely_buyers(logged, random):
    features = pd.DataFrame(random.normal(size=(4000, 40))).add_prefix("f")
    chance = np.where(features.f0 > 0, 0.85, 0.15)
    frame = no_effect(4000, random, chance).join(features)
    frame["y"] += 2 * (frame.f0 > 0)
    frame = frame.assign(assigned_arm=frame.arm, policy_version=1)
    if logged == "every arm":
        frame = frame.assign(propensity_control=1 - chance, propensity_mail=chance)
    else:
        frame["propensity"] = np.where(frame.arm == "mail", chance, 1 - chance)
    assert not failed(checked(frame, features=list(features)))


def test_scored_lists_that_log_one_probability_may_change_their_shares(random):
    week = np.arange(8000) // 2000
    chance = np.array([0.5, 0.3, 0.2, 0.8])[week]
    frame = no_effect(8000, random, chance).assign(sent=MONDAY + 7 * week)
    frame = frame.assign(assigned_arm=frame.arm, policy_version=1)
    frame["propensity"] = np.where(frame.arm == "mail", chance, 1 - chance)
    assert not failed(checked(frame, time="sent"))


def test_bursts_of_visits_are_no_ramp(random):
    people = no_effect(2000, random).assign(person=range(2000), day=28 * random.random(2000))
    frame = people.loc[people.index.repeat(np.ceil(random.lognormal(1, 1.2, 2000)))]
    days = frame.pop("day") + 2 * random.random(len(frame))
    frame = frame.assign(at=MONDAY + pd.to_timedelta(days, unit="D"))
    assert not failed(checked(frame, id="person", time="at"))


def test_a_ramp_that_moves_a_panel_out_of_control_fails(random):
    people, place = no_effect(3000, random).assign(person=range(3000)), random.random(3000)
    frame = pd.concat(
        people.assign(at=MONDAY + 7 * week, arm=np.where(place < share, "mail", "control"))
        for week, share in enumerate([0.1, 0.3, 0.5])
    )
    assert "stable_shares" in failed(checked(frame, id="person", time="at", shares="observed"))


@pytest.mark.parametrize("blocks", [90, 500])
def test_equal_people_in_blocks_of_four_are_no_copies(blocks, random):
    arms = random.permuted(np.tile(["mail", "control"], (blocks, 2)), axis=1).ravel()
    frame = pd.DataFrame({"arm": arms, "y": random.random(len(arms)) < 0.1})
    assert not failed(checked(frame.assign(block=frame.index // 4), features=[], strata="block"))


def test_a_code_for_each_mailing_and_arm_is_no_cluster(random):
    frame, week = no_effect(6000, random), random.integers(6, size=6000)
    frame = frame.assign(
        sent=MONDAY + 7 * week, y=frame.y + week, code=frame.arm + week.astype(str)
    )
    assert "data.time" in check(checked(frame), "undeclared_clusters").message
    assert not failed(checked(frame, time="sent"))


@pytest.mark.parametrize("days", ["one for each school", "any"])
def test_schools_are_found_behind_a_finer_column_and_with_a_time(days, random):
    frame = schools(6000, random).rows
    frame.insert(0, "desk", 100 * frame.school + random.integers(50, size=6000))
    day = random.integers(100, size=6000) if days == "any" else pd.factorize(frame.school)[0]
    result = checked(frame.assign(day=MONDAY + day), time="day")
    assert "'school'" in check(result, "undeclared_clusters").message


def test_a_signed_outcome_whose_mean_falls_to_zero_is_not_late(random):
    frame, week = no_effect(30_000, random), np.arange(30_000) // 10_000
    frame = frame.assign(sent=MONDAY + 7 * week, y=frame.y + 0.5 * (week == 0))
    assert not failed(checked(frame, features=[], time="sent"))


def test_partly_arrived_amounts_are_late_although_people_share_cells(random):
    frame = partly_arrived(12_000, random).rows
    frame["y"] *= random.lognormal(3, 1.5, len(frame))
    assert failed(checked(frame, features=[], time="sent")) == {"late_outcomes"}


def test_the_counts_of_a_table_are_no_clusters():
    margins = {"x": range(40), "arm": ["control", "mail"], "y": [0, 1]}
    frame = pd.MultiIndex.from_product(margins.values(), names=margins).to_frame(index=False)
    frame["people"] = 900 - 800 * frame.y + 20 * (frame.arm == "mail") + frame.x // 10
    assert failed(checked(frame, features=["x"])) == {"aggregated_rows"}


@pytest.mark.parametrize("arrived", [True, False])
def test_a_cooldown_of_all_likely_buyers_is_not_late(arrived, random):
    active, lists = random.random(20_000) < 0.3, []
    cooling = np.zeros(len(active), dtype=bool)
    for week in range(2):
        chance = np.where(active, 0.98, 0.02) * ~cooling
        frame = no_effect(len(active), random, chance).assign(sent=MONDAY + 7 * week)
        frame["y"] = random.random(len(active)) < np.where(active, 0.3, 0.004)
        frame["y"] &= arrived or not week
        frame = frame.assign(assigned_arm=frame.arm, policy_version=1)
        lists.append(frame.assign(propensity_control=1 - chance, propensity_mail=chance))
        cooling = (frame.arm == "mail").to_numpy()
    result = checked(pd.concat(lists), time="sent")
    assert failed(result) == (set() if arrived else {"late_outcomes"})


def test_a_code_for_each_segment_and_arm_passes_once_the_segment_is_named(random):
    frame, segment = no_effect(6000, random), random.integers(5, size=6000)
    frame = frame.assign(segment=segment, y=frame.y + segment, code=frame.arm + segment.astype(str))
    assert "data.strata" in check(checked(frame), "undeclared_clusters").message
    assert not failed(checked(frame, strata="segment"))


def test_a_stepped_wedge_has_clusters_in_both_arms(random):
    frame = no_effect(6000, random).assign(
        clinic=lambda f: f.index % 60, step=lambda f: f.index // 1000
    )
    frame["arm"] = np.where(frame.step > frame.clinic % 5, "mail", "control")
    assert not failed(checked(frame, cluster="clinic", strata="step", shares="observed"))
