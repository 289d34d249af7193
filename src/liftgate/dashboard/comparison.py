"""Any two versions, judged on the same rows of the latest run's data."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from liftgate.core.arrays import Flags
from liftgate.core.errors import LiftgateError, public_message
from liftgate.core.storage import read_json
from liftgate.dashboard.records import Records
from liftgate.decision import Allocation
from liftgate.evaluation.evidence import Evidence
from liftgate.evaluation.steps import Blocks, StepPolicies, fair_steps
from liftgate.evaluation.value import part_of
from liftgate.experiment import Experiment
from liftgate.experiment.store import load_experiment
from liftgate.project.seen import Index, Reading, index
from liftgate.promotion.recipe import waves_since
from liftgate.promotion.rivals import Champion
from liftgate.promotion.side_by_side import compared
from liftgate.promotion.state import ChangePoint
from liftgate.report.changes import Changes
from liftgate.report.wording import Json
from liftgate.stages.challenge import champion_of, rereading
from liftgate.stages.prepare import resolved_config

_TERMS = "Both are applied at the values, costs and limits of the latest run."
_STEPS = "it is judged by sequential validation, which tends to understate it."


@dataclass(frozen=True, eq=False)
class Choices:
    """What one version gives each cell."""

    own: Allocation
    # The same, but from a step's policy wherever the version was trained on the cell.
    out_of_sample: Allocation
    # The cells that it was not trained on, and those that it or one of its steps was not.
    unseen: Flags
    fair: Flags


@dataclass(frozen=True, eq=False)
class CommonRows:
    evidence: Evidence
    first_read: Sequence[float]
    _choices: dict[int, Choices] = field(default_factory=dict)

    def judge(self, earlier: Champion, later: Champion) -> tuple[Json | None, str]:
        first, second = self._choices_of(earlier), self._choices_of(later)
        # The rows that judge the versions themselves are preferred.
        for rows, note in (
            (first.unseen & second.unseen, "Neither version was trained on these rows."),
            (
                first.unseen & second.fair,
                f"Version {later.number} has seen these rows, so {_STEPS}",
            ),
            (first.fair & second.fair, f"Each version has seen these rows, so {_STEPS}"),
        ):
            if not rows.any():
                continue
            valuation = self.evidence.partition.single_arm.filter(rows)
            own, theirs = (part_of(each.out_of_sample, rows) for each in (second, first))
            after, before = (part_of(each.own, rows) for each in (second, first))
            if figures := compared(replace(valuation, allocation=own), theirs, after, before):
                return figures, f"{note} {_TERMS}"
        return None, "No rows can judge both versions fairly, so their gains are not compared."

    def _choices_of(self, version: Champion) -> Choices:
        if version.number not in self._choices:
            partition = self.evidence.partition
            rival, block = version.rival(self.evidence, self.first_read), partition.block
            own = rival.allocator(partition.dr_scores.experiment)
            fair = own if (rival.fair == rival.unseen).all() else rival.allocate(partition)
            flags = (np.take(blocks, block) for blocks in (rival.unseen, rival.fair))
            self._choices[version.number] = Choices(own, fair, *flags)
        return self._choices[version.number]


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
        project, rows = self.records.project, self._latest_rows
        today = rows.evidence.experiment.settings
        with ExitStack() as stack:
            if (wider := later.reading(earlier.reading(today))).features != today.features:
                read = stack.enter_context(rereading(project, resolved_config(project)))
                rows = self._rows_of(read(wider))
            return rows.judge(earlier, later)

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
    def _latest_rows(self) -> CommonRows:
        return self._rows_of(load_experiment(self.records.project.cells / "log"))

    def _rows_of(self, log: Experiment) -> CommonRows:
        """As for the gate, only the waves since a change point count."""
        candidate = self.records.project.candidate
        since = ChangePoint.from_json(read_json(candidate / "record.json").get("since"))
        blocks = Blocks(waves_since(log, since))
        steps = fair_steps(StepPolicies.load(candidate / "steps"), blocks)
        return CommonRows(Evidence(blocks, steps), self._seen[1])
