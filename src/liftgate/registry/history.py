"""Every decision, in order. The champion follows from them, so the two cannot disagree."""

import secrets
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, Literal

from liftgate.core.storage import hash_content, seal, unseal

FORMAT = 3

Action = Literal[
    "promoted",
    "rejected",
    "unresolved",
    "awaiting approval",
    "withdrawn",
    "promoted by hand",
    "rolled out",
    "rolled back",
]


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
    # The figures that decided, if a fair test was possible.
    look: dict[str, Any] | None = None

    @property
    def passed(self) -> bool:
        return self.look is not None and all(check.passed for check in self.checks)


@dataclass(frozen=True)
class Event:
    action: Action
    # The version acted on, and the champion before the action. A rollback's version is the one
    # restored, or None for no policy. A withdrawal has none: its `champion` is the one withdrawn.
    version: int | None
    champion: int | None
    reason: str
    verdict: Verdict | None = None
    time: str = field(default_factory=now)
    # Who made a change by hand.
    author: str | None = None
    # Tells apart equal changes that two machines make in the same second.
    id: str | None = field(default_factory=lambda: secrets.token_hex(8))
    # Of the ids, the share that a rollout gives to `version`.
    share: float | None = None


@dataclass(frozen=True)
class Rollout:
    """A version that a share of the ids get. The others get the champion, or else control."""

    version: int
    share: float


@dataclass
class History:
    events: tuple[Event, ...] = ()
    # The gate's state after the latest run, as JSON.
    gate: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        # Champions that a rollback can return to, ending with the current one.
        self.succession: list[int] = []
        self.rollout: Rollout | None = None
        # The latest version that passed the gate and waits for `registry promote`.
        self.awaiting: int | None = None
        # Versions that were withdrawn, rolled back or replaced by hand.
        self._removed: set[int | None] = set()
        # The latest version so far, and the latest when a champion was last withdrawn.
        self._newest = self._outdated_through = 0
        for event in self.events:
            self._apply(event)

    def _apply(self, event: Event) -> None:
        self._newest = max(self._newest, event.version or 0)
        match event:
            case Event(action="promoted" | "promoted by hand", version=int(version)):
                if event.action == "promoted by hand":
                    self._removed.add(event.champion)
                self.succession.append(version)
                self._removed.discard(version)
                self.rollout = self.awaiting = None
            case Event(action="rolled out", version=int(version), share=float(share)):
                self.rollout = Rollout(version, share)
                self.awaiting = None if self.awaiting == version else self.awaiting
            case Event(action="awaiting approval"):
                self.awaiting = event.version
            case Event(action="rolled back" | "withdrawn") if (
                self.rollout and event.champion == self.rollout.version
            ):
                self._removed.add(event.champion)
                self.rollout = None
                if event.action == "withdrawn":
                    # It may be a former champion, which a rollback would otherwise restore.
                    self.succession = [each for each in self.succession if each != event.champion]
            case Event(action="rolled back"):
                self._removed.add(self.succession.pop())
            case Event(action="withdrawn"):
                # Its predecessors, and any version that waits, rest on the same outdated rows.
                self._removed |= {*self.succession, self.awaiting}
                self.succession, self.awaiting = [], None
                self._outdated_through = self._newest

    @property
    def champion(self) -> int | None:
        return self.succession[-1] if self.succession else None

    @property
    def in_use(self) -> list[int]:
        """The champion, and then the version that is being rolled out, where there are such."""
        return self.succession[-1:] + ([self.rollout.version] if self.rollout else [])

    def was_removed(self, version: int) -> bool:
        """Whether it was withdrawn, rolled back or replaced by hand. The gate never restores it."""
        return version in self._removed and version not in self.in_use

    def is_barred(self, version: int) -> bool:
        """Whether it was removed, is older than a withdrawal, or still needs approval."""
        waits = any(e.action == "awaiting approval" and e.version == version for e in self.events)
        is_outdated = version <= self._outdated_through
        return self.was_removed(version) or ((waits or is_outdated) and version not in self.in_use)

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

    @staticmethod
    @lru_cache(maxsize=2)
    def from_bytes(sealed: bytes, place: str) -> "History":
        stored, events = unseal(sealed, place, FORMAT), []
        for event in stored["events"]:
            if verdict := event["verdict"]:
                checks = tuple(GateCheck(**check) for check in verdict["checks"])
                verdict = Verdict(**verdict | {"checks": checks})
            events.append(Event(**{"id": None} | event | {"verdict": verdict}))
        return History(tuple(events), stored.get("gate"))
