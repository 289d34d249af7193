"""The arms' average effects, shrunk towards each other and what their attributes suggest."""

from dataclasses import replace
from itertools import product

import numpy as np

from liftgate.core.arrays import Floats
from liftgate.learners.auto.effects import Effects
from liftgate.learners.auto.loss import RLoss
from liftgate.learners.auto.training_rows import TrainingRows
from liftgate.learners.support import comparable
from liftgate.models.offers import STRUCTURED_SHARES, offer_covariance

# The variances between offers that are averaged over, in that of one arm's estimate.
_VARIANCES = np.geomspace(0.03, 3e4, 13)
# What all offers share is left as it is measured.
_FLAT = 1e7


def fit_averages(
    rows: TrainingRows, loss: RLoss, constant: Floats, effects: Effects
) -> tuple[Floats, Floats, Floats]:
    """Members say how effects vary. This gives each arm's offset from them, its average effect
    among those who could get it, and the variance of that."""
    sample, groups, contrasts = rows.sample, rows.groups, rows.contrasts
    predicted = rows.predicted(effects)
    explained = loss.explained(rows.by_cell(predicted))
    taken = replace(loss, outcome=explained).weighted(rows.expansion).constant_effects()
    people = loss.count * rows.expansion
    means = np.array(
        [
            np.average(column, weights=groups.sum(people * comparable(sample, arm)))
            for arm, column in enumerate(predicted.T, start=1)
        ]
    )
    averages, covariance = _shrunk(
        constant - taken + contrasts.of_effects(means),
        replace(loss, outcome=loss.outcome - explained).target().noise / people.sum(),
        contrasts.of_arms,
        offer_covariance(sample.settings.offers, sample.arms),
    )
    to_effects = contrasts.to_effects
    averages = averages @ to_effects
    return averages - means, averages, np.vecdot(to_effects.T @ covariance, to_effects.T)


def _shrunk(
    estimate: Floats, noise: float, of_arms: Floats, by_attributes: Floats
) -> tuple[Floats, Floats]:
    """The posterior mean and covariance of contrasts, each estimated with the variance `noise`.

    `of_arms` turns arms' effects into contrasts, and `by_attributes` is their `offer_covariance`.
    """
    size = len(estimate)
    alone, shared = of_arms[1:].T @ of_arms[1:], np.outer(of_arms[0], of_arms[0])
    structured, unit = of_arms.T @ by_attributes @ of_arms, size / np.trace(alone)
    shares = STRUCTURED_SHARES if structured.any() else {0.0: 1.0}
    priors = [
        unit * (_FLAT * shared + variance * (share * structured + (1 - share) * alone))
        for share, variance in product(shares, _VARIANCES)
    ]
    lost = np.linalg.inv(np.eye(size) + np.array(priors))
    evidence = (np.linalg.slogdet(lost)[1] - lost @ estimate @ estimate / noise) / 2
    chance = np.exp(evidence - evidence.max()) * np.repeat(list(shares.values()), len(_VARIANCES))
    kept = np.eye(size) - np.tensordot(chance / chance.sum(), lost, axes=1)
    return kept @ estimate, noise * kept
