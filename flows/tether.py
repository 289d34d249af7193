"""Child processes that never outlive their parent, even one that ends by `kill -9`.

The child's standard input is a pipe from the parent, which closes however the parent ends.
"""

import gc
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

_SECONDS_TO_LEAVE = 3.0


@contextmanager
def tethered(module: str, *arguments: str, **options: Any) -> Iterator["subprocess.Popen[str]"]:
    """Run a module that calls `follow_parent`, and read its answers from its `stdout`."""
    # In a session of its own, so that Ctrl+C reaches only the parent, which ends things in order.
    child = subprocess.Popen(
        [sys.executable, "-P", "-m", module, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        bufsize=1,
        start_new_session=True,
        **options,
    )
    with child:
        try:
            yield child
        finally:
            with suppress(OSError, subprocess.TimeoutExpired):
                assert child.stdin is not None
                child.stdin.close()
                child.wait(_SECONDS_TO_LEAVE)
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, signal.SIGKILL)


def follow_parent(on_close: Callable[[float], object]) -> Callable[[str], None]:
    """In the child. Returns a function that sends the parent a line; `print` goes nowhere.

    When the pipe closes, `on_close` gets the seconds it may take. Then this process ends, with all
    that it started.
    """
    # As in the command line: searching imports for garbage takes a third of the start-up.
    gc.set_threshold(100_000)
    from_parent, answers = os.fdopen(os.dup(0)), os.dup(1)
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(nowhere, 1)

    def listen() -> None:
        try:
            from_parent.read()
            on_close(_SECONDS_TO_LEAVE)
        finally:
            os.killpg(0, signal.SIGKILL)

    def answer(line: str) -> None:
        with suppress(BrokenPipeError):
            os.write(answers, f"{line}\n".encode())

    threading.Thread(target=listen).start()
    return answer
