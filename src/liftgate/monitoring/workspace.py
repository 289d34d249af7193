"""Monitoring history, kept as an Evidently workspace, and the server that shows it."""

import secrets
import socket
from datetime import datetime
from pathlib import Path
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

from liftgate.errors import SettingsError
from liftgate.monitoring.health import Health
from liftgate.monitoring.panels import dashboard, snapshot
from liftgate.storage import read_json, write_json, write_text

_FORMAT = 1
# Fixed, so that two first runs at once make one project, and its address never changes.
PROJECT_ID = uuid5(NAMESPACE_OID, "liftgate")


def record(folder: str | Path, health: Health, timestamp: datetime | None = None) -> None:
    """Add a run to the history. Evidently's own writer is not atomic, so ours stores its files."""
    # The UI shows a time as it is stored, and cannot sort those with a zone among those without.
    moment = (timestamp or datetime.now()).astimezone().replace(tzinfo=None)
    path = _prepare(Path(folder)) / SNAPSHOTS_DIR_NAME / f"{uuid4()}.json"
    write_text(path, snapshot(health, moment).json())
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
        path = str(_prepare(Path(folder)).parent.resolve())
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
    if marker.exists():
        read_json(marker, _FORMAT)
    else:
        write_json(marker, {"format": _FORMAT})
    (project / SNAPSHOTS_DIR_NAME).mkdir(parents=True, exist_ok=True)
    description = ProjectModel(id=PROJECT_ID, name="liftgate", description="The champion's health")
    for name, model in ((DASHBOARD_FILE_NAME, dashboard()), (PROJECT_FILE_NAME, description)):
        if not (project / name).exists():
            write_text(project / name, model.json())
    return project
