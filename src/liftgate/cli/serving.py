"""Commands that take a policy to where decisions are made."""

import sys
from typing import Annotated

from typer import Option

from liftgate.cli.scoring import VersionOption
from liftgate.core.errors import SettingsError
from liftgate.project.folder import Project
from liftgate.serving.settings import TOKEN_VARIABLE, Period


def serve(
    port: Annotated[int, Option(min=0, max=65535)] = 8080,
    host: Annotated[str, Option(help=f"Beyond loopback, set {TOKEN_VARIABLE}.")] = "127.0.0.1",
    explore: Annotated[
        float, Option(min=0, max=1, help="The share of people who get a random arm.")
    ] = 0.0,
    period: Annotated[
        Period, Option(help="How long capacities, the total budget and a person's arm last.")
    ] = Period.week,
) -> None:
    """Answer POST /assign with the champion's decisions, until stopped."""
    project = Project.at()
    from liftgate.jobs.serve import serve

    serve(project, host, port, explore, period)


def export(
    sql: Annotated[bool, Option("--sql", help="As one CASE expression.")] = False,
    version: VersionOption = None,
) -> None:
    """Print a policy of rules for another system to apply."""
    if not sql:
        raise SettingsError("Name the form to export: --sql.")
    project = Project.at()
    from liftgate.jobs.score import deployment
    from liftgate.project.config import load_config
    from liftgate.project.registry import open_registry
    from liftgate.serving.sql import case_expression

    config = load_config(project.params)
    policy = deployment(open_registry(project).version(version), config).policy
    print(case_expression(policy))
    if policy.economics.is_limited:
        print("SQL keeps no count, so check each list against your limits.", file=sys.stderr)


COMMANDS = (serve, export)
