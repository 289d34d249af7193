import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import liftgate
from liftgate.core.errors import DataError, SettingsError
from tests.helpers import experiment_of, policy_for, trial

PEOPLE = trial(300, seed=1)[["x", "z"]].assign(id=np.arange(300) + 1000)


@pytest.mark.parametrize("method", ["two_model", "policy_tree", "two_model_ratio", "best_arm"])
def test_the_parts_add_up_to_the_score_and_the_arm_is_the_lists(method):
    policy = liftgate.fit(
        experiment_of(trial(2000).eval("y = y + 9")), method=method, max_share=0.3
    )
    for row in (0, 150):
        found = policy.explain(PEOPLE, 1000 + row)
        np.testing.assert_allclose(found.parts.sum(), policy.score(PEOPLE).iloc[row], atol=1e-12)
        assert found.arm == policy.assign(PEOPLE)[row] != found.runner_up


def test_an_additive_score_is_split_exactly():
    effects = np.random.default_rng(0).normal(size=(128, 2))
    policy, frame = policy_for(effects)
    parts = policy.explain(frame, row=5).parts
    np.testing.assert_allclose(
        parts.loc[["arm1", "arm2"]], np.diag(effects[5] - effects.mean(axis=0)), atol=1e-6
    )


def test_it_names_the_limit_that_bound_and_the_runner_up():
    policy, frame = policy_for(
        [[9, 2], [5, 2], [9, 2], [0, 0]],
        columns={"may": [1, 1, 0, 1]},
        costs={"arm1": 1, "arm2": 0.5},
        capacity={"arm1": 1},
        eligible={"arm1": "may"},
        list_size=4,
    )
    found = [policy.explain(frame, row=row) for row in range(4)]
    assert [(each.arm, each.runner_up, each.limit) for each in found[1:]] == [
        ("arm2", "arm1" if found[1].arms.charge["arm1"] < 4 else "none", "policy.capacity.arm1"),
        ("arm2", "none", "policy.eligible.arm1"),
        ("none", "arm2", None),
    ]
    assert (found[0].arm, found[0].limit) == ("arm1", None)
    assert found[1].arms.net_gain.tolist() == [0, 4, 1.5]
    assert "'arm1' would gain 2.5 more" in repr(found[1])


def test_an_arm_whose_cost_is_missing_is_not_shown_as_free():
    policy, frame = policy_for(
        [[9, 2], [3, 2]],
        columns={"may": [0, 1], "postage": [np.nan, 8]},
        costs={"arm1": {"column": "postage"}},
        eligible={"arm1": "may"},
    )
    found = policy.explain(frame, row=0)
    assert (found.arm, found.limit) == ("arm2", None)
    assert found.arms.loc["arm1", ["cost", "net_gain"]].isna().all()
    assert "unknown" in repr(found)


def test_no_limit_is_blamed_where_another_row_of_the_id_forbids_the_arm():
    policy, frame = policy_for(
        [[9], [9], [5], [4]],
        data={"id": "person"},
        columns={"may": [1, 0, 1, 1]},
        capacity={"arm1": 1},
        eligible={"arm1": "may"},
        list_size=4,
    )
    frame = frame.assign(person=[1, 1, 2, 3])
    assert "several rows" in policy.explain(frame, 1).reason
    assert policy.explain(frame, 3).limit == "policy.capacity.arm1"


def test_a_limit_is_blamed_only_where_it_holds_back_all_rows_of_an_id():
    effects = [[9], [9], [4], [-8], [9], [1], [6]]
    policy, frame = policy_for(effects, data={"id": "person"}, capacity={"arm1": 3}, list_size=7)
    frame = frame.assign(person=[1, 1, 2, 2, 3, 3, 4])
    # Both get nothing. The rows of the first lose on average, and those of the second gain 5.
    losing, outbid = (policy.explain(frame, row=row) for row in (2, 4))
    assert (losing.arm, losing.limit) == ("none", None)
    assert "several rows" in losing.reason
    assert (outbid.arm, outbid.limit) == ("none", "policy.capacity.arm1")
    assert "would gain 5 more" in outbid.reason
    assert "several rows" not in policy.explain(frame, 4).reason


def test_nobody_and_two_keys_are_refused():
    policy, frame = policy_for([1, 2], columns={"id": ["a", "b"]})
    with pytest.raises(DataError, match="has that id"):
        policy.explain(frame, "c")
    with pytest.raises(DataError, match="no such row"):
        policy.explain(frame, row=2)
    with pytest.raises(SettingsError, match="either"):
        policy.explain(frame)


def test_any_frame_is_taken_and_html_is_escaped():
    log = trial(2000).replace({"arm": {"a": "<i>a"}})
    policy = liftgate.fit(experiment_of(log), method="two_model", base="linear")
    for frame in (pl.from_pandas(PEOPLE), pa.table(PEOPLE)):
        assert policy.assign(frame).equals(policy.assign(PEOPLE))
        assert policy.score(frame).equals(policy.score(PEOPLE))
        for page in (policy._repr_html_(), policy.explain(frame, row=1)._repr_html_()):
            assert "&lt;i&gt;a" in page
            assert "<i>" not in page


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"id": float(2**53 + 1)}, "lost digits"),
        ({"id": np.float32(2**24 + 1)}, "lost digits"),
        ({"id": [7]}, "one person's id"),
        ({"row": 1.5}, "whole number"),
        ({"row": True}, "whole number"),
        ({"row": "1"}, "whole number"),
    ],
)
def test_a_key_that_could_name_another_person_is_refused(keys, words):
    policy, frame = policy_for([1, 2, 3], columns={"id": [2**53, 2**53 + 1, 7]})
    with pytest.raises(SettingsError, match=words):
        policy.explain(frame, **keys)
    exact = ({"id": 2**53 + 1}, {"id": str(2**53 + 1)}, {"row": np.int64(1)}, {"id": 7.0})
    assert [policy.explain(frame, **key).arms.effect["arm1"] for key in exact] == [2, 2, 2, 3]


def test_ids_that_are_stored_as_large_floats_and_nobody_to_compare_with_are_refused():
    policy, frame = policy_for([1, 2], columns={"id": [2.0**53, 7.0]})
    with pytest.raises(DataError, match="lost digits"):
        policy.explain(frame, 2**53)
    with pytest.raises(DataError, match="among has no rows"):
        policy.explain(frame, row=0, among=frame[:0])


def test_a_frame_of_one_says_what_it_cannot_show():
    policy, frame = policy_for([1, 2, 3, 4], max_share=0.5)
    alone = policy.explain(frame[3:], row=0).reason
    assert "list of one" in alone
    assert "among=" in alone
    assert "among=" not in policy.explain(frame[3:], row=0, among=frame).reason
    assert "list" not in policy.explain(frame, row=3).reason


def test_a_level_that_training_never_saw_is_pointed_out():
    log = trial(2000).assign(town=np.resize(["Ayr", "Bath"], 2000))
    policy = liftgate.fit(experiment_of(log, ["x", "town"]), method="two_model", base="linear")
    people = log.head(3).assign(town=["Cork", "bath", None])
    said = ["never saw" in policy.explain(people, row=row).reason for row in range(3)]
    assert said == [True, False, False]


def test_an_explanation_shows_the_persons_intervals():
    policy, people = liftgate.fit(experiment_of(trial(1500))), trial(20, seed=1)
    found, ends = policy.explain(people, row=3), policy.intervals(people).iloc[3]
    shown = found.arms.loc["a", ["effect_low", "effect_high"]]
    assert list(shown) == pytest.approx([ends.a_low, ends.a_high])
    assert "effect_low" in str(found)
