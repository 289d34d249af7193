"""Explaining in a project: why a registered version gives somebody their arm."""

from liftgate.core.arrays import Features
from liftgate.decision import Deployment
from liftgate.jobs.score import cooldown_for, require_in_use
from liftgate.monitoring.reference import Reference
from liftgate.project.config import load_config
from liftgate.project.folder import Project
from liftgate.project.registry import open_registry
from liftgate.scoring.explaining import explain_in_file
from liftgate.sources.places import Source, fetched


def explain(
    project: Project,
    source: Source,
    id: str | None = None,
    row: int | None = None,
    number: int | None = None,
) -> str:
    """The person is set against the version's sample of its training people."""
    config, registry = load_config(project.params), open_registry(project)
    deployed = require_in_use(registry, config, number=number)

    def sample(side: Deployment) -> Features:
        version = registry.version(side.number or deployed.number or max(registry.numbers()))
        return Reference.load(version.part("reference")).features

    with fetched(source, keep_order=True) as people:
        cooldown = cooldown_for(project, config, people)
        side, found = explain_in_file(deployed, people, sample, id, row, cooldown)
    opening = "" if side.number is None else f"Version {side.number}. "
    return "\n".join([f"{opening}{found}", *side.changes])
