"""The settings of one run, and the steps from an experiment to a candidate's record."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from liftgate.core.arrays import Flags
from liftgate.core.errors import NotEstimableError
from liftgate.core.settings import Settings
from liftgate.core.storage import hash_content
from liftgate.core.workers import THIS_PROCESS, Result, Workers
from liftgate.decision import PolicySettings, PricedModel
from liftgate.evaluation.evidence import Evidence
from liftgate.evaluation.portraits import portraits
from liftgate.evaluation.steps import (
    Blocks,
    StepPolicies,
    fit_steps,
    training_rows,
)
from liftgate.experiment import CompressedLog
from liftgate.learners import fit_policy
from liftgate.learners.settings import TrainSettings
from liftgate.promotion.rivals import incumbent_allocator
from liftgate.promotion.settings import PromoteSettings, extra_columns_of
from liftgate.promotion.state import ChangePoint
from liftgate.report.settings import ReportSettings
from liftgate.schema.roles import ExtraColumns
from liftgate.schema.settings import DataSettings

# These say where the rows are and how they are spelled. Changing them is no new guess.
_READING = {
    "path",
    "query",
    "events",
    "as_of",
    "offers",
    "encoding",
    "sheet",
    "missing",
    "decimal",
    "day_first",
}
_FEATURES = {"features", "categorical"}


@dataclass(frozen=True)
class Recipe:
    data: DataSettings
    train: TrainSettings
    policy: PolicySettings
    promote: PromoteSettings
    report: ReportSettings
    # Stands for the code that trains.
    code: str = ""

    @property
    def extra_columns(self) -> ExtraColumns:
        return extra_columns_of(self.policy, self.promote, self.report)

    @property
    def method_key(self) -> str:
        return method_key(self.data, self.train)

    def keys(self) -> tuple[str, str, str]:
        """`GateEvidence.design`, `.prices` and `.method`. No limit is part of any of them."""
        design = [
            _dump(self.data, exclude=_READING | _FEATURES),
            _dump(self.promote, include={"incumbent"}),
        ]
        prices = _dump(self.policy, include={"outcome_value", "costs"})
        return hash_content(design)[:16], hash_content([design, prices])[:16], self.method_key

    def fit(self, experiment: CompressedLog, workers: Workers = THIS_PROCESS) -> PricedModel:
        """The final policy."""
        return fit_policy(training_rows(experiment), self.train, self.policy, workers)

    def evidence(
        self,
        experiment: CompressedLog,
        trained: PricedModel,
        earlier: StepPolicies | None = None,
        workers: Workers = THIS_PROCESS,
    ) -> Evidence:
        """Fit the policies of the steps, but for those that `earlier` holds."""
        fit = partial(fit_policy, settings=self.train, policy=self.policy, workers=workers)
        sections = [_dump(self.data, exclude=_READING), _dump(self.policy), _dump(self.train)]
        recipe = hash_content([sections, experiment.arms, self.code])[:16]
        blocks = Blocks(experiment, workers)
        return Evidence(blocks, fit_steps(blocks, trained, fit, recipe, earlier))

    def record(self, evidence: Evidence) -> dict[str, Any]:
        """What a version and its report say of the candidate."""
        candidate, metrics = evidence.candidate, evidence.metrics(self.report.by)
        if (incumbent := self.promote.incumbent) is not None:
            today = incumbent_allocator(evidence.trained, incumbent)
            if gain := evidence.gain_over(today):
                metrics["gain_over_incumbent"] = asdict(gain)
        return {
            "method": candidate.policy.method,
            "personalised": not candidate.is_single_arm,
            "fell_back": candidate.fell_back,
            **{key: metrics[key] for key in ("assigned", "cost", "gain_over_control")},
            "who_gets_what": portraits(
                candidate.policy, evidence.evaluation.in_use.dr_scores.experiment
            ),
            "metrics": metrics,
        }

    def figures(self, evidence: Evidence) -> dict[str, Any]:
        figures = evidence.evaluation.figures()
        figures["terms"] |= {
            "promote": self.promote.model_dump(mode="json"),
            "eligible": self.data.eligible,
        }
        return figures


def method_key(data: DataSettings, train: TrainSettings) -> str:
    """A hash of what a policy learns, from which features, and how."""
    learned = data.outcome, data.control, sorted(data.features), sorted(data.categorical)
    return hash_content([learned, _dump(train)])[:16]


def waves_since(log: CompressedLog, point: ChangePoint | None) -> CompressedLog:
    if point is None:
        return log
    rows = log.filter(partial(_is_since, point))
    if not rows.rows:
        raise NotEstimableError("Not estimable: there are no rows since the last change.")
    return rows


def since_last_change(
    point: ChangePoint | None, train: Callable[[ChangePoint | None], Result]
) -> tuple[ChangePoint | None, Result]:
    """While the waves since `point` are too few, all rows train. The gate still skips them."""
    if point is not None:
        with suppress(NotEstimableError):
            return point, train(point)
    return None, train(None)


def _is_since(point: ChangePoint, partition: CompressedLog) -> Flags:
    return point.keeps(partition.waves, partition.wave, partition.arrival)


def _dump(section: Settings, **which: Any) -> dict[str, Any]:
    return section.model_dump(mode="json", exclude_defaults=True, **which)
