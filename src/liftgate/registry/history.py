"""Every decision, in order. The champion follows from them, so the two cannot disagree."""

from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from liftgate.storage import read_sealed, write_sealed

FORMAT = 1


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    reason: str


@dataclass(frozen=True)
class Verdict:
    """The gate's finding about one candidate, one champion and one set of data, by their hashes."""

    candidate: str
    champion: str | None
    data: str
    settings: dict[str, float]
    checks: tuple[Check, ...]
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
    # The version acted on, and the champion before the action.
    version: int
    champion: int | None
    reason: str
    verdict: Verdict | None = None
    time: str = field(default_factory=now)


@dataclass(frozen=True)
class History:
    events: tuple[Event, ...] = ()

    @property
    def succession(self) -> list[int]:
        """Champions that a rollback can return to, ending with the current one."""
        champions: list[int] = []
        for event in self.events:
            if event.action in ("promoted", "promoted by hand"):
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

    def challenges(self) -> list[Verdict]:
        """The verdicts on challengers to the current champion."""
        champion = self.champion
        return [e.verdict for e in self.events if e.verdict and e.champion == champion]

    def look_number(self, candidate: str, data: str) -> int:
        """Which challenge to the current champion this is. The same evidence counts once."""
        looks = [(v.candidate, v.data) for v in self.challenges() if v.look is not None]
        return list(dict.fromkeys([*looks, (candidate, data)])).index((candidate, data)) + 1

    def save(self, path: Path) -> None:
        write_sealed(path, FORMAT, {"champion": self.champion, **asdict(self)})

    @classmethod
    def load(cls, path: Path) -> "History":
        if not path.exists():
            return cls()
        events = []
        for event in read_sealed(path, FORMAT)["events"]:
            if verdict := event["verdict"]:
                checks = tuple(Check(**check) for check in verdict["checks"])
                verdict = Verdict(**verdict | {"checks": checks})
            events.append(Event(**event | {"verdict": verdict}))
        return cls(tuple(events))
