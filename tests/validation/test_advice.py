"""Each refusal's advice is followed, and must give a log that passes and proves no false gain."""

import numpy as np
import pandas as pd
import pytest

from benchmarks import spoiled_designs as spoiled
from benchmarks.spoiled_designs import Log, no_effect
from liftgate import learn, validate
from liftgate.sources import open_table
from tests.validation.helpers import check, failed


@pytest.fixture
def random():
    return np.random.default_rng(0)


def refusal(log, name):
    result = validate(log.experiment())
    assert failed(result) == {name}
    return check(result, name).message


def proves_nothing(rows, **data):
    """It also passes validation, or `learn` would raise."""
    return not learn(Log(rows, data).experiment(), method="best_arm").promoted


def test_a_wave_whose_outcomes_have_partly_arrived(random):
    log = spoiled.partly_arrived(15_000, random)
    assert "data.outcome_window" in refusal(log, "late_outcomes")
    assert proves_nothing(log.rows, time="sent", outcome_window="7d", as_of="2024-03-20")


def test_a_treatment_that_stopped_working_is_not_late(random):
    frame = spoiled.partly_arrived(15_000, random).rows
    rate = np.where(frame.arm == "control", 0.1, np.where(frame.index < 10_000, 0.3, 0.05))
    frame["y"] = random.random(15_000) < rate
    assert validate(Log(frame, {"time": "sent"}).experiment()).passed


def test_the_probability_of_treatment_in_every_row(random):
    log = spoiled.probability_of_treatment(12_000, random)
    message, frame = refusal(log, "sample_ratio"), log.rows
    assert "the arm that the row got, not the probability of treatment" in message
    mended = frame.assign(p=frame.p.where(frame.arm == "mail", 1 - frame.p))
    assert proves_nothing(mended, propensity="p")


def test_an_arm_that_was_received_rather_than_drawn(random):
    message = refusal(spoiled.arm_received(6000, random), "sample_ratio")
    assert message.index("intention to treat") < message.index("data.shares")


def test_schools_that_were_randomized(random, tmp_path):
    log = spoiled.schools(4000, random)
    assert "'school'" in refusal(log, "undeclared_clusters")
    assert validate(log.experiment(), ["undeclared_clusters"]).passed
    assert proves_nothing(log.rows, cluster="school")
    log.rows.to_csv(tmp_path / "log.csv")
    from_files = Log({"log.csv": log.rows}).experiment()
    assert failed(validate(from_files, table=open_table(tmp_path))) == {"undeclared_clusters"}


def test_columns_that_only_spell_out_the_arm_are_no_clusters(random):
    frame = no_effect(6000, random).assign(bucket=random.integers(100, size=6000))
    frame = frame.assign(arm=np.where(frame.bucket < 50, "mail", "control"), wave=frame.index % 12)
    frame["y"] += frame.wave
    frame["campaign"] = frame.arm + frame.wave.astype(str)
    frame["coupon"] = (frame.index % 40).where(frame.arm == "mail")
    assert validate(Log(frame, {"strata": "wave"}).experiment()).passed


def test_people_with_several_equal_rows(random):
    log = spoiled.repeated_people(10_000, random)
    assert "data.id" in check(validate(log.experiment()), "repeated_rows").message
    assert proves_nothing(log.rows.assign(person=log.rows.index), id="person", repeated_ids="first")


def test_a_factorial_that_is_sorted_by_its_other_factor(random):
    # The second factor has shares of its own in each arm, as in a fractional design.
    frame = no_effect(6000, random)
    other = random.random(6000) < np.where(frame.arm == "mail", 0.7, 0.3)
    frame = frame.assign(y=frame.y + other - 0.4 * (frame.arm == "mail")).iloc[np.argsort(other)]
    assert "only sorted" in refusal(Log(frame), "stable_shares")
    assert proves_nothing(frame.sample(frac=1, random_state=0))
    assert proves_nothing(frame.assign(sent="2024-03-04"), time="sent")


def test_counts_beside_the_means_of_groups(random):
    people = no_effect(20_000, random).assign(x=lambda f: f.x.round(), y=lambda f: f.y > 1)
    people, data = people[people.x.abs() < 3], {"features": ["x"], "count": "n"}
    means = people.groupby(["x", "arm"], as_index=False).agg(y=("y", "mean"), n=("y", "size"))
    assert "one row for each value" in refusal(Log(means, data), "aggregated_rows")
    assert proves_nothing(people.value_counts(["x", "arm", "y"]).reset_index(name="n"), **data)


def test_a_table_of_counts_that_is_read_as_people(random):
    people = no_effect(20_000, random).assign(x=lambda f: f.index % 40, y=lambda f: f.y > 1)
    table = people.value_counts(["x", "arm", "y"]).reset_index(name="n").sort_values("x")
    assert "data.count" in refusal(Log(table, {"features": ["x"]}), "aggregated_rows")
    assert proves_nothing(table, features=["x"], count="n")
    assert proves_nothing(people.assign(y=random.integers(2, size=20_000))[:160], features=["x"])


def test_a_ramp_up(random):
    log = spoiled.ramp_in_time(12_000, random)
    assert "data.strata" in refusal(log, "stable_shares")
    assert proves_nothing(log.rows.assign(day=log.rows.sent), **log.data, strata="day")


def test_a_copy_of_a_file(random):
    log = spoiled.copied_file(6000, random)
    assert "data.id" in refusal(log, "repeated_rows")
    files = {name: rows.assign(person=rows.index) for name, rows in log.rows.items()}
    assert "data.repeated_ids" in refusal(Log(files, {"id": "person"}), "duplicate_ids")
    assert proves_nothing(pd.concat(files.values()), id="person", repeated_ids="first")
