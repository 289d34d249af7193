"""The steps of `auto`, in order."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from liftgate.core.arrays import Floats
from liftgate.core.workers import Workers
from liftgate.experiment import Experiment
from liftgate.learners.auto.adjustment import Adjustment, Corrections
from liftgate.learners.auto.eligibility import fit_eligibility
from liftgate.learners.auto.groups import Groups, pool
from liftgate.learners.auto.hurdle import Part, outcome_parts
from liftgate.learners.auto.members import fit_members
from liftgate.learners.auto.sampling import Sampled
from liftgate.learners.auto.terms import Terms, build_terms
from liftgate.learners.recipe import Fitted, LearnerRecipe
from liftgate.learners.support import average_effects, comparable
from liftgate.models import Constant, Predictor, Scores, Sum
from liftgate.models.binned import Binned, Bins, Mixed, Scaled, WithIndex

_FEWEST_PEOPLE = 40


def fit_auto(experiment: Experiment, recipe: LearnerRecipe) -> Fitted:
    if experiment.rows < _FEWEST_PEOPLE or not experiment.schema.features:
        return _single_arm(average_effects(experiment))
    # BLAS sums in an order that depends on its number of threads.
    with threadpool_limits(1, user_api="blas"):
        return _fit(Sampled.of(experiment), recipe.workers)


@dataclass(frozen=True, eq=False)
class _Effects:
    """On one part of the outcome, in its units."""

    averages: Floats
    # From codes to each arm but control, up to a constant.
    varying: Predictor | None
    # Groups × arms but control: each member's part of that.
    by_member: list[tuple[str, Floats]]


def _fit(sampled: Sampled, workers: Workers) -> Fitted:
    sample = sampled.sample
    groups, bins = pool(sample)
    terms = build_terms(groups)
    if not len(terms.term) or not np.ptp(sample.cells.mean):
        return _single_arm(average_effects(sampled.whole))
    fit_part = partial(_fit_part, sampled, groups, bins, terms, fit_eligibility(sample, groups))
    parts = [fit_part(part, workers) for part in outcome_parts(sample)]
    averages = np.sum([part.averages for part in parts], axis=0)
    models = tuple(part.varying for part in parts if part.varying is not None)
    if not models:
        return _single_arm(averages)

    by_member: dict[str, Floats] = {}
    for name, predicted in (found for part in parts for found in part.by_member):
        by_member[name] = by_member.get(name, np.zeros(1)) + predicted
    predicted = np.sum(list(by_member.values()), axis=0)
    # Members say how effects vary. Their level is each arm's average, which needs no model.
    people = sample.cells.count * sampled.expansion
    means = [
        np.average(column, weights=groups.sum(people * comparable(sample, arm)))
        for arm, column in enumerate(predicted.T, start=1)
    ]
    effects = Sum(models, (1.0,) * len(models), tuple((averages[1:] - means).tolist()))
    shares = _shares(by_member, predicted, groups.people)
    return Fitted(Scores(Binned(bins, effects)), {"members": shares}, averages)


def _fit_part(
    sampled: Sampled,
    groups: Groups,
    bins: Bins,
    terms: Terms,
    eligibility: dict[int, Predictor],
    part: Part,
    workers: Workers,
) -> _Effects:
    sample = part.of(sampled.sample)
    adjustment, problem = Adjustment.fit(sample, groups, terms, eligibility, sampled.is_whole)
    groups, layout = problem.groups, problem.layout
    corrections, other_sums = Corrections.of(sample, 0.0), None
    blocks = sampled.map(partial(adjustment.add_up, part, bins, layout), workers)
    for sums, correction in filter(None, blocks):
        other_sums = sums if other_sums is None else other_sums + sums
        corrections += correction
    averages = adjustment.levels.arms + corrections.totals / corrections.people

    if other_sums is not None:
        expansion = groups.sum(sample.cells.count * sampled.expansion) / groups.people
        problem = replace(problem, expansion=expansion, other_sums=other_sums)
    if part.is_excess:
        # Baskets seldom differ by arm, so their averages shrink as far as chance explains them.
        contrast = adjustment.contrasts.of_arms(averages)
        chi_square = contrast @ contrast * problem.sums.weight / problem.sums.noise
        averages *= chi_square / (chi_square + len(contrast))
    contrasts, problem = adjustment.contrasts.rotated(problem, averages)
    found = fit_members(problem, sceptical=part.is_excess)
    if not found:
        return _Effects(adjustment.scale * averages, None, [])
    members = Sum(tuple(one.model for one in found), tuple(one.weight for one in found))
    to_effects = adjustment.scale * contrasts.to_effects
    varying = Mixed(Scaled(members, adjustment.variances**adjustment.power), to_effects)
    factor = adjustment.variances[groups.codes[:, -1:]] ** adjustment.power
    return _Effects(
        adjustment.scale * averages,
        WithIndex(adjustment.baseline, adjustment.edges, varying),
        [(one.member, one.weight * factor * one.predicted @ to_effects) for one in found],
    )


def _shares(by_member: dict[str, Floats], predicted: Floats, people: Floats) -> dict[str, float]:
    """Each member's share of how the predicted effects vary."""
    varying = people[:, None] * (predicted - np.average(predicted, axis=0, weights=people))
    total = max(float((varying * predicted).sum()), 1e-300)
    return {name: round(float((varying * own).sum()) / total, 4) for name, own in by_member.items()}


def _single_arm(averages: Floats) -> Fitted:
    return Fitted(Constant(tuple(averages.tolist())), {"members": {}}, averages)
