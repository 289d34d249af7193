"""Regression that learns how many of its terms matter, and how much.

A term's variance is 0, or drawn from a slab. For each family of terms, the share in the slab and
the slab's size are averaged over a grid, by how well they explain the data.
"""

from dataclasses import dataclass

import numpy as np

from liftgate.arrays import Floats, Integers

_SIZES = 14
_SHARES = np.array([0.002, 0.01, 0.04, 0.12, 0.3, 0.6, 0.95])
_SLAB_WIDTH = 1.0
_ROUNDS = 8


@dataclass(frozen=True, eq=False)
class Evidence:
    """For each column, an unshrunk estimate of its coefficients and their precision."""

    # Both are columns × outputs.
    estimate: Floats
    precision: Floats


@dataclass(frozen=True, eq=False)
class Belief:
    # For each term, the probability that it matters.
    inclusion: Floats
    # Columns × outputs: the share of each estimate to keep.
    kept: Floats
    # The log of the Bayes factor against no term mattering.
    support: float


@dataclass(frozen=True, eq=False)
class Prior:
    # Each column's term, in rising order, and each term's family.
    term: Integers
    family: Integers
    # Columns × outputs: the share of its term's variance that a coefficient has.
    share: Floats
    # The variances that a term's slab is spread over.
    smallest: float
    largest: float

    def update(self, evidence: Evidence) -> Belief:
        sizes = np.geomspace(self.smallest, self.largest, _SIZES)
        signal = (self.share * evidence.precision)[..., None] * sizes
        kept = signal / (1 + signal)
        surprise = (evidence.estimate**2 * evidence.precision)[..., None]
        by_column = (surprise * kept - np.log1p(signal)).sum(axis=1) / 2
        starts = np.flatnonzero(np.diff(self.term, prepend=-1))
        by_term = np.pad(np.add.reduceat(by_column, starts), ((0, 0), (1, 0)))
        peak = by_term.max(axis=1)
        likelihood = np.exp(by_term - peak[:, None])

        mixtures = _mixtures(sizes)
        explained = likelihood @ mixtures.T
        posterior, support = np.empty_like(likelihood), 0.0
        for family in np.unique(self.family):
            own = self.family == family
            fit = np.log(explained[own]).sum(axis=0) + _plausibility(int(own.sum()))
            chance = np.exp(fit - fit.max())
            posterior[own] = likelihood[own] * ((chance / chance.sum() / explained[own]) @ mixtures)
            support += np.log(chance.sum()) + fit.max() + peak[own].sum()
        slab = posterior[:, 1:]
        return Belief(slab.sum(axis=1), np.einsum("cos,cs->co", kept, slab[self.term]), support)


def _mixtures(sizes: Floats) -> Floats:
    """One row for each share and slab: the probability of a variance of 0, and of each size."""
    distance = np.subtract.outer(np.log(sizes), np.log(sizes)) / _SLAB_WIDTH
    # Heavy tails, so that one strong term does not hide the weak ones.
    slabs = (1 + distance**2 / 4) ** -2.5
    slabs /= slabs.sum(axis=1, keepdims=True)
    included = (_SHARES[:, None, None] * slabs).reshape(-1, len(sizes))
    return np.column_stack([1 - included.sum(axis=1), included])


def _plausibility(terms: int) -> Floats:
    """Log prior of `_mixtures`: about one or two terms are expected to matter, however many."""
    expected = _SHARES * terms
    chance = np.minimum(expected, 1) ** 0.5 / np.maximum(expected, 1) ** 0.5
    return np.repeat(np.log(chance / chance.sum() / _SIZES), _SIZES)


@dataclass(frozen=True, eq=False)
class Equations:
    """The normal equations of some centred columns."""

    columns: Integers
    gram: Floats
    # Columns × outputs.
    moment: Floats
    # The noise variance of an observation of weight 1 before any term is fitted, and how much
    # noisier than that each column's estimate is.
    noise: float
    inflation: Floats
    people: float


def solve(equations: Equations, prior: Prior, alone: Evidence) -> tuple[Floats, float]:
    """Coefficients, columns × outputs, and the log Bayes factor for any of them mattering.

    `alone` is each candidate column's evidence when fitted by itself. As in expectation
    propagation, each round finds a column's evidence given the others, then gives the column the
    normal prior that shrinks that evidence as much as the real prior does.
    """
    columns, gram, moment = equations.columns, equations.gram, equations.moment
    evidence = Evidence(alone.estimate.copy(), alone.precision.copy())
    noise, outputs = equations.noise, moment.shape[1]
    information = np.maximum(np.diag(gram), 1e-9)[:, None] / noise
    precision, variance = information, None
    for _ in range(_ROUNDS):
        belief = prior.update(evidence)
        kept = np.clip(belief.kept[columns], 1e-6, 1 - 1e-6)
        wanted = np.minimum(kept / (1 - kept) / precision, 1e8 / information)
        variance = wanted if variance is None else variance**0.3 * wanted**0.7
        spread = np.sqrt(variance / noise).T
        inverse = np.linalg.inv(np.eye(len(gram)) + spread[:, :, None] * gram * spread[:, None, :])
        coefficients = (spread * np.einsum("oij,oj->oi", inverse, spread * moment.T)).T
        learned = np.clip(1 - np.einsum("oii->io", inverse), 1e-12, 1 - 1e-12)
        precision = learned / (1 - learned) / variance
        evidence.estimate[columns] = coefficients / learned
        evidence.precision[columns] = precision / equations.inflation[:, None]
        explained = (coefficients * (2 * moment - gram @ coefficients)).sum() / outputs
        freedom = max(equations.people - learned.sum() / outputs, 1.0)
        noise = max((equations.noise * equations.people - explained) / freedom, noise / 10)
        noise = max(noise, equations.noise * 1e-4)
    return coefficients, belief.support
