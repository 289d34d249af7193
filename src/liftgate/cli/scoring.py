"""Commands that apply a policy."""

import sys
from typing import Annotated

from typer import Argument, Option

from liftgate.core.errors import SettingsError
from liftgate.project.folder import Project
from liftgate.serving.settings import TOKEN_VARIABLE, QuotaPeriod

VersionOption = Annotated[int | None, Option(help="By default, the champion.")]
People = Annotated[str | None, Argument(help="The people: a file, a folder or an address.")]
ExploreOption = Annotated[
    str,
    Option(
        metavar="auto|SHARE",
        help="auto explores where the best arm is in doubt. A share of people explores evenly.",
    ),
]
Query = Annotated[str | None, Option(help="SQL that gives the people, in place of a file.")]


def score(
    source: People = None,
    output: Annotated[
        str | None, Option("--output", "-o", help="A .csv or .parquet file, or its address.")
    ] = None,
    version: VersionOption = None,
    explore: ExploreOption = "0",
    seed: Annotated[int | None, Option(min=0, help="Makes exploring repeatable.")] = None,
    query: Query = None,
    table: Annotated[str | None, Option(help="A table to write, in place of --output.")] = None,
    trial: Annotated[
        bool, Option("--trial", help="This list will not be sent: keep it out of the next log.")
    ] = False,
) -> None:
    """Assign an arm to every row."""
    from liftgate.allocation.exploring import parse_explore
    from liftgate.jobs.score import score
    from liftgate.sources.places import source_of, target_of

    people, target = source_of(source, query), target_of(output, table)
    print(score(Project.at(), people, target, version, parse_explore(explore), seed, trial))


def explain(
    source: People = None,
    id: Annotated[str | None, Option(help="The person's value of data.id.")] = None,
    row: Annotated[int | None, Option(min=1, help="Or their row, counted from 1.")] = None,
    version: VersionOption = None,
    query: Query = None,
) -> None:
    """Say why one person of a list gets their arm."""
    from liftgate.jobs.explain import explain
    from liftgate.sources.places import source_of

    print(explain(Project.at(), source_of(source, query), id, row, version))


def serve(
    port: Annotated[int, Option(min=0, max=65535)] = 8080,
    host: Annotated[str, Option(help=f"Beyond loopback, set {TOKEN_VARIABLE}.")] = "127.0.0.1",
    explore: ExploreOption = "0",
    period: Annotated[
        QuotaPeriod, Option(help="How long capacities, the total budget and a person's arm last.")
    ] = QuotaPeriod.week,
) -> None:
    """Answer POST /assign with the decisions of the version in use, until stopped."""
    project = Project.at()
    from liftgate.allocation.exploring import parse_explore
    from liftgate.jobs.serve import serve

    serve(project, host, port, parse_explore(explore), period)


def export(
    sql: Annotated[bool, Option("--sql", help="As SQL, which is the only form.")] = False,
    dialect: Annotated[
        str | None, Option(help="postgres, duckdb, sqlite, mysql, snowflake, bigquery or spark.")
    ] = None,
    table: Annotated[
        str | None,
        Option("--from", help="The table of people. Without it, you get one CASE expression."),
    ] = None,
    version: VersionOption = None,
) -> None:
    """Print the policy in use as SQL, to score people inside a database."""
    if not sql:
        raise SettingsError("Name the form to export: --sql.")
    project = Project.at()
    from liftgate.jobs.export import export_sql

    text, warnings = export_sql(project, dialect, table, version)
    # Levels and names must reach the database as they are, whatever the terminal's encoding.
    sys.stdout.buffer.write(f"{text}\n".encode())
    sys.stderr.writelines(f"{warning}\n" for warning in warnings)


COMMANDS = (score, explain, serve, export)
