"""A retention programme: the same customers every week, and three discounts by three channels."""

from itertools import product

import numpy as np
from numpy.random import Generator

from liftgate.core.arrays import Floats
from liftgate.models.linear import logistic
from liftgate.simulate.scenario import People, Scenario, binary
from liftgate.simulate.showcase import customers

_OFFERS = {
    f"{channel}_{discount}": (channel, discount)
    for channel, discount in product(("email", "push", "sms"), (10, 20, 40))
}
# The first experiment does not have this offer, so that it can be launched later.
_LATER = "push_20"


def _customers(random: Generator, rows: int) -> People:
    return {**customers(random, rows), "contactable": random.random(rows) >= 0.1}


def _orders(people: People) -> list[Floats]:
    lapsed = logistic((people["days_since_order"] - 110) / 30)
    basket = np.log(people["average_basket"]) - 3.9
    unprompted = -1.2 + 0.45 * np.log1p(people["orders"]) - 1.1 * lapsed
    # An offer works if it is seen: mail by its readers, a push in the app, a text by the old.
    seen = {
        "email": logistic((people["email_open_rate"] - 0.3) / 0.08),
        "push": np.where(people["channel"] == 1, 0.95, 0.05),
        "sms": 0.3 + 0.5 * (people["age"] >= 50),
    }
    # Lapsed customers with small baskets care most, and each further point of discount does less.
    keenness = 0.3 + 2.2 * lapsed * logistic(1 - 2 * basket)
    effects = [
        seen[channel] * keenness * (1 - np.exp(-discount / 15))
        for channel, discount in _OFFERS.values()
    ]
    return [logistic(unprompted + effect) for effect in (0, *effects)]


PROGRAMME = Scenario(
    "Each week the same customers may get one of three discounts by email, push or text. y is "
    f"whether they order. {_LATER} has not been tried, and the lists say who is contactable.",
    ("none", *_OFFERS),
    (0.2, *(0.0 if offer == _LATER else 0.1 for offer in _OFFERS)),
    20_000,
    _customers,
    _orders,
    binary,
    {"channel": ("web", "app", "store")},
    context=("contactable",),
    only_in_lists=("contactable",),
    calendar="returning",
)
