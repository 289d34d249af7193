"""The process behind `liftgate run`: DVC and every stage, with each library imported once.

DVC decides what is stale and runs each command of dvc.yaml, as in `dvc repro`. The command
`liftgate stage NAME` then finds this process, and has it do the work.
"""

import gc
import json
import os
import shutil
import socket
import subprocess
import sys
import sysconfig
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import date
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from liftgate.core.errors import SettingsError, terminal_message
from liftgate.core.tether import follow_parent
from liftgate.project.folder import Project
from liftgate.stages.running import HOST, STAGES, as_stage, run_stage


def main(first: str) -> None:
    """Answers with the stages in order, then `done` after each from `first` on, or `failed`."""
    project, may_promote = Project(Path.cwd()), threading.Event()
    scratch = Path(tempfile.mkdtemp(prefix="liftgate-"))
    answer = follow_parent(may_promote.set, lambda _: shutil.rmtree(scratch, ignore_errors=True))
    try:
        if not first:
            _check_project(project)
        commands = _commands(project)
        answer(json.dumps(list(commands)))
        _reproduce_all(project, commands, first, scratch / "host", may_promote, answer)
    except Exception as error:
        print(terminal_message(error), file=sys.stderr)
    finally:
        answer("failed")


def _reproduce_all(
    project: Project,
    commands: dict[str, Any],
    first: str,
    address: Path,
    may_promote: threading.Event,
    answer: Callable[[str], None],
) -> None:
    names = list(commands)
    start = names.index(first) if first else 0
    environment = _environment()
    with socket.socket(socket.AF_UNIX) as host, ThreadPoolExecutor(1) as dvc:
        # Where no socket can be made, each stage is a process of its own.
        with suppress(OSError):
            host.bind(str(address))
            host.listen()
            host.settimeout(0.02)
        for place, name in enumerate(names[start:], start):
            if name == "promote":
                may_promote.wait()
            print(f"[{place + 1}/{len(names)}] {name}", file=sys.stderr)
            # A command that the user has changed may set an environment of its own.
            is_ours = host.timeout and name in STAGES and commands[name] == f"liftgate stage {name}"
            hosted = {HOST: str(address)} if is_ours else {}
            fault, succeeded = dvc.submit(_reproduce, project, name, environment | hosted), True
            while is_ours and not fault.done():
                with suppress(TimeoutError), host.accept()[0] as caller:
                    succeeded = _run_here(project, name)
                    caller.sendall(b"0" if succeeded else b"1")
            if message := fault.result():
                if succeeded:
                    print(f"Error: {message}", file=sys.stderr)
                return
            answer("done")


def _run_here(project: Project, stage: str) -> bool:
    try:
        run_stage(project, stage)
    except Exception as error:
        print(terminal_message(error), file=sys.stderr)
        return False
    # The next stage gets the memory that it would have had as a new process.
    gc.collect()
    gc.freeze()
    if pyarrow := sys.modules.get("pyarrow"):
        pyarrow.default_memory_pool().release_unused()
    return True


def _check_project(project: Project) -> None:
    """DVC stops at a params.yaml that it cannot take, before any stage could say why."""
    from liftgate.project.config import load_config
    from liftgate.project.upgrade import upgrade
    from liftgate.stages.decision import announce_start

    with as_stage(project, "prepare"):
        announce_start(project)
        load_config(project.params)
        for key, day in _dates(YAML(typ="safe").load(project.params)):
            raise SettingsError(
                f"params.yaml: {key}: DVC takes a date only in quotes, so write '{day}'."
            )
        upgrade(project)


def _dates(content: object, key: str = "") -> Iterator[tuple[str, date]]:
    if isinstance(content, date):
        yield key, content
    elif isinstance(content, dict):
        for name, value in content.items():
            yield from _dates(name, key)
            yield from _dates(value, f"{key}.{name}".lstrip("."))
    elif isinstance(content, list):
        for value in content:
            yield from _dates(value, key)


def _commands(project: Project) -> dict[str, Any]:
    """By stage of dvc.yaml, the user's own included, each after those that it needs."""
    from dvc.exceptions import DvcException
    from dvc.repo import Repo

    def read() -> dict[str, Any]:
        with Repo(str(project.root)) as repository:
            graph, wanted = repository.index.graph, repository.stage.collect("dvc.yaml")
            order = TopologicalSorter({stage: graph.successors(stage) for stage in wanted})
            return {stage.addressing: stage.cmd for stage in order.static_order() if stage.cmd}

    # DVC writes these two in place, so a crash or a full disk can cut them short. Without
    # dvc.lock, stages run again or come from the run cache, so no result is lost.
    holders, lock = project.root / ".dvc/tmp/rwlock", project.root / "dvc.lock"
    try:
        json.loads(holders.read_bytes())
    except (FileNotFoundError, ValueError):
        holders.unlink(missing_ok=True)
    with suppress(DvcException):
        return read()
    aside = project.local / "torn.dvc.lock"
    with suppress(FileNotFoundError):
        aside.unlink(missing_ok=True)
        shutil.move(lock, aside)
    with as_stage(project, "prepare"):
        try:
            return read()
        except DvcException as error:
            with suppress(FileNotFoundError):
                shutil.move(aside, lock)
            raise SettingsError(f"DVC cannot read this project: {_with_causes(error)}") from None


def _reproduce(project: Project, stage: str, environment: dict[str, str]) -> str | None:
    """DVC's complaint, if it has one."""
    from dvc.exceptions import DvcException
    from dvc.repo import Repo

    try:
        with Repo(str(project.root)) as repository:
            repository.reproduce(stage, single_item=True, run_env=environment)
    except DvcException as error:
        return _with_causes(error)
    return None


def _with_causes(error: BaseException) -> str:
    return f"{error}: {_with_causes(error.__cause__)}" if error.__cause__ else str(error)


def _environment() -> dict[str, str]:
    # DVC runs commands in the login shell, and a service account's is `nologin`.
    shell = shutil.which(os.environ.get("SHELL", "sh"))
    if not shell or subprocess.run([shell, "-c", "exit 0"], capture_output=True).returncode:
        os.environ["SHELL"] = "/bin/sh"
    # dvc.yaml calls `liftgate`, which must be this one even if its environment is not activated.
    folders = [sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)]
    return {"PATH": os.pathsep.join(folders)}


if __name__ == "__main__":
    main(sys.argv[1])
