"""People with every kind of column, and a campaign on them."""

import json

import numpy as np
import pandas as pd

import liftgate
from liftgate.decision import Deployment, PolicySettings
from liftgate.experiment import CompressedLog

FEATURES = ["x", 'the "region"', "joined", "member"]
REGIONS = ["north", "o'south", "East"]


def people(rows, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "customer": np.arange(rows) + seed * 1_000_000,
            "x": random.normal(size=rows).round(2),
            'the "region"': random.choice(REGIONS, rows),
            "joined": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(random.integers(0, 90, rows), "D"),
            "member": random.random(rows) < 0.5,
            "may_call": random.random(rows) < 0.7,
        }
    )
    frame.loc[random.random(rows) < 0.05, "x"] = np.nan
    return frame


def log(rows=4000):
    frame, random = people(rows), np.random.default_rng(1)
    late, south = frame.joined > "2024-02-15", frame['the "region"'] == "o'south"
    mail = np.where(frame.member, 2 * late - 1.0, 2 * south - 1.0)
    arm = random.choice(["none", "mail", "call"], rows)
    effect = np.select([arm == "mail", arm == "call"], [mail, 4.0 * (frame.x > 0.6) - 2])
    return frame.assign(arm=arm, y=effect + 0.1 * random.normal(size=rows))


def trained(method="policy_tree", **data):
    roles = {"treatment": "arm", "control": "none", "outcome": "y", "id": "customer"}
    experiment = CompressedLog.from_frame(log(), **roles, features=FEATURES, **data)
    params = {"max_depth": 4} if method == "policy_tree" else {}
    return liftgate.fit(experiment, method=method, params=params).priced_model, experiment.settings


def deployed(policy_and_data, number=1, **settings):
    return Deployment.of(number, *policy_and_data, PolicySettings.parse(settings))


def records(frame):
    dated = frame.assign(joined=frame.joined.dt.strftime("%Y-%m-%d"))
    return json.loads(dated.to_json(orient="records"))


def expect_orders(folder, orders):
    """These come in two days, among empty ones that show the export to cover every day."""
    today, orders = pd.Timestamp.today().normalize(), orders[["customer", "y"]]
    daily = orders.assign(y=0.0, at=today + pd.to_timedelta(orders.index % 14 - 2, "D"))
    events = pd.concat([daily, orders.assign(at=today + pd.Timedelta(days=2))])
    events.to_csv(folder.root / "orders.csv", index=False)
    later = str((today + pd.Timedelta(days=10)).date())
    events = {"path": "orders.csv", "time": "at"}
    folder.set("data", events=events, time="sent_at", outcome_window="7d", as_of=later)
