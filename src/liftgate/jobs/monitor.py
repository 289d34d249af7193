"""Monitoring in a project: one batch against the version that it was meant for."""

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from liftgate.core.errors import DataError, SettingsError
from liftgate.core.storage import write_json
from liftgate.jobs.score import deployment
from liftgate.jobs.withdraw import withdraw_if_harmful
from liftgate.monitoring.batch import monitor_batch
from liftgate.monitoring.health import Alert, Health
from liftgate.monitoring.history import MonitoringHistory
from liftgate.monitoring.reference import Reference
from liftgate.monitoring.scored_rows import UNSCORED, count_versions
from liftgate.project.config import Config, load_config
from liftgate.project.folder import Project
from liftgate.project.outcomes import with_outcomes
from liftgate.project.registry import open_records, open_registry
from liftgate.registry import Registry, Version
from liftgate.sources import open_table
from liftgate.sources.addresses import is_address
from liftgate.sources.places import Query, Source, fetched, shown


def monitor(project: Project, batch: Source, number: int | None = None) -> Health:
    """Write reports/health.json, and add the batch to the dashboard's history.

    Rows are judged under version `number`, or else the one that scored them, or else the champion.
    With no champion, the latest version is tried. A batch with outcomes can withdraw the champion.
    """
    # A batch that cannot be read must not leave the last one's verdict standing.
    (project.reports / "health.json").unlink(missing_ok=True)
    config, registry = load_config(project.params), open_registry(project)
    if number is not None or not registry.numbers():
        # A wrong option is no fault of the batch, and does not belong in its history.
        registry.version(number)
    history, started = MonitoringHistory(open_records(project, "monitoring")), datetime.now()
    champion, name = registry.history().champion, batch_name(batch)
    default = champion or max(registry.numbers())
    try:
        with fetched(batch) as copy, with_outcomes(project, config, copy) as path:
            found = count_versions(open_table(path, config.data, config.data.features))
            meant = {each: each or default for each in found or [UNSCORED]}
            parts = {number: None} if number else _parts(meant, registry, name)
            healths = [_check(registry.version(n), config, path, only) for n, only in parts.items()]
            intended = {each or champion for each in meant}
            is_trial = intended != {number} if number else intended == {None}
            withdrawal = None if is_trial else withdraw_if_harmful(project, config, path, name)
    except (DataError, SettingsError) as error:
        history.add_failure(name, str(error))
        raise
    health = Health.of_parts([replace(part, batch=name) for part in healths])
    if withdrawal:
        health = replace(health, alerts=(Alert("withdrawn", withdrawal.reason), *health.alerts))
    write_json(project.reports / "health.json", health.to_json())
    history.add(health, started, is_trial)
    return health


def batch_name(batch: Source) -> str:
    is_local = not (isinstance(batch, Query) or is_address(batch))
    return Path(str(batch)).absolute().name if is_local else shown(batch)


def _parts(
    meant: dict[int, int], registry: Registry, name: str
) -> dict[int, Collection[int] | None]:
    """For each version, the values in `policy_version` of its rows; None for the whole batch."""
    for unknown in sorted(set(meant) - {UNSCORED, *registry.numbers()}):
        raise DataError(
            f"{name} was scored by a version {unknown}, which this registry lacks. Monitor it in "
            "the project that scored it, or choose a version with --version."
        )
    parts = {number: [mark for mark in meant if meant[mark] == number] for number in meant.values()}
    return dict(parts) if len(parts) > 1 else dict.fromkeys(parts)


def _check(version: Version, config: Config, path: Path, only: Collection[int] | None) -> Health:
    deployed, reference = deployment(version, config), Reference.load(version.part("reference"))
    return monitor_batch(deployed, reference, path, version.promised, only)
