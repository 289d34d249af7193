"""A real scheduler and two worker processes give what one process gives."""

import os
import signal
import socket
import sys
from functools import partial

import psutil
import pytest

from liftgate.core import cluster
from liftgate.core.errors import DataError, SettingsError
from liftgate.core.workers import THIS_PROCESS, Threads
from liftgate.experiment import read_experiment
from liftgate.scoring import score_file
from tests.experiment.helpers import assert_same, customers, segments, settings, use_small_chunks
from tests.scoring.helpers import deployed, train


@pytest.fixture(scope="module")
def workers():
    with (
        cluster.local_cluster(n_workers=2) as local,
        cluster.connect(local.scheduler_address) as found,
    ):
        yield found


class Saboteur:
    """Kills one of the cluster's workers after the second result."""

    def __init__(self, workers):
        self.workers, self.killed = workers, False

    def map(self, function, items):
        self.workers.client.wait_for_workers(2)
        victim = min(self.workers.client.run(os.getpid).values())
        for done, result in enumerate(self.workers.map(function, items)):
            if done == 1 and not self.killed:
                os.kill(victim, signal.SIGKILL)
                self.killed = True
            yield result


def test_cells_are_the_same_even_if_a_worker_is_killed(workers, tmp_path):
    for number in range(12):
        frame = segments(2000, number)
        frame.to_csv(tmp_path / f"{number}.csv") if number % 2 else frame.to_parquet(
            tmp_path / f"{number}.pq"
        )
    data, saboteur = settings(features=["city", "age"]), Saboteur(workers)
    for where in (workers, saboteur):
        assert_same(read_experiment(tmp_path, data, workers=where), read_experiment(tmp_path, data))
    assert saboteur.killed
    segments(9).assign(y="x").to_csv(tmp_path / "bad.csv")
    with pytest.raises(DataError, match=r"bad\.csv, column 'y', row 1"):
        read_experiment(tmp_path, data, workers=workers)


def test_scores_are_the_same_even_if_a_worker_is_killed(workers, tmp_path, monkeypatch):
    use_small_chunks(monkeypatch, 100)
    customers(1500, 3).drop(columns="y").to_csv(tmp_path / "in.csv")
    score = partial(
        score_file, deployed(train(max_share=0.3)), tmp_path / "in.csv", tmp_path / "out.csv"
    )
    saboteur, written = Saboteur(workers), set()
    for where in (THIS_PROCESS, workers, saboteur):
        score(explore=0.1, seed=0, workers=where)
        written.add((tmp_path / "out.csv").read_bytes())
    assert (len(written), saboteur.killed) == (1, True)


@pytest.mark.parametrize("kind", ["threads", "dask"])
def test_map_keeps_order_and_takes_few_items_ahead(workers, kind):
    items = iter(range(-40, 0))
    results = (workers if kind == "dask" else Threads(2)).map(abs, items)
    assert next(results) == 40
    assert items.__length_hint__() >= 36
    assert list(results) == list(range(39, 0, -1))


def test_a_local_cluster_listens_on_loopback_only(workers):
    processes = map(psutil.Process, [os.getpid(), *workers.client.run(os.getpid).values()])
    listening = [c.laddr for p in processes for c in p.net_connections() if c.status == "LISTEN"]
    assert {address.ip for address in listening} == {"127.0.0.1"}
    assert 8787 not in {address.port for address in listening}


def test_a_scheduler_that_does_not_answer(monkeypatch):
    monkeypatch.setattr(cluster, "_SECONDS_TO_CONNECT", 0.3)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(SettingsError, match="no scheduler"), cluster.connect(address):
            pass


def test_without_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "prefect_dask.task_runners", None)
    with cluster.connect(None) as workers:
        assert workers is THIS_PROCESS
    with pytest.raises(SettingsError, match="`dask` extra"), cluster.connect("local"):
        pass
