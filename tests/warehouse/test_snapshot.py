"""The input is copied once, wherever it lies, and no accident damages a stored version."""

import errno
import json
import os
import shutil

import fsspec
import pandas as pd
import pytest
from ruamel.yaml import YAML

from liftgate.core.errors import DataError, SettingsError, StorageError
from liftgate.core.storage import hash_file
from liftgate.project import copies
from liftgate.project.snapshot import Snapshot
from liftgate.sources.places import delivered, fetched, shown
from liftgate.stages.running import run_stage
from tests.helpers import trial
from tests.pipeline.projects import Folder
from tests.warehouse.servers import PASSWORD, insert


def take_snapshot(folder):
    for stage in ("prepare", "snapshot"):
        run_stage(folder.project, stage)
    return Snapshot.open(folder.project.snapshot)


@pytest.fixture
def folder(tmp_path):
    return Folder.make(tmp_path, trial(300), in_folder=True)


@pytest.fixture
def hashed(monkeypatch):
    """The sizes of the files that were read."""
    sizes = []

    def counted(path):
        sizes.append(path.stat().st_size)
        return hash_file(path)

    monkeypatch.setattr(copies, "hash_file", counted)
    return sizes


def test_a_file_may_become_a_folder_of_its_name_and_back(folder):
    rows = folder.log.read_bytes()
    take_snapshot(folder)
    folder.log.unlink()
    folder.log.mkdir()
    (folder.log / "part.csv").write_bytes(rows)
    assert list(take_snapshot(folder).files) == ["log.csv/part.csv"]
    shutil.rmtree(folder.log)
    folder.log.write_bytes(rows)
    assert list(take_snapshot(folder).files) == ["log.csv"]


def test_only_new_and_changed_files_are_read(folder, hashed):
    take_snapshot(folder)
    hashed.clear()
    (more := folder.log.with_name("more.csv")).write_text("x\n1\n")
    assert list(take_snapshot(folder).files) == ["log.csv", "more.csv"]
    assert hashed == [4]

    facts = more.stat()
    more.write_text("x\n2\n")
    os.utime(more, ns=(facts.st_atime_ns, facts.st_mtime_ns))
    assert take_snapshot(folder).file("more.csv").read_text() == "x\n2\n"
    more.unlink()
    assert list(take_snapshot(folder).files) == ["log.csv"]
    assert hashed == [4, 4]
    assert not list(folder.root.rglob("more.csv"))


def test_a_damaged_copy_is_made_again(folder):
    take_snapshot(folder).file("log.csv").write_text("torn")
    assert take_snapshot(folder).file("log.csv").read_bytes() == folder.log.read_bytes()


@pytest.mark.slow
def test_dvc_shares_the_copy_and_an_edit_reaches_no_stored_version(folder):
    original = folder.log.read_bytes()

    def holders():
        files = (path for path in folder.root.rglob("*") if path.is_file())
        return {path.stat().st_ino for path in files if path.read_bytes() == original}

    folder.call("dvc", "repro", "snapshot")
    before = holders()
    stored = Snapshot.open(folder.project.snapshot).file("log.csv")
    facts = stored.stat()
    assert before == {folder.log.stat().st_ino, facts.st_ino}

    # An experiment must see today's rows, not the stored ones.
    trial(50).to_csv(folder.log.with_name("more.csv"), index=False)
    folder.call("dvc", "exp", "run", "--temp", "--name", "grown", "snapshot")
    (experiment,) = folder.root.glob(".git/refs/exps/*/*/grown")
    lock = YAML(typ="safe").load(
        folder.call("git", "show", f"{experiment.read_text().strip()}:dvc.lock")
    )
    assert lock["stages"]["snapshot"]["outs"][0]["nfiles"] == len(["log", "more", "manifest"])

    folder.call("dvc", "repro", "--no-run-cache", "--force", "snapshot")
    # DVC hashes a file again only if one of these has changed.
    assert (stored.stat().st_ino, stored.stat().st_mtime_ns) == (facts.st_ino, facts.st_mtime_ns)
    with folder.log.open("r+") as file:
        file.write("edited in place")
    assert holders() == {facts.st_ino}


def test_restoring_is_whole_or_not_at_all(folder, monkeypatch):
    trial(50).to_csv(folder.log.with_name("more.csv"), index=False)
    take_snapshot(folder)
    raw, stored = folder.files("data/raw"), folder.files("data/snapshot")
    for gone in (folder.log.parent, folder.project.local):
        shutil.rmtree(gone)
    copy = shutil.copyfile

    def fills_the_disk(source, target):
        if source.name == "more.csv":
            target.write_text("x,z")
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        copy(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(shutil, "copyfile", fills_the_disk)
        with pytest.raises(StorageError, match="data/raw could not be restored: No space"):
            take_snapshot(folder)
    assert [path.name for path in (folder.root / "data").iterdir()] == ["snapshot"]
    take_snapshot(folder)
    assert (folder.files("data/raw"), folder.files("data/snapshot")) == (raw, stored)
    assert folder.log.stat().st_nlink == 1


def test_a_snapshot_of_format_1_restores_its_file(tmp_path):
    folder = Folder.make(tmp_path, trial(300))
    content, stored = folder.log.read_bytes(), folder.project.snapshot
    files = {"log.csv": {"size": len(content), "sha256": hash_file(folder.log)}}
    stored.mkdir()
    folder.log.parent.rename(stored / "files")
    manifest = {"format": 1, "origin": "data/raw/log.csv", "is_folder": False, "files": files}
    (stored / "manifest.json").write_text(json.dumps(manifest))
    assert Snapshot.open(stored).path.read_bytes() == content
    assert take_snapshot(folder).files == files
    assert folder.log.read_bytes() == content


def test_a_query_is_snapshotted_whatever_its_order(folder, database):
    insert("log", trial(300))
    hashes = set()
    for order in ("arm", "y"):
        folder.set("data", path=None, query=f"SELECT * FROM log ORDER BY {order}")
        hashes.add(str(take_snapshot(folder).files))
    insert("log", trial(1, seed=1))
    grown = take_snapshot(folder)
    assert len(hashes) == 1
    assert len(pd.read_parquet(grown.path)) == 301


@pytest.mark.slow
def test_files_at_an_address_are_downloaded_once(folder, bucket, hashed):
    store = fsspec.filesystem("s3")
    for name in ("wave=1/a.csv", "wave=2/b.csv", "_SUCCESS", "part-0001", "wave=1/"):
        store.pipe(f"{bucket}/logs/{name}", b"x\n1\n" * name.endswith("csv"))
    store.pipe(f"{bucket}/logs-of-others/c.csv", b"x\n1\n")
    folder.set("data", path=f"{bucket}/logs")
    assert list(take_snapshot(folder).files) == ["wave=1/a.csv", "wave=2/b.csv"]
    store.pipe(f"{bucket}/logs/wave=2/b.csv", b"x\n2\n")
    assert take_snapshot(folder).file("wave=2/b.csv").read_text() == "x\n2\n"
    assert len(hashed) == 3

    store.pipe(f"{bucket}/logs/_delta_log/0.json", b"{}")
    with pytest.raises(DataError, match="Delta"):
        take_snapshot(folder)
    folder.set("data", path=f"{bucket}/typo")
    with pytest.raises(DataError, match="typo was not found"):
        take_snapshot(folder)


def test_an_address_gets_a_file_only_if_the_work_succeeds(tmp_path):
    address = f"file://{tmp_path}/lists/scored.csv"
    with delivered(address) as path:
        path.write_text("whole")
    with pytest.raises(DataError), delivered(address) as path:  # noqa: PT012
        path.write_text("half")
        raise DataError("A bad row.")
    with fetched(address) as path:
        assert (path.name, path.read_text()) == ("scored.csv", "whole")
    assert len(list((tmp_path / "lists").iterdir())) == 1


@pytest.mark.parametrize("form", ["memory://ann:{}@logs/a.csv", "memory://a.csv?v=1&token={}"])
def test_a_secret_in_an_address_reaches_no_file(folder, form):
    address = form.format(PASSWORD)
    assert PASSWORD not in shown(address)
    folder.set("data", path=address)
    with pytest.raises(SettingsError, match="environment"):
        take_snapshot(folder)
    files = [name for name, content in folder.files(".").items() if PASSWORD.encode() in content]
    assert list(map(str, files)) == ["params.yaml"]
