"""`liftgate earnings` and `liftgate lists` on a project: its ledger, and its scored files."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from liftgate.core.errors import LiftgateError, NotEstimableError, SettingsError
from liftgate.core.storage import hash_file, locked, write_json
from liftgate.ledger.cache import Cache
from liftgate.ledger.valuing import Account, Valuer
from liftgate.monitoring.earnings import Earnings
from liftgate.monitoring.scored_files import DateRange, ScoredFile, first_copies
from liftgate.monitoring.scored_rows import is_scored
from liftgate.project.config import Config, load_config
from liftgate.project.folder import Project
from liftgate.project.inputs import local_log, todays_log
from liftgate.project.outcomes import Settlement, settled
from liftgate.project.registry import open_registry
from liftgate.project.sent import open_ledger, policies_of, up_to_date_ledger
from liftgate.project.snapshot import Snapshot
from liftgate.report.terms import DecisionTerms
from liftgate.schema.features import Schema
from liftgate.sources import Table, data_files, open_table
from liftgate.sources.addresses import is_address
from liftgate.sources.places import fetched
from liftgate.sources.times import DAY, to_local

_NO_EVENTS = "Without data.events, its outcomes come from a scored file that holds them."


def earnings(project: Project, period: DateRange) -> Earnings:
    """Write reports/earnings.json."""
    (project.reports / "earnings.json").unlink(missing_ok=True)
    if period.first and period.last and period.first > period.last:
        raise SettingsError(f"--from {period.first} is after --to {period.last}. Swap them.")
    if not open_registry(project).numbers():
        raise SettingsError("There are no versions yet, so nothing was sent. Run `liftgate run`.")
    result = _measure(project, period, None)
    if not (result.total or result.holdout or result.rollouts):
        reasons = [f"{rows:,} rows: {why}" for why, rows in result.not_counted.items()]
        advice = (
            "No list was sent in that period, or none was found. Score with --explore, and put "
            "each scored file with its outcomes in data.path or monitor.folder, or set data.events."
        )
        raise NotEstimableError(f"No earnings can be measured. {' '.join(reasons) or advice}")
    write_json(project.reports / "earnings.json", result.to_json())
    return result


def refresh_statement(project: Project) -> dict[str, Any]:
    """Bring the stored statement up to date, and return it. Only what is new is measured."""
    if open_registry(project).numbers():
        # A log from a query or an address is not fetched again for this.
        log = local_log(project, load_config(project.params))
        if log is None and Snapshot.exists(project.snapshot):
            log = Snapshot.open(project.snapshot).path
        _measure(project, DateRange(), log)
    return open_ledger(project).statement()


def retract(project: Project, name: str, reason: str = "") -> str:
    ledger = up_to_date_ledger(project, load_config(project.params))
    if (sent := ledger.find(name)).is_retracted:
        return f"{sent.name} is already retracted."
    ledger.retract(sent, reason)
    # Events that cannot be read must not stand in the way of this.
    with suppress(LiftgateError):
        refresh_statement(project)
    return (
        f"Retracted {sent.name}. Its {sent.rows:,} rows no longer count for training, earnings or "
        "the cooldown."
    )


def accept(project: Project, name: str, reason: str = "") -> str:
    config = load_config(project.params)
    if config.data.events is None:
        raise SettingsError("There is nothing to accept, since data.events is not set.")
    with settled(project, config, "accepting") as books:
        name = name if name in books.cohorts else books.ledger.find(name).name
        books.ledger.accept(name, reason)
    refresh_statement(project)
    return f"{name} now gets its outcomes from the events as they are, once its window has passed."


def _measure(project: Project, period: DateRange, last_log: Path | None) -> Earnings:
    config, registry = load_config(project.params), open_registry(project)
    latest, policy_of = max(registry.numbers()), policies_of(project)
    schema = cache(lambda: registry.version(latest).load_policy().schema)
    home = project.local / "ledger"
    with (
        locked(home / "earnings.lock", "another command that measures earnings"),
        ExitStack() as stack,
    ):
        if config.data.events is None:
            ledger = up_to_date_ledger(project, config)
            lists = [Account(sent.summary()) for sent in ledger.lists() if not sent.is_retracted]
            for account in lists:
                account.summary["reason"] = _NO_EVENTS
            log = last_log or stack.enter_context(todays_log(project, config))
            files = list(_scored_files(log, config))
        else:
            books = stack.enter_context(settled(project, config, "valuing"))
            ledger, lists = books.ledger, list(_sent_lists(books, period, schema))
            files = list(_scored_log(books, config))
        place = config.monitor.folder
        watched = fetched(place) if is_address(place) else nullcontext(project.root / place)
        files += _scored_files(stack.enter_context(watched), config)
        accounts = [*lists, *_without_copies(files, lists, config, schema)]
        valued = Cache(home / ("earnings" if period == DateRange() else "earnings of a period"))
        valuer = Valuer(
            config.data, config.policy, period, lambda n: policy_of(n or latest), valued
        )
        result = valuer.earnings(accounts, DecisionTerms.of_settings(config.to_json()).gain_unit)
        valued.prune()
        result = replace(result, lists=_each_once(result.lists))
        if period == DateRange() and (result.lists or ledger.names("statements")):
            now = datetime.now(UTC).isoformat(timespec="seconds")
            ledger.keep_statement({"time": now, **result.to_json()})
    return result


def _each_once(summaries: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Without events, a list is both a record and a scored file with outcomes. The same rows by
    arm and by version show which belong together."""
    records = [each for each in summaries if each["reason"] == _NO_EVENTS]
    found = []
    for file in (each for each in summaries if each["rows"] and each["reason"] != _NO_EVENTS):
        for record in records:
            if (record["arms"], record["versions"]) == (file["arms"], file["versions"]):
                file |= {key: record[key] for key in ("name", "revision", "time")}
                file["date"] = file["date"] or record["date"]
                records.remove(record)
                break
        found.append(file)
    return found + records


def _sent_lists(
    books: Settlement, period: DateRange, schema: Callable[[], Schema]
) -> Iterator[Account]:
    data = books.data

    def read(path: Path) -> ScoredFile:
        return ScoredFile.read(open_table(path, data), data, schema())

    for name, sent in sorted(books.lists.items()):
        cohort, file = books.cohorts[name], books.list_file(name, for_training=False)
        if period.meets(*to_local(np.array([cohort.first, cohort.last]), data.time_zone) / DAY):
            summary = sent.summary() | {"state": books.state(name)}
            rows = partial(read, file.path) if file.path.exists() else None
            yield Account(summary, rows, file.key, left_out=books.left_out[name])


def _scored_log(books: Settlement, config: Config) -> Iterator[tuple[Account, Table | None]]:
    """The scored files in `data.path`, with their outcomes from the events."""
    for file in books.log:
        if is_scored(Table((file,))):
            parts = books.log_file(file.name).values()
            files = tuple(open_table(part.path, config.data).files[0] for part in parts)
            summary: dict[str, Any] = {"name": file.name, "file": file.name, "time": None}
            summary |= {"state": books.state(file.name), "rows": books.cohorts[file.name].rows}
            account = Account(summary, None, [part.key for part in parts])
            account.left_out = books.left_out[file.name]
            yield account, Table(files) if files else None


def _scored_files(path: Path, config: Config) -> Iterator[tuple[Account, Table | None]]:
    if path.exists() and data_files(path, may_be_empty=True):
        for file in open_table(path, config.data, config.data.features).files:
            if is_scored(table := Table((file,))) and any(map(len, table.chunks())):
                # The rows that are old enough depend on the day.
                today = config.data.window and config.data.last_day
                summary = {"name": file.name, "file": file.name, "time": None}
                yield Account(summary, None, [hash_file(file.path), today]), table


def _without_copies(
    files: list[tuple[Account, Table | None]],
    lists: list[Account],
    config: Config,
    schema: Callable[[], Schema],
) -> list[Account]:
    """The files' accounts, each with the rows that neither the ledger nor another file has."""
    for account, table in files:
        if table is not None:
            account.read = partial(ScoredFile.read, table, config.data, schema())
    readable = [account for account, table in files if table is not None]
    # Of two copies, the one with more outcomes is the later.
    readable.sort(key=lambda account: (-account.file.outcomes, -len(account.file.key)))
    kept = [account.file for account in lists if readable and account.read is not None]
    keeps = first_copies([*kept, *(account.file for account in readable)], len(kept))
    for account, keep in zip(readable, keeps, strict=True):
        account.keep = keep
    return [account for account, _ in files]
