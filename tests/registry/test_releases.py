"""What is in use, waits or is barred after each kind of decision."""

import pytest

from liftgate.core.errors import SettingsError, StorageError, TransientError
from liftgate.registry import Event, GateCheck, History, Registry, Rollout, Verdict
from liftgate.registry.stores import FolderStore


@pytest.fixture
def registry(tmp_path):
    registry = Registry(tmp_path / "registry")
    for name in "abc":
        FolderStore(tmp_path / name).write("policy/policy.json", name.encode())
        registry.add(tmp_path / name, {"policy": name})
    return registry


def verdict(version):
    return Verdict(version.policy_hash, None, "data", {}, (GateCheck("gate", True, "why"),), {})


def promotion(version, verdict):
    return Event("promoted", version.number, None, "why", verdict)


def test_promotion_needs_a_reason_or_a_matching_verdict(registry):
    first, second = registry.version(1), registry.version(2)
    with pytest.raises(SettingsError, match="needs a reason"):
        registry.promote_by_hand(1, " ")
    with pytest.raises(StorageError, match="not about version 2"):
        registry.decide([promotion(second, verdict(first))], History())
    registry.decide([promotion(first, verdict(first))], History(), {"state": 1, "since": 3})
    with pytest.raises(TransientError, match="champion changed"):
        registry.decide([promotion(second, verdict(second))], History())
    assert registry.history().champion == 1
    registry.roll_back()
    assert registry.history().gate == {"state": 1, "since": None}


def test_a_rollout_leaves_the_champion_and_is_widened_ended_or_completed(registry):
    registry.promote_by_hand(1, "first")
    for share in (0.1, 0.5):
        registry.promote_by_hand(2, "trying", share=share)
        assert (registry.history().champion, registry.history().rollout) == (1, Rollout(2, share))
    assert registry.roll_back().version == 1
    assert (registry.history().in_use, registry.history().was_removed(2)) == ([1], True)
    registry.promote_by_hand(3, "trying", share=0.1)
    registry.promote_by_hand(3, "it works")
    assert (registry.history().succession, registry.history().rollout) == ([1, 3], None)
    for share in (0, 10, float("nan")):
        with pytest.raises(SettingsError, match="--share"):
            registry.promote_by_hand(2, "trying", share=share)


def test_a_withdrawal_leaves_nothing_to_roll_back_to_or_to_approve():
    steps = [("promoted", 1, None), ("promoted", 2, 1), ("awaiting approval", 3, 2)]
    events = [Event(*step, "why") for step in [*steps, ("withdrawn", None, 2)]]
    before, after = History(tuple(events[:-1])), History(tuple(events))
    assert (before.champion, before.awaiting, before.is_barred(3)) == (2, 3, True)
    assert (after.succession, after.awaiting) == ([], None)
    assert all(map(after.was_removed, (1, 2, 3)))


def test_a_version_from_before_a_withdrawal_does_not_guide_the_experiment():
    steps = [("promoted", 1, None), ("rejected", 2, 1), ("withdrawn", None, 1)]
    steps += [("rejected", 2, None), ("rejected", 3, None)]
    history = History(tuple(Event(*step, "why") for step in steps))
    assert (history.is_barred(2), history.is_barred(3)) == (True, False)


def test_a_rollback_passes_over_a_former_champion_whose_rollout_was_withdrawn(registry):
    for number in (1, 2, 3):
        registry.promote_by_hand(number, "better")
    registry.promote_by_hand(2, "trying it again", share=0.1)
    registry.decide([Event("withdrawn", None, 2, "It loses.")], registry.history())
    assert registry.roll_back().version == registry.history().champion == 1
