"""The default policy as SQL on DuckDB, against `score`. Each reads and writes a Parquet file.

python -m benchmarks.export [--rows 10000000] [--training-rows 200000] [--scenarios NAME ...]
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import pyarrow as pa

from liftgate import Experiment, Policy, fit
from liftgate.decision import Deployment
from liftgate.export import to_sql
from liftgate.scoring import score_file
from liftgate.simulate import SCENARIOS, simulate, stream
from liftgate.sources import write_table


def trained(scenario, rows):
    frame = simulate(scenario, rows)
    roles = {"treatment": "arm", "control": SCENARIOS[scenario].arms[0], "outcome": "y"}
    features = list(frame.columns.drop(["arm", "y"]))
    experiment = Experiment.from_frame(frame, **roles, features=features, shares="observed")
    return Deployment(1, fit(experiment).priced_model, experiment.settings)


def cpu_seconds(job, *arguments):
    start = time.process_time()
    job(*arguments)
    return time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--training-rows", type=int, default=200_000)
    parser.add_argument("--scenarios", nargs="+", default=["playlists", "criteo"])
    options = parser.parse_args()
    print("| Policy | SQL, kB | `score`, CPU s | DuckDB, CPU s | Ratio | Rows that differ |")
    for scenario in options.scenarios:
        deployed = trained(scenario, options.training_rows)
        with TemporaryDirectory() as folder, duckdb.connect() as database:
            people, ours, theirs = (Path(folder, f"{name}.parquet") for name in "abc")
            batches = stream(scenario, options.rows, seed=1, people_only=True)
            write_table(people, map(pa.table, batches))
            database.execute(f"CREATE VIEW customers AS FROM '{people}'")
            query = to_sql(Policy(deployed.policy), "duckdb", "customers")
            in_python = cpu_seconds(score_file, deployed, people, ours)
            in_sql = cpu_seconds(database.execute, f"COPY ({query}) TO '{theirs}'")
            # A query need not keep the rows' order.
            arms = f"SELECT hash({', '.join(deployed.policy.columns)}), assigned_arm FROM"
            (differing,) = database.execute(
                f"SELECT count(*) FROM ({arms} '{ours}' EXCEPT ALL {arms} '{theirs}')"
            ).fetchone()
        print(
            f"| `{scenario}` | {len(query) / 1000:,.0f} | {in_python:.1f} | {in_sql:.1f} "
            f"| {in_sql / in_python:.2f} | {differing} of {options.rows:,} |"
        )


if __name__ == "__main__":
    main()
