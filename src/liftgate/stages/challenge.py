"""The candidate against the champion, as the registry stands."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pydantic import TypeAdapter

from liftgate.core.errors import SettingsError, StorageError
from liftgate.core.storage import hash_content, hash_file, read_json, write_json
from liftgate.decision import Policy
from liftgate.estimation.fingerprint import Signature
from liftgate.evaluation.steps import Step, StepPolicies
from liftgate.experiment import Experiment, SeenRows
from liftgate.experiment.store import load_experiment
from liftgate.project.config import Config
from liftgate.project.folder import Project
from liftgate.project.reading import read_snapshot
from liftgate.project.registry import open_registry
from liftgate.project.seen import Index, Reading, index, is_remembered
from liftgate.project.snapshot import Snapshot
from liftgate.promotion.challenge import Challenge, EarlierRuns, Finding, Reader
from liftgate.promotion.recipe import method_key, waves_since
from liftgate.promotion.rivals import Champion
from liftgate.promotion.sequence import Series
from liftgate.promotion.state import CHAMPION, ROLLOUT, ChangePoint, GateState
from liftgate.registry import History, Registry, Version
from liftgate.schema.settings import DataSettings
from liftgate.stages.train import recipe_of

_STATE, _FINDING = TypeAdapter(GateState), TypeAdapter(Finding)


@contextmanager
def rereading(project: Project, config: Config) -> Iterator[Reader]:
    with TemporaryDirectory(prefix="reread-", dir=project.local) as overflow:
        yield partial(_reread, project, config, Reading.load(project.cells), Path(overflow))


def keep_finding(project: Project, history: History, finding: Finding) -> None:
    content = {
        "of": _inputs(project, history),
        "finding": _FINDING.dump_python(finding, mode="json"),
    }
    write_json(project.local / "finding.json", content)


def find(project: Project, config: Config, history: History) -> Finding:
    """The gate's finding on the candidate. The one that `evaluate` kept holds for as long as the
    candidate, the settings and the registry stay as they are."""
    path = project.local / "finding.json"
    if path.exists() and (kept := read_json(path))["of"] == _inputs(project, history):
        return _FINDING.validate_python(kept["finding"])
    recipe, log = recipe_of(project, config), load_experiment(project.cells / "log")
    record = read_json(project.candidate / "record.json")
    since, change = (ChangePoint.from_json(record.get(key)) for key in ("since", "change"))
    steps = StepPolicies.load(project.candidate / "steps")
    evidence = recipe.evidence(waves_since(log, since), steps.steps[-1].policy, steps)
    earlier, fault = earlier_runs(open_registry(project), history, Reading.load(project.cells))
    with rereading(project, config) as read:
        return fault or finding_of(Challenge(recipe, earlier, read, log, evidence, since, change))


def finding_of(challenge: Challenge) -> Finding:
    """With the two versions side by side among its figures."""
    finding = challenge.finding

    def compared(look: dict[str, Any] | None) -> dict[str, Any] | None:
        return look and look | {"comparison": challenge.comparison}

    withdrawals = tuple(replace(each, look=compared(each.look)) for each in finding.withdrawals)
    return replace(finding, look=compared(finding.look), withdrawals=withdrawals)


def _inputs(project: Project, history: History) -> str:
    files = (project.settings, project.candidate / "record.json", project.trained / "policy.json")
    numbers = open_registry(project).numbers()
    return hash_content([history.fingerprint(len(history.events)), numbers, *map(hash_file, files)])


def gate_state(history: History) -> GateState:
    if history.gate is not None:
        return _STATE.validate_python(history.gate)
    # A history of format 2 kept no state. Its tests of the present champion count as one series.
    tested = any(e.action == "rejected" and e.champion == history.champion for e in history.events)
    series = {"policy": Series(True, 1), "arms": Series(False, 1)} if tested else {}
    return GateState(series=series, in_use=tuple(roles(history).items()))


def state_to_json(state: GateState) -> dict[str, Any]:
    return dict(_STATE.dump_python(state, mode="json"))


def roles(history: History) -> dict[str, int]:
    numbers = {CHAMPION: history.champion, ROLLOUT: history.rollout and history.rollout.version}
    return {role: number for role, number in numbers.items() if number}


def earlier_runs(
    registry: Registry, history: History, reading: Reading
) -> tuple[EarlierRuns, Finding | None]:
    """Where a version in use is damaged, also the finding that says so."""
    versions = registry.versions()
    earlier = EarlierRuns(gate_state(history), {}, reading.first_read(versions))
    records = reading.added | index(versions)
    try:
        in_use = {
            role: champion_of(registry.version(n), records) for role, n in roles(history).items()
        }
    except StorageError as error:
        return earlier, Finding("unresolved", f"The champion cannot be read. {error}")
    return replace(earlier, in_use=in_use), None


def champion_of(version: Version, records: Index) -> Champion:
    policy, method = version.load_policy(), ""
    saw_through = version.number if is_remembered(version, records) else inf
    with suppress(SettingsError):
        then = Config.parse(version.lineage["settings"])
        method = method_key(then.data, then.train)
    if version.has("steps"):
        steps: StepPolicies | None = StepPolicies.load(version.part("steps"))
    else:
        steps = _only_step(version, policy, records)
    return Champion(version.number, policy, steps, saw_through, method)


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
