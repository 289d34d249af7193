"""A project that 0.1.0 made goes on, with its dvc.yaml and .gitignore."""

import shutil
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.helpers import trial
from tests.pipeline.projects import Folder, command

RELEASED = Path(__file__).with_name("released")


@pytest.fixture
def folder(tmp_path):
    folder = Folder.make(tmp_path, trial(3_000))
    folder.set("train", base="linear")
    for name in ("dvc.yaml", ".gitignore"):
        shutil.copyfile(folder.root / name, tmp_path / name)
    shutil.copyfile(RELEASED / "dvc.0.1.0.yaml", folder.root / "dvc.yaml")
    shutil.copyfile(RELEASED / "gitignore.0.1.0", folder.root / ".gitignore")
    return folder


def test_the_files_become_todays_and_keep_the_users_lines(folder, tmp_path):
    pipeline, yaml = folder.root / "dvc.yaml", YAML(typ="safe")
    own = "  # Mine.\n  mail:\n    cmd: echo sent\n  promote:\n"
    text = pipeline.read_text().replace("  promote:\n", own)
    pipeline.write_text(
        text.replace("      - data/cells/train\n", "      - data/cells/train\n      - base.py\n")
    )
    command(folder.root, "upgrade")
    once = pipeline.read_text()
    command(folder.root, "upgrade")
    assert pipeline.read_text() == once
    expected = yaml.load(tmp_path / "dvc.yaml")
    expected["stages"]["mail"] = {"cmd": "echo sent"}
    expected["stages"]["train"]["deps"].append("base.py")
    assert yaml.load(pipeline) == expected
    assert "# Mine." in pipeline.read_text()
    ignored = [
        set((root / ".gitignore").read_text().splitlines()) for root in (tmp_path, folder.root)
    ]
    assert ignored[0] <= ignored[1]


@pytest.mark.slow
def test_a_run_asks_for_the_upgrade_and_works_after_it(folder):
    assert "liftgate upgrade" in folder.call("dvc", "repro", succeeds=False)
    command(folder.root, "upgrade")
    folder.call("dvc", "repro")
    assert folder.report("decision")["promoted"]
