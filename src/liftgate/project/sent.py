"""A project's ledger, and how scored lists and the service's decisions get into it."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from liftgate.core.errors import SettingsError, StorageError, public_message
from liftgate.decision import PricedModel
from liftgate.decision.contacts import Mailing
from liftgate.ledger.cohorts import Cohort, file_chunks
from liftgate.ledger.ledger import Ledger, unique_name
from liftgate.ledger.recording import Recorder
from liftgate.project.config import Config, load_config
from liftgate.project.folder import Project
from liftgate.project.inputs import local_log
from liftgate.project.registry import open_records, open_registry
from liftgate.registry.stores import FolderStore
from liftgate.schema.rows import find_column
from liftgate.schema.settings import DataSettings
from liftgate.serving.log import ship
from liftgate.sources import addresses
from liftgate.sources.places import (
    DatabaseTable,
    Source,
    Target,
    delivered,
    events_source,
    fetched,
    shown,
)
from liftgate.sources.table import Table, open_table
from liftgate.sources.times import require_one_clock

_ELSEWHERE = "Write the scores elsewhere."


def open_ledger(project: Project) -> Ledger:
    return Ledger(open_records(project, "sent"), project.local / "sent")


def up_to_date_ledger(project: Project, config: Config) -> Ledger:
    """With the service's latest decisions, and with whatever an earlier release has stored."""
    recorder = _recorder(project, config)
    recorder.adopt_format_1()
    if decision_log(project).exists():
        ship(decision_log(project), recorder.add_served, recorder.ledger.retracted_days())
    return recorder.ledger


def statement(project: Project) -> dict[str, Any]:
    """Every list, and what was last measured of it, from small stored files alone."""
    return open_ledger(project).statement()


def decision_log(project: Project) -> Path:
    return project.root / "data" / "decisions" / "log.sqlite"


def ship_decisions(project: Project) -> None:
    up_to_date_ledger(project, load_config(project.params))


def sent_since(project: Project, config: Config, since: int) -> Iterator[Mailing]:
    """Each list that has any draw from a time on."""
    for sent in up_to_date_ledger(project, config).standing_lists():
        if (cohort := Cohort.of_list(sent, config.data)).last >= since:
            draws = cohort.draws()
            yield Mailing(cohort.rows * (not sent.is_service), cohort.clashes(draws), draws)


@contextmanager
def sending(
    project: Project, config: Config, source: Source, target: Target, keep: bool = True
) -> Iterator[tuple[Path, Path]]:
    """Local files to score from and into. The list is kept if anything will read it."""
    data, now = config.data, datetime.now(UTC)
    _refuse_overwriting(project, config, source, target)
    if not (keep and (data.events or config.policy.cooldown)):
        with delivered(target) as scored, fetched(source, keep_order=True) as people:
            yield people, scored
        return
    recorder, name = _recorder(project, config), unique_name(now)
    with TemporaryDirectory(prefix="liftgate-") as scratch:
        record = Path(scratch, "list.parquet")
        with delivered(target) as scored, fetched(source, keep_order=True) as people:
            table = open_table(people, data, data.features)
            notations = _require_joinable(table, shown(source), data)
            yield people, scored
            contents = recorder.write_list(scored, table, notations, now, record)
        contents = replace(contents, file=shown(target), had_cooldown=bool(config.policy.cooldown))
        try:
            recorder.ledger.append(f"lists/{name}", record, contents)
        except (OSError, ValueError) as error:
            raise StorageError(
                f"The list is in {shown(target)}, but could not be kept for the next log. "
                f"{public_message(error)} Score again before you send it."
            ) from None
    print(
        f"Kept for the next log as {recorder.ledger.store}/lists/{name}.parquet.",
        f"If you do not send it, run `liftgate lists retract {name}`.",
        sep="\n",
        file=sys.stderr,
    )


def policies_of(project: Project) -> Callable[[int], PricedModel | None]:
    """Loads each version's policy once. None stands for one that is absent or damaged."""

    @cache
    def policy_of(number: int) -> PricedModel | None:
        with suppress(SettingsError, StorageError):
            return open_registry(project).version(number).load_policy() if number else None
        return None

    return policy_of


def _recorder(project: Project, config: Config) -> Recorder:
    rules = tuple(name for name, kind in config.context.items() if kind is not None)
    return Recorder(open_ledger(project), config.data, policies_of(project), rules)


def _refuse_overwriting(project: Project, config: Config, source: Source, target: Target) -> None:
    events = events_source(config.data, project.root)
    if isinstance(target, DatabaseTable):
        return
    if addresses.is_address(target):
        inputs = {"the input": source, "the experiment": config.data.path, "the events": events}
        for role, kept in inputs.items():
            if addresses.is_address(kept) and addresses.contains(str(kept), str(target)):
                raise SettingsError(f"{shown(target)} is part of {role}. {_ELSEWHERE}")
        return
    path, store = Path(target), open_registry(project).store
    own = [
        *(project.snapshot, project.cells, project.trained.parent, project.registry),
        *(project.monitoring, project.reports, project.local, decision_log(project).parent),
        *(project.root / name for name in (".dvc", ".git")),
        *([store.folder] if isinstance(store, FolderStore) else []),
    ]
    # A new file beside the log is the usual way to add a wave to it.
    log = local_log(project, config) if path.exists() else None
    folders = {log: "is part of the experiment", events: "is part of the events"}
    folders |= {each: f"lies in {each.name}/, where liftgate keeps its own files" for each in own}
    # The link and what it leads to: writing replaces the former, and may be meant for the latter.
    places = path.resolve(), path.parent.resolve() / path.name
    for folder, why in folders.items():
        if isinstance(folder, Path) and any(p.is_relative_to(folder.resolve()) for p in places):
            raise SettingsError(f"{target} {why}. {_ELSEWHERE}")


def _require_joinable(table: Table, name: str, data: DataSettings) -> set[str]:
    """Every row must name its person, and its time if any does. Returns the times' notations."""
    setting, notations = "data.events" if data.events else "policy.cooldown", set[str]()
    for rows in table.chunks():
        for column in (str(data.id), *data.cluster_columns):
            rows.ids([column], setting, data.spelling)
    if find_column(str(data.time), table.columns) is not None:
        for file in table.files:
            notations.update(*(times.notations for _, times in file_chunks(file, data)))
        require_one_clock([(name, notations, data.time_zone, "data.time_zone")])
        print(f"Each row counts as sent at the time in its column {data.time!r}.", file=sys.stderr)
    return notations
