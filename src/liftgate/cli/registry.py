"""`liftgate registry`."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from liftgate.cli.tables import print_table
from liftgate.core.errors import SettingsError, StorageError
from liftgate.project.folder import Project

if TYPE_CHECKING:
    from liftgate.registry import Registry

app = Typer(help="Versions, their lineage and every decision.", no_args_is_help=True)

_OptionalVersion = Annotated[int | None, Argument(help="By default, the champion.")]
_REASON = Option(help="Why. It is kept in the history.")
_Author = Annotated[str | None, Option(help="By default, whoever git would name.")]


def _registry() -> "Registry":
    from liftgate.project.registry import open_registry

    return open_registry(Project.at())


@contextmanager
def _change_by_hand(author: str | None) -> Iterator[tuple["Registry", str]]:
    from liftgate.project import git
    from liftgate.project.registry import open_latest, remember
    from liftgate.stages import decision

    project = Project.at()
    yield open_latest(project), author or git.author(project)
    remember(project)
    decision.refresh(project)


@app.command("list")
def list_versions() -> None:
    """Every version, then every decision."""
    from liftgate.registry.stores import FolderStore
    from liftgate.report.tables import estimated
    from liftgate.report.wording import PER

    registry = _registry()
    history = registry.history()
    marks = {history.awaiting: "awaiting approval", history.champion: "champion"}
    if rollout := history.rollout:
        marks[rollout.version] = f"for {100 * rollout.share:g}% of ids"

    def describe(number: int) -> dict[str, object]:
        row = {"Version": number, "": marks.get(number, "")}
        try:
            version = registry.version(number)
            if isinstance(registry.store, FolderStore):
                version.verify()
        except StorageError:
            return row | {"Created": "damaged"}
        record = version.record
        return row | {
            "Created": record["created"],
            "Method": record["method"] if record["personalised"] else "best single arm",
            "Gain per 1,000 over control": estimated(record["gain_over_control"], PER),
        }

    if not registry.numbers():
        print("There are no versions yet. Run `liftgate run`.")
        return
    print_table([describe(number) for number in registry.numbers()])
    if len(registry.numbers()) > 1:
        print(
            "Each gain was measured on different rows, so they cannot be compared. "
            "`liftgate dashboard` compares any two versions on the same rows."
        )
    headers = "Time", "Version", "Decision", "By", "Reason"
    rows = (
        (e.time, e.version or "none", e.action, e.author or "", e.reason) for e in history.events
    )
    print_table([dict(zip(headers, row, strict=True)) for row in rows])


@app.command()
def show(version: _OptionalVersion = None) -> None:
    """One version's metrics, lineage and decisions, as JSON."""
    registry = _registry()
    shown, history = registry.version(version), registry.history()
    shown.verify()
    decisions = [asdict(e) for e in history.events if shown.number in (e.version, e.champion)]
    content = shown.record | {"champion": shown.number == history.champion, "decisions": decisions}
    print(json.dumps(content, indent=2, ensure_ascii=False))


@app.command()
def promote(
    version: int,
    reason: Annotated[str, _REASON] = "",
    author: _Author = None,
    share: Annotated[
        float, Option(help="Give it to this share of the ids. The others keep what is in use.")
    ] = 1.0,
) -> None:
    """Approve a version that waits, or put any version in use without the gate."""
    from liftgate.project.config import load_config

    if share < 1 and load_config(Project.at().params).data.id is None:
        raise SettingsError("--share draws people by their id. Set data.id in params.yaml.")
    with _change_by_hand(author) as (registry, name):
        history = registry.history()
        # Going past the gate needs a reason. Approving, or widening a rollout, does not.
        if version == history.awaiting or (history.rollout and history.rollout.version == version):
            reason = reason or "Approved."
        elif share < 1:
            reason = reason or "A trial on a share of the ids."
        registry.promote_by_hand(version, reason, name, share)
        others = "control" if history.champion is None else f"version {history.champion}"
        if share < 1:
            print(
                f"Version {version} now goes to {100 * share:g}% of ids, and {others} to the rest."
            )
        else:
            print(f"Version {version} is now the champion.")


@app.command()
def rollback(reason: Annotated[str, _REASON] = "", author: _Author = None) -> None:
    """End a rollout. Without one, restore the previous champion, or no policy after the first."""
    with _change_by_hand(author) as (registry, name):
        event = registry.roll_back(reason, name)
        if event.version is None:
            print(f"Version {event.champion} is rolled back, and no policy is in use.")
        else:
            print(
                f"Version {event.version} is the champion again, "
                f"in place of version {event.champion}."
            )


@app.command()
def push(
    allow_missing: Annotated[
        bool, Option("--allow-missing", help="Succeed though an old version's data is gone.")
    ] = False,
) -> None:
    """As `dvc push`, and also the registry, the monitoring history and every version's data."""
    from liftgate.project import remote

    remote.push(Project.at(), allow_missing=allow_missing)
    print("Pushed. Commit dvc.lock and registry.lock.json, so that a clone finds all of it.")


@app.command()
def pull() -> None:
    """Get what other clones have pushed of the registry and the monitoring history."""
    from liftgate.project import registry

    project = Project.at()
    if url := registry.registry_url(project):
        print(f"The registry is at {url}, where every clone reads it. There is nothing to pull.")
    elif registry.pull(project):
        print("This copy of the registry holds all that the remote does.")
    else:
        raise StorageError("DVC's default remote holds no registry of this project.")


@app.command()
def move(
    url: Annotated[
        str | None, Argument(help="A folder or an object store. By default, registry.url.")
    ] = None,
) -> None:
    """Move the registry and the monitoring history, and name the new place in params.yaml."""
    from liftgate.project import remote

    url = remote.move(Project.at(), url)
    print(f"The registry is at {url}. Commit params.yaml and registry.lock.json.")


@app.command()
def adopt() -> None:
    """Take the registry that is there, even an empty one, as this project's own."""
    from liftgate.project.registry import open_registry, remember

    project = Project.at()
    remember(project, afresh=True)
    # They were read against another registry's rows.
    shutil.rmtree(project.cells, ignore_errors=True)
    registry = open_registry(project)
    print(
        f"The project's registry is {registry.store}. Decisions in it: "
        f"{len(registry.history().events)}. Commit registry.lock.json."
    )


@app.command()
def rebuild(
    output: Annotated[Path, Option("--output", "-o", help="A new folder for the policy.")],
    version: _OptionalVersion = None,
) -> None:
    """Train a version again from its recorded data and settings, and check that it is the same."""
    from liftgate.jobs import rebuild

    if output.exists():
        raise SettingsError(f"{output} already exists. Choose a new folder.")
    registered = _registry().version(version)
    rebuild.rebuild(Project.at(), registered, output)
    print(f"Rebuilt version {registered.number} in {output}, byte for byte.")
