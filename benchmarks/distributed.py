"""Train `auto` on a Dask cluster none of whose workers could hold the training data."""

import argparse
import os
import time
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import psutil
from dask.utils import parse_bytes

import liftgate
from benchmarks.regret import TEST_ROWS, TEST_SEED, regret
from liftgate import cluster
from liftgate.simulate import SCENARIOS, simulate

SCENARIO = SCENARIOS["criteo"]


def watched(job, processes):
    """The job's result, and each process's peak memory and CPU seconds while it ran."""
    peaks = np.zeros(len(processes))
    before = sum(sum(process.cpu_times()[:2]) for process in processes)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(job)
        while wait([running], timeout=0.05).not_done:
            peaks = np.maximum(peaks, [process.memory_info().rss for process in processes])
    seconds = sum(sum(process.cpu_times()[:2]) for process in processes) - before
    return running.result(), peaks, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=9_800_000)
    parser.add_argument("--workers", type=int, default=3)
    parser.add_argument("--memory", default="750MB", help="each worker's limit")
    options = parser.parse_args()
    experiment = liftgate.Experiment.from_frame(
        simulate("criteo", options.rows),
        treatment="arm",
        control=SCENARIO.arms[0],
        outcome="y",
        features=SCENARIO.features,
        shares=dict(zip(SCENARIO.arms, SCENARIO.shares, strict=True)),
    )
    size = sum(column.nbytes for column in experiment.cells.columns().values())
    with (
        cluster.local_cluster(n_workers=options.workers, memory_limit=options.memory) as started,
        # By address, as for a cluster of other machines.
        cluster.connect(started.scheduler_address) as workers,
    ):
        workers.client.wait_for_workers(options.workers)
        processes = [psutil.Process(pid) for pid in workers.client.run(os.getpid).values()]
        start = time.perf_counter()
        policy, peaks, cpu_seconds = watched(
            lambda: liftgate.fit(experiment, workers=workers), [psutil.Process(), *processes]
        )
        seconds = time.perf_counter() - start
    people = simulate("criteo", TEST_ROWS, TEST_SEED, truth=True)
    effects = np.column_stack([np.zeros(TEST_ROWS), policy.score(people)])

    figures = {
        "Training rows": f"{options.rows:,}",
        "Workers": f"{options.workers} of {options.memory}",
        "Training data over one worker's limit": f"{size / parse_bytes(options.memory):.2f}",
        "Peak GB of a worker": f"{peaks[1:].max() / 1e9:.2f}",
        "Peak GB of the training process": f"{peaks[0] / 1e9:.2f}",
        "Rows a second": f"{options.rows / seconds:,.0f}",
        "Rows a CPU second, all processes": f"{options.rows / cpu_seconds:,.0f}",
        "Regret": f"{regret(effects, people.filter(like='mean_').to_numpy()):.3f}",
    }
    print("| Figure | Value |\n|---|---|")
    print("\n".join(f"| {name} | {value} |" for name, value in figures.items()))


if __name__ == "__main__":
    main()
