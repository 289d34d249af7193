"""Project folders, and ways to run them."""

import json
import os
import subprocess
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path

from ruamel.yaml import YAML
from typer.testing import CliRunner

from liftgate.cli import app
from liftgate.core.errors import LiftgateError
from liftgate.project.folder import Project
from liftgate.project.registry import open_registry
from liftgate.scaffold import create_project
from liftgate.stages.running import STAGES, run_stage
from tests.helpers import trial


def command(folder, *arguments):
    """Its output, or the error that `main` prints without a traceback."""
    with chdir(folder):
        result = CliRunner().invoke(app, [str(argument) for argument in arguments])
    if isinstance(result.exception, LiftgateError):
        return result.exception
    if result.exception is not None:
        raise result.exception
    return result.output


@dataclass
class Folder:
    root: Path

    @classmethod
    def make(cls, parent, frame=None, in_folder=False, method="two_model", **data):
        source = parent / "export" / "log.csv"
        source.parent.mkdir()
        (trial() if frame is None else frame).to_csv(source, index=False)
        roles = {"treatment": "arm", "control": "none", "outcome": "y", "features": ["x", "z"]}
        root = parent / "my project"
        create_project(root, source.parent if in_folder else source, roles | data, method)
        return cls(root)

    @property
    def project(self):
        return Project.at(self.root)

    @property
    def registry(self):
        return open_registry(self.project)

    @property
    def log(self):
        return self.root / "data" / "raw" / "log.csv"

    def set(self, section, **keys):
        yaml = YAML(typ="safe")
        params = yaml.load(self.project.params)
        params.setdefault(section, {}).update(keys)
        yaml.dump(params, self.project.params)

    def report(self, name):
        return json.loads((self.root / "reports" / f"{name}.json").read_bytes())

    def run_stages(self):
        """The stages in this process, which spares their imports where DVC is not the subject."""
        for stage in STAGES:
            run_stage(self.project, stage)
        return self.report("decision")

    def start(self, *command, env=None):
        return subprocess.Popen(
            [str(part) for part in command],
            cwd=self.root,
            env=os.environ | (env or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def call(self, *command, env=None, succeeds=True):
        process = self.start(*command, env=env)
        output, _ = process.communicate(timeout=600)
        assert (process.returncode == 0) == succeeds, output
        assert "Traceback" not in output, output
        return output

    def commit(self):
        self.call("git", "add", ".")
        author = ("-c", "user.name=a", "-c", "user.email=a@localhost")
        self.call("git", *author, "commit", "--allow-empty", "--message", "Run")

    def clone(self, target):
        self.commit()
        self.call("git", "clone", ".", target)
        return Folder(target)

    def files(self, name):
        folder = self.root / name
        return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}
