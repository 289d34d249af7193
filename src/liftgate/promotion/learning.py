"""`liftgate.learn`: what the pipeline does, on an experiment in memory."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Any

from liftgate.core.errors import SettingsError, suggest
from liftgate.core.estimate import Estimate
from liftgate.core.settings import Settings
from liftgate.core.workers import THIS_PROCESS, Workers
from liftgate.decision import Policy, PolicySettings
from liftgate.evaluation.evidence import Evidence
from liftgate.experiment import Experiment, SeenRows
from liftgate.experiment.experiment import require_experiment
from liftgate.learners.settings import TrainSettings
from liftgate.promotion.gate import Finding, GateState, challenge
from liftgate.promotion.recipe import Recipe
from liftgate.promotion.rivals import Champion
from liftgate.promotion.sequence import EarlierLook
from liftgate.promotion.settings import PromoteSettings
from liftgate.report.run import Run
from liftgate.report.settings import ReportSettings
from liftgate.schema.settings import DataSettings
from liftgate.validation import Validation, validate

if TYPE_CHECKING:
    import pandas as pd

_SECTIONS: dict[str, type[Settings]] = {
    "train": TrainSettings,
    "policy": PolicySettings,
    "promote": PromoteSettings,
    "report": ReportSettings,
}
# Figures that are the candidate's. The others are the trained policy's, step by step.
_OF_CANDIDATE = (
    *("gain_over_control", "gain_over_control_ipw", "mean_outcome", "mean_outcome_ipw"),
    *("assigned", "cost", "guardrails", "effective_rows", "detectable_gain"),
    "rows_to_halve_detectable_gain",
)
_OF_STEPS = (
    *("best_arm", "auuc", "autoc", "heterogeneity_p_value", "curves", "cutoffs", "deciles"),
    *("spend_curve", "limit_costs", "drivers", "segments", "not_estimable"),
)


@dataclass(frozen=True)
class Memory:
    """What a registry would hold after some runs."""

    runs: int = 0
    champion: Champion | None = None
    # Makes the champion's record, which only a report needs.
    champion_record: Callable[[], dict[str, Any]] | None = None
    looks: tuple[EarlierLook, ...] = ()
    # By run, the rows that it was the first to read.
    seen: tuple[tuple[int, SeenRows], ...] = ()

    @property
    def state(self) -> GateState:
        return GateState(self.champion, self.looks, [*(run for run, _ in self.seen), inf])


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """One run. It also has the figures of `evaluate` as attributes, each computed on first use."""

    validation: Validation
    recipe: Recipe
    evidence: Evidence
    finding: Finding
    memory: Memory

    @property
    def promoted(self) -> bool:
        return self.status == "promoted"

    @property
    def status(self) -> str:
        """`promoted`, `rejected`, `unchanged` or `unresolved`."""
        return self.finding.status

    @property
    def reason(self) -> str:
        return self.finding.reason

    @property
    def policy(self) -> Policy:
        """The candidate."""
        return self.evidence.candidate.policy

    @cached_property
    def champion(self) -> Policy | None:
        """The policy to use now, at this run's arms, prices and limits."""
        champion, experiment = self.memory.champion, self.evidence.experiment
        if champion is None or self.promoted:
            return champion.policy if champion else None
        terms = champion.policy.economics.settings, champion.policy.arms
        if terms == (self.policy.economics.settings, experiment.arms):
            return champion.policy
        return champion.policy.under(self.recipe.policy, experiment.arms, self.recipe.data.eligible)

    @property
    def gain_over_best_arm(self) -> Estimate:
        return self.evidence.gain_over_best_arm

    @property
    def promised(self) -> Estimate | None:
        """If promoted, the gain over control less what passing the gate adds to an estimate."""
        return self.finding.promised

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """What the pipeline writes to reports/metrics.json."""
        return dict(self._record["metrics"])

    def __getattr__(self, name: str) -> Any:
        if name in _OF_CANDIDATE:
            return getattr(self.evidence.candidate.valuation, name)
        if name in _OF_STEPS:
            return getattr(self.evidence.evaluation, name)
        raise AttributeError(f"'Result' object has no attribute {name!r}")

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *_OF_CANDIDATE, *_OF_STEPS]

    def __repr__(self) -> str:
        return "\n".join(self._run().summary())

    def _repr_html_(self) -> str:
        from liftgate.report import notebook

        return notebook.result_html(self._run())

    def plot(self, arm: str | None = None) -> Any:
        return self.evidence.evaluation.plot(arm)

    def table(self, name: str) -> "pd.DataFrame":
        """`gain_by_wave`, `groups`, `guardrails`, or a table of `Evaluation.table`."""
        import pandas as pd

        if name == "groups":
            groups = self.metrics[name].items()
            rows = [{"column": column, **row} for column, table in groups for row in table]
            return pd.json_normalize(rows, sep="_")
        if name in ("gain_by_wave", "guardrails"):
            return pd.json_normalize(self.metrics[name], sep="_")
        return self.evidence.evaluation.table(name)

    def report(self, path: str | Path) -> None:
        """Write the page that the pipeline writes to reports/report.html."""
        from liftgate.report.page import write_report

        write_report(Path(path), self._run())

    @cached_property
    def _record(self) -> dict[str, Any]:
        return self.recipe.record(self.evidence)

    @cached_property
    def _figures(self) -> dict[str, Any]:
        return self.recipe.figures(self.evidence)

    def _run(self) -> Run:
        champion, record = self.memory.champion, self.memory.champion_record
        decision = {
            "status": self.status,
            "reason": self.reason,
            "champion": champion and champion.number,
            "candidate": self.memory.runs,
            "look": self.finding.look,
        }
        validation, in_use = self.validation.to_json(), record() if record else None
        return Run(decision, validation, self._record, self._figures, in_use, in_project=False)


def learn(
    experiment: Experiment,
    *,
    after: Result | None = None,
    waive: Iterable[str] = (),
    suite: str | Path | None = None,
    workers: Workers = THIS_PROCESS,
    **keys: Any,
) -> Result:
    """Validate, train on every row, judge step by step, and put the candidate to the gate.

    `keys` are those of `train:`, `policy:`, `promote:` and `report:`. With `after`, the result of
    the run before, its champion and the error spent so far carry over. So does any of the last
    three sections of which no key is given.
    """
    require_experiment(experiment, "learn")
    if not isinstance(after, Result | None):
        raise SettingsError(f"learn: after takes a result of learn, not a {type(after).__name__}.")
    recipe, memory = (
        recipe_from(experiment.settings, keys, after),
        after.memory if after else Memory(),
    )
    seen = [rows for _, rows in memory.seen]
    experiment = experiment.carrying(recipe.extra_columns, seen=seen)
    validation = validate(experiment, waive, suite=suite)
    validation.require_passed()
    return decide(experiment, recipe, validation, after, workers)


def decide(
    experiment: Experiment,
    recipe: Recipe,
    validation: Validation,
    after: Result | None = None,
    workers: Workers = THIS_PROCESS,
) -> Result:
    """`learn`, for an experiment that has been read after the earlier runs and validated."""
    memory = after.memory if after else Memory()

    def read(data: DataSettings) -> Experiment:
        assert experiment.origin is not None
        return experiment.origin.read(data, experiment.extra_columns, experiment.buckets)

    earlier = after.evidence.all_steps.policies if after else None
    evidence = recipe.evidence(experiment, recipe.fit(experiment, workers), earlier, workers)
    finding = challenge(evidence, recipe, memory.state, read)
    return Result(
        validation, recipe, evidence, finding, _remember(memory, recipe, evidence, finding)
    )


def _remember(memory: Memory, recipe: Recipe, evidence: Evidence, finding: Finding) -> Memory:
    if finding.status == "unchanged":
        return memory
    run, new = memory.runs + 1, evidence.experiment.new_rows
    seen = (*memory.seen, (run, new)) if new else memory.seen
    memory = replace(memory, runs=run, seen=seen)
    if finding.status == "promoted":
        champion = Champion(run, evidence.candidate.policy, evidence.all_steps.policies, run)
        record = partial(recipe.record, evidence)
        return replace(memory, champion=champion, champion_record=record, looks=())
    return replace(memory, looks=(*memory.looks, (run, finding.look))) if finding.look else memory


def recipe_from(data: DataSettings, keys: dict[str, Any], after: Result | None) -> Recipe:
    known = [key for section in _SECTIONS.values() for key in section.model_fields]
    for key in keys:
        if key not in known:
            hint = "It belongs to Experiment.from_frame." * (key in DataSettings.model_fields)
            raise SettingsError(f"Unknown key {key!r}. {hint or suggest(key, known)}")
    sections: dict[str, Any] = {}
    for name, section in _SECTIONS.items():
        given = {key: keys[key] for key in section.model_fields if key in keys}
        # Forgetting the costs on the next run would promote a policy that ignores them.
        kept = after is not None and not given and name != "train"
        sections[name] = (
            getattr(after.recipe, name) if after and kept else section.parse(given, name)
        )
    return Recipe(data, **sections)
