"""A Prefect server on a socket that its parent has opened, for as long as that parent lives."""

import asyncio
import socket
import sys
import threading

from liftgate.core.storage import locked

from .tether import follow_parent


def main(descriptor: int, *, for_one_run: bool) -> None:
    """Answers `ready` when it takes requests."""
    asked_to_stop, stopped = threading.Event(), threading.Event()

    def stop(seconds: float) -> None:
        asked_to_stop.set()
        stopped.wait(seconds)

    answer = follow_parent(stop)

    async def serve() -> None:
        import uvicorn
        from prefect.server.api.server import create_app
        from prefect.settings import get_current_settings

        app = create_app(ephemeral=for_one_run, final=True)
        server = uvicorn.Server(uvicorn.Config(app, log_level="error", lifespan="on"))
        # Two servers that start at once can both try to create Prefect's database.
        with locked(get_current_settings().home / "liftgate.lock", "another start"):
            serving = asyncio.create_task(server.serve([socket.socket(fileno=descriptor)]))
            while not (server.started or serving.done()):
                await asyncio.sleep(0.01)
        if server.started:
            answer("ready")
            await asyncio.to_thread(asked_to_stop.wait)
            server.should_exit = True
        await serving
        stopped.set()

    try:
        asyncio.run(serve())
    finally:
        stopped.set()
        answer("stopped")


if __name__ == "__main__":
    main(int(sys.argv[1]), for_one_run=sys.argv[2] == "True")
