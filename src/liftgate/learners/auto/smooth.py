"""The smooth members: sparse sums of trends, bends, levels and pairs of trends.

Two passes over the groups gather sums for each fold. The first screens the candidate terms, and
the second builds normal equations for those that passed, so each further fold costs no pass.
"""

from dataclasses import dataclass

import numpy as np

from liftgate.arrays import Floats, Integers, sum_by
from liftgate.learners.auto.groups import Groups, Member, Target, blocks, predict_rows
from liftgate.learners.auto.shrinkage import Equations, Evidence, Prior, solve
from liftgate.learners.auto.terms import Family, Terms
from liftgate.models.binned import CODES, Tables

_MOST_PAIRED_FEATURES = 24
_MOST_COLUMNS = 240
_FEWEST_COLUMNS = 64
# Multiplications that the normal equations may take before fewer columns are let in.
_WORK = 2e9
# A term is left out of the stored model below this share of the variance of all terms.
_NEGLIGIBLE = 1e-4


@dataclass(frozen=True, eq=False)
class Screened:
    """The candidate columns, which are those of `terms` and then `pairs`, with sums for each."""

    terms: Terms
    # Pairs × 2 columns of `terms`.
    pairs: Integers
    # Folds × (a constant, then the columns) × sums: of weight × column², of the target's squares
    # × column², and of each output's total × column.
    sums: Floats
    # Each output's weighted mean, which the sums leave out.
    centre: Floats

    def judge(self, folds: Integers, shape: Floats) -> tuple[Prior, Evidence, float, Floats]:
        """The prior and each column's evidence in these folds; the noise and its inflation."""
        terms, sums, pairs = self.terms, self.sums[folds].sum(axis=0), len(self.pairs)
        weight = np.maximum(sums[:, 0], 1e-9 * sums[0, 0])
        noise = max(sums[0, 1] / weight[0], 1e-12)
        # Never below 1: with a rare outcome, a column that saw no event is not free of noise.
        inflation = np.maximum(sums[1:, 1] / weight[1:] / noise, 1.0)
        precision = np.outer(weight[1:] / noise / inflation, np.ones(len(shape)))
        prior = Prior(
            np.concatenate([terms.term, len(terms.family) + np.arange(pairs)]),
            np.concatenate([terms.family, np.full(pairs, Family.PAIR)]),
            np.outer(np.concatenate([terms.share, np.ones(pairs)]), shape),
            smallest=noise / weight[0],
            largest=max(noise / self.scale, 4 * noise / weight[0]),
        )
        return prior, Evidence(sums[1:, 2:] / weight[1:, None], precision), noise, inflation

    scale: float = 1.0


def screen(groups: Groups, terms: Terms, target: Target) -> Screened:
    centre = target.total.sum(axis=0) / target.weight.sum()

    def summed(rows: slice) -> Floats:
        centred = target.total[rows] - target.weight[rows, None] * centre
        return np.vstack([target.weight[rows], target.squares[rows], centred.T])

    singles = np.zeros((len(groups.folds), 1 + len(terms.term), 2 + len(centre)))
    for fold, rows in enumerate(groups.folds):
        quantities = summed(rows)
        singles[fold, 0] = quantities.sum(axis=1)
        for place in np.unique(terms.feature):
            code, own = (
                groups.codes[rows, place].astype(np.intp),
                np.flatnonzero(terms.feature == place),
            )
            by_code = np.column_stack([sum_by(code, quantity, CODES) for quantity in quantities])
            singles[fold, 1 + own, :2] = terms.tables[own] ** 2 @ by_code[:, :2]
            singles[fold, 1 + own, 2:] = terms.tables[own] @ by_code[:, 2:]

    overall = singles.sum(axis=0)[1:]
    strength = sum_by(terms.feature, terms.share * (overall[:, 2:] ** 2).sum(axis=1))
    strongest = np.argsort(-strength[terms.feature[terms.trends]], kind="stable")
    paired = terms.trends[np.sort(strongest[:_MOST_PAIRED_FEATURES])]
    one, other = np.triu_indices(len(paired), k=1)
    products = np.zeros((len(groups.folds), len(one), 2 + len(centre)))
    for fold, rows in enumerate(groups.folds):
        for block in blocks(rows):
            trends = _look_up(groups, terms, paired, block)
            squared = trends**2
            for place, quantity in enumerate(summed(block)):
                columns = squared if place < 2 else trends
                products[fold, :, place] += ((columns * quantity) @ columns.T)[one, other]
    pairs = np.column_stack([paired[one], paired[other]])
    sums = np.concatenate([singles, products], axis=1)
    return Screened(terms, pairs, sums, centre, target.weight.sum() / groups.people.sum())


def fit_smooth(
    groups: Groups, target: Target, screened: Screened, shape: Floats
) -> tuple[Member, float]:
    """The member and the log Bayes factor for it. `shape` is each output's prior variance."""
    every = np.arange(len(groups.folds))
    trainings = [*(np.delete(every, fold) for fold in every), every]
    judged = [screened.judge(folds, shape) for folds in trainings]
    room = np.clip(np.sqrt(_WORK / len(groups)), _FEWEST_COLUMNS, _MOST_COLUMNS / len(shape) ** 0.3)
    chosen = [_choose(prior, evidence, int(room)) for prior, evidence, _, _ in judged]
    union = np.unique(np.concatenate(chosen))
    grams = np.array([_gram(groups, target, screened, union, rows) for rows in groups.folds])

    fitted = []
    for folds, columns, (prior, evidence, noise, inflation) in zip(
        trainings, chosen, judged, strict=True
    ):
        places = np.concatenate([[0], 1 + np.searchsorted(union, columns)])
        gram = grams[folds].sum(axis=0)[np.ix_(places, places)]
        totals = screened.sums[folds].sum(axis=0)[:, 2:]
        means = gram[0, 1:] / gram[0, 0]
        equations = Equations(
            columns,
            gram[1:, 1:] - np.outer(means, gram[0, 1:]),
            totals[1 + columns] - np.outer(means, totals[0]),
            noise,
            inflation[columns],
            sum(groups.people[groups.folds[fold]].sum() for fold in folds),
        )
        coefficients, support = solve(equations, prior, evidence)
        offset = screened.centre + totals[0] / gram[0, 0] - means @ coefficients
        fitted.append(_as_tables(screened, columns, coefficients, offset))
    pieces = zip(fitted, groups.folds, strict=False)
    out_of_fold = np.concatenate([predict_rows(part, groups.codes[rows]) for part, rows in pieces])
    return Member(fitted[-1], out_of_fold), support


def _choose(prior: Prior, evidence: Evidence, room: int) -> Integers:
    """The columns of the likeliest terms. Trends are cheap, and others' may mask them."""
    inclusion = prior.update(evidence).inclusion
    surprise = sum_by(prior.term, (prior.share * evidence.estimate**2).sum(axis=1))
    is_trend = np.isin(prior.family, (Family.TREND, Family.BASELINE))
    order = np.lexsort(
        (-surprise, -np.round(np.maximum(inclusion, 0.3 * is_trend + inclusion / 2), 3))
    )
    fits = np.cumsum(np.bincount(prior.term)[order]) <= room
    return np.flatnonzero(np.isin(prior.term, order[fits]))


def _look_up(groups: Groups, terms: Terms, columns: Integers, rows: slice) -> Floats:
    """Columns × rows."""
    values = np.empty((len(columns), rows.stop - rows.start))
    code, feature = np.empty(0, dtype=np.intp), -1
    for row, column in zip(values, columns, strict=True):
        if terms.feature[column] != feature:
            feature = terms.feature[column]
            code = groups.codes[rows, feature].astype(np.intp)
        terms.tables[column].take(code, out=row, mode="wrap")
    return values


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
        trends = _look_up(groups, terms, paired, block)
        constant = np.ones((1, block.stop - block.start))
        products = trends[sides[:, 0]] * trends[sides[:, 1]]
        design = np.concatenate([constant, _look_up(groups, terms, singles, block), products])
        design *= np.sqrt(target.weight[block])
        gram += design @ design.T
    return gram


def _as_tables(
    screened: Screened, columns: Integers, coefficients: Floats, offset: Floats
) -> Tables:
    terms = screened.terms
    is_single = columns < len(terms.term)
    size = (coefficients**2).sum(axis=1)
    least = _NEGLIGIBLE * min(size.sum(), 1e9)
    singles, slopes = columns[is_single], coefficients[is_single]
    features = np.flatnonzero(sum_by(terms.feature[singles], size[is_single]) > least)
    curves = np.zeros((len(features), CODES, len(offset)))
    for curve, place in zip(curves, features, strict=True):
        own = terms.feature[singles] == place
        curve[:] = terms.tables[singles[own]].T @ slopes[own]
    is_pair = ~is_single & (size > least)
    pairs = screened.pairs[columns[is_pair] - len(terms.term)]
    return Tables(
        offset,
        tuple(features.tolist()),
        curves,
        tuple((one, other) for one, other in terms.feature[pairs].tolist()),
        terms.tables[pairs],
        coefficients[is_pair],
    )
