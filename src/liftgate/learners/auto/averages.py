"""The arms' average effects, shrunk towards each other and what their attributes suggest."""

from dataclasses import dataclass, replace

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
    taken = loss.weighted(rows.expansion).constant_effects(explained)
    people = loss.count * rows.expansion
    means = np.array(
        [
            np.average(column, weights=groups.sum(people * comparable(sample, arm)))
            for arm, column in enumerate(predicted.T, start=1)
        ]
    )
    estimate = constant - taken + contrasts.of_effects(means)
    noise = replace(loss, outcome=loss.outcome - explained).target().noise
    noise /= float((people * loss.weight) @ loss.lengths)
    by_attributes = offer_covariance(sample.settings.offers, sample.arms)
    kept = AveragesPosterior.of(estimate, noise, contrasts.of_arms, by_attributes).mean_kept
    to_effects = contrasts.to_effects
    averages = kept @ estimate @ to_effects
    return averages - means, averages, noise * np.vecdot(to_effects.T @ kept, to_effects.T)


@dataclass(frozen=True, eq=False)
class AveragesPosterior:
    """Of the average contrasts, for each share of the differences between offers that their
    attributes may explain, and for each variance of those differences."""

    shares: list[float]
    # Shares × variances: the log of each prior's probability, up to a constant.
    log_chances: Floats
    # Shares × variances × contrasts × contrasts: what each prior keeps of the estimate.
    kept: Floats

    @classmethod
    def of(
        cls, estimate: Floats, noise: float, of_arms: Floats, by_attributes: Floats
    ) -> "AveragesPosterior":
        """Each contrast is estimated with the variance `noise`. `of_arms` turns arms' effects into
        contrasts, and `by_attributes` is their `offer_covariance`."""
        identity = np.eye(len(estimate))
        alone, shared = of_arms[1:].T @ of_arms[1:], np.outer(of_arms[0], of_arms[0])
        structured, unit = of_arms.T @ by_attributes @ of_arms, len(estimate) / np.trace(alone)
        shares = STRUCTURED_SHARES if structured.any() else {0.0: 1.0}
        shapes = np.array([share * structured + (1 - share) * alone for share in shares])
        priors = unit * (_FLAT * shared + _VARIANCES[:, None, None] * shapes[:, None])
        lost = np.linalg.inv(identity + priors)
        evidence = (np.linalg.slogdet(lost)[1] - lost @ estimate @ estimate / noise) / 2
        return cls(list(shares), evidence + np.log([*shares.values()])[:, None], identity - lost)

    @property
    def mean_kept(self) -> Floats:
        chances = np.exp(self.log_chances - self.log_chances.max())
        return np.tensordot(chances / chances.sum(), self.kept)
