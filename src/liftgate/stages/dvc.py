"""Calling DVC on a project."""

import os
import subprocess
import sys
import sysconfig

from liftgate.project import Project


def run_dvc(
    project: Project, *arguments: str, lock: int | None = None, silent: bool = False
) -> bool:
    """Whether the command succeeded. It keeps holding `lock` if this process is killed."""
    # dvc.yaml calls `liftgate`, which must be this one even if its environment is not activated.
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)])
    finished = subprocess.run(
        [sys.executable, "-P", "-m", "dvc", *arguments],
        cwd=project.root,
        env=os.environ | {"PATH": path},
        # DVC's advice and the promote stage's summary; the flow prints its own at the end.
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL if silent else None,
        pass_fds=() if lock is None else (lock,),
        check=False,
    )
    return finished.returncode == 0


def clear_torn_records(project: Project) -> None:
    """Remove the bookkeeping that DVC refuses to read after a crash or a full disk cut it short.

    Without dvc.lock, stages run again or come from the run cache, so no result is lost.
    """
    from dvc.rwlock import SCHEMA
    from dvc.schema import COMPILED_LOCKFILE_SCHEMA
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError
    from voluptuous import Invalid

    for name, schema in (("dvc.lock", COMPILED_LOCKFILE_SCHEMA), (".dvc/tmp/rwlock", SCHEMA)):
        try:
            schema(YAML(typ="safe").load(project.root / name))
        except (FileNotFoundError, YAMLError, Invalid):
            (project.root / name).unlink(missing_ok=True)
