"""Every command and Python entry point, on a small and a large log, each against a floor.

python -m benchmarks.interfaces --rows 20000 1000000

The log has numbers, categories and blanks, and nothing was tuned on it.
A floor is the least that any program could do for the job, with well-known libraries.
"""

import argparse
import os
import shlex
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT

import lightgbm
import numpy as np
import pandas as pd
from ruamel.yaml import YAML

import liftgate

FEATURES = ["visits", "basket", "tenure", "rating", "region", "device"]
ROLES = {"treatment": "arm", "control": "none", "outcome": "bought", "id": "customer"}
FIRST_DAY, NEXT_DAY = "2025-01-06", "2025-01-13"
READ = "import pandas; frame = pandas.read_csv('../log.csv', engine='pyarrow')"
FIT = (
    f"{READ}; import lightgbm; X = frame[{FEATURES}].astype(dict.fromkeys({FEATURES[-2:]}, "
    "'category')); model = lightgbm.LGBMRegressor(verbosity=-1).fit(X, frame.bought)"
)
STACK = "import prefect.flows, dvc.repo, great_expectations"
# What each command is set against, as a program of its own.
FLOORS = {
    "start pandas": "import pandas",
    "read the file": READ,
    "read and write it": f"{READ}; frame.to_parquet('../copy.parquet')",
    "import the stack, fit LightGBM": f"{STACK}; {FIT}",
    "read it, import Evidently": f"import evidently; {READ}",
    "read it, fit LightGBM": FIT,
    "import the stack": STACK,
}
START, READING, COPYING, PIPELINE, DRIFT, FITTING, IMPORTING = FLOORS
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


def orders(people: pd.DataFrame, day: str) -> pd.DataFrame:
    """A tenth of these people buy, evenly over the week from that day."""
    buyers = people[["customer"]].sample(frac=0.1, random_state=0)
    at = pd.Timestamp(day) + pd.to_timedelta(np.linspace(0, 7, len(buyers), endpoint=False), "D")
    return buyers.assign(at=at.floor("s"), bought=1)


def seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


class Shell:
    """Times commands in a project, each against one of the `FLOORS`."""

    def __init__(self, project: Path) -> None:
        path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
        own = {"PATH": path, "PREFECT_HOME": str(project.parent / "prefect")}
        self.project, self.environment = project, os.environ | own
        self.floors = {
            name: seconds(partial(self.run, sys.executable, "-c", program))
            for name, program in FLOORS.items()
        }

    def run(self, *command: str, **variables: str) -> None:
        environment = self.environment | variables
        subprocess.run(command, cwd=self.project, env=environment, check=True, stdout=DEVNULL)

    def start(self, *command: str) -> float:
        """The seconds until a server prints its address. It is then stopped."""
        began, output = time.perf_counter(), {"stdout": PIPE, "stderr": STDOUT, "text": True}
        with subprocess.Popen(command, cwd=self.project, env=self.environment, **output) as server:
            next(line for line in server.stdout if "http://127.0.0.1" in line)
            taken = time.perf_counter() - began
            server.terminate()
            server.communicate()
        return taken

    def time(self, name: str, options: str, floor: str, **variables: str) -> Timing:
        taken = seconds(partial(self.run, *name.split(), *shlex.split(options), **variables))
        return f"`{name}`", taken, floor, self.floors[floor]

    def time_start(self, name: str, options: str, floor: str) -> Timing:
        taken = self.start(*name.split(), *shlex.split(options))
        return f"`{name}`, until it listens", taken, floor, self.floors[floor]


def commands(frame: pd.DataFrame, scratch: Path) -> Iterator[Timing]:
    (project := scratch / "project").mkdir()
    frame.assign(sent=FIRST_DAY).to_csv(scratch / "log.csv", index=False)
    people = frame.drop(columns=["arm", "bought"]).assign(customer=frame.customer + len(frame))
    people.assign(sent=NEXT_DAY).to_csv(scratch / "list.csv", index=False)
    shell = Shell(project)
    roles = " ".join(f"--{role} {name}" for role, name in ROLES.items())
    roles += f" --time sent --features {','.join(FEATURES)}"
    yield shell.time("liftgate simulate", f"campaign --rows {len(frame)} -o ../s.parquet", COPYING)
    yield shell.time("liftgate inspect", "../log.csv", READING)
    yield shell.time("liftgate init", f". --data ../log.csv {roles}", READING)
    yield shell.time("liftgate run", "", PIPELINE)
    yield shell.time("liftgate score", "../list.csv -o ../scored.parquet", COPYING)
    yield shell.time("liftgate score --explore auto", "../list.csv -o ../tried.parquet", COPYING)
    yield shell.time("liftgate explain", "../list.csv --row 3", READING)
    yield shell.time("liftgate monitor", "../log.csv", DRIFT)
    yield shell.time("liftgate plan", "--gain 0.01", FITTING)
    yield shell.time("liftgate compare", "", PIPELINE)
    yield shell.time("liftgate export --sql", "--dialect duckdb --from people", START)
    yield shell.time("liftgate dashboard --output", "../pages", START)
    yield shell.time_start("liftgate dashboard", "--port 0", START)
    yield shell.time_start("liftgate serve", "--port 0", START)
    yield shell.time_start("liftgate schedule", "--port 0 --cron '0 3 1 1 *'", IMPORTING)
    yield shell.time("liftgate upgrade", "", START)
    # No notice is waiting, so nothing is sent to this address.
    yield shell.time("liftgate notices", "", START, LIFTGATE_WEBHOOK_URL="http://127.0.0.1/")
    yield from registry_commands(shell)
    events = pd.concat([orders(frame, FIRST_DAY), orders(people, NEXT_DAY)])
    yield from ledger_commands(shell, events)


def registry_commands(shell: Shell) -> Iterator[Timing]:
    shell.run("dvc", "remote", "add", "--quiet", "--default", "store", "../remote")
    jobs = {
        "list": ("", START),
        "show": ("", START),
        "rollback": ("", START),
        "promote": ("1 --reason timing", START),
        "rebuild": ("-o ../rebuilt", FITTING),
        "push": ("", COPYING),
        "pull": ("", START),
        "adopt": ("", START),
        "move": ("../moved", START),
    }
    for name, (options, floor) in jobs.items():
        yield shell.time(f"liftgate registry {name}", options, floor)


def ledger_commands(shell: Shell, events: pd.DataFrame) -> Iterator[Timing]:
    """With outcomes from a table of events, so that lists are kept."""
    events.to_csv(shell.project / "orders.csv", index=False)
    params = YAML().load(path := shell.project / "params.yaml")
    source = {"path": "orders.csv", "time": "at", "complete_until": "2025-02-01"}
    params["data"].update(outcome_window="7d", events=source)
    YAML().dump(params, path)
    name, *rest = shell.time(
        "liftgate score --explore auto", "../list.csv -o ../l.parquet", COPYING
    )
    yield f"{name}, into the ledger", *rest
    yield shell.time("liftgate earnings", "", FITTING)
    yield shell.time("liftgate lists", "", START)
    yield shell.time("liftgate lists accept", "l.parquet", FITTING)
    yield shell.time("liftgate lists retract", "l.parquet", START)


def entry_points(frame: pd.DataFrame, scratch: Path) -> Iterator[Timing]:
    encoded = frame[FEATURES].astype(dict.fromkeys(FEATURES[-2:], "category"))
    booster = lightgbm.LGBMRegressor(verbosity=-1)
    floors = {
        "pandas `groupby`": seconds(lambda: frame.groupby([*FEATURES, "arm"]).bought.mean()),
        "one LightGBM fit": seconds(lambda: booster.fit(encoded, frame.bought)),
        "LightGBM's `predict`": seconds(lambda: booster.predict(encoded)),
    }
    group, fit, predict = floors
    one, stored = encoded[:1], scratch / "policy"
    floors["`predict` of one row"] = seconds(lambda: booster.predict(one))
    floors["LightGBM's `save_model`"] = seconds(lambda: booster.booster_.save_model(scratch / "m"))
    *_, predict_one, save = floors
    ranked = frame.basket, frame.arm == "call", frame.bought
    read = partial(liftgate.Experiment.from_frame, frame, features=FEATURES, **ROLES)
    experiment = read()
    training, holdout = experiment.split()
    # Untimed, so that no figure includes an import.
    result, policy = liftgate.learn(experiment), liftgate.fit(training)
    estimator, person = liftgate.UpliftEstimator(control="none"), frame.iloc[0].to_dict()
    to_sql, learn = liftgate.to_sql, "`learn`"
    import_module("liftgate.report.page")
    jobs: dict[str, tuple[Callable[[], object], str]] = {
        "Experiment.from_frame": (read, group),
        "validate": (lambda: liftgate.validate(read()), group),
        "fit": (lambda: liftgate.fit(experiment), fit),
        "learn": (lambda: liftgate.learn(experiment).gain_over_control, fit),
        "evaluate": (lambda: liftgate.evaluate(policy, holdout).auuc, fit),
        "plan": (lambda: liftgate.plan(experiment, 0.01), fit),
        "UpliftEstimator.fit": (lambda: estimator.fit(encoded, frame.bought, frame.arm), fit),
        "UpliftEstimator.predict": (lambda: estimator.predict(encoded), predict),
        "result.effects": (lambda: result.effects(by="device"), fit),
        "result.what_if": (lambda: result.what_if(max_share=0.1).gain_over_control, learn),
        "result.score": (lambda: result.score(frame[["customer", *FEATURES]], "auto"), predict),
        "result.report": (lambda: result.report(scratch / "report.html"), fit),
        "policy.score": (lambda: policy.score(frame), predict),
        "policy.assign": (lambda: policy.assign(frame), predict),
        "policy.intervals": (lambda: policy.intervals(frame), predict),
        "policy.explain": (lambda: policy.explain(frame, row=3), predict),
        "policy.assign_one": (lambda: policy.assign_one(person), predict_one),
        "policy.save": (lambda: policy.save(stored), save),
        "Policy.load": (lambda: liftgate.Policy.load(stored), save),
        "to_sql": (lambda: to_sql(policy, "duckdb", "people"), fit),
        **{
            name: (partial(getattr(liftgate, name), *ranked), group)
            for name in ("auuc", "autoc", "scikit_uplift_auuc", "scikit_uplift_qini")
        },
    }
    for name, (job, floor) in jobs.items():
        floors[f"`{name}`"] = taken = seconds(job)
        yield f"`{name}`", taken, floor, floors[floor]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[20_000, 1_000_000])
    parser.add_argument("--only", choices=["commands", "python"])
    arguments = parser.parse_args()
    table: dict[tuple[str, str], list[str]] = {}
    for rows in arguments.rows:
        frame, timings = log(rows), []
        with tempfile.TemporaryDirectory() as scratch:
            if arguments.only != "python":
                timings += commands(frame, Path(scratch))
            if arguments.only != "commands":
                timings += entry_points(frame, Path(scratch))
        for name, taken, floor, least in timings:
            table.setdefault((name, floor), []).append(f"{taken:.3g} s, {taken / least:.2g}×")
    print("| Job | Floor |", " | ".join(f"{rows:,} rows" for rows in arguments.rows), "|")
    print("|---" * (2 + len(arguments.rows)) + "|")
    for (name, floor), figures in table.items():
        print(f"| {name} | {floor} | {' | '.join(figures)} |")


if __name__ == "__main__":
    main()
