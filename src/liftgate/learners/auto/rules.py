"""The member for effects that are a few simple rules: a sum of single effects (SuSiE).

A tree takes the best split and then the next, so it misses two conditions that only matter
together, and trusts a threshold that noise has moved. Here every rule is weighed at once, and each
step adds the average of them all, by their posterior probability.
"""

from dataclasses import dataclass

import numpy as np

from liftgate.core.arrays import Floats, Integers
from liftgate.learners.auto import budgets
from liftgate.learners.auto.dictionary import Dictionary, Narrow
from liftgate.learners.auto.shrinkage import Shape
from liftgate.learners.auto.sums import BANDS
from liftgate.learners.auto.task import Fit, MemberTask
from liftgate.models.binned import CODES, Tables

# The steps for one contrast and for each further one, and the chance that a step has a rule.
_STEPS, _FURTHER_STEPS = 8, 2
_CHANCE, _SCEPTICS_CHANCE = 0.8, 0.1
# A rule's variance, in that of its own estimate, and the probability of each such size.
_SIZES = np.array([12, 45, 220], dtype=np.float32)
_SIZE_CHANCES = np.array([0.5, 0.35, 0.15])
_SCEPTICS_EVIDENCE = 0.6
_IN_ONE_DIRECTION = 0.6
_MOST_STORED_PRODUCTS = 32


def fit_rules(task: MemberTask, dictionary: Dictionary, sceptical: bool = False) -> Fit | None:
    """If `sceptical`, it stops at the first step that has no clear evidence."""
    sums = task.sums.centred()
    kept = np.r_[dictionary.features, len(task.layout.ranking) : len(sums.tables)]
    cells = sums.tables[kept].reshape(len(kept) * CODES, -1) / sums.weight
    codes, sampled = task.gram_rows(budgets.RULE_GRAM_ROWS)
    membership = task.layout.membership(codes, dictionary.features).astype(np.float32)
    weight = (sampled / sums.weight).astype(np.float32)[:, None]
    single_effect = _SingleEffect.of(
        dictionary, cells, membership.T @ weight, sums.weight, task.shape
    )

    left, fitted = cells[:, 2:].astype(np.float32), np.zeros_like(cells[:, 2:])
    steps = min(_STEPS + _FURTHER_STEPS * (len(sums.mean) - 1), budgets.RULE_STEPS)
    evidence, chance = 0.0, _SCEPTICS_CHANCE if sceptical else _CHANCE
    for _ in range(steps):
        step, log_bayes_factor = single_effect.expected(left, chance)
        if sceptical and log_bayes_factor < _SCEPTICS_EVIDENCE:
            break
        evidence += log_bayes_factor
        predicted = membership @ step
        left -= membership.T @ (weight * (predicted - weight.T @ predicted))
        fitted += step
    if not fitted.any():
        return None
    model = _as_tables(task, dictionary.features, fitted, cells[:, 0])
    return Fit(model, evidence=evidence, moment=sums.weight * float((fitted * cells[:, 2:]).sum()))


@dataclass(frozen=True, eq=False)
class _SingleEffect:
    """The posterior of a regression in which at most one rule matters."""

    dictionary: Dictionary
    shape: Shape
    # For each column: from its sum to a z-score, from that to a slope, and what scales `_SIZES`.
    to_score: Narrow
    to_slope: Narrow
    size: Narrow

    @classmethod
    def of(
        cls, dictionary: Dictionary, cells: Floats, sampled: Narrow, weight: float, shape: Shape
    ) -> "_SingleEffect":
        """`cells` holds the tables of `Sums`, and `sampled` the sample's weights, over `weight`."""
        tables = np.column_stack([cells[:, :2], sampled]).astype(np.float32)
        first, second = dictionary.sums(tables), dictionary.sums(tables, squared=True)
        variance, usual = (
            np.maximum(second[0] - first[0] ** 2, 1e-3),
            cells[:CODES, 1].sum() + 1e-12,
        )
        # With a rare outcome, a rule that saw no event is not free of noise.
        noise = second[1] - 2 * first[0] * first[1] + first[0] ** 2 * usual
        noise = np.maximum(noise, usual * variance)
        # A rule that the sample hardly holds would be added again at every step.
        is_usable = second[2] - first[2] ** 2 > variance / 2
        is_usable[len(dictionary.rule) :] &= dictionary.pair_prior > 0
        error, size = np.sqrt(noise / weight), usual * variance / noise
        size[: len(dictionary.rule)] *= dictionary.share
        narrow = (part.astype(np.float32) for part in (is_usable / error, error / variance, size))
        return cls(dictionary, shape, *narrow)

    def expected(self, left: Narrow, prior_chance: float) -> tuple[Narrow, float]:
        """Cells × outputs: the expected effect of one more rule; and its log Bayes factor."""
        dictionary, outputs, singles = self.dictionary, left.shape[1], len(self.dictionary.rule)
        scores = dictionary.sums(left) * self.to_score
        # Pairs that show no more than noise does are nearly all of them, and add nearly nothing.
        chi_square = np.einsum("oc,oc->c", scores[:, singles:], scores[:, singles:])
        pairs = np.flatnonzero(chi_square > outputs + 2.5 * np.sqrt(2 * outputs))
        columns = np.concatenate([np.arange(singles), singles + pairs])
        rule = np.concatenate(
            [dictionary.rule, len(dictionary.single_prior) + np.arange(len(pairs))]
        )
        prior = np.concatenate([dictionary.single_prior, dictionary.pair_prior[pairs]])
        # Half is about the Bayes factor of the rules left aside.
        absent = (1 - prior_chance) / prior_chance + (1 - prior.sum()) / 2
        means, gain = self._posterior(scores[:, columns], self.size[columns], rule, prior / absent)
        slopes = np.zeros_like(scores)
        slopes[:, columns] = means * self.to_slope[columns]
        return dictionary.tables(slopes), gain + np.log(prior_chance * absent)

    def _posterior(
        self, scores: Narrow, size: Narrow, rule: Integers, odds: Floats
    ) -> tuple[Floats, float]:
        """A rule acts on all arms or on one. Axes are these cases, then sizes, then columns."""
        outputs, variance = len(scores), _SIZES[:, None] * size
        arms = self.shape.directions[: None if outputs > 1 else 0].astype(np.float32)
        on_all = variance * self.shape.variances.astype(np.float32)[:, None, None]
        on_one, arm_scores = variance * outputs**0.5, arms @ scores
        kept_on_all, kept_on_one = on_all / (1 + on_all), on_one / (1 + on_one)
        fit = np.concatenate(
            [
                (kept_on_all * scores[:, None] ** 2 - np.log1p(on_all)).sum(axis=0, keepdims=True),
                kept_on_one * arm_scores[:, None] ** 2 - np.log1p(on_one),
            ]
        )
        starts = np.flatnonzero(np.diff(self.dictionary.rule, prepend=-1))
        singles, pairs = np.split(fit / 2, [len(self.dictionary.rule)], axis=2)
        fit = np.concatenate([np.add.reduceat(singles, starts, axis=2), pairs], axis=2)
        cases = np.r_[1 - _IN_ONE_DIRECTION, _IN_ONE_DIRECTION * self.shape.chances[: len(arms)]]
        fit += np.log(np.outer(cases / cases.sum(), _SIZE_CHANCES))[..., None] + np.log(odds)
        peak = max(float(fit.max()), 0.0)
        # The floor keeps clear of subnormal numbers, which are slow.
        chance = np.exp(np.maximum(fit - peak, -40))
        found = chance.sum()
        chance = (chance / (found + np.exp(-peak))).astype(np.float32).take(rule, axis=2)
        means = np.einsum("osc,sc->oc", kept_on_all, chance[0]) * scores
        means += arms.T @ (np.einsum("asc,sc->ac", chance[1:], kept_on_one) * arm_scores)
        return means, float(np.log(found + np.exp(-peak)) + peak)


def _as_tables(task: MemberTask, features: Integers, fitted: Floats, mass: Floats) -> Tables:
    """Each pair's table is two curves, and a few products of curves."""
    layout, outputs, cells = task.layout, fitted.shape[1], len(features) * CODES
    curves = fitted[:cells].reshape(len(features), CODES, outputs).copy()
    tables = fitted[cells:].T.reshape(outputs, -1, BANDS, BANDS)
    joint = mass[cells:].reshape(-1, BANDS, BANDS)
    margins = np.stack([joint.sum(axis=2), joint.sum(axis=1)], axis=1)
    for side, (subscripts, axis) in enumerate([("opab,pb->opa", 3), ("opab,pa->opb", 2)]):
        means = np.einsum(subscripts, tables, margins[:, 1 - side])
        tables = tables - np.expand_dims(means, axis)
        for feature, mean in zip(layout.pairs[:, side], means.transpose(1, 2, 0), strict=True):
            curves[np.searchsorted(features, feature)] += mean[layout.bands[feature]]
    roots = np.sqrt(margins)
    ones, sizes, others = np.linalg.svd(tables * roots[:, 0, :, None] * roots[:, 1, None, :])
    largest = np.argsort(-sizes, axis=None, kind="stable")[:_MOST_STORED_PRODUCTS]
    largest = largest[sizes.ravel()[largest] > 0.01 * sizes.max(initial=0)]
    output, pair, rank = np.unravel_index(largest, sizes.shape)
    trends = np.stack([ones[output, pair, :, rank], others[output, pair, rank]], axis=1)
    trends = np.divide(trends, roots[pair], out=np.zeros_like(trends), where=roots[pair] > 0)
    return Tables(
        task.sums.mean - mass @ fitted,
        tuple(features.tolist()),
        curves,
        tuple((one, other) for one, other in layout.pairs[pair].tolist()),
        np.take_along_axis(trends, layout.bands[layout.pairs[pair]].astype(np.intp), axis=2),
        np.eye(outputs)[output] * sizes[output, pair, rank][:, None],
    )
