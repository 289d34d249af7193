"""What the service uses as its registry and its settings change, break and come back."""

import json
import shutil
from contextlib import closing
from datetime import UTC, datetime, timedelta

import fsspec
import pandas as pd
import pytest

from liftgate.core.errors import LiftgateError, SettingsError, StorageError
from liftgate.jobs.score import score
from liftgate.jobs.serve import ChampionWatcher
from liftgate.project.remote import move
from liftgate.project.sent import decision_log, open_ledger, ship_decisions
from liftgate.registry import Event
from liftgate.serving.log import DecisionLog
from liftgate.serving.settings import QuotaPeriod
from tests.helpers import trial

pytestmark = pytest.mark.slow


def watching(folder, explore=0.0):
    watcher = ChampionWatcher(folder.project, explore, QuotaPeriod.week)
    watcher.look()
    return watcher


def in_use_after_a_look(watcher, fault=None):
    if fault is None:
        watcher.look()
    else:
        with pytest.raises(fault):
            watcher.look()
    return watcher.decider.version


def withdraw(registry):
    history = registry.history()
    registry.decide([Event("withdrawn", None, history.champion, "It harms.")], history)


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_folder_that_is_unmounted_or_out_of_date_changes_nothing(folder, tmp_path, is_shared):
    if is_shared:
        move(folder.project, str(tmp_path / "shared"))
    place = folder.registry.store.folder
    backup, watcher = shutil.copytree(place, tmp_path / "backup"), watching(folder)
    folder.registry.promote_by_hand(2, "A test.")
    assert in_use_after_a_look(watcher) == 2
    place.rename(tmp_path / "away")
    assert in_use_after_a_look(watcher, StorageError) == 2
    place.mkdir()
    assert in_use_after_a_look(watcher, StorageError) == 2
    with pytest.raises(StorageError):
        watching(folder)
    shutil.copytree(backup, place, dirs_exist_ok=True)
    assert in_use_after_a_look(watcher, StorageError) == 2
    shutil.copytree(tmp_path / "away", place, dirs_exist_ok=True)
    assert in_use_after_a_look(watcher) == 2


def test_a_bucket_costs_one_request_a_look_and_its_loss_changes_nothing(
    folder, bucket, monkeypatch
):
    import s3fs

    move(folder.project, f"{bucket}/shop")
    watcher, requests, call = watching(folder), [], s3fs.S3FileSystem._call_s3

    async def counted(system, method, *arguments, **options):
        requests.append(method)
        return await call(system, method, *arguments, **options)

    monkeypatch.setattr(s3fs.S3FileSystem, "_call_s3", counted)
    assert in_use_after_a_look(watcher) == 1
    assert requests == ["head_object"]
    folder.registry.promote_by_hand(2, "A test.")
    assert in_use_after_a_look(watcher) == 2
    fsspec.filesystem("s3").rm(bucket, recursive=True)
    for _ in range(2):
        assert in_use_after_a_look(watcher, LiftgateError) == 2


@pytest.mark.parametrize("origin", ["folder", "bucket"])
def test_a_registry_that_another_clone_moves_is_followed(folder, tmp_path, request, origin):
    first = f"{request.getfixturevalue('bucket') if origin == 'bucket' else tmp_path}/first"
    move(folder.project, first)
    watcher, other = (
        watching(folder),
        type(folder)(shutil.copytree(folder.root, tmp_path / "other")),
    )
    move(other.project, str(tmp_path / "second"))
    other.registry.roll_back()
    assert in_use_after_a_look(watcher) is None


def test_a_withdrawal_is_honoured_at_once_whatever_else_is_broken(folder):
    folder.registry.promote_by_hand(2, "A test.")
    watcher, exploring = watching(folder), watching(folder, "auto")
    folder.project.params.rename(params := folder.root / "kept.yaml")
    assert in_use_after_a_look(watcher, OSError) == 2
    params.rename(folder.root / "params.yaml")
    registry = folder.registry
    folder.set("policy", budget="much")
    withdraw(registry)
    for each in (watcher, exploring):
        assert in_use_after_a_look(each, SettingsError) is None


def test_a_version_that_is_rolled_back_stops_though_the_one_before_is_damaged(folder):
    folder.registry.promote_by_hand(2, "A test.")
    watcher = watching(folder)
    folder.registry.roll_back()
    folder.registry.store.remove("versions/1/policy/policy.json")
    assert in_use_after_a_look(watcher, StorageError) is None


def test_a_rollout_is_followed_and_ended(folder):
    watcher = watching(folder)
    folder.registry.promote_by_hand(2, "A test.", share=0.1)
    watcher.look()
    assert str(watcher.decider) == "version 2 for 10% of ids and version 1 for the rest"
    folder.registry.roll_back()
    watcher.look()
    assert str(watcher.decider) == "version 1"


def test_a_retracted_day_frees_its_people(folder):
    folder.set("data", time="sent_at")
    folder.set("policy", cooldown="4w")
    watcher = watching(folder)
    asking = trial(50, seed=3)[["x", "z"]].assign(customer=range(10_000, 10_050)).to_dict("records")
    with closing(DecisionLog.open(decision_log(folder.project))) as log:

        def arms(days):
            (answers,) = watcher.decider.answer([asking], log, datetime.now(UTC) + timedelta(days))
            return [json.loads(each)["assigned_arm"] for each in answers]

        first = arms(0)
        assert set(first) > set(arms(7)) == {"none"}
        ship_decisions(folder.project)
        (ledger := open_ledger(folder.project)).retract(ledger.lists()[0], "")
        watcher.read_contacts()
        assert arms(14) == first


def test_people_of_a_list_that_was_just_scored_are_in_their_cooldown(folder, tmp_path):
    folder.set("data", time="sent_at")
    folder.set("policy", cooldown="4w")
    watcher, people = watching(folder), trial(200, seed=3)[["x", "z"]]
    people.assign(customer=range(10_000, 10_200))[:100].to_csv(tmp_path / "list.csv", index=False)
    score(folder.project, tmp_path / "list.csv", tmp_path / "scored.csv")
    watcher.read_contacts()
    asking = people.assign(customer=range(10_000, 10_200)).to_dict("records")
    with closing(DecisionLog.open(tmp_path / "log" / "log.sqlite")) as log:
        arms = [
            json.loads(each)["assigned_arm"] for each in watcher.decider.answer([asking], log)[0]
        ]
    assert set(pd.read_csv(tmp_path / "scored.csv").assigned_arm) > {"none"}
    assert set(arms[:100]) == {"none"} < set(arms[100:])
