"""Decisions are marked between the lists that came before and after them."""

from types import SimpleNamespace

from liftgate.dashboard.timeline import Moment, Timeline

SECOND = "2025-01-06T09:00:00+00:00"


def test_within_one_second_a_version_arrives_before_its_list_and_leaves_after_it():
    lists = [Moment(f"list {n}", "2025-01-06", SECOND, version=n) for n in (1, 2)]
    decisions = [("promoted", 1, None), ("promoted", 2, 1), ("withdrawn", None, 2)]
    events = [
        SimpleNamespace(action=action, version=version, champion=champion, time=SECOND)
        for action, version, champion in decisions
    ]
    marks = Timeline(lists, events).chart("", "", "", []).traces
    assert {mark["meta"]: mark["x"] for mark in marks} == {
        "Promotion": [-0.5, 0.5],
        "Withdrawal": [1.5],
    }
