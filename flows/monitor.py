"""Monitor each new batch once, and retrain on an alert."""

from pathlib import Path

from prefect import flow, task
from prefect.cache_policies import NO_CACHE

from liftgate.config import load_config
from liftgate.errors import DataError, LiftgateError, SettingsError
from liftgate.monitoring.health import Health
from liftgate.project import Project
from liftgate.registry import Registry
from liftgate.stages.monitor import Inbox, monitor
from liftgate.storage import locked

from .notices import notify
from .pipeline import retrain


def check_batch(project: Project, batch: Path, version: int | None = None) -> Health:
    health = monitor(project, batch, version)
    if health.alerts:
        messages = " ".join(alert.message for alert in health.alerts)
        notify(project, "alert", messages, batch=health.batch, version=health.version)
    return health


@task(cache_policy=NO_CACHE, retries=2, retry_delay_seconds=[2, 10])
def check_new_batch(project: Project, batch: Path) -> bool:
    """Whether it raised an alert. A batch that cannot be read is reported once, not retried."""
    try:
        return bool(check_batch(project, batch).alerts)
    except (DataError, SettingsError) as error:
        notify(project, "failed", str(error), batch=batch.name)
        return False


@flow(name="liftgate-monitor")
def monitor_new_batches(project: str = ".", push: bool = False) -> int:
    """Returns the number of batches monitored."""
    folder, alerts = Project.at(project), []
    try:
        settings = load_config(folder.params).monitor
        # With no champion there is nothing to compare with, so batches wait for one.
        if Registry(folder.registry).history().champion is None:
            return 0
        with locked(folder.local / "monitor.lock", "another monitoring run"):
            inbox = Inbox(folder, folder.root / settings.folder)
            for batch in inbox.unseen():
                alerts.append(check_new_batch(folder, batch.path))
                inbox.mark_seen(batch)
    except (LiftgateError, OSError) as error:
        notify(folder, "failed", str(error))
        raise
    if any(alerts) and settings.retrain_on_alert:
        retrain(project, push)
    return len(alerts)
