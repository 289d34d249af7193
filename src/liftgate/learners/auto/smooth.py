"""The smooth members: sparse sums of trends, bends, levels and pairs.

After screening, one more pass builds each fold's normal equations for the terms that passed.
Fitting without a fold then only adds up the other folds' equations.
"""

import numpy as np

from liftgate.arrays import Floats, Integers, sum_by
from liftgate.learners.auto.groups import Groups, Member, Target, blocks, predict_rows
from liftgate.learners.auto.screening import Judged, Screened, screen
from liftgate.learners.auto.shrinkage import Equations, Shape, solve
from liftgate.learners.auto.terms import Family, Terms
from liftgate.models.binned import CODES, Tables

_MOST_COLUMNS = 200
_FEWEST_COLUMNS = 64
# Multiplications that the normal equations may take before fewer columns are let in.
_WORK = 1e9
# A term is left out of the stored model below this share of the variance of all terms.
_NEGLIGIBLE = 1e-4


def fit_smooth(groups: Groups, terms: Terms, target: Target, shape: Shape) -> tuple[Member, float]:
    """The member, and the log Bayes factor for it against a constant."""
    screened = screen(groups, terms, target)
    every = np.arange(len(groups.folds))
    trainings = [*(np.delete(every, fold) for fold in every), every]
    judged = [screened.judge(folds, shape) for folds in trainings]
    most = _MOST_COLUMNS / len(shape.variances) ** 0.4
    room = int(min(max(np.sqrt(_WORK / len(groups)), _FEWEST_COLUMNS), most))
    chosen = [_choose(candidates, room) for candidates in judged]
    union = np.unique(np.concatenate(chosen))
    grams = np.array([_gram(groups, target, screened, union, rows) for rows in groups.folds])
    people = np.array([groups.people[rows].sum() for rows in groups.folds])

    fitted = []
    for folds, columns, candidates in zip(trainings, chosen, judged, strict=True):
        places = np.concatenate([[0], 1 + np.searchsorted(union, columns)])
        gram = grams[folds].sum(axis=0)[np.ix_(places, places)]
        totals = screened.sums[folds].sum(axis=0)[:, 2:]
        means = gram[0, 1:] / gram[0, 0]
        equations = Equations(
            columns,
            gram[1:, 1:] - np.outer(means, gram[0, 1:]),
            totals[1 + columns] - np.outer(means, totals[0]),
            candidates.noise,
            candidates.inflation[columns],
            people[folds].sum(),
        )
        coefficients, support = solve(equations, candidates.prior, candidates.evidence)
        offset = screened.centre + totals[0] / gram[0, 0] - means @ coefficients
        fitted.append(_as_tables(screened, columns, coefficients, offset))
    *by_fold, whole = fitted
    pieces = zip(by_fold, groups.folds, strict=True)
    out_of_fold = np.concatenate([predict_rows(part, groups.codes[rows]) for part, rows in pieces])
    return Member(whole, out_of_fold), support


def _choose(judged: Judged, room: int) -> Integers:
    """The columns of the likeliest terms. Trends get a start, as other features may mask them."""
    prior = judged.prior
    belief = prior.update(judged.evidence)
    is_trend = np.isin(prior.family, (Family.TREND, Family.BASELINE))
    priority = np.maximum(belief.inclusion, 0.3 * is_trend + belief.inclusion / 2)
    size = sum_by(prior.term, (belief.mean**2).sum(axis=1))
    order = np.lexsort((-size, -priority.round(3)))
    fits = np.cumsum(np.bincount(prior.term)[order]) <= room
    fits[0] = True
    return np.flatnonzero(np.isin(prior.term, order[fits]))


def _gram(
    groups: Groups, target: Target, screened: Screened, columns: Integers, rows: slice
) -> Floats:
    """The weighted products of a constant and these columns."""
    terms = screened.terms
    singles = columns[columns < len(terms.term)]
    pairs = screened.pairs[columns[len(singles) :] - len(terms.term)]
    paired, sides = np.unique(pairs, return_inverse=True)
    gram = np.zeros((len(columns) + 1,) * 2)
    for block in blocks(rows):
        codes = groups.codes[block]
        values = terms.look_up(paired, codes)
        products = values[sides[:, 0]] * values[sides[:, 1]]
        design = np.concatenate([np.ones((1, len(codes))), terms.look_up(singles, codes), products])
        design *= np.sqrt(target.weight[block])
        gram += design @ design.T
    return gram


def _as_tables(screened: Screened, columns: Integers, slopes: Floats, offset: Floats) -> Tables:
    terms = screened.terms
    is_single = columns < len(terms.term)
    singles, size = columns[is_single], (slopes**2).sum(axis=1)
    least = _NEGLIGIBLE * size.sum()
    features = np.flatnonzero(sum_by(terms.feature[singles], size[is_single]) > least)
    curves = np.zeros((len(features), CODES, len(offset)))
    for curve, place in zip(curves, features, strict=True):
        own = terms.feature[singles] == place
        curve[:] = terms.tables[singles[own]].T @ slopes[is_single][own]
    is_pair = ~is_single & (size > least)
    pairs = screened.pairs[columns[is_pair] - len(terms.term)]
    return Tables(
        offset,
        tuple(features.tolist()),
        curves,
        tuple((one, other) for one, other in terms.feature[pairs].tolist()),
        terms.tables[pairs],
        slopes[is_pair],
    )
