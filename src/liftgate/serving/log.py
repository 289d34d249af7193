"""The service's decisions and what they used up, in SQLite. Each is committed before it is sent."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from liftgate.core.errors import StorageError
from liftgate.core.storage import locked

FORMAT = 2
# Longer than any period, within which a person's earlier decision is looked up.
_DAYS_KEPT = 32
_ROWS_PER_FILE = 100_000
_TABLES = f"""
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS decisions (
        number INTEGER PRIMARY KEY AUTOINCREMENT, time TEXT, person TEXT,
        version INTEGER, arm TEXT, answer TEXT, request TEXT
    );
    CREATE INDEX IF NOT EXISTS by_person ON decisions (person);
    CREATE TABLE IF NOT EXISTS usage (
        day TEXT, arm TEXT, people INTEGER, spend REAL, PRIMARY KEY (day, arm)
    ) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS clusters (cluster TEXT PRIMARY KEY, number INTEGER) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS shipped (number INTEGER);
    PRAGMA user_version = {FORMAT};
    COMMIT;
"""


class Entry(NamedTuple):
    # ISO 8601, in UTC.
    time: str
    person: str | None
    version: int | None
    arm: str
    # Two JSON objects with no key in common. Together they are a row of a scored file.
    answer: str
    request: str


@dataclass(frozen=True)
class DecisionLog:
    """Several processes may share one file, and then share its counts."""

    connection: sqlite3.Connection

    @classmethod
    def open(cls, path: Path) -> "DecisionLog":
        path.parent.mkdir(parents=True, exist_ok=True)
        # A project's own .gitignore may not know this folder.
        (path.parent / ".gitignore").write_text("*\n")
        connection = sqlite3.connect(path, isolation_level=None)
        try:
            if (found := connection.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
                raise StorageError(f"{path} was written by a later liftgate. Upgrade liftgate.")
            # A commit reaches the operating system, which outlives the process, but not the disk.
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("PRAGMA synchronous = NORMAL")
            if found < FORMAT:
                connection.executescript(_TABLES)
        except sqlite3.DatabaseError as error:
            raise StorageError(f"{path} cannot be opened: {error}.") from None
        return cls(connection)

    def close(self) -> None:
        self.connection.close()

    def wait_at_most(self, seconds: float) -> None:
        """For another process's lock."""
        self.connection.execute(f"PRAGMA busy_timeout = {round(1000 * seconds)}")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self.connection:
            self.connection.execute("BEGIN IMMEDIATE")
            yield

    def latest(self, person: str, since: str) -> Entry | None:
        return self._entry("person = ? ORDER BY number DESC LIMIT 1", person, since)

    def first_of(self, cluster: str, since: str) -> Entry | None:
        """The decision that drew the cluster's arm."""
        return self._entry(
            "number = (SELECT number FROM clusters WHERE cluster = ?)", cluster, since
        )

    def _entry(self, condition: str, key: str, since: str) -> Entry | None:
        found = self.connection.execute(
            f"SELECT time, person, version, arm, answer, request FROM decisions WHERE {condition}",
            (key,),
        ).fetchone()
        return Entry(*found) if found and found[0] >= since else None

    def contacted(self, people: Iterable[str], since: datetime, control: str) -> set[str]:
        """Those of them who have had an arm other than control since then."""
        query = "SELECT 1 FROM decisions WHERE person = ? AND time > ? AND arm <> ? LIMIT 1"
        run, start = self.connection.execute, since.isoformat(timespec="microseconds")
        return {person for person in people if run(query, (person, start, control)).fetchone()}

    def add(self, entry: Entry, first_of: str | None = None) -> None:
        run = self.connection.execute
        run("INSERT INTO decisions VALUES (NULL, ?, ?, ?, ?, ?, ?)", entry)
        if first_of is not None:
            run("INSERT OR REPLACE INTO clusters VALUES (?, last_insert_rowid())", (first_of,))

    def usage(self, since: str) -> tuple[dict[str, int], float]:
        """People by arm, and their expected spend together, from that day on."""
        found = self.connection.execute(
            "SELECT arm, sum(people), sum(spend) FROM usage WHERE day >= ? GROUP BY arm", (since,)
        ).fetchall()
        return {arm: people for arm, people, _ in found}, sum(spend for _, _, spend in found)

    def count(self, day: str, arm: str, people: int, spend: float) -> None:
        self.connection.execute(
            "INSERT INTO usage VALUES (?, ?, ?, ?) ON CONFLICT (day, arm) DO UPDATE "
            "SET people = people + excluded.people, spend = spend + excluded.spend",
            (day, arm, people, spend),
        )


def ship(
    path: Path,
    append: Callable[[str, list[dict[str, Any]]], None],
    retracted: Mapping[str, str],
) -> None:
    """Hand over the decisions that the ledger lacks, in parts that each have a name. Forget each
    day that it has `retracted`, up to the time given: those people may be decided again."""
    with locked(path.with_name("shipping.lock")), closing(DecisionLog.open(path)) as log:
        run = log.connection.execute
        shipped = run("SELECT coalesce(max(number), 0) FROM shipped").fetchone()[0]
        unshipped = (
            "SELECT number, time, request, answer FROM decisions WHERE number > ? "
            "ORDER BY number LIMIT ?"
        )
        while rows := run(unshipped, (shipped, _ROWS_PER_FILE)).fetchall():
            first, time = rows[0][:2]
            merged = ",".join(f"{request[:-1]}, {answer[1:]}" for _, _, request, answer in rows)
            # After a crash the same name comes again, with these rows and perhaps more.
            append(f"{time[11:26].replace(':', '')}-{first}", json.loads(f"[{merged}]"))
            shipped = rows[-1][0]
            run("INSERT INTO shipped VALUES (?)", (shipped,))
            if len(rows) < _ROWS_PER_FILE:
                break
        # Old rows come first, so this reads only those that go.
        oldest = str(date.today() - timedelta(_DAYS_KEPT))
        recent = "SELECT number FROM decisions WHERE time >= ? ORDER BY number LIMIT 1"
        run(f"DELETE FROM decisions WHERE number < min(({recent}), ?)", (oldest, shipped))
        for day, last in retracted.items():
            if day >= oldest:
                run("DELETE FROM decisions WHERE time BETWEEN ? AND ?", (day, last))
        run("DELETE FROM clusters WHERE number < (SELECT min(number) FROM decisions)")
        run("DELETE FROM shipped WHERE number < ?", (shipped,))
