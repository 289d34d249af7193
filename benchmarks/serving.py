"""`liftgate serve` under load on loopback, against an empty FastAPI route with the same body.

python -m benchmarks.serving [--requests 20000] [--connections 32] [--method auto]
"""

import argparse
import asyncio
import json
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import psutil
from fastapi import FastAPI

from liftgate.project.folder import Project
from liftgate.project.registry import open_registry
from liftgate.scaffold import create_project
from liftgate.simulate import simulate
from liftgate.stages.running import STAGES, run_stage
from tests.warehouse.servers import free_port

empty = FastAPI()


@empty.post("/assign")
async def assign(person: dict[str, Any]):
    return {}


def trained_project(folder, method):
    """Two versions, of which the first is in use."""
    frame = simulate("campaign", 40_000).rename_axis("customer").reset_index()
    frame.to_parquet(folder / "log.parquet")
    roles = {"treatment": "arm", "control": "none", "outcome": "y", "id": "customer"}
    features = list(frame.columns.drop(["customer", "arm", "y"]))
    create_project(folder / "shop", folder / "log.parquet", roles | {"features": features}, method)
    project = Project.at(folder / "shop")
    for extra in ("", "\npolicy: {outcome_value: 2}\n"):
        params = {"data": roles | {"features": features, "path": "data/raw/log.parquet"}}
        params |= {"train": {"method": method}, "promote": {"replace": "proven"}}
        project.params.write_text(
            "".join(f"{k}: {json.dumps(v)}\n" for k, v in params.items()) + extra
        )
        with redirect_stdout(None):
            for stage in STAGES:
                run_stage(project, stage)
    return project, json.loads(frame[features].to_json(orient="records"))


@contextmanager
def server(command, folder):
    port = free_port()
    process = subprocess.Popen([sys.executable, "-m", *command, "--port", str(port)], cwd=folder)
    try:
        for _ in range(600):
            if any(c.status == "LISTEN" for c in psutil.Process(process.pid).net_connections()):
                break
            time.sleep(0.1)
        yield port, psutil.Process(process.pid)
    finally:
        process.terminate()
        process.wait()


async def load(port, bodies, connections, midway=None):
    """Each connection sends its next request when the last is answered."""
    waits, answers, queue = [], Counter(), enumerate(bodies)

    async def client():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for number, body in queue:
            if midway and number == len(bodies) // 10:
                midway()
            start = time.perf_counter()
            writer.write(
                b"POST /assign HTTP/1.1\r\nHost: x\r\nContent-Type: application/json\r\n"
                b"Content-Length: %d\r\n\r\n%s" % (len(body), body)
            )
            head = await reader.readuntil(b"\r\n\r\n")
            answer = await reader.readexactly(int(head.split(b"content-length:")[1].split()[0]))
            waits.append(time.perf_counter() - start)
            answers[head[9:12], json.loads(answer).get("policy_version")] += 1
        writer.close()

    await asyncio.wait_for(asyncio.gather(*(client() for _ in range(connections))), 600)
    return np.array(waits), answers


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=20_000)
    parser.add_argument("--connections", type=int, nargs="+", default=[32, 8, 1])
    parser.add_argument("--method", default="auto")
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        project, people = trained_project(Path(folder), options.method)
        ids = iter(range(10**6, 10**9))

        def bodies(count):
            drawn = (people[n % len(people)] | {"customer": next(ids)} for n in range(count))
            return [json.dumps(person).encode() for person in drawn]

        bare = ["uvicorn", "benchmarks.serving:empty", "--no-access-log", "--log-level=warning"]
        ours = ["liftgate", "serve", "--explore", "0.1"]
        with server(bare, Path.cwd()) as first, server(ours, project.root) as second:
            print("| Server | Connections | A second | Ratio | CPU, µs | Median, ms | 99th, ms |")
            for connections in options.connections:
                rates = []
                for name, (port, process) in (("empty route", first), ("liftgate", second)):
                    asyncio.run(load(port, bodies(200), connections))
                    sent = bodies(options.requests // (4 if connections == 1 else 1))
                    cpu, start = sum(process.cpu_times()[:2]), time.perf_counter()
                    waits, answers = asyncio.run(load(port, sent, connections))
                    rates.append(len(sent) / (time.perf_counter() - start))
                    cpu = (sum(process.cpu_times()[:2]) - cpu) / len(sent)
                    assert {status for status, _ in answers} == {b"200"}, answers
                    median, tail = 1000 * np.quantile(waits, [0.5, 0.99])
                    print(
                        f"| {name} | {connections} | {rates[-1]:,.0f} | {rates[-1] / rates[0]:.2f} "
                        f"| {1e6 * cpu:.0f} | {median:.1f} | {tail:.1f} |"
                    )

            def promote():
                open_registry(project).promote_by_hand(2, "A benchmark.")

            _, answers = asyncio.run(load(second[0], bodies(options.requests), 32, promote))
            print("Across a promotion, by status and version:", dict(answers))


if __name__ == "__main__":
    main()
