"""Bringing the files that `init` wrote up to date, in a project that an earlier release made."""

import io
from importlib.resources import files
from typing import Any

from ruamel.yaml import YAML

from liftgate.core.errors import SettingsError
from liftgate.core.storage import write_text
from liftgate.project.dvc import suit_large_data
from liftgate.project.folder import Project

TEMPLATES = files("liftgate") / "template"
# Dependencies in the dvc.yaml of 0.1.0 that no stage writes.
_RETIRED = ("data/cells/train", "data/cells/holdout")


def require_current(project: Project) -> None:
    pipeline = (project.root / "dvc.yaml").read_text(encoding="utf-8")
    if any(f"- {name}\n" in pipeline for name in _RETIRED):
        raise SettingsError(
            "An earlier release made this project's dvc.yaml. Run `liftgate upgrade`, and commit "
            "what it changes. The registry and the policies need no upgrade."
        )


def upgrade_files(project: Project) -> None:
    """The user's own lines stay, in dvc.yaml and in .gitignore."""
    path = project.root / "dvc.yaml"
    yaml = YAML()
    yaml.indent(sequence=4, offset=2)
    yaml.preserve_quotes, yaml.width = True, 4096
    pipeline, template = yaml.load(path), yaml.load((TEMPLATES / "dvc.yaml").read_bytes())
    stages = {name: pipeline["stages"].get(name, {}) for name in template["stages"]}
    for name, stage in stages.items():
        wanted = template["stages"][name]
        stage["desc"] = wanted["desc"]
        for key in ("deps", "params", "outs"):
            if key in wanted:
                _merge(stage.setdefault(key, []), wanted[key])
    _extend_gitignore(project)
    suit_large_data(project.root)
    written = io.StringIO()
    yaml.dump(pipeline, written)
    write_text(path, written.getvalue())


def _merge(listed: list[Any], wanted: list[Any]) -> None:
    """In place, since the comments hang on the list."""
    for place in reversed(range(len(listed))):
        if listed[place] in _RETIRED:
            del listed[place]
    for place, entry in enumerate(wanted):
        paths = [_path_of(other) for other in listed]
        if _path_of(entry) not in paths:
            listed.insert(place, entry)
        elif entry not in listed:
            listed[paths.index(_path_of(entry))] = entry


def _path_of(entry: object) -> str:
    return str(next(iter(entry)) if isinstance(entry, dict) else entry)


def _extend_gitignore(project: Project) -> None:
    path = project.root / ".gitignore"
    lines = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
    template = (TEMPLATES / "gitignore").read_text(encoding="utf-8").splitlines()
    # The last line that matches counts, so the user's own go last.
    write_text(path, "\n".join([*template, *(line for line in lines if line not in template), ""]))
