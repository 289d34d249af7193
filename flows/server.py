"""The Prefect server that flows report to: the user's, or else one of our own on loopback."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx
from prefect import settings
from prefect.client.orchestration import get_client

from liftgate.errors import SettingsError, TransientError
from liftgate.storage import locked

_LOOPBACK = "127.0.0.1"
_STARTUP_SECONDS = 300


@contextmanager
def any_server() -> Iterator[None]:
    """Enough for one flow run: with no server configured, an embedded one."""
    if _configured():
        yield
        return
    embedded: dict[Any, Any] = {
        settings.PREFECT_SERVER_EPHEMERAL_ENABLED: True,
        settings.PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS: _STARTUP_SECONDS,
    }
    with settings.temporary_settings(embedded):
        print("Starting an embedded Prefect server.", file=sys.stderr)
        # Two servers that start at once can both try to create Prefect's database.
        with locked(settings.get_current_settings().home / "liftgate.lock", "another start"):
            get_client(sync_client=True)
        yield


@contextmanager
def lasting_server(port: int) -> Iterator[str]:
    """A server on which schedules fire, which they never do on the embedded one. Yields its API."""
    if address := _configured():
        yield address
        return
    port = _free_port(port)
    address = f"http://{_LOOPBACK}:{port}/api"
    command = ["-m", "prefect", "server", "start", "--host", _LOOPBACK, "--port", str(port)]
    quiet = {"PREFECT_API_URL": address, "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false"}
    # In its own session, so that Ctrl+C reaches it only after the schedules have been paused.
    server = subprocess.Popen(
        [sys.executable, *command],
        env=os.environ | quiet,
        stdout=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        _wait_for(address, server)
        with settings.temporary_settings({settings.PREFECT_API_URL: address}):
            yield address
    finally:
        server.terminate()
        server.wait()


def _configured() -> str | None:
    address = settings.get_current_settings().api.url
    if address:
        with get_client(sync_client=True) as client:
            if (error := client.api_healthcheck()) is not None:
                raise SettingsError(
                    f"The Prefect server that PREFECT_API_URL names does not answer ({error}). "
                    "Start it, or unset PREFECT_API_URL to use an embedded one."
                )
    return address


def _free_port(preferred: int) -> int:
    try:
        probe = socket.create_server((_LOOPBACK, preferred))
    except OSError:
        probe = socket.create_server((_LOOPBACK, 0))
    with probe:
        return int(probe.getsockname()[1])


def _wait_for(address: str, server: "subprocess.Popen[bytes]") -> None:
    deadline = time.monotonic() + _STARTUP_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        try:
            httpx.get(f"{address}/health", trust_env=False).raise_for_status()
        except httpx.HTTPError:
            time.sleep(0.3)
        else:
            return
    raise TransientError("The local Prefect server did not start; its message is above.")
