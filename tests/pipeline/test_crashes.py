"""Kills, a full disk and runs at the same time need no cleaning up."""

import os
import resource
import signal
import subprocess
import time

import psutil
import pytest

from liftgate.jobs.score import score
from liftgate.stages.running import STAGES
from tests.helpers import trial
from tests.pipeline.projects import Folder

pytestmark = pytest.mark.slow


@pytest.fixture
def folder(tmp_path):
    """A project with a champion, and new rows to retrain on."""
    folder = Folder.make(tmp_path)
    folder.run_stages()
    trial(seed=1).to_csv(folder.log, mode="a", header=False, index=False)
    return folder


def assert_champion_scores(folder):
    assert "Scored 12,000 rows" in score(folder.project, folder.log, folder.root / "scored.csv")


def wait_for_stage(process, stage):
    """Until the stage has been running long enough to have begun its work."""
    for line in process.stdout:
        if line.strip() == f"> liftgate stage {stage}":
            time.sleep(0.1 if stage == "snapshot" else 0.5)
            return
    pytest.fail(f"the stage {stage} never ran")


def test_a_kill_in_each_stage(folder):
    for number, stage in enumerate(STAGES):
        process = folder.start("dvc", "repro")
        wait_for_stage(process, stage)
        # Alternately everything, or DVC alone, which leaves its stage running.
        (os.kill if number % 2 else os.killpg)(process.pid, signal.SIGKILL)
        process.wait()
        assert_champion_scores(folder)
    folder.call("dvc", "repro")
    assert folder.report("decision")["status"] in ("promoted", "rejected", "unchanged")
    assert folder.registry.numbers() == [1, 2]
    assert not psutil.pid_exists(process.pid)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_run_that_is_stopped_leaves_no_process(tmp_path, ending):
    folder = Folder.make(tmp_path, trial(100))
    pipeline = folder.root / "dvc.yaml"
    endless = "cmd: echo begun >&2; sleep 1000"
    pipeline.write_text(pipeline.read_text().replace("cmd: liftgate stage snapshot", endless))
    run = folder.start("liftgate", "run", env={"PREFECT_HOME": str(tmp_path)})
    assert "begun\n" in run.stdout
    while not any("server" in str(child.cmdline()) for child in psutil.Process(run.pid).children()):
        time.sleep(0.05)
    children = psutil.Process(run.pid).children(recursive=True)
    os.killpg(run.pid, ending)
    # The pipe closes when the last process that holds it has ended.
    lines = run.stdout.readlines()
    run.wait()
    assert len(lines) == (ending == signal.SIGINT), lines
    assert run.returncode == (130 if ending == signal.SIGINT else -ending)
    _, alive = psutil.wait_procs(children, timeout=1)
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in alive)


def test_a_full_disk_then_two_runs_at_once(folder, prefect_server):
    def disk_fills_after(size):
        return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    before = folder.registry.history()
    for size, command in (
        (100, ["liftgate", "registry", "promote", "1", "--reason", "trying"]),
        (60_000, ["dvc", "repro"]),
        (0, ["dvc", "repro"]),
    ):
        failed = subprocess.run(
            command, cwd=folder.root, preexec_fn=disk_fills_after(size), capture_output=True
        )
        assert failed.returncode != 0
        assert folder.registry.history() == before
    assert_champion_scores(folder)
    # DVC writes these two in place, so a full disk can leave them cut short.
    (folder.root / "dvc.lock").write_text("schema: '2.0'\nstages:\n  prepare:\n    cm")
    (folder.root / ".dvc" / "tmp" / "rwlock").write_text('{"write": {"data/sna')

    runs = [folder.start("liftgate", "run", env=prefect_server) for _ in range(2)]
    outputs = [run.communicate(timeout=600)[0] for run in runs]
    assert [run.returncode for run in runs] == [0, 0], outputs
    assert sum("Waiting for another run" in output for output in outputs) == 1
    assert folder.registry.numbers() == [1, 2]
    assert len(folder.registry.history().events) == 2
