"""Monitoring history, kept as an Evidently workspace, and the server that shows it."""

import json
import secrets
import socket
from datetime import datetime
from pathlib import Path
from typing import Any
from uuid import NAMESPACE_OID, uuid4, uuid5

import uvicorn
from evidently.sdk.models import ProjectModel
from evidently.ui.service.app import create_app
from evidently.ui.service.components.dashboard import DashboardComponent
from evidently.ui.service.components.security import TokenSecurityComponent
from evidently.ui.service.components.storage import LocalStorageComponent
from evidently.ui.service.components.telemetry import TelemetryComponent
from evidently.ui.service.local_service import LocalConfig
from evidently.ui.storage.local.base import (
    DASHBOARD_FILE_NAME,
    PROJECT_FILE_NAME,
    SNAPSHOTS_DIR_NAME,
)

from liftgate.core.errors import SettingsError
from liftgate.core.storage import read_json, write_json, write_text
from liftgate.monitoring.health import Health
from liftgate.monitoring.panels import dashboard, failure_snapshot, snapshot, upgrade

_FORMAT = 2
# Fixed, so that two first runs at once make one project, and its address never changes.
PROJECT_ID = uuid5(NAMESPACE_OID, "liftgate")


def record(
    folder: str | Path,
    health: Health,
    champion: int | None,
    timestamp: datetime | None = None,
    is_trial: bool = False,
) -> None:
    """Add a run to the history."""
    _add(Path(folder), snapshot(health, champion, _moment(timestamp), is_trial))


def record_failure(
    folder: str | Path, batch: str, message: str, timestamp: datetime | None = None
) -> None:
    _add(Path(folder), failure_snapshot(batch, message, _moment(timestamp)))


def _moment(timestamp: datetime | None) -> datetime:
    # The UI shows a time as it is stored, and cannot sort those with a zone among those without.
    return (timestamp or datetime.now()).astimezone().replace(tzinfo=None)


def _add(folder: Path, run: Any) -> None:
    """Evidently's own writer is not atomic, so ours stores its files."""
    path = _prepare(folder) / SNAPSHOTS_DIR_NAME / f"{uuid4()}.json"
    write_text(path, run.json())
    # A running dashboard notices a file that changes, but not one that is renamed into place.
    with path.open("a") as file:
        file.write("\n")


def serve(folder: str | Path, host: str = "127.0.0.1", port: int = 8000) -> None:
    """Show the history until interrupted."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise SettingsError(
            f"The dashboard cannot listen on {host}, port {port}: {error}. "
            "Choose another with --port, or stop the program that uses it."
        ) from None
    with listener:
        project = _prepare(Path(folder))
        # Runs of an earlier format may have come from another machine since the last upgrade.
        _upgrade(project)
        path = str(project.parent.resolve())
        config = LocalConfig(
            storage=LocalStorageComponent(path=path),
            dashboard=DashboardComponent(path=path),
            telemetry=TelemetryComponent(enabled=False),
            # Writing needs this token, and nobody is told it.
            security=TokenSecurityComponent(token=secrets.token_urlsafe()),
        )
        server = uvicorn.Server(uvicorn.Config(create_app(config), log_level="warning"))
        address = f"[{host}]" if family == socket.AF_INET6 else host
        url = f"http://{address}:{listener.getsockname()[1]}/projects/{PROJECT_ID}"
        print(f"The dashboard is at {url} (Ctrl+C stops it).", flush=True)
        server.run(sockets=[listener])


def _prepare(folder: Path) -> Path:
    """The project's folder, with whatever a first or an interrupted run left out."""
    marker, project = folder / "liftgate.json", folder / str(PROJECT_ID)
    found = read_json(marker, _FORMAT)["format"] if marker.exists() else None
    (project / SNAPSHOTS_DIR_NAME).mkdir(parents=True, exist_ok=True)
    if not (project / PROJECT_FILE_NAME).exists():
        description = ProjectModel(
            id=PROJECT_ID, name="liftgate", description="The champion's health"
        )
        write_text(project / PROJECT_FILE_NAME, description.json())
    if found != _FORMAT:
        _upgrade(project)
        write_json(marker, {"format": _FORMAT})
    return project


def _upgrade(project: Path) -> None:
    """Give every run today's unit, and the dashboard the panels that its runs need."""
    metrics = set()
    for path in (project / SNAPSHOTS_DIR_NAME).glob("[!.]*.json"):
        if upgrade(stored := read_json(path)):
            write_text(path, json.dumps(stored))
        metrics |= {result["display_name"] for result in stored["metric_results"].values()}
    write_text(project / DASHBOARD_FILE_NAME, dashboard("guardrail" in metrics).json())
