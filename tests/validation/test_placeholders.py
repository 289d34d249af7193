"""Words and codes that stand for no arm, or for nobody."""

import numpy as np
import pandas as pd
import pytest

from liftgate.core.errors import DataError
from liftgate.experiment import CompressedLog
from tests.validation.helpers import failed, trial, validated

ROLES = {"treatment": "arm", "control": "a", "outcome": "y"}


def with_every_fifth(column, value):
    frame = trial(id=np.arange(1, 4001).astype(str))
    frame.loc[::5, column] = value
    return frame


@pytest.mark.parametrize("word", ["None", "-", "?", "undefined", "(not set)"])
def test_a_word_for_missing_is_an_arm_only_by_name(word):
    frame = with_every_fifth("arm", word)
    experiment = CompressedLog.from_frame(frame, **ROLES, shares="observed")
    assert (experiment.arms, experiment.audit.rows_without_arm) == (("a", "b"), 800)
    assert (
        word in CompressedLog.from_frame(frame, **ROLES, shares="observed", arms=["b", word]).arms
    )


def test_none_is_an_arm_where_its_share_is_tested():
    assert "none" in CompressedLog.from_frame(with_every_fifth("arm", "none"), **ROLES).arms


@pytest.mark.parametrize("word", ["0", "guest", "undefined", "(not set)", "1.23457E+17"])
def test_people_who_share_a_placeholder_are_not_dropped_as_repeats(word):
    with pytest.raises(DataError, match=r"names nobody|lost digits") as error:
        CompressedLog.from_frame(
            with_every_fifth("id", word), **ROLES, id="id", repeated_ids="first"
        )
    assert "guest" not in str(error.value)


def test_one_busy_person_is_a_repeat():
    frame = with_every_fifth("id", "robot")
    frame.loc[::5, "arm"] = "b"
    assert CompressedLog.from_frame(frame, **ROLES, id="id", repeated_ids="first").rows == 3201


def test_a_code_for_missing_may_be_somebodys_id():
    frame = trial(id=np.arange(1, 4001))
    assert CompressedLog.from_frame(frame, **ROLES, id="id", missing=[99, 999]).rows == 4000
    with pytest.raises(DataError, match="names nobody"):
        CompressedLog.from_frame(with_every_fifth("id", "-1"), **ROLES, id="id", missing=[-1])


def test_row_numbers_as_ids_hide_no_copies():
    frame = pd.concat([trial()] * 2).assign(id=np.arange(8000))
    assert "repeated_rows" in failed(validated(frame, id="id"))
    assert not failed(validated(frame[:4000], id="id"))


def test_repeats_are_dropped_only_if_no_arm_causes_them():
    frame, data = trial(id=np.arange(4000)), {"id": "id", "repeated_ids": "drop"}
    by_chance = pd.concat([frame, frame[:300]])
    assert CompressedLog.from_frame(by_chance, **ROLES, **data).rows == 3700
    orders = pd.concat([frame, frame.query("arm == 'a' and y == 1")[:100]])
    with pytest.raises(DataError, match="repeat more in some arms"):
        CompressedLog.from_frame(orders, **ROLES, **data)
