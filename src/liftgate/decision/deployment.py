"""A version as it is used today. Scoring, monitoring, serving and explaining all go through it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from liftgate.core.errors import SettingsError
from liftgate.decision.exploring import require_share
from liftgate.decision.people import Record
from liftgate.decision.policy import Policy
from liftgate.decision.pricing import leaving_room
from liftgate.decision.settings import PolicySettings
from liftgate.decision.single import Choice, choices
from liftgate.schema.labels import match_label
from liftgate.schema.rows import column_key
from liftgate.schema.settings import DataSettings


@dataclass(frozen=True, eq=False)
class Deployment:
    number: int
    # At today's arms, prices and limits, and reading values as today's settings say.
    policy: Policy
    # Today's `data:` section.
    data: DataSettings
    # Sentences on where today's settings differ from those that the version was trained with.
    changes: tuple[str, ...] = ()
    # Whether arms, prices and limits are those that its promise rests on.
    is_on_trained_terms: bool = True

    @classmethod
    def of(
        cls, number: int, trained: Policy, data: DataSettings, settings: PolicySettings
    ) -> "Deployment":
        others = (arm for arm in data.arms or () if match_label(arm, [data.control]) is None)
        arms = (data.control, *others) if data.arms else None
        try:
            if match_label(data.control, trained.arms) != 0:
                raise SettingsError(
                    f"data.control is {data.control!r}, but its effects are over "
                    f"{trained.arms[0]!r}. Train and promote a new version, or restore the control."
                )
            policy = trained.under(settings, arms, data.eligible)
            same_outcome = column_key(data.outcome) == column_key(trained.outcome)
            if not same_outcome and _outcome_prices(policy) != _outcome_prices(trained):
                raise SettingsError(
                    f"It predicts {trained.outcome!r}, but the prices are for {data.outcome!r}. "
                    "Train and promote a new version, or restore the outcome and its value."
                )
        except SettingsError as error:
            raise SettingsError(f"Version {number} cannot follow params.yaml. {error}") from None
        schema, id_column = policy.schema.under(data.spelling), data.id or policy.id_column
        policy = replace(policy, schema=schema, id_column=id_column)
        changes = _changes(trained, policy) + _passed_over(policy, settings)
        # A guardrail that is added later changes no decision.
        then, today = (replace(each.economics, guardrails=()) for each in (trained, policy))
        return cls(number, policy, data, changes, then == today)

    def decide_each(self, records: Sequence[Record], explore: float = 0.0) -> list[Choice]:
        """Predict for these people at once. Each is then decided alone, by `Choice.decide`."""
        if explore not in self._exploring:
            require_share(explore)
            self._exploring[explore] = leaving_room(self.policy, explore)
        return choices(self._exploring[explore], records, explore, self.number)

    @cached_property
    def _exploring(self) -> dict[float, Policy]:
        return {}


def _outcome_prices(policy: Policy) -> object:
    return policy.economics.outcome_value, policy.economics.per_outcome


def _passed_over(policy: Policy, settings: PolicySettings) -> tuple[str, ...]:
    """A wrong name in a rule would otherwise leave its arm open to all, unnoticed."""
    return tuple(
        f"policy.{key} names {arm!r}, which is no arm of this version, so that entry does nothing."
        for key in ("costs", "eligible", "capacity")
        for arm in getattr(settings, key)
        if match_label(arm, policy.arms) is None
    )


def _changes(trained: Policy, policy: Policy) -> tuple[str, ...]:
    then, today, changes = trained.economics, policy.economics, []
    keys = [key for key, value in today.settings if value != getattr(then.settings, key)]
    named = [f"policy.{key}" for key in keys if key != "guardrails"]
    named += ["data.eligible"] * (today.data_eligible != then.data_eligible)
    if named:
        changes.append(f"Changed since this version was trained, and applied: {', '.join(named)}.")
    changes += [f"Nobody gets {arm!r}, which data.arms leaves out." for arm in today.closed]
    if policy.fixed != trained.fixed:
        changes.append(f"Nobody gets {trained.best_arm!r}, which does not pay at today's prices.")
    changes += [
        f"This version was not trained for the guardrail on {rail.outcome!r}, and may break it."
        for rail in today.guardrails
        if rail.outcome not in policy.side_models.guardrails
    ]
    return tuple(changes)
