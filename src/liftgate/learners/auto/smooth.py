"""The smooth member: a sparse sum of trends, bends, levels and products.

Every candidate term is first weighed by itself. The likeliest are then fitted together.
"""

from dataclasses import dataclass

import numpy as np

from liftgate.core.arrays import Floats, Integers, sum_by
from liftgate.core.groups import map_blocks
from liftgate.learners.auto import budgets
from liftgate.learners.auto.groups import Groups
from liftgate.learners.auto.shrinkage import Equations, MainEffects, Prior, RawCoefficients, solve
from liftgate.learners.auto.sums import Layout
from liftgate.learners.auto.task import Fit, MemberTask, systematic_sample
from liftgate.learners.auto.terms import Family
from liftgate.models.binned import CODES, Codes, Tables

_EXPECTED_TERMS = {
    Family.TREND: 5.0,
    Family.BEND: 2.0,
    Family.LEVELS: 2.0,
    Family.PAIR: 2.0,
    Family.LIKELY_PAIR: 1.0,
    Family.BASELINE: 1.0,
}
# A sceptic expects this share of those terms, and wants this log Bayes factor for them.
_SCEPTICS_SHARE = 0.1
_SCEPTICS_EVIDENCE = 2.0
# A feature stands out if its estimates, in standard errors, have a mean square above this.
_STANDS_OUT = 5.0
# A term is left out of the stored model below this share of the variance of all terms.
_NEGLIGIBLE = 2e-4
# The other features add their mean variance, which keeps the stored model small.
_MOST_VARIANCE_CURVES = 16


@dataclass(frozen=True, eq=False)
class Candidates:
    """The columns of the layout's terms and then its products, each fitted by itself."""

    prior: Prior
    evidence: RawCoefficients
    # Each column's weighted sum of squares, and how much noisier than usual its estimate is.
    weight: Floats
    inflation: Floats

    @classmethod
    def of(cls, task: MemberTask, expected_share: float = 1.0) -> "Candidates":
        sums, terms, products = (
            task.sums.centred(),
            task.layout.terms,
            task.layout.products,
        )
        columns, variances = (
            np.vstack([sums.of_columns(terms), sums.products]),
            task.shape.variances,
        )
        weight = np.maximum(columns[:, 0], 1e-9 * sums.weight)
        # Never below 1: with a rare outcome, a column that saw no event is not free of noise.
        inflation = np.maximum(columns[:, 1] / weight / sums.noise, 1.0)
        precision = np.outer(weight / sums.noise / inflation, np.ones(len(variances)))
        evidence = RawCoefficients(columns[:, 2:] / weight[:, None], precision)

        chi_square = (evidence.estimate**2 * precision) @ variances / len(variances)
        own = terms.pairable
        by_feature = sum_by(terms.feature[own], terms.share[own] * chi_square[own])
        sides, pair_term = np.unique(terms.feature[products], axis=0, return_inverse=True)
        is_likely = (by_feature[sides] > _STANDS_OUT).all(axis=1)
        prior = Prior(
            np.concatenate([terms.term, len(terms.family) + pair_term]),
            np.concatenate([terms.share, terms.share[products].prod(axis=1)]),
            np.concatenate([terms.family, np.where(is_likely, Family.LIKELY_PAIR, Family.PAIR)]),
            expected_share * np.array([_EXPECTED_TERMS[family] for family in Family]),
            task.shape,
            smallest=sums.noise / sums.weight,
            largest=sums.noise / sums.weight * max(sums.people, 4),
            main=task.main,
        )
        return cls(prior, evidence, weight, inflation)


@dataclass(frozen=True, eq=False)
class SmoothFit(Fit):
    layout: Layout
    prior: Prior
    # Each candidate column's, given the others.
    given_others: RawCoefficients
    # The columns that were fitted, and outputs × those × those: their posterior covariance.
    columns: Integers
    covariance: Floats

    def variances(self, groups: Groups, to_effects: Floats) -> Tables:
        """The posterior variance of each person's effects, as a sum of curves in the features."""
        terms, pairs = self.layout.terms, self.layout.products
        posterior, kept = self.prior.update(self.given_others), self._variance_kept(groups)
        inclusion = np.maximum(posterior.inclusion[self.prior.term, None], 1e-12)
        variance = (kept * posterior.retained / self.given_others.precision) @ to_effects**2
        doubt = kept.mean(axis=1, keepdims=True) * (1 / inclusion - 1)
        variance += doubt * (posterior.mean @ to_effects) ** 2
        # The square of a product of two columns counts as the mean of their squares.
        singles, products = np.split(variance, [len(terms.term)])
        np.add.at(singles, pairs.ravel(), products.repeat(2, axis=0) / 2)
        by_feature = sum_by(terms.feature, singles.sum(axis=1))
        features = np.sort(np.argsort(-by_feature, kind="stable")[:_MOST_VARIANCE_CURVES])
        own = terms.feature == features[:, None]
        curves = np.array([terms.tables[each].T ** 2 @ singles[each] for each in own])
        offset, none = singles[~own.any(axis=0)].sum(axis=0), np.zeros((0, singles.shape[1]))
        return Tables(offset, tuple(features.tolist()), curves, (), np.zeros((0, 2, CODES)), none)

    def _variance_kept(self, groups: Groups) -> Floats:
        """Candidates × outputs. The errors of columns that resemble each other partly cancel, and
        this is the share of each one's variance that is left, on average over people."""
        rows, people = systematic_sample(groups.people, budgets.VARIANCE_GRAM_ROWS)
        factors = np.sqrt(people / people.sum())[None]
        gram = _products(self.layout, self.columns, groups.codes[rows], factors)[1:, 1:]
        kept = np.ones_like(self.given_others.estimate)
        own = np.einsum("occ->oc", self.covariance)
        kept[self.columns] = (np.vecdot(self.covariance, gram) / np.maximum(own, 1e-300)).T
        return kept.clip(min=0)

    def main_effects(self, layout: Layout) -> MainEffects:
        """If this is a fit of the mean outcome: what it says of another layout's columns."""
        singles = len(self.layout.terms.term)
        place = {(*pair,): singles + n for n, pair in enumerate(self.layout.products.tolist())}
        places = np.full(len(layout.terms.term) + len(layout.products), -1)
        places[:singles] = np.arange(singles)
        places[len(layout.terms.term) :] = [place.get((*p,), -1) for p in layout.products.tolist()]
        absence = self.prior.update(self.given_others).log_exclusion[self.prior.term]
        is_known, (estimate, precision) = places >= 0, vars(self.given_others).values()
        evidence = RawCoefficients(estimate[places], precision[places] * is_known[:, None])
        return MainEffects(evidence, np.minimum(absence[places], 0) * is_known)


def fit_smooth(task: MemberTask, is_rough: bool = False) -> SmoothFit:
    """If `is_rough`, contrasts are fitted one by one, even where propensities tie them together."""
    return _fit(task, Candidates.of(task), is_joint=not (is_rough or task.is_balanced))


def fit_clear_terms(task: MemberTask) -> SmoothFit | None:
    """Only terms for which there is clear evidence; None if there are none."""
    candidates = Candidates.of(task, _SCEPTICS_SHARE)
    if candidates.prior.update(candidates.evidence).log_bayes_factor < 0:
        return None
    fit = _fit(task, candidates, is_joint=not task.is_balanced)
    return fit if fit.evidence >= _SCEPTICS_EVIDENCE else None


def _fit(task: MemberTask, candidates: Candidates, is_joint: bool) -> SmoothFit:
    sums, outputs = task.sums, len(task.sums.mean)
    together = outputs if is_joint else 1
    room = min(budgets.SMOOTH_COLUMNS / outputs**0.25, budgets.JOINT_COEFFICIENTS / together)
    columns = _choose(candidates, int(room))
    products = _joint_gram(task, columns) if is_joint else _gram(task, columns)
    # The first `together` rows are the constant's, which is not shrunk.
    constant, others = slice(together), slice(together, None)
    means = np.linalg.lstsq(products[constant, constant], products[constant, others])[0]
    gram = products[others, others] - products[others, constant] @ means
    # A rare column may be all but absent from the sampled rows.
    weight = candidates.weight[columns]
    found = np.diag(products)[others].reshape(-1, together).mean(axis=1)
    gram += np.diag(np.maximum(0.9 * weight / together - found, 0).repeat(together))
    moment = candidates.evidence.estimate[columns] * weight[:, None]
    equations = Equations(
        columns, gram, moment, sums.noise, candidates.inflation[columns], sums.people
    )
    solution = solve(equations, candidates.prior, candidates.evidence)
    slopes = solution.coefficients
    offset = sums.mean - (means @ slopes.reshape(len(gram), -1)).ravel()
    return SmoothFit(
        _as_tables(task.layout, columns, slopes, offset),
        task.layout,
        candidates.prior,
        solution.given_others,
        columns,
        solution.covariance,
        evidence=solution.log_bayes_factor,
        moment=float((slopes * moment).sum()),
    )


def _choose(candidates: Candidates, room: int) -> Integers:
    """The columns of the likeliest terms. Trends get a start, as other features may mask them."""
    prior = candidates.prior
    posterior = prior.update(candidates.evidence)
    is_trend = np.isin(prior.family, (Family.TREND, Family.BASELINE))
    priority = np.maximum(posterior.inclusion, 0.3 * is_trend + posterior.inclusion / 2)
    size = sum_by(prior.term, (posterior.mean**2).sum(axis=1))
    order = np.lexsort((-size, -priority.round(3)))
    fits = np.cumsum(np.bincount(prior.term)[order]) <= room
    fits[0] = True
    return np.flatnonzero(np.isin(prior.term, order[fits]))


def _gram(task: MemberTask, columns: Integers) -> Floats:
    """The weighted products of a constant and these columns, which hold for every output."""
    codes, weight = task.gram_rows(budgets.SMOOTH_GRAM_ROWS)
    return _products(task.layout, columns, codes, np.sqrt(weight)[None])


def _joint_gram(task: MemberTask, columns: Integers) -> Floats:
    """The same for each column times each output's treatment, so column by column."""
    loss, groups, lengths = task.loss, task.groups, task.loss.lengths
    telling = loss.count * loss.weight * lengths * task.expansion[groups.of_cell]
    cells, weight = systematic_sample(telling, budgets.JOINT_GRAM_ROWS)
    factors = loss.treatment[cells].T * np.sqrt(weight / lengths[cells])
    codes = np.asfortranarray(groups.codes[groups.of_cell[cells]])
    return _products(task.layout, columns, codes, factors)


def _products(layout: Layout, columns: Integers, codes: Codes, factors: Floats) -> Floats:
    """The Gram matrix of a constant and the columns, each times each row of `factors`."""
    terms, singles = layout.terms, columns[columns < len(layout.terms.term)]
    pairs = layout.products[columns[len(singles) :] - len(terms.term)]
    paired, sides = np.unique(pairs, return_inverse=True)

    def of_block(block: slice) -> Floats:
        rows = codes[block]
        values = terms.look_up(paired, rows)
        products = values[sides[:, 0]] * values[sides[:, 1]]
        design = np.concatenate([np.ones((1, len(rows))), terms.look_up(singles, rows), products])
        design = (design[:, None] * factors[:, block]).reshape(-1, len(rows))
        return design @ design.T

    size = (len(columns) + 1) * len(factors)
    return sum(map_blocks(of_block, len(codes), 2048), np.zeros((size, size)))


def _as_tables(layout: Layout, columns: Integers, slopes: Floats, offset: Floats) -> Tables:
    terms = layout.terms
    is_single = columns < len(terms.term)
    singles, size = columns[is_single], (slopes**2).sum(axis=1)
    least = _NEGLIGIBLE * size.sum()
    features = np.flatnonzero(sum_by(terms.feature[singles], size[is_single]) > least)
    curves = np.zeros((len(features), CODES, len(offset)))
    for curve, place in zip(curves, features, strict=True):
        own = terms.feature[singles] == place
        curve[:] = terms.tables[singles[own]].T @ slopes[is_single][own]
    is_pair = ~is_single & (size > least)
    pairs = layout.products[columns[is_pair] - len(terms.term)]
    return Tables(
        offset,
        tuple(features.tolist()),
        curves,
        tuple((one, other) for one, other in terms.feature[pairs].tolist()),
        terms.tables[pairs],
        slopes[is_pair],
    )
