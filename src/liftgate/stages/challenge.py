"""What the gate needs of earlier runs: its state, the versions in use, and the rows they read."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pydantic import TypeAdapter

from liftgate.core.errors import SettingsError, StorageError
from liftgate.decision import PricedModel
from liftgate.estimation.fingerprint import Signature
from liftgate.evaluation.steps import Step, StepPolicies
from liftgate.experiment import CompressedLog
from liftgate.project.config import Config
from liftgate.project.folder import Project
from liftgate.project.registry import open_registry
from liftgate.project.seen import Index, Reading, index, is_remembered, load_records
from liftgate.project.snapshot import Snapshot
from liftgate.promotion.challenge import EarlierRuns, Finding, Reader
from liftgate.promotion.recipe import method_key
from liftgate.promotion.rivals import Champion
from liftgate.promotion.sequence import Series
from liftgate.promotion.state import CHAMPION, ROLLOUT, GateState
from liftgate.registry import History, Registry, Version
from liftgate.schema.settings import DataSettings

_STATE = TypeAdapter(GateState)


@contextmanager
def rereading(project: Project, config: Config) -> Iterator[Reader]:
    """Reads today's rows under other settings, with the same arrivals."""
    reading = Reading.load(project.cells)

    def read(data: DataSettings) -> CompressedLog:
        seen = load_records(project, index(open_registry(project).versions()), reading.digests)
        return Snapshot.open(project.snapshot).read(
            data, extra_columns=config.extra_columns, seen=seen, overflow=Path(overflow)
        )

    with TemporaryDirectory(prefix="reread-", dir=project.local) as overflow:
        yield read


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


def _only_step(version: Version, policy: PricedModel, records: Index) -> StepPolicies | None:
    """A version of format 1 had a locked holdout, on which it may be judged."""
    data = version.lineage["settings"]["data"]
    for entry in records.values():
        if entry["run"] == version.number and "training" in entry:
            step = Step(Signature.from_json(entry["training"]), policy)
            return StepPolicies("", data["cluster"] or data["id"], (step,))
    return None
