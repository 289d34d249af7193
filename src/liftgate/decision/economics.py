"""What outcomes are worth, what arms cost, who may get them, and how much may be used."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from liftgate.allocation.problem import SPEND, TREATED, AllocationProblem, Limit, treated_use, whole
from liftgate.core.arrays import Flags, Floats
from liftgate.core.errors import DataError, SettingsError
from liftgate.decision.offers import Context, Forecast, Offers, Prices
from liftgate.decision.settings import (
    EVERY_ARM,
    Amount,
    Cost,
    FromColumn,
    Guardrail,
    PolicySettings,
)
from liftgate.experiment import CompressedLog
from liftgate.schema.labels import find_label, match_label
from liftgate.schema.offers import new_offers
from liftgate.schema.roles import ExtraColumns

# A number, or the name of the column that holds each person's.
PriceSource = float | str
# Raises an error about the people whom the flags mark, if any: (column, flags, problem).
RefuseColumn = Callable[[str, Flags, str], None]
Entry = TypeVar("Entry")

# A batch this near to `list_size` is a whole list, and may use all of each total.
_WHOLE_LIST = 0.9


@dataclass(frozen=True)
class Economics:
    """The `policy:` section applied to given arms. Control comes first, also in each price."""

    arms: tuple[str, ...]
    # With arms spelled and ordered as in `arms`.
    settings: PolicySettings
    # Arms, each with the true/false column that allowed it in the experiment.
    data_eligible: dict[str, str] = field(default_factory=dict)
    # The arms that `data.arms` leaves out, or that the rows could not compare with control.
    closed: tuple[str, ...] = ()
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
        """Settings that mean the same give equal results, however they spell the arms."""
        costs = _by_arm(settings.costs, arms, "policy.costs")
        spelled = {
            "costs": {arm: cost for arm, cost in costs.items() if cost != Cost()},
            "eligible": _by_arm(settings.eligible, arms, "policy.eligible"),
            "capacity": _by_arm(settings.capacity, arms, "policy.capacity"),
            "closed": tuple(_by_arm(dict.fromkeys(settings.closed), arms, "policy.closed")),
            "global_holdout": settings.global_holdout or None,
        }
        drawn = _by_arm(data_eligible or {}, arms, "data.eligible")
        return cls(tuple(arms), settings.model_copy(update=spelled), drawn)

    @classmethod
    def for_experiment(cls, settings: PolicySettings, experiment: CompressedLog) -> "Economics":
        """With what the experiment adds: who was eligible, and the size of a list."""
        data, arms = experiment.settings, experiment.arms
        settings.require_usable_with(data)
        settings = settings.without_arms(new_offers(data.offers, arms))
        economics = cls.of(settings, arms, _of_known_arms(data.eligible, arms))
        sign = 1
        if isinstance(column := economics.outcome_value, str):
            wide = experiment.carrying(economics.extra_columns)
            sign = 1 if wide.cells.count @ economics.context_of(wide)[column] >= 0 else -1
        return replace(economics, latest_wave=experiment.log_waves[-1], value_sign=sign)

    def under(
        self, settings: PolicySettings, arms: Sequence[str] | None, data_eligible: Mapping[str, str]
    ) -> "Economics":
        """At today's settings. Arms that are new today are passed over, and those that are no
        longer among `arms` are closed."""
        own, arms = self.arms, arms or self.arms
        if match_label(arms[0], own) != 0:
            raise SettingsError(
                f"Control is {arms[0]!r}, but this policy's effects are over {own[0]!r}. "
                "Train and promote a new one, or restore data.control."
            )
        settings.require_costs_for_budgets()
        named = settings.arms_named | {"data.eligible": list(data_eligible)}
        for setting, names in named.items():
            _refuse_misspellings(setting, names, own, arms)
        new = {name for names in named.values() for name in names if match_label(name, own) is None}
        today = Economics.of(settings.without_arms([*new]), own, _of_known_arms(data_eligible, own))
        return replace(
            today,
            # The model knows nothing of an arm's effect on those who could not get it in training.
            data_eligible=self.data_eligible | today.data_eligible,
            closed=tuple(arm for arm in own if match_label(arm, arms) is None),
            latest_wave=self.latest_wave,
            value_sign=self.direction if isinstance(today.outcome_value, str) else 1,
        )

    def changing(self, **keys: Any) -> "Economics":
        """With other values for some keys of `policy:`."""
        return replace(self, settings=self.settings.model_copy(update=keys))

    @cached_property
    def outcome_value(self) -> PriceSource:
        return _source(self.settings.outcome_value)

    @cached_property
    def costs(self) -> tuple[PriceSource, ...]:
        return tuple(_source(self.settings.costs.get(a, Cost()).fixed) for a in self.arms)

    @cached_property
    def per_outcome(self) -> tuple[PriceSource, ...]:
        return tuple(_source(self.settings.costs.get(a, Cost()).per_outcome) for a in self.arms)

    @cached_property
    def guardrails(self) -> tuple[Guardrail, ...]:
        return self.settings.guardrail_list

    @property
    def direction(self) -> int:
        """1 where a higher outcome is better, and -1 where a lower one is."""
        value = self.outcome_value
        return self.value_sign if isinstance(value, str) else 1 if value > 0 else -1

    @cached_property
    def eligible(self) -> tuple[tuple[str, str], ...]:
        """Each arm with each true/false column that it needs."""
        return tuple(
            (arm, column)
            for named, column in (*self.data_eligible.items(), *self.settings.eligible.items())
            for arm in (self.arms[1:] if named == EVERY_ARM else [named])
        )

    @cached_property
    def closed_arms(self) -> dict[str, str]:
        """The arms that nobody may get, each with the setting that says so."""
        settings = self.settings
        return {
            **dict.fromkeys(self.arms[1:] if settings.max_share == 0 else (), "policy.max_share"),
            **{a: f"policy.capacity.{a}" for a, most in settings.capacity.items() if not most},
            **dict.fromkeys(settings.closed, "policy.closed"),
            **dict.fromkeys(self.closed, "data.arms"),
        }

    @cached_property
    def cheapest_first(self) -> tuple[int, ...]:
        costs = [np.inf if isinstance(cost, str) else cost for cost in self.costs]
        return tuple(sorted(range(1, len(costs)), key=costs.__getitem__))

    @cached_property
    def extra_columns(self) -> ExtraColumns:
        flags = ExtraColumns(dict.fromkeys(self.data_eligible.values(), "flag"))
        return self.settings.extra_columns | flags

    @property
    def is_plain(self) -> bool:
        """Whether the main effects and eligibility are all that sets people apart."""
        by_person = any(isinstance(term, str) for term in (self.outcome_value, *self.costs))
        return not (by_person or any(self.per_outcome) or self.guardrails)

    @property
    def has_contact_rules(self) -> bool:
        return bool(self.settings.cooldown or self.settings.global_holdout)

    @property
    def has_totals(self) -> bool:
        return bool(self.settings.capacity) or self.settings.total_budget is not None

    @property
    def is_limited(self) -> bool:
        share, budget = self.settings.max_share, self.settings.budget
        capped = share is not None and share < 1
        return capped or budget is not None or self.has_totals or bool(self.guardrails)

    @property
    def people_in_list(self) -> int | None:
        """What totals are spread over. None if there are no totals, or it is not known."""
        return (self.settings.list_size or self.latest_wave) if self.has_totals else None

    def is_whole_list(self, batch: float) -> bool:
        return self.has_totals and batch >= _WHOLE_LIST * (self.people_in_list or 0)

    def role_of(self, column: str) -> str:
        """The setting that names a column of `extra_columns.context`."""
        roles: dict[str, Sequence[PriceSource]] = {
            "policy.outcome_value": [self.outcome_value],
            "policy.costs": [*self.costs, *self.per_outcome],
            "policy.eligible": [*self.settings.eligible.values()],
        }
        return next((role for role, names in roles.items() if column in names), "data.eligible")

    def context_of(self, experiment: CompressedLog, possible: Flags | None = None) -> Context:
        def refuse(column: str, faulty: Flags, problem: str) -> None:
            if people := experiment.cells.count[faulty].sum():
                raise DataError(f"Column {column!r}, in {people:,.0f} rows: the value {problem}")

        context = {name: experiment.context(name) for name in self.extra_columns.context}
        self.check(context, refuse, possible)
        return context

    def check(self, context: Context, refuse: RefuseColumn, possible: Flags | None = None) -> None:
        """Refuse a missing value or cost, and a negative cost, where it could decide an arm. The
        arms that are `possible` (people × arms) are by default those allowed."""
        if isinstance(name := self.outcome_value, str):
            problem = "is missing. Fill in policy.outcome_value's column."
            refuse(name, np.isnan(context[name]), problem)
        for place, arm in enumerate(self.arms):
            for name in (self.costs[place], self.per_outcome[place]):
                if isinstance(name, str):
                    allowed = (self._allowed(context) if possible is None else possible)[:, place]
                    problem = (
                        f"is missing, and policy.costs needs it for {arm!r}. Fill it in, or rule "
                        "these people out with policy.eligible."
                    )
                    refuse(name, np.isnan(context[name]) & allowed, problem)
                    problem = (
                        f"is negative, and policy.costs takes it as a cost of {arm!r}. Correct it."
                    )
                    refuse(name, (context[name] < 0) & allowed, problem)

    def prices(self, experiment: CompressedLog, possible: Flags | None = None) -> Prices:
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
        sources = [self.outcome_value], self.costs, self.per_outcome
        value, cost, per_outcome = (_table(each, context) for each in sources)
        return Prices(value, cost, per_outcome, self._allowed(context))

    def _allowed(self, context: Context) -> Flags:
        rows = max((len(context[column]) for _, column in self.eligible), default=1)
        allowed = np.ones((rows, len(self.arms)), dtype=bool)
        for arm, column in self.eligible:
            allowed[:, self.arms.index(arm)] &= context[column] == 1
        for arm in self.closed_arms:
            allowed[:, self.arms.index(arm)] = False
        return allowed

    def offers(self, forecast: Forecast, context: Context) -> Offers:
        prices = self.prices_in(context)
        spend = prices.cost
        if any(self.per_outcome):
            assert forecast.levels is not None
            spend = spend + prices.per_outcome * forecast.levels
        harms = {
            rail.outcome: rail.direction * forecast.side_effects[rail.outcome]
            for rail in self.guardrails
            if rail.outcome in forecast.side_effects
        }
        return Offers(prices.net_gains(forecast.effects, spend), spend, harms)

    def problem(self, offers: Offers, count: Floats, batch: int | None = None) -> AllocationProblem:
        """The programme for `count` people with each row of `offers`. They are a `batch` of so many
        whole people, or else stand for a list."""
        settings, arms, people, limits = self.settings, self.arms, float(count.sum()), []
        size = batch or self.people_in_list or people
        in_list = max(self.people_in_list or size, size)
        if settings.budget is not None or settings.total_budget is not None:
            each = np.inf if settings.budget is None else settings.budget
            total = np.inf if settings.total_budget is None else settings.total_budget
            control = offers.spend[:, 0]
            base = float(control[0] if len(control) == 1 else (count * control).sum() / people)
            setting = "policy.budget" if each <= total / size else "policy.total_budget"
            bounds = min(each, total / size) - base, max(min(each, total / in_list) - base, 0.0)
            extra = offers.spend - control[:, None] if control.any() else offers.spend
            limits.append(Limit(SPEND, setting, extra, *bounds))
        if (share := settings.max_share) is not None and share < 1:
            share = whole(share * batch) / batch if batch else share
            limits.append(Limit(TREATED, "policy.max_share", treated_use(len(arms)), share, share))
        for arm, most in settings.capacity.items():
            name, use = f"capacity.{arm}", np.eye(1, len(arms), arms.index(arm))
            limits.append(Limit(name, f"policy.{name}", use, most / size, most / in_list))
        for rail in self.guardrails:
            if (harm := offers.harms.get(rail.outcome)) is not None:
                name = f"guardrails.{rail.outcome}"
                limits.append(Limit(name, f"policy.{name}", harm, rail.limit, rail.limit, False))
        gains = np.broadcast_to(offers.gains, (len(count), len(arms)))
        return AllocationProblem(gains, count, tuple(limits), self.cheapest_first)


def _by_arm(entries: Mapping[str, Entry], arms: Sequence[str], setting: str) -> dict[str, Entry]:
    """With arms spelled and ordered as in `arms`."""
    names = [EVERY_ARM, *arms] if setting == "policy.eligible" else list(arms)
    places = {find_label(name, names, setting): entry for name, entry in entries.items()}
    if len(places) < len(entries):
        raise SettingsError(f"{setting} names one arm twice. Keep one entry for each.")
    by_arm = {names[place]: places[place] for place in sorted(places)}
    if arms[0] in by_arm and setting != "policy.costs":
        raise SettingsError(
            f"{setting} names control, {arms[0]!r}, which is what people get when no other "
            "arm may go to them. Remove that entry."
        )
    return by_arm


def _of_known_arms(entries: Mapping[str, str], arms: Sequence[str]) -> dict[str, str]:
    return {arm: entry for arm, entry in entries.items() if match_label(arm, arms) is not None}


def _refuse_misspellings(
    setting: str, names: Sequence[str], known: Sequence[str], todays: Sequence[str]
) -> None:
    """Passing over a misspelt name would make its arm free, or open to all."""
    unnamed = [arm for arm in known if match_label(arm, names) is None]
    for name in names:
        is_new = match_label(name, known) is None and match_label(name, todays) is None
        if is_new and (meant := get_close_matches(name, unnamed, n=1, cutoff=0.75)):
            raise SettingsError(
                f"{setting}: there is no arm {name!r}. Did you mean {meant[0]!r}? "
                "If it is a new arm, list the arms in data.arms."
            )


def _source(amount: Amount) -> PriceSource:
    return amount.column if isinstance(amount, FromColumn) else amount


def _table(sources: Sequence[PriceSource], context: Context) -> Floats:
    """(People or 1) × sources."""
    table = np.array([[0.0 if isinstance(each, str) else each for each in sources]])
    columns = {place: context[each] for place, each in enumerate(sources) if isinstance(each, str)}
    if columns:
        table = table.T.repeat(len(next(iter(columns.values()))), axis=1).T
    for place, values in columns.items():
        # A cost may be missing only where its arm is not allowed.
        table[:, place] = np.where(np.isnan(values), 0.0, values)
    return table
