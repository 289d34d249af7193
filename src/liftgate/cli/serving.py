"""`liftgate serve`."""

from typing import Annotated

from typer import Option

from liftgate.cli.scoring import ExploreOption
from liftgate.project.folder import Project
from liftgate.serving.settings import TOKEN_VARIABLE, Period


def serve(
    port: Annotated[int, Option(min=0, max=65535)] = 8080,
    host: Annotated[str, Option(help=f"Beyond loopback, set {TOKEN_VARIABLE}.")] = "127.0.0.1",
    explore: ExploreOption = "0",
    period: Annotated[
        Period, Option(help="How long capacities, the total budget and a person's arm last.")
    ] = Period.week,
) -> None:
    """Answer POST /assign with the decisions of the version in use, until stopped."""
    project = Project.at()
    from liftgate.decision.exploring import parse_explore
    from liftgate.jobs.serve import serve

    serve(project, host, port, parse_explore(explore), period)


COMMANDS = (serve,)
