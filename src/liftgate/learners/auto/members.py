"""The members of the blend, each a model of how the contrasts between arms vary."""

from dataclasses import dataclass, replace

import numpy as np

from liftgate.arrays import Floats
from liftgate.experiment import Experiment
from liftgate.learners.auto.boosting import HUGE_GROUPS, MANY_GROUPS, Growth, fit_boosted
from liftgate.learners.auto.contrasts import Contrasts
from liftgate.learners.auto.crosses import fit_crosses
from liftgate.learners.auto.groups import Groups, Member, Target
from liftgate.learners.auto.outcome import Residuals
from liftgate.learners.auto.rules import fit_rules
from liftgate.learners.auto.screening import screen
from liftgate.learners.auto.shrinkage import ONE_OUTPUT, Shape
from liftgate.learners.auto.smooth import fit_smooth
from liftgate.learners.auto.stack import stack
from liftgate.learners.auto.terms import Terms, build_terms
from liftgate.models.binned import Scaled
from liftgate.progress import track
from liftgate.workers import Workers

# The weights that members are expected to earn, before the folds have their say.
_SMOOTH_WEIGHT = 0.7
_FLEXIBLE_WEIGHT = 0.3
_RULES_WEIGHT = 0.2
# Cautious trees split only on clear evidence, which suits a faint signal. But an interaction can
# hide behind a split that shows nothing by itself, and only eager trees get past that.
_LEAST_SURPRISE = {"trees": 6.0, "eager_trees": 0.0}
# Effects are taken to be the same for all when the log Bayes factor of every smooth member, and
# the standard errors by which the blend beats a constant out of fold, are both below these.
_LEAST_SUPPORT = -2.0
_LEAST_LEAD = 0.0
_LEAST_RESIDUAL_LEAD = 1.5
# A smaller spread of the noise's relative variance makes the proportional member a duplicate.
_LEAST_UNEVENNESS = 0.15


@dataclass(frozen=True, eq=False)
class Problem:
    """What every member learns from. The last feature of `groups` is the baseline."""

    groups: Groups
    terms: Terms
    contrasts: Contrasts
    shape: Shape
    residuals: Residuals
    # The noise's relative variance at each code of the baseline.
    variances: Floats
    workers: Workers

    @classmethod
    def pose(
        cls,
        experiment: Experiment,
        groups: Groups,
        residuals: Residuals,
        variances: Floats,
        workers: Workers,
    ) -> "Problem":
        terms = build_terms(groups, last_is_baseline=True)
        contrasts = Contrasts.of(experiment, groups)
        problem = cls(groups, terms, contrasts, ONE_OUTPUT, residuals, variances, workers)
        if len(experiment.arms) == 2:
            return problem
        target = problem._scaled(contrasts.target(residuals.mean, residuals.squares), 0)
        contrasts, shape = contrasts.turned(screen(groups, terms, target), residuals.averages)
        return replace(problem, contrasts=contrasts, shape=shape)

    def solve(self) -> tuple[dict[str, Member], dict[str, float]]:
        """The members, and their weights."""
        members, weights = self._first_blend()
        blend = np.sum([weight * members[name].out_of_fold for name, weight in weights.items()], 0)
        explained = self.contrasts.explain(blend - self.groups.people @ blend / self._people)
        left = self.contrasts.target(self.residuals.mean - explained, self.residuals.squares)
        del blend, explained
        # With many people the blend's misfit outweighs the noise, and larger trees can find it.
        leaves = int(np.clip(np.sqrt(self._people) / 40, 4, 48))
        if trees := self._trees(left, leaves, _LEAST_SURPRISE["trees"]):
            (weight,), lead = stack(self.groups, self._scaled(left, 0), [trees], [_FLEXIBLE_WEIGHT])
            if lead >= _LEAST_RESIDUAL_LEAD:
                members["residual_trees"], weights["residual_trees"] = trees, weight
        return members, weights

    def _first_blend(self) -> tuple[dict[str, Member], dict[str, float]]:
        target = self.contrasts.target(self.residuals.mean, self.residuals.squares)
        powers = {"additive": 0}
        unevenness = (self.variances[self.groups.codes[:, -1]] - 1) ** 2 @ self.groups.people
        if unevenness > _LEAST_UNEVENNESS**2 * self._people:
            powers["proportional"] = 1
        members, support = {}, -np.inf
        for name, power in track(powers.items(), "smooth members", len(powers)):
            members[name], found = self._smooth(target, power)
            support = max(support, found)
        expected = [_SMOOTH_WEIGHT / len(members)] * len(members)
        for name in self._kinds_of_trees:
            if trees := self._trees(target, 8, _LEAST_SURPRISE[name]):
                members[name] = trees
                expected.append(_FLEXIBLE_WEIGHT / len(self._kinds_of_trees))
        if self._people < HUGE_GROUPS and (
            rules := fit_rules(self.groups, self._scaled(target, 0))
        ):
            members["rules"] = rules
            expected.append(_RULES_WEIGHT)
        if crosses := fit_crosses(self.groups, self._scaled(target, 0.5)):
            members["segments"] = self._unscaled(crosses, 0.5)
            expected.append(_FLEXIBLE_WEIGHT)
        expected = [weight / sum(expected) for weight in expected]
        weights, lead = stack(self.groups, self._scaled(target, 0), [*members.values()], expected)
        if support < _LEAST_SUPPORT and lead < _LEAST_LEAD:
            weights = [0.0] * len(members)
        return members, dict(zip(members, weights, strict=True))

    def _smooth(self, target: Target, power: float) -> tuple[Member, float]:
        # Residuals are centred by arm, but an effect proportional to something needs its level.
        level = self.contrasts.of_arms(self.residuals.averages) * power
        target = self._scaled(
            replace(target, total=target.total + np.outer(target.weight, level)), power
        )
        member, support = fit_smooth(self.groups, self.terms, target, self.shape)
        return self._unscaled(member, power), support

    def _trees(self, target: Target, leaves: int, least_surprise: float) -> Member | None:
        rows = len(self.groups)
        growth = Growth(
            leaves,
            rate=0.2 if self._people < HUGE_GROUPS else 0.35,
            rounds=100 if rows < MANY_GROUPS else 60 if rows < HUGE_GROUPS else 15,
            patience=5,
            leaf_people=max(20.0, np.sqrt(self._people)),
            least_surprise=least_surprise,
        )
        member = fit_boosted(self.groups, self._scaled(target, 0.5), growth, self.workers)
        return None if member is None else self._unscaled(member, 0.5)

    @property
    def _kinds_of_trees(self) -> list[str]:
        """As many as there is time for. Among very many people, few splits show nothing at all."""
        if self._people >= HUGE_GROUPS:
            return ["trees"] if len(self.groups) < HUGE_GROUPS else []
        return ["trees", "eager_trees"] if len(self.groups) < MANY_GROUPS else ["eager_trees"]

    @property
    def _people(self) -> int:
        return self.contrasts.experiment.rows

    def _scaled(self, target: Target, power: float) -> Target:
        return target.scaled(self.variances[self.groups.codes[:, -1]], power)

    def _unscaled(self, member: Member, power: float) -> Member:
        if power == 0:
            return member
        factors = self.variances**power
        out_of_fold = member.out_of_fold * factors.astype(np.float32)[self.groups.codes[:, -1:]]
        return Member(Scaled(member.predictor, factors), out_of_fold)
