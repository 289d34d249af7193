"""The prior on how a term differs between arms, and the contrasts that suit it.

Contrasts are rotated to where effects seem to vary, so arms that act alike share one.
"""

from dataclasses import dataclass, replace

import numpy as np

from liftgate.core.arrays import Floats, sum_by
from liftgate.experiment import CompressedLog
from liftgate.learners.auto.averages import AveragesPosterior
from liftgate.learners.auto.contrasts import Contrasts
from liftgate.learners.auto.shrinkage import Posterior, Shape
from liftgate.learners.auto.smooth import Candidates
from liftgate.learners.auto.task import MemberTask
from liftgate.models.offers import attribute_patterns, offer_covariance

# The posterior probability from which a term's direction counts.
_SURE = 0.95


def plain_shape(contrasts: Contrasts) -> Shape:
    """With no favoured contrast, and no attributes."""
    arms = len(contrasts.sizes)
    return _shape(contrasts, np.ones(arms - 1), np.zeros((arms, 0)), np.zeros(0))


def rotated(
    task: MemberTask, contrasts: Contrasts, average: Floats, experiment: CompressedLog
) -> tuple[Floats, MemberTask]:
    """The rotation to contrasts in falling order of how much effects seem to vary along them, and
    the task in those contrasts.

    Effects tend to vary along their `average`, and by the offers' attributes. The terms that stand
    out soon outweigh both.
    """
    if len(average) == 1:
        return np.eye(1), task
    noise = task.sums.noise / task.sums.weight
    seen = np.outer(average, average) / (average @ average + 4 * len(average) * noise)
    catalogue, arms = experiment.settings.offers, experiment.arms
    patterns, chances = attribute_patterns(catalogue, arms)
    prior = _ArmPrior(contrasts, patterns, chances, offer_covariance(catalogue, arms))
    candidates = Candidates.of(task)
    # Attributes that explain the average effects are likelier to explain how effects vary.
    averages = AveragesPosterior.of(average, noise, contrasts.of_arms, prior.by_attributes)
    tried = [_posterior(candidates, *prior.principal(share, seen)) for share in averages.shares]
    log_chances = np.logaddexp.reduce(averages.log_chances, axis=1)
    log_chances += [each.log_bayes_factor for each in tried]
    share = float(np.average(averages.shares, weights=np.exp(log_chances - log_chances.max())))

    likeliest = tried[np.argmax(log_chances)]
    term, means = candidates.prior.term, likeliest.mean
    lengths = np.sqrt(sum_by(term, (means**2).sum(axis=1)))
    # Rotating towards noise would make it look like signal.
    is_sure = (likeliest.inclusion > _SURE)[term]
    directions = means[is_sure] / lengths[term[is_sure], None]
    rotation, shape = prior.principal(share, seen + directions.T @ directions)
    return rotation, task.rotated(rotation, shape)


@dataclass(frozen=True, eq=False)
class _ArmPrior:
    contrasts: Contrasts
    # From `attribute_patterns` and `offer_covariance`.
    patterns: Floats
    chances: Floats
    by_attributes: Floats

    def principal(self, share: float, seen: Floats) -> tuple[Floats, Shape]:
        """The principal axes of the prior plus the covariance that was `seen`, and the shape in
        them, if attributes explain this `share` of the differences between offers."""
        of_arms, size = self.contrasts.of_arms, len(seen)
        covariance = share * self.by_attributes + (1 - share) * np.eye(size + 1)
        # Control tends to differ from all the offers.
        covariance[0, 0] = 2
        usual = of_arms.T @ covariance @ of_arms
        # Between directions that tie, rounding error would choose.
        usual += np.diag(np.linspace(0.02, 0, size)) * (1 - share) * np.trace(usual) / size
        rank = np.trace(usual) ** 2 / (usual**2).sum()
        variances, axes = np.linalg.eigh((1 + rank / 4) * usual / np.trace(usual) + seen)
        chances = share * self.chances
        patterns = self.patterns[:, chances > 0]
        shape = _shape(self.contrasts, variances[::-1], patterns, chances[chances > 0])
        return axes[:, ::-1], shape.rotated(axes[:, ::-1])


def _posterior(candidates: Candidates, rotation: Floats, shape: Shape) -> Posterior:
    """Under a shape in rotated contrasts. Its means are rotated back."""
    evidence = replace(candidates.evidence, estimate=candidates.evidence.estimate @ rotation)
    posterior = replace(candidates.prior, shape=shape).update(evidence)
    return replace(posterior, mean=posterior.mean @ rotation.T)


def _shape(contrasts: Contrasts, variances: Floats, patterns: Floats, chances: Floats) -> Shape:
    """A term may act on all offers alike, on one alone, or in an attribute's pattern. The first
    two share the probability that the patterns' `chances` leave."""
    arms, alone = len(contrasts.sizes), np.eye(len(contrasts.sizes))
    patterns = np.column_stack([1 - alone[0], alone[:, 1:], patterns])
    chances = np.r_[np.full(arms, (1 - chances.sum()) / arms), chances]
    chances[0] = chances.max()
    directions = patterns.T @ contrasts.of_arms
    lengths = np.linalg.norm(directions, axis=1)
    traces = contrasts.sizes @ patterns / lengths
    return Shape(variances, directions / lengths[:, None], traces, chances / chances.sum())
