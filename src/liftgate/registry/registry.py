"""The registry folder. Every change is one atomic rename, made under a lock."""

from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from liftgate.errors import SettingsError, StorageError, TransientError
from liftgate.registry.history import Event, History, Verdict
from liftgate.registry.versions import Version
from liftgate.storage import flush_to_disk, locked


@dataclass(frozen=True)
class Registry:
    folder: Path

    def history(self) -> History:
        return History.load(self.folder / "history.json")

    def numbers(self) -> list[int]:
        folders = self.folder.glob("versions/*")
        return sorted(int(folder.name) for folder in folders if folder.name.isdecimal())

    def version(self, number: int | None = None) -> Version:
        """That version, or else the champion."""
        number = self.history().champion if number is None else number
        if number is None:
            raise SettingsError(
                "No policy has been promoted yet. Run `liftgate run`; if it has run, "
                "`liftgate registry list` shows the versions that were not promoted."
            )
        if number not in self.numbers():
            raise SettingsError(f"There is no version {number}. See `liftgate registry list`.")
        return Version.open(self.folder / "versions" / str(number))

    def add(self, candidate: Path, record: dict[str, Any]) -> Version:
        """Register a candidate, or return the intact version that already holds its policy."""
        with self._locked():
            numbers = self.numbers()
            for number in reversed(numbers):
                with suppress(StorageError):
                    version = Version.open(self.folder / "versions" / str(number))
                    if version.policy_hash == record["policy"]:
                        version.verify()
                        return version
            # A number that the history mentions is never given out again.
            used = [*numbers, *(event.version for event in self.history().events)]
            folder = self.folder / "versions" / str(max(used, default=0) + 1)
            return Version.create(folder, candidate, record)

    def decide(self, version: Version, champion: int | None, verdict: Verdict) -> Event:
        """Record the gate's verdict on a challenge to `champion`, and promote if it passed."""
        with self._locked():
            history = self.history()
            if history.champion != champion:
                raise TransientError("The champion changed during the comparison. Run again.")
            if not verdict.passed:
                event = Event(
                    "unresolved" if verdict.look is None else "rejected",
                    version.number,
                    champion,
                    verdict.reason,
                    verdict,
                )
                return self._append(history, event)
            reigning = None if champion is None else self.version(champion).policy_hash
            if (verdict.candidate, verdict.champion) != (version.policy_hash, reigning):
                raise StorageError(
                    f"The verdict is not about version {version.number} and the current champion, "
                    "so it cannot promote. Run again."
                )
            version.verify()
            event = Event("promoted", version.number, champion, verdict.reason, verdict)
            return self._append(history, event)

    def promote_by_hand(self, number: int, reason: str) -> Event:
        if not reason.strip():
            raise SettingsError("Promoting by hand needs a reason. Give one with --reason.")
        with self._locked():
            history = self.history()
            self.version(number).verify()
            if history.champion == number:
                raise SettingsError(f"Version {number} is already the champion.")
            event = Event("promoted by hand", number, history.champion, reason)
            return self._append(history, event)

    def roll_back(self, reason: str = "") -> Event:
        """Restore the previous champion. The event's version is the one restored."""
        with self._locked():
            history = self.history()
            if len(history.succession) < 2:
                raise SettingsError(
                    "There is no previous champion to restore. "
                    "Choose a version with `liftgate registry promote`."
                )
            previous, current = history.succession[-2:]
            self.version(previous).verify()
            reason = reason or f"Version {current} was rolled back."
            return self._append(history, Event("rolled back", previous, current, reason))

    def _locked(self) -> AbstractContextManager[int]:
        return locked(self.folder / ".lock", "another change to the registry")

    def _append(self, history: History, event: Event) -> Event:
        History((*history.events, event)).save(self.folder / "history.json")
        flush_to_disk(self.folder)
        return event
