"""Whole commands against the least that their job could cost, with peak memory.

python -m benchmarks.pipeline FOLDER playlists [--rows 770000000] [--compare]
python -m benchmarks.pipeline FOLDER criteo [--rows 14000000] [--larger 100000000]
python -m benchmarks.pipeline FOLDER clustered [--rows 45000000]

FOLDER is scratch space, and keeps the simulated files for the next run. Times are wall-clock.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
from ruamel.yaml import YAML

from benchmarks.tasks import regret, scenario_task, true_means
from liftgate import Policy
from liftgate.simulate import SCENARIOS, stream
from liftgate.sources import write_table

EXAMPLES = Path(__file__).parents[1] / "examples"
FILES = 10
HOUSEHOLD = 3
GROUP_BY = """
import duckdb, sys
duckdb.execute("set enable_progress_bar = false")
query = '''select plan, country, age_band, tenure, device, arm,
    count(*), sum(y), sum(y::double * y) from read_parquet(?) group by all'''
duckdb.execute(query, [sys.argv[1] + "/*.parquet"]).fetchall()
"""
READ = """
import pyarrow.dataset, sys
sum(map(len, pyarrow.dataset.dataset(sys.argv[1]).to_batches()))
"""
X_LEARNER = """
import numpy, pandas, sys, time
from causalml.inference.meta import BaseXClassifier
from lightgbm import LGBMClassifier, LGBMRegressor
frame = pandas.read_parquet(sys.argv[1])
arm, outcome = (frame.pop("arm") == "advert").to_numpy(int), frame.pop("y").to_numpy()
learner = BaseXClassifier(LGBMClassifier(verbosity=-1), LGBMRegressor(verbosity=-1))
features, start = frame.to_numpy(), time.perf_counter()
learner.fit(features, treatment=arm, y=outcome, p=numpy.full(len(arm), 0.85))
print(time.perf_counter() - start)
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    gigabytes: float
    output: str

    @property
    def reported_seconds(self):
        return float(self.output.split()[-1])


def measure(folder, *command):
    """Peak memory is that of the command and all its children together."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    log, peak, start = folder / ".output", 0, time.perf_counter()
    with log.open("w") as output:
        process = psutil.Popen(command, cwd=folder, env=os.environ | {"PATH": path}, stdout=output)
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            with suppress(psutil.TimeoutExpired):
                process.wait(0.1)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Cost(time.perf_counter() - start, peak / 1e9, log.read_text())


def python(folder, program, *arguments):
    return measure(folder, sys.executable, "-c", program, *map(str, arguments))


def simulated(folder, scenario, rows, with_column=None):
    """`with_column` is `numbered` or `in_households`."""
    data = folder / f"{scenario}-{rows}{f'-{with_column.__name__}' if with_column else ''}"
    for part in range(FILES):
        if not (path := data / f"part-{part}.parquet").exists():
            tables = map(pa.table, stream(scenario, rows // FILES, seed=part))
            write_table(path, with_column(tables, part * rows) if with_column else tables)
    return data


def in_households(tables, first):
    """People of one arm are put together in threes, as if their household had been drawn."""
    for table in tables:
        arm = table["arm"].to_pandas()
        place = pd.Series(np.arange(len(table)))
        rank = place.groupby(arm, observed=True).cumcount() // HOUSEHOLD
        homes = place.groupby([arm, rank], observed=True)
        named = table.append_column("household", pa.array(first + homes.transform("first")))
        # The few who are left over would make small households commoner in the small arm.
        yield named.filter(pa.array(homes.transform("size") == HOUSEHOLD))
        first += len(table)


def numbered(tables, first):
    for table in tables:
        yield table.append_column("id", pa.array(np.arange(first, first + len(table))))
        first += len(table)


def project(folder, data, *roles):
    shutil.rmtree(folder / "project", ignore_errors=True)
    measure(folder, "liftgate", "init", "project", "--data", str(data), *roles)
    return folder / "project"


def roles_of(scenario):
    made = SCENARIOS[scenario]
    shares = ",".join(f"{arm}={share}" for arm, share in zip(made.arms, made.shares, strict=True))
    roles = ("--treatment", "arm", "--control", made.arms[0], "--outcome", "y", "--shares", shares)
    return (*roles, "--features", ",".join(made.features))


def show(job, cost, against, seconds):
    print(
        f"| {job} | {cost.seconds:.1f} | {against} | {seconds:.1f} "
        f"| {cost.seconds / seconds:.2f} | {cost.gigabytes:.2f} |",
        flush=True,
    )


def criteo_regret(root):
    task = scenario_task("criteo", 1, 1000)
    scores = Policy.load(root / "models" / "trained").score(task.test)
    return regret(np.column_stack([np.zeros(len(scores)), scores]), true_means(task))


def playlists(folder, rows, compares):
    def reproduce(size, *id_role):
        data = simulated(folder, "playlists", size, numbered if id_role else None)
        root = project(folder, data, *roles_of("playlists"), *id_role)
        floor, cost = python(folder, GROUP_BY, data).seconds, measure(root, "dvc", "repro")
        job = f"`dvc repro`, {size:,} rows{' with an id' * bool(id_role)}"
        show(job, cost, "DuckDB GROUP BY", floor)
        return root, floor, cost.seconds

    reproduce(rows // 10)
    reproduce(rows // 10, "--id", "id")
    root, floor, first = reproduce(rows)
    more = root / "data" / "raw" / "week-2.parquet"
    write_table(more, map(pa.table, stream("playlists", rows // 100, seed=FILES)))
    show("`dvc repro`, 1% more as a new file", measure(root, "dvc", "repro"), "the first", first)
    if not compares:
        return
    more.unlink()
    yaml = YAML()
    params = yaml.load(root / "params.yaml")
    params["compare"] = yaml.load(EXAMPLES / "playlist_trees" / "params.yaml")["compare"]
    yaml.dump(params, root / "params.yaml")
    cost = measure(root, "liftgate", "compare")
    show(f"`liftgate compare`, {rows:,} rows", cost, "DuckDB GROUP BY", floor)


def criteo(folder, rows, larger):
    data = simulated(folder, "criteo", rows)
    root = project(folder, data, *roles_of("criteo"))
    cost, regrets = measure(root, "dvc", "repro"), {}
    regrets[rows] = criteo_regret(root)
    peer = python(folder, X_LEARNER, data)
    against = f"causalml's X-learner fit ({peer.gigabytes:.1f} GB)"
    show(f"`dvc repro`, {rows:,} `criteo` rows", cost, against, peer.reported_seconds)
    if larger:
        root = project(folder, simulated(folder, "criteo", larger), *roles_of("criteo"))
        job = f"`dvc repro`, {larger:,} `criteo` rows"
        show(job, measure(root, "dvc", "repro"), f"{rows:,} rows", cost.seconds)
        regrets[larger] = criteo_regret(root)
    print("\n".join(f"Regret at {size:,} rows: {found:.4f}" for size, found in regrets.items()))


def clustered(folder, rows):
    data = simulated(folder, "criteo", rows, in_households)
    root = project(folder, data, *roles_of("criteo"), "--cluster", "household")
    cost, floor = measure(root, "dvc", "repro"), python(folder, READ, data).seconds
    show(f"`dvc repro`, {rows:,} `criteo` rows in households", cost, "Arrow's reader", floor)
    validation, metrics = (
        json.loads((root / "reports" / f"{name}.json").read_text())
        for name in ("validation", "metrics")
    )
    print(f"Rows used: {validation['rows']:,}. Rows judged: {metrics['judged_rows']:,}.")
    print(f"Regret: {criteo_regret(root):.4f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("part", choices=["playlists", "criteo", "clustered"])
    parser.add_argument("--rows", type=int)
    parser.add_argument("--larger", type=int, help="also run criteo on so many rows")
    parser.add_argument("--compare", action="store_true", help="also compare methods on playlists")
    arguments = parser.parse_args()
    folder = arguments.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    print("| Job | Seconds | Against | Seconds | Ratio | Peak GB |\n|---|---|---|---|---|---|")
    if arguments.part == "playlists":
        playlists(folder, arguments.rows or 770_000_000, arguments.compare)
    elif arguments.part == "clustered":
        clustered(folder, arguments.rows or 45_000_000)
    else:
        criteo(folder, arguments.rows or 14_000_000, arguments.larger)


if __name__ == "__main__":
    main()
