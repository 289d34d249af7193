"""Deciding for people as they come, within the limits of the period."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

from liftgate.core.errors import LiftgateError
from liftgate.decision import Deployment
from liftgate.decision.single import Choice, Decision
from liftgate.schema.rows import column_key
from liftgate.schema.scored import LIMIT_REACHED
from liftgate.schema.settings import ASSIGNED_ARM, POLICY_VERSION, PROPENSITY, DataSettings
from liftgate.serving.log import DecisionLog, Entry
from liftgate.serving.requests import Fields, Person, RefusedError, identity
from liftgate.serving.settings import Period

_encode = json.JSONEncoder(allow_nan=False).encode


@dataclass(frozen=True, eq=False)
class Decider:
    """Everything that a promotion replaces at once."""

    # None once the last policy is rolled back, when everybody gets control.
    deployment: Deployment | None
    data: DataSettings
    # Further columns that the next log needs.
    context: Sequence[str] = ()
    explore: float = 0.0
    period: Period = Period.week

    def __str__(self) -> str:
        return f"version {self.deployment.number}" if self.deployment else "control for all"

    @cached_property
    def _fields(self) -> Fields:
        data, needed = self.data, self.deployment.policy.columns if self.deployment else ()
        ids = [name for name in (data.id, *data.cluster_columns) if name is not None]
        names = [*ids, *needed, *data.features, *self.context, *filter(None, [data.strata])]
        distinct = {column_key(name): name for name in reversed(names)}
        return Fields(list(distinct.values())[::-1], ids, data.events is not None, data.spelling)

    @cached_property
    def _amounts(self) -> list[str]:
        """The features that are numbers, among which a log cannot hold true or false."""
        features = self.deployment.policy.schema.features if self.deployment else ()
        return [f.name for f in features if f.kind == "number" and not f.parser.truth]

    def answer(
        self, requests: Sequence[list[Person]], log: DecisionLog, now: datetime | None = None
    ) -> list[list[str] | RefusedError]:
        """For each request, every person's answer as JSON, or the refusal of all of it."""
        if self.deployment is None:
            control = _encode({ASSIGNED_ARM: self.data.control, POLICY_VERSION: None})
            return [[control] * len(people) for people in requests]
        try:
            # One prediction for all of them costs little more than for one.
            choices = iter(self._choices([person for people in requests for person in people]))
        except RefusedError as refusal:
            if len(requests) == 1:
                return [self._located(requests[0], refusal)]
            return [self.answer([people], log, now)[0] for people in requests]
        with log.transaction():
            turn = _Turn(self.deployment, self, log, now or datetime.now(UTC))
            answers: list[list[str] | RefusedError] = [
                [turn.decide(*next(choices)) for _ in people] for people in requests
            ]
            turn.count()
        return answers

    def _choices(self, people: list[Person]) -> list[tuple[Person, Choice]]:
        assert self.deployment is not None
        try:
            known = [self._fields.of(person) for person in people]
            choices = self.deployment.decide_each(known, self.explore) if known else []
        except LiftgateError as error:
            raise RefusedError(422, error.for_terminal().replace("\n", " ")) from None
        for person in known:
            person.update({n: int(person[n]) for n in self._amounts if type(person.get(n)) is bool})
        return list(zip(known, choices, strict=True))

    def _located(self, people: list[Person], refusal: RefusedError) -> RefusedError:
        """The refusal of the first person at fault, found by halving."""
        start, end = 0, len(people)
        while end - start > 1:
            middle = (start + end) // 2
            try:
                self._choices(people[start:middle])
                start = middle
            except RefusedError:
                end = middle
        try:
            self._choices(people[start:end])
        except RefusedError as own:
            return RefusedError(422, f"Person {end}: {own}") if len(people) > 1 else own
        return refusal


class _Turn:
    """The decisions of one transaction."""

    def __init__(self, deployment: Deployment, by: Decider, log: DecisionLog, now: datetime):
        self._number, self._data, self._log = deployment.number, by.data, log
        self._time = now.isoformat(timespec="microseconds")
        self._since = str(by.period.start(now.date()))
        economics = deployment.policy.economics
        people, spent = log.usage(self._since) if economics.has_totals else ({}, 0.0)
        self._room = {arm: most - people.get(arm, 0) for arm, most in economics.capacity}
        total = economics.total_budget
        self._money = math.inf if total is None else total - spent
        self._used: dict[str, tuple[int, float]] = {}

    def decide(self, person: Person, choice: Choice) -> str:
        who = identity(person.get(self._data.id or ""))
        earlier = None if who is None else self._log.latest(who, self._since)
        if earlier and earlier.version == self._number and choice.allowed.get(earlier.arm):
            return earlier.answer
        # Whoever has a place keeps it under another version, and is counted once.
        held = earlier and earlier.arm
        closed = [arm for arm, room in self._room.items() if room <= 0 and arm != held]
        decision = choice.decide(closed, self._money)
        if (arm := decision.arm) != held:
            people, spend = self._used.get(arm, (0, 0.0))
            self._used[arm] = people + 1, spend + decision.spend
            self._money -= decision.spend
            if arm in self._room:
                self._room[arm] -= 1
        answer = _encode(decision.columns)
        request = _encode({**person, **self._notes(choice, decision)})
        self._log.add(Entry(self._time, who, self._number, arm, answer, request))
        return answer

    def _notes(self, choice: Choice, decision: Decision) -> dict[str, object]:
        notes: dict[str, object] = {self._data.time or "decided_at": self._time}
        if (self._room or self._money < math.inf) and PROPENSITY in decision.columns:
            arms = (arm for arm, allowed in choice.allowed.items() if allowed)
            notes[LIMIT_REACHED] = any(not decision.columns[f"{PROPENSITY}_{arm}"] for arm in arms)
        return notes

    def count(self) -> None:
        for arm, (people, spend) in self._used.items():
            self._log.count(self._time[:10], arm, people, spend)
