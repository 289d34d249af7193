"""Notices are kept, one file for each channel, until that channel has taken them."""

import json
import secrets
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress

from liftgate.core.errors import LiftgateError
from liftgate.core.storage import locked
from liftgate.project.channels import Channel, Notice, Refusal, channels
from liftgate.project.folder import Project
from liftgate.project.registry import open_records, registry_url
from liftgate.registry.stores import FolderStore, Store

DEADLINE_SECONDS = 20.0
_FIRST_WAIT_SECONDS = 1.0


class Outbox:
    """Nothing here raises: a notice must not fail the run that it tells of."""

    def __init__(self, project: Project) -> None:
        self._project, self._channels = project, channels()
        self._local = FolderStore(project.local / "notices")
        # What a full disk would not take.
        self._unsaved: dict[str, Notice] = {}

    def add(self, notice: Notice) -> None:
        for channel in self._channels:
            name = f"{channel}/{time.time_ns()}-{secrets.token_hex(4)}.json"
            try:
                self._local.write(name, json.dumps(notice).encode())
            except OSError:
                self._unsaved[name] = notice

    def deliver(self, seconds: float = DEADLINE_SECONDS) -> int:
        """Oldest first, all channels at once. Returns how many notices are still waiting."""
        if not self._channels:
            return 0
        with ExitStack() as stack:
            with suppress(OSError):
                stack.enter_context(locked(self._local.folder / ".lock"))
            shared = self._shared()
            waiting = self._waiting([self._local, *filter(None, [shared])])
            statuses = self._send_all(waiting, time.monotonic() + seconds)
            left = dict(waiting)
            for channel, status in statuses.items():
                if count := sum(name.startswith(f"{channel}/") for name in left):
                    print(
                        f"Not delivered to {channel} ({status}). Notices waiting: {count}. "
                        "The next run tries again, as does `liftgate notices`.",
                        file=sys.stderr,
                    )
            # The next run may be on another machine.
            for name, (notice, store) in left.items():
                if shared and store != shared:
                    with suppress(LiftgateError, OSError):
                        shared.write(name, json.dumps(notice).encode())
                        self._local.remove(name)
            return len(left)

    def _shared(self) -> Store | None:
        with suppress(LiftgateError, OSError):
            if registry_url(self._project) is not None:
                return open_records(self._project, "notices")
        return None

    def _waiting(self, stores: list[Store]) -> dict[str, tuple[Notice, Store]]:
        waiting: dict[str, tuple[Notice, Store]] = {
            name: (notice, self._local) for name, notice in self._unsaved.items()
        }
        for store in stores:
            with suppress(LiftgateError, OSError):
                for name in store.sizes():
                    if name.partition("/")[0] in self._channels:
                        with suppress(ValueError):
                            waiting[name] = json.loads(store.read(name) or b""), store
        return waiting

    def _send_all(
        self, waiting: dict[str, tuple[Notice, Store]], deadline: float
    ) -> dict[str, str]:
        """Takes out of `waiting` what is delivered, and returns each channel's last status."""
        statuses = dict.fromkeys(self._channels, "no answer in time")

        def send(channel: str, names: list[str]) -> None:
            for name in names:
                notice, store = waiting[name]
                for refusal in _tries(self._channels[channel], notice, deadline):
                    if refusal is None:
                        del waiting[name]
                        with suppress(LiftgateError, OSError):
                            store.remove(name)
                    else:
                        statuses[channel] = refusal.status
                if name in waiting and refusal and refusal.retry_after is not None:
                    return

        # No time-out of a socket ends an answer that drips, so a thread is left behind instead.
        threads = [
            threading.Thread(
                target=send,
                args=(channel, sorted(name for name in waiting if name.startswith(f"{channel}/"))),
                daemon=True,
            )
            for channel in self._channels
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join(max(0.0, deadline - time.monotonic()))
        return statuses


def _tries(channel: Channel, notice: Notice, deadline: float) -> Iterator[Refusal | None]:
    """The result of each try, with waits that double, until one settles it or time is up."""
    wait = _FIRST_WAIT_SECONDS
    while True:
        yield (refusal := channel(notice))
        if refusal is None or refusal.retry_after is None:
            return
        wait = max(wait, refusal.retry_after)
        if time.monotonic() + wait >= deadline:
            return
        time.sleep(wait)
        wait *= 2
