"""`liftgate export`."""

import sys
from typing import Annotated

from typer import Option

from liftgate.cli.scoring import VersionOption
from liftgate.core.errors import SettingsError
from liftgate.project.folder import Project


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


COMMANDS = (export,)
