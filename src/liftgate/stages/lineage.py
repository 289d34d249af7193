"""Where a candidate came from: enough to rebuild it."""

from typing import Any

from liftgate.core.storage import hash_content, read_json
from liftgate.project.archive import folder_hash
from liftgate.project.dvc import last_outputs
from liftgate.project.folder import Project
from liftgate.project.git import git
from liftgate.project.snapshot import Snapshot

_SECTIONS = ("data", "validate", "train", "policy", "promote", "report")


def lineage(project: Project, snapshot: Snapshot) -> dict[str, Any]:
    stored = read_json(project.settings)
    settings = {section: stored[section] for section in _SECTIONS}
    # DVC has already recorded the earlier stages of this run, unless they were called without it.
    outputs = last_outputs(project)
    return {
        "data_hash": snapshot.content_hash,
        "settings_hash": hash_content(settings),
        "code_hash": stored["code"]["source"],
        "git_commit": git(project, "rev-parse", "--verify", "--quiet", "HEAD"),
        "libraries": stored["code"]["libraries"],
        "dvc": {
            "input": folder_hash(outputs.get("data/snapshot")),
            "candidate": folder_hash(outputs.get("models/candidate")),
        },
        "is_folder": snapshot.is_folder,
        "files": snapshot.files,
        "settings": settings,
    }
