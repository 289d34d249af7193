"""The dashboard's first page with a long history, against the same project with a short one.

python -m benchmarks.dashboard
"""

import argparse
import shutil
import statistics
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import pandas as pd

from liftgate.core.storage import seal
from liftgate.dashboard.server import Server
from liftgate.dashboard.site import Site
from liftgate.jobs.monitor import monitor
from liftgate.monitoring.history import MonitoringHistory
from liftgate.project.folder import Project
from liftgate.project.registry import open_records, open_registry
from liftgate.registry.versions import FORMAT, RECORD
from liftgate.scaffold import create_project
from liftgate.stages.running import STAGES, run_stage


@contextmanager
def serving(project: Project) -> Iterator[str]:
    """The address of a running dashboard."""
    with Server(Site(project), "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.url
        finally:
            server.shutdown()


def first_run(scratch: Path) -> Project:
    """A project with one version, which has monitored one batch with outcomes."""
    random, rows = np.random.default_rng(0), 6000
    log = pd.DataFrame(random.normal(size=(rows, 8)), columns=list("abcdefgh"))
    log["arm"] = random.choice(["none", "mail"], rows)
    log["y"] = log["a"] * (log["arm"] == "mail") + random.normal(size=rows)
    log.to_csv(scratch / "log.csv", index=False)
    data = {"treatment": "arm", "control": "none", "outcome": "y", "features": list("abcdefgh")}
    create_project(scratch / "first", scratch / "log.csv", data, "two_model")
    project = Project.at(scratch / "first")
    for stage in STAGES:
        run_stage(project, stage)
    monitor(project, scratch / "log.csv")
    return project


def grown(first: Project, folder: Path, versions: int, batches: int) -> Project:
    """A copy in which that version, its promotion and that batch are repeated."""
    project = Project.at(shutil.copytree(first.root, folder))
    registry = open_registry(project)
    record, history = registry.version().record, registry.history()
    events = list(history.events)
    for number in range(2, versions + 1):
        shutil.copytree(project.registry / "versions/1", project.registry / f"versions/{number}")
        registry.store.write(
            f"versions/{number}/{RECORD}", seal(FORMAT, record | {"version": number})
        )
        events.append(replace(events[0], version=number, champion=number - 1, id=str(number)))
    registry.store.write("history.json", replace(history, events=tuple(events)).to_bytes())
    monitoring = MonitoringHistory(open_records(project, "monitoring"))
    health = next(monitoring.newest_first()).health
    for number in range(2, batches + 1):
        monitoring.add(
            replace(health, batch=f"week_{number}.csv", version=versions), datetime.now()
        )
    return project


def main() -> None:
    from playwright.sync_api import sync_playwright

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--versions", type=int, default=200)
    parser.add_argument("--batches", type=int, default=500)
    parser.add_argument("--repeats", type=int, default=9)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        first = first_run(Path(scratch))
        short = grown(first, Path(scratch, "short"), 2, 2)
        long = grown(first, Path(scratch, "long"), arguments.versions, arguments.batches)
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        ways = {
            "Loaded and drawn in Chromium": (page.goto, time.perf_counter),
            "The server's CPU time": (lambda url: urlopen(url).read(), time.process_time),
        }
        print(
            "| The first page | Short history, ms | Long history, ms | Ratio |\n|---|---|---|---|"
        )
        with serving(short) as short_url, serving(long) as long_url:
            for way, (load, clock) in ways.items():
                times: dict[str, list[float]] = {short_url: [], long_url: []}
                for url in list(times) * arguments.repeats:
                    start = clock()
                    load(url)
                    times[url].append(1000 * (clock() - start))
                few, many = map(statistics.median, times.values())
                print(f"| {way} | {few:.0f} | {many:.0f} | {many / few:.2f} |")


if __name__ == "__main__":
    main()
