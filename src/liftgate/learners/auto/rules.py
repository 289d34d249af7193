"""The member for sharp effects: a short sum of rules on one feature or two.

A tree takes the best split and then the next, so it misses two conditions that only matter
together, and trusts a threshold that noise has moved. Here every rule is weighed at once, and each
step adds the average of them all, by their posterior probability.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from liftgate.arrays import Floats, Integers, sum_by
from liftgate.learners.auto.groups import MOST_SEARCHED_OUTPUTS, Groups, Member, Target
from liftgate.models.binned import CODES, Mixed, Tables

# Half the bytes, for arrays with a number for every rule or group in every fit.
Narrow = NDArray[np.float32]

_BANDS = 16
_MOST_FEATURES = 16
_FEWEST_FEATURES = 4
_MOST_STEPS = 6
# Pairs of features × groups × outputs, which the time and memory grow with.
_WORK = 4e6
# Prior weights of a single condition and of "both or neither", where "this and that" has 1.
_ODDS_OF_SINGLE = 1.0
_ODDS_OF_AGREEMENT = 0.3
# The expected square of the standard errors by which a true rule on half of the people stands out.
_SIGNAL = 30.0
_MOST_STORED_PRODUCTS = 24


def fit_rules(groups: Groups, target: Target) -> Member | None:
    """None if groups are too many, or no rule helps."""
    from scipy.sparse import csr_array

    totals = target.total.T[:MOST_SEARCHED_OUTPUTS]
    room = min(int(np.sqrt(2 * _WORK / totals.size)), _MOST_FEATURES)
    if room < _FEWEST_FEATURES:
        return None
    every = [_Feature.of(groups, place) for place in range(groups.codes.shape[1])]
    features = sorted(every, key=lambda feature: -feature.strength(groups, target))[:room]
    pairs = np.column_stack(np.triu_indices(len(features), 1))
    bands = np.column_stack([feature.bands(groups) for feature in features])
    cells = _BANDS * bands.take(pairs[:, 0], axis=1) + bands.take(pairs[:, 1], axis=1)
    cells += np.arange(len(pairs), dtype=np.int32) * _BANDS**2
    starts = np.arange(len(groups) + 1, dtype=np.int32) * len(pairs)
    membership = csr_array(
        (np.ones(cells.size, dtype=np.float32), cells.ravel(), starts),
        shape=(len(groups), len(pairs) * _BANDS**2),
    )
    rules = _Rules(membership, np.array([feature.sides for feature in features])[pairs])
    prior = _prior(np.array([feature.odds for feature in features])[pairs])

    # All fits run side by side: one without each fold, and a last one on all groups.
    trains = np.ones((len(groups), len(groups.folds) + 1), dtype=np.float32)
    for fold, rows in enumerate(groups.folds):
        trains[rows, fold] = 0
    judge = _Judge.of(rules, prior, target, trains)
    out_of_fold = np.zeros(target.total.shape, dtype=np.float32)
    tables = np.zeros((len(pairs) * _BANDS**2, len(totals)))
    for output, total in enumerate(totals):
        left = trains * total.astype(np.float32)[:, None]
        left -= judge.weight * (left.sum(axis=0) / judge.weight.sum(axis=0))
        for _ in range(_MOST_STEPS):
            if (step := judge.step(left)) is None:
                break
            predicted = membership @ step
            left -= judge.weight * predicted
            tables[:, output] += step[:, -1]
            for fold, rows in enumerate(groups.folds):
                out_of_fold[rows, output] += predicted[rows, fold]
    if not tables.any():
        return None
    outputs = np.eye(len(totals), target.total.shape[1])
    return Member(Mixed(_as_tables(features, pairs, tables), outputs), out_of_fold)


@dataclass(frozen=True, eq=False)
class _Feature:
    place: int
    band_of_code: NDArray[np.int32]
    # Conditions × bands: the splits, "anybody", and then the opposite of each.
    sides: Narrow
    # Each condition's prior weight.
    odds: Floats

    @classmethod
    def of(cls, groups: Groups, place: int) -> "_Feature":
        mass = sum_by(groups.codes[:, place], groups.people, CODES) / groups.people.sum()
        if place in groups.categorical:
            position, sides = 1.0 * np.argsort(np.argsort(-mass, kind="stable")), np.eye(_BANDS)
        else:
            position, sides = _BANDS * (np.cumsum(mass) - mass / 2), np.tri(_BANDS)
        band = np.minimum(position, _BANDS - 1).astype(np.int32)
        sides[-1] = 1
        is_used = sum_by(band, mass, _BANDS) > 0
        is_split = is_used & ((1 - sides) @ is_used > 0)
        odds = np.tile(is_split / max(2 * is_split.sum(), 1), 2)
        odds[_BANDS - 1] = _ODDS_OF_SINGLE / 2
        return cls(place, band, np.vstack([sides, 1 - sides]).astype(np.float32), odds)

    def bands(self, groups: Groups) -> NDArray[np.int32]:
        return self.band_of_code.take(groups.codes[:, self.place])

    def strength(self, groups: Groups, target: Target) -> float:
        """How much of the target its best split explains."""
        band = self.bands(groups)
        share = self.sides @ sum_by(band, target.weight, _BANDS) / target.weight.sum()
        totals = self.sides @ np.column_stack([sum_by(band, one, _BANDS) for one in target.total.T])
        centred = totals - np.outer(share, totals[_BANDS - 1])
        return float(((centred**2).sum(axis=1) / (share * (1 - share) + 1e-3)).max())


@dataclass(frozen=True, eq=False)
class _Rules:
    """For each pair of features: every "this and that", then every "both or neither"."""

    # Sparse, groups × the cells of each pair's table of bands.
    membership: Any
    # Pairs × 2 × conditions × bands.
    sides: Narrow

    def sums(self, values: Narrow) -> Narrow:
        """From groups × fits to fits × rules: the sum over the groups that meet each rule."""
        tables = np.ascontiguousarray((self.membership.T @ values).T)
        tables = tables.reshape(len(tables), -1, _BANDS, _BANDS)
        both = self.sides[:, 0] @ tables @ self.sides[:, 1].mT
        agree = both[..., :_BANDS, :_BANDS] + both[..., _BANDS:, _BANDS:]
        return np.hstack([both.reshape(len(both), -1), agree.reshape(len(both), -1)])

    def tables(self, effects: Narrow) -> Narrow:
        """From fits × rules to cells × fits: the sum of the rules that each cell meets."""
        shape = (len(effects), len(self.sides))
        both, agree = np.split(effects, [len(self.sides) * 4 * _BANDS**2], axis=1)
        both = both.reshape(*shape, 2 * _BANDS, -1).copy()
        for half in (slice(_BANDS), slice(_BANDS, None)):
            both[..., half, half] += agree.reshape(*shape, _BANDS, -1)
        tables: Narrow = self.sides[:, 0].mT @ both @ self.sides[:, 1]
        return tables.reshape(len(effects), -1).T


def _prior(odds: Floats) -> Floats:
    """Each rule's probability, from pairs × 2 × conditions."""
    both = odds[:, 0, :, None] * odds[:, 1, None, :]
    agree = 4 * _ODDS_OF_AGREEMENT * both[:, _BANDS:, _BANDS:]
    prior = np.concatenate([both.ravel(), agree.ravel()])
    probabilities: Floats = prior / prior.sum()
    return probabilities


@dataclass(frozen=True, eq=False)
class _Judge:
    rules: _Rules
    # Groups × fits.
    weight: Narrow
    # Fits × rules. With t the sum of what is left over a rule's people, its log odds against no
    # rule are `start` + `surprise` × t², and its effect is `pull` × t.
    share: Narrow
    start: Narrow
    surprise: Narrow
    pull: Narrow

    @classmethod
    def of(cls, rules: _Rules, prior: Floats, target: Target, trains: Narrow) -> "_Judge":
        weight, squares = (
            trains * column.astype(np.float32)[:, None]
            for column in (target.weight, target.squares)
        )
        all_weight, all_squares = weight.sum(axis=0)[:, None], squares.sum(axis=0)[:, None] + 1e-12
        share = rules.sums(weight) / all_weight
        spread = np.maximum(share * (1 - share), 1e-3)
        # As in screening, a rule that saw no event is not free of noise.
        noise = rules.sums(squares) * (1 - 2 * share) + all_squares * share**2
        noise = np.maximum(noise, all_squares * spread)
        signal = 4 * _SIGNAL * spread**2 * all_squares / noise
        kept = signal / (1 + signal)
        start = np.log(prior + 1e-30).astype(np.float32) - np.log1p(signal) / 2
        return cls(rules, weight, share, start, kept / noise / 2, kept / spread / all_weight)

    def step(self, left: Narrow) -> Narrow | None:
        """Cells × fits: the expected effect of one more rule. None if no fit favours one."""
        totals = self.rules.sums(left)
        fit = self.start + self.surprise * totals**2
        peak = fit.max(axis=1, keepdims=True)
        # The floor keeps clear of subnormal numbers, which are slow.
        chance = np.exp(np.maximum(fit - peak, -40))
        support = np.log(chance.sum(axis=1, keepdims=True)) + peak
        if (support <= 0).all():
            return None
        effects = chance * self.pull * totals
        effects *= (support > 0) * np.exp(peak - np.logaddexp(support, 0))
        tables = self.rules.tables(effects)
        tables[: _BANDS**2] -= (effects * self.share).sum(axis=1)
        return tables


def _as_tables(features: list[_Feature], pairs: Integers, cells: Floats) -> Tables:
    """Each pair's table is two curves, and a few products of curves."""
    outputs = cells.shape[1]
    tables = cells.T.reshape(outputs, len(pairs), _BANDS, _BANDS)
    curves = np.zeros((len(features), _BANDS, outputs))
    for side, axis in enumerate((3, 2)):
        means = tables.mean(axis=axis, keepdims=True)
        np.add.at(curves, pairs[:, side], means.squeeze(axis).transpose(1, 2, 0))
        tables = tables - means
    ones, sizes, others = np.linalg.svd(tables)
    largest = np.argsort(-sizes, axis=None, kind="stable")[:_MOST_STORED_PRODUCTS]
    largest = largest[sizes.ravel()[largest] > 0.01 * sizes.max()]
    output, pair, rank = np.unravel_index(largest, sizes.shape)
    band = np.array([feature.band_of_code for feature in features])
    place = np.array([feature.place for feature in features])
    trends = np.stack([ones[output, pair, :, rank], others[output, pair, rank]], axis=1)
    return Tables(
        np.zeros(outputs),
        tuple(place.tolist()),
        np.take_along_axis(curves, band[:, :, None], axis=1),
        tuple((one, other) for one, other in place[pairs[pair]].tolist()),
        np.take_along_axis(trends, band[pairs[pair]], axis=2),
        np.eye(outputs)[output] * sizes[output, pair, rank][:, None],
    )
