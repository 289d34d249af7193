"""Scoring in a project: a registered version applied to a file."""

from pathlib import Path

from liftgate.core.cluster import connect
from liftgate.core.errors import SettingsError
from liftgate.decision import Deployment
from liftgate.monitoring.reference import Reference
from liftgate.project.config import Config, load_config
from liftgate.project.folder import Project
from liftgate.project.inputs import local_log
from liftgate.project.registry import open_registry
from liftgate.project.sent import decision_log, sending
from liftgate.registry import Version
from liftgate.registry.stores import FolderStore, Store
from liftgate.scoring import score_file
from liftgate.sources.places import Source, Target, shown


def deployment(version: Version, config: Config) -> Deployment:
    policy = version.load_policy()
    if policy.sample.is_of_averages and version.has("reference"):
        policy = policy.sampled_from(Reference.load(version.part("reference")).features)
    return Deployment.of(version.number, policy, config.data, config.policy)


def score(
    project: Project,
    source: Source,
    target: Target,
    number: int | None = None,
    explore: float = 0.0,
    seed: int | None = None,
    trial: bool = False,
) -> str:
    """Write the scored file, and return the lines that sum it up. A `trial` is not kept as sent."""
    config, registry = load_config(project.params), open_registry(project)
    deployed = deployment(registry.version(number), config)
    with (
        sending(project, config, source, target, keep=not trial) as (people, scored),
        connect(config.compute.dask) as workers,
    ):
        _refuse_own_folders(project, config, registry.store, scored)
        summary = score_file(
            deployed.policy,
            people,
            scored,
            version=deployed.number,
            options=deployed.data,
            explore=explore,
            seed=seed,
            workers=workers,
        )
    opening = f"Scored {summary.rows:,} rows with version {deployed.number} into {shown(target)}."
    return "\n".join([opening, *summary.lines(deployed.policy.economics), *deployed.changes])


def _refuse_own_folders(project: Project, config: Config, store: Store, target: Path) -> None:
    # The link and what it leads to: writing replaces the former, and may be meant for the latter.
    places = {target.resolve(), target.parent.resolve() / target.name}

    def is_within(folder: Path) -> bool:
        return any(place.is_relative_to(folder.resolve()) for place in places)

    log = local_log(project, config)
    if log is not None and target.exists() and is_within(log):
        raise SettingsError(f"{target} is part of the experiment. Write the scores elsewhere.")
    own = (
        *(project.snapshot, project.cells, project.trained.parent, project.registry),
        *(project.monitoring, project.reports, project.local, decision_log(project).parent),
        *(project.root / name for name in (".dvc", ".git")),
    )
    for folder in (*own, *([store.folder] if isinstance(store, FolderStore) else [])):
        if is_within(folder):
            raise SettingsError(
                f"{target} lies in {folder.name}/, where liftgate keeps its own files. "
                "Write the scores elsewhere."
            )
