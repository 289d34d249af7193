"""A weekly campaign with margins, discounts, opt-outs and a side effect."""

import numpy as np
from numpy.random import Generator

from liftgate.core.arrays import Floats
from liftgate.models.linear import logistic
from liftgate.simulate.scenario import People, Response, Scenario, Values, binary, equal
from liftgate.simulate.showcase import customers

_BASKET_SPREAD = 0.3


def _customers(random: Generator, rows: int) -> People:
    return {
        **customers(random, rows),
        "margin": random.uniform(0.3, 0.6, rows).round(2),
        "may_call": random.random(rows) >= 0.25,
    }


def _revenue(people: People) -> list[Floats]:
    lapsed = logistic((people["days_since_order"] - 110) / 30)
    basket = np.log(people["average_basket"]) - 3.9
    unprompted = -1.7 + 0.45 * np.log1p(people["orders"]) - 1.1 * lapsed
    # A discount works on lapsed customers who read their mail, and regulars would buy anyway.
    # Calls work on older customers with large baskets.
    reads = logistic((people["email_open_rate"] - 0.2) / 0.08)
    small = 0.05 + 1.1 * lapsed * reads
    large = 0.15 + (1.9 - 0.6 * basket) * lapsed * reads
    call = 0.15 + 0.6 * (people["age"] >= 55) + 0.5 * basket
    return [people["average_basket"] * logistic(unprompted + e) for e in (0, small, large, call)]


def _order(random: Generator, mean: Floats, people: People) -> Values:
    usual = people["average_basket"]
    size = usual * random.lognormal(-(_BASKET_SPREAD**2) / 2, _BASKET_SPREAD, len(mean))
    return np.where(random.random(len(mean)) < mean / usual, size.round(2), 0.0)


def _unsubscribing(people: People) -> list[Floats]:
    usual = np.full(len(people["age"]), 0.002)
    mail = 0.001 + 0.006 * (people["email_open_rate"] < 0.15)
    return [usual, usual + mail, usual + mail, usual + 0.002 + 0.008 * (people["age"] < 35)]


RETENTION = Scenario(
    "Each week a shop offers nothing, 10% off, 20% off or a call. y is revenue; each customer has "
    "a margin, a quarter may not be called, and some unsubscribe.",
    ("none", "ten_off", "twenty_off", "call"),
    equal(4),
    100_000,
    _customers,
    _revenue,
    _order,
    {"channel": ("web", "app", "store")},
    context=("margin", "may_call"),
    eligible={"call": "may_call"},
    side_outcomes={"unsubscribed": Response(_unsubscribing, binary)},
    calendar="new",
)
