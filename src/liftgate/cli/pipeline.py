"""Commands that train."""

import os
import sys

from liftgate.errors import LiftgateError, SettingsError, suggest
from liftgate.project import Project


def run() -> None:
    """Validate, train, evaluate and promote, as a Prefect flow."""
    project = Project.at()
    _quiet_prefect()
    from liftgate.flows.pipeline import retrain
    from liftgate.flows.server import any_server

    with any_server():
        try:
            decision = retrain(str(project.root))
        except LiftgateError:
            # The stage has just printed the reason.
            sys.exit("The run failed, and the champion is unchanged. Report: reports/report.html")
    print("", *decision["summary"], sep="\n")


def compare() -> None:
    """Compare methods by nested cross-validation, with learning curves."""
    project = Project.at()
    _quiet_prefect()
    from liftgate.cli.tables import print_table
    from liftgate.config import load_config
    from liftgate.flows.compare import compare_methods
    from liftgate.flows.server import any_server
    from liftgate.report.wording import amount, interval

    load_config(project.params)
    with any_server():
        rows = compare_methods(str(project.root))
    most = max(row["train_rows"] for row in rows)
    print_table(
        ("Method", "Family", "Gain per 1,000", "95% interval"),
        (
            (row["method"], row["family"], row["not_estimable"], "")
            if row["not_estimable"]
            else (row["method"], row["family"], amount(1000 * row["gain"]), interval(row, 1000))
            for row in rows
            if row["train_rows"] == most
        ),
    )
    print(f"Trained on {most:,} rows. All sizes: reports/comparison.csv and comparison.html")


def stage(name: str) -> None:
    """Run one stage of dvc.yaml. DVC calls this."""
    from liftgate.stages.running import STAGES, run_stage

    if name not in STAGES:
        raise SettingsError(f"There is no stage {name!r}. {suggest(name, STAGES)}")
    run_stage(Project.at(), name)


def _quiet_prefect() -> None:
    # Prefect prints a traceback for every failure. Its UI still gets the whole log.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
