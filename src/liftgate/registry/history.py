"""Every decision, in order. The champion follows from them, so the two cannot disagree."""

import secrets
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

from liftgate.core.storage import hash_content, seal, unseal

FORMAT = 2


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


@dataclass(frozen=True)
class GateCheck:
    name: str
    passed: bool
    reason: str


@dataclass(frozen=True)
class Verdict:
    """The gate's finding about one candidate, one champion and one set of data, by their hashes."""

    candidate: str
    champion: str | None
    data: str
    settings: dict[str, Any]
    checks: tuple[GateCheck, ...]
    # The test of the gain, if a fair one was possible.
    look: dict[str, Any] | None = None

    @property
    def passed(self) -> bool:
        return self.look is not None and all(check.passed for check in self.checks)

    @property
    def reason(self) -> str:
        return self.checks[-1].reason


@dataclass(frozen=True)
class Event:
    action: Literal["promoted", "rejected", "unresolved", "promoted by hand", "rolled back"]
    # The version acted on, and the champion before the action. A rollback's version is the one
    # restored, or None for no policy.
    version: int | None
    champion: int | None
    reason: str
    verdict: Verdict | None = None
    time: str = field(default_factory=now)
    # Who made a change by hand.
    author: str | None = None
    # Tells apart equal changes that two machines make in the same second.
    id: str | None = field(default_factory=lambda: secrets.token_hex(8))


@dataclass(frozen=True)
class History:
    events: tuple[Event, ...] = ()

    @property
    def succession(self) -> list[int]:
        """Champions that a rollback can return to, ending with the current one."""
        champions: list[int] = []
        for event in self.events:
            if event.action in ("promoted", "promoted by hand") and event.version is not None:
                champions.append(event.version)
            elif event.action == "rolled back":
                champions.pop()
        return champions

    @property
    def champion(self) -> int | None:
        return self.succession[-1] if self.succession else None

    def was_removed_by_hand(self, version: int) -> bool:
        return any(
            event.champion == version and event.action in ("rolled back", "promoted by hand")
            for event in self.events
        )

    @property
    def name(self) -> str | None:
        """Tells this history from every other project's, once it has begun."""
        return self.fingerprint(1) if self.events else None

    def fingerprint(self, length: int) -> str:
        """Of the first `length` events: equal for a history and for all that continue it."""
        start = self.events[:length]
        return hash_content([(e.id, e.time, e.action, e.version, e.reason) for e in start])[:16]

    def continues(self, other: "History") -> bool:
        length = len(other.events)
        return self.fingerprint(length) == other.fingerprint(length)

    def to_bytes(self) -> bytes:
        return seal(FORMAT, {"champion": self.champion, **asdict(self)})

    @classmethod
    def from_bytes(cls, sealed: bytes, place: str) -> "History":
        events = []
        for event in unseal(sealed, place, FORMAT)["events"]:
            if verdict := event["verdict"]:
                checks = tuple(GateCheck(**check) for check in verdict["checks"])
                verdict = Verdict(**verdict | {"checks": checks})
            events.append(Event(**{"id": None} | event | {"verdict": verdict}))
        return cls(tuple(events))
