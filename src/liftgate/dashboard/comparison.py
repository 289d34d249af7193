"""Any two versions, judged on the same rows of the latest run's data."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from liftgate.core.errors import LiftgateError, public_message
from liftgate.core.storage import Json, read_json
from liftgate.dashboard.records import Records
from liftgate.decision import Allocation
from liftgate.evaluation.evidence import Evidence
from liftgate.evaluation.partitions import Partition
from liftgate.evaluation.steps import Blocks, StepPolicies, fair_steps
from liftgate.experiment import CompressedLog
from liftgate.experiment.store import load_experiment
from liftgate.project.seen import Index, Reading, index
from liftgate.promotion.recipe import waves_since
from liftgate.promotion.rivals import Champion, Rival
from liftgate.promotion.side_by_side import compared
from liftgate.promotion.state import ChangePoint
from liftgate.report.changes import Changes
from liftgate.stages.challenge import champion_of, rereading
from liftgate.stages.prepare import resolved_config

_TERMS = "Both are applied at the values, costs and limits of the latest run."
_STEPS = "it is judged by sequential validation, which tends to understate it."


def _judged(evidence: Evidence, first: Rival, second: Rival, later: int) -> tuple[Json | None, str]:
    """The figures of `compared`, from the best rows that there are, and a note on those rows."""
    partition = evidence.partition
    for blocks, note in (
        (first.unseen & second.unseen, "Neither version was trained on these rows."),
        (first.unseen & second.fair, f"Version {later} has seen these rows, so {_STEPS}"),
        (first.fair & second.fair, f"Each version has seen these rows, so {_STEPS}"),
    ):
        if not (rows := np.take(blocks, partition.block)).any():
            continue
        part = replace(partition, dr_scores=partition.dr_scores.filter(rows))
        (theirs, before), (own, after) = (_allocations(each, part) for each in (first, second))
        if figures := compared(replace(part.single_arm, allocation=own), theirs, after, before):
            return figures, f"{note} {_TERMS}"
    return None, "No rows can judge both versions fairly, so their gains are not compared."


def _allocations(version: Rival, part: Partition) -> tuple[Allocation, Allocation]:
    """What these people get out of sample, and what the version itself gives them."""
    itself = version.allocator(part.dr_scores.experiment)
    return itself if version.unseen.take(part.block).all() else version.allocate(part), itself


@dataclass(frozen=True)
class Comparisons:
    """It keeps what it has loaded, since a folder of pages holds many pairs."""

    records: Records
    _versions: dict[int, Champion] = field(default_factory=dict)

    def of(self, earlier: int, later: int) -> tuple[Changes, str]:
        """The two side by side, and sentences on the rows that judge them."""
        before, after = (self.records.registry.version(n).record for n in (earlier, later))
        project, figures = self.records.project, None
        if not (project.cells.exists() and project.candidate.exists()):
            note = "This copy of the project has no data to judge them on. Run `liftgate run`."
        else:
            try:
                figures, note = self._judge(self._version(earlier), self._version(later))
            except LiftgateError as error:
                note = f"Their gains cannot be compared. {public_message(error)}"
        return Changes(before, after, figures), note

    def _judge(self, earlier: Champion, later: Champion) -> tuple[Json | None, str]:
        project, evidence = self.records.project, self._latest_evidence
        today = evidence.experiment.settings
        with ExitStack() as stack:
            if (wider := later.reading(earlier.reading(today))).features != today.features:
                read = stack.enter_context(rereading(project, resolved_config(project)))
                evidence = self._evidence_of(read(wider))
            first, second = (each.rival(evidence, self._seen[1]) for each in (earlier, later))
            return _judged(evidence, first, second, later.number)

    def _version(self, number: int) -> Champion:
        if number not in self._versions:
            self._versions[number] = champion_of(
                self.records.registry.version(number), self._seen[0]
            )
        return self._versions[number]

    @cached_property
    def _seen(self) -> tuple[Index, Sequence[float]]:
        """Which run first read which rows."""
        reading, versions = (
            Reading.load(self.records.project.cells),
            self.records.registry.versions(),
        )
        return reading.added | index(versions), reading.first_read(versions)

    @cached_property
    def _latest_evidence(self) -> Evidence:
        return self._evidence_of(load_experiment(self.records.project.cells / "log"))

    def _evidence_of(self, log: CompressedLog) -> Evidence:
        """As for the gate, only the waves since a change point count."""
        candidate = self.records.project.candidate
        since = ChangePoint.from_json(read_json(candidate / "record.json").get("since"))
        blocks = Blocks(waves_since(log, since))
        steps = fair_steps(StepPolicies.load(candidate / "steps"), blocks)
        return Evidence(blocks, steps)
