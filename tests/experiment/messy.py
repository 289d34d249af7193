"""Logs and settings drawn at random, with all that makes real ones untidy."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from liftgate.experiment import read_experiment
from liftgate.promotion.learning import recipe_from
from liftgate.schema.settings import DataSettings

ARMS = np.array(["none", "mail", "call"])


@dataclass
class MessyLog:
    frame: pd.DataFrame
    data: dict
    # Keys of `policy:`, `promote:` and `report:`.
    keys: dict

    def write(self, folder, rows=slice(None)):
        folder.mkdir()
        frame = self.frame[rows]
        frame[:1200].to_parquet(folder / "a.parquet", index=False)
        if len(frame) > 1200:
            frame[1200:].to_csv(folder / "b.csv", index=False)
        return folder

    def read(self, path, **options):
        data = DataSettings.parse(self.data, "data")
        extra_columns = recipe_from(data, self.keys, None).extra_columns
        return read_experiment(path, data, extra_columns=extra_columns, **options)


def messy_log(seed, rows):
    random = np.random.default_rng(seed)

    def maybe(chance=0.4):
        return random.random() < chance

    def one_of(*choices):
        return choices[random.integers(len(choices))]

    wave = np.arange(rows) * 4 // rows
    # People who come once, or in two waves; and homes of three.
    person = np.arange(rows) % (rows // 2 if maybe() else rows)
    clustered = maybe(0.3)
    unit = person // 3 if clustered else person
    draw = pd.factorize(unit if maybe(0.2) else unit * 4 + wave)[0]
    frame = pd.DataFrame(
        {
            "id": person,
            "street": unit // 10,
            "house": unit % 10,
            "wave": wave + 1,
            "sent": pd.Timestamp("2025-01-06") + pd.to_timedelta(7 * wave, "D"),
            "x": random.normal(size=rows).round(one_of(0, 9)),
            "city": random.choice(["Oslo", "Rome", "Lima", None], rows, p=[0.5, 0.3, 0.19, 0.01]),
            "may_call": random.random(rows)[draw] < 0.8,
            "left": (random.random(rows) < 0.1) * 1.0,
        }
    )
    data = {"treatment": "arm", "control": "none", "outcome": "y", "features": ["x", "city"]}
    chances = np.full((rows, 3), 1 / 3)
    if logged := maybe(0.3):
        chances = random.dirichlet([6, 6, 6], 5)[draw % 5]
        data["propensity"] = "p"
    elif maybe():
        data["shares"] = "observed"
    if maybe(0.3):
        chances[:, 2] *= frame.may_call
        data["eligible"] = {"call": "may_call"}
    chances /= chances.sum(axis=1, keepdims=True)
    arm = (random.random(rows)[draw, None] > chances.cumsum(axis=1)[:, :2]).sum(axis=1)
    frame["arm"], frame["p"] = ARMS[arm], chances[np.arange(rows), arm]
    effect = one_of(0, 0.5) * (arm == 1) * (1 + frame.x)
    frame["y"] = frame.x + effect + random.normal(size=rows) + random.normal(size=rows)[unit]
    if maybe():
        frame["y"] = (frame.y > 1) * 1.0

    if clustered:
        data["cluster"] = ["street", "house"]
    if maybe(0.6):
        data["strata"] = "wave"
        data |= {"recent_strata": 3} if maybe(0.2) else {}
    if maybe() or "strata" not in data:
        data["time"] = "sent"
        data |= {"outcome_window": "7d", "as_of": "2025-02-01"} if maybe(0.3) else {}
    if maybe():
        frame["y"] = frame.y.mask(random.random(rows) < 0.01)
        data["missing_outcome"] = one_of(None, "zero", "drop")
    if maybe(0.2):
        frame["arm"] = frame.arm.mask(random.random(rows) < 0.01)
    if not logged and maybe(0.2):
        data["arms"] = ["mail"]
        data.pop("eligible", None)
    if maybe(0.7):
        data["id"] = "id"
        if maybe(0.5):
            # A second row, which may lie in another cluster.
            again = frame.sample(frac=0.03, random_state=seed)
            again = again.assign(y=0.0, street=again.street + maybe())
            frame = pd.concat([frame, again], ignore_index=True)
            data["repeated_ids"] = one_of("first", "first", "drop", "fail")
    data |= {"holdout": 0.4} if maybe(0.15) else {}

    keys = {"costs": {"mail": 0.05}} if maybe() else {}
    keys |= one_of({}, {}, {"max_share": 0.3})
    keys |= {"guardrails": {"left": {"max_increase": 0.05}}} if maybe(0.3) else {}
    return MessyLog(frame, data, keys)
