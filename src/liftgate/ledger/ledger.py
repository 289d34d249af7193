"""The ledger's records, in a store beside the registry. Records are added, and never changed.

| File | Holds |
|---|---|
| `lists/NAME.parquet` | A scored list |
| `service/DAY/PART.parquet` | Some of one day's decisions by the service |
| `index/RECORD.json` | The `Contents` of either. Alone, it shows that the rows were deleted |
| `retracted/RECORD.json`, `deleted/RECORD.json` | That those rows were never sent |
| `accepted/KEY/TIME.json` | That somebody vouched for a list's events |
| `outcomes/NAME/…` | A list's outcomes, and how they were joined |
| `statements/TIME.json` | The latest earnings |
"""

import hashlib
import secrets
from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from liftgate.core.errors import SettingsError, suggest
from liftgate.core.storage import hash_content, seal, unseal
from liftgate.registry.history import now
from liftgate.registry.stores import FolderStore, Store, at_once, copy_files

FORMAT = 2
_MARKER = "format.json"
_ROWS = ".parquet"
_MOST_NAMED = 5
# What a statement says of a list whose outcomes are unknown.
UNMEASURED: dict[str, Any] = {
    **dict.fromkeys(("date", "earned", "exploration_cost", "holdout")),
    **{"reason": "", "counted": 0, "versions": {}, "arms": {}, "explored": 0.0},
}


def unique_name(moment: datetime | None = None) -> str:
    """Names sort by time, and no two machines choose the same."""
    return f"{moment or datetime.now(UTC):%Y-%m-%dT%H%M%S.%f}-{secrets.token_hex(3)}"


@dataclass(frozen=True)
class Contents:
    """What is known of a record without reading its rows."""

    # The names that its columns of ids and times had when it was written.
    id: str | None
    time: str
    # Its first and last draw, in microseconds since 1970: in UTC, unless they are `is_local`.
    first: int
    last: int
    is_local: bool
    # As in `WrittenTimes`. Empty where liftgate's own clock gave the times.
    notations: list[str]
    # Rows by arm, and by version.
    arms: dict[str, int]
    versions: dict[str, int]
    # Rows that got another arm than their likeliest.
    explored: int
    recorded: str
    # Where `score` wrote the list.
    file: str | None = None
    # Whether it was drawn in the knowledge that the lists before it went out.
    had_cooldown: bool = False


@dataclass(frozen=True, eq=False)
class SentList:
    """A scored list, or one day of the service."""

    ledger: "Ledger"
    name: str
    # Those that count. If none does, the list is retracted, and these are all that it had.
    records: tuple[str, ...]
    is_retracted: bool

    @property
    def is_service(self) -> bool:
        return self.records[0].startswith("service/")

    @property
    def revision(self) -> str:
        """Changes when its rows do."""
        sizes = [(record, self.ledger.sizes.get(record + _ROWS)) for record in self.records]
        return hash_content([sizes, self.is_retracted])[:16]

    @cached_property
    def contents(self) -> list[Contents]:
        return list(map(self.ledger.contents, self.records))

    @property
    def arms(self) -> Counter[str]:
        return sum((Counter(each.arms) for each in self.contents), Counter[str]())

    @property
    def versions(self) -> Counter[str]:
        return sum((Counter(each.versions) for each in self.contents), Counter[str]())

    @property
    def rows(self) -> int:
        return self.arms.total()

    def summary(self) -> dict[str, Any]:
        """Its entry in a statement, before its outcomes are looked at."""
        first, earliest = self.contents[0], min(each.first for each in self.contents)
        return {
            **UNMEASURED,
            "name": self.name,
            "revision": self.revision,
            "file": first.file,
            "time": first.recorded,
            "date": f"{datetime.fromtimestamp(earliest / 1e6, UTC):%Y-%m-%d}",
            "rows": self.rows,
            "versions": dict(self.versions),
            "arms": dict(self.arms),
            "explored": sum(each.explored for each in self.contents) / self.rows,
            "state": "retracted" if self.is_retracted else "waiting",
        }

    def paths(self) -> list[Path]:
        return at_once(self.ledger.path, [record + _ROWS for record in self.records])


@dataclass(eq=False)
class Ledger:
    """A view of the store as it was when first listed, with what this object has added since."""

    store: Store
    # Holds local copies of the files that are read from an object store.
    mirror: Path = Path(".liftgate/sent")
    sizes: dict[str, int] = field(init=False)

    def __post_init__(self) -> None:
        self.sizes = self.store.sizes()
        self._ordered = sorted(self.sizes)
        if _MARKER in self.sizes:
            unseal(self.store.read(_MARKER) or b"", str(self.store), FORMAT)

    def names(self, folder: str, suffix: str = ".json") -> list[str]:
        """The files under a folder, in order, without the folder and the suffix."""
        # "0" is the character after "/".
        start, end = (bisect_left(self._ordered, folder + mark) for mark in "/0")
        own = (name for name in self._ordered[start:end] if name.endswith(suffix))
        return [name[len(folder) + 1 : -len(suffix)] for name in own]

    def path(self, name: str) -> Path:
        if isinstance(self.store, FolderStore):
            return self.store.folder / name
        copy = self.mirror / name
        if not copy.is_file() or copy.stat().st_size != self.sizes[name]:
            self.store.download(name, copy)
        return copy

    def read(self, name: str) -> dict[str, Any]:
        return unseal(self.path(name).read_bytes(), f"{self.store}/{name}", FORMAT)

    def write(self, name: str, content: dict[str, Any]) -> None:
        self.store.write(name, sealed := seal(FORMAT, content))
        self._note(name, len(sealed))

    def add_content(self, folder: str, rows: bytes) -> str:
        """Keep a Parquet file under a name that follows from its content, and return that."""
        name = f"{folder}/{hashlib.sha256(rows).hexdigest()[:32]}{_ROWS}"
        if name not in self.sizes:
            self.store.write(name, rows)
            self._note(name, len(rows))
        return name

    def _note(self, name: str, size: int) -> None:
        if name not in self.sizes:
            insort(self._ordered, name)
        self.sizes[name] = size

    def clear(self, folder: str) -> None:
        for name in [name for name in self.sizes if name.startswith(f"{folder}/")]:
            self.store.remove(name)
            del self.sizes[name]
            self._ordered.remove(name)

    def append(self, record: str, rows: Path | None, contents: Contents) -> None:
        """`rows` is None where they are in the store already."""
        self.write(_MARKER, {})
        index = f"index/{record}.json"
        if rows is not None:
            self.store.upload(record + _ROWS, rows)
            self._note(record + _ROWS, rows.stat().st_size)
        elif theirs := self.store.read(index):
            # Another command was adding these rows just as they were listed.
            self._note(index, len(theirs))
            return
        self.write(index, asdict(contents))

    def lists(self) -> list[SentList]:
        """In the order in which they were recorded, the service's days last."""
        gone = {*self.names("retracted"), *self.deleted()}
        by_list: dict[str, list[str]] = {}
        for record in self.names("index"):
            kind, name, *_ = record.split("/")
            by_list.setdefault(f"service-{name}" if kind == "service" else name, []).append(record)
        lists = []
        for name, records in by_list.items():
            standing = [record for record in records if record not in gone]
            lists.append(SentList(self, name, tuple(standing or records), not standing))
        return lists

    def standing_lists(self) -> list[SentList]:
        return [each for each in self.lists() if not each.is_retracted]

    def retracted_days(self) -> dict[str, str]:
        """For each day of the service that was taken back, the time of its last such decision."""
        retracted = [f"service/{part}" for part in self.names("retracted/service")]
        # A time that was stored may be a microsecond early.
        lasts = sorted(self.contents(record).last + 1 for record in retracted)
        times = (datetime.fromtimestamp(last / 1e6, UTC) for last in lasts)
        return {str(time.date()): time.isoformat(timespec="microseconds") for time in times}

    def contents(self, record: str) -> Contents:
        return Contents(**self.read(f"index/{record}.json"))

    def deleted(self) -> set[str]:
        """The index is written after the rows and listed before them, so a record that is being
        added never looks deleted."""
        absent = (record for record in self.names("index") if record + _ROWS not in self.sizes)
        return {*self.names("deleted"), *absent}

    def find(self, name: str) -> SentList:
        """The list of this name, or whose record or scored file has it."""
        lists = self.lists()
        found = [each for each in lists if each.name == Path(name).name.removesuffix(_ROWS)]
        found = found or [
            each
            for each in lists
            if (file := each.contents[0].file) and name in (file, Path(file).name, Path(file).stem)
        ]
        if len(found) > 1:
            names = ", ".join(each.name for each in found)
            raise SettingsError(f"Several lists were written to {name}. Name one of {names}.")
        if not found:
            advice = suggest(name, (each.name for each in lists)) if lists else "None was kept."
            raise SettingsError(f"There is no list {name!r}. {advice}")
        return found[0]

    def retract(self, sent: SentList, reason: str) -> None:
        for record in sent.records:
            self.write(f"retracted/{record}.json", _signed(reason))

    def accept(self, name: str, reason: str, events: int) -> None:
        """`events` is their number in the list's windows."""
        content = _signed(reason) | {"list": name, "events": events}
        self.write(f"{_acceptances(name)}/{unique_name()}.json", content)

    def acceptance(self, name: str) -> str | None:
        """The name of the latest record that vouches for this list's events."""
        return max(self.names(_acceptances(name)), default=None)

    def is_accepted(self, name: str, events: int) -> bool:
        """Whoever vouched for the events did not vouch for an export that has since lost some."""
        if (record := self.acceptance(name)) is None:
            return False
        return bool(events >= self.read(f"{_acceptances(name)}/{record}.json").get("events", 0))

    def statement(self) -> dict[str, Any]:
        """The earnings as they were last measured, with the lists that have changed since."""
        stored: dict[str, Any] = {"time": None, "unit": None, "total": None, "holdout": None}
        stored |= {"rows": 0, "not_counted": {}, "versions": [], "rollouts": [], "lists": []}
        for latest in self.names("statements")[-1:]:
            stored = self.read(f"statements/{latest}.json")
        lists = {each["name"]: each for each in stored["lists"]}
        for sent in self.lists():
            if lists.get(sent.name, {}).get("revision") != sent.revision:
                lists[sent.name] = sent.summary()
        return stored | {"lists": sorted(lists.values(), key=lambda each: each["date"] or "")}

    def keep_statement(self, content: dict[str, Any]) -> None:
        """A statement follows from the records, so old ones go. A reader may be at the last."""
        outdated = self.names("statements")[:-1]
        self.write(f"statements/{unique_name()}.json", content)
        for name in outdated:
            self.store.remove(f"statements/{name}.json")


def by_reason(left_out: Mapping[str, Mapping[str, int]]) -> dict[str, int]:
    """From each list's rows by reason, the rows of all lists. Each reason then names its lists."""
    found: dict[str, dict[str, int]] = {}
    for name, reasons in left_out.items():
        for why, rows in reasons.items():
            found.setdefault(why, {})[name] = rows

    def listed(names: list[str]) -> str:
        more = len(names) - _MOST_NAMED
        return ", ".join(names[-_MOST_NAMED:]) + (f" and {more:,} more" if more > 0 else "")

    return {f"in {listed(sorted(rows))}, {why}": sum(rows.values()) for why, rows in found.items()}


def _acceptances(name: str) -> str:
    return f"accepted/{hash_content(name)[:16]}"


def _signed(reason: str) -> dict[str, Any]:
    return {"time": now(), "reason": reason}


def copy_ledger(source: Store, target: Store) -> None:
    """Give `target` the records that it lacks. A list that either side deleted stays deleted."""
    theirs, ours = Ledger(source), Ledger(target)
    deleted = theirs.deleted() | ours.deleted()
    for record in deleted - set(ours.names("deleted")):
        ours.write(f"deleted/{record}.json", _signed("Its file was deleted."))
    unwanted = {record + _ROWS for record in deleted}
    unwanted |= {f"statements/{name}.json" for name in theirs.names("statements")[:-1]}
    new = [n for n, size in theirs.sizes.items() if ours.sizes.get(n, -1) < size]
    if any(name.startswith("index/") for name in new):
        ours.write(_MARKER, {})
    wanted = set(new) - unwanted
    rows = {name for name in wanted if name.endswith(_ROWS)}
    # Rows go first: if the copy is cut short, no record may seem to have lost them.
    for names in (rows, wanted - rows):
        copy_files(source, target, names)
