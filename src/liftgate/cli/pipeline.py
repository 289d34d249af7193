"""Commands that train, or plan the next training."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from typer import Option

from liftgate.cli.tables import print_table
from liftgate.core.errors import SettingsError, ShownError, suggest
from liftgate.project.folder import Project

_INTERRUPTED = 128 + signal.SIGINT
_SECONDS_TO_RECORD = 1.5


def run() -> None:
    """Validate, train, evaluate and promote, as a Prefect flow."""
    project = Project.at()
    quiet_prefect()
    from liftgate.stages.reproduction import reproducing

    with ending_at_interrupt(), reproducing(project) as reproduction:
        reproduction.start_ahead()
        from liftgate.flows.pipeline import retrain
        from liftgate.flows.server import any_server

        with any_server():
            try:
                retrain(str(project.root))
            except ShownError:
                sys.exit("The run failed. Report: reports/report.html")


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
    from liftgate.flows.schedule import serve_schedules
    from liftgate.project.config import load_config

    load_config(project.params)
    # Leave by the usual way, which also stops the local server.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda *_: sys.exit(0))
    serve_schedules(project, cron, monitor_cron or cron, timezone, port)


def stage(name: str) -> None:
    """Run one stage of dvc.yaml. DVC calls this."""
    from liftgate.stages.running import STAGES, run_stage

    if name not in STAGES:
        raise SettingsError(f"There is no stage {name!r}. {suggest(name, STAGES)}")
    run_stage(Project.at(), name)


def upgrade() -> None:
    """Bring dvc.yaml, .gitignore and DVC's settings up to date with this release."""
    from liftgate.project.upgrade import upgrade_files

    upgrade_files(Project.at())
    print("dvc.yaml, .gitignore and .dvc/config are up to date. Commit what has changed.")


def notices() -> None:
    """Send the notices that could not be delivered."""
    from liftgate.project.channels import channels
    from liftgate.project.outbox import Outbox

    project = Project.at()
    if not channels():
        raise SettingsError("Set LIFTGATE_WEBHOOK_URL or LIFTGATE_NOTICE_URLS to get notices.")
    if Outbox(project).deliver():
        sys.exit(1)
    print(f"No notice is waiting for {', '.join(channels())}.")


@contextmanager
def ending_at_interrupt() -> Iterator[None]:
    """Ctrl+C prints one line, and leaves Prefect a moment to record it."""

    def interrupt(*_: object) -> None:
        signal.signal(signal.SIGINT, lambda *_: os._exit(_INTERRUPTED))
        os.write(2, b"Stopped. Nothing is left half done; run it again to go on.\n")
        # Prefect's threads each print a traceback as they are cut short.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        threading.Timer(_SECONDS_TO_RECORD, os._exit, [_INTERRUPTED]).start()
        raise KeyboardInterrupt

    usual = signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        if signal.signal(signal.SIGINT, usual) is not interrupt:
            os._exit(_INTERRUPTED)


def quiet_prefect() -> None:
    # Prefect prints a traceback for every failure. Its UI still gets the whole log.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")


def compare() -> None:
    """Compare methods by nested cross-validation, with learning curves."""
    project = Project.at()
    quiet_prefect()
    from liftgate.flows.compare import compare_methods
    from liftgate.flows.server import any_server
    from liftgate.jobs.compare import withdraw_comparison
    from liftgate.project.config import load_config
    from liftgate.report import ranking, tables

    withdraw_comparison(project)
    load_config(project.params)
    with ending_at_interrupt(), any_server():
        rows = compare_methods(str(project.root))
    ranked = ranking.ranked(rows)
    print_table(tables.ranking(ranked))
    print(" ".join(ranking.findings(rows)))
    print(
        f"Trained on {ranked[0]['train_rows']:,} rows; brackets are 95% intervals. "
        "All sizes: reports/comparison.csv and comparison.html"
    )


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


COMMANDS = (run, schedule, compare, plan, notices, upgrade)
