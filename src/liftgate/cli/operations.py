"""Commands for a policy that is in use."""

import signal
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from liftgate.project import Project

_Version = Annotated[int | None, Option(help="By default, the champion.")]


def score(
    source: Annotated[Path, Argument(help="The people to assign: a file, or a folder of files.")],
    output: Annotated[Path, Option("--output", "-o", help="A .csv or .parquet file.")],
    version: _Version = None,
    explore: Annotated[float, Option(help="The share of people who get a random arm.")] = 0.0,
    seed: Annotated[int | None, Option(min=0, help="Makes exploring repeatable.")] = None,
) -> None:
    """Assign an arm to every row."""
    from liftgate.stages.score import score

    print(score(Project.at(), source, output, version, explore, seed))


def monitor(
    batch: Annotated[Path, Argument(help="New people, with or without outcomes.")],
    version: _Version = None,
) -> None:
    """Look for drift in a batch, and measure the realised gain where it has outcomes."""
    project = Project.at()
    from liftgate.flows.monitor import check_batch

    print(check_batch(project, batch, version), "Details: reports/health.json", sep="\n")


def schedule(
    cron: Annotated[str, Option(help="When to retrain, such as '0 3 * * 1'.")],
    monitor_cron: Annotated[
        str | None, Option(help="When to look for new batches. By default, as --cron.")
    ] = None,
    timezone: Annotated[str, Option(help="Of both schedules.")] = "UTC",
    port: Annotated[int, Option(min=0, max=65535, help="Of the local Prefect server.")] = 4200,
) -> None:
    """Retrain and monitor on a schedule, until stopped."""
    project = Project.at()
    from liftgate.config import load_config
    from liftgate.flows.schedule import serve_schedules

    load_config(project.params)
    # Leave by the usual way, which also stops the local server.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda *_: sys.exit(0))
    serve_schedules(project, cron, monitor_cron or cron, timezone, port)


def dashboard(
    host: Annotated[str, Option(help="Anyone who can reach it can read it.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535)] = 8000,
) -> None:
    """Show the policy's health over time, until stopped."""
    project = Project.at()
    from liftgate.monitoring.workspace import serve

    serve(project.dashboard, host, port)
