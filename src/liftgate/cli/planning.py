"""The command that sizes the next experiment."""

from typing import Annotated

from typer import Option

from liftgate.project.folder import Project


def plan(
    gain: Annotated[float, Option(help="The gain to show: per person, in money, net of costs.")],
    power: Annotated[float, Option(help="The chance of a promotion if that gain is real.")] = 0.8,
    arm: Annotated[
        str | None, Option(help="The arm that would gain. By default, the best that is not in use.")
    ] = None,
) -> None:
    """Say how many people the next test needs, and in which shares."""
    from liftgate.jobs.plan import plan

    print(plan(Project.at(), gain, power, arm))


COMMANDS = (plan,)
