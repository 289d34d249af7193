"""People who are decided one by one, at the stored prices: by `assign_one` and by the service."""

import math
import secrets
from bisect import bisect_right
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from liftgate.core.arrays import Floats
from liftgate.decision.exploring import with_exploring
from liftgate.decision.offers import Offers
from liftgate.decision.people import Record, context_of_records
from liftgate.decision.rounding import tie_draws
from liftgate.schema.labels import hash_labels
from liftgate.schema.rows import find_column
from liftgate.schema.settings import ASSIGNED_ARM, POLICY_VERSION, PROPENSITY

if TYPE_CHECKING:
    from liftgate.decision.policy import Policy


@dataclass(frozen=True)
class Decision:
    arm: str
    # What scoring adds to a row.
    columns: dict[str, Any]
    # The expected cost.
    spend: float


class _Group:
    """People predicted together. Lists are rows × arms: quicker to read than arrays."""

    def __init__(
        self, policy: "Policy", records: Sequence[Record], explore: float, version: int | None
    ) -> None:
        self.policy, self.records, self.explore, self.version = policy, records, explore, version
        features = np.concatenate([policy.schema.encode_one(record) for record in records])
        context = context_of_records(records, policy.schema, policy.economics)
        scores = policy.predict(features)
        self.offers = policy.economics.offers(policy.forecast(features, scores), context)
        self.scores: list[list[float]] = scores.tolist()
        self.allowed: list[list[bool]] = self.offers.allowed.tolist()
        self.spend: list[list[float]] = np.broadcast_to(self.offers.spend, scores.shape).tolist()
        self._chances: dict[frozenset[str], list[list[float]]] = {}

    @cached_property
    def tie_draws(self) -> list[float | None]:
        """None for a person without an id."""
        ids = [_id_of(record, self.policy.id_column) for record in self.records]
        draws = tie_draws(hash_labels(pa.array([str(id) for id in ids]))).tolist()
        return [None if id is None else draw for id, draw in zip(ids, draws, strict=True)]

    def chances(self, closed: frozenset[str]) -> list[list[float]]:
        if closed not in self._chances:
            is_open = np.array([[arm not in closed for arm in self.policy.arms]])
            offers = self.offers.only(is_open) if closed else self.offers
            self._chances[closed] = self._chances_of(offers).tolist()
        return self._chances[closed]

    def _chances_of(self, offers: Offers) -> Floats:
        shares = self.policy.shares(offers)
        return with_exploring(shares, offers.allowed, self.explore) if self.explore else shares


def _id_of(record: Record, name: str | None) -> object:
    if name is None:
        return None
    if name in record:
        return record[name]
    keys = list(record.keys())
    place = find_column(name, [str(key) for key in keys])
    return None if place is None else record[keys[place]]


@dataclass(frozen=True, eq=False)
class Choice:
    """One person whose predictions are made, and whose arm is yet to be settled."""

    _group: _Group
    _row: int

    @property
    def allowed(self) -> dict[str, bool]:
        return dict(zip(self._group.policy.arms, self._group.allowed[self._row], strict=True))

    def decide(
        self, closed: Collection[str] = (), money_left: float = math.inf, draw: float | None = None
    ) -> Decision:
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
            if not group.explore and (by_id := group.tie_draws[self._row]) is not None:
                draw = by_id
            elif draw is None:
                draw = secrets.SystemRandom().random()
            # As `drawn_arms` does for a batch.
            arm = (bisect_right(list(accumulate(chances[1:])), draw) + 1) % len(chances)
        columns = {
            ASSIGNED_ARM: policy.arms[arm],
            **dict(zip(policy.score_columns, group.scores[self._row][1:], strict=True)),
            POLICY_VERSION: group.version,
        }
        if group.explore:
            columns[PROPENSITY] = chances[arm]
            columns.update(zip(policy.chance_columns, chances, strict=True))
        return Decision(policy.arms[arm], columns, spend[arm])


def choices(
    policy: "Policy", records: Sequence[Record], explore: float = 0.0, version: int | None = None
) -> list[Choice]:
    if not len(records):
        return []
    group = _Group(policy, records, explore, version)
    return [Choice(group, row) for row in range(len(records))]
