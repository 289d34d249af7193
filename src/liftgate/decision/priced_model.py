"""A model with its prices and limits: what it predicts, and who gets what at those predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from liftgate.allocation.problem import AllocationProblem
from liftgate.allocation.shadow_prices import ShadowPrices
from liftgate.allocation.solver import solve
from liftgate.core.arrays import Features, Floats
from liftgate.core.errors import NotEstimableError, SettingsError
from liftgate.core.estimate import Z_95
from liftgate.decision import store
from liftgate.decision.economics import Economics
from liftgate.decision.offers import Forecast, Offers, Slack
from liftgate.decision.rationing import Allocation, Demand
from liftgate.decision.sample import SAMPLED_PEOPLE, PricingSample, sampled_cells
from liftgate.decision.settings import PolicySettings
from liftgate.decision.side_models import Calibration, SideModels, calibrated
from liftgate.experiment import CompressedLog
from liftgate.models import Model, Predictor
from liftgate.schema.features import Schema
from liftgate.schema.labels import find_label, match_label
from liftgate.schema.settings import PROPENSITY


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PricedModel:
    """All that a `Policy` holds, and what liftgate's own code does with one."""

    # Control comes first.
    arms: tuple[str, ...]
    schema: Schema
    outcome: str
    method: str
    model: Model
    # The variance of each effect over control, from a method that knows it.
    variances: Predictor | None = None
    # One curve per arm but control, where the model only ranks.
    calibrations: tuple[Calibration, ...] = ()
    side_models: SideModels = field(default_factory=SideModels)

    economics: Economics
    shadow_prices: ShadowPrices = field(default_factory=ShadowPrices)
    slack: Slack = field(default_factory=dict)
    # Other terms get their prices from it.
    sample: PricingSample
    # If set, this arm goes to a random share, and the scores decide nothing.
    fixed: int | None = None
    # Where the stored prices are only an estimate, a batch of so many rows finds its own.
    own_prices_from: int | None = None
    # False where it only guides an experiment, for want of a champion. It is not stored.
    is_proven: bool = True
    # The columns that name a person and their cluster. Each gets one arm in a batch, and keeps
    # it in a tie from batch to batch.
    id_column: str | None = None
    cluster_columns: tuple[str, ...] = ()

    # From training: each arm's mean effect and its rows, and the outcome's standard deviation.
    average_effects: tuple[float, ...]
    arm_rows: tuple[float, ...]
    outcome_spread: float
    # What training found, for people to read: coefficients, rules, members, tuned settings.
    details: dict[str, Any] = field(default_factory=dict)
    # The fingerprint of the training rows.
    training: dict[str, Any] | None = None

    @classmethod
    def build(
        cls,
        experiment: CompressedLog,
        model: Model,
        economics: Economics,
        *,
        average_effects: Floats,
        **fields: Any,
    ) -> Self:
        """Turn a model into a policy, with the prices that meet the limits on `experiment`."""
        policy = cls(
            schema=experiment.schema,
            arms=experiment.arms,
            outcome=experiment.settings.outcome,
            model=model,
            economics=economics,
            average_effects=tuple(average_effects.tolist()),
            sample=PricingSample.of_averages(average_effects),
            arm_rows=tuple(experiment.arm_rows.tolist()),
            outcome_spread=experiment.outcome_spread,
            id_column=experiment.settings.id,
            cluster_columns=experiment.settings.cluster_columns,
            **fields,
        )
        return policy.priced_on(experiment, economics)

    @classmethod
    def load(cls, folder: Path) -> Self:
        fields, personalised = store.load(folder)
        return cls(**fields) if personalised else cls(**fields).single_arm()

    def save(self, folder: Path) -> None:
        store.save(self, folder)

    @property
    def personalised(self) -> bool:
        """False if one arm goes to everybody, or to a random share."""
        return self.fixed is None

    @property
    def columns(self) -> list[str]:
        """What a batch must have."""
        return list(dict.fromkeys([*self.schema.names, *self.economics.extra_columns.context]))

    @cached_property
    def score_columns(self) -> list[str]:
        prefix = "score" if self.model.ranks_only else "uplift"
        return [f"{prefix}_{arm}" for arm in self.arms[1:]]

    @cached_property
    def propensity_columns(self) -> list[str]:
        return [f"{PROPENSITY}_{arm}" for arm in self.arms]

    # Predicting

    def scores_of(self, features: Features) -> Floats:
        """The model's scores, rows × arms, for features encoded by `schema`."""
        return self.model.predict(features) if len(features) else np.zeros((0, len(self.arms)))

    def effect_bounds(self, features: Features) -> dict[str, Floats]:
        """The `low` and `high` ends of the effects' 95% intervals, each rows × arms. It is empty
        if the method gives none."""
        if self.variances is None:
            return {}
        effects = self.scores_of(features)
        margins = np.zeros_like(effects)
        if len(features):
            margins[:, 1:] = Z_95 * np.sqrt(self.variances.predict(features))
        return {"low": effects - margins, "high": effects + margins}

    def effects(self, scores: Floats) -> Floats:
        """Scores as effects over control, in outcome units."""
        return calibrated(scores, self.calibrations)

    def forecast(self, features: Features, scores: Floats | None = None) -> Forecast:
        """All that is predicted of these people. `scores` saves predicting them again."""
        scores = self.scores_of(features) if scores is None else scores
        level, guardrails = self.side_models.level, self.side_models.guardrails
        if not len(features):
            return Forecast(scores, scores, dict.fromkeys(guardrails, scores))
        return Forecast(
            self.effects(scores),
            None if level is None else level.predict(features, scores),
            {name: guardrail.predict(features) for name, guardrail in guardrails.items()},
        )

    def cell_scores(self, experiment: CompressedLog) -> Floats:
        """Scores, cells × this policy's arms. Each distinct feature row is predicted once."""
        return self.scores_of(self._patterns(experiment)).take(experiment.patterns.of_cell, axis=0)

    def cell_offers(self, experiment: CompressedLog, scores: Floats | None = None) -> Offers:
        """Scoring gives a cluster one arm, so its cells in one wave all have their mean offers."""
        context, cells = self.economics.context_of(experiment), experiment.cells
        offers = self.economics.offers(self.cell_forecast(experiment, scores), context)
        if not experiment.settings.cluster_columns or cells.unit is None or len(offers.gains) == 1:
            return offers
        cluster = pd.factorize(cells.unit_and_wave())[0]
        return offers.pooled(cluster, cells.count).take(cluster)

    def cell_forecast(self, experiment: CompressedLog, scores: Floats | None = None) -> Forecast:
        if scores is not None and not self.side_models:
            return Forecast(self.effects(scores))
        patterns = experiment.patterns
        own = None if scores is None else scores[patterns.example]
        forecast = self.forecast(self._patterns(experiment), own)
        effects = forecast.effects[patterns.of_cell] if scores is None else self.effects(scores)
        return replace(forecast.take(patterns.of_cell), effects=effects)

    def _patterns(self, experiment: CompressedLog) -> Features:
        features = experiment.cells.features.take(experiment.patterns.example, axis=0)
        return self.schema.recode(features, experiment.schema)

    # Allocating

    def problem(self, offers: Offers, count: Floats, batch: int | None = None) -> AllocationProblem:
        """As `Economics.problem`, with the guardrails' slack, and without choosing if `fixed`."""
        problem = self.economics.problem(offers.with_slack(self.slack), count, batch)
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
        # The stored prices are for single people, of whom no contact rule has taken any off.
        is_other_list = self.cluster_columns or self.economics.has_contact_rules
        exceeded = problem.exceeded(self.shadow_prices.usage(problem))
        if is_large or is_other_list or any(limit.hard for limit in exceeded):
            return solve(problem.pro_rata())
        return self.shadow_prices

    def for_list_of(self, experiment: CompressedLog) -> Self:
        """With totals spread over this experiment's latest wave, unless `list_size` is set.
        Policies from different weeks are then compared within the same limits."""
        economics = replace(self.economics, latest_wave=experiment.log_waves[-1])
        is_same = economics.people_in_list == self.economics.people_in_list
        return self if is_same else replace(self, economics=economics)

    def allocate(self, experiment: CompressedLog, scores: Floats | None = None) -> Allocation:
        """What the experiment's people get, were they a list. `scores` saves predicting again."""
        if (sized := self.for_list_of(experiment)) is not self:
            return sized.allocate(experiment, scores)
        if untried := self._untried_and_absent(experiment):
            economics = replace(self.economics, closed=(*self.economics.closed, *untried))
            return replace(self, economics=economics)._repriced().allocate(experiment, scores)
        return _ListPrices(self)(experiment, scores)

    def _untried_and_absent(self, experiment: CompressedLog) -> list[str]:
        """The open new offers that these rows cannot judge, and so are judged without."""
        new = (arm for arm, rows in zip(self.arms, self.arm_rows, strict=True) if not rows)
        absent = (arm for arm in new if match_label(arm, experiment.arms) is None)
        return [arm for arm in absent if arm not in self.economics.closed_arms]

    def net_gains(self, experiment: CompressedLog, scores: Floats | None = None) -> Floats:
        """Predicted money over control, cells × arms. It is 0 where the arm is not allowed."""
        offers = self.cell_offers(experiment, scores)
        return np.where(offers.allowed, offers.gains, 0.0)

    def cutoff_shares(self, experiment: CompressedLog, scores: Floats) -> dict[str, float]:
        """For each arm, the share of people for whom it beats control at the stored prices."""
        count = experiment.cells.count
        problem = self.problem(self.cell_offers(experiment, scores), count)
        keen = np.sum(
            [r.weight * (count @ (r.offers(problem) > r.hurdle)) for r in self.shadow_prices.rules],
            0,
        )
        return dict(zip(self.arms[1:], (keen[1:] / problem.people).tolist(), strict=True))

    # Pricing again

    def priced_on(self, experiment: CompressedLog, economics: Economics) -> Self:
        """The same model under these terms, with the prices that meet them on `experiment`."""
        self._require_models_for(economics)
        context, count = economics.context_of(experiment), experiment.cells.count
        parsers = {column.name: column.parser for column in experiment.context_schema.features}
        policy = replace(
            self,
            schema=replace(self.schema, parsers=self.schema.parsers | parsers),
            economics=economics,
            shadow_prices=ShadowPrices(),
            fixed=None,
            own_prices_from=None,
        )
        cells, people = sampled_cells(count)
        everybody = policy.cell_forecast(experiment) if economics.is_limited else None
        if everybody is None:
            features = self.schema.recode(experiment.cells.features[cells], experiment.schema)
            forecast = policy.forecast(features)
        else:
            forecast = everybody.take(cells)
        sample = PricingSample(forecast, {name: c[cells] for name, c in context.items()}, people)
        policy = replace(policy, sample=sample)._with_slack()
        if everybody is None:
            return policy
        problem = policy.problem(economics.offers(everybody, context), count)
        return replace(policy, shadow_prices=solve(problem))

    def under(
        self,
        settings: PolicySettings,
        arms: Sequence[str] | None = None,
        eligible: Mapping[str, str] | None = None,
    ) -> Self:
        """The same model at other prices and limits. `arms`, control first, are those that may
        still be given, and `eligible` is `data.eligible`."""
        economics = self.economics.under(settings, arms, eligible or {})
        if economics == self.economics:
            return self
        self._require_models_for(economics)
        policy, arm = replace(self, economics=economics), self.fixed
        if arm and self.sample.has_prices_of(economics):
            then, today = (each._untargeted_problem().mean_gains()[arm] for each in (self, policy))
            if today <= 0 < then:
                # It went to everybody because it paid, and at these prices it does not.
                policy = replace(policy, fixed=0)
        return policy._repriced()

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

    def sampled_from(self, features: Features) -> Self:
        """With these people as its sample, for a policy of format 1, which kept none."""
        rows, people = sampled_cells(np.ones(len(features)))
        return replace(self, sample=PricingSample(self.forecast(features[rows]), {}, people))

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
        find = self.sample.targeted_slack if self.personalised else self.sample.untargeted_slack
        slack = find(self.sample_offers, self.economics, self.side_models.variances)
        return replace(self, slack=slack)

    def _untargeted_problem(self) -> AllocationProblem:
        """The problem if each arm had its average effect on everybody."""
        sample, economics = self.sample, self.economics
        forecast = replace(sample.forecast, effects=np.array([self.average_effects]))
        offers = economics.offers(forecast, sample.best_context(economics))
        slack = sample.untargeted_slack(offers, economics, self.side_models.variances)
        return economics.problem(offers.with_slack(slack), sample.count)


@dataclass(frozen=True, eq=False)
class _ListPrices:
    """A policy's `Rationing`."""

    policy: PricedModel
    # None until a list is known. The first people that it decides are then the list.
    shadow_prices: ShadowPrices | None = None
    # The list's mean of `ShadowPrices.pushed_out`, if the prices were solved on it.
    usual: float | None = None

    @property
    def at_random(self) -> bool:
        return not self.policy.personalised

    def __call__(self, people: CompressedLog, scores: Floats | None = None, /) -> Allocation:
        problem = self.policy.problem(self._offers(people, scores), people.cells.count)
        prices = self.shadow_prices
        settled, own = self._solved(problem) if prices is None else (self, prices.shares(problem))
        shares = self._in_arms_of(people, own)
        if not problem.limits:
            return Allocation(shares)
        if settled.usual is None or settled.shadow_prices is None:
            return Allocation(shares, rationing=settled)
        pushed_out = settled.shadow_prices.pushed_out(problem, own)
        return Allocation(shares, settled.usual - pushed_out, settled)

    def demand(self, people: CompressedLog) -> Demand:
        offers = self._offers(people)
        if self.at_random:
            return Demand.at_random(offers, people.cells.count)
        return Demand.of_clusters(offers, people)

    def meeting(self, demand: Demand) -> "_ListPrices":
        return self._solved(self.policy.problem(demand.offers, demand.count))[0]

    def _offers(self, people: CompressedLog, scores: Floats | None = None) -> Offers:
        if self.at_random and not self.policy.side_models:
            scores = np.zeros((1, len(self.policy.arms)))
        return self.policy.cell_offers(people, scores)

    def _solved(self, problem: AllocationProblem) -> tuple["_ListPrices", Floats]:
        """For the list whose problem this is, and what each of its rows gets."""
        policy, usual = self.policy, None
        prices = policy.prices_for(problem, policy.economics.people_in_list or problem.people)
        shares = prices.shares(problem)
        if prices is not policy.shadow_prices:
            usual = float(np.average(prices.pushed_out(problem, shares), weights=problem.count))
        return _ListPrices(policy, prices, usual), shares

    def _in_arms_of(self, people: CompressedLog, own: Floats) -> Floats:
        arms = self.policy.arms
        if arms == people.arms:
            return own
        shares = np.zeros((len(own), len(people.arms)))
        for arm in np.flatnonzero(own.any(axis=0)):
            if (place := match_label(arms[arm], people.arms)) is None:
                raise NotEstimableError(
                    f"The policy gives the arm {arms[arm]!r}, which this data lacks."
                )
            shares[:, place] = own[:, arm]
        return shares
