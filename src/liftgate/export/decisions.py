"""From scores to an arm in SQL, as `Economics.offers` and `PriceRule.picks` do it in Python."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from liftgate.allocation.problem import SPEND
from liftgate.allocation.shadow_prices import PriceRule
from liftgate.decision import PricedModel
from liftgate.decision.side_models import Calibration
from liftgate.export.columns import ColumnReader
from liftgate.models import expressions as sql
from liftgate.models.expressions import Condition, Value

# Prices by person are 32-bit floats, and `snap` rounds gains to 30 bits.
_PRICE_BITS, _GAIN_BITS = 24, 30


@dataclass(frozen=True)
class SqlDecision:
    """One person's decision at the stored shadow prices. Lists have an entry for each arm."""

    policy: PricedModel
    reader: ColumnReader
    features: Sequence[Value]
    scores: Sequence[Value]

    def picks(self, labels: Sequence[Value]) -> list[Value]:
        """For each of the policy's price rules, the label of the arm that it picks."""
        return [self._pick(rule, labels) for rule in self.policy.shadow_prices.rules]

    def _pick(self, rule: PriceRule, labels: Sequence[Value]) -> Value:
        offers = self._gains
        for resource, use in self._uses.items():
            charges = [sql.product(each, rule.prices.get(resource, 0.0)) for each in use]
            offers = list(map(sql.difference, offers, charges))
        allowed, order = self._allowed, self.policy.economics.cheapest_first
        branches = [(self._lacks_a_price, labels[0])]
        for place, arm in enumerate(order):
            beats_the_rest = (
                sql.any_of(
                    sql.negation(allowed[other]), sql.exceeds(offers[arm], offers[other], True)
                )
                for other in order[place + 1 :]
            )
            pays = sql.exceeds(offers[arm], rule.hurdle)
            branches.append((sql.all_of(allowed[arm], pays, *beats_the_rest), labels[arm]))
        return sql.case(branches, labels[0])

    @cached_property
    def _allowed(self) -> list[Condition]:
        economics = self.policy.economics
        needs = [(arm, self.reader.flag(column)) for arm, column in economics.eligible]
        return [
            arm not in economics.closed_arms and sql.all_of(*(f for a, f in needs if a == arm))
            for arm in economics.arms
        ]

    @cached_property
    def _lacks_a_price(self) -> Condition:
        """Whether the value is missing, or a cost of an arm that the person may have."""
        economics = self.policy.economics
        needed: list[tuple[Condition, float | str]] = [(True, economics.outcome_value)]
        for costs in (economics.costs, economics.per_outcome):
            needed += zip(self._allowed, costs, strict=True)
        columns = ((when, name) for when, name in needed if isinstance(name, str))
        return sql.any_of(
            *(sql.all_of(when, sql.is_missing(self.reader.number(name))) for when, name in columns)
        )

    def _price(self, source: float | str) -> Value:
        if isinstance(source, str):
            return _rounded(self.reader.number(source), _PRICE_BITS)
        return float(source)

    @cached_property
    def _extra_spend(self) -> list[Value]:
        """Over control's."""
        economics, level = self.policy.economics, self.policy.side_models.level
        spend = list(map(self._price, economics.costs))
        if any(economics.per_outcome):
            assert level is not None
            effects = _calibrated(self.scores, level.calibrations)
            baselines = level.model.describe(self.features)
            for arm, source in enumerate(economics.per_outcome):
                outcome = sql.total([baselines[arm % len(baselines)], effects[arm]])
                if level.floor is not None:
                    outcome = sql.at_least(outcome, level.floor)
                spend[arm] = sql.total([spend[arm], sql.product(self._price(source), outcome)])
        return [sql.difference(each, spend[0]) for each in spend]

    @cached_property
    def _gains(self) -> list[Value]:
        policy = self.policy
        if policy.fixed is not None:
            return [1.0 if arm == policy.fixed else -1.0 for arm in range(len(policy.arms))]
        worth = self._price(policy.economics.outcome_value)
        effects = _calibrated(self.scores, policy.calibrations)
        return [
            sql.difference(
                _rounded(sql.product(worth, effect), _GAIN_BITS), _rounded(cost, _GAIN_BITS)
            )
            for effect, cost in zip(effects, self._extra_spend, strict=True)
        ]

    @cached_property
    def _uses(self) -> dict[str, Sequence[Value]]:
        """By resource, how much of it each arm takes. Being treated at all is the hurdle."""
        policy = self.policy
        uses: dict[str, Sequence[Value]] = {SPEND: self._extra_spend}
        for name in policy.economics.settings.capacity:
            uses[f"capacity.{name}"] = [float(arm == name) for arm in policy.arms]
        for rail in policy.economics.guardrails:
            if side := policy.side_models.guardrails.get(rail.outcome):
                effects = _calibrated(side.model.describe(self.features), side.calibrations)
                terms = zip(effects, side.shifts, policy.slack[rail.outcome], strict=True)
                uses[f"guardrails.{rail.outcome}"] = [
                    sql.total([sql.product(sql.total([effect, shift]), rail.direction), slack])
                    for effect, shift, slack in terms
                ]
        return uses


def _calibrated(scores: Sequence[Value], curves: tuple[Calibration, ...]) -> Sequence[Value]:
    if not curves:
        return scores
    pairs = zip(scores[1:], curves, strict=True)
    return [0.0, *(sql.interpolated(score, c.scores, c.effects) for score, c in pairs)]


def _rounded(value: Value, bits: int) -> Value:
    """To so many significant bits, by Veltkamp's splitting, so that Python's ties are ties here."""
    large = sql.product(value, 2.0 ** (53 - bits) + 1)
    return sql.difference(large, sql.difference(large, value))
