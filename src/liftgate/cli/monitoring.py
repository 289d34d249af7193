"""Commands that watch a policy in use."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from liftgate.cli.scoring import VersionOption
from liftgate.project.folder import Project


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


COMMANDS = (monitor, dashboard)
