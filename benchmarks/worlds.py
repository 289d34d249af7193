"""Random campaigns with faint effects and known truth. A seed fixes the world and its people."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

OUTCOMES = ("binary", "continuous", "revenue")
BASKET = 50.0
_PEOPLE_FOR_TRUTH = 20_000


def _shape(random, numbers, categories):
    """A random function of the features: trends, steps, bends, interactions and levels."""
    terms = []
    for _ in range(random.integers(1, 4)):
        first, second = random.choice(numbers, 2, replace=False)
        category = random.choice(list(categories))
        cut, other_cut = random.normal(0, 0.6, 2)
        levels = random.normal(size=categories[category])
        kinds = (
            lambda f, a=first: f[a],
            lambda f, a=first, c=cut: 2.0 * (f[a] > c),
            lambda f, a=first, c=cut: 1.5 * np.abs(f[a] - c),
            lambda f, a=first, b=second: f[a] * f[b],
            lambda f, a=first, b=second, c=cut, d=other_cut: 2.5 * ((f[a] > c) & (f[b] > d)),
            lambda f, a=category, values=levels: values[f[a].cat.codes],
        )
        terms.append((random.normal(), kinds[random.integers(len(kinds))]))
    return lambda frame: sum(size * np.asarray(term(frame), float) for size, term in terms)


def _standardised(values):
    return (values - values.mean()) / values.std()


@dataclass(frozen=True)
class World:
    outcome: str
    arms: list
    features: list
    # The experiment: features, `arm` and `y`. Arms have equal shares, and control is the first.
    log: pd.DataFrame
    # Other people, and their true mean outcome under each arm.
    people: pd.DataFrame
    means: np.ndarray
    # Effects of the same size on those people, but as another function of their features.
    other_effects: np.ndarray = None

    @property
    def roles(self):
        return {
            "treatment": "arm",
            "control": self.arms[0],
            "outcome": "y",
            "features": self.features,
        }

    def regret(self, assigned):
        """For arm names, one per person or one for all: 0 is the oracle, and 1 a random arm."""
        names = np.broadcast_to(np.asarray(assigned, dtype=object), len(self.people))
        earned = self.means[np.arange(len(names)), pd.Index(self.arms).get_indexer(names)].mean()
        oracle = self.means.max(axis=1).mean()
        return (oracle - earned) / (oracle - self.means.mean())


def draw(seed, sizes=(4_000, 60_000), others=lambda rows: _PEOPLE_FOR_TRUTH):
    """4,000 to 60,000 rows and 2 to 4 arms. Each arm's effect has a standard deviation of 5 to 16
    standard errors of the outcome's mean, and an average of about half that, give or take half."""
    random = np.random.default_rng([seed, 20261231])
    rows = int(np.exp(random.uniform(*np.log(sizes))))
    arms = ["control", "a", "b", "c"][: random.integers(2, 5)]
    outcome, everybody = OUTCOMES[seed % 3], rows + others(rows)
    numbers = [f"x{place}" for place in range(random.integers(3, 11))]
    categories = {f"c{place}": random.integers(2, 9) for place in range(random.integers(1, 4))}
    common = random.normal(size=everybody)
    frame = pd.DataFrame(
        {name: 0.4 * common + 0.92 * random.normal(size=everybody) for name in numbers}
    )
    for name, levels in categories.items():
        codes = random.choice(levels, everybody, p=random.dirichlet(np.full(levels, 5.0)))
        frame[name] = pd.Categorical.from_codes(codes, list("stuvwxyz"[:levels]))

    def shape():
        return _standardised(_shape(random, numbers, categories)(frame))

    risk = random.uniform(0.2, 0.8) * shape()
    if outcome == "continuous":
        base, deviation = risk, 1.0
    else:
        base = 1 / (1 + np.exp(random.uniform(1, 3) - risk))
        buyers = base.mean()
        # Revenue is drawn as a chance of buying, so its spread is in units of the mean basket.
        deviation = np.sqrt(buyers * (np.exp(0.5) if outcome == "revenue" else 1) - buyers**2)
    spread = random.uniform(5, 16) * deviation / np.sqrt(rows)

    def effects():
        shared, columns = shape(), [np.zeros(everybody)]
        for _ in arms[1:]:
            varying = _standardised(random.uniform(0, 1) * shared + shape())
            columns.append(spread * (random.normal(0.5, 0.5) + varying))
        return np.column_stack(columns)

    means = base[:, None] + effects()
    if outcome != "continuous":
        means = means.clip(0.001, 0.999)

    arm = random.integers(len(arms), size=rows)
    unit = BASKET if outcome == "revenue" else 1.0
    y = outcomes(outcome, means[np.arange(rows), arm], random)
    log = frame[:rows].assign(arm=np.array(arms)[arm], y=y)
    people = frame[rows:].reset_index(drop=True)
    return World(
        outcome, arms, list(frame), log, people, unit * means[rows:], unit * effects()[rows:]
    )


def outcomes(kind, mean, random):
    """One draw for each `mean`, which for revenue is the chance of buying."""
    if kind == "continuous":
        return mean + random.normal(size=len(mean))
    bought = (random.random(len(mean)) < mean).astype(float)
    if kind == "binary":
        return bought
    return bought * BASKET * random.lognormal(-0.25, np.sqrt(0.5), len(mean))
