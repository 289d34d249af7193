"""The candidate terms of the smooth member: each feature's trend, bends or levels."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from itertools import pairwise
from statistics import NormalDist

import numpy as np

from liftgate.core.arrays import Floats, Integers
from liftgate.learners.auto.groups import Groups
from liftgate.models.binned import CODES, Codes

_MOST_BENDS = 6
_MOST_LEVELS = 48
_MOST_PAIRED_LEVELS = 7
_KNOTS = np.linspace(-2.2, 2.2, 12)
_RANKS = np.linspace(0.0005, 0.9995, 1000)
_NORMAL_SCORES = np.array([NormalDist().inv_cdf(rank) for rank in _RANKS])


class Family(IntEnum):
    """Terms of one family share a prior, so finding one makes the others more plausible."""

    TREND = 0
    BEND = 1
    LEVELS = 2
    PAIR = 3
    # Both features stand out by themselves.
    LIKELY_PAIR = 4
    BASELINE = 5


# A feature, a family, columns × codes, and each column's share of the prior variance.
Term = tuple[int, Family, Floats, Floats]


@dataclass(frozen=True, eq=False)
class Terms:
    """Columns of mean 0 and variance 1, in terms that enter or leave a model as a whole."""

    # Columns × codes, and the feature that each column looks up.
    tables: Floats
    feature: Integers
    # Each column's term, and its share of that term's prior variance.
    term: Integers
    share: Floats
    # For each term.
    family: Integers
    # The columns that pairs are made of: the leading ones of each feature's first term.
    pairable: Integers

    def each(self) -> Iterator[Term]:
        ends = np.searchsorted(self.term, np.arange(len(self.family) + 1))
        for family, (start, stop) in zip(self.family, pairwise(ends), strict=True):
            columns = slice(start, stop)
            yield int(self.feature[start]), family, self.tables[columns], self.share[columns]

    def look_up(self, columns: Integers, codes: Codes) -> Floats:
        """Columns × rows."""
        values = np.empty((len(columns), len(codes)))
        code, feature = np.empty(0, dtype=np.intp), -1
        for row, column in zip(values, columns, strict=True):
            if self.feature[column] != feature:
                feature = self.feature[column]
                code = codes[:, feature].astype(np.intp)
            # Any mode but the default writes without a buffer.
            self.tables[column].take(code, out=row, mode="wrap")
        return values


def normal_scores(people: Floats) -> Floats:
    """Where each code would lie if the people in codes were normally distributed."""
    ranks = (np.cumsum(people) - people / 2) / people.sum()
    scores: Floats = np.interp(ranks, _RANKS, _NORMAL_SCORES)
    return scores


def build_terms(groups: Groups) -> Terms:
    found = []
    for place in range(groups.codes.shape[1]):
        mass, values = groups.shares(place), groups.values[place]
        own = (
            _category(mass) if place in groups.categorical else _number(mass, values, Family.TREND)
        )
        found += [(place, *term) for term in own]
    return _joined(found)


def with_baseline(terms: Terms, groups: Groups) -> Terms:
    """`terms`, and those of the last feature of `groups`, which is the baseline."""
    place = groups.codes.shape[1] - 1
    own = _number(groups.shares(place), groups.values[place], Family.BASELINE)
    return _joined([*terms.each(), *((place, *term) for term in own)])


def _joined(found: list[Term]) -> Terms:
    found = [term for term in found if len(term[2])]
    feature, family = np.array([term[:2] for term in found], dtype=np.int64).reshape(-1, 2).T
    term = np.repeat(np.arange(len(found)), [len(term[2]) for term in found])
    first = np.searchsorted(feature[term], feature[term])
    is_pairable = (term == term[first]) & (np.arange(len(term)) < first + _MOST_PAIRED_LEVELS)
    return Terms(
        np.concatenate([np.empty((0, CODES)), *(term[2] for term in found)]),
        feature[term],
        term,
        np.concatenate([np.empty(0), *(term[3] for term in found)]),
        family,
        np.flatnonzero(is_pairable),
    )


def _category(mass: Floats) -> list[tuple[Family, Floats, Floats]]:
    common = np.argsort(-mass, kind="stable")[:_MOST_LEVELS]
    tables, share = _components(np.eye(CODES)[common[mass[common] > 0]], mass, _MOST_LEVELS)
    return [(Family.TREND if len(tables) == 1 else Family.LEVELS, tables, share)]


def _number(mass: Floats, values: Floats, family: Family) -> list[tuple[Family, Floats, Floats]]:
    terms = [(Family.TREND, *_components(np.eye(1, CODES), mass, 1))] if mass[0] else []
    known = np.concatenate([[0.0], mass[1:]])
    if np.count_nonzero(known) < 2:
        return terms
    known /= known.sum()

    def centred(tables: Floats) -> Floats:
        """A missing value counts as an average one; its own term says how it differs."""
        return np.where(np.arange(CODES) > 0, tables - (tables @ known)[:, None], 0.0)

    ranked = normal_scores(known)
    seen = np.flatnonzero(known)
    raw = (np.clip(values, values[seen[0]], values[seen[-1]]) - values[seen[0]]) / (
        np.ptp(values[seen]) or 1.0
    )
    trends = [_components(centred(table[None]), mass, 1) for table in (raw, ranked)]
    trends = [trend for trend in trends if len(trend[0])]
    # A skewed feature gets two trends: effects often follow its rank, and outcomes its size.
    if len(trends) == 2 and abs(trends[0][0][0] * trends[1][0][0] @ mass) > 0.95:
        del trends[1]
    if not trends:
        return terms
    hinges = centred(np.maximum(ranked - _KNOTS[:, None], 0))
    straight = trends[-1][0]
    tables, share = _components(hinges - (hinges * mass) @ straight.T * straight, mass, _MOST_BENDS)
    # The root leaves more room for sharp bends than a cubic spline's prior does.
    bends = (Family.BEND, tables, np.sqrt(share) / np.sqrt(share).sum())
    return [*((family, *trend) for trend in reversed(trends)), bends, *terms]


def _components(tables: Floats, mass: Floats, most: int) -> tuple[Floats, Floats]:
    """The principal components of functions of the code, and their shares of the variance."""
    centred = tables - (tables @ mass)[:, None]
    variances, rotation = np.linalg.eigh((centred * mass) @ centred.T)
    kept = np.flatnonzero(variances > 1e-10)[::-1][:most]
    components = rotation[:, kept].T @ centred / np.sqrt(variances[kept, None])
    return components, variances[kept] / variances[kept].sum()
