"""Everything that scoring needs, and what the registry stores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from liftgate.core.arrays import Features, Floats
from liftgate.core.errors import NotEstimableError
from liftgate.decision import pricing, store
from liftgate.decision.batch import Assignment, assign_batch
from liftgate.decision.economics import Economics
from liftgate.decision.explanation import Explanation, explain, find_person, nobody, require_one_key
from liftgate.decision.offers import Forecast, Offers
from liftgate.decision.people import Record, read_context, read_ids
from liftgate.decision.problem import AllocationProblem
from liftgate.decision.sample import PricingSample, sampled_cells
from liftgate.decision.settings import PolicySettings
from liftgate.decision.shadow_prices import ShadowPrices
from liftgate.decision.side_models import Calibration, SideModels, calibrated
from liftgate.decision.single import choices
from liftgate.decision.slack import Slack, with_slack
from liftgate.decision.solver import solve
from liftgate.decision.terms import todays_economics
from liftgate.experiment import Experiment
from liftgate.models import Model
from liftgate.schema.features import Schema, require_values
from liftgate.schema.labels import find_label, match_label
from liftgate.schema.rows import Rows, column_key, require_frame
from liftgate.schema.settings import PROPENSITY


@dataclass(frozen=True, eq=False)
class Allocation:
    # The share of each cell that gets each of the experiment's arms.
    shares: Floats
    # In money: see `ShadowPrices.displacement`.
    displacement: Floats | float = 0.0


@dataclass(frozen=True, eq=False, repr=False)
class Policy:
    schema: Schema
    # Control comes first.
    arms: tuple[str, ...]
    outcome: str
    method: str
    model: Model
    economics: Economics
    # Each arm's mean effect on training rows; the best single arm follows from them.
    average_effects: tuple[float, ...]
    sample: PricingSample
    # One curve per arm but control, where the model only ranks.
    calibrations: tuple[Calibration, ...] = ()
    side_models: SideModels = field(default_factory=SideModels)
    shadow_prices: ShadowPrices = field(default_factory=ShadowPrices)
    slack: Slack = field(default_factory=dict)
    # If set, this arm goes to a random share, and the scores decide nothing.
    fixed: int | None = None
    # Where the threshold is only an estimate, a batch of so many rows finds its own.
    own_prices_from: int | None = None
    # The column that names a person, who gets one arm and keeps it in a tie from batch to batch.
    id_column: str | None = None
    # What training found, for people to read: coefficients, rules, members, tuned settings.
    details: dict[str, Any] = field(default_factory=dict)
    # The fingerprint of the training rows.
    training: dict[str, Any] | None = None

    @classmethod
    def build(
        cls,
        experiment: Experiment,
        model: Model,
        economics: Economics,
        *,
        average_effects: Floats,
        **fields: Any,
    ) -> "Policy":
        """Turn a model into a policy, with the prices that meet the limits on `experiment`."""
        context, count = economics.context_of(experiment), experiment.cells.count
        parsers = {column.name: column.parser for column in experiment.context_schema.features}
        policy = cls(
            schema=replace(experiment.schema, parsers=experiment.schema.parsers | parsers),
            arms=experiment.arms,
            outcome=experiment.settings.outcome,
            model=model,
            economics=economics,
            average_effects=tuple(average_effects.tolist()),
            sample=PricingSample.of_averages(average_effects),
            id_column=experiment.settings.id,
            **fields,
        )
        cells, people = sampled_cells(count)
        everybody = policy.cell_forecast(experiment) if economics.is_limited else None
        if everybody is None:
            forecast = policy.forecast(experiment.cells.features[cells])
        else:
            forecast = everybody.take(cells)
        sample = PricingSample(forecast, {name: c[cells] for name, c in context.items()}, people)
        policy = pricing.with_guardrail_slack(replace(policy, sample=sample))
        if everybody is None:
            return policy
        problem = policy.problem(economics.offers(everybody, context), count)
        return replace(policy, shadow_prices=solve(problem))

    def __repr__(self) -> str:
        rule = self.method if self.fixed is None else f"{self.arms[self.fixed]!r} for all"
        return f"<Policy: {rule}, arms {self.arms}>"

    def _repr_html_(self) -> str:
        from liftgate.report.notebook import policy_html

        return policy_html(
            {
                "method": self.method,
                "arms": self.arms,
                "outcome": self.outcome,
                "features": self.schema.names,
                "personalised": self.personalised,
                "best_arm": self.best_arm if self.fixed is None else self.arms[self.fixed],
                "rules": self.details.get("rules", []),
                "terms": self.economics.settings.model_dump(mode="json"),
            }
        )

    @property
    def personalised(self) -> bool:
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
    def chance_columns(self) -> list[str]:
        return [f"{PROPENSITY}_{arm}" for arm in self.arms]

    def score(self, frame: pd.DataFrame) -> pd.DataFrame:
        """One column per arm but control: its effect, or its rank score if the model only ranks."""
        frame = require_frame(frame)
        scores = self.predict(self._features(Rows.of(frame, self.schema.reads)))
        return pd.DataFrame(scores[:, 1:], index=frame.index, columns=list(self.arms[1:]))

    def assign(self, frame: pd.DataFrame) -> "pd.Series[str]":
        """The arm for each row. The frame is a batch: budgets, caps and capacities hold on it."""
        frame = require_frame(frame)
        names = np.array(self.arms, dtype=object)[self._assignment(self._rows(frame)).arm]
        return pd.Series(names, index=frame.index, name="assigned_arm", dtype=str)

    def explain(
        self,
        frame: pd.DataFrame,
        id: object = None,
        *,
        row: int | None = None,
        among: pd.DataFrame | None = None,
    ) -> Explanation:
        """Why `assign(frame)` gives its arm to the person with this `id`, or at position `row`.
        Their scores are set against those of the people `among`, by default the frame's."""
        require_one_key(id, row)
        rows = self._rows(require_frame(frame))
        place = find_person(rows, self, id) if row is None else row
        if place is None or not 0 <= place < len(rows):
            raise nobody(id, len(rows))
        others = self._features(rows if among is None else self._rows(require_frame(among)))
        given = self._assignment(rows).take(np.array([place]))
        found = explain(self, rows.filter(np.arange(len(rows)) == place), given, others)
        if len(rows) == 1 and given.binding:
            found = found.remarking(
                "The limits were applied to a list of one. Pass the whole list, and name the "
                "person in it."
            )
        if len(rows) == 1 and among is None:
            found = found.remarking("To see what each feature adds, give other people as among=.")
        return found

    def _assignment(self, rows: Rows) -> Assignment:
        ids = read_ids(rows, self.schema, self.id_column)
        context = read_context(rows, self.schema, self.economics)
        offers = self.economics.offers(self.forecast(self._features(rows)), context)
        return assign_batch(self, offers, ids)

    def assign_one(self, record: Record) -> str:
        """One person's arm, at the stored prices: limits hold on average, not on a batch.

        Somebody tied exactly at those prices is settled by their id, or else by a random draw.
        """
        return choices(self, [record])[0].decide().arm

    def shares(self, offers: Offers) -> Floats:
        """Each row's share of each arm at the stored prices, whoever else is among the rows."""
        return self.shadow_prices.shares(self.problem(offers, np.ones(len(offers.gains))))

    def save(self, folder: str | Path) -> None:
        store.save(self, Path(folder))

    @classmethod
    def load(cls, folder: str | Path) -> "Policy":
        fields, personalised = store.load(Path(folder))
        return cls(**fields) if personalised else cls(**fields).single_arm()

    @cached_property
    def best_arm(self) -> str:
        """The best single arm on training rows, under the same limits. It may be control."""
        return self.arms[pricing.untargeted_problem(self).best_single_arm()]

    def fixed_arm(self, name: str) -> "Policy":
        """The policy that gives this arm to a random share of the eligible, as far as the limits
        allow. It keeps the scores."""
        return pricing.repriced(replace(self, fixed=find_label(name, self.arms, "The policy")))

    def single_arm(self) -> "Policy":
        return self.fixed_arm(self.best_arm)

    def under(
        self,
        settings: PolicySettings,
        arms: Sequence[str] | None = None,
        eligible: Mapping[str, str] | None = None,
    ) -> "Policy":
        """The same model at other prices and limits. `arms`, control first, are those that may
        still be given, and `eligible` is `data.eligible`."""
        return pricing.under(self, todays_economics(self.economics, settings, arms, eligible or {}))

    def _rows(self, frame: pd.DataFrame) -> Rows:
        wanted = {column_key(name) for name in (*self.columns, self.id_column or "id")}
        return Rows.of(frame, lambda name: column_key(name) in wanted)

    def _features(self, rows: Rows) -> Features:
        encoded = self.schema.encode(rows)
        require_values(encoded.missing, len(rows))
        return encoded.features

    def predict(self, features: Features) -> Floats:
        """The model's scores, rows × arms, for features encoded by `schema`."""
        return self.model.predict(features) if len(features) else np.zeros((0, len(self.arms)))

    def effects(self, scores: Floats) -> Floats:
        """Scores as effects over control, in outcome units."""
        return calibrated(scores, self.calibrations)

    def forecast(self, features: Features, scores: Floats | None = None) -> Forecast:
        """All that is predicted of these people. `scores` saves predicting them again."""
        scores = self.predict(features) if scores is None else scores
        level, guardrails = self.side_models.level, self.side_models.guardrails
        if not len(features):
            return Forecast(scores, scores, dict.fromkeys(guardrails, scores))
        return Forecast(
            self.effects(scores),
            None if level is None else level.predict(features, scores),
            {name: guardrail.predict(features) for name, guardrail in guardrails.items()},
        )

    def problem(self, offers: Offers, count: Floats, batch: int | None = None) -> AllocationProblem:
        """As `Economics.problem`, with the guardrails' slack, and without choosing if `fixed`."""
        problem = self.economics.problem(with_slack(offers, self.slack), count, batch)
        if self.fixed is None:
            return problem
        wanted = np.where(np.arange(len(self.arms)) == self.fixed, 1.0, -1.0)
        gains = np.where(offers.allowed, wanted, -np.inf)
        gains[:, 0] = 0.0
        return replace(problem, gains=np.broadcast_to(gains, problem.gains.shape), at_random=True)

    def threshold_for(self, problem: AllocationProblem, batch: float) -> ShadowPrices:
        """The prices for a batch of so many people. A whole list finds its own. A part is decided
        at the stored ones, as in a whole list, unless it would then exceed a hard limit."""
        if not problem.limits:
            return self.shadow_prices
        if self.economics.is_whole_list(batch):
            return solve(problem)
        has_own = self.own_prices_from is not None and batch >= self.own_prices_from
        if has_own or any(
            limit.hard for limit in problem.exceeded(self.shadow_prices.usage(problem))
        ):
            return solve(problem.pro_rata())
        return self.shadow_prices

    def typical_shares(self, features: Features, scores: Floats | None = None) -> Floats:
        """Each row's share of each arm, were these a list of eligible people at the mean prices."""
        context = self.sample.typical_context(self.economics)
        offers = self.economics.offers(self.forecast(features, scores), context)
        problem = self.problem(offers, np.ones(len(features)))
        size = self.economics.people_in_list or len(features)
        return self.threshold_for(problem, size).shares(problem)

    def cell_scores(self, experiment: Experiment) -> Floats:
        """Scores, cells × this policy's arms. Each distinct feature row is predicted once."""
        return self.predict(self._patterns(experiment)).take(experiment.patterns.of_cell, axis=0)

    def cell_offers(self, experiment: Experiment, scores: Floats | None = None) -> Offers:
        context = self.economics.context_of(experiment)
        return self.economics.offers(self.cell_forecast(experiment, scores), context)

    def cell_forecast(self, experiment: Experiment, scores: Floats | None = None) -> Forecast:
        if scores is not None and not self.side_models:
            return Forecast(self.effects(scores))
        patterns = experiment.patterns
        own = None if scores is None else scores[patterns.example]
        forecast = self.forecast(self._patterns(experiment), own)
        effects = forecast.effects[patterns.of_cell] if scores is None else self.effects(scores)
        return replace(forecast.take(patterns.of_cell), effects=effects)

    def _patterns(self, experiment: Experiment) -> Features:
        features = experiment.cells.features.take(experiment.patterns.example, axis=0)
        return self.schema.recode(features, experiment.schema)

    def sampled_from(self, features: Features) -> "Policy":
        """With these people as its sample, for a policy of format 1, which kept none."""
        rows, people = sampled_cells(np.ones(len(features)))
        return replace(self, sample=PricingSample(self.forecast(features[rows]), {}, people))

    def for_list_of(self, experiment: Experiment) -> "Policy":
        """With totals spread over this experiment's latest wave, unless `list_size` is set.
        Policies from different weeks are then compared within the same limits."""
        economics = replace(self.economics, latest_wave=experiment.log_waves[-1])
        is_same = economics.people_in_list == self.economics.people_in_list
        return self if is_same else replace(self, economics=economics)

    def allocate(self, experiment: Experiment, scores: Floats | None = None) -> Allocation:
        """What the experiment's people get, were they a list. `scores` saves predicting again."""
        if (sized := self.for_list_of(experiment)) is not self:
            return sized.allocate(experiment, scores)
        if self.fixed is not None and not self.side_models:
            scores = np.zeros((1, len(self.arms)))
        problem = self.problem(self.cell_offers(experiment, scores), experiment.cells.count)
        shadow_prices = self.threshold_for(
            problem, self.economics.people_in_list or experiment.rows
        )
        shares = own = shadow_prices.shares(problem)
        if self.arms != experiment.arms:
            shares = np.zeros((len(own), len(experiment.arms)))
            for arm in np.flatnonzero(own.any(axis=0)):
                if (place := match_label(self.arms[arm], experiment.arms)) is None:
                    raise NotEstimableError(
                        f"The policy gives the arm {self.arms[arm]!r}, which this data lacks."
                    )
                shares[:, place] = own[:, arm]
        if shadow_prices is self.shadow_prices:
            return Allocation(shares)
        return Allocation(shares, shadow_prices.displacement(problem, own))

    def net_gains(self, experiment: Experiment, scores: Floats | None = None) -> Floats:
        """Predicted money over control, cells × arms. It is 0 where the arm is not allowed."""
        offers = self.cell_offers(experiment, scores)
        return np.where(offers.allowed, offers.gains, 0.0)

    def cutoff_shares(self, experiment: Experiment, scores: Floats) -> dict[str, float]:
        """For each arm, the share of people for whom it beats control at the stored prices."""
        count = experiment.cells.count
        problem = self.problem(self.cell_offers(experiment, scores), count)
        keen = np.sum(
            [r.weight * (count @ (r.offers(problem) > r.hurdle)) for r in self.shadow_prices.rules],
            0,
        )
        return dict(zip(self.arms[1:], (keen[1:] / problem.people).tolist(), strict=True))
