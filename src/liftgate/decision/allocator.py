"""The half of a policy that turns predictions into arms: its terms and its shadow prices."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from liftgate.core.arrays import Floats
from liftgate.core.errors import SettingsError
from liftgate.decision.economics import Economics
from liftgate.decision.exploring import less_exploring, with_exploring
from liftgate.decision.offers import Offers
from liftgate.decision.problem import PER_PERSON, AllocationProblem
from liftgate.decision.sample import SAMPLED_PEOPLE, PricingSample
from liftgate.decision.settings import PolicySettings
from liftgate.decision.shadow_prices import ShadowPrices
from liftgate.decision.side_models import SideModels
from liftgate.decision.slack import Slack, targeted_slack, untargeted_slack, with_slack
from liftgate.decision.softmax import Softmax
from liftgate.decision.solver import solve
from liftgate.decision.terms import todays_economics
from liftgate.schema.labels import find_label


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Allocator:
    # Control comes first.
    arms: tuple[str, ...]
    economics: Economics
    # From training: each arm's mean effect and its rows, and the outcome's standard deviation.
    average_effects: tuple[float, ...]
    arm_rows: tuple[float, ...]
    outcome_spread: float
    # Other terms get their prices from it.
    sample: PricingSample
    side_models: SideModels = field(default_factory=SideModels)
    shadow_prices: ShadowPrices = field(default_factory=ShadowPrices)
    slack: Slack = field(default_factory=dict)
    # If set, this arm goes to a random share, and the scores decide nothing.
    fixed: int | None = None
    # Where the stored prices are only an estimate, a batch of so many rows finds its own.
    own_prices_from: int | None = None
    # False where it only guides an experiment, for want of a champion. It is not stored.
    is_proven: bool = True

    @property
    def personalised(self) -> bool:
        """False if one arm goes to everybody, or to a random share."""
        return self.fixed is None

    @cached_property
    def best_arm(self) -> str:
        """The best single arm on training rows, under the same limits. It may be control."""
        return self.arms[self._untargeted_problem().best_single_arm()]

    def fixed_arm(self, name: str) -> Self:
        """The policy that gives this arm to a random share of the eligible, as far as the limits
        allow. It keeps the scores."""
        return replace(self, fixed=find_label(name, self.arms, "The policy"))._repriced()

    def single_arm(self) -> Self:
        return self.fixed_arm(self.best_arm)

    def under(
        self,
        settings: PolicySettings,
        arms: Sequence[str] | None = None,
        eligible: Mapping[str, str] | None = None,
    ) -> Self:
        """The same model at other prices and limits. `arms`, control first, are those that may
        still be given, and `eligible` is `data.eligible`."""
        economics = todays_economics(self.economics, settings, arms, eligible or {})
        if economics == self.economics:
            return self
        self._require_models_for(economics)
        policy, arm = replace(self, economics=economics), self.fixed
        if arm and self.sample.context_for(economics) is not None:
            then, today = (each._untargeted_problem().mean_gains()[arm] for each in (self, policy))
            if today <= 0 < then:
                # It went to everybody because it paid, and at these prices it does not.
                policy = replace(policy, fixed=0)
        return policy._repriced()

    def problem(self, offers: Offers, count: Floats, batch: int | None = None) -> AllocationProblem:
        """As `Economics.problem`, with the guardrails' slack, and without choosing if `fixed`."""
        problem = self.economics.problem(with_slack(offers, self.slack), count, batch)
        if self.fixed is None:
            return problem
        wanted = np.where(np.arange(len(self.arms)) == self.fixed, 1.0, -1.0)
        gains = np.where(offers.allowed, wanted, -np.inf)
        gains[:, 0] = 0.0
        return replace(problem, gains=np.broadcast_to(gains, problem.gains.shape), at_random=True)

    def prices_for(self, problem: AllocationProblem, batch: float) -> ShadowPrices:
        """The prices for a batch of so many people. A whole list finds its own. A part is decided
        at the stored ones, as in a whole list, unless it would then exceed a hard limit."""
        if not problem.limits:
            return self.shadow_prices
        if self.economics.is_whole_list(batch):
            return solve(problem)
        is_large = self.own_prices_from is not None and batch >= self.own_prices_from
        exceeded = problem.exceeded(self.shadow_prices.usage(problem))
        # Training cannot know how many people the contact rules will take off a list.
        if is_large or self.economics.has_contact_rules or any(lim.hard for lim in exceeded):
            return solve(problem.pro_rata())
        return self.shadow_prices

    def shares(self, offers: Offers) -> Floats:
        """Each row's share of each arm at the stored prices, whoever else is among the rows."""
        return self.shadow_prices.shares(self.problem(offers, np.ones(len(offers.gains))))

    def leaving_room(self, share: float) -> Self:
        """With stored prices that keep a list's limits while `share` of it is explored."""
        problem = self.problem(self.sample_offers, self.sample.count)
        if not share or not problem.hard_limits:
            return self
        usage = problem.usage_of_shares(with_exploring(0.0, problem.allowed, share))
        for limit in problem.exceeded(usage):
            if limit.setting in PER_PERSON:
                raise SettingsError(
                    f"Exploring {share:.4g} of people alone exceeds {limit.setting}. "
                    "Explore less, use --explore auto, or raise that limit."
                )
        left = less_exploring(problem, usage, share)
        if not any(limit.hard for limit in left.exceeded(self.shadow_prices.usage(left))):
            return self
        return replace(self, shadow_prices=solve(left))

    @property
    def softmax(self) -> Softmax:
        """For `softmax_problem`, before any limit."""
        typical = self.economics.prices_in(self.sample.typical_context(self.economics))
        value = abs(float((typical.worth + typical.per_outcome)[0, 0])) or 1.0
        return Softmax.of(np.array(self.arm_rows), value * self.outcome_spread, self.is_proven)

    def softmax_problem(
        self, offers: Offers, count: Floats, batch: int | None = None
    ) -> AllocationProblem:
        """As `problem`, with gains in money. A fixed arm is level with each person's best, so
        others are tried where the scores favour them. Control for all explores only the floors."""
        problem = self.economics.problem(with_slack(offers, self.slack), count, batch)
        if self.fixed is None:
            return problem
        if self.fixed == 0:
            gains = np.where(problem.allowed, np.finfo(np.float32).min, -np.inf)
            gains[:, 0] = 0.0
        else:
            gains, allowed = problem.gains.copy(), problem.allowed[:, self.fixed]
            gains[allowed, self.fixed] = gains.max(axis=1)[allowed]
        return replace(problem, gains=gains)

    @property
    def sample_offers(self) -> Offers:
        return self.economics.offers(self.sample.forecast, self.sample.best_context(self.economics))

    def _require_models_for(self, economics: Economics) -> None:
        if any(economics.per_outcome) and self.side_models.level is None:
            raise SettingsError(
                "policy.costs has a cost per_outcome, which needs a model of the outcome itself, "
                "and this policy was trained without one. Train and promote a new one, or remove "
                "that cost."
            )

    def _repriced(self) -> Self:
        """With the slack and the prices that its sample gives."""
        policy, sample, economics = self._with_slack(), self.sample, self.economics
        problem = policy.problem(self.sample_offers, sample.count)
        if self.fixed is not None and economics.is_plain and not economics.eligible:
            return replace(policy, shadow_prices=solve(problem), own_prices_from=None)
        if sample.is_of_averages and problem.limits and self.fixed is None:
            # One mean person says nothing of who is keenest, so the earlier prices stand.
            return replace(policy, own_prices_from=0)
        is_known = all(name in sample.context for name in economics.extra_columns.context)
        own_prices_from = SAMPLED_PEOPLE if is_known else 0
        return replace(policy, shadow_prices=solve(problem), own_prices_from=own_prices_from)

    def _with_slack(self) -> Self:
        if not self.economics.guardrails:
            return replace(self, slack={})
        offers, variances = self.sample_offers, self.side_models.variances
        if self.fixed is None:
            return replace(self, slack=targeted_slack(offers, self._sample_problem, variances))
        return replace(self, slack=untargeted_slack(self._sample_problem(offers), variances))

    def _untargeted_problem(self) -> AllocationProblem:
        """The problem if each arm had its average effect on everybody."""
        forecast = replace(self.sample.forecast, effects=np.array([self.average_effects]))
        offers = self.economics.offers(forecast, self.sample.best_context(self.economics))
        slack = untargeted_slack(self._sample_problem(offers), self.side_models.variances)
        return self._sample_problem(with_slack(offers, slack))

    def _sample_problem(self, offers: Offers) -> AllocationProblem:
        return self.economics.problem(offers, self.sample.count)
