"""Keep the earnings that the dashboard shows up to date."""

import sys

from liftgate.core.errors import LiftgateError
from liftgate.jobs.earnings import refresh_statement
from liftgate.project.folder import Project

from .failures import kept_private, retried_task


@retried_task
def measure_earnings(project: Project) -> None:
    with kept_private():
        try:
            refresh_statement(project)
        except LiftgateError as error:
            # What the run decided still stands.
            print(f"Earnings were not measured again. {error.for_terminal()}", file=sys.stderr)
