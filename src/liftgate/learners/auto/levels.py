"""The member for a category with more levels than there are codes, such as a store.

Each level's effect is a random effect: what is left of its own rows, shrunk by empirical Bayes.
"""

from dataclasses import replace

import numpy as np

from liftgate.core.arrays import Floats, Integers, sum_by
from liftgate.learners.auto.effects import Effects
from liftgate.learners.auto.loss import RLoss
from liftgate.learners.auto.segments import shrunk_means
from liftgate.learners.auto.training_rows import TrainingRows
from liftgate.models import ByLevel


def with_levels(effects: Effects, rows: TrainingRows, loss: RLoss) -> Effects:
    """`effects`, plus a table for each such category whose levels clearly differ."""
    sample = rows.sample
    for feature in rows.groups.overflowing:
        levels = len(sample.schema.features[feature].levels)
        level = np.nan_to_num(sample.cells.features[:, feature], nan=levels).astype(np.intp)
        left = loss.minus(rows.by_cell(rows.predicted(effects)))
        left = _within(left.minus(left.constant_effects()), level)
        target = left.target()
        sizes = sum_by(level, left.count * left.weight * left.lengths, levels + 1)[:levels]
        totals = np.array([sum_by(level, output, levels + 1)[:levels] for output in target.total.T])
        noise = target.squares.sum() / ((left.count * left.weight * left.imbalance) @ left.lengths)
        if (table := shrunk_means(totals, sizes, noise)).any():
            model = ByLevel(feature, table.T @ rows.contrasts.to_effects)
            predicted = model.predict(sample.cells.features[rows.groups.example])
            effects += Effects((model,), (1.0,), {"levels": predicted})
    return effects


def _within(loss: RLoss, level: Integers) -> RLoss:
    """The loss with a random intercept for each level, whose variance is a moment estimate.

    Taking a share of each level's means from both sides is then generalised least squares.
    """
    weight = loss.count * loss.weight
    people = np.maximum(sum_by(level, weight), 1e-9)

    def means(values: Floats) -> Floats:
        return (sum_by(level, weight * values) / people)[level]

    outcome = loss.outcome - np.average(loss.outcome, weights=weight)
    between, found = weight @ means(outcome) ** 2, np.count_nonzero(people > 1e-9)
    within = weight @ outcome**2 + loss.weight @ loss.squares - between
    noise = max(float(within / max(weight.sum() - found, 1)), 1e-12)
    ratio = max(between / noise - found, 0) / weight.sum()
    share = 1 - (1 + ratio * people[level]) ** -0.5
    centres = np.column_stack([means(output) for output in loss.treatment.T])
    return replace(
        loss,
        outcome=outcome - share * means(outcome),
        treatment=loss.treatment - share[:, None] * centres,
    )
