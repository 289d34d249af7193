"""A project keeps one history, whichever clone or machine it runs in."""

import json
import shutil
from pathlib import Path

import pytest
from dvc.repo import Repo
from ruamel.yaml import YAML

from liftgate.core.errors import StorageError
from liftgate.project import remote
from liftgate.project.registry import open_records
from liftgate.registry import Registry
from tests.helpers import trial
from tests.pipeline.projects import Folder, command
from tests.warehouse.conftest import bucket, s3_server  # noqa: F401


@pytest.fixture(scope="module")
def promoted(tmp_path_factory):
    """Its log lies outside the project, where every clone finds it."""
    parent = tmp_path_factory.mktemp("promoted")
    folder = Folder.make(parent, trial(3_000))
    folder.set("data", path=str(parent / "export" / "log.csv"))
    folder.set("train", base="linear")
    assert folder.run_stages()["promoted"]
    open_records(folder.project, "monitoring").write("workspace/a batch.json", b"ok")
    open_records(folder.project, "sent").write("a list.csv", b"id")
    return folder


@pytest.fixture
def folder(promoted, tmp_path):
    return Folder(shutil.copytree(promoted.root, tmp_path / "first"))


def with_remote(folder, place):
    with Repo(str(folder.root)) as repository, repository.config.edit() as config:
        config["core"]["remote"], config["remote"]["storage"] = "storage", {"url": str(place)}


def push_registry(folder):
    """These stages ran without DVC, which so has no input to push."""
    remote.push(folder.project, allow_missing=True)


def holds_the_records(folder):
    return (
        open_records(folder.project, "monitoring").read("workspace/a batch.json"),
        open_records(folder.project, "sent").read("a list.csv"),
    ) == (b"ok", b"id")


@pytest.mark.parametrize("loss", ["clone", "clean", "clone of an earlier release"])
def test_a_lost_registry_stops_the_run_until_it_is_given_up(folder, tmp_path, loss):
    if loss == "clean":
        folder.call("git", "clean", "-fdx")
    else:
        folder = folder.clone(tmp_path / "clone")
    if loss == "clone of an earlier release":
        folder.project.registry_lock.unlink()
        (folder.root / "dvc.lock").write_text(
            "schema: '2.0'\nstages:\n  promote:\n    cmd: liftgate stage promote\n"
        )
    with pytest.raises(StorageError, match=r"second history.*registry push"):
        folder.run_stages()
    assert folder.report("decision")["status"] == "failed"
    assert not folder.project.registry.exists()
    assert "Decisions in it: 0" in command(folder.root, "registry", "adopt")
    assert folder.registry.numbers() == []


def test_another_projects_registry_does_not_pass_for_this_one(folder):
    history = folder.project.registry / "history.json"
    history.unlink()
    Registry(folder.project.registry).promote_by_hand(1, "elsewhere")
    assert "second history" in str(command(folder.root, "registry", "list"))


@pytest.mark.slow
def test_clones_take_turns_through_the_remote_and_cannot_both_decide(folder, tmp_path):
    with_remote(folder, tmp_path / "storage")
    push_registry(folder)
    clone = folder.clone(tmp_path / "clone")
    assert clone.run_stages()["status"] == "unchanged"
    assert holds_the_records(clone)

    assert "no policy is in use" in command(clone.root, "registry", "rollback", "--author", "ops")
    assert "No policy is in use" in str(command(clone.root, "score", folder.log, "-o", "a.csv"))
    push_registry(clone)
    assert folder.run_stages()["champion"] is None
    assert folder.registry.history().events[-1].author == "ops"

    for copy in (folder, clone):
        command(copy.root, "registry", "promote", 1, "--reason", "trying")
    push_registry(clone)
    assert "different histories" in str(command(folder.root, "registry", "push"))
    folder.project.registry.rename(tmp_path / "aside")
    for remedy in ("pull", "adopt"):
        command(folder.root, "registry", remedy)
    assert folder.registry.history() == clone.registry.history()


@pytest.mark.slow
def test_a_clone_knows_of_decisions_that_were_committed_and_not_pushed(folder, tmp_path):
    with_remote(folder, tmp_path / "storage")
    push_registry(folder)
    command(folder.root, "registry", "rollback")
    assert "second history" in str(command(folder.clone(tmp_path / "b").root, "registry", "show"))


@pytest.mark.slow
def test_a_clone_finds_what_was_pushed_though_nothing_was_committed_since(tmp_path):
    folder = Folder.make(tmp_path, trial(3_000), method="best_arm")
    folder.set("data", path=str(tmp_path / "export" / "log.csv"))
    with_remote(folder, tmp_path / "storage")
    first, second = (folder.clone(tmp_path / name) for name in ("first", "second"))
    first.run_stages()
    push_registry(first)
    second.run_stages()
    assert second.registry.history() == first.registry.history()


@pytest.mark.parametrize("kind", ["folder", pytest.param("s3", marks=pytest.mark.slow)])
@pytest.mark.parametrize("is_named_first", [False, True])
def test_one_command_moves_the_registry(folder, tmp_path, request, kind, is_named_first):
    url = f"{request.getfixturevalue('bucket') if kind == 's3' else tmp_path}/the shop"
    history, params = folder.registry.history(), folder.project.params.read_text()
    bookmark = folder.project.registry_lock.read_bytes()
    if is_named_first:
        # As an earlier release left it.
        folder.project.registry_lock.unlink()
        folder.set("registry", url=url)
        assert "liftgate registry move" in str(command(folder.root, "registry", "list"))
    assert url in command(folder.root, "registry", "move", *([] if is_named_first else [url]))
    assert is_named_first or folder.project.params.read_text().startswith(params)

    clone = folder.clone(tmp_path / "clone")
    assert clone.registry.history() == history
    assert holds_the_records(clone)
    assert "Scored 3,000" in command(clone.root, "score", folder.log, "-o", "a.csv")
    command(clone.root, "registry", "rollback")
    assert folder.registry.history().champion is None
    assert not clone.project.registry.exists()
    assert "registry.lock.json" not in clone.call("git", "status", "--short")

    clone.set("registry", url=f"{url} mistyped")
    assert f"registry is at {url}," in str(command(clone.root, "registry", "list"))
    folder.project.params.write_text(params)
    folder.project.registry_lock.write_bytes(bookmark)
    assert "has moved" in str(command(folder.root, "registry", "list"))


def test_a_change_by_hand_names_its_author_whatever_else_params_holds(folder):
    folder.call("git", "config", "user.name", "On call")
    folder.call("git", "config", "user.email", "on-call@localhost")
    folder.set("train", method="mistyped")
    command(folder.root, "registry", "rollback")
    assert "On call <on-call@localhost>" in command(folder.root, "registry", "list")
    decisions = json.loads(command(folder.root, "registry", "show", 1))["decisions"]
    assert [decision["author"] for decision in decisions] == [None, "On call <on-call@localhost>"]
    assert folder.report("decision")["champion"] is None


@pytest.mark.slow
def test_the_recipe_for_ci_retrains_in_a_new_clone_each_week(tmp_path, prefect_server):
    recipe = YAML(typ="safe").load(Path(__file__).parents[2] / "examples" / "retrain.yml")
    script = "".join(step["run"] for step in recipe["jobs"]["retrain"]["steps"][-2:])
    folder, log = Folder.make(tmp_path, trial(3_000)), tmp_path / "export" / "log.csv"
    folder.set("data", path=str(log))
    folder.set("train", base="linear")
    with_remote(folder, tmp_path / "storage")
    folder.commit()
    folder.call("git", "clone", "--bare", ".", tmp_path / "origin")
    for week in (1, 2):
        folder.call("git", "clone", tmp_path / "origin", tmp_path / f"week {week}")
        runner = Folder(tmp_path / f"week {week}")
        runner.call("bash", "-e", "-c", script, env=prefect_server)
        assert runner.report("decision")["candidate"] == week
        trial(3_000, seed=week).to_csv(log, mode="a", header=False, index=False)
    assert runner.registry.history().events[1].champion == 1


def test_a_registry_that_moves_within_the_repository_stays_out_of_git(folder):
    folder.commit()
    assert "a folder of its own" in str(command(folder.root, "registry", "move", "."))
    command(folder.root, "registry", "move", "team/store")
    assert (folder.root / "team/store/versions/1/reference").is_dir()
    assert "team" not in folder.call("git", "status", "--short", "--untracked-files=all")
