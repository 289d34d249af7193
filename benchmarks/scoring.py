"""Scoring a file, against only reading it, predicting and writing; and the latency of one row.

python -m benchmarks.scoring [--rows 10000000]
"""

import argparse
import multiprocessing
import resource
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq

from liftgate import Experiment, Policy, fit
from liftgate.decision import Deployment
from liftgate.schema.settings import DataSettings
from liftgate.scoring import score_file
from liftgate.simulate import SCENARIOS, simulate, stream
from liftgate.sources import write_table

# Scenario, file format, and the share treated at most and the share explored.
CASES = [
    ("playlists", "parquet", None, 0.0),
    ("playlists", "csv", None, 0.0),
    ("playlists", "parquet", 0.3, 0.1),
    ("criteo", "parquet", None, 0.0),
    ("criteo", "csv", None, 0.0),
    ("criteo", "parquet", 0.3, 0.1),
]
TRAINING_ROWS = 200_000
BATCH_ROWS = 1 << 18


def train(folder, scenario, cap):
    frame = simulate(scenario, TRAINING_ROWS)
    roles = {"treatment": "arm", "control": SCENARIOS[scenario].arms[0], "outcome": "y"}
    features = list(frame.columns.drop(["arm", "y"]))
    experiment = Experiment.from_frame(frame, **roles, features=features, shares="observed")
    fit(experiment, max_share=cap).save(folder)


def bare(policy, source, target):
    """Arrow's reader, the model and Arrow's writer, with no check and no decision."""
    if source.suffix == ".csv":
        batches = arrow_csv.open_csv(source, arrow_csv.ReadOptions(block_size=1 << 24))
    else:
        batches = pq.ParquetFile(source).iter_batches(BATCH_ROWS)
    writer = None
    for batch in batches:
        features = np.empty(
            (len(batch), len(policy.priced_model.schema.features)), dtype=np.float32
        )
        for place, feature in enumerate(policy.priced_model.schema.features):
            column = batch[feature.name]
            if feature.kind == "category":
                column = pc.index_in(column, pa.array(feature.levels))
            features[:, place] = column.to_numpy(zero_copy_only=False)
        for arm, scores in zip(
            policy.arms[1:], policy.priced_model.model.predict(features).T[1:], strict=True
        ):
            batch = batch.append_column(f"uplift_{arm}", pa.array(scores))
        make_writer = arrow_csv.CSVWriter if target.suffix == ".csv" else pq.ParquetWriter
        writer = writer or make_writer(target, batch.schema)
        writer.write_batch(batch)
    writer.close()


def measure(folder, source, explore):
    """CPU seconds and peak gigabytes of scoring; of the bare job if `explore` is None."""
    policy, target = Policy.load(folder), source.with_stem("scored")
    start = time.process_time()
    if explore is None:
        bare(policy, source, target)
    else:
        data = DataSettings(treatment="arm", control=policy.arms[0], outcome="y")
        score_file(
            Deployment(1, policy.priced_model, data), source, target, explore=explore, seed=0
        )
    return time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def latency(folder, scenario):
    policy, seconds = Policy.load(folder), []
    for record in simulate(scenario, 1_000, seed=2).to_dict("records"):
        start = time.perf_counter()
        policy.assign_one(record)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def write_batch_file(path, scenario, rows):
    batches = stream(scenario, rows, seed=1)
    write_table(path, (pa.table(batch).drop_columns(["arm", "y"]) for batch in batches))


def apart(function, *arguments):
    """Run in a new process, so that its peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    rows = parser.parse_args().rows
    print("| Data | File | Limits | Bare, CPU s | `score`, CPU s | Ratio | Peak GB | One row, ms |")
    print("|---|---|---|---|---|---|---|---|")
    with TemporaryDirectory() as scratch:
        for scenario, suffix, cap, explore in CASES:
            folder, source = (
                Path(scratch, f"{scenario}-{cap}"),
                Path(scratch, f"{scenario}.{suffix}"),
            )
            if not folder.exists():
                apart(train, folder, scenario, cap)
            if not source.exists():
                apart(write_batch_file, source, scenario, rows)
            floor, _ = apart(measure, folder, source, None)
            seconds, peak = apart(measure, folder, source, explore)
            one_row = 1e3 * apart(latency, folder, scenario)
            limits = f"cap {cap:.0%}, exploring {explore:.0%}" if cap else "none"
            print(
                f"| {scenario} | {suffix} | {limits} | {floor:.1f} | {seconds:.1f} "
                f"| {seconds / floor:.2f} | {peak:.2f} | {one_row:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
