"""The Prefect server that flows report to: the user's, or else one of our own on loopback."""

import os
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module

from prefect import settings

from liftgate.core.errors import SettingsError, TransientError

from .server_process import SECONDS_TO_LEAVE

_LOOPBACK = "127.0.0.1"
# Such a server needs no catalogue of blocks, and stores its events in one go as it stops.
_FOR_ONE_RUN = {
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "1000",
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_BATCH_SIZE": "1000",
}


@contextmanager
def any_server() -> Iterator[None]:
    """Enough for one flow run: with no server configured, an embedded one."""
    if _configured():
        yield
        return
    with _own_server(0, for_one_run=True):
        from prefect.events.worker import EventsWorker
        from prefect.logging.handlers import APILogWorker

        try:
            yield
        finally:
            # These send in the background, and would wait in vain once the server has gone.
            EventsWorker.drain_all()
            APILogWorker.drain_all()


@contextmanager
def lasting_server(port: int) -> Iterator[str]:
    """A server on which schedules fire, which they never do on the embedded one. Yields its API."""
    if address := _configured():
        yield address
        return
    with _own_server(port, for_one_run=False) as address:
        yield address


@contextmanager
def _own_server(preferred_port: int, *, for_one_run: bool) -> Iterator[str]:
    try:
        listener = socket.create_server((_LOOPBACK, preferred_port))
    except OSError:
        listener = socket.create_server((_LOOPBACK, 0))
    address = f"http://{_LOOPBACK}:{listener.getsockname()[1]}/api"
    # The UI calls the API at this address.
    own = {"PREFECT_API_URL": address, "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false"}
    own |= _FOR_ONE_RUN if for_one_run else {}
    module, descriptor = "liftgate.flows.server_process", listener.fileno()
    server = subprocess.Popen(
        [sys.executable, "-P", "-m", module, str(descriptor), str(for_one_run)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        # So that Ctrl+C reaches only this process, which ends things in order.
        start_new_session=True,
        pass_fds=[descriptor],
        env=os.environ | own,
    )
    try:
        listener.close()
        # A flow will need it, and there is time while the server starts.
        import_module("prefect.flow_engine")
        if not (server.stdout and server.stdout.readline()):
            raise TransientError("The local Prefect server did not start; its message is above.")
        with settings.temporary_settings({settings.PREFECT_API_URL: address}):
            yield address
    finally:
        # This closes its input, which asks it to leave.
        with suppress(subprocess.TimeoutExpired):
            server.communicate(timeout=SECONDS_TO_LEAVE)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def _configured() -> str | None:
    address = settings.get_current_settings().api.url
    if address:
        from prefect.client.orchestration import get_client

        with get_client(sync_client=True) as client:
            if (error := client.api_healthcheck()) is not None:
                raise SettingsError(
                    f"The Prefect server that PREFECT_API_URL names does not answer ({error}). "
                    "Start it, or unset PREFECT_API_URL to use an embedded one."
                )
    return address
