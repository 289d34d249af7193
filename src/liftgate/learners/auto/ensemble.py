"""The steps of `auto`, in order."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from liftgate.core.arrays import Floats
from liftgate.core.workers import Workers
from liftgate.experiment import Experiment
from liftgate.experiment.totals import add
from liftgate.learners.auto.adjustment import Adjustment
from liftgate.learners.auto.averages import shrunk_averages
from liftgate.learners.auto.baseline import design_effect
from liftgate.learners.auto.contrasts import Contrasts
from liftgate.learners.auto.effects import Effects
from liftgate.learners.auto.groups import Groups, pool
from liftgate.learners.auto.hurdle import Part, outcome_parts
from liftgate.learners.auto.levels import with_levels
from liftgate.learners.auto.loss import RLoss, constant_effects
from liftgate.learners.auto.members import CLEAR_VARIATION, fit_members
from liftgate.learners.auto.outcome_models import with_outcome_models
from liftgate.learners.auto.sampling import draw_sample, sum_blocks
from liftgate.learners.auto.smooth import fit_smooth
from liftgate.learners.auto.terms import Terms, build_terms
from liftgate.learners.best_arm import fit_best_arm
from liftgate.learners.recipe import Fitted, LearnerRecipe
from liftgate.learners.support import comparable
from liftgate.models import Constant, Predictor, Scores
from liftgate.models.binned import Binned, Bins, Mixed, Scaled, WithIndex
from liftgate.models.offers import offer_covariance

_FEWEST_PEOPLE = 40
# The share of the outcome's variance that the baseline must explain for outcome models to be tried.
_WELL_PREDICTED = 0.1
# Averaging with other members leaves about this share of the smooth member's variance.
_VARIANCE_KEPT = 0.7


@dataclass(frozen=True, eq=False)
class _Rows:
    whole: Experiment
    sample: Experiment
    # For each cell of the sample, how many of the whole experiment it stands for.
    expansion: Floats
    groups: Groups
    bins: Bins
    terms: Terms
    contrasts: Contrasts


@dataclass(frozen=True, eq=False)
class _Learned:
    """Of the outcome or a part of it, in its units."""

    # The contrasts that fit all rows best if effects do not vary.
    constant: Floats
    # From codes to how effects vary, and to the posterior variance of that.
    effects: Effects
    variances: Effects
    # The log Bayes factor that they vary.
    evidence: float
    # Each sampled cell's outcome less its baseline, and the sum of squares around that.
    residual: Floats
    squares: Floats


def fit_auto(experiment: Experiment, recipe: LearnerRecipe) -> Fitted:
    sample, expansion = draw_sample(experiment)
    if sample.rows >= _FEWEST_PEOPLE and sample.schema.features and np.ptp(sample.cells.mean):
        # BLAS sums in an order that depends on its number of threads.
        with threadpool_limits(1, user_api="blas"):
            groups, bins = pool(sample)
            if len((terms := build_terms(groups)).term):
                contrasts = Contrasts.of(sample)
                rows = _Rows(experiment, sample, expansion, groups, bins, terms, contrasts)
                return _fit(rows, recipe)
    return replace(fit_best_arm(sample, recipe), details={"members": {}})


def _fit(rows: _Rows, recipe: LearnerRecipe) -> Fitted:
    sample, groups, contrasts = rows.sample, rows.groups, rows.contrasts
    learned, *excess = (_fit_part(rows, part, recipe.workers) for part in outcome_parts(sample))
    learned = add(learned, excess[0]) if excess else learned
    loss = contrasts.loss(sample, learned.residual, learned.squares)
    loss = replace(loss, design_effect=design_effect(sample, loss))
    effects, variances = (_on_features(e, rows.bins) for e in (learned.effects, learned.variances))
    effects = with_levels(effects, sample, groups, loss, contrasts)
    unexplained = (loss.count @ loss.outcome**2 + loss.squares.sum()) / sample.rows
    is_well_predicted = unexplained < (1 - _WELL_PREDICTED) * sample.outcome_spread**2
    if is_well_predicted and learned.evidence > CLEAR_VARIATION / 2:
        plain = LearnerRecipe(recipe.economics)
        effects = with_outcome_models(effects, sample, groups, loss, contrasts.of_arms[1:], plain)

    offset, averages, variance = _level(rows, loss, learned.constant, effects)
    variance += _variance_of_other_members(rows, loss, effects)
    model = Scores(effects.model(offset)) if effects.models else Constant((0.0, *offset.tolist()))
    details = {"members": effects.shares(groups.people)}
    return Fitted(model, details, np.r_[0.0, averages], variances=variances.model(variance))


def _fit_part(rows: _Rows, part: Part, workers: Workers) -> _Learned:
    sample, is_whole = part.of(rows.sample), bool((rows.expansion == 1).all())
    adjustment, task, loss = Adjustment.fit(
        sample, rows.groups, rows.terms, rows.contrasts, is_whole
    )
    groups, moments = task.groups, loss.moments()
    if not is_whole:
        add_up = partial(sum_blocks, partial(adjustment.add_up, part, rows.bins, task.layout))
        totals = rows.whole.sum(add_up, workers)
        assert totals is not None
        expansion = groups.sum(loss.count * rows.expansion) / groups.people
        task, moments = replace(task, sums=totals[0], expansion=expansion), totals[1]
    constant = constant_effects(moments)
    if part.is_excess:
        # Baskets seldom differ by arm, so their averages shrink as far as chance explains them.
        chi_square = constant @ constant * task.sums.people / loss.target().noise
        constant *= chi_square / (chi_square + len(constant))
    rotation, task = rows.contrasts.rotated(task, constant, sample)
    smooth = None if part.is_excess else fit_smooth(task)
    found, evidence = fit_members(task, smooth)

    scale, factors = adjustment.scale, adjustment.factors
    to_effects = scale * rotation.T @ rows.contrasts.to_effects
    with_baseline = partial(WithIndex, adjustment.baseline, adjustment.edges)
    effects, variances = Effects(), Effects()
    if found.models:
        # The constant that members did not see varies too, once it is scaled.
        unseen = adjustment.constant @ rotation
        model: Predictor = with_baseline(Mixed(Scaled(found.model(unseen), factors), to_effects))
        by_member = add(found.by_member, {next(iter(found.by_member)): unseen})
        of_groups = factors[groups.codes[:, -1:]]
        by_member = {name: of_groups * own @ to_effects for name, own in by_member.items()}
        effects = Effects((model,), (1.0,), by_member)
    if smooth is not None:
        variances = Effects(
            (
                with_baseline(
                    Scaled(smooth.variances(groups, to_effects), _VARIANCE_KEPT * factors**2)
                ),
            ),
            (1.0,),
        )
    residual, squares = scale * loss.outcome, scale**2 * loss.squares
    return _Learned(scale * constant, effects, variances, evidence, residual, squares)


def _on_features(on_codes: Effects, bins: Bins) -> Effects:
    if not on_codes.models:
        return on_codes
    return replace(on_codes, models=(Binned(bins, on_codes.model()),), weights=(1.0,))


def _level(
    rows: _Rows, loss: RLoss, constant: Floats, effects: Effects
) -> tuple[Floats, Floats, Floats]:
    """Members say how effects vary. This gives each arm's offset from them, its average effect
    among those who could get it, and the variance of that."""
    sample, groups, contrasts = rows.sample, rows.groups, rows.contrasts
    predicted = effects.predicted((len(groups), len(constant)))
    explained = loss.explained((predicted @ contrasts.of_arms[1:])[groups.of_cell])
    taken = replace(loss, outcome=explained).weighted(rows.expansion).constant_effects()
    people = loss.count * rows.expansion
    means = np.array(
        [
            np.average(column, weights=groups.sum(people * comparable(sample, arm)))
            for arm, column in enumerate(predicted.T, start=1)
        ]
    )
    averages, covariance = shrunk_averages(
        constant - taken + means @ contrasts.of_arms[1:],
        replace(loss, outcome=loss.outcome - explained).target().noise / people.sum(),
        contrasts.of_arms,
        offer_covariance(sample.settings.offers, sample.arms),
    )
    to_effects = contrasts.to_effects
    averages = averages @ to_effects
    return averages - means, averages, np.vecdot(to_effects.T @ covariance, to_effects.T)


def _variance_of_other_members(rows: _Rows, loss: RLoss, effects: Effects) -> Floats:
    """For each arm, the mean squared error of the members that have no posterior variance.

    A shrunken estimate leaves as much of itself in its own residuals as its error is large.
    """
    groups, of_arms = rows.groups, rows.contrasts.of_arms[1:]
    shape = len(groups), len(of_arms)
    predicted = effects.predicted(shape)
    others = predicted - effects.by_member.get("smooth", 0.0)
    fitted, own = ((each @ of_arms)[groups.of_cell] for each in (predicted, others))
    share = loss.lead(fitted, own)[0] / loss.distance(own, np.zeros(1))
    spread = np.average((others - others.mean(axis=0)) ** 2, axis=0, weights=groups.people)
    return np.asarray(max(share, 0) * spread)
