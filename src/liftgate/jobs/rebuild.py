"""Train a registered version again from its lineage."""

from pathlib import Path
from tempfile import TemporaryDirectory

from liftgate.core.cluster import connect
from liftgate.core.errors import StorageError
from liftgate.decision.store import policy_hash
from liftgate.evaluation.steps import training_rows
from liftgate.learners import fit_policy
from liftgate.project.archive import Archive
from liftgate.project.config import Config, load_config
from liftgate.project.folder import Project
from liftgate.project.registry import open_registry
from liftgate.project.seen import index, load_records
from liftgate.project.snapshot import Snapshot
from liftgate.promotion.recipe import waves_since
from liftgate.promotion.state import ChangePoint
from liftgate.registry import Version
from liftgate.stages.prepare import code_state


def rebuild(project: Project, version: Version, target: Path) -> None:
    """Write the policy to `target`. Raises if it is not the registered one, byte for byte."""
    lineage = version.lineage
    config = Config.parse(lineage["settings"])
    with connect(load_config(project.params).compute.dask) as workers:
        # Read as the run read it: other cells would add up in another order.
        records = index(open_registry(project).versions())
        if lost := [d for d in version.record.get("read_with", ()) if d not in records]:
            raise StorageError(
                f"Version {version.number} was read against the rows of {len(lost)} earlier runs "
                "whose versions are gone or damaged, so it cannot be rebuilt."
            )
        seen = load_records(project, records, version.record.get("read_with", ()))
        with (
            Archive(project).input_of(version) as folder,
            TemporaryDirectory(prefix="rebuild-", dir=project.local) as overflow,
        ):
            experiment = Snapshot.open(folder).read(
                config.data,
                workers=workers,
                extra_columns=config.extra_columns,
                seen=seen,
                overflow=Path(overflow),
            )
            rows = waves_since(experiment, ChangePoint.from_json(version.record.get("since")))
            policy = fit_policy(training_rows(rows), config.train, config.policy, workers)
    (policy.single_arm() if version.record["fell_back"] else policy).save(target)
    if policy_hash(target) != version.policy_hash:
        same_code = code_state() == {
            "source": lineage["code_hash"],
            "libraries": lineage["libraries"],
        }
        libraries = ", ".join(f"{name} {number}" for name, number in lineage["libraries"].items())
        raise StorageError(
            f"The policy rebuilt in {target} differs from version {version.number}. "
            + (
                "The code is the same, so its base model or this processor is not deterministic."
                if same_code
                else f"The code has changed since; it was built with {libraries}."
            )
        )
