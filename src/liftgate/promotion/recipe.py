"""The settings of one run, and the steps from an experiment to a candidate's record."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from liftgate.core.storage import hash_content
from liftgate.core.workers import THIS_PROCESS, Workers
from liftgate.decision import Policy, PolicySettings
from liftgate.evaluation.evidence import Evidence
from liftgate.evaluation.portraits import portraits
from liftgate.evaluation.steps import (
    Blocks,
    StepPolicies,
    fit_steps,
    training_rows,
)
from liftgate.experiment import Experiment
from liftgate.learners import fit_policy
from liftgate.learners.settings import TrainSettings
from liftgate.promotion.rivals import incumbent_allocator
from liftgate.promotion.settings import PromoteSettings, extra_columns_of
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

    def series_key(self, arms: Sequence[str], trained: bool) -> str:
        """A hash of the settings that a claim depends on. A fixed arm's ignores `train:`."""
        incumbent = self.promote.model_dump(include={"incumbent"})
        return hash_content([self._sections(trained), arms, incumbent])[:16]

    def fit(self, experiment: Experiment, workers: Workers = THIS_PROCESS) -> Policy:
        """The final policy."""
        return fit_policy(training_rows(experiment), self.train, self.policy, workers)

    def evidence(
        self,
        experiment: Experiment,
        trained: Policy,
        earlier: StepPolicies | None = None,
        workers: Workers = THIS_PROCESS,
    ) -> Evidence:
        """Fit the policies of the steps, but for those that `earlier` holds."""
        fit = partial(fit_policy, settings=self.train, policy=self.policy, workers=workers)
        recipe = hash_content([self._sections(True), experiment.arms, self.code])[:16]
        blocks = Blocks(experiment)
        return Evidence(blocks, fit_steps(blocks, trained, fit, recipe, earlier), workers)

    def record(self, evidence: Evidence) -> dict[str, Any]:
        """What a version and its report say of the candidate."""
        candidate, metrics = evidence.candidate, evidence.metrics(self.report.by)
        if (incumbent := self.promote.incumbent) is not None:
            today = incumbent_allocator(candidate.valuation.economics, incumbent)
            metrics["gain_over_incumbent"] = asdict(evidence.gain_over(today))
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

    def _sections(self, trained: bool) -> list[Any]:
        sections = [self.policy, self.train] if trained else [self.policy]
        data = self.data.model_dump(mode="json", exclude=_READING, exclude_defaults=True)
        return [data, *(each.model_dump(mode="json", exclude_defaults=True) for each in sections)]
