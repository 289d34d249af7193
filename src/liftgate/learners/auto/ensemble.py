"""The steps of `auto`, in order."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from liftgate.core.arrays import Floats
from liftgate.core.workers import Workers
from liftgate.experiment import Experiment
from liftgate.learners.auto.adjustment import Adjustment
from liftgate.learners.auto.groups import Groups, pool
from liftgate.learners.auto.hurdle import Part, outcome_parts
from liftgate.learners.auto.loss import constant_effects
from liftgate.learners.auto.members import fit_members
from liftgate.learners.auto.sampling import draw_sample, sum_blocks
from liftgate.learners.auto.terms import Terms, build_terms
from liftgate.learners.recipe import Fitted, LearnerRecipe
from liftgate.learners.support import average_effects, comparable
from liftgate.models import Constant, Predictor, Scores, Sum
from liftgate.models.binned import Binned, Bins, Mixed, Scaled, WithIndex

_FEWEST_PEOPLE = 40


def fit_auto(experiment: Experiment, recipe: LearnerRecipe) -> Fitted:
    sample, expansion = draw_sample(experiment)
    if sample.rows < _FEWEST_PEOPLE or not sample.schema.features or not np.ptp(sample.cells.mean):
        return _single_arm(average_effects(experiment.sample()))
    # BLAS sums in an order that depends on its number of threads.
    with threadpool_limits(1, user_api="blas"):
        groups, bins = pool(sample)
        terms = build_terms(groups)
        if not len(terms.term):
            return _single_arm(average_effects(experiment.sample()))
        rows = _Rows(experiment, sample, expansion, groups, bins, terms)
        parts = [_fit_part(rows, part, recipe.workers) for part in outcome_parts(sample)]
    return _combined(rows, parts)


@dataclass(frozen=True, eq=False)
class _Rows:
    whole: Experiment
    sample: Experiment
    # For each cell of the sample, how many of the whole experiment it stands for.
    expansion: Floats
    groups: Groups
    bins: Bins
    terms: Terms


@dataclass(frozen=True, eq=False)
class _Effects:
    """Of each arm but control on one part of the outcome, in its units."""

    constant: Floats
    # From codes to what is added to the constant.
    varying: Predictor | None
    # Groups × arms but control: each member's part of that.
    by_member: list[tuple[str, Floats]]


def _fit_part(rows: _Rows, part: Part, workers: Workers) -> _Effects:
    sample, is_whole = part.of(rows.sample), bool((rows.expansion == 1).all())
    adjustment, task, loss = Adjustment.fit(sample, rows.groups, rows.terms, is_whole)
    groups, moments = task.groups, loss.moments()
    if not is_whole:
        add_up = partial(sum_blocks, partial(adjustment.add_up, part, rows.bins, task.layout))
        totals = rows.whole.sum(add_up, workers)
        assert totals is not None
        expansion = groups.sum(loss.count * rows.expansion) / groups.people
        task, moments = replace(task, sums=totals[0], expansion=expansion), totals[1]
    plain = adjustment.contrasts
    average = adjustment.offsets.arms @ plain.of_arms + constant_effects(moments)
    if part.is_excess:
        # Baskets seldom differ by arm, so their averages shrink as far as chance explains them.
        chi_square = average @ average * task.sums.people * moments[0, 0] / moments[-1, -1]
        average *= chi_square / (chi_square + len(average))
    contrasts, task = plain.rotated(task, average)
    found = fit_members(task, sceptical=part.is_excess)
    if not found:
        return _Effects(adjustment.scale * average @ plain.to_effects, None, [])

    rotation = plain.loadings.T @ contrasts.of_arms
    factors, constant = adjustment.factors[groups.codes[:, -1:]], adjustment.constant @ rotation
    predicted = [one.weight * one.predicted for one in found]
    predicted[0] = predicted[0] + constant
    varying = factors * np.sum(predicted, axis=0) @ rotation.T
    # The members say how effects vary. Their level is that which fits all rows best, unweighted.
    explained = loss.explained(varying[groups.of_cell])
    average -= replace(loss, outcome=explained).weighted(rows.expansion).constant_effects()
    members = Sum(
        tuple(one.model for one in found),
        tuple(one.weight for one in found),
        tuple(constant.tolist()),
    )
    to_effects = adjustment.scale * contrasts.to_effects
    model = Mixed(Scaled(members, adjustment.factors), to_effects)
    return _Effects(
        adjustment.scale * average @ plain.to_effects,
        WithIndex(adjustment.baseline, adjustment.edges, model),
        [
            (one.member, factors * own @ to_effects)
            for one, own in zip(found, predicted, strict=True)
        ],
    )


def _combined(rows: _Rows, parts: list[_Effects]) -> Fitted:
    constant = np.sum([part.constant for part in parts], axis=0)
    models = tuple(part.varying for part in parts if part.varying is not None)
    if not models:
        return _single_arm(np.r_[0.0, constant])
    by_member: dict[str, Floats] = {}
    for name, predicted in (found for part in parts for found in part.by_member):
        by_member[name] = by_member.get(name, np.zeros(1)) + predicted
    predicted = np.sum(list(by_member.values()), axis=0)
    people = rows.sample.cells.count * rows.expansion
    means = [
        np.average(column, weights=rows.groups.sum(people * comparable(rows.sample, arm)))
        for arm, column in enumerate(predicted.T, start=1)
    ]
    effects = Sum(models, (1.0,) * len(models), tuple(constant.tolist()))
    details = {"members": _shares(by_member, predicted, rows.groups.people)}
    return Fitted(Scores(Binned(rows.bins, effects)), details, np.r_[0.0, constant + means])


def _shares(by_member: dict[str, Floats], predicted: Floats, people: Floats) -> dict[str, float]:
    """Each member's share of how the predicted effects vary."""
    varying = people[:, None] * (predicted - np.average(predicted, axis=0, weights=people))
    total = max(float((varying * predicted).sum()), 1e-300)
    return {name: round(float((varying * own).sum()) / total, 4) for name, own in by_member.items()}


def _single_arm(averages: Floats) -> Fitted:
    return Fitted(Constant(tuple(averages.tolist())), {"members": {}}, averages)
