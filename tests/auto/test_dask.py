"""A real scheduler on loopback that loses its workers."""

import time

import pytest
from distributed import Client

import liftgate
from liftgate.core import cluster


@pytest.mark.slow
def test_work_fails_once_every_worker_has_been_gone_for_a_while():
    with (
        cluster.local_cluster(n_workers=1) as started,
        Client(started, set_as_default=False) as client,
    ):
        workers = cluster.DaskWorkers(client, seconds_for_a_worker=1)
        assert list(workers.map(abs, [-1, -2])) == [1, 2]
        started.scale(0)
        while client.nthreads():
            time.sleep(0.05)
        with pytest.raises(liftgate.LiftgateError, match="no worker for 1 seconds"):
            list(workers.map(abs, [-1, -2]))
