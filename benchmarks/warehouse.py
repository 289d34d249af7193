"""Extracting a table from PostgreSQL, against the bare driver's fetch of it.

python -m benchmarks.warehouse [--rows 10000000]
"""

import argparse
import multiprocessing
import os
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from adbc_driver_postgresql import dbapi

from liftgate.core.storage import hash_file
from liftgate.sources.extract import extract
from tests.warehouse.servers import postgresql, sql

TABLES = {
    "people": (
        "n AS customer, (ARRAY['none', 'mail', 'call'])[1 + floor(3 * random())] AS arm, "
        "'region ' || floor(20 * random()) AS region, floor(80 * random())::int AS age, "
        "random() AS recency, random() AS basket, now() - n * interval '1 s' AS sent_at, "
        "(random() < 0.1)::int AS y"
    ),
    "categories": (
        "(ARRAY['none', 'mail', 'call'])[1 + floor(3 * random())] AS arm, "
        "'region ' || floor(20 * random()) AS region, 'plan ' || floor(4 * random()) AS plan, "
        "floor(8 * random())::int AS age_band, (random() < 0.1)::int AS y"
    ),
}


def bare(query):
    with (
        dbapi.connect(os.environ["LIFTGATE_DATABASE_URL"]) as database,
        database.cursor() as cursor,
    ):
        cursor.execute(query)
        cursor.fetch_arrow_table()


def ours(query):
    with TemporaryDirectory() as folder:
        extract(query, Path(folder, "extract.parquet"))
        hash_file(Path(folder, "extract.parquet"))


def measured(job, query):
    start, cpu = time.perf_counter(), time.process_time()
    job(query)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return time.perf_counter() - start, time.process_time() - cpu, peak


def in_new_process(*arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measured, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print("| Table | Bare fetch, s (CPU) | Extract, s (CPU) | Ratio | Peak, MB |")
    with postgresql() as url:
        os.environ["LIFTGATE_DATABASE_URL"] = url
        for name, columns in TABLES.items():
            rows = f"SELECT {columns} FROM generate_series(1, {options.rows}) n"
            # The first scan of a new table also writes to it.
            sql(f"CREATE UNLOGGED TABLE {name} AS {rows}")
            sql(f"SELECT count(*) FROM {name}")
            runs = [
                [in_new_process(job, f"SELECT * FROM {name}") for job in (bare, ours)]
                for _ in range(options.repeats)
            ]
            fetch, ran = (min(of_job) for of_job in zip(*runs, strict=True))
            print(
                f"| {name} | {fetch[0]:.1f} ({fetch[1]:.1f}) | {ran[0]:.1f} ({ran[1]:.1f}) "
                f"| {ran[0] / fetch[0]:.2f} | {ran[2]:.0f} |"
            )
            sql(f"DROP TABLE {name}")


if __name__ == "__main__":
    main()
