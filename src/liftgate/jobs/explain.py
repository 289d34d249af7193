"""Explaining in a project: why a registered version gives somebody their arm."""

from liftgate.jobs.score import deployment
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
    config, version = load_config(project.params), open_registry(project).version(number)
    deployed, reference = deployment(version, config), Reference.load(version.part("reference"))
    with fetched(source, keep_order=True) as people:
        found = explain_in_file(deployed, people, reference.features, id, row)
    return "\n".join([f"Version {deployed.number}. {found}", *deployed.changes])
