"""Where a candidate came from: enough to rebuild it."""

import subprocess
from typing import Any

from ruamel.yaml import YAML

from liftgate.project import Project
from liftgate.stages.snapshot import Snapshot
from liftgate.storage import hash_content, read_json

_SECTIONS = ("data", "validate", "train", "policy")


def lineage(project: Project, snapshot: Snapshot) -> dict[str, Any]:
    stored = read_json(project.settings)
    settings = {section: stored[section] for section in _SECTIONS}
    # DVC has already recorded the earlier stages of this run, unless they were called without it.
    lock = project.root / "dvc.lock"
    stages = YAML(typ="safe").load(lock)["stages"] if lock.exists() else {}
    in_dvc = {out["path"]: out["md5"] for stage in stages.values() for out in stage.get("outs", ())}
    commit = subprocess.run(
        ["git", "-C", str(project.root), "rev-parse", "--verify", "--quiet", "HEAD"],
        capture_output=True,
        text=True,
        check=False,
    )
    return {
        "data_hash": snapshot.content_hash,
        "settings_hash": hash_content(settings),
        "code_hash": stored["code"]["source"],
        "git_commit": commit.stdout.strip() or None,
        "libraries": stored["code"]["libraries"],
        "dvc": {"input": in_dvc.get("data/snapshot"), "candidate": in_dvc.get("models/candidate")},
        "is_folder": snapshot.is_folder,
        "files": snapshot.files,
        "settings": settings,
    }
