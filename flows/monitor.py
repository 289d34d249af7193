"""Monitor each new batch once, and retrain on an alert."""

from prefect import flow

from liftgate.core.errors import DataError, SettingsError, public_message
from liftgate.core.storage import locked
from liftgate.jobs.batches import Batch, Inbox, watched_folders
from liftgate.jobs.monitor import monitor
from liftgate.monitoring.health import Health
from liftgate.project.config import Config, load_config
from liftgate.project.folder import Project
from liftgate.project.registry import open_registry
from liftgate.sources.places import Source

from .failures import kept_private, retried_task
from .notices import deliver, notify
from .pipeline import measure_earnings, retrain


def check_batch(project: Project, batch: Source, version: int | None = None) -> Health:
    health = monitor(project, batch, version)
    if health.alerts:
        messages = " ".join(alert.message for alert in health.alerts)
        event = "withdrawn" if health.alerts[0].kind == "withdrawn" else "alert"
        notify(project, event, messages, batch=health.batch, version=health.version)
    else:
        deliver(project)
    return health


@retried_task
def check_new_batch(project: Project, batch: Batch) -> Health | None:
    """A batch that cannot be read is reported once, not retried."""
    with kept_private():
        try:
            return check_batch(project, batch.path)
        except (DataError, SettingsError) as error:
            notify(project, "failed", str(error), batch=batch.name)
            return None


@flow(name="liftgate-monitor")
def monitor_new_batches(project: str = ".", push: bool = False) -> int:
    """Returns the number of batches monitored."""
    with kept_private():
        root = Project.at(project)
        try:
            config = load_config(root.params)
            alerts = _check_new_batches(root, config)
        except Exception as error:
            notify(root, "failed", public_message(error))
            raise
        deliver(root)
        if any(alerts) and config.monitor.retrain_on_alert:
            retrain(project, push)
        else:
            measure_earnings(root)
        return len(alerts)


def _check_new_batches(project: Project, config: Config) -> list[bool]:
    """Whether each raised an alert."""
    # With no champion there is nothing to compare with, so batches wait for one.
    if open_registry(project).history().champion is None:
        return []
    alerts = []
    with (
        locked(project.local / "monitor.lock", "another monitoring run"),
        watched_folders(project, config) as folders,
    ):
        for inbox in (Inbox(project, folder) for folder in folders):
            for batch in inbox.unseen():
                health = check_new_batch(project, batch)
                alerts.append(bool(health and health.alerts))
                inbox.mark_seen(batch, health.due_again if health else None)
    return alerts
