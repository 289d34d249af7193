"""Resolve params.yaml, and note the state of the input and the code, for DVC to compare."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

import liftgate
from liftgate.core.storage import hash_content, hash_file, read_json, write_json
from liftgate.project.config import Config, load_config
from liftgate.project.folder import Project, is_experiment
from liftgate.project.inputs import note_input
from liftgate.project.registry import has_decided, open_latest, remember
from liftgate.project.upgrade import require_current
from liftgate.stages.decision import announce_start

# A change in any of these can change a policy.
_LIBRARIES = ("liftgate", "lightgbm", "numpy", "pandas", "pyarrow", "scikit-learn", "scipy")
_DERIVED = ("carried", "suite", "input", "code")


def prepare(project: Project) -> None:
    announce_start(project)
    require_current(project)
    config = load_config(project.params)
    config = config.model_copy(update={"data": config.data.dated()})
    _require_own_registry(project)
    suite = config.validation.suite and project.root / config.validation.suite
    resolved = config.to_json() | {
        "carried": config.extra_columns.to_json(),
        "suite": hash_file(suite) if suite and suite.is_file() else None,
        "input": note_input(project, config),
    }
    write_json(project.settings, resolved | {"code": code_state()})


def _require_own_registry(project: Project) -> None:
    if not is_experiment():
        open_latest(project)
        remember(project)
    elif not (project.registry_lock.exists() or has_decided(project)):
        # Or the experiment's dvc.lock would later pass for a sign of a lost registry.
        remember(project)


def code_state() -> dict[str, Any]:
    package = Path(liftgate.__file__).parent
    sources = {
        path.relative_to(package).as_posix(): hash_file(path) for path in package.rglob("*.py")
    }
    # A wheel holds the flows inside the package and a checkout beside it; no stage runs them.
    source = hash_content({k: v for k, v in sources.items() if not k.startswith("flows/")})
    return {"source": source, "libraries": {name: version(name) for name in _LIBRARIES}}


def resolved_config(project: Project) -> Config:
    stored = read_json(project.settings)
    return Config.parse({k: v for k, v in stored.items() if k not in _DERIVED})
