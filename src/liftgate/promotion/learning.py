"""`liftgate.learn`: what the pipeline does, on an experiment in memory."""

import secrets
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Any

from liftgate.allocation.exploring import AUTO, parse_explore
from liftgate.core.errors import SettingsError
from liftgate.core.estimate import Estimate
from liftgate.core.workers import THIS_PROCESS, Workers
from liftgate.decision import Deployment, Explore, PolicySettings
from liftgate.decision.new_offers import with_new_offers
from liftgate.decision.policy import Policy
from liftgate.experiment import CompressedLog, Experiment, SeenRows
from liftgate.experiment.experiment import log_of
from liftgate.learners.keywords import parse_keywords
from liftgate.promotion.challenge import Challenge, EarlierRuns, Finding
from liftgate.promotion.figures import Figures
from liftgate.promotion.recipe import Recipe
from liftgate.promotion.rivals import Champion
from liftgate.promotion.settings import PromoteSettings
from liftgate.promotion.state import CHAMPION, GateState
from liftgate.report.run import Run
from liftgate.report.settings import ReportSettings
from liftgate.schema.settings import DataSettings
from liftgate.validation import Validation, validate

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Memory:
    """What a registry would hold after some runs."""

    runs: int = 0
    champion: Champion | None = None
    # Makes the champion's record, which only a report needs.
    champion_record: Callable[[], dict[str, Any]] | None = None
    state: GateState = field(default_factory=GateState)
    has_withdrawn: bool = False
    # By run, the rows that it was the first to read.
    seen: tuple[tuple[int, SeenRows], ...] = ()

    @property
    def earlier_runs(self) -> EarlierRuns:
        in_use = {CHAMPION: self.champion} if self.champion else {}
        return EarlierRuns(self.state, in_use, [*(run for run, _ in self.seen), inf])

    def after(self, challenge: Challenge) -> "Memory":
        finding, new = challenge.finding, challenge.log.new_rows
        memory = replace(self, state=finding.state or self.state)
        if finding.withdrawals:
            memory = replace(memory, champion=None, champion_record=None, has_withdrawn=True)
        if finding.status == "unchanged":
            return memory
        seen = (*self.seen, (self.runs + 1, new)) if new else self.seen
        memory = replace(memory, runs=self.runs + 1, seen=seen)
        return memory.crowning(challenge) if finding.status == "promoted" else memory

    def crowning(self, challenge: Challenge) -> "Memory":
        evidence, recipe = challenge.evidence, challenge.recipe
        policy, steps = evidence.candidate.policy, evidence.all_steps.policies
        champion = Champion(self.runs, policy, steps, self.runs, recipe.method_key)
        return replace(self, champion=champion, champion_record=partial(recipe.record, evidence))


@dataclass(frozen=True, eq=False, repr=False)
class Result(Figures):
    """One run: what the gate decided, with all that `Figures` shows of the candidate.

    Attributes:
        validation: What the checks found.
    """

    validation: Validation
    challenge: Challenge
    finding: Finding
    memory: Memory

    @property
    def promoted(self) -> bool:
        """Whether this run put its candidate in use, even if it first withdrew the champion."""
        return self.finding.status == "promoted"

    @property
    def status(self) -> str:
        """`promoted`, `rejected`, `withdrawn`, `awaiting approval`, `unchanged` or `unresolved`."""
        return self.finding.summary[0]

    @property
    def reason(self) -> str:
        """Why the gate decided so, in words."""
        return self.finding.summary[1]

    def approve(self) -> "Result":
        """This result with the candidate in use, where it passed and `approval` is manual."""
        if self.finding.status != "awaiting approval":
            raise SettingsError(f"No policy awaits approval: the status is {self.status}.")
        finding = replace(self.finding, status="promoted")
        return replace(self, finding=finding, memory=self.memory.crowning(self.challenge))

    def score(
        self, people: "pd.DataFrame", explore: Explore = 0.0, seed: int | None = None
    ) -> "pd.DataFrame":
        """The frame that `liftgate score` would write.

        Args:
            people: One row for each person on the list.
            explore: The share who get a random arm, or "auto" to explore where the best arm is in
                doubt. With no champion, "auto" goes on with the experiment by the candidate.
            seed: Makes the random draws repeatable.
        """
        champion, terms = self.memory.champion, (self.recipe.data, self.recipe.policy)
        candidate, explore = self.policy.priced_model, parse_explore(explore)
        if champion:
            deployment = Deployment.of(champion.number, champion.policy, *terms)
        elif explore == AUTO and self.finding.status == "rejected":
            deployment = Deployment.of(self.memory.runs, candidate, *terms).as_experiment()
        elif explore == AUTO or self.memory.has_withdrawn:
            deployment = Deployment.of(self.memory.runs, candidate, *terms).as_control()
        else:
            raise SettingsError('No policy is in use. To go on testing, pass explore="auto".')
        return deployment.score(people, explore, seed, self.challenge.log.source_rows()[0])

    @cached_property
    def champion(self) -> Policy | None:
        """The policy to use now, at this run's arms, prices and limits."""
        champion, today, data = self.memory.champion, self.policy.priced_model, self.recipe.data
        if champion is None or self.promoted:
            return self.policy if champion else None
        terms = champion.policy.economics.settings, champion.policy.arms
        if terms == (today.economics.settings, today.arms):
            return Policy(champion.policy)
        offering = with_new_offers(champion.policy, data)
        return Policy(offering.under(self.recipe.policy, today.arms, data.eligible))

    @property
    def promised(self) -> Estimate | None:
        """If promoted, the gain over control, corrected for the winner's curse."""
        return self.finding.promised

    def __repr__(self) -> str:
        return "\n".join(self._run().summary())

    def _repr_html_(self) -> str:
        from liftgate.report import notebook

        return notebook.result_html(self._run())

    def report(self, path: str | Path) -> None:
        """Write the page that the pipeline writes to reports/report.html.

        Args:
            path: The HTML file to write.
        """
        from liftgate.report.page import write_report

        write_report(Path(path), self._run())

    @cached_property
    def _figures(self) -> dict[str, Any]:
        return self.recipe.figures(self.evidence)

    def _run(self) -> Run:
        champion, record = self.memory.champion, self.memory.champion_record
        look = self.finding.summary[2]
        decision = {
            "status": self.status,
            "reason": self.reason,
            "champion": champion and champion.number,
            "candidate": self.memory.runs,
            "look": look and look | {"comparison": self.challenge.comparison},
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

    Args:
        experiment: The whole log so far.
        after: The result of the run before. Its champion and the error spent so far carry over,
            and so does any of `policy:`, `promote:` and `report:` of which no key is given.
        waive: Checks that may fail, such as "sample_ratio" or "balance:age".
        suite: The JSON file of your own Great Expectations suite.
        workers: Where independent fits run. By default, in this process.
        **keys: Keys of `train:`, `policy:`, `promote:` and `report:`. `method` may also be your
            own learner: a function from `features`, `treatment`, `outcome` and `propensity` to a
            function that gives people's effects.

    Raises:
        LiftgateError: A check failed, or a key does not fit the data.
    """
    log, recipe, _ = next_run("learn", experiment, after, keys)
    validation = validate(log, waive, suite=suite)
    validation.require_passed()
    return learn_validated(log, recipe, validation, after, workers)


def next_run(
    function: str, experiment: Experiment, after: Result | None, keys: dict[str, Any]
) -> tuple[CompressedLog, Recipe, Memory]:
    """The experiment as read after the earlier runs, the settings, and what those runs left."""
    log = log_of(experiment, function)
    if not isinstance(after, Result | None):
        given = type(after).__name__
        raise SettingsError(f"{function}: after takes a result of learn, not a {given}.")
    recipe = recipe_from(log.settings, keys, after)
    memory = after.memory if after else Memory()
    seen = [rows for _, rows in memory.seen]
    return log.carrying(recipe.extra_columns, seen=seen), recipe, memory


def learn_validated(
    experiment: CompressedLog,
    recipe: Recipe,
    validation: Validation,
    after: Result | None = None,
    workers: Workers = THIS_PROCESS,
) -> Result:
    """`learn`, for an experiment that has been read after the earlier runs and validated."""
    memory, read = after.memory if after else Memory(), partial(read_again, experiment)
    steps = after.evidence.all_steps.policies if after else None
    challenge = Challenge.of(experiment, recipe, memory.earlier_runs, read, steps, workers=workers)
    finding, memory = challenge.finding, memory.after(challenge)
    return Result(recipe, challenge.evidence, validation, challenge, finding, memory)


def read_again(experiment: CompressedLog, data: DataSettings) -> CompressedLog:
    assert experiment.origin is not None
    return experiment.origin.read(data, experiment.extra_columns, experiment.buckets)


def recipe_from(data: DataSettings, keys: dict[str, Any], after: Result | None) -> Recipe:
    sections = parse_keywords(
        keys, policy=PolicySettings, promote=PromoteSettings, report=ReportSettings
    )
    # Forgetting the costs on the next run would promote a policy that ignores them.
    for name in ("policy", "promote", "report"):
        if after and not sections[name].model_fields_set:
            sections[name] = getattr(after.recipe, name)
    # Nothing shows whether a user's function still does what it did, so no run reuses its steps.
    code = secrets.token_hex(8) if callable(sections["train"].method) else ""
    return Recipe(data, **sections, code=code)
