"""Versions and their history in a store. Every change ends in one conditional write."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from liftgate.core.errors import SettingsError, StorageError, TransientError
from liftgate.core.storage import hash_content, hash_file, seal
from liftgate.registry.history import Event, History, now
from liftgate.registry.stores import FolderStore, Store, at_once
from liftgate.registry.versions import FORMAT, RECORD, Version

HISTORY = "history.json"


class PartedError(StorageError):
    """Two registries each hold a decision or a version that the other contradicts."""


class Registry:
    def __init__(self, store: Store | Path, cache: Path = Path(".liftgate/registry")) -> None:
        """`cache` takes the files that are fetched from an object store."""
        self.store = FolderStore(store) if isinstance(store, Path) else store
        self._cache = cache

    def history(self) -> History:
        return self._latest()[0]

    def numbers(self) -> list[int]:
        places = (name.partition("/") for name in self.store.under("versions").sizes())
        return sorted(int(n) for n, _, name in places if name == RECORD and n.isdecimal())

    def version(self, number: int | None = None) -> Version:
        """That version, or else the champion."""
        number = self.history().champion if number is None else number
        if number is None:
            raise SettingsError(
                "No policy is in use: none has been promoted, or it was rolled back. Run "
                "`liftgate run`; if it has run, `liftgate registry list` shows the versions."
            )
        if (version := Version.open(self._place(number), self._cache)) is None:
            raise SettingsError(f"There is no version {number}. See `liftgate registry list`.")
        return version

    def versions(self) -> list[Version]:
        """All whose record is intact, oldest first."""

        def intact(number: int) -> Version | None:
            with suppress(StorageError):
                return self.version(number)
            return None

        return [version for version in at_once(intact, self.numbers()) if version]

    def add(self, candidate: Path, record: dict[str, Any]) -> Version:
        """Register a candidate's subfolders, or return the intact version that has its policy."""
        # Listed first, so that a version which appears meanwhile is met below. A number that the
        # history mentions is never given out again.
        used = [*self.numbers(), *(event.version or 0 for event in self.history().events)]
        for version in reversed(self.versions()):
            if version.policy_hash == record["policy"]:
                with suppress(StorageError):
                    version.verify()
                    return version
        names = [name for name in FolderStore(candidate).sizes() if "/" in name]
        files = {name: hash_file(candidate / name) for name in names}
        claim, free = hash_content([record["policy"], files]), count(max(used, default=0) + 1)
        number = next(each for each in free if self._holds_claim(each, claim))
        content = {"version": number, "created": now(), **record, "files": files}
        self._place_version(number, candidate, names, seal(FORMAT, content))
        return self.version(number)

    def decide(
        self, events: Sequence[Event], seen: History, gate: dict[str, Any] | None = None
    ) -> None:
        """Record the gate's decisions and its new state. `seen` is the history that it read."""
        for event in events:
            if event.action == "promoted":
                version, verdict = self.version(event.version), event.verdict
                if not (verdict and verdict.passed and verdict.candidate == version.policy_hash):
                    raise StorageError(
                        f"The verdict is not about version {version.number}, so it cannot promote. "
                        "Run again."
                    )
                version.verify()

        def decided(history: History) -> Sequence[Event]:
            if history.in_use != seen.in_use:
                raise TransientError("The champion changed during the comparison. Run again.")
            return events

        self._append(decided, gate)

    def promote_by_hand(
        self, number: int, reason: str, author: str | None = None, share: float = 1.0
    ) -> Event:
        """Put a version in use, for everybody or for a share of the ids."""
        if not reason.strip():
            raise SettingsError("Promoting by hand needs a reason. Give one with --reason.")
        if not 0 < share <= 1:
            raise SettingsError(f"--share must be above 0 and at most 1, not {share:g}.")
        self.version(number).verify()

        def promoted(history: History) -> Sequence[Event]:
            if history.champion == number:
                raise SettingsError(f"Version {number} is already the champion.")
            event = Event("promoted by hand", number, history.champion, reason, author=author)
            return [event if share == 1 else replace(event, action="rolled out", share=share)]

        seen = self.history()
        return self._append(promoted, _overruled(seen) if seen.was_removed(number) else None)

    def roll_back(self, reason: str = "", author: str | None = None) -> Event:
        """End a rollout. Without one, restore the previous champion, or else no policy."""
        if not (in_use := self.history().in_use):
            raise SettingsError("No policy is in use, so there is nothing to roll back.")
        meant = in_use[-1]

        def rolled_back(history: History) -> Sequence[Event]:
            # Two people who both mean to remove one champion must not remove two.
            if history.in_use != in_use:
                raise TransientError(
                    f"Version {meant} stopped being the champion just now, so nothing was rolled "
                    "back. See `liftgate registry list`."
                )
            previous = history.champion if history.rollout else [None, *history.succession][-2]
            if previous is not None:
                self.version(previous).verify()
            why = reason or f"Version {meant} was rolled back."
            return [Event("rolled back", previous, meant, why, author=author)]

        return self._append(rolled_back, _overruled(self.history()))

    def catch_up(self, other: "Registry") -> list[int]:
        """Copy what `other` has added, and return the versions that are too damaged to copy."""
        # The history is read first and written last, so it names only versions that are there.
        theirs, numbers = other.history(), other.numbers()
        held = {version.number: version for version in self.versions()}
        offered = other.versions()
        parted = PartedError(
            f"The registries in {self.store} and {other.store} hold different histories, "
            "which cannot be merged."
        )
        ours = self.history()
        if not (ours.continues(theirs) or theirs.continues(ours)) or any(
            held.get(version.number, version).policy_hash != version.policy_hash
            for version in offered
        ):
            raise parted
        for version in offered:
            if version.number not in held:
                record = version.store.read(RECORD) or b""
                claim = hash_content([version.policy_hash, version.record["files"]])
                if not self._holds_claim(version.number, claim):
                    raise parted
                with suppress(StorageError):
                    self._place_version(
                        version.number, version.folder, list(version.record["files"]), record
                    )
        while True:
            ours, token = self._latest()
            if ours.continues(theirs):
                return sorted(set(numbers) - set(self.numbers()))
            if not theirs.continues(ours):
                raise parted
            self.store.revise(HISTORY, theirs.to_bytes(), token)

    def _place(self, number: int) -> Store:
        return self.store.under(f"versions/{number}")

    def _holds_claim(self, number: int, claim: str) -> bool:
        """A number belongs to one content, so a run that was killed takes up its own again."""
        place = self._place(number)
        place.create("claim", claim.encode())
        return place.read("claim") == claim.encode()

    def _place_version(self, number: int, folder: Path, names: list[str], record: bytes) -> None:
        place = self._place(number)
        at_once(place.upload, names, [folder / name for name in names])
        place.create(RECORD, record)

    def _latest(self) -> tuple[History, object]:
        sealed, token = self.store.revision(HISTORY)
        place = f"{self.store}/{HISTORY}"
        return History() if sealed is None else History.from_bytes(sealed, place), token

    def _append(
        self, make: Callable[[History], Sequence[Event]], gate: dict[str, Any] | None = None
    ) -> Event:
        """Whoever loses the write makes their events again, from the history that won. Returns
        the last of them."""
        events: Sequence[Event] = ()
        while True:
            history, token = self._latest()
            # The history says who won. A write whose answer is lost is sent again, and refused.
            if events and any(other.id == events[-1].id for other in history.events):
                return events[-1]
            events = make(history)
            longer = History((*history.events, *events), gate or history.gate)
            self.store.revise(HISTORY, longer.to_bytes(), token)


def _overruled(history: History) -> dict[str, Any] | None:
    """The gate's state without its change point, which may have come from faulty data. If the
    change is real, the next run finds it again."""
    return history.gate and history.gate | {"since": None}
