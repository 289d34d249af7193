"""A project whose lists are written by hand, and whose orders come in steadily."""

from contextlib import redirect_stderr
from dataclasses import dataclass, field
from io import StringIO

import numpy as np
import pandas as pd

from liftgate.project.config import load_config
from liftgate.project.inputs import todays_log
from liftgate.project.sent import open_ledger, sending
from tests.pipeline.projects import Folder

START = pd.Timestamp("2024-03-04 09:00")
WEEK = pd.Timedelta(days=7)
PEOPLE = 1000


def frames(path):
    return {file.name: pd.read_parquet(file) for file in sorted(path.rglob("*.parquet"))}


def people(week, rows=PEOPLE):
    """Each week has customers of its own. Week 0 is the first experiment."""
    customer = 100_000 * (week + 1) + np.arange(rows)
    return pd.DataFrame({"customer": customer, "x": 1.5, "z": "a", "sent_at": START + week * WEEK})


def orders_of(frame, random, rate=0.3):
    buyers = frame[random.random(len(frame)) < rate]
    delay = pd.to_timedelta(random.integers(1, 7 * 86_400, len(buyers)), "s")
    amount = random.integers(1, 1000, len(buyers))
    return pd.DataFrame({"customer": buyers.customer, "at": buyers.sent_at + delay, "y": amount})


@dataclass
class Shop(Folder):
    orders: pd.DataFrame = None
    names: list = field(default_factory=list)
    printed: str = ""

    @classmethod
    def with_lists(cls, parent, weeks=3):
        random, log = np.random.default_rng(0), people(0).assign(arm=["none", "a"] * (PEOPLE // 2))
        shop = cls(Folder.make(parent, log.assign(y=np.arange(PEOPLE) % 2)).root)
        log.to_csv(shop.log, index=False)
        events = {"path": "orders", "time": "at"}
        shop.set("data", id="customer", time="sent_at", outcome_window="7d", events=events)
        shop.orders = pd.concat([orders_of(people(week), random) for week in range(weeks + 1)])
        shop.export(shop.orders)
        for week in range(1, weeks + 1):
            shop.send(people(week))
        return shop

    @property
    def config(self):
        return load_config(self.project.params)

    @property
    def ledger(self):
        return open_ledger(self.project)

    def export(self, orders, name="orders.csv"):
        (self.root / "orders").mkdir(exist_ok=True)
        orders.to_csv(self.root / "orders" / name, index=False)

    def set_events(self, **keys):
        self.set("data", events={"path": "orders", "time": "at", **keys})

    def send(self, frame, arm=None, explored=True, keep=True):
        """As `score` does, with every other person in control unless `arm` says otherwise."""
        frame.to_csv(source := self.root / "people.csv", index=False)
        target = self.root / "scored.csv"
        arms = np.resize(["none", "a"] if arm is None else arm, len(frame))
        chances = {"propensity": 0.5, "propensity_none": 0.5, "propensity_a": 0.5}
        added = {"assigned_arm": arms, "policy_version": 1} | (chances if explored else {})
        with sending(self.project, self.config, source, target, keep) as (_, scored):
            frame.assign(**added).to_csv(scored, index=False)
        self.names = [each.name for each in self.ledger.lists()]
        return target

    def next_log(self):
        """By file, what the next run would train on. `printed` gets its notes."""
        with redirect_stderr(StringIO()) as notes, todays_log(self.project, self.config) as path:
            self.printed = notes.getvalue()
            return frames(path)

    def totals(self):
        """The sum of the outcomes in that log, by week."""
        rows = pd.concat(self.next_log().values())
        week = (rows.sent_at.dt.tz_localize(None) - START + WEEK / 2) // WEEK
        return rows.y.astype(float).groupby(week).sum().to_dict()

    def true_totals(self, but=()):
        by_week = self.orders.groupby(self.orders.customer // 100_000 - 1).y.sum()
        return by_week.drop(list(but)).to_dict()
