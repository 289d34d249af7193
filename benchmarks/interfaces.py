"""Every command and Python entry point, on a small and a large log, each against a floor.

python -m benchmarks.interfaces --rows 20000 1000000

The log has numbers, categories and blanks, and nothing was tuned on it.
A floor is the least that any program could do for the job, with well-known libraries.
"""

import argparse
import os
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd

import liftgate

FEATURES = ["visits", "basket", "tenure", "rating", "region", "device"]
ROLES = {"treatment": "arm", "control": "none", "outcome": "bought", "id": "customer"}
READ = "import pandas; frame = pandas.read_csv('../log.csv', engine='pyarrow')"
FIT = (
    f"{READ}; import lightgbm; X = frame[{FEATURES}].astype(dict.fromkeys({FEATURES[-2:]}, "
    "'category')); model = lightgbm.LGBMRegressor(verbosity=-1).fit(X, frame.bought)"
)
# What each command is set against, as a program of its own.
FLOORS = {
    "start pandas": "import pandas",
    "read the file": READ,
    "read and write it": f"{READ}; frame.to_parquet('../copy.parquet')",
    "import the stack, fit LightGBM": f"import prefect.flows, dvc.repo, great_expectations; {FIT}",
    "read it, import Evidently": f"import evidently; {READ}",
    "read it, fit LightGBM": FIT,
}
Timing = tuple[str, float, str, float]


def log(rows: int) -> pd.DataFrame:
    random = np.random.default_rng(rows)
    frame = pd.DataFrame(
        {
            "customer": random.permutation(rows) + 1_000_000,
            "visits": random.poisson(4, rows),
            "basket": random.lognormal(3, 0.6, rows).round(2),
            "tenure": random.integers(1, 120, rows),
            "rating": np.where(random.random(rows) < 0.2, np.nan, random.integers(1, 6, rows)),
            "region": random.choice([f"region {n}" for n in range(40)], rows),
            "device": random.choice(["phone", "tablet", "desktop"], rows),
            "arm": random.choice(["none", "call", "voucher"], rows),
        }
    )
    chance = 0.05 + 0.01 * frame.visits + 0.06 * (frame.arm == "call") * (frame.tenure < 40)
    chance += 0.05 * (frame.arm == "voucher") * (frame.device == "phone")
    return frame.assign(bought=(random.random(rows) < chance).astype(int))


def seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def commands(frame: pd.DataFrame, scratch: Path) -> Iterator[Timing]:
    project = scratch / "project"
    project.mkdir()
    frame.to_csv(scratch / "log.csv", index=False)
    people = frame.drop(columns=["arm", "bought"])
    people.assign(customer=people.customer + len(people)).to_csv(scratch / "list.csv", index=False)
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "PREFECT_HOME": str(scratch / "prefect")}
    run = partial(subprocess.run, cwd=project, env=environment, check=True, capture_output=True)
    floors = {name: seconds(partial(run, [sys.executable, "-c", c])) for name, c in FLOORS.items()}
    roles = " ".join(f"--{role} {name}" for role, name in ROLES.items())
    jobs = {
        f"simulate campaign --rows {len(frame)} -o ../simulated.parquet": "read and write it",
        "inspect ../log.csv": "read the file",
        f"init . --data ../log.csv {roles} --features {','.join(FEATURES)}": "read the file",
        "run": "import the stack, fit LightGBM",
        "score ../list.csv -o ../scored.parquet": "read and write it",
        "score --explore auto ../list.csv -o ../explored.parquet": "read and write it",
        "explain ../list.csv --row 3": "read the file",
        "monitor ../log.csv": "read it, import Evidently",
        "plan --gain 0.01": "read it, fit LightGBM",
        "compare": "import the stack, fit LightGBM",
        "export --sql --dialect duckdb --from people": "start pandas",
        "dashboard --output ../pages": "start pandas",
        "lists": "start pandas",
        "registry list": "start pandas",
    }
    for job, floor in jobs.items():
        name = job.split(" ../")[0].split(" --rows")[0].split(" . ")[0].split(" --dialect")[0]
        taken = seconds(partial(run, ["liftgate", *job.split()]))
        yield f"`liftgate {name}`", taken, floor, floors[floor]


def entry_points(frame: pd.DataFrame) -> Iterator[Timing]:
    encoded = frame[FEATURES].astype(dict.fromkeys(FEATURES[-2:], "category"))
    booster = lightgbm.LGBMRegressor(verbosity=-1)
    floors = {
        "pandas `groupby`": seconds(lambda: frame.groupby([*FEATURES, "arm"]).bought.mean()),
        "one LightGBM fit": seconds(lambda: booster.fit(encoded, frame.bought)),
        "LightGBM's `predict`": seconds(lambda: booster.predict(encoded)),
    }
    group, fit, predict = floors
    read = partial(liftgate.Experiment.from_frame, frame, features=FEATURES, **ROLES)
    experiment = read()
    training, holdout = experiment.split()
    # Untimed, so that no figure includes an import.
    result, policy = liftgate.learn(experiment), liftgate.fit(training)
    estimator = liftgate.UpliftEstimator(control="none")
    jobs: dict[str, tuple[Callable[[], object], str]] = {
        "Experiment.from_frame": (read, group),
        "validate": (lambda: liftgate.validate(read()), group),
        "fit": (lambda: liftgate.fit(experiment), fit),
        "learn": (lambda: liftgate.learn(experiment).gain_over_control, fit),
        "evaluate": (lambda: liftgate.evaluate(policy, holdout).auuc, fit),
        "plan": (lambda: liftgate.plan(experiment, 0.01), fit),
        "UpliftEstimator.fit": (lambda: estimator.fit(encoded, frame.bought, frame.arm), fit),
        "result.effects": (lambda: result.effects(by="device"), fit),
        "result.what_if": (lambda: result.what_if(max_share=0.1).gain_over_control, predict),
        "result.score": (lambda: result.score(frame[["customer", *FEATURES]], "auto"), predict),
        "policy.score": (lambda: policy.score(frame), predict),
        "policy.assign": (lambda: policy.assign(frame), predict),
        "policy.intervals": (lambda: policy.intervals(frame), predict),
        "policy.explain": (lambda: policy.explain(frame, row=3), predict),
        "auuc": (lambda: liftgate.auuc(frame.basket, frame.arm == "call", frame.bought), group),
    }
    for name, (job, floor) in jobs.items():
        yield f"`{name}`", seconds(job), floor, floors[floor]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[20_000, 1_000_000])
    parser.add_argument("--only", choices=["commands", "python"])
    arguments = parser.parse_args()
    table: dict[tuple[str, str], list[str]] = {}
    for rows in arguments.rows:
        frame, timings = log(rows), []
        if arguments.only != "python":
            with tempfile.TemporaryDirectory() as scratch:
                timings += commands(frame, Path(scratch))
        if arguments.only != "commands":
            timings += entry_points(frame)
        for name, taken, floor, least in timings:
            table.setdefault((name, floor), []).append(f"{taken:.2f} s, {taken / least:.1f}×")
    print("| Job | Floor |", " | ".join(f"{rows:,} rows" for rows in arguments.rows), "|")
    print("|---" * (2 + len(arguments.rows)) + "|")
    for (name, floor), figures in table.items():
        print(f"| {name} | {floor} | {' | '.join(figures)} |")


if __name__ == "__main__":
    main()
