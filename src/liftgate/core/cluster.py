"""Workers on a Dask cluster."""

import logging
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from liftgate.core.errors import LiftgateError, SettingsError, TransientError
from liftgate.core.workers import THIS_PROCESS, Item, Result, Workers, in_order, on_one_core

if TYPE_CHECKING:
    from distributed import Client

_SECONDS_TO_CONNECT = 10
_SECONDS_FOR_A_WORKER = 120
_SECONDS_BETWEEN_LOOKS = 0.01


@dataclass(frozen=True, eq=False)
class DaskWorkers:
    client: "Client"
    seconds_for_a_worker: float = _SECONDS_FOR_A_WORKER

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        # A task and not scattered data, which Dask could not make again if its worker died.
        shared = self._submit(partial(_identity, function))
        in_flight = 2 * max(self._threads(), 1)
        yield from in_order(
            lambda item: self._submit(partial(_apply, item), shared), items, in_flight, self._result
        )

    def _threads(self) -> int:
        return sum(self.client.nthreads().values())  # type: ignore[no-untyped-call]

    def _result(self, future: Any) -> Any:
        """Dask itself would wait for ever for a worker."""
        from distributed import KilledWorker
        from distributed.comm.core import CommClosedError

        last_seen = asked = time.monotonic()
        try:
            # Not `result` with a short time-out, which can fail if the task ends just then.
            while time.monotonic() - last_seen < self.seconds_for_a_worker:
                if future.done():
                    with suppress(TimeoutError):
                        return future.result(timeout=self.seconds_for_a_worker)
                    # The time-out may have been the task's own.
                    if future.done():
                        return future.result()
                time.sleep(_SECONDS_BETWEEN_LOOKS)
                if time.monotonic() - asked > min(1, self.seconds_for_a_worker / 2):
                    asked = time.monotonic()
                    last_seen = asked if self._threads() else last_seen
        except KilledWorker:
            raise LiftgateError(
                "One piece of work ended several Dask workers in turn, most likely by filling "
                "their memory. Give each worker more memory, or unset compute.dask."
            ) from None
        except (CancelledError, CommClosedError):
            raise TransientError(
                "The Dask scheduler is gone. Start it again, or unset compute.dask."
            ) from None
        raise TransientError(
            f"The Dask cluster has had no worker for {self.seconds_for_a_worker:g} seconds. "
            "Start some, or unset compute.dask."
        )

    def _submit(self, task: Callable[..., object], *futures: object) -> Any:
        # Bound into `task`, our objects are opaque to Dask, which would search and rebuild them.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self.client.submit(task, *futures, pure=False)


def _identity(value: Item) -> Item:
    return value


def _apply(item: Item, function: Callable[[Item], Result]) -> Result:
    return on_one_core(function, item)


@contextmanager
def connect(address: str | None) -> Iterator[Workers]:
    """The workers that `compute.dask` names: none, `local`, or a scheduler's address."""
    if address is None:
        yield THIS_PROCESS
        return
    try:
        from prefect_dask.task_runners import DaskTaskRunner
    except ImportError:
        raise SettingsError(
            "compute.dask is set, but Dask is not installed. Install liftgate's `dask` extra: "
            "in its source folder, run pip install '.[dask]'"
        ) from None
    with ExitStack() as stack:
        is_local = address == "local"
        runner = DaskTaskRunner(
            cluster=stack.enter_context(local_cluster()) if is_local else None,
            address=None if is_local else address,
            client_kwargs={"timeout": _SECONDS_TO_CONNECT},
        )
        try:
            client = stack.enter_context(runner).client
            client.wait_for_workers(1, timeout=_SECONDS_FOR_A_WORKER)
        except (OSError, ValueError) as error:
            raise SettingsError(
                f"compute.dask: no scheduler with workers answers at {address!r} ({error}). "
                "Start one, or set compute.dask to local or null."
            ) from None
        yield DaskWorkers(client)


@contextmanager
def local_cluster(**options: Any) -> Iterator[Any]:
    """A scheduler and one worker process per core, on loopback. `options` go to Dask."""
    import dask
    from dask.system import CPU_COUNT
    from distributed import LocalCluster

    # Dask opens an HTTP port on every node even with no dashboard. These then serve nothing.
    no_pages: dict[str, list[str]] = {
        f"distributed.{node}.http.routes": [] for node in ("scheduler", "worker")
    }
    with (
        dask.config.set(no_pages),
        LocalCluster(  # type: ignore[no-untyped-call]
            **{"n_workers": max(CPU_COUNT, 2), "threads_per_worker": 1, **options},
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL,
        ) as cluster,
    ):
        yield cluster
