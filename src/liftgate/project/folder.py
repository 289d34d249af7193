"""Where a project folder keeps things. dvc.yaml names the same places."""

import os
from dataclasses import dataclass
from pathlib import Path

from liftgate.core.errors import SettingsError


def is_experiment() -> bool:
    """Whether `dvc exp run` started this process."""
    return "DVC_EXP_BASELINE_REV" in os.environ


@dataclass(frozen=True)
class Project:
    root: Path

    @classmethod
    def at(cls, folder: str | Path = ".") -> "Project":
        root = Path(folder).resolve()
        if not ((root / "params.yaml").is_file() and (root / "dvc.yaml").is_file()):
            raise SettingsError(
                f"{root} is not a liftgate project: it needs params.yaml and dvc.yaml. "
                "Change to a project folder, or make one with `liftgate init`."
            )
        return cls(root)

    @property
    def home(self) -> "Project":
        """`dvc exp run --temp` works in a copy, which lacks today's data and the registry."""
        is_copy = is_experiment() and "DVC_ROOT" in os.environ
        return Project(Path(os.environ["DVC_ROOT"]).resolve()) if is_copy else self

    @property
    def params(self) -> Path:
        return self.root / "params.yaml"

    @property
    def settings(self) -> Path:
        """params.yaml as the current run resolved it. Stages read this, so edits cannot race."""
        return self.root / "settings.lock.json"

    @property
    def snapshot(self) -> Path:
        return self.root / "data" / "snapshot"

    @property
    def cells(self) -> Path:
        return self.root / "data" / "cells"

    @property
    def trained(self) -> Path:
        return self.root / "models" / "trained"

    @property
    def candidate(self) -> Path:
        return self.root / "models" / "candidate"

    @property
    def registry(self) -> Path:
        return self.root / "registry"

    @property
    def registry_lock(self) -> Path:
        """What git remembers of the registry."""
        return self.root / "registry.lock.json"

    @property
    def monitoring(self) -> Path:
        return self.root / "monitoring"

    @property
    def reports(self) -> Path:
        return self.root / "reports"

    @property
    def local(self) -> Path:
        """Locks and caches of this copy of the project."""
        return self.root / ".liftgate"
