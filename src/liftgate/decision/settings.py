"""The `policy:` section: what outcomes are worth, what arms cost, and the limits."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from liftgate.core.errors import SettingsError
from liftgate.core.settings import Name, Settings
from liftgate.schema.labels import match_label
from liftgate.schema.roles import ExtraColumns
from liftgate.schema.rows import column_key
from liftgate.schema.settings import DataSettings, parse_duration

# In `eligible`, every arm but control.
EVERY_ARM = "*"


class FromColumn(Settings):
    """A number that each person has in a column."""

    column: Name


def _number_or_column(given: Any) -> object:
    """One message for a wrong entry, in place of one for each form that it might have had."""
    if isinstance(given, FromColumn):
        return given
    if isinstance(given, Mapping) and list(given) == ["column"]:
        return FromColumn(column=given["column"])
    with suppress(TypeError, ValueError):
        if math.isfinite(number := float(given)):
            return number
    column = given if isinstance(given, str) else "NAME"
    raise ValueError(f"write a number or {{column: {column:.40}}}, not {given!r:.80}.")


def _refuse_negative(amount: float | FromColumn) -> float | FromColumn:
    if isinstance(amount, float) and amount < 0:
        raise ValueError(f"a cost cannot be negative, and this is {amount:g}.")
    return amount


Value = Annotated[float | FromColumn, BeforeValidator(_number_or_column)]
Amount = Annotated[Value, AfterValidator(_refuse_negative)]


class Cost(Settings):
    fixed: Amount = 0.0
    # Paid on each unit of outcome under the arm, whether or not the arm caused it.
    per_outcome: Amount = 0.0

    @model_validator(mode="before")
    @classmethod
    def _take_a_lone_amount_as_fixed(cls, given: object) -> object:
        in_parts = isinstance(given, cls) or (isinstance(given, Mapping) and "column" not in given)
        return given if in_parts else {"fixed": given}


class GuardrailSettings(Settings):
    max_increase: float | None = Field(default=None, ge=0)
    max_decrease: float | None = Field(default=None, ge=0)

    @model_validator(mode="after")
    def _require_one_direction(self) -> Self:
        if (self.max_increase is None) == (self.max_decrease is None):
            raise ValueError("give either max_increase or max_decrease.")
        return self


@dataclass(frozen=True)
class Guardrail:
    outcome: str
    # 1 where an increase is the harm, and -1 where a decrease is.
    direction: int
    # The most harm per person of the list, against control for all.
    limit: float


class PolicySettings(Settings):
    outcome_value: Value = 1.0
    costs: dict[Name, Cost] = Field(default_factory=dict)
    eligible: dict[Name, Name] = Field(default_factory=dict)
    budget: float | None = Field(default=None, ge=0)
    max_share: float | None = Field(default=None, ge=0, le=1)
    capacity: dict[Name, Annotated[int, Field(ge=0)]] = Field(default_factory=dict)
    total_budget: float | None = Field(default=None, ge=0)
    list_size: int | None = Field(default=None, ge=1)
    guardrails: dict[Name, GuardrailSettings] = Field(default_factory=dict)
    closed: tuple[Name, ...] = ()
    cooldown: Name | None = None
    global_holdout: float | None = Field(default=None, ge=0, lt=1)

    @field_validator("outcome_value")
    @classmethod
    def _refuse_zero(cls, value: float | FromColumn) -> float | FromColumn:
        if value == 0:
            raise ValueError("must not be 0; make it negative where a lower outcome is better.")
        return value

    @field_validator("closed", mode="before")
    @classmethod
    def _take_a_lone_arm_as_a_list(cls, given: object) -> object:
        if given is None:
            return ()
        return [given] if isinstance(given, str | int | float) else given

    @field_validator("cooldown")
    @classmethod
    def _require_a_duration(cls, given: str | None) -> str | None:
        return given if given is not None and parse_duration(given) else None

    @property
    def cooldown_span(self) -> timedelta | None:
        return None if self.cooldown is None else parse_duration(self.cooldown)

    @property
    def arms_named(self) -> dict[str, list[str]]:
        """By setting, the arms that it names."""
        keys = ("costs", "eligible", "capacity", "closed")
        return {f"policy.{k}": [arm for arm in getattr(self, k) if arm != EVERY_ARM] for k in keys}

    def updated(self, keys: Mapping[str, Any]) -> Self:
        """With other values for some keys. None puts a key back to its default."""
        unset = {key for key in type(self).model_fields if keys.get(key, "") is None}
        given = self.model_dump() | dict(keys)
        return self.parse({key: given[key] for key in given if key not in unset}, "policy")

    def without_arms(self, arms: Sequence[str]) -> Self:
        """Without the entries that name one of `arms`."""

        def kept(name: str) -> bool:
            return match_label(name, arms) is None

        left = {
            key: {name: entry for name, entry in getattr(self, key).items() if kept(name)}
            for key in ("costs", "eligible", "capacity")
        }
        return self.model_copy(update={**left, "closed": tuple(filter(kept, self.closed))})

    def require_usable_with(self, data: DataSettings) -> None:
        self.require_costs_for_budgets()
        for outcome in self.guardrails:
            if column_key(outcome) == column_key(data.outcome):
                raise SettingsError(
                    f"policy.guardrails names {outcome!r}, the outcome that the policy is for. "
                    "A guardrail is another column."
                )
        if self.cooldown and not (data.id and data.time):
            raise SettingsError(
                "policy.cooldown needs to know who was contacted, and when. Set data.id and "
                "data.time, or remove it."
            )
        if self.global_holdout and not data.unit_columns:
            raise SettingsError(
                "policy.global_holdout picks its people by their id. Set data.id, or remove it."
            )

    @property
    def guardrail_list(self) -> tuple[Guardrail, ...]:
        return tuple(
            Guardrail(outcome, -1, rail.max_decrease or 0.0)
            if rail.max_increase is None
            else Guardrail(outcome, 1, rail.max_increase)
            for outcome, rail in sorted(self.guardrails.items())
        )

    @property
    def extra_columns(self) -> ExtraColumns:
        """The columns that this section names."""
        amounts = (self.outcome_value, *self._cost_parts)
        numbers = ExtraColumns({a.column: "number" for a in amounts if isinstance(a, FromColumn)})
        return numbers | ExtraColumns(
            dict.fromkeys(self.eligible.values(), "flag"), (*self.guardrails,)
        )

    @property
    def _cost_parts(self) -> list[Amount]:
        return [part for cost in self.costs.values() for part in (cost.fixed, cost.per_outcome)]

    def require_costs_for_budgets(self) -> None:
        for name, budget in (("budget", self.budget), ("total_budget", self.total_budget)):
            if budget is not None and not any(self._cost_parts):
                raise SettingsError(
                    f"policy.{name} limits spending, but no arm has a cost. Set policy.costs, or "
                    "limit the people treated with policy.max_share or policy.capacity."
                )
