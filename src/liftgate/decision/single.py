"""People who are decided one by one, at the stored prices: by `assign_one` and by the service."""

import math
import secrets
from bisect import bisect_right
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

from liftgate.allocation.exploring import Explore
from liftgate.allocation.rounding import tie_draws
from liftgate.decision.contacts import in_holdout
from liftgate.decision.people import (
    Record,
    context_of_records,
    lasting_units_of_records,
    units_of_records,
)
from liftgate.decision.priced_model import PricedModel
from liftgate.decision.propensities import probability_rule
from liftgate.schema.settings import ASSIGNED_ARM, GLOBAL_HOLDOUT, POLICY_VERSION, PROPENSITY


@dataclass(frozen=True)
class Answer:
    arm: str
    # What scoring adds to a row.
    columns: dict[str, Any]
    # The expected cost.
    spend: float


class OneByOne:
    """A policy that decides each person alone. `labels` are the columns that name its version."""

    def __init__(self, policy: PricedModel, explore: Explore, labels: Mapping[str, Any]) -> None:
        self.policy, self.explores, self.labels = policy, bool(explore), labels
        self.probabilities = probability_rule(policy, explore)

    def choices(self, records: Sequence[Record]) -> "list[Choice]":
        if not len(records):
            return []
        group = _Group(self, records)
        return [Choice(group, row) for row in range(len(records))]


class _Group:
    """People predicted together. Lists are rows × arms: quicker to read than arrays."""

    def __init__(self, by: OneByOne, records: Sequence[Record]) -> None:
        policy = by.policy
        self.by, self.policy, self.records = by, policy, records
        features = np.concatenate([policy.schema.encode_one(record) for record in records])
        context = context_of_records(records, policy.schema, policy.economics)
        scores = policy.scores_of(features)
        self.offers = policy.economics.offers(policy.forecast(features, scores), context)
        self.held_out: list[bool] | None = None
        if share := policy.economics.settings.global_holdout:
            held = in_holdout(lasting_units_of_records(policy, records, "the holdout"), share)
            self.offers, self.held_out = self.offers.only(~held[:, None]), held.tolist()
        self.scores: list[list[float]] = scores.tolist()
        self.allowed: list[list[bool]] = self.offers.allowed.tolist()
        self.spend: list[list[float]] = np.broadcast_to(self.offers.spend, scores.shape).tolist()
        self._chances: dict[frozenset[str], list[list[float]]] = {}

    @cached_property
    def units(self) -> list[int | None]:
        return units_of_records(self.policy, self.records)

    def chances(self, closed: frozenset[str]) -> list[list[float]]:
        if closed not in self._chances:
            is_open = np.array([[arm not in closed for arm in self.policy.arms]])
            offers = self.offers.only(is_open) if closed else self.offers
            self._chances[closed] = self.by.probabilities(offers).tolist()
        return self._chances[closed]


@dataclass(frozen=True, eq=False)
class Choice:
    """One person whose predictions are made, and whose arm is yet to be settled."""

    _group: _Group
    _row: int

    @property
    def version(self) -> int | None:
        """None where control stands in for a version."""
        number: int | None = self._group.by.labels[POLICY_VERSION]
        return number

    @property
    def unit(self) -> int | None:
        """The hash of the person's cluster, or else of their id."""
        return self._group.units[self._row]

    @property
    def allowed(self) -> dict[str, bool]:
        return dict(zip(self._group.policy.arms, self._group.allowed[self._row], strict=True))

    @property
    def spend(self) -> dict[str, float]:
        """The expected cost of each arm."""
        return dict(zip(self._group.policy.arms, self._group.spend[self._row], strict=True))

    def decide(
        self, closed: Collection[str] = (), money_left: float = math.inf, draw: float | None = None
    ) -> Answer:
        """Among the arms that are not `closed`, and that cost no more than `money_left`.

        When exploring, `draw` in [0, 1) settles the arm. Otherwise a tie follows the person's id.
        """
        group, policy, spend = self._group, self._group.policy, self._group.spend[self._row]
        if max(spend) > money_left:
            most = max(money_left, spend[0])
            closed = [*closed, *(a for a, s in zip(policy.arms, spend, strict=True) if s > most)]
        chances = group.chances(frozenset(closed))[self._row]
        if (largest := max(chances)) == 1:
            arm = chances.index(largest)
        else:
            if not group.by.explores and self.unit is not None:
                draw = float(tie_draws(np.array([self.unit], dtype=np.uint64))[0])
            elif draw is None:
                draw = secrets.SystemRandom().random()
            # As `drawn_arms` does for a batch.
            arm = (bisect_right(list(accumulate(chances[1:])), draw) + 1) % len(chances)
        columns = {
            ASSIGNED_ARM: policy.arms[arm],
            **dict(zip(policy.score_columns, group.scores[self._row][1:], strict=True)),
            **group.by.labels,
        }
        if group.held_out is not None:
            columns[GLOBAL_HOLDOUT] = group.held_out[self._row]
        if group.by.explores:
            columns[PROPENSITY] = chances[arm]
            columns.update(zip(policy.propensity_columns, chances, strict=True))
        return Answer(policy.arms[arm], columns, spend[arm])
