"""Every stage on a log in partitions, and on a file that is rewritten."""

import pandas as pd
import pytest

from liftgate.experiment.store import load_experiment
from liftgate.jobs.plan import plan
from tests.experiment.helpers import use_small_memory
from tests.helpers import trial
from tests.pipeline.projects import Folder

pytestmark = pytest.mark.slow


def lifted(rows, seed=0):
    frame = trial(rows, seed)
    return frame.assign(y=(frame.y + 0.3 * (frame.arm == "a")).round(3))


def test_a_log_in_partitions_is_launched_replaced_and_planned_for(tmp_path, monkeypatch):
    use_small_memory(monkeypatch, cells=5000)
    first = lifted(12_000).assign(id=range(12_000))
    folder = Folder.make(tmp_path, first, id="id")
    folder.set("train", base="linear")
    assert folder.run_stages()["promoted"]
    later = lifted(4000, seed=1).assign(id=range(12_000, 16_000))
    pd.concat([first, later]).to_csv(folder.log, index=False)
    assert folder.run_stages()["champion"] == 2
    assert len(load_experiment(folder.project.cells / "log").partitions) > 8
    assert folder.report("validation")["rows"] == 16_000
    assert plan(folder.project, gain=0.05).people > 0


def test_a_rewritten_file_with_neither_ids_nor_times_launches_and_replaces(tmp_path):
    log = lifted(12_000)
    folder = Folder.make(tmp_path, trial(300, seed=1).assign(y=lambda f: f.index % 7))
    folder.set("train", base="linear")
    assert not folder.run_stages()["promoted"]
    for version, rows in ((2, 8000), (3, 12_000)):
        log[:rows].to_csv(folder.log, index=False)
        decision = folder.run_stages()
        assert (decision["status"], decision["champion"]) == ("promoted", version)
    assert folder.report("validation")["rows_in_doubt"] == 12_000
