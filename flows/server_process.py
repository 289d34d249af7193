"""A Prefect server on a socket that its parent has opened, for as long as that parent lives.

Its standard input is a pipe from the parent, which closes however the parent ends, even by
`kill -9`. It prints `ready` when it takes requests.
"""

import asyncio
import gc
import os
import signal
import socket
import sys
import threading
from contextlib import suppress

from liftgate.core.storage import locked

SECONDS_TO_LEAVE = 3.0


def main(descriptor: int, *, for_one_run: bool) -> None:
    # As in the command line: searching imports for garbage takes a third of the start-up.
    gc.set_threshold(100_000)
    asked_to_stop, stopped = threading.Event(), threading.Event()
    # Whatever else is printed goes nowhere.
    answer = os.dup(1)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)

    def follow_parent() -> None:
        os.read(0, 1)
        asked_to_stop.set()
        stopped.wait(SECONDS_TO_LEAVE)
        os.killpg(0, signal.SIGKILL)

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
            with suppress(BrokenPipeError):
                os.write(answer, b"ready\n")
            await asyncio.to_thread(asked_to_stop.wait)
            server.should_exit = True
        await serving
        stopped.set()

    threading.Thread(target=follow_parent).start()
    try:
        asyncio.run(serve())
    finally:
        stopped.set()
        os.close(answer)


if __name__ == "__main__":
    main(int(sys.argv[1]), for_one_run=sys.argv[2] == "True")
