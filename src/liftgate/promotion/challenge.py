"""One run at the gate: train on the waves that count, gather the evidence, and decide."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from math import inf
from typing import Any, Literal

import numpy as np

from liftgate.core.errors import LiftgateError, NotEstimableError, TransientError
from liftgate.core.estimate import Estimate
from liftgate.core.workers import THIS_PROCESS, Workers
from liftgate.decision import PricedModel
from liftgate.estimation.fingerprint import agree
from liftgate.evaluation.evidence import Evidence
from liftgate.evaluation.steps import Blocks, StepPolicies, fair_steps
from liftgate.evaluation.value import control_for_all
from liftgate.experiment import CompressedLog
from liftgate.promotion.changes import find_change
from liftgate.promotion.contest import Contest, silent_arm
from liftgate.promotion.gate import Ruling, decide
from liftgate.promotion.reasons import Wording, what_would_change
from liftgate.promotion.recipe import Recipe, since_last_change, waves_since
from liftgate.promotion.rivals import Champion, Rival, incumbent_allocator
from liftgate.promotion.sequence import winners_curse
from liftgate.promotion.side_by_side import side_by_side
from liftgate.promotion.state import (
    CHAMPION,
    CONTROL,
    INCUMBENT,
    POLICY,
    ROLLOUT,
    ChangePoint,
    GateEvidence,
    GateState,
    Nominee,
    fixed,
)
from liftgate.schema.settings import DataSettings

# Of a hundred arms, only the likeliest few are worth following. The error is split among all.
_MOST_FOLLOWED_ARMS = 8
# A log with less than this share of the champion's training rows gives no mere refit.
_AS_MANY_ROWS = 0.5

Status = Literal["promoted", "awaiting approval", "rejected", "unchanged", "unresolved"]
# Gives the whole log under other settings, for features that only a version in use has.
Reader = Callable[[DataSettings], CompressedLog]


@dataclass(frozen=True, eq=False)
class EarlierRuns:
    state: GateState = field(default_factory=GateState)
    # By `CHAMPION` and `ROLLOUT`.
    in_use: Mapping[str, Champion] = field(default_factory=dict)
    # For each arrival of the log, the run that first read those rows; infinity for none.
    first_read: Sequence[float] = (inf,)


@dataclass(frozen=True)
class Withdrawal:
    version: int
    reason: str
    look: dict[str, Any] | None


@dataclass(frozen=True)
class Finding:
    # Of the candidate.
    status: Status
    reason: str
    # The figures that decided. None if nothing could be tested.
    look: dict[str, Any] | None = None
    # The candidate's gain over control, corrected for the winner's curse, if it passed.
    promised: Estimate | None = None
    withdrawals: tuple[Withdrawal, ...] = ()
    state: GateState | None = None

    @property
    def summary(self) -> tuple[str, str, dict[str, Any] | None]:
        """The status, the reason and the figures of the whole run. A withdrawal comes first."""
        if not self.withdrawals:
            return self.status, self.reason, self.look
        reasons = [*(each.reason for each in self.withdrawals), self.reason]
        return "withdrawn", " ".join(reasons), self.withdrawals[0].look


@dataclass(frozen=True, eq=False)
class Challenge:
    recipe: Recipe
    earlier: EarlierRuns
    read: Reader
    log: CompressedLog
    # On the waves from `trained_since` on.
    evidence: Evidence
    trained_since: ChangePoint | None = None
    change: ChangePoint | None = None

    @classmethod
    def of(
        cls,
        log: CompressedLog,
        recipe: Recipe,
        earlier: EarlierRuns,
        read: Reader,
        steps: StepPolicies | None = None,
        trained: Mapping[ChangePoint | None, PricedModel] | None = None,
        workers: Workers = THIS_PROCESS,
    ) -> "Challenge":
        """Train on the waves since the last change, and again if they hold another.

        `steps` and `trained`, by its first wave, are policies that need not be fitted again.
        """

        def on_waves(since: ChangePoint | None) -> "Challenge":
            rows = waves_since(log, since)
            policy = (trained or {}).get(since) or recipe.fit(rows, workers)
            evidence = recipe.evidence(rows, policy, steps, workers)
            # Raises if too few rows can judge it.
            _ = evidence.candidate
            return cls(recipe, earlier, read, log, evidence, since)

        _, first = since_last_change(earlier.state.since, on_waves)
        if isinstance(shown := first._shown, str):
            return first
        while found := find_change(earlier.state, shown):
            shown = replace(shown, change=found)
        if shown.change is None:
            return first
        with suppress(NotEstimableError):
            first = on_waves(shown.change)
        return replace(first, change=shown.change)

    @cached_property
    def finding(self) -> Finding:
        if isinstance(shown := self._shown, str):
            return Finding("unresolved", shown)
        decision = decide(self.earlier.state, shown)

        def words(ruling: Ruling) -> Wording:
            return Wording(ruling, shown, decision.state.since, self.evidence.choices)

        withdrawals = tuple(
            Withdrawal(dict(shown.in_use)[each.contender], words(each).reason(), words(each).look())
            for each in decision.withdrawals
        )
        if (entry := decision.entry) is None:
            number = self.earlier.in_use[CHAMPION].number
            reason = f"Version {number} was trained on these very rows and settings."
            return Finding("unchanged", reason, None, None, withdrawals, decision.state)
        status: Status = "rejected"
        reason, promised = words(entry).reason(), None
        if not entry.failed:
            status, promised = "promoted", self._promised(entry)
            # A person's rollout is an experiment, which the gate must not end for them.
            if self.recipe.promote.approval == "manual" or ROLLOUT in dict(decision.state.in_use):
                status = "awaiting approval"
                remains = CHAMPION in dict(decision.state.in_use)
                change = what_would_change(self.comparison if remains else None, self.evidence)
                reason += f" {change}"
        elif entry.rival == CHAMPION and entry.failed != ("guardrail",) and not self._is_fair:
            status = "unresolved"
            reason += (
                " But that version may have been trained on all of these rows, which flatters it. "
                "New rows will settle this, if data.id or data.time shows which they are."
            )
        return Finding(status, reason, words(entry).look(), promised, withdrawals, decision.state)

    @cached_property
    def comparison(self) -> dict[str, Any] | None:
        """The candidate and the champion on the same rows."""
        if isinstance(self._shown, str) or CHAMPION not in self.earlier.in_use:
            return None
        number, rival = self.earlier.in_use[CHAMPION].number, self.contenders[CHAMPION]
        found = side_by_side(self.widened, self.evidence.candidate, rival)
        return found and found | {"champion_version": number}

    @cached_property
    def widened(self) -> Evidence:
        """The evidence, with the features that the versions in use need."""
        evidence, data = self.evidence, self.log.settings
        for version in self.earlier.in_use.values():
            data = version.reading(data)
        if data == self.log.settings:
            return evidence
        blocks = Blocks(waves_since(self.read(data), self.trained_since), evidence.blocks.workers)
        return Evidence(blocks, fair_steps(evidence.all_steps.policies, blocks))

    @cached_property
    def contenders(self) -> dict[str, Rival]:
        """All but the trained policy and the fixed arms."""
        evidence, earlier = self.widened, self.earlier
        found = {CONTROL: Rival(control_for_all, evidence.usable)}
        if incumbent := self.recipe.promote.incumbent:
            allocator = incumbent_allocator(evidence.trained, incumbent)
            found[INCUMBENT] = Rival(allocator, evidence.usable)
        in_use = earlier.in_use.items()
        return found | {role: each.rival(evidence, earlier.first_read) for role, each in in_use}

    @cached_property
    def _shown(self) -> GateEvidence | str:
        """The evidence, or else why the champion cannot be judged on these rows."""
        try:
            return self.gate_evidence()
        except LiftgateError as error:
            if not self.earlier.in_use or isinstance(error, TransientError):
                raise
            number = next(iter(self.earlier.in_use.values())).number
            return f"The new policy cannot be compared with version {number}. {error}"

    def gate_evidence(self, also: Sequence[str] = ()) -> GateEvidence:
        """`also` names arms to follow in any case."""
        evidence, recipe, in_use = self.widened, self.recipe, self.earlier.in_use
        trained, candidate = evidence.trained, self.evidence.candidate
        baseline = INCUMBENT if recipe.promote.incumbent else CONTROL
        arms = {
            fixed(arm): Rival(trained.fixed_arm(arm).allocate, evidence.usable)
            for arm in dict.fromkeys([trained.best_arm, *also, *self._likeliest_arms()])
        }
        nominee = Nominee(
            fixed(trained.best_arm) if candidate.is_single_arm else POLICY,
            fixed(trained.best_arm),
            self._is_refit,
            candidate.fell_back,
            silent_arm(candidate.valuation, self.contenders[baseline].allocator),
        )
        pairs = [
            *product([POLICY, *arms], [baseline]),
            *product(in_use, sorted({CONTROL, baseline})),
        ]
        fair = {}
        if champion := self.contenders.get(CHAMPION):
            # Its steps stand in for it on its own rows, but not against a refit, which has the
            # same steps, nor for an arm's proof, which their smaller gains would make easier.
            if nominee.needs_proof(recipe.promote):
                fair = {POLICY: champion.fair} | dict.fromkeys(arms, champion.unseen)
            else:
                fair = {nominee.contender: champion.unseen if nominee.is_refit else champion.fair}
            pairs += product(fair, [CHAMPION])
            if not (self._is_fair or nominee.is_refit):
                fair = {}
        contest = Contest(self.contenders | arms, pairs, [POLICY, *arms, *in_use], fair)
        return GateEvidence(
            contest.periods(evidence),
            recipe.promote,
            trained.economics.guardrails,
            tuple((role, each.number) for role, each in in_use.items()),
            None if self._is_unchanged else nominee,
            tuple(arms),
            len(evidence.experiment.arms),
            *recipe.keys(),
            self.change,
        )

    def _likeliest_arms(self) -> list[str]:
        trained, promote = self.evidence.trained, self.recipe.promote
        effects = trained.economics.direction * np.array(trained.average_effects)
        likeliest = 1 + np.argsort(-effects[1:], kind="stable")[:_MOST_FOLLOWED_ARMS]
        # An arm that has been followed stays so, or only its good periods would be remembered.
        earlier = [arm for arm in trained.arms if fixed(arm) in self.earlier.state.followed]
        has_rival = promote.incumbent or (promote.needs_proof and self.earlier.in_use)
        places = [0, *likeliest] if has_rival else likeliest
        return [trained.arms[place] for place in places] + earlier

    @property
    def _is_fair(self) -> bool:
        """Whether any rows can judge the champion without flattering it."""
        return bool(self.contenders[CHAMPION].fair.any())

    @property
    def _is_refit(self) -> bool:
        champion = self.earlier.in_use.get(CHAMPION)
        is_users = callable(self.recipe.train.method)
        if champion is None or is_users or champion.method != self.recipe.method_key:
            return False
        trained_on = champion.steps.steps[-1].trained_on.rows if champion.steps else 0
        return self.log.rows >= _AS_MANY_ROWS * trained_on

    @property
    def _is_unchanged(self) -> bool:
        champion, policies = self.earlier.in_use.get(CHAMPION), self.evidence.all_steps.policies
        if not (champion and champion.steps and champion.steps.recipe == policies.recipe):
            return False
        return agree(*(each.steps[-1].trained_on.content for each in (champion.steps, policies)))

    def _promised(self, entry: Ruling) -> Estimate:
        promise = self.evidence.candidate.valuation.gain_over_control
        if entry.total is None or entry.lower_bound is None:
            return promise
        gain = entry.total.contrast
        needed = gain.value - entry.lower_bound + self.recipe.promote.margin
        excess = min(winners_curse(gain, needed), promise.standard_error)
        value, low, high = (each - excess for each in (promise.value, promise.low, promise.high))
        return Estimate(value, promise.standard_error, low, high)
