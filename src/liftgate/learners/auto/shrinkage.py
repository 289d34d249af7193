"""Regression that learns how many of its terms matter, how much, and for which arms.

A term's variance is 0, or drawn from a slab. It acts freely on all arms, or in one known direction:
on one arm alone, say, or in proportion to a dose. For each family of terms, the odds of these cases
are averaged over a grid, by how well they explain the data.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from liftgate.core.arrays import Floats, Integers

_SIZES = 12
_SHARES_IN_SLAB = np.array([0.0004, 0.002, 0.01, 0.04, 0.12, 0.3, 0.6, 0.95])
_SHARES_IN_ONE_DIRECTION = np.array([0.4, 0.95])
_ROUNDS = 6
# The chance that a term on one arm leaves its trace in the mean outcome, and how much likelier a
# term is to change effects if it changes outcomes.
_LEAVES_TRACE = 0.85
_ODDS_IF_PROGNOSTIC = 3.0
# The variance of a typical term that matters, in that of its own estimate.
_TYPICAL_SIZE = 5.0


@dataclass(frozen=True, eq=False)
class Shape:
    """How a term's coefficients may differ between outputs."""

    # Each output's relative variance, for a term that acts freely.
    variances: Floats
    # Directions × outputs, each of length 1.
    directions: Floats
    # For each direction: what such a term adds to the mean outcome, where control itself stays put;
    # and its prior probability among the directions.
    traces: Floats
    chances: Floats

    def rotated(self, rotation: Floats) -> "Shape":
        """With the directions in rotated outputs, whose variances get a mean of 1."""
        variances = self.variances / self.variances.mean()
        return Shape(variances, self.directions @ rotation, self.traces, self.chances)


ONE_OUTPUT = Shape(np.ones(1), np.ones((1, 1)), np.zeros(1), np.ones(1))


@dataclass(frozen=True, eq=False)
class RawCoefficients:
    """An unshrunk estimate of each coefficient, and its precision. Both are columns × outputs."""

    estimate: Floats
    precision: Floats


@dataclass(frozen=True, eq=False)
class MainEffects:
    """What the mean outcome, over all arms, says of each column.

    A term that acts on one arm leaves a trace there, whose noise is independent of the contrasts'.
    """

    evidence: RawCoefficients
    # The log of the chance that the column's term is absent from the mean outcome.
    log_absence: Floats

    @property
    def odds(self) -> Floats:
        """For each column, the factor on the prior odds that it changes effects too."""
        return _ODDS_IF_PROGNOSTIC + (1 - _ODDS_IF_PROGNOSTIC) * np.exp(self.log_absence)


@dataclass(frozen=True, eq=False)
class Posterior:
    # For each term, the probability that it matters.
    inclusion: Floats
    log_exclusion: Floats
    # Columns × outputs: each coefficient's mean, and the share of its own estimate that is kept.
    mean: Floats
    retained: Floats
    # Against no term mattering.
    log_bayes_factor: float


@dataclass(frozen=True, eq=False)
class Prior:
    # Each column's term, in rising order, and its share of that term's variance.
    term: Integers
    share: Floats
    # Each term's family.
    family: Integers
    # For each family, how many of its terms are expected to matter, however many it has.
    expected: Floats
    shape: Shape
    # The variances that a slab is spread over.
    smallest: float
    largest: float
    main: MainEffects | None = None

    def update(self, evidence: RawCoefficients) -> Posterior:
        estimate, precision, arms = evidence.estimate, evidence.precision, self.shape.directions
        variance = np.outer(self.share, self._sizes)[:, None]
        on_all, all_kept = _fit(estimate, precision, variance * self.shape.variances[:, None])
        own_precision = precision @ arms.T**2
        arm_total, arm_precision = (precision * estimate) @ arms.T, own_precision
        if self.main is not None:
            # Each arm again, with the evidence of its trace.
            trace, slopes = self.main.evidence, self.shape.traces
            arm_total = np.hstack(
                [arm_total, arm_total + trace.precision * trace.estimate * slopes]
            )
            arm_precision = np.hstack([own_precision, own_precision + trace.precision * slopes**2])
            arms = np.vstack([arms, arms])
        arm_estimate = arm_total / arm_precision
        on_one, one_kept = _fit(arm_estimate, arm_precision, variance * arms.shape[1])

        # Terms × (all arms, then each arm) × sizes.
        by_column = np.concatenate([on_all.sum(axis=1, keepdims=True), on_one], axis=1)
        fit = np.add.reduceat(by_column, self._starts) + self._log_weights[..., None]
        peak = np.maximum(fit.max(axis=(1, 2)), 0)
        chance = np.exp(fit - peak[:, None, None])
        likelihood = np.column_stack([np.exp(-peak), chance[:, 0], chance[:, 1:].sum(axis=1)])
        odds, log_bayes_factor = self._weigh(likelihood)
        chance[:, :1] *= odds[:, None, 1 : 1 + _SIZES]
        chance[:, 1:] *= odds[:, None, 1 + _SIZES :]

        kept = np.einsum("cos,cs->co", all_kept, chance[self.term, 0])
        arm_kept = (one_kept * chance[self.term, 1:]).sum(axis=2)
        return Posterior(
            chance.sum(axis=(1, 2)),
            np.log(odds[:, 0]) - peak,
            kept * estimate + (arm_kept * arm_estimate) @ arms,
            kept + (arm_kept / arm_precision) @ arms**2 * precision,
            log_bayes_factor + peak.sum(),
        )

    @cached_property
    def _starts(self) -> Integers:
        return np.flatnonzero(np.diff(self.term, prepend=-1))

    @cached_property
    def _log_weights(self) -> Floats:
        """Terms × cases. A trace explains a main effect only if the term has none of its own."""
        chances = np.log(self.shape.chances)
        if self.main is None:
            return np.concatenate([[0.0], chances])[None]
        absent = self.main.log_absence[self._starts, None]
        traced = absent + np.log(_LEAVES_TRACE)
        cases = np.hstack([np.log1p(-np.exp(traced)) + chances, traced + chances])
        prognostic = np.log(self.main.odds[self._starts, None])
        weights: Floats = np.hstack([0 * absent, cases]) + prognostic - prognostic.mean()
        return weights

    def _weigh(self, likelihood: Floats) -> tuple[Floats, float]:
        """The factors that turn each term's likelihoods into probabilities, and the evidence."""
        explained = likelihood @ self._mixtures.T
        odds, log_bayes_factor = np.empty_like(likelihood), 0.0
        for family in np.unique(self.family):
            own = self.family == family
            counts = _SHARES_IN_SLAB * own.sum() / self.expected[family]
            plausible = np.outer(np.minimum(counts, 1 / counts), self._plausible_sizes).ravel()
            fit = np.log(explained[own]).sum(axis=0) + np.log(plausible / plausible.sum())
            chance = np.exp(fit - fit.max())
            odds[own] = (chance / chance.sum() / explained[own]) @ self._mixtures
            log_bayes_factor += np.log(chance.sum()) + fit.max()
        return odds, log_bayes_factor

    @cached_property
    def _sizes(self) -> Floats:
        return np.geomspace(self.smallest, self.largest, _SIZES)

    @cached_property
    def _plausible_sizes(self) -> Floats:
        """Real effects are mostly faint, and the tail allows for any that is not."""
        distance = np.log(self._sizes / self.smallest / _TYPICAL_SIZE)
        return np.tile((1 + distance**2 / 4) ** -1.5, len(_SHARES_IN_ONE_DIRECTION))

    @cached_property
    def _mixtures(self) -> Floats:
        """For each point of the grid: the probability of 0, of each size on all arms, and of each
        size on one arm."""
        distance = np.subtract.outer(np.log(self._sizes), np.log(self._sizes))
        # Heavy tails, so that one strong term does not hide the weak ones.
        slabs = (1 + distance**2 / 4) ** -2.5
        slabs /= slabs.sum(axis=1, keepdims=True)
        split = np.column_stack([1 - _SHARES_IN_ONE_DIRECTION, _SHARES_IN_ONE_DIRECTION])
        included = np.kron(_SHARES_IN_SLAB[:, None], np.kron(split, slabs))
        return np.column_stack([1 - included.sum(axis=1), included])


def _fit(estimate: Floats, precision: Floats, variance: Floats) -> tuple[Floats, Floats]:
    """Under normal priors of these variances: the log Bayes factors, and the shares kept."""
    signal = precision[..., None] * variance
    kept = signal / (1 + signal)
    return ((estimate**2 * precision)[..., None] * kept - np.log1p(signal)) / 2, kept


@dataclass(frozen=True, eq=False)
class Equations:
    """The normal equations of some centred columns."""

    columns: Integers
    # Columns × columns if it holds for each output by itself. Else it has a row for every output
    # of the first column, then for every output of the second, and so on.
    gram: Floats
    # Columns × outputs.
    moment: Floats
    # The noise variance of an observation of weight 1 before any term is fitted, and how much
    # noisier than that each column's estimate is.
    noise: float
    inflation: Floats
    people: float


@dataclass(frozen=True, eq=False)
class Solution:
    # Columns × outputs.
    coefficients: Floats
    log_bayes_factor: float
    # For every candidate column.
    given_others: RawCoefficients
    # Outputs × columns × columns.
    covariance: Floats


def solve(equations: Equations, prior: Prior, alone: RawCoefficients) -> Solution:
    """The posterior mean of the coefficients, by expectation propagation.

    `alone` is each candidate column's evidence when fitted by itself. Each round gives every
    column the normal prior that would treat its evidence as the real prior does, and then finds
    each column's evidence given the others.
    """
    columns, gram, moment = equations.columns, equations.gram, equations.moment
    evidence = RawCoefficients(alone.estimate.copy(), alone.precision.copy())
    # Columns that were left out echo those that they resemble, and would raise the odds of all.
    left_out = np.setdiff1d(np.arange(len(alone.estimate)), columns)
    chi_square = (alone.estimate**2 * alone.precision)[left_out].mean(axis=1)
    evidence.estimate[left_out] /= np.sqrt(max(chi_square.sum() / (len(left_out) or 1), 1))
    noise, outputs = equations.noise, moment.shape[1]
    information = np.maximum(np.diag(gram), 1e-9).reshape(len(moment), -1) / noise

    def by_system(values: Floats) -> Floats:
        return values.reshape(len(gram), -1).T

    def by_column(values: Floats) -> Floats:
        return values.T.reshape(moment.shape)

    precision, variance, shift = information, np.ones_like(moment), np.zeros_like(moment)
    for step in (1.0, *[0.7] * (_ROUNDS - 1)):
        posterior = prior.update(evidence)
        kept = np.clip(posterior.retained[columns], 1e-6, 1 - 1e-6)
        wanted = np.minimum(kept / (1 - kept) / precision, 1e8 / information)
        variance = variance ** (1 - step) * wanted**step
        # The normal prior's mean over its variance: what the other outputs say of this one.
        borrowed = (posterior.mean - posterior.retained * evidence.estimate)[columns]
        shift += step * (borrowed * precision / kept - shift)

        spread = by_system(np.sqrt(variance / noise))
        inverse = np.linalg.inv(np.eye(len(gram)) + spread[:, :, None] * gram * spread[:, None, :])
        solved = spread * np.matvec(inverse, spread * by_system(moment + noise * shift))
        coefficients = by_column(solved)
        learned = np.clip(1 - by_column(np.einsum("sii->si", inverse)), 1e-12, 1 - 1e-12)
        precision = learned / (1 - learned) / variance
        evidence.estimate[columns] = (coefficients - (1 - learned) * variance * shift) / learned
        evidence.precision[columns] = precision / equations.inflation[:, None]

        explained = (coefficients * (2 * moment - by_column(solved @ gram))).sum() / outputs
        freedom = max(equations.people - learned.sum() / outputs, 1.0)
        left = (equations.noise * equations.people - explained) / freedom
        noise = max(left, noise / 10, equations.noise * 1e-4)
    covariance = noise * spread[:, :, None] * inverse * spread[:, None, :]
    if len(gram) > len(moment):
        covariance = np.einsum("codo->ocd", covariance.reshape(*moment.shape, *moment.shape))
    return Solution(coefficients, posterior.log_bayes_factor, evidence, covariance)
