"""The exported SQL, run by real databases, against the policy itself."""

import numpy as np
import pandas as pd
import pytest

from liftgate.core.errors import SettingsError
from liftgate.serving.sql import _edge, case_expression
from tests.serving.helpers import FEATURES, deployed, people, records, trained
from tests.warehouse.servers import insert, select


@pytest.fixture(scope="module")
def tree():
    return trained(missing=[-999])


def by_sql(policy):
    query = f"SELECT {case_expression(policy)} AS arm FROM people ORDER BY customer"
    return select(query).arm.tolist()


def test_sql_gives_everybody_the_policys_arm(tree, database):
    frame = people(3000, seed=1)
    frame.loc[::17, "x"] = -999
    for step, region in ((11, None), (13, "unseen"), (19, " O'SOUTH")):
        frame.loc[::step, 'the "region"'] = region
    frame.loc[::23, "joined"] = pd.NaT
    for step, flag in ((7, "member"), (29, "may_call")):
        frame[flag] = frame[flag].astype("boolean").mask(frame.index % step == 0)
    insert("people", frame.assign(joined=frame.joined.dt.date.where(frame.joined.notna(), None)))
    policy = deployed(tree, eligible={"call": "may_call"}, costs={"mail": 0.2}).policy
    assert all(name.replace('"', '""') in case_expression(policy) for name in FEATURES)
    expected = policy.assign(frame).tolist()
    assert set(expected) == {"none", "mail", "call"}
    assert by_sql(policy) == expected
    assert [policy.assign_one(record) for record in records(frame[:200])] == expected[:200]
    for arm in ("call", "none"):
        assert by_sql(policy.fixed_arm(arm)) == policy.fixed_arm(arm).assign(frame).tolist()


def test_times_of_day_fall_on_the_policys_side(tree, database):
    frame = people(3000, seed=2)
    frame["joined"] += pd.to_timedelta(frame.index % 3 * 7, "h")
    insert("people", frame)
    policy = deployed(tree).policy
    assert by_sql(policy) == policy.assign(frame).tolist()


def test_the_edge_is_where_32_bit_floats_change_sides():
    for threshold in (*np.random.default_rng(0).normal(size=50), 0.0, 0.1, 2.0**24, 2.0**24 + 2):
        edge, included = _edge(threshold)
        around = [np.nextafter(edge, -np.inf), edge, np.nextafter(edge, np.inf)]
        assert [float(np.float32(x)) <= threshold for x in around] == [True, included, False]


def test_what_rules_cannot_say_is_refused(tree):
    with pytest.raises(SettingsError, match="policy_tree"):
        case_expression(trained("two_model")[0])
    with pytest.raises(SettingsError, match="cannot keep count"):
        case_expression(deployed(tree, max_share=0.013).policy)
