"""The smooth member: a sparse sum of trends, bends, levels and products.

Every candidate term is first weighed by itself. The likeliest are then fitted together.
"""

from dataclasses import dataclass

import numpy as np

from liftgate.core.arrays import Floats, Integers, sum_by
from liftgate.core.groups import map_blocks
from liftgate.learners.auto import budgets
from liftgate.learners.auto.problem import Fit, MemberTask
from liftgate.learners.auto.shrinkage import Equations, MainEffects, Prior, RawCoefficients, solve
from liftgate.learners.auto.sums import Layout
from liftgate.learners.auto.terms import Family
from liftgate.models.binned import CODES, Tables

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


@dataclass(frozen=True, eq=False)
class Candidates:
    """The columns of the layout's terms and then its products, each fitted by itself."""

    prior: Prior
    evidence: RawCoefficients
    # Each column's weighted sum of squares, and how much noisier than usual its estimate is.
    weight: Floats
    inflation: Floats

    @classmethod
    def of(cls, problem: MemberTask, expected_share: float = 1.0) -> "Candidates":
        sums, terms, products = (
            problem.sums.centred(),
            problem.layout.terms,
            problem.layout.products,
        )
        columns, variances = (
            np.vstack([sums.of_columns(terms), sums.products]),
            problem.shape.variances,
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
            problem.shape,
            smallest=sums.noise / sums.weight,
            largest=sums.noise / sums.weight * max(sums.people, 4),
            main=problem.main,
        )
        return cls(prior, evidence, weight, inflation)


@dataclass(frozen=True, eq=False)
class SmoothFit(Fit):
    layout: Layout
    prior: Prior
    # Each candidate column's, given the others.
    given_others: RawCoefficients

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


def fit_smooth(problem: MemberTask, sceptical: bool) -> SmoothFit | None:
    sums, candidates = problem.sums, Candidates.of(problem, _SCEPTICS_SHARE if sceptical else 1.0)
    if sceptical and candidates.prior.update(candidates.evidence).log_bayes_factor < 0:
        return None
    columns = _choose(candidates, int(budgets.SMOOTH_COLUMNS / len(sums.mean) ** 0.25))
    gram = _gram(problem, columns)
    means, weight = gram[0, 1:] / gram[0, 0], candidates.weight[columns]
    # A rare column may be all but absent from the sampled rows.
    shortfall = np.maximum(0.9 * weight - np.diag(gram)[1:], 0)
    equations = Equations(
        columns,
        gram[1:, 1:] - np.outer(means, gram[0, 1:]) + np.diag(shortfall),
        candidates.evidence.estimate[columns] * weight[:, None],
        sums.noise,
        candidates.inflation[columns],
        sums.people,
    )
    slopes, log_bayes_factor, given_others = solve(equations, candidates.prior, candidates.evidence)
    if sceptical and log_bayes_factor < _SCEPTICS_EVIDENCE:
        return None
    model = _as_tables(problem.layout, columns, slopes, sums.mean - means @ slopes)
    return SmoothFit(
        model,
        problem.layout,
        candidates.prior,
        given_others,
        evidence=log_bayes_factor,
        moment=float((slopes * equations.moment).sum()),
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


def _gram(problem: MemberTask, columns: Integers) -> Floats:
    """The weighted products of a constant and these columns."""
    terms, (rows, weight) = problem.layout.terms, problem.gram_rows(budgets.SMOOTH_GRAM_ROWS)
    singles = columns[columns < len(terms.term)]
    pairs = problem.layout.products[columns[len(singles) :] - len(terms.term)]
    paired, sides = np.unique(pairs, return_inverse=True)

    def of_block(block: slice) -> Floats:
        codes = rows[block]
        values = terms.look_up(paired, codes)
        products = values[sides[:, 0]] * values[sides[:, 1]]
        design = np.concatenate([np.ones((1, len(codes))), terms.look_up(singles, codes), products])
        design *= np.sqrt(weight[block])
        return design @ design.T

    return sum(map_blocks(of_block, len(rows), 4096), np.zeros((len(columns) + 1,) * 2))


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
