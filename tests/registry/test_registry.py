import os
import random
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from liftgate.core.errors import SettingsError, StorageError, TransientError
from liftgate.registry import PartedError, Registry
from liftgate.registry.settings import RegistrySettings
from liftgate.registry.stores import FolderStore, copy_new, open_store

STORED = Path(__file__).parents[1] / "stored" / "format_1" / "registry"


@pytest.fixture(scope="module")
def candidates(tmp_path_factory):
    folders = [tmp_path_factory.mktemp("candidate") / name for name in "abc"]
    for folder in folders:
        for name in ("policy/policy.json", "steps/0/policy.json", "steps/1/policy.json", "loose"):
            FolderStore(folder).write(name, f"{folder.name} {name}".encode())
    return folders


def at(url, tmp_path):
    return Registry(open_store(url, tmp_path), tmp_path / "cache")


def add(registry, candidate, policy=None):
    return registry.add(candidate, {"policy": policy or candidate.name})


@pytest.fixture
def registry(url, tmp_path, candidates):
    registry = at(url, tmp_path)
    for candidate in candidates:
        add(registry, candidate)
    return registry


def test_the_same_policy_is_registered_once(registry, candidates):
    assert add(registry, candidates[1]).number == 2
    assert registry.numbers() == [1, 2, 3]


def test_rollbacks_walk_back_through_the_champions(registry):
    for number in (1, 3, 2):
        registry.promote_by_hand(number, f"trying {number}")
    assert [registry.roll_back().version for _ in range(3)] == [3, 1, None]
    with pytest.raises(SettingsError, match="nothing to roll back"):
        registry.roll_back()
    assert registry.history().champion is None
    assert registry.history().events[1].reason == "trying 3"


@pytest.mark.parametrize("name", ["version.json", "policy/policy.json", "steps/1/policy.json"])
def test_a_damaged_version_is_refused_and_can_be_registered_anew(registry, candidates, name):
    version = registry.store.under("versions/1")
    version.write(name, version.read(name)[:-9] + b"0" * 9)
    with pytest.raises(StorageError, match="damaged"):
        registry.promote_by_hand(1, "trying")
    assert add(registry, candidates[0]).number == 4


def test_one_part_is_fetched_without_the_others(registry):
    registry.store.remove("versions/2/policy/policy.json")
    version = registry.version(2)
    assert (version.part("steps/1") / "policy.json").read_text() == "b steps/1/policy.json"
    assert not version.has("loose")
    with pytest.raises(StorageError, match="damaged"):
        version.part("policy")


def test_a_version_that_was_cut_short_is_not_listed_and_keeps_its_number(registry, candidates):
    registry.store.remove("versions/3/version.json")
    registry.store.remove("versions/3/policy/policy.json")
    assert registry.numbers() == [1, 2]
    assert add(registry, candidates[2]).number == 3
    registry.version(3).verify()


def test_a_slow_writer_loses_however_far_behind_it_is(url, tmp_path):
    store, tokens = open_store(url, tmp_path), []
    for turn in range(5):
        tokens.append(store.revision("log")[1])
        assert store.revise("log", b"%d" % turn, tokens[-1])
    assert not any(store.revise("log", b"late", token) for token in tokens)
    assert store.revision("log")[0] == b"4"


class Intercepted:
    """A store in which something else happens just before or after the first conditional write."""

    def __init__(self, store, before=None, answer_is_lost=False):
        self.store, self.before, self.answer_is_lost = store, before, answer_is_lost

    def __getattr__(self, name):
        return getattr(self.store, name)

    def revise(self, *arguments):
        if before := self.before:
            self.before = None
            before()
        return self.store.revise(*arguments) and not self.answer_is_lost


def test_two_rollbacks_of_one_champion_remove_one(registry):
    for number in (1, 2, 3):
        registry.promote_by_hand(number, "trying")
    with pytest.raises(TransientError, match="Version 3 stopped being the champion"):
        Registry(Intercepted(registry.store, registry.roll_back)).roll_back()
    assert registry.history().champion == 2


def test_a_write_whose_answer_is_lost_counts_once(registry, tmp_path):
    registry.promote_by_hand(1, "trying")
    Registry(Intercepted(registry.store, answer_is_lost=True), tmp_path).roll_back()
    assert [event.action for event in registry.history().events][1:] == ["rolled back"]


def test_a_server_that_ignores_the_condition_is_refused(bucket, tmp_path):
    store = open_store(f"{bucket}/careless", tmp_path)

    class Careless:
        def __getattr__(self, name):
            return getattr(store.system, name)

        def pipe_file(self, path, content, mode=None):
            store.system.pipe_file(path, content)

    with pytest.raises(SettingsError, match="ignores conditional writes"):
        replace(store, system=Careless()).revise("history.json", b"{}", 0)


def test_a_conflict_between_conditional_writes_is_tried_again(bucket, tmp_path):
    from botocore.exceptions import ClientError
    from s3fs.errors import translate_boto_error

    store = open_store(f"{bucket}/busy", tmp_path)
    conflicts = [ClientError({"Error": {"Code": "ConditionalRequestConflict"}}, "PutObject")] * 2

    class Busy:
        def __getattr__(self, name):
            return getattr(store.system, name)

        def pipe_file(self, *arguments, **options):
            if conflicts:
                raise translate_boto_error(conflicts.pop())
            store.system.pipe_file(*arguments, **options)

    assert replace(store, system=Busy()).create("claim", b"mine")
    assert store.read("claim") == b"mine"


def test_azures_secure_scheme_is_a_place_for_a_registry():
    url = "abfss://crm@account.dfs.core.windows.net/shop"
    assert RegistrySettings.parse({"url": url}).url == url


@pytest.mark.parametrize("mode", [0o770, 0o1777, 0o755])
def test_only_a_shared_folder_passes_its_permissions_on(tmp_path, candidates, mode):
    tmp_path.chmod(mode)
    usual = os.umask(0o077)
    try:
        registry = Registry(tmp_path / "shop")
        registry.promote_by_hand(add(registry, candidates[0]).number, "trying")
    finally:
        os.umask(usual)
    modes = {path.stat().st_mode & 0o777 for path in tmp_path.rglob("*")}
    assert modes == ({0o770, 0o660} if mode == 0o770 else {0o700, 0o600})


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as a second user")
def test_a_second_user_of_a_shared_folder_adds_and_decides():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        FolderStore(Path(folder)).write("candidate/policy/policy.json", b"{}")
        registry, candidate = Registry(Path(folder, "shop")), Path(folder, "candidate")
        registry.promote_by_hand(add(registry, candidate, "first").number, "trying")
        # As a lock is left by a user who joined before the folder was shared.
        Path(folder, "shop", ".lock").chmod(0o644)
        os.setresuid(65534, 65534, 0)
        try:
            registry.promote_by_hand(add(registry, candidate, "second").number, "trying")
        finally:
            os.setresuid(0, 0, 0)
        assert registry.history().succession == [1, 2]


def test_a_missing_bucket_is_named_and_not_made(bucket, tmp_path, candidates):
    for _ in range(2):
        with pytest.raises(TransientError, match="s3://mistyped"):
            add(at("s3://mistyped/shop", tmp_path), candidates[0])


@pytest.mark.parametrize(
    ("address", "message"),
    [("ftp://host/shop", "no conditional writes"), ("s3://key:word@bucket", "environment")],
)
def test_an_unsafe_address_is_refused(address, message):
    with pytest.raises(SettingsError, match=message) as refused:
        RegistrySettings.parse({"url": address})
    assert "word" not in str(refused.value)


def test_a_copy_catches_up_until_both_have_decided(registry, tmp_path):
    copy = Registry(tmp_path / "copy")
    for number in (1, 2):
        registry.promote_by_hand(number, "trying")
        assert copy.catch_up(registry) == []
        assert copy.history() == registry.history()
    assert copy.version(3).record == registry.version(3).record
    copy.roll_back()
    copy.catch_up(registry)
    assert copy.history().champion == 1
    registry.promote_by_hand(3, "meanwhile")
    with pytest.raises(PartedError):
        registry.catch_up(copy)
    assert registry.history().champion == 3


def test_a_registry_of_the_first_format_is_copied_whole_and_goes_on(url, tmp_path):
    old, new = Registry(STORED), at(url, tmp_path)
    new.catch_up(old)
    assert new.history() == old.history()
    assert new.version().load_policy().arms == old.version().load_policy().arms
    new.roll_back()
    assert new.history().continues(old.history())


def test_records_that_are_missing_or_have_grown_are_copied(url, tmp_path):
    source, target = FolderStore(tmp_path / "records"), open_store(url, tmp_path)
    for content in (b"one", b"one two"):
        source.write("a [1]*/log", content)
        copy_new(source, target)
    source.write("a [1]*/log", b"o")
    copy_new(source, target)
    copy_new(target, source)
    assert source.read("a [1]*/log") == b"one two"


def test_versions_added_at_once_get_a_number_each(url, tmp_path, candidates):
    with ThreadPoolExecutor(4) as threads:
        added = threads.map(lambda name: add(at(url, tmp_path), candidates[0], name), "abcdef")
    policies = {version.number: version.policy_hash for version in added}
    assert (sorted(policies), "".join(policies.values())) == ([1, 2, 3, 4, 5, 6], "abcdef")


@pytest.mark.slow
def test_two_machines_that_are_killed_midway_leave_one_whole_history(url, tmp_path, candidates):
    def machine(name, candidate):
        """Two lives, each ended by a kill. Returns the changes that it was told had won."""
        dice, told = random.Random(name), []
        for life in range(2):
            program = Path(__file__).with_name("machine.py")
            command = [sys.executable, program, url, candidate, f"{name} {life}"]
            with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
                told += [process.stdout.readline() for _ in range(50)]
                time.sleep(dice.uniform(0, 0.05))
                process.kill()
                told += process.stdout.readlines()
        return [line.strip() for line in told]

    with ThreadPoolExecutor(2) as threads:
        told = [id for ids in threads.map(machine, "ab", candidates) for id in ids]
    registry = at(url, tmp_path)
    events = registry.history().events
    assert len(told) >= 200
    assert set(told) <= {event.id for event in events}
    # A machine may die between its write and its word of it.
    assert len({event.id for event in events}) == len(events) <= len(told) + 4
    assert [event.champion for event in events] == [None, *(e.version for e in events[:-1])]
    assert registry.numbers() == [1, 2, 3, 4]
    for version in registry.versions():
        version.verify()
