"""`liftgate earnings` and `liftgate lists` on a project: its ledger, and its scored files."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from liftgate.core.errors import LiftgateError, NotEstimableError, SettingsError
from liftgate.core.storage import hash_file, locked, write_json
from liftgate.ledger.accounts import Account, DateRange, mark_copies, without_scored_files
from liftgate.ledger.cache import Cache
from liftgate.ledger.cohorts import Cohort
from liftgate.ledger.earnings import Earnings
from liftgate.ledger.joined import Books
from liftgate.ledger.ledger import SentList
from liftgate.ledger.valuing import Valuer
from liftgate.monitoring.scored_rows import is_scored
from liftgate.project.config import Config, load_config
from liftgate.project.folder import Project
from liftgate.project.inputs import local_log, todays_log, watched_folder
from liftgate.project.outcomes import open_books
from liftgate.project.registry import open_registry
from liftgate.project.sent import open_ledger, policies_of, up_to_date_ledger
from liftgate.project.snapshot import Snapshot
from liftgate.registry.history import now
from liftgate.report.terms import DecisionTerms
from liftgate.schema.features import Schema
from liftgate.schema.settings import DataSettings
from liftgate.sources import Table, data_files, open_table
from liftgate.sources.times import DAY, to_local


def earnings(project: Project, period: DateRange) -> Earnings:
    """Write reports/earnings.json."""
    (project.reports / "earnings.json").unlink(missing_ok=True)
    if period.first and period.last and period.first > period.last:
        raise SettingsError(f"--from {period.first} is after --to {period.last}. Swap them.")
    if not open_registry(project).numbers():
        raise SettingsError("There are no versions yet, so nothing was sent. Run `liftgate run`.")
    result = _measure(project, period, fetch=True)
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
    """Bring the stored statement up to date, and return it. Only what is new is measured, and no
    query is run again."""
    if open_registry(project).numbers():
        _measure(project, DateRange(), fetch=False)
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
    with open_books(project, config, "accepting") as books:
        name = books.accept(name, reason)
    refresh_statement(project)
    return f"{name} now gets its outcomes from the events as they are, once its window has passed."


def _measure(project: Project, period: DateRange, fetch: bool) -> Earnings:
    config, registry = load_config(project.params), open_registry(project)
    data, latest, policy_of = config.data, max(registry.numbers()), policies_of(project)
    schema = cache(lambda: registry.version(latest).load_policy().schema)
    home = project.local / "ledger"
    with (
        locked(home / "earnings.lock", "another command that measures earnings"),
        ExitStack() as stack,
    ):
        if data.events is None:
            ledger = up_to_date_ledger(project, config)
            lists = [
                Account(s.summary(), Cohort.of_list(s, data).table(), s.revision, data, schema)
                for s in ledger.standing_lists()
            ]
            log = None if fetch else _last_log(project, config)
            log = log or stack.enter_context(todays_log(project, config))
            files = list(_scored_files(log, data, schema))
        else:
            books = stack.enter_context(open_books(project, config, "valuing", fetch=fetch))
            ledger, sent = books.ledger, sorted(books.lists, key=lambda each: each.name)
            lists = [_account(books, each, schema) for each in sent if _is_in(period, each)]
            files = [_account(books, c, schema) for c in books.logs if is_scored(c.table())]
        files += _scored_files(stack.enter_context(watched_folder(project, config)), data, schema)
        mark_copies(files, lists if data.events else [])
        for file in (each for each in files if each.table):
            file.summary = file.describe(period) | file.summary
        if data.events is None:
            lists = without_scored_files(lists, files)
        valued = Cache(home / ("earnings of a period" if period else "earnings"))
        valuer = Valuer(data, config.policy, period, lambda n: policy_of(n or latest), valued)
        unit = DecisionTerms.of_settings(config.to_json()).gain_unit
        result = valuer.earnings([*lists, *files], unit)
        valued.prune()
        if not period and (result.lists or ledger.names("statements")):
            ledger.keep_statement({"time": now(), **result.to_json()})
    return result


def _last_log(project: Project, config: Config) -> Path | None:
    if (log := local_log(project, config)) is None and Snapshot.exists(project.snapshot):
        return Snapshot.open(project.snapshot).path
    return log


def _is_in(period: DateRange, cohort: Cohort) -> bool:
    days = to_local(np.array([cohort.first, cohort.last]), cohort.data.time_zone) / DAY
    return bool(period.meets(*days))


def _account(books: Books, cohort: Cohort, schema: Callable[[], Schema]) -> Account:
    """With its outcomes from the events."""
    joined, data = books.joined(cohort), books.data
    summary = {"name": cohort.name, "file": cohort.name, "time": None, "rows": cohort.rows}
    if isinstance(cohort.source, SentList):
        summary = cohort.source.summary()
    summary["state"] = books.outcomes[cohort].state
    files = tuple(open_table(file.path, data).files[0] for file in joined.files.values())
    revision = [file.key for file in joined.files.values()]
    return Account(
        summary, Table(files) if files else None, revision, data, schema, joined.left_out
    )


def _scored_files(
    path: Path, data: DataSettings, schema: Callable[[], Schema]
) -> Iterator[Account]:
    if path.exists() and data_files(path, may_be_empty=True):
        for file in open_table(path, data, data.features).files:
            if is_scored(table := Table((file,))) and any(map(len, table.chunks())):
                # The rows that are old enough depend on the day.
                revision = [hash_file(file.path), data.window and data.last_day]
                summary = {"name": file.name, "file": file.name, "time": None}
                yield Account(summary, table, revision, data, schema)
