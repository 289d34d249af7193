"""`liftgate lists` and `liftgate earnings`: what was sent, and what came of it."""

from datetime import datetime
from typing import Annotated, Any

from typer import Argument, Context, Option, Typer

from liftgate.core.errors import DataError
from liftgate.project.folder import Project

app = Typer(invoke_without_command=True)

_DAY = ["%Y-%m-%d"]
_Name = Annotated[str, Argument(help="As `liftgate lists` shows it, or the file that was scored.")]
_Reason = Annotated[str, Option(help="Why. It is kept in the ledger.")]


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


@app.callback()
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
    from liftgate.cli.tables import print_table
    from liftgate.report.wording import amount, percent

    if not found:
        print("No list has been kept. `liftgate score` keeps them once data.events is set.")
        return
    headers = "List", "File", "Date", "Version", "Rows", "Explored", "Outcomes", "Counted", "Earned"
    rows = (
        (
            *(each["name"], each["file"] or "", each["date"] or "", ", ".join(each["versions"])),
            *(f"{each['rows']:,}", percent(each["explored"]), each["state"]),
            *(f"{each['counted']:,}", amount(each["earned"]["value"]) if each["earned"] else ""),
        )
        for each in found
    )
    print_table(headers, rows)
    for each in found:
        if each["state"] != "known" and each["reason"]:
            print(f"{each['name']}: {each['reason']}")


@app.command()
def retract(name: _Name, reason: _Reason = "") -> None:
    """Mark a list as never sent."""
    project = Project.at()
    from liftgate.jobs import earnings

    print(earnings.retract(project, name, reason))


@app.command()
def accept(name: _Name, reason: _Reason = "") -> None:
    """Count a list that was refused, because its events are right as they are."""
    project = Project.at()
    from liftgate.jobs import earnings

    print(earnings.accept(project, name, reason))


COMMANDS = (earnings,)
