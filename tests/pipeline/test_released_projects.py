"""Whole projects, made by the code of earlier releases from this repository's history."""

import json
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pandas as pd
import pytest
from ruamel.yaml import YAML

from liftgate.jobs.score import score
from liftgate.project.upgrade import TEMPLATES
from tests.conftest import skip_outside_ci
from tests.helpers import trial
from tests.pipeline.projects import Folder, command

pytestmark = pytest.mark.slow

FIRST, SECOND = "62756a4", "f44fd04"
_MAKE = """
import json, sys
from pathlib import Path
from liftgate.project import Project
from liftgate.scaffold import create_project
from liftgate.stages.monitor import monitor
from liftgate.stages.running import STAGES, run_stage
from liftgate.stages.score import score

method, data, policy = json.loads(sys.argv[1])
roles = {"treatment": "arm", "control": "none", "outcome": "y", **data}
create_project(Path("old"), Path("log.csv"), roles, method)
project = Project.at("old")
if policy:
    text = project.params.read_text()
    project.params.write_text(text[: text.index("train:")] + f"policy: {json.dumps(policy)}\\n")
for stage in STAGES:
    run_stage(project, stage)
score(project, Path("log.csv"), Path("scored.csv"))
monitor(project, Path("log.csv"))
"""
_SETTINGS = {
    FIRST: ["response", {"features": ["z"]}, None],
    SECOND: [
        "auto",
        {"features": ["x", "z"], "id": "id"},
        {"costs": {"b": 0.1}, "max_share": 0.6},
    ],
}


def log(seed):
    frame = trial(30_000, seed + 1)
    return frame.assign(
        y=(frame.y + 0.3 * (frame.arm == "a")).round(3), id=frame.index + 100_000 * (seed + 1)
    )


@pytest.fixture(scope="module")
def made_by(tmp_path_factory):
    @cache
    def make(commit):
        place = tmp_path_factory.mktemp(commit)
        export = ["git", "-C", Path(__file__).parents[2], "archive", commit]
        if (archive := subprocess.run(export, capture_output=True, check=False)).returncode:
            skip_outside_ci(f"this checkout lacks the commit {commit}")
        subprocess.run(["tar", "-x"], input=archive.stdout, cwd=place, check=True)
        log(0).to_csv(place / "log.csv", index=False)
        program = [sys.executable, "-c", _MAKE, json.dumps(_SETTINGS[commit])]
        old = os.environ | {"PYTHONPATH": str(place / "src")}
        subprocess.run(program, cwd=place, env=old, check=True)
        return place

    return make


def copy_of(made, tmp_path):
    return Folder(Path(shutil.copytree(made / "old", tmp_path / "project")))


@pytest.fixture
def folder(made_by, tmp_path):
    """A project of 0.1.0, upgraded, with a better method."""
    folder = copy_of(made_by(FIRST), tmp_path)
    assert folder.registry.version().record.keys().isdisjoint({"seen", "read_with"})
    command(folder.root, "upgrade")
    folder.set("train", method="two_model", base="linear")
    folder.set("data", features=["x", "z"])
    return folder


@pytest.mark.parametrize("commit", [FIRST, SECOND])
def test_it_opens_scores_the_same_and_carries_on(made_by, commit, tmp_path):
    made = made_by(commit)
    folder = copy_of(made, tmp_path)
    score(folder.project, made / "log.csv", tmp_path / "scored.csv")
    then, now = (pd.read_csv(place / "scored.csv") for place in (made, tmp_path))
    pd.testing.assert_frame_equal(now, then)
    command(folder.root, "dashboard", "--output", tmp_path / "pages")
    assert "log.csv" in (tmp_path / "pages" / "index.html").read_text()

    log(1).to_csv(folder.log, mode="a", header=False, index=False)
    if commit == FIRST:
        assert "liftgate upgrade" in str(command(folder.root, "stage", "prepare"))
        command(folder.root, "upgrade")
    folder.call("dvc", "repro")
    decision = folder.report("decision")
    assert (decision["status"], decision["champion"]) == ("promoted", 2)
    assert "Version 1 is the champion again" in command(folder.root, "registry", "rollback")


def test_an_upgrade_gives_todays_files_and_keeps_the_users_lines(made_by, tmp_path):
    folder, yaml = copy_of(made_by(FIRST), tmp_path), YAML(typ="safe")
    pipeline, own = folder.root / "dvc.yaml", "  # Mine.\n  mail:\n    cmd: echo sent\n  promote:\n"
    text = pipeline.read_text().replace("  promote:\n", own)
    pipeline.write_text(text.replace("cells/train\n", "cells/train\n      - base.py\n"))
    expected = yaml.load((TEMPLATES / "dvc.yaml").read_text())
    expected["stages"]["mail"] = {"cmd": "echo sent"}
    expected["stages"]["train"]["deps"].append("base.py")
    for _ in range(2):
        command(folder.root, "upgrade")
        assert yaml.load(pipeline) == expected
    assert "# Mine." in pipeline.read_text()
    ignored = (folder.root / ".gitignore").read_text().splitlines()
    assert set((TEMPLATES / "gitignore").read_text().splitlines()) <= set(ignored)


@pytest.mark.parametrize("holdout", [0.3, None])
def test_its_champion_is_compared_on_the_rows_that_it_held_out(folder, holdout):
    folder.set("data", holdout=holdout)
    decision = folder.run_stages()
    assert (decision["promoted"], decision["look"]["rival"]) == (True, "version 1")


def test_without_its_input_its_champion_is_judged_on_rows_that_may_flatter_it(folder):
    folder.set("data", holdout=None)
    log(0).sort_values("y").to_csv(folder.log, index=False)
    folder.set("promote", margin=5)
    assert folder.run_stages()["status"] == "unresolved"
    folder.set("promote", margin=0)
    assert folder.run_stages()["promoted"]
