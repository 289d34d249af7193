"""Deciding for people as they come, within the limits of the period."""

import json
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from itertools import compress
from typing import Any

import pyarrow as pa

from liftgate.core.errors import LiftgateError
from liftgate.decision import Deployment, Explore
from liftgate.decision.contacts import Contacts
from liftgate.decision.single import Answer, Choice
from liftgate.schema.rows import column_key
from liftgate.schema.scored import DECIDED_AT, LIMIT_REACHED
from liftgate.schema.settings import ASSIGNED_ARM, POLICY_VERSION, PROPENSITY, DataSettings
from liftgate.serving.log import DecisionLog, Entry
from liftgate.serving.requests import Fields, Person, RefusedError, identity
from liftgate.serving.settings import QuotaPeriod
from liftgate.sources.times import microseconds

# People by version and arm.
Tally = Counter[tuple[int | None, str]]
_Choices = list[tuple[Person, Choice]]

_CHANCE_OF = f"{PROPENSITY}_"
_encode = json.JSONEncoder(allow_nan=False).encode


@dataclass(frozen=True, eq=False)
class Decider:
    """Everything that a promotion replaces at once."""

    # None while no policy is in use, when everybody gets control.
    deployment: Deployment | None
    data: DataSettings
    # Further columns that the next log needs.
    context: Sequence[str] = ()
    explore: Explore = 0.0
    period: QuotaPeriod = QuotaPeriod.week
    # The latest that are known of those made elsewhere, such as by a scored list.
    contacts: Callable[[], Contacts] = lambda: Contacts.among([])

    def __str__(self) -> str:
        return str(self.deployment or "control for all")

    @property
    def sides(self) -> list[Deployment]:
        return self.deployment.sides if self.deployment else []

    @property
    def versions(self) -> list[int]:
        """A version that is being rolled out comes first."""
        return [side.number for side in self.sides if side.number is not None]

    @property
    def version(self) -> int | None:
        return next(iter(self.versions), None)

    @property
    def remarks(self) -> Sequence[str]:
        return self.deployment.changes if self.deployment else ()

    @cached_property
    def fields(self) -> Fields:
        data, needed = self.data, self.deployment.columns if self.deployment else ()
        ids = [name for name in (data.id, *data.cluster_columns) if name is not None]
        names = [*ids, *needed, *data.features, *self.context, *filter(None, [data.strata])]
        distinct = {column_key(name): name for name in reversed(names)}
        goes_by_id = any(s.rollout or s.policy.economics.has_contact_rules for s in self.sides)
        require_ids = goes_by_id or data.events is not None
        return Fields(list(distinct.values())[::-1], ids, require_ids, data.spelling)

    @cached_property
    def _amounts(self) -> list[str]:
        """The features that are numbers, among which a log cannot hold true or false."""
        features = (feature for side in self.sides for feature in side.policy.schema.features)
        return [f.name for f in features if f.kind == "number" and not f.parser.truth]

    def answer(
        self,
        requests: Sequence[list[Person]],
        log: DecisionLog,
        now: datetime | None = None,
        tally: Tally | None = None,
    ) -> list[list[str] | RefusedError]:
        """For each request, every person's answer as JSON, or the refusal of all of it. The answers
        are added to `tally`."""
        tally = Tally() if tally is None else tally
        if self.deployment is None:
            tally[None, self.data.control] += sum(map(len, requests))
            control = _encode({ASSIGNED_ARM: self.data.control, POLICY_VERSION: None})
            return [[control] * len(people) for people in requests]
        read = self._read(requests)
        accepted = [pair for choices in read if isinstance(choices, list) for pair in choices]
        with log.transaction():
            turn = _Turn(self, log, now or datetime.now(UTC), [person for person, _ in accepted])
            entries = [turn.decide(*pair) for pair in accepted]
            turn.count()
        tally.update((entry.version, entry.arm) for entry in entries)
        answers = (entry.answer for entry in entries)
        return [[next(answers) for _ in each] if isinstance(each, list) else each for each in read]

    def _read(self, requests: Sequence[list[Person]]) -> list[_Choices | RefusedError]:
        try:
            # One prediction for all of them costs little more than for one.
            choices = iter(self._choices([person for people in requests for person in people]))
        except RefusedError as refusal:
            if len(requests) == 1:
                return [self._located(requests[0], refusal)]
            return [self._read([people])[0] for people in requests]
        return [[next(choices) for _ in people] for people in requests]

    def _choices(self, people: list[Person]) -> _Choices:
        assert self.deployment is not None
        try:
            known = [self.fields.of(person) for person in people]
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

    def __init__(self, by: Decider, log: DecisionLog, now: datetime, people: list[Person]) -> None:
        self._data, self._log = by.data, log
        self._time = now.isoformat(timespec="microseconds")
        self._since = str(by.period.start(now.date()))
        # Both sides of a rollout have today's terms, and share each limit.
        economics = by.sides[0].policy.economics
        self._control = economics.arms[0]
        capacity = [
            limit for side in by.sides for limit in side.policy.economics.settings.capacity.items()
        ]
        total = economics.settings.total_budget
        given, spent = log.usage(self._since) if capacity or total is not None else ({}, 0.0)
        self._room = {arm: most - given.get(arm, 0) for arm, most in capacity}
        self._money = math.inf if total is None else total - spent
        self._used: dict[str, tuple[int, float]] = {}
        self._cooldown, self._cooling = economics.settings.cooldown_span, set[str]()
        if self._cooldown:
            ids, start = [str(self._id(person)) for person in people], now - self._cooldown
            elsewhere = by.contacts().are_after(pa.array(ids, pa.string()), microseconds(start))
            self._cooling = {*compress(ids, elsewhere), *log.contacted(ids, start, self._control)}

    def _id(self, person: Person) -> str | None:
        return identity(person.get(self._data.id or ""))

    def decide(self, person: Person, choice: Choice) -> Entry:
        who = self._id(person)
        earlier = None if who is None else self._log.latest(who, self._since)
        if earlier and earlier.version == choice.version and choice.allowed.get(earlier.arm):
            return earlier
        # Whoever has a place keeps it under another version, and is counted once.
        held = earlier and earlier.arm
        full = [arm for arm, room in self._room.items() if room <= 0 and arm != held]
        is_cooling = who in self._cooling
        closed = list(choice.allowed)[1:] if is_cooling else full
        is_clustered = self._data.cluster_columns and choice.unit is not None
        cluster = str(choice.unit) if is_clustered else None
        first = self._log.first_of(cluster, self._since) if cluster else None
        if first and first.version == choice.version:
            drawn = _chances(json.loads(first.answer))
            answer, cluster = self._as_in_cluster(choice, first.arm, drawn, closed), None
            is_barred = not drawn.items() <= _chances(answer.columns).items()
            is_limited = is_barred or LIMIT_REACHED in json.loads(first.request)
        else:
            answer = choice.decide(closed, self._money)
            is_limited = not is_cooling and self._has_lost_an_arm(choice, answer)
        if answer.arm != held:
            self._use(answer)
        if self._cooldown and answer.arm != self._control:
            self._cooling.add(str(who))
        request = {**person, self._data.time or DECIDED_AT: self._time}
        if is_limited:
            request[LIMIT_REACHED] = True
        entry = Entry(
            self._time, who, choice.version, answer.arm, _encode(answer.columns), _encode(request)
        )
        self._log.add(entry, first_of=cluster)
        return entry

    def _has_lost_an_arm(self, choice: Choice, answer: Answer) -> bool:
        """Whether a limit left somebody who explored no chance of an arm that they may have."""
        if not (self._room or self._money < math.inf):
            return False
        chances = _chances(answer.columns).items()
        return any(choice.allowed[arm] and not chance for arm, chance in chances)

    def _as_in_cluster(
        self, choice: Choice, arm: str, drawn: dict[str, float], closed: list[str]
    ) -> Answer:
        """The `arm` that the cluster's first member drew with those chances. Control takes the
        place of each arm that this member may not have, and so takes its chance too."""
        control, spend = choice.decide(list(choice.allowed)[1:]), choice.spend
        allowed = (each for each, may in choice.allowed.items() if may and each not in closed)
        open_arms = {each for each in allowed if spend[each] <= max(self._money, control.spend)}
        arm = arm if arm in open_arms else control.arm
        columns = {k: v for k, v in control.columns.items() if not k.startswith(PROPENSITY)}
        if drawn:
            chances = {each: drawn.get(each, 0.0) * (each in open_arms) for each in choice.allowed}
            barred = sum(chance for each, chance in drawn.items() if each not in open_arms)
            chances[control.arm] = min(chances[control.arm] + barred, 1.0)
            columns[PROPENSITY] = chances[arm]
            columns |= {_CHANCE_OF + each: chance for each, chance in chances.items()}
        return Answer(arm, columns | {ASSIGNED_ARM: arm}, spend[arm])

    def _use(self, answer: Answer) -> None:
        people, spend = self._used.get(answer.arm, (0, 0.0))
        self._used[answer.arm] = people + 1, spend + answer.spend
        self._money -= answer.spend
        if answer.arm in self._room:
            self._room[answer.arm] -= 1

    def count(self) -> None:
        for arm, (people, spend) in self._used.items():
            self._log.count(self._time[:10], arm, people, spend)


def _chances(answer: dict[str, Any]) -> dict[str, float]:
    """By arm. Empty for an answer that did not explore."""
    return {k.removeprefix(_CHANCE_OF): v for k, v in answer.items() if k.startswith(_CHANCE_OF)}
