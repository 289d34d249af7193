"""One pass over the groups that weighs every candidate term by itself, fold by fold."""

from dataclasses import dataclass

import numpy as np

from liftgate.arrays import Floats, Integers, sum_by
from liftgate.learners.auto.groups import Groups, Target, blocks
from liftgate.learners.auto.shrinkage import Evidence, Prior, Shape
from liftgate.learners.auto.terms import Family, Terms
from liftgate.models.binned import CODES

_MOST_PAIRED_COLUMNS = 40
# A feature stands out if its estimates, in standard errors, have a mean square above this.
_STANDS_OUT = 5.0


@dataclass(frozen=True, eq=False)
class Judged:
    prior: Prior
    evidence: Evidence
    # The variance of an observation of weight 1, and how much noisier each column is.
    noise: float
    inflation: Floats


@dataclass(frozen=True, eq=False)
class Screened:
    """The candidate columns, which are those of `terms` and then `pairs`, with sums for each."""

    terms: Terms
    # Pairs × 2 columns of `terms`, sorted by their features.
    pairs: Integers
    # Folds × (a constant, then the columns) × sums: of weight × column², of the target's squares
    # × column², and of each output's total × column.
    sums: Floats
    # Each output's weighted mean, which the sums leave out.
    centre: Floats
    weight_per_person: float

    def judge(self, folds: Integers, shape: Shape) -> Judged:
        terms, sums = self.terms, self.sums[folds].sum(axis=0)
        weight = np.maximum(sums[:, 0], 1e-9 * sums[0, 0])
        noise = max(sums[0, 1] / weight[0], 1e-12)
        # Never below 1: with a rare outcome, a column that saw no event is not free of noise.
        inflation = np.maximum(sums[1:, 1] / weight[1:] / noise, 1.0)
        precision = np.outer(weight[1:] / noise / inflation, np.ones(len(self.centre)))
        evidence = Evidence(sums[1:, 2:] / weight[1:, None], precision)

        surprise = (evidence.estimate**2 * precision) @ shape.variances / len(self.centre)
        own = terms.pairable
        stands_out = sum_by(terms.feature[own], (terms.share * surprise[: len(terms.term)])[own])
        sides, pair_term = np.unique(terms.feature[self.pairs], axis=0, return_inverse=True)
        is_likely = (stands_out[sides] > _STANDS_OUT).all(axis=1)
        prior = Prior(
            np.concatenate([terms.term, len(terms.family) + pair_term]),
            np.concatenate([terms.share, terms.share[self.pairs].prod(axis=1)]),
            np.concatenate([terms.family, np.where(is_likely, Family.LIKELY_PAIR, Family.PAIR)]),
            shape,
            smallest=noise / weight[0],
            largest=max(noise / self.weight_per_person, 4 * noise / weight[0]),
        )
        return Judged(prior, evidence, noise, inflation)


def screen(groups: Groups, terms: Terms, target: Target) -> Screened:
    centre = target.total.sum(axis=0) / target.weight.sum()

    def quantities(rows: slice) -> Floats:
        centred = target.total[rows] - target.weight[rows, None] * centre
        return np.vstack([target.weight[rows], target.squares[rows], centred.T])

    singles = np.zeros((len(groups.folds), 1 + len(terms.term), 2 + len(centre)))
    for fold, rows in enumerate(groups.folds):
        summed = quantities(rows)
        singles[fold, 0] = summed.sum(axis=1)
        for place in np.unique(terms.feature):
            own = np.flatnonzero(terms.feature == place)
            code = groups.codes[rows, place].astype(np.intp)
            by_code = np.column_stack([sum_by(code, quantity, CODES) for quantity in summed])
            singles[fold, 1 + own, :2] = terms.tables[own] ** 2 @ by_code[:, :2]
            singles[fold, 1 + own, 2:] = terms.tables[own] @ by_code[:, 2:]

    paired, one, other = _pairs(terms, singles.sum(axis=0)[1:, 2:])
    products = np.zeros((len(groups.folds), len(one), 2 + len(centre)))
    for fold, rows in enumerate(groups.folds):
        for block in blocks(rows):
            values = terms.look_up(paired, groups.codes[block])
            squared = values**2
            for place, quantity in enumerate(quantities(block)):
                columns = squared if place < 2 else values
                products[fold, :, place] += ((columns * quantity) @ columns.T)[one, other]
    return Screened(
        terms,
        np.column_stack([paired[one], paired[other]]),
        np.concatenate([singles, products], axis=1),
        centre,
        target.weight.sum() / groups.people.sum(),
    )


def _pairs(terms: Terms, totals: Floats) -> tuple[Integers, Integers, Integers]:
    """The columns of the strongest features, and the places among them of each pair's sides."""
    strength = sum_by(terms.feature, terms.share * (totals**2).sum(axis=1))
    strongest = np.argsort(-strength[terms.feature[terms.pairable]], kind="stable")
    paired = terms.pairable[np.sort(strongest[:_MOST_PAIRED_COLUMNS])]
    feature = terms.feature[paired]
    one, other = np.nonzero(feature[:, None] < feature)
    order = np.lexsort((feature[other], feature[one]))
    return paired, one[order], other[order]
