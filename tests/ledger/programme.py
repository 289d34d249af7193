"""A shop with known truth: its customers, what each offer does to them, and its order export."""

import numpy as np
import pandas as pd

# Simulated time lies ahead of the clock, so that nothing is tidied away for being old.
FIRST_MONDAY = pd.Timestamp("2090-01-02 09:00", tz="UTC")
DAY, WEEK = pd.Timedelta(days=1), pd.Timedelta(days=7)
CUSTOMERS = 2400
# These are on lists and also ask the service. Their ids never get a prefix, since a few of those in
# a list that is otherwise right look just like strangers.
REGULARS = 40
OFFERS = {"small": {"discount": 10}, "large": {"discount": 30}}
NEW_OFFER = {"middle": {"discount": 20}}
BASKET = 10


def customers(ids):
    """Everybody's columns follow from their id."""
    ids = np.asarray(ids)
    return pd.DataFrame(
        {
            "customer": ids,
            "x": ids % 5 - 2.0,
            "z": np.array(["north", "south", "west"])[ids % 3],
            "age": 20.0 + ids % 7,
            "region": np.array(["coast", "inland"])[ids // 7 % 2],
            "contactable": ids % 11 > 0,
        }
    )


def lift(people, arms):
    """In the chance of an order, which is 0.35 under control."""
    x = people.x.to_numpy()
    by_offer = {"small": 0.1 * x, "middle": 0.05 + 0 * x, "large": -0.1 * x + 0.1}
    return np.select([arms == arm for arm in by_offer], list(by_offer.values()))


class Orders:
    """Each order knows the week of the decision that it answers."""

    def __init__(self, folder, random):
        self.folder, self.random, self.parts = folder, random, []

    def answer(self, people, arms, time, week):
        buys = self.random.random(len(people)) < 0.35 + lift(people, np.asarray(arms))
        self._add(people.customer[buys], time, week)
        return buys * BASKET

    def from_passers_by(self, time):
        self._add(self.random.integers(10**6, 10**7, 400), time, -1)

    def _add(self, ids, time, week):
        delays = pd.to_timedelta(self.random.integers(0, 7 * 86_400, len(ids)), "s")
        columns = {"customer": np.asarray(ids), "at": time + delays, "y": BASKET, "week": week}
        self.parts.append(pd.DataFrame(columns))

    def outcomes(self, rows):
        """By a plain join, from every order that was really placed."""
        pairs = rows[["customer", "sent_at"]].reset_index().merge(pd.concat(self.parts))
        inside = pairs[(pairs["at"] >= pairs.sent_at) & (pairs["at"] < pairs.sent_at + WEEK)]
        return inside.groupby("index").y.sum().reindex(rows.index, fill_value=0)

    def export(self, now, week, fault):
        """Write the orders up to `now`, as an export with this fault would."""
        orders = pd.concat(self.parts, ignore_index=True).query("at < @now")
        ids, is_last = orders.customer.astype(str), orders.week == week - 1
        age = now - orders["at"]
        is_few = self.random.random(len(orders)) < 0.03
        respelt = ("00" + ids).where(orders.customer % 2 == 0, ids.str[0] + " " + ids.str[1:] + " ")
        faulty = {
            None: orders,
            "late": orders[age > 4 * DAY],
            "short": orders[age < 12 * DAY],
            "a week absent": orders[~age.between(5 * DAY, 12 * DAY)],
            "zero-padded": orders.assign(customer=ids.mask(is_last, ids.str.zfill(10))),
            "misspelt": orders.assign(
                customer=ids.mask(is_last & (week > 1) & (orders.customer >= REGULARS), "C-" + ids)
            ),
            "a few respelt": orders.assign(customer=ids.mask(is_few, respelt)),
            "twice": orders,
        }[fault]
        self.folder.mkdir(exist_ok=True)
        faulty.drop(columns="week").to_csv(self.folder / "orders.csv", index=False)
        (copy := self.folder / "orders (1).csv").unlink(missing_ok=True)
        if fault == "twice":
            orders[age < WEEK].drop(columns="week").to_csv(copy, index=False)
