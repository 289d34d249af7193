"""`liftgate registry`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from liftgate.errors import SettingsError, StorageError
from liftgate.project import Project

if TYPE_CHECKING:
    from liftgate.registry import Registry

app = Typer(help="Versions, their lineage and every decision.", no_args_is_help=True)

_OptionalVersion = Annotated[int | None, Argument(help="By default, the champion.")]


def _registry() -> "Registry":
    from liftgate.registry import Registry

    return Registry(Project.at().registry)


@app.command("list")
def list_versions() -> None:
    """Every version, then every decision."""
    from liftgate.cli.tables import print_table
    from liftgate.report.wording import amount, interval

    registry = _registry()
    history = registry.history()

    def describe(number: int) -> tuple[object, ...]:
        mark = "champion" if number == history.champion else ""
        try:
            version = registry.version(number)
            version.verify()
        except StorageError:
            return number, mark, "damaged"
        record = version.record
        gain = record["gain_over_control"]
        method = record["method"] if record["personalised"] else "best single arm"
        worth = f"{amount(1000 * gain['value'])} ({interval(gain, 1000)})"
        return number, mark, record["created"], method, worth

    if not registry.numbers():
        print("There are no versions yet. Run `liftgate run`.")
        return
    print_table(
        ("Version", "", "Created", "Method", "Gain per 1,000 over control"),
        map(describe, registry.numbers()),
    )
    print_table(
        ("Time", "Version", "Decision", "Reason"),
        ((event.time, event.version, event.action, event.reason) for event in history.events),
    )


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
    version: int, reason: Annotated[str, Option(help="Why. It is kept in the history.")]
) -> None:
    """Make a version the champion, without the gate."""
    _registry().promote_by_hand(version, reason)
    print(f"Version {version} is now the champion.")


@app.command()
def rollback(reason: Annotated[str, Option(help="Why. It is kept in the history.")] = "") -> None:
    """Restore the previous champion."""
    event = _registry().roll_back(reason)
    print(f"Version {event.version} is the champion again, in place of version {event.champion}.")


@app.command()
def push() -> None:
    """As `dvc push`, and also the data and policy of every earlier version."""
    from liftgate.stages import remote

    remote.push(Project.at())
    print("The remote holds the data and the policy of every version in this copy's cache.")


@app.command()
def rebuild(
    output: Annotated[Path, Option("--output", "-o", help="A new folder for the policy.")],
    version: _OptionalVersion = None,
) -> None:
    """Train a version again from its recorded data and settings, and check that it is the same."""
    from liftgate.stages import rebuild

    if output.exists():
        raise SettingsError(f"{output} already exists. Choose a new folder.")
    registered = _registry().version(version)
    rebuild.rebuild(Project.at(), registered, output)
    print(f"Rebuilt version {registered.number} in {output}, byte for byte.")
