"""Commands that watch a policy in use: what was sent, and what came of it."""

from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option, Typer

from liftgate.cli.scoring import VersionOption
from liftgate.cli.tables import print_table
from liftgate.core.errors import DataError
from liftgate.project.folder import Project

lists_app = Typer(invoke_without_command=True)

_DAY = ["%Y-%m-%d"]
_Name = Annotated[str, Argument(help="As `liftgate lists` shows it, or the file that was scored.")]
_Reason = Annotated[str, Option(help="Why. It is kept in the ledger.")]


def monitor(
    batch: Annotated[
        str | None, Argument(help="New people, with or without outcomes: a path or an address.")
    ] = None,
    query: Annotated[str | None, Option(help="SQL that gives the batch, in its place.")] = None,
    version: VersionOption = None,
) -> None:
    """Look for drift in a batch, and measure its gain and guardrails where it has outcomes."""
    project = Project.at()
    from liftgate.sources.places import source_of

    source = source_of(batch, query)
    from liftgate.flows.monitor import check_batch

    print(check_batch(project, source, version), "Details: reports/health.json", sep="\n")


def dashboard(
    host: Annotated[str, Option(help="Anyone who can reach it can read it.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535)] = 8000,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Write the pages to this folder, and end.")
    ] = None,
) -> None:
    """Show what is in use, whether it is healthy and what it has earned, until stopped."""
    project = Project.at()
    from liftgate.dashboard.server import Server
    from liftgate.dashboard.site import Site

    if output is not None:
        Site(project, is_live=False).write(output)
        print(f"The dashboard is written. Open {output / 'index.html'}.")
        return
    with Server(Site(project), host, port) as server, suppress(KeyboardInterrupt):
        print(f"The dashboard is at {server.url} (Ctrl+C stops it).", flush=True)
        server.serve_forever()


def earnings(
    first: Annotated[datetime | None, Option("--from", formats=_DAY, help="The first day.")] = None,
    last: Annotated[datetime | None, Option("--to", formats=_DAY, help="The last day.")] = None,
) -> None:
    """What the lists that were really sent earned, in total."""
    project = Project.at()
    from liftgate.jobs import earnings
    from liftgate.ledger.accounts import DateRange

    period = DateRange(first and first.date(), last and last.date())
    print(earnings.earnings(project, period), "Details: reports/earnings.json", sep="\n")


@lists_app.callback()
def lists(context: Context) -> None:
    """What was sent, and the state of each list's outcomes."""
    if context.invoked_subcommand is not None:
        return
    project = Project.at()
    from liftgate.jobs.earnings import refresh_statement
    from liftgate.project.sent import statement

    try:
        _show(refresh_statement(project)["lists"])
    except DataError:
        # The names are needed most when something is wrong.
        _show(statement(project)["lists"])
        raise


def _show(found: list[dict[str, Any]]) -> None:
    from liftgate.report.wording import amount, percent

    if not found:
        print("No list has been kept. `liftgate score` keeps them once data.events is set.")
        return
    rows = [
        {
            "List": each["name"],
            "File": each["file"] or "",
            "Date": each["date"] or "",
            "Version": ", ".join(each["versions"]),
            "Rows": f"{each['rows']:,}",
            "Explored": percent(each["explored"]),
            "Outcomes": each["state"],
            "Counted": f"{each['counted']:,}",
            "Earned": amount(each["earned"]["value"]) if each["earned"] else "",
        }
        for each in found
    ]
    print_table(rows)
    for each in found:
        if each["state"] != "known" and each["reason"]:
            print(f"{each['name']}: {each['reason']}")


@lists_app.command()
def retract(name: _Name, reason: _Reason = "") -> None:
    """Mark a list as never sent."""
    project = Project.at()
    from liftgate.jobs import earnings

    print(earnings.retract(project, name, reason))


@lists_app.command()
def accept(name: _Name, reason: _Reason = "") -> None:
    """Count a list that was refused, because its events are right as they are."""
    project = Project.at()
    from liftgate.jobs import earnings

    print(earnings.accept(project, name, reason))


COMMANDS = (monitor, earnings, dashboard)
