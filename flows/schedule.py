"""Serve retraining and monitoring as scheduled Prefect deployments."""

from typing import Any

from prefect import Flow, serve
from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.client.schemas.schedules import CronSchedule
from prefect.types.entrypoint import EntrypointType

from liftgate.core.errors import SettingsError
from liftgate.core.storage import hash_content
from liftgate.project.folder import Project

from .monitor import monitor_new_batches
from .pipeline import retrain
from .server import lasting_server

_ONE_AT_A_TIME = ConcurrencyLimitConfig(
    limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW
)


def serve_schedules(
    project: Project, cron: str, monitor_cron: str, timezone: str, port: int
) -> None:
    """Runs until interrupted."""
    # Projects that share a server must not take over each other's deployments.
    name = f"{project.root.name}-{hash_content(str(project.root))[:6]}"

    def deployment(flow: Flow[..., Any], when: str) -> Any:
        return flow.to_deployment(
            name="".join(letter if letter.isalnum() else "-" for letter in name),
            schedules=[_schedule(when, timezone)],
            parameters={"project": str(project.root), "push": True},
            concurrency_limit=_ONE_AT_A_TIME,
            entrypoint_type=EntrypointType.MODULE_PATH,
        )

    deployments = deployment(retrain, cron), deployment(monitor_new_batches, monitor_cron)
    with lasting_server(port) as address:
        print(
            f"Retraining on {cron!r} and monitoring on {monitor_cron!r}, in {timezone}.\n"
            f"Runs appear at {address.removesuffix('/api')}. Press Ctrl+C to stop.",
            flush=True,
        )
        serve(*deployments, print_starting_message=False)


def _schedule(cron: str, timezone: str) -> CronSchedule:
    try:
        return CronSchedule(cron=cron, timezone=timezone)
    except ValueError:
        raise SettingsError(
            f"{cron!r} in the time zone {timezone!r} is not a schedule. A cron expression has five "
            "fields, such as '0 3 * * 1' for Mondays at 03:00, and a zone is like 'Europe/Paris'."
        ) from None
