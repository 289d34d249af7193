"""What a long history costs a run, and the memory that joining many events takes.

python -m benchmarks.ledger history [--lists 100] [--decisions 1000000]
python -m benchmarks.ledger events [--events 100000000]
"""

import argparse
import os
import subprocess
import sys
from contextlib import redirect_stderr
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from liftgate.ledger.recording import Recorder
from liftgate.project.sent import policies_of
from tests.ledger.shop import START, WEEK, Shop
from tests.pipeline.projects import Folder

LIST_ROWS = 10_000
BEFORE_TRAINING = ("prepare", "snapshot", "validate")


def measured(shop, *stages):
    """The CPU seconds and peak megabytes of each stage, in a process of its own as in a run."""
    found = []
    for stage in stages:
        command = [sys.executable, "-m", "liftgate", "stage", stage]
        process = subprocess.Popen(command, cwd=shop.root, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, stage
        found.append((usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024))
    return found


def people(first, rows, time, random):
    columns = {"x": random.normal(size=rows).round(2), "z": random.choice(list("abcdef"), rows)}
    return pd.DataFrame({"customer": first + np.arange(rows), **columns, "sent_at": time})


def new_shop(parent, log):
    shop = Shop(Folder.make(parent, log[:1000].assign(y=np.arange(1000) % 2)).root)
    shop.log.unlink()
    log.to_parquet(shop.log.with_suffix(".parquet"))
    shop.set("data", path="data/raw", id="customer", time="sent_at", outcome_window="7d")
    shop.set_events()
    return shop


def history(parent, lists, decisions):
    """Each week has a list, one file of orders, and after week 2 its share of the decisions."""
    random, served = np.random.default_rng(0), decisions // (lists - 1)

    def export(week, *frames):
        buyers = pd.concat(frames).sample(frac=0.1, random_state=week)
        delay = pd.to_timedelta(random.integers(1, 7 * 86_400, len(buyers)), "s")
        orders = pd.DataFrame({"customer": buyers.customer, "at": buyers.sent_at + delay, "y": 1})
        shop.export(orders, f"week {week}.csv")

    def play(week):
        time = START + week * WEEK
        sent = people(0, LIST_ROWS, time, random)
        with redirect_stderr(StringIO()):
            shop.send(sent, random.choice(["none", "a"], LIST_ROWS))
        asked = people(week * 10**6, served * (week > 1), time, random)
        chances = dict.fromkeys(("propensity", "propensity_none", "propensity_a"), 0.5)
        arms = random.choice(["none", "a"], len(asked))
        rows = asked.assign(
            sent_at=f"{time.isoformat()}+00:00", assigned_arm=arms, policy_version=1
        )
        recorder = Recorder(shop.ledger, shop.config.data, policies_of(shop.project))
        recorder.add_served("1", rows.assign(**chances).to_dict("records"))
        export(week, sent, asked)

    log = people(0, LIST_ROWS, START, random).assign(arm=random.choice(["none", "a"], LIST_ROWS))
    shop = new_shop(parent, log)
    shop.set("data", time_zone="UTC")
    export(0, log)
    print(f"| Week | Rows | {' | '.join(BEFORE_TRAINING)} | All, CPU s |\n|{'---|' * 6}")
    for weeks in (range(1, 2), range(2, lists + 1)):
        for week in weeks[:-1]:
            play(week)
        # Last week's run, which has read all but the latest list.
        measured(shop, *BEFORE_TRAINING)
        play(weeks[-1])
        seconds = [cpu for cpu, _ in measured(shop, *BEFORE_TRAINING)]
        figures = " | ".join(f"{each:.1f}" for each in (*seconds, sum(seconds)))
        print(
            f"| {weeks[-1] + 1} | {shop.report('validation')['rows']:,} | {figures} |", flush=True
        )


def events(parent, rows):
    """A million people, drawn over a year in which all of them order, in one unsorted file."""
    random, year = np.random.default_rng(0), 365 * 86_400
    times = START + pd.to_timedelta(random.integers(0, year - 8 * 86_400, 10**6), "s")
    log = people(0, 10**6, times, random).assign(arm=random.choice(["none", "a"], 10**6))
    shop = new_shop(parent, log)
    (shop.root / "orders").mkdir()
    schema = pa.schema({"customer": pa.int64(), "at": pa.timestamp("us"), "y": pa.float64()})
    expected, starts = 0.0, times.as_unit("us").asi8
    with pq.ParquetWriter(shop.root / "orders" / "orders.parquet", schema) as writer:
        for _ in range(rows // 10**6):
            who, y = random.integers(0, 10**6, 10**6), random.integers(1, 100, 10**6).astype(float)
            at = START.value // 1000 + 10**6 * random.integers(0, year, 10**6)
            expected += y[(at >= starts[who]) & (at < starts[who] + WEEK.value // 1000)].sum()
            writer.write_table(pa.table([who, at, y], schema=schema))
    (cpu, peak), (again, _) = measured(shop, "prepare", "prepare")
    assert shop.next_log()["log.parquet"].y.sum() == expected
    print("| Events | CPU s | Peak MB | Again, unchanged, CPU s |\n|---|---|---|---|")
    print(f"| {rows:,} | {cpu:.0f} | {peak:,.0f} | {again:.1f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["history", "events"])
    parser.add_argument("--lists", type=int, default=100)
    parser.add_argument("--decisions", type=int, default=1_000_000)
    parser.add_argument("--events", type=int, default=100_000_000)
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        if options.part == "history":
            history(Path(folder), options.lists, options.decisions)
        else:
            events(Path(folder), options.events)


if __name__ == "__main__":
    main()
