"""The demonstration campaign, and two experiments shaped like large published ones."""

from functools import cache

import numpy as np
from numpy.random import Generator

from liftgate.core.arrays import Floats, mix, uniform
from liftgate.models.linear import logistic
from liftgate.simulate.scenario import People, Scenario, binary, choose, equal, geometric


def customers(random: Generator, rows: int) -> People:
    orders = random.negative_binomial(2, 0.35, rows)
    age = np.clip(np.rint(random.normal(43, 14, rows)), 18, 90)
    return {
        "days_since_order": np.minimum(random.exponential(200 / (1 + 0.3 * orders)), 730).round(),
        "orders": orders,
        "average_basket": random.lognormal(3.9, 0.5, rows).round(2),
        "age": np.where(random.random(rows) < 0.08, np.nan, age),
        "email_open_rate": random.beta(1.2, 2.5, rows).round(2),
        "channel": choose(random, rows, (0.5, 0.3, 0.2)),
    }


def _purchases(people: People) -> list[Floats]:
    lapsed = logistic((people["days_since_order"] - 110) / 30)
    basket = np.log(people["average_basket"]) - 3.9
    young, in_store = people["age"] < 30, people["channel"] == 2
    unprompted = -2.0 + 0.45 * np.log1p(people["orders"]) - 0.8 * lapsed + 0.2 * young
    # Email works on those who read it and annoys the rest. Coupons win back lapsed customers
    # with small baskets, and cheapen the shop for regulars with large ones.
    email = 2.2 * (people["email_open_rate"] - 0.2) - 0.4 * in_store
    coupon = -0.15 + 1.2 * lapsed - 0.7 * basket + 0.3 * young
    return [logistic(unprompted + effect) for effect in (0, email, coupon)]


CAMPAIGN = Scenario(
    "A shop sends an email, a coupon or nothing; each wins some customers and puts others off.",
    ("none", "email", "coupon"),
    equal(3),
    40_000,
    customers,
    _purchases,
    binary,
    {"channel": ("web", "app", "store")},
)

_LISTENERS = {
    "plan": (0.55, 0.35, 0.1),
    "country": tuple(np.array([22, 13, 10, 8, 7, 6, 5, 4, 4, 3, 3, 3, 2, 2, 2, 2, 2, 1, 1]) / 100),
    "age_band": (0.12, 0.3, 0.24, 0.16, 0.11, 0.07),
    "tenure": (0.2, 0.17, 0.15, 0.13, 0.11, 0.1, 0.08, 0.06),
    "device": (0.48, 0.34, 0.12, 0.06),
}
_SHAPE = tuple(len(shares) for shares in _LISTENERS.values())


def _listeners(random: Generator, rows: int) -> People:
    return {name: choose(random, rows, shares) for name, shares in _LISTENERS.items()}


def _term(key: int, *axes: int) -> Floats:
    """Fixed, irregular values with a spread of about 1 that vary along these features only."""
    shape = [levels if axis in axes else 1 for axis, levels in enumerate(_SHAPE)]
    # Hashes rather than a generator, whose stream may change with NumPy's version.
    places = np.arange(np.prod(shape), dtype=np.uint64) + np.uint64(1000 * key)
    return (uniform(mix(places)).reshape(shape) - 0.5) * 12**0.5


@cache
def _stream_table() -> Floats:
    """Mean streams, arms × combinations of features."""
    singles = [(axis,) for axis in range(len(_SHAPE))]
    usual = 4 * np.exp(sum(0.25 * _term(key, *axes) for key, axes in enumerate([*singles, (0, 3)])))
    share = np.einsum("a,b,c,d,e->abcde", *_LISTENERS.values())
    table = [usual]
    for arm, average_lift in enumerate((0.002, -0.004, -0.001), start=1):
        terms = enumerate([*singles, (1, 2), (0, 4), (2, 3, 4)], start=10 * arm)
        streams = usual * np.exp(sum(0.02 * _term(key, *axes) for key, axes in terms))
        table.append(streams * (1 + average_lift) * (share * usual).sum() / (share * streams).sum())
    return np.array(table).reshape(len(table), -1)


def _streams(people: People) -> list[Floats]:
    combination = np.zeros(len(people["plan"]), dtype=np.int16)
    for name, levels in zip(_LISTENERS, _SHAPE, strict=True):
        combination = combination * levels + people[name]
    return list(_stream_table().take(combination, axis=1))


PLAYLISTS = Scenario(
    "Four playlist algorithms, five categories and a skewed count; no arm wins on average.",
    ("current", "fresh", "familiar", "diverse"),
    (0.8668, 0.0444, 0.0444, 0.0444),
    1_000_000,
    _listeners,
    _streams,
    geometric,
    {
        "plan": ("free", "premium", "family"),
        "country": tuple(
            "US BR MX GB DE ES FR CA AU IT NL SE AR PH ID PL TR CL NZ".split()  # noqa: SIM905
        ),
        "age_band": ("under_18", "18_to_24", "25_to_34", "35_to_44", "45_to_54", "over_54"),
        "tenure": tuple(f"year_{year}" for year in range(1, 9)),
        "device": ("android", "ios", "desktop", "speaker"),
    },
)


def _browsers(random: Generator, rows: int) -> People:
    values = random.standard_normal((12, rows), dtype=np.float32)
    values[1:4] = 0.8 * values[1:4] + 0.6 * values[0]
    values[8:] = np.exp(0.7 * values[8:])
    return {f"f{place}": column for place, column in enumerate(values)}


def _visits(people: People) -> list[Floats]:
    f0, f2, f4, f6, f8, f9 = (people[f"f{place}"].astype(float) for place in (0, 2, 4, 6, 8, 9))
    unprompted = -4.6 + 0.8 * f0 + 0.5 * np.maximum(f2, 0) + 0.6 * np.log(f8) - 0.3 * f4 * (f6 > 0)
    advert = 0.1 + 0.25 * np.tanh(f2) + 0.2 * (f9 > 1.5) - 0.15 * f6
    return [logistic(unprompted), logistic(unprompted + advert)]


CRITEO = Scenario(
    "An advert shown to 85% of people, twelve continuous features and a rare visit.",
    ("control", "advert"),
    (0.15, 0.85),
    14_000_000,
    _browsers,
    _visits,
    binary,
)
