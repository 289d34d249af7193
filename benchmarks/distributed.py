"""Train and evaluate on a Dask cluster, on cells that no process has room for.

python -m benchmarks.distributed FOLDER [--rows 45000000] [--memory 1.2GB]

FOLDER is scratch space. The cluster is named by its address, as one of other machines would be.
"""

import argparse
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

import psutil
from dask.utils import parse_bytes
from distributed import Client
from ruamel.yaml import YAML

from benchmarks.pipeline import criteo_regret, measure, project, roles_of, simulated
from liftgate.core import cluster
from liftgate.experiment.store import load_experiment


def watched(job):
    """By process id, for all that this one started: its peak memory, and its listening sockets."""
    peaks, sockets = {}, {}
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(job)
        while wait([running], timeout=0.1).not_done:
            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    peaks[process.pid] = max(peaks.get(process.pid, 0), process.memory_info().rss)
                    sockets.setdefault(process.pid, set()).update(listening(process))
    running.result()
    return peaks, sockets


def listening(process):
    return {one.laddr for one in process.net_connections() if one.status == psutil.CONN_LISTEN}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=45_000_000)
    parser.add_argument("--memory", default="1.2GB", help="that any one process may use")
    options = parser.parse_args()
    folder = options.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    root = project(folder, simulated(folder, "criteo", options.rows), *roles_of("criteo"))
    with (
        cluster.local_cluster(n_workers=2, memory_limit=options.memory) as started,
        Client(started) as client,
    ):
        params = YAML().load(root / "params.yaml")
        params["compute"] = {"dask": started.scheduler_address}
        YAML().dump(params, root / "params.yaml")
        workers = set(client.run(os.getpid).values())
        dasks_own = set().union(*(listening(psutil.Process(pid)) for pid in workers))
        start = time.perf_counter()
        peaks, sockets = watched(lambda: measure(root, "dvc", "repro"))
        seconds = time.perf_counter() - start

    experiment = load_experiment(root / "data" / "cells" / "log")
    size = experiment.sum(lambda part: sum(c.nbytes for c in part.cells.columns().values()))
    metrics = root / "reports" / "metrics.json"
    stages = max(peak for pid, peak in peaks.items() if pid not in workers)
    figures = {
        "Rows": f"{experiment.rows:,}",
        "Rows that the client holds": f"{experiment.sample().rows:,}",
        "Rows judged": f"{json.loads(metrics.read_text())['judged_rows']:,}",
        "Cells over one process's allowance": f"{size / parse_bytes(options.memory):.1f}",
        "Peak GB of a worker": f"{max(peaks[pid] for pid in workers) / 1e9:.2f}",
        "Peak GB of a stage": f"{stages / 1e9:.2f}",
        "Ports beyond Dask's own": len(set().union(*sockets.values()) - dasks_own),
        "Seconds": f"{seconds:.0f}",
        "Regret": f"{criteo_regret(root):.4f}",
    }
    print("| Figure | Value |\n|---|---|")
    print("\n".join(f"| {name} | {value} |" for name, value in figures.items()))


if __name__ == "__main__":
    main()
