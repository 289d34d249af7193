"""Scoring in a project: a registered version applied to a file."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from liftgate.allocation.exploring import AUTO
from liftgate.core.cluster import connect
from liftgate.core.errors import SettingsError
from liftgate.decision import Deployment, Explore
from liftgate.decision.contacts import Cooldown, Mailing, mailings_in_log
from liftgate.monitoring.reference import Reference
from liftgate.project.config import Config, load_config
from liftgate.project.folder import Project
from liftgate.project.registry import open_registry
from liftgate.project.sent import sending, sent_since
from liftgate.registry import Registry, Version
from liftgate.scoring import score_file
from liftgate.sources.places import Source, Target, fetched, log_source, shown
from liftgate.sources.table import open_table


def deployment(version: Version, config: Config) -> Deployment:
    policy = version.load_policy()
    if policy.sample.is_of_averages and version.has("reference"):
        policy = policy.sampled_from(Reference.load(version.part("reference")).features)
    return Deployment.of(version.number, policy, config.data, config.policy)


def in_use(
    registry: Registry, config: Config, explore: Explore = 0.0, number: int | None = None
) -> Deployment | None:
    """What decides now, or else version `number`. None if nothing does."""

    def deployed(version: int) -> Deployment:
        return deployment(registry.version(version), config)

    if number is not None:
        return deployed(number)
    history = registry.history()
    champion = None if history.champion is None else deployed(history.champion)
    if (rollout := history.rollout) is not None:
        return deployed(rollout.version).rolled_out(rollout.share, champion)
    was_withdrawn = any(event.action == "withdrawn" for event in history.events)
    if champion is not None or not (explore == AUTO or was_withdrawn):
        return champion
    if (latest := max(registry.numbers(), default=None)) is None:
        return None
    if explore == AUTO and not history.is_barred(latest):
        return deployed(latest).as_experiment()
    return deployed(latest).as_control()


def require_in_use(
    registry: Registry, config: Config, explore: Explore = 0.0, number: int | None = None
) -> Deployment:
    if (found := in_use(registry, config, explore, number)) is None:
        raise SettingsError(
            "No policy is in use: none has been promoted, or it was rolled back. Run `liftgate "
            "run`. If it has run, `liftgate registry list` shows the versions, and `liftgate score "
            "--explore auto` goes on with the experiment."
        )
    return found


def mailings_since(project: Project, config: Config, since: int) -> Iterator[Mailing]:
    """Those of the experiment's log and of the ledger that a cooldown needs."""
    data = config.data
    with fetched(log_source(data, project.root)) as log:
        yield from mailings_in_log(open_table(log, data).chunks, data, since)
    yield from sent_since(project, config, since)


def cooldown_for(project: Project, config: Config, people: Path) -> Cooldown | None:
    if (span := config.policy.cooldown_span) is None:
        return None
    chunks = open_table(people, config.data).chunks
    return Cooldown.for_list(chunks, config.data, span, partial(mailings_since, project, config))


def score(
    project: Project,
    source: Source,
    target: Target,
    number: int | None = None,
    explore: Explore = 0.0,
    seed: int | None = None,
    trial: bool = False,
) -> str:
    """Write the scored file, and return the lines that sum it up. A `trial` is not kept as sent."""
    config, registry = load_config(project.params), open_registry(project)
    deployed = require_in_use(registry, config, explore, number)
    with (
        sending(project, config, source, target, keep=not trial) as (people, scored),
        connect(config.compute.dask) as workers,
    ):
        cooldown = cooldown_for(project, config, people)
        summary = score_file(
            deployed, people, scored, explore=explore, seed=seed, cooldown=cooldown, workers=workers
        )
    opening = f"Scored {summary.rows:,} rows with {deployed} into {shown(target)}."
    return "\n".join([opening, *summary.lines(deployed.policy.economics), *deployed.changes])
