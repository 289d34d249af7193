"""The candidate against the champion, as the registry stands."""

from dataclasses import asdict
from functools import partial
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory

from liftgate.core.errors import StorageError
from liftgate.core.storage import hash_content, hash_file, read_json, write_json
from liftgate.decision import Policy
from liftgate.estimation.fingerprint import Signature
from liftgate.evaluation.evidence import Evidence
from liftgate.evaluation.steps import Step, StepPolicies
from liftgate.experiment import Experiment, SeenRows
from liftgate.experiment.store import load_experiment
from liftgate.project.config import Config
from liftgate.project.folder import Project
from liftgate.project.reading import read_snapshot
from liftgate.project.registry import open_registry
from liftgate.project.seen import Index, Reading, index, is_remembered
from liftgate.project.snapshot import Snapshot
from liftgate.promotion.gate import Finding, GateState, challenge
from liftgate.promotion.rivals import Champion
from liftgate.promotion.sequence import EarlierLook
from liftgate.registry import History, Registry, Version
from liftgate.schema.settings import DataSettings
from liftgate.stages.train import recipe_of


def find(
    project: Project, config: Config, evidence: Evidence | None = None
) -> tuple[Finding, int | None]:
    """The gate's finding, and the champion that it is about. It is kept for as long as the
    candidate, the settings and the registry stay as they are."""
    registry, path = open_registry(project), project.local / "finding.json"
    history, recipe = registry.history(), recipe_of(project, config)
    files = (project.settings, project.candidate / "record.json", project.trained / "policy.json")
    inputs = [history.fingerprint(len(history.events)), registry.numbers(), *map(hash_file, files)]
    if (
        evidence is None
        and path.exists()
        and (kept := read_json(path))["of"] == hash_content(inputs)
    ):
        return Finding.from_json(kept), history.champion
    if evidence is None:
        steps = StepPolicies.load(project.candidate / "steps")
        experiment = load_experiment(project.cells / "log")
        evidence = recipe.evidence(experiment, steps.steps[-1].policy, steps)
    reading = Reading.load(project.cells)
    try:
        state = gate_state(registry, history, reading)
    except StorageError as error:
        finding = Finding("unresolved", f"The champion cannot be read. {error}")
    else:
        with TemporaryDirectory(prefix="reread-", dir=project.local) as overflow:
            read = partial(_reread, project, config, reading, Path(overflow))
            finding = challenge(evidence, recipe, state, read)
    write_json(path, {"of": hash_content(inputs), **asdict(finding)})
    return finding, history.champion


def earlier_looks(history: History) -> list[EarlierLook]:
    """The looks at the present champion, or at having none."""
    return [
        (event.version, event.verdict.look)
        for event in history.events
        if event.champion == history.champion and event.version and event.verdict
        if event.verdict.look
    ]


def gate_state(registry: Registry, history: History, reading: Reading) -> GateState:
    versions = registry.versions()
    champion = None
    if history.champion is not None:
        records = reading.added | index(versions)
        champion = _champion(registry.version(history.champion), records)
    return GateState(champion, earlier_looks(history), reading.first_read(versions))


def _champion(version: Version, records: Index) -> Champion:
    policy = version.load_policy()
    saw_through = version.number if is_remembered(version, records) else inf
    if version.has("steps"):
        return Champion(
            version.number, policy, StepPolicies.load(version.part("steps")), saw_through
        )
    return Champion(version.number, policy, _only_step(version, policy, records), saw_through)


def _only_step(version: Version, policy: Policy, records: Index) -> StepPolicies | None:
    """A version of format 1 had a locked holdout, on which it may be judged."""
    data = version.lineage["settings"]["data"]
    for entry in records.values():
        if entry["run"] == version.number and "training" in entry:
            step = Step(Signature.from_json(entry["training"]), policy)
            return StepPolicies("", data["cluster"] or data["id"], (step,))
    return None


def _reread(
    project: Project,
    config: Config,
    reading: Reading,
    overflow: Path,
    data: DataSettings,
) -> Experiment:
    """Today's rows under other settings, with the same arrivals."""
    held = index(open_registry(project).versions())
    seen = [
        SeenRows.load(
            project.cells / "seen" / digest
            if digest in reading.added
            else held[digest]["version"].part(f"seen/{digest}")
        )
        for digest in reading.digests
    ]
    return read_snapshot(
        Snapshot.open(project.snapshot),
        data,
        extra_columns=config.extra_columns,
        seen=seen,
        overflow=overflow,
    )
