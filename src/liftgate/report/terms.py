"""What outcomes are worth, what arms cost and which limits hold, in words."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from liftgate.core.storage import Json
from liftgate.report.wording import PER, exactly, percent


@dataclass(frozen=True)
class DecisionTerms:
    outcome: str
    # The `policy:` and `promote:` sections, as JSON. A key that is absent has its default.
    policy: Json
    promote: Json = field(default_factory=dict)
    # `data.eligible`, which binds decisions as `policy.eligible` does.
    eligible: Json = field(default_factory=dict)
    # Of the mean, where `outcome_value` is a column.
    value_sign: int = 1

    @classmethod
    def of_figures(cls, figures: Json) -> "DecisionTerms":
        return cls(figures["outcome"], **figures["terms"])

    @classmethod
    def of_settings(cls, settings: Json) -> "DecisionTerms":
        """From the sections of params.yaml. A version's lineage has no `promote:`."""
        data = settings["data"]
        eligible = data.get("eligible") or {}
        return cls(data["outcome"], settings["policy"], settings.get("promote", {}), eligible)

    @property
    def value(self) -> Any:
        return self.policy.get("outcome_value", 1)

    @property
    def costs(self) -> Json:
        return {arm: cost for arm, cost in (self.policy.get("costs") or {}).items() if cost}

    @property
    def direction(self) -> int:
        """−1 where a lower outcome is better."""
        return self.value_sign if isinstance(self.value, dict) else -1 if self.value < 0 else 1

    @property
    def outcome_unit(self) -> str:
        return f"{'increase' if self.direction > 0 else 'reduction'} in {self.outcome}"

    @property
    def gain_unit(self) -> str:
        return "net value" if self.costs or self.value not in (1, -1) else self.outcome_unit

    @property
    def is_limited(self) -> bool:
        return bool(self.limits or self.policy.get("guardrails") or self._eligible)

    @property
    def limits(self) -> list[str]:
        policy, limits = self.policy, []
        if policy.get("budget") is not None:
            limits.append(f"Spend at most {exactly(policy['budget'])} per person on the list.")
        if policy.get("total_budget") is not None:
            limits.append(f"Spend at most {exactly(policy['total_budget'])} per list.")
        if policy.get("max_share") is not None:
            limits.append(f"Treat at most {percent(policy['max_share'])} of people.")
        for arm, people in (policy.get("capacity") or {}).items():
            limits.append(f"Give {arm} to at most {exactly(people)} people per list.")
        if limits and policy.get("list_size"):
            limits.append(f"A list has {exactly(policy['list_size'])} people.")
        return limits

    def sections(self) -> Iterator[tuple[str, list[str]]]:
        """Headings, each with its sentences."""
        yield "Value", [f"Each unit of {self.outcome} is worth {_price(self.value)}."]
        costs = [f"{arm} costs {self._cost(cost)}." for arm, cost in self.costs.items()]
        yield "Costs", costs or ["None are set, so every arm counts as free."]
        yield "Limits", self.limits or ["None on spending or on how many are treated."]
        if self._eligible:
            rules = [("Every arm but control" if a == "*" else a, c) for a, c in self._eligible]
            yield "Eligible", [f"{arm}: only where {column} is true." for arm, column in rules]
        if contact_rules := list(self._contact_rules()):
            yield "Contact rules", contact_rules
        if guardrails := self.policy.get("guardrails"):
            yield "Guardrails", [_guardrail(*entry) for entry in guardrails.items()]
        if self.promote:
            yield "To promote", self._bar

    def _contact_rules(self) -> Iterator[str]:
        if closed := self.policy.get("closed"):
            yield f"Nobody gets {' or '.join(closed)} any more."
        if cooldown := self.policy.get("cooldown"):
            yield f"After any other arm, a person gets control for {cooldown}."
        if share := self.policy.get("global_holdout"):
            yield f"A global holdout of {percent(share)} of people always gets control."

    @property
    def incumbent(self) -> str | None:
        if not (incumbent := self.promote.get("incumbent")):
            return None
        if incumbent.get("column") is not None:
            return f"the arms in the column {incumbent['column']}"
        return f"{incumbent['arm']} for all"

    @property
    def _eligible(self) -> list[tuple[str, str]]:
        rules = [*self.eligible.items(), *(self.policy.get("eligible") or {}).items()]
        return list(dict.fromkeys(rules))

    @property
    def _bar(self) -> list[str]:
        margin = self.promote["margin"]
        beat = f"gain more than {exactly(PER * margin)} per 1,000 people over" if margin else "beat"
        rival, error = self.incumbent or "control for all", percent(1 - self.promote["confidence"])
        rules = [
            f"A first version must be proven to {beat} {rival}. Over all runs, luck alone does "
            f"that at most {error} of the time."
        ]
        if margin or self.promote.get("replace", "proven") == "proven":
            rules.append(f"A later one must be proven to {beat} the version in use.")
        else:
            rules.append("A later one replaces it unless it trails it, or fails a guardrail.")
        if self.promote.get("approval") == "manual":
            rules.append("A version that passes waits for a person's approval.")
        return rules

    def _cost(self, cost: Any) -> str:
        if not isinstance(cost, dict) or "column" in cost:
            cost = {"fixed": cost}
        units = {"fixed": "per person", "per_outcome": f"per unit of {self.outcome}"}
        parts = [f"{_price(cost[part])} {unit}" for part, unit in units.items() if cost.get(part)]
        return ", plus ".join(parts) or "nothing"


def _price(price: Any) -> str:
    return f"the amount in {price['column']}" if isinstance(price, dict) else exactly(price)


def _guardrail(outcome: str, bounds: Json) -> str:
    moves = {"max_increase": "rise", "max_decrease": "fall"}
    allowed = [
        f"{move} by at most {exactly(PER * bounds[key])}"
        for key, move in moves.items()
        if bounds.get(key) is not None
    ]
    return f"{outcome} may {' and '.join(allowed)} per 1,000 people."
