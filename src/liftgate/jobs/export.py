"""A project's policy as SQL, under today's settings."""

from liftgate.decision.policy import Policy
from liftgate.export.policy import limitations, to_sql
from liftgate.jobs.score import require_in_use
from liftgate.project.config import load_config
from liftgate.project.folder import Project
from liftgate.project.registry import open_registry


def export_sql(
    project: Project, dialect: str | None, table: str | None, number: int | None = None
) -> tuple[str, list[str]]:
    """The SQL of version `number` or else of the one in use, and what its user must be told."""
    deployed = require_in_use(open_registry(project), load_config(project.params), number=number)
    # A rollout is a draw by id, which SQL cannot repeat. Everybody keeps what was in use before.
    exported = deployed.others or deployed
    notes = [f"It is {exported.name}, and does not follow a later promotion or withdrawal."]
    if deployed.others:
        notes.append(f"SQL does not apply the rollout of version {deployed.number}.")
    text = to_sql(Policy(exported.policy), dialect, table, notes)
    return text, [*notes, *limitations(exported.policy), *exported.changes]
