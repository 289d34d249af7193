"""The simple shapes that an effect may have: in one feature, or in two together."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from liftgate.core.arrays import Floats, Integers, sum_by
from liftgate.learners.auto import budgets
from liftgate.learners.auto.groups import Groups
from liftgate.learners.auto.sums import BANDS, Layout
from liftgate.learners.auto.terms import Family, normal_scores
from liftgate.models.binned import CODES

# Half the bytes, for arrays with a number for every rule.
Narrow = NDArray[np.float32]

# The prior probability of each kind of rule, which its rules share.
_KINDS = {
    "trend": 0.25,
    "baseline": 0.05,
    "step": 0.12,
    "hinge": 0.04,
    "valley": 0.06,
    "bend": 0.05,
    "levels": 0.12,
    "level": 0.03,
    "both": 0.1,
    "both or neither": 0.02,
    "trend if": 0.05,
    "product": 0.08,
}
_OF_FAMILY = {
    Family.TREND: "trend",
    Family.BASELINE: "baseline",
    Family.BEND: "bend",
    Family.LEVELS: "levels",
}
_STEPS = np.linspace(0, 1, 33)[1:-1, None]
_KNOTS = np.linspace(-1, 1, 7)[:, None]
# Each side of a pair is one of `BANDS` conditions, the opposite of one, or the feature's trend.
_SIDES = 2 * BANDS + 1
_HOLDS, _FAILS = slice(BANDS), slice(BANDS, 2 * BANDS)


@dataclass(frozen=True, eq=False)
class _Rule:
    """Of one feature. Levels and bends take several columns, and any other rule one."""

    table: int
    kind: str
    columns: Floats
    shares: Floats
    # Its share of the probability of its kind on its feature.
    odds: float = 1.0


@dataclass(frozen=True, eq=False)
class Dictionary:
    """Columns, each a function of one table of `Sums`. Those of single features come first."""

    features: Integers
    # Sparse, columns × the cells of the features' tables.
    singles: Any
    # Each such column's rule, in rising order, and its share of that rule's variance.
    rule: Integers
    share: Floats
    # Pairs × 2 × sides × bands.
    sides: Narrow
    # The probability of each rule of one feature, and of each column of a pair.
    single_prior: Floats
    pair_prior: Floats

    @classmethod
    def of(cls, groups: Groups, layout: Layout) -> "Dictionary":
        from scipy.sparse import csr_array

        features, every = np.sort(layout.ranking[: budgets.RULE_FEATURES]), len(layout.ranking)
        table_of = {int(feature): table for table, feature in enumerate(features)}
        shares = {feature: groups.shares(feature) for feature in table_of}
        rules = [
            _Rule(table_of[feature], _OF_FAMILY[family], columns, share)
            for feature, family, columns, share in layout.terms.each()
            if feature in table_of
        ]
        for feature, table in table_of.items():
            rules += _sharp_rules(table, shares[feature], feature in groups.categorical)
        _, kind = np.unique([rule.kind for rule in rules], return_inverse=True)
        odds = np.array([rule.odds for rule in rules])
        # A kind that few features can have is less likely. The features left out had their chance.
        odds *= [_KINDS[rule.kind] for rule in rules] / (sum_by(kind, odds) + 0.5)[kind]
        odds *= len(features) / every

        sides = np.zeros((len(layout.pairs), 2, _SIDES, BANDS), dtype=np.float32)
        side_odds = np.zeros((len(layout.pairs), 2, _SIDES))
        for feature in np.unique(layout.pairs):
            own, bands = layout.pairs == feature, layout.bands[feature]
            sides[own], side_odds[own] = _sides(
                shares[feature], bands, feature in groups.categorical
            )
        pair_odds = _pair_odds(side_odds) / max(every * (every - 1) / 2, 1)
        total = odds.sum() * every / len(features) + pair_odds.sum()

        rule = np.repeat(np.arange(len(rules)), [len(one.columns) for one in rules])
        cells = CODES * np.array([one.table for one in rules])[rule, None] + np.arange(CODES)
        values = np.concatenate([one.columns for one in rules], dtype=np.float32)
        singles = csr_array(
            (values.ravel(), cells.ravel(), CODES * np.arange(len(rule) + 1)),
            shape=(len(rule), CODES * len(features)),
        )
        share = np.concatenate([one.shares for one in rules])
        return cls(features, singles, rule, share, sides, odds / total, pair_odds / total)

    def sums(self, tables: Narrow, squared: bool = False) -> Narrow:
        """From cells × quantities to quantities × columns: the sum of each times each column."""
        cells, quantities = self.singles.shape[1], tables.shape[1]
        singles, sides = (
            (self.singles.power(2), self.sides**2) if squared else (self.singles, self.sides)
        )
        pairs = np.ascontiguousarray(tables[cells:].T).reshape(quantities, -1, BANDS, BANDS)
        both = sides[:, 0] @ pairs @ (sides[:, 1].mT if squared else self._right)
        agree = both[..., _HOLDS, _HOLDS] + both[..., _FAILS, _FAILS]
        parts = (singles @ tables[:cells]).T, both, agree
        return np.hstack([part.reshape(quantities, -1) for part in parts])

    def tables(self, slopes: Narrow) -> Narrow:
        """From outputs × columns to cells × outputs: the sum of the columns times their slopes."""
        outputs, pairs = len(slopes), len(self.sides)
        singles, both, agree = np.split(slopes, np.cumsum([len(self.rule), pairs * _SIDES**2]), 1)
        both = both.reshape(outputs, pairs, _SIDES, _SIDES).copy()
        for half in (_HOLDS, _FAILS):
            both[..., half, half] += agree.reshape(outputs, pairs, BANDS, BANDS)
        of_pairs = self.sides[:, 0].mT @ both @ self.sides[:, 1]
        return np.vstack([self.singles.T @ singles.T, of_pairs.reshape(outputs, -1).T])

    @cached_property
    def _right(self) -> Narrow:
        return np.ascontiguousarray(self.sides[:, 1].mT)


def _sharp_rules(table: int, shares: Floats, is_category: bool) -> list[_Rule]:
    if np.count_nonzero(shares) <= 2:
        return []
    if is_category:
        kinds = {"level": np.eye(CODES)[shares > 0]}
    else:
        score, rank = normal_scores(shares), np.cumsum(shares) - shares / 2
        steps = rank > _STEPS
        kinds = {
            "step": 1.0 * steps[np.diff(steps @ shares, prepend=1) < 0],
            "hinge": np.maximum(np.vstack([score - _KNOTS, _KNOTS - score]), 0),
            "valley": np.vstack([np.abs(score - _KNOTS), score**2]),
        }
    rules = []
    for kind, columns in kinds.items():
        centred = columns - (columns @ shares)[:, None]
        spread = np.sqrt(centred**2 @ shares)
        scaled = centred[spread > 1e-6] / spread[spread > 1e-6, None]
        rules += [_Rule(table, kind, one[None], np.ones(1), 1 / len(scaled)) for one in scaled]
    return rules


def _sides(shares: Floats, bands: Integers, is_category: bool) -> tuple[Floats, Floats]:
    """Sides × bands, and each side's prior weight."""
    mass, trend = sum_by(bands, shares, BANDS), np.zeros(BANDS)
    if is_category:
        conditions, is_new = np.eye(BANDS), np.ones(BANDS, dtype=bool)
    else:
        conditions, is_new = np.tri(BANDS), mass > 0
        # "Up to the last band" is everybody, so "in the middle half" takes its place.
        conditions[-1], is_new[-1] = np.abs(np.arange(BANDS) - (BANDS - 1) / 2) < BANDS / 4, True
        if np.count_nonzero(mass) > 2:
            trend = sum_by(bands, shares * normal_scores(shares), BANDS) / np.maximum(mass, 1e-12)
    met = conditions @ mass
    odds = is_new * np.sqrt(np.maximum(met * (1 - met) - 1e-9, 0))
    odds /= 2 * max(odds.sum(), 1e-9)
    return np.vstack([conditions, 1 - conditions, trend]), np.r_[odds, odds, trend.any()]


def _pair_odds(odds: Floats) -> Floats:
    """From pairs × 2 × sides, in the order of `Dictionary.sums`."""
    kinds = np.full((_SIDES, _SIDES), _KINDS["both"])
    kinds[-1], kinds[:, -1], kinds[-1, -1] = *[_KINDS["trend if"] / 2] * 2, _KINDS["product"]
    both = odds[:, 0, :, None] * odds[:, 1, None, :]
    agree = 4 * _KINDS["both or neither"] * both[:, _HOLDS, _HOLDS]
    return np.concatenate([(kinds * both).ravel(), agree.ravel()])
