"""The members on binned features, fitted to the outcome or to one part of it."""

from dataclasses import dataclass, replace
from functools import partial

from liftgate.core.arrays import Floats
from liftgate.core.workers import Workers
from liftgate.experiment.totals import add
from liftgate.learners.auto.adjustment import Adjustment
from liftgate.learners.auto.effects import Effects
from liftgate.learners.auto.hurdle import Part
from liftgate.learners.auto.loss import constant_effects
from liftgate.learners.auto.members import fit_members
from liftgate.learners.auto.rotation import rotated
from liftgate.learners.auto.sampling import sum_blocks
from liftgate.learners.auto.smooth import fit_smooth
from liftgate.learners.auto.training_rows import TrainingRows
from liftgate.models import Predictor
from liftgate.models.binned import Mixed, Scaled, WithIndex

# Averaging with other members leaves about this share of the smooth member's variance.
_VARIANCE_KEPT = 0.7


@dataclass(frozen=True, eq=False)
class Learned:
    """Of the outcome or a part of it, in its units."""

    # The contrasts that fit all rows best if effects do not vary.
    constant: Floats
    # From codes to how effects vary, and to the posterior variance of that.
    effects: Effects
    variances: Effects
    # The log Bayes factor that they vary.
    evidence: float
    # Each sampled group's baseline, less the mean outcome.
    baseline: Floats
    # Each sampled cell's outcome less its baseline, and the sum of squares around that.
    residual: Floats
    squares: Floats


def fit_part(rows: TrainingRows, part: Part, workers: Workers) -> Learned:
    sample, is_whole = part.of(rows.sample), bool((rows.expansion == 1).all())
    adjustment, task, loss = Adjustment.fit(
        sample, rows.groups, rows.terms, rows.contrasts, is_whole
    )
    groups, equations = task.groups, loss.normal_equations()
    if not is_whole:
        add_up = partial(sum_blocks, partial(adjustment.add_up, part, rows.bins, task.layout))
        totals = rows.whole.sum(add_up, workers)
        assert totals is not None
        expansion = groups.sum(loss.count * rows.expansion) / groups.people
        task, equations = replace(task, sums=totals[0], expansion=expansion), totals[1]
    constant = constant_effects(equations)
    if part.is_excess:
        # Baskets seldom differ by arm, so their averages shrink as far as chance explains them.
        chi_square = constant @ constant * task.sums.people / loss.target().noise
        constant *= chi_square / (chi_square + len(constant))
    rotation, task = rotated(task, rows.contrasts, constant, sample)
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
        curves = smooth.variances(groups, to_effects)
        variances = Effects((with_baseline(Scaled(curves, _VARIANCE_KEPT * factors**2)),), (1.0,))
    residual, squares = scale * loss.outcome, scale**2 * loss.squares
    baseline = scale * groups.values[-1, groups.codes[:, -1]]
    return Learned(scale * constant, effects, variances, evidence, baseline, residual, squares)
