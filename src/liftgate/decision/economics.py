"""What outcomes are worth, what arms cost, who may get them, and how much may be used."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from liftgate.core.arrays import Flags, Floats, snap
from liftgate.core.errors import DataError, SettingsError
from liftgate.core.groups import blocks
from liftgate.decision.offers import Context, Forecast, Offers, Prices
from liftgate.decision.problem import (
    SPEND,
    TREATED,
    AllocationProblem,
    Limit,
    rows_of,
    treated_use,
    whole,
)
from liftgate.decision.settings import EVERY_ARM, Amount, FromColumn, Guardrail, PolicySettings
from liftgate.estimation.effects import AverageEffects
from liftgate.experiment import Experiment
from liftgate.schema.labels import find_label, match_label
from liftgate.schema.offers import new_offers
from liftgate.schema.roles import ExtraColumns
from liftgate.schema.rows import column_key

# A number, or the name of the column that holds each person's.
PriceSource = float | str
# Raises an error about the people whom the flags mark, if any: (column, flags, problem).
Refuse = Callable[[str, Flags, str], None]

# A batch this near to `list_size` is a whole list, and may use all of each total.
_WHOLE_LIST = 0.9
# Few enough that a table of them stays in the processor's cache.
_BLOCK_ROWS = 2048


@dataclass(frozen=True)
class Economics:
    """`PolicySettings` for given arms. Tuples of terms have an entry for each, control first."""

    arms: tuple[str, ...]
    outcome_value: PriceSource
    costs: tuple[PriceSource, ...]
    per_outcome: tuple[PriceSource, ...]
    # Arms, each with the true/false column that allows it: the policy's, and the experiment's.
    policy_eligible: tuple[tuple[str, str], ...] = ()
    data_eligible: tuple[tuple[str, str], ...] = ()
    # Arms that nobody may get: those that `data.arms` leaves out, and those in `policy.closed`.
    closed: tuple[str, ...] = ()
    policy_closed: tuple[str, ...] = ()
    budget: float | None = None
    max_share: float | None = None
    capacity: tuple[tuple[str, int], ...] = ()
    total_budget: float | None = None
    list_size: int | None = None
    guardrails: tuple[Guardrail, ...] = ()
    cooldown: str | None = None
    global_holdout: float | None = None
    # From the log: the people in its latest wave, and the sign of a column of values.
    latest_wave: int | None = None
    value_sign: int = 1

    @classmethod
    def of(
        cls,
        settings: PolicySettings,
        arms: Sequence[str],
        data_eligible: Mapping[str, str] | None = None,
    ) -> "Economics":
        def by_arm(entries: Mapping[str, Any], setting: str) -> tuple[tuple[str, Any], ...]:
            places = {find_label(arm, arms, setting): entry for arm, entry in entries.items()}
            if len(places) < len(entries):
                raise SettingsError(f"{setting} names one arm twice. Keep one entry for each.")
            if 0 in places and setting != "policy.costs":
                raise SettingsError(
                    f"{setting} names control, {arms[0]!r}, which is what people get when no other "
                    "arm may go to them. Remove that entry."
                )
            return tuple((arms[place], places[place]) for place in sorted(places))

        costs = dict(by_arm(settings.costs, "policy.costs"))
        eligible = dict(settings.eligible)
        for_all = [(EVERY_ARM, eligible.pop(EVERY_ARM))] if EVERY_ARM in eligible else []
        closed = by_arm(dict.fromkeys(settings.closed), "policy.closed")
        return cls(
            arms=tuple(arms),
            outcome_value=_term(settings.outcome_value),
            costs=tuple(_term(costs[arm].fixed) if arm in costs else 0.0 for arm in arms),
            per_outcome=tuple(_term(costs[a].per_outcome) if a in costs else 0.0 for a in arms),
            policy_eligible=(*for_all, *by_arm(eligible, "policy.eligible")),
            data_eligible=by_arm(data_eligible or {}, "data.eligible"),
            policy_closed=tuple(arm for arm, _ in closed),
            budget=settings.budget,
            max_share=settings.max_share,
            capacity=by_arm(settings.capacity, "policy.capacity"),
            total_budget=settings.total_budget,
            list_size=settings.list_size,
            guardrails=settings.guardrail_list,
            cooldown=settings.cooldown,
            global_holdout=settings.global_holdout or None,
        )

    @classmethod
    def for_experiment(cls, settings: PolicySettings, experiment: Experiment) -> "Economics":
        """With what the experiment adds: who was eligible, and the size of a list."""
        settings.require_costs_for_budgets()
        settings.require_columns_for_contact_rules(experiment.settings)
        for outcome in settings.guardrails:
            if column_key(outcome) == column_key(experiment.settings.outcome):
                raise SettingsError(
                    f"policy.guardrails names {outcome!r}, the outcome that the policy is for. "
                    "A guardrail is another column."
                )
        settings = settings.without_arms(new_offers(experiment.settings.offers, experiment.arms))
        drawn = experiment.settings.eligible
        known = {a: c for a, c in drawn.items() if match_label(a, experiment.arms) is not None}
        economics = cls.of(settings, experiment.arms, known)
        economics = replace(economics, latest_wave=experiment.log_waves[-1])
        if isinstance(economics.outcome_value, str):
            experiment = experiment.carrying(economics.extra_columns)
            values = economics.context_of(experiment)[economics.outcome_value]
            economics = replace(
                economics, value_sign=1 if experiment.cells.count @ values >= 0 else -1
            )
        return economics

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Economics":
        """The inverse of `dataclasses.asdict`."""

        def frozen(value: Any) -> Any:
            return tuple(map(frozen, value)) if isinstance(value, list) else value

        fields = {name: frozen(value) for name, value in stored.items()}
        fields["guardrails"] = tuple(Guardrail(**entry) for entry in fields.get("guardrails", ()))
        return cls(**fields)

    @cached_property
    def settings(self) -> PolicySettings:
        def amount(term: PriceSource) -> object:
            return {"column": term} if isinstance(term, str) else term

        costs = zip(self.arms, self.costs, self.per_outcome, strict=True)
        return PolicySettings.parse(
            {
                "outcome_value": amount(self.outcome_value),
                "costs": {
                    arm: {"fixed": amount(fixed), "per_outcome": amount(each)}
                    for arm, fixed, each in costs
                    if fixed or each
                },
                "eligible": dict(self.policy_eligible),
                "budget": self.budget,
                "max_share": self.max_share,
                "capacity": self.capacities,
                "total_budget": self.total_budget,
                "list_size": self.list_size,
                "guardrails": {rail.outcome: rail.setting for rail in self.guardrails},
                "closed": self.policy_closed,
                "cooldown": self.cooldown,
                "global_holdout": self.global_holdout,
            }
        )

    @property
    def direction(self) -> int:
        """1 where a higher outcome is better, and -1 where a lower one is."""
        value = self.outcome_value
        return self.value_sign if isinstance(value, str) else 1 if value > 0 else -1

    @property
    def eligible(self) -> tuple[tuple[str, str], ...]:
        """Each arm with each true/false column that it needs."""
        return tuple(
            (arm, column)
            for named, column in (*self.data_eligible, *self.policy_eligible)
            for arm in (self.arms[1:] if named == EVERY_ARM else [named])
        )

    @property
    def closed_arms(self) -> dict[str, str]:
        """The arms that nobody may get, each with the setting that says so."""
        return {
            **dict.fromkeys(self.arms[1:] if self.max_share == 0 else (), "policy.max_share"),
            **{arm: f"policy.capacity.{arm}" for arm, people in self.capacity if not people},
            **dict.fromkeys(self.policy_closed, "policy.closed"),
            **dict.fromkeys(self.closed, "data.arms"),
        }

    @property
    def has_contact_rules(self) -> bool:
        return bool(self.cooldown or self.global_holdout)

    @property
    def capacities(self) -> dict[str, int]:
        return dict(self.capacity)

    @cached_property
    def extra_columns(self) -> ExtraColumns:
        return self.settings.extra_columns | ExtraColumns(
            {column: "flag" for _, column in self.eligible}
        )

    @property
    def is_plain(self) -> bool:
        """Whether the main effects and eligibility are all that sets people apart."""
        by_person = any(isinstance(term, str) for term in (self.outcome_value, *self.costs))
        return not (by_person or any(self.per_outcome) or self.guardrails)

    @property
    def has_totals(self) -> bool:
        return bool(self.capacity) or self.total_budget is not None

    @property
    def is_limited(self) -> bool:
        capped = self.max_share is not None and self.max_share < 1
        return capped or self.budget is not None or self.has_totals or bool(self.guardrails)

    @property
    def people_in_list(self) -> int | None:
        """What totals are spread over. None if there are no totals, or it is not known."""
        return (self.list_size or self.latest_wave) if self.has_totals else None

    def is_whole_list(self, batch: float) -> bool:
        return self.has_totals and batch >= _WHOLE_LIST * (self.people_in_list or 0)

    def role_of(self, column: str) -> str:
        """The setting that names a column of `extra_columns.context`."""
        roles: dict[str, list[PriceSource]] = {
            "policy.outcome_value": [self.outcome_value],
            "policy.costs": [*self.costs, *self.per_outcome],
            "policy.eligible": [name for _, name in self.policy_eligible],
        }
        return next((role for role, names in roles.items() if column in names), "data.eligible")

    def context_of(self, experiment: Experiment, possible: Flags | None = None) -> Context:
        def refuse(column: str, faulty: Flags, problem: str) -> None:
            if people := experiment.cells.count[faulty].sum():
                raise DataError(f"Column {column!r}, in {people:,.0f} rows: the value {problem}")

        context = {name: experiment.context(name) for name in self.extra_columns.context}
        self.check(context, refuse, possible)
        return context

    def check(self, context: Context, refuse: Refuse, possible: Flags | None = None) -> None:
        """Refuse a missing value or cost, and a negative cost, where it could decide an arm. The
        arms that are `possible` (people × arms) are by default those allowed."""
        if isinstance(name := self.outcome_value, str):
            refuse(
                name, np.isnan(context[name]), "is missing. Fill in policy.outcome_value's column."
            )
        for place, arm in enumerate(self.arms):
            for name in (self.costs[place], self.per_outcome[place]):
                if isinstance(name, str):
                    allowed = (self._allowed(context) if possible is None else possible)[:, place]
                    refuse(
                        name,
                        np.isnan(context[name]) & allowed,
                        f"is missing, and policy.costs needs it for {arm!r}. Fill it in, or rule "
                        "these people out with policy.eligible.",
                    )
                    refuse(
                        name,
                        (context[name] < 0) & allowed,
                        f"is negative, and policy.costs takes it as a cost of {arm!r}. Correct it.",
                    )

    def prices(self, experiment: Experiment, possible: Flags | None = None) -> Prices:
        """For the experiment's cells and arms. An arm that is not among `arms` is not allowed.
        Where an arm was not `possible` (cells × the experiment's arms), its cost may be missing."""
        if possible is not None:
            places = (match_label(arm, experiment.arms) for arm in self.arms)
            possible = np.column_stack([possible[:, p or 0] & (p is not None) for p in places])
        prices = self.prices_in(self.context_of(experiment, possible))
        if experiment.arms == self.arms:
            return prices
        return prices.of_arms([match_label(arm, self.arms) for arm in experiment.arms])

    def prices_in(self, context: Context) -> Prices:
        per_outcome = _table(self.per_outcome, context)
        worth = _table([self.outcome_value], context) - per_outcome
        return Prices(worth, _table(self.costs, context), self._allowed(context), per_outcome)

    def _allowed(self, context: Context) -> Flags:
        rows = max((len(context[column]) for _, column in self.eligible), default=1)
        allowed = np.ones((rows, len(self.arms)), dtype=bool)
        for arm, column in self.eligible:
            allowed[:, self.arms.index(arm)] &= context[column] == 1
        for arm in self.closed_arms:
            allowed[:, self.arms.index(arm)] = False
        return allowed

    def offers(self, forecast: Forecast, context: Context) -> Offers:
        worth, spend = _table([self.outcome_value], context), _table(self.costs, context)
        if any(self.per_outcome):
            assert forecast.levels is not None
            spend = spend + _table(self.per_outcome, context) * forecast.levels
        allowed = self._allowed(context)
        rows = np.broadcast_shapes(*(t.shape for t in (worth, forecast.effects, spend, allowed)))[0]
        # Column by column, as the solver reads them.
        gains = np.empty((rows, len(self.arms)), order="F")
        for block in blocks(rows, _BLOCK_ROWS):
            value, cost = (
                rows_of(worth, block) * rows_of(forecast.effects, block),
                rows_of(spend, block),
            )
            gains[block] = snap(value) - snap(cost - cost[:, :1])
        np.copyto(gains, -np.inf, where=~allowed)
        harms = {
            rail.outcome: rail.direction * forecast.side_effects[rail.outcome]
            for rail in self.guardrails
            if rail.outcome in forecast.side_effects
        }
        return Offers(gains, spend, harms)

    def problem(self, offers: Offers, count: Floats, batch: int | None = None) -> AllocationProblem:
        """The programme for `count` people with each row of `offers`. They are a `batch` of so many
        whole people, or else stand for a list."""
        people = float(count.sum())
        size = batch or self.people_in_list or people
        in_list, arms = max(self.people_in_list or size, size), self.arms
        limits = []
        if self.budget is not None or self.total_budget is not None:
            each = np.inf if self.budget is None else self.budget
            total = np.inf if self.total_budget is None else self.total_budget
            control = offers.spend[:, 0]
            base = float(control[0] if len(control) == 1 else (count * control).sum() / people)
            setting = "policy.budget" if each <= total / size else "policy.total_budget"
            bounds = min(each, total / size) - base, max(min(each, total / in_list) - base, 0.0)
            extra = offers.spend - control[:, None] if control.any() else offers.spend
            limits.append(Limit(SPEND, setting, extra, *bounds))
        if (share := self.max_share) is not None and share < 1:
            share = whole(share * batch) / batch if batch else share
            limits.append(Limit(TREATED, "policy.max_share", treated_use(len(arms)), share, share))
        for arm, most in self.capacity:
            name, use = f"capacity.{arm}", np.eye(1, len(arms), self.arms.index(arm))
            limits.append(Limit(name, f"policy.{name}", use, most / size, most / in_list))
        for rail in self.guardrails:
            if (harm := offers.harms.get(rail.outcome)) is not None:
                name = f"guardrails.{rail.outcome}"
                limits.append(Limit(name, f"policy.{name}", harm, rail.limit, rail.limit, False))
        gains = np.broadcast_to(offers.gains, (len(count), len(arms)))
        return AllocationProblem(gains, count, tuple(limits), self.cheapest_first)

    @cached_property
    def cheapest_first(self) -> tuple[int, ...]:
        costs = [np.inf if isinstance(cost, str) else cost for cost in self.costs]
        return tuple(sorted(range(1, len(costs)), key=costs.__getitem__))

    def averaged(self, experiment: Experiment) -> "Economics":
        """With the same mean value and costs for everybody, for a method that trains on prices.
        The cost per outcome is taken at each arm's mean outcome."""
        if self.is_plain:
            return self
        count, prices = experiment.cells.count, self.prices(experiment)
        value = np.broadcast_to((prices.worth + prices.per_outcome)[:, 0], count.shape)
        spend = prices.cost + prices.per_outcome * np.nan_to_num(AverageEffects(experiment).means)
        people = count[:, None] * prices.allowed
        costs = (people * spend).sum(axis=0) / np.maximum(people.sum(axis=0), 1)
        return replace(
            self,
            outcome_value=float(np.average(value, weights=count)) or float(self.direction),
            costs=tuple(costs.tolist()),
            per_outcome=(0.0,) * len(self.arms),
            guardrails=(),
        )

    def untargeted(self, experiment: Experiment, effects: Floats | None = None) -> Offers:
        """Offers to the experiment's cells from the arms' average `effects`, with no model. Spend
        is right on average over any people, however they were chosen, but not cell by cell."""
        cells, averages, levels = experiment.cells, AverageEffects(experiment), None
        if any(self.per_outcome):
            levels = np.tile(np.nan_to_num(averages.means), (len(cells), 1))
            own = np.arange(len(cells)), cells.arm
            levels[own] += (cells.mean - levels[own]) / experiment.propensity
        effects = np.zeros(len(self.arms)) if effects is None else effects
        return self.offers(Forecast(effects[None], levels), self.context_of(experiment))

    def within_limits(self, shares: Floats, experiment: Experiment) -> Floats:
        """`shares` ((cells or 1) × arms) with control in place of forbidden arms, and for a random
        part of the others where a budget, cap or capacity is exceeded."""
        offers = self.untargeted(experiment)
        treated = (np.atleast_2d(shares) * offers.allowed)[:, 1:]
        problem = self.problem(offers, experiment.cells.count)
        treated = treated * problem.affordable_share(
            problem.usage_of_shares(np.pad(treated, ((0, 0), (1, 0))))
        )
        return np.column_stack([np.maximum(1 - treated.sum(axis=1), 0), treated])

    def best_single_arm(self, experiment: Experiment, effects: Floats) -> int:
        """The arm that earns most when it goes to a random share, as far as the limits allow."""
        offers = self.untargeted(experiment, np.nan_to_num(effects))
        return self.problem(offers, experiment.cells.count).best_single_arm()


def _term(amount: Amount) -> PriceSource:
    return amount.column if isinstance(amount, FromColumn) else amount


def _table(terms: Sequence[PriceSource], context: Context) -> Floats:
    """(People or 1) × terms."""
    table = np.array([[0.0 if isinstance(term, str) else term for term in terms]])
    columns = {place: context[term] for place, term in enumerate(terms) if isinstance(term, str)}
    if columns:
        table = table.T.repeat(len(next(iter(columns.values()))), axis=1).T
    for place, values in columns.items():
        # A cost may be missing only where its arm is not allowed.
        table[:, place] = np.nan_to_num(values)
    return table
