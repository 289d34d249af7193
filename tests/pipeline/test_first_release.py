"""A whole project, made by the code of 0.1.0 from this repository's history."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from liftgate.jobs.score import score
from tests.conftest import skip_outside_ci
from tests.helpers import trial
from tests.pipeline.projects import Folder

pytestmark = pytest.mark.slow

_RUN = """
from pathlib import Path
from liftgate.project import Project
from liftgate.scaffold import create_project
from liftgate.stages.running import STAGES, run_stage
from liftgate.stages.score import score

roles = {"treatment": "arm", "control": "none", "outcome": "y", "features": ["z"]}
create_project(Path("old"), Path("log.csv"), roles, "response")
for stage in STAGES:
    run_stage(Project.at("old"), stage)
score(Project.at("old"), Path("log.csv"), Path("scored.csv"))
"""


def log(seed):
    return trial(30_000, seed + 1).assign(
        y=lambda frame: (frame.y + 0.3 * (frame.arm == "a")).round(3)
    )


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    place = tmp_path_factory.mktemp("first")
    command = ["git", "-C", Path(__file__).parents[2], "archive", "62756a4"]
    if (archive := subprocess.run(command, capture_output=True, check=False)).returncode:
        skip_outside_ci("this checkout lacks the history of 0.1.0")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=place, check=True)
    log(0).to_csv(place / "log.csv", index=False)
    old = os.environ | {"PYTHONPATH": str(place / "src")}
    subprocess.run([sys.executable, "-c", _RUN], cwd=place, env=old, check=True)
    return place


@pytest.fixture
def folder(made, tmp_path):
    folder = Folder(Path(shutil.copytree(made / "old", tmp_path / "project")))
    assert folder.registry.version().record.keys().isdisjoint({"seen", "read_with"})
    folder.set("train", method="two_model", base="linear")
    folder.set("data", features=["x", "z"])
    return folder


def test_it_scores_the_same(made, folder, tmp_path):
    score(folder.project, made / "log.csv", tmp_path / "scored.csv")
    then, now = (pd.read_csv(place / "scored.csv") for place in (made, tmp_path))
    pd.testing.assert_frame_equal(now, then)


@pytest.mark.parametrize("holdout", [0.3, None])
def test_its_champion_is_compared_on_the_rows_that_it_held_out(folder, holdout):
    folder.set("data", holdout=holdout)
    decision = folder.run_stages()
    assert (decision["promoted"], decision["look"]["rival"]) == (True, "version 1")


def test_without_its_input_only_later_rows_judge_its_champion(folder):
    folder.set("data", holdout=None)
    log(0).sort_values("y").to_csv(folder.log, index=False)
    assert folder.run_stages()["status"] == "unresolved"
    log(1).to_csv(folder.log, mode="a", header=False, index=False)
    assert folder.run_stages()["promoted"]
