"""The candidate terms of a smooth member: each feature's trend, its bends, and pairs of trends."""

from dataclasses import dataclass
from enum import IntEnum
from statistics import NormalDist

import numpy as np

from liftgate.arrays import Floats, Integers, sum_by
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


def build_terms(groups: Groups, last_is_baseline: bool) -> Terms:
    found: list[tuple[int, Family, Floats, Floats]] = []
    for place, column in enumerate(groups.codes.T):
        mass = sum_by(column, groups.people, CODES) / groups.people.sum()
        is_baseline = last_is_baseline and place == groups.codes.shape[1] - 1
        if place in groups.categorical:
            own = _category(mass)
        else:
            own = _number(mass, groups.values[place], is_baseline)
        found += [(place, *term) for term in own if len(term[1])]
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


def _number(mass: Floats, values: Floats, is_baseline: bool) -> list[tuple[Family, Floats, Floats]]:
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
    family = Family.BASELINE if is_baseline else Family.TREND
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
