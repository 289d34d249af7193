"""Faults that hide within one day, or among many small strata."""

import numpy as np
import pandas as pd
import pytest

from liftgate import validate
from liftgate.experiment.reading import read_experiment
from liftgate.schema.settings import DataSettings
from tests.validation.helpers import failed, trial, validated

ROWS = 8000


def over_time(hours, first_share, last_share):
    random, progress = np.random.default_rng(1), np.linspace(0, 1, ROWS)
    share = first_share + (last_share - first_share) * progress
    return trial(
        ROWS,
        at=pd.Timestamp("2025-01-01") + pd.to_timedelta(progress * hours, unit="h"),
        arm=np.where(random.random(ROWS) < share, "b", "a"),
        y=(random.random(ROWS) < 0.1 + 0.3 * progress).astype(float),
        store=random.integers(0, 100, ROWS),
        batch=np.arange(ROWS) // 100,
    )


def test_a_ramp_within_one_day_fails():
    frame = over_time(20, 0.1, 0.5).sample(frac=1, random_state=0)
    assert failed(validated(frame, time="at", shares="observed")) == {"stable_shares"}


def test_arms_may_be_sent_at_different_hours():
    frame = over_time(2, 0.5, 0.5).sample(frac=1, random_state=0)
    frame.loc[frame.arm == "b", "at"] += pd.Timedelta(hours=9)
    assert not failed(validated(frame, time="at"))


@pytest.mark.parametrize("time", ["at", None])
def test_a_ramp_across_small_strata_fails_unless_they_are_its_periods(time):
    ramp, data = over_time(600, 0.2, 0.6), {"time": time, "shares": "observed"}
    assert failed(validated(ramp, strata="store", **data)) == {"stable_shares"}
    assert not failed(validated(ramp, strata="batch", **data))
    assert not failed(validated(over_time(600, 0.3, 0.3), strata="store", **data))


def test_small_strata_may_lack_control_by_luck():
    row = np.arange(ROWS)
    small = row % 40 == 0
    frame = trial(ROWS, store=np.where(small, 100 + row // 200, row % 79))
    assert not failed(validated(frame, strata="store", shares="observed"))


@pytest.mark.parametrize("same_people", [True, False])
def test_a_second_export_with_late_outcomes_is_a_copy(tmp_path, same_people):
    first, chance = trial(), np.random.default_rng(2).random(4000)
    later = np.maximum(first.y, chance < 0.1) if same_people else (chance < 0.3).astype(float)
    first.to_csv(tmp_path / "monday.csv")
    first.assign(y=later).to_csv(tmp_path / "tuesday.csv")
    data = DataSettings(treatment="arm", control="a", outcome="y", features=["tier"])
    assert ("repeated_rows" in failed(validate(read_experiment(tmp_path, data)))) == same_people
