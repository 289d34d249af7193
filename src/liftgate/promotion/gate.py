"""Whether a candidate replaces the champion.

Two kinds of claim share the allowed error: that the trained policy beats the rival, judged step by
step, and that a fixed arm does, judged on all rows. Either can promote the candidate, since it is
the one of the two that does not trail the other.
"""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from liftgate.core.arrays import Flags, Floats
from liftgate.core.errors import LiftgateError, NotEstimableError, TransientError
from liftgate.core.estimate import Estimate
from liftgate.estimation.fingerprint import agree
from liftgate.evaluation.evidence import Candidate, Evidence
from liftgate.evaluation.steps import Blocks, fair_steps
from liftgate.experiment import Experiment
from liftgate.promotion.claims import Claim, step_up
from liftgate.promotion.pairing import Contest, Pairing
from liftgate.promotion.recipe import Recipe
from liftgate.promotion.rivals import Champion, Rival, choose_rival
from liftgate.promotion.sequence import EarlierLook, Series, series_error, without_selection
from liftgate.report.wording import amount, interval
from liftgate.schema.settings import DataSettings

# Of a hundred arms, only the likeliest few are worth following. The error is split among all.
_MOST_FOLLOWED_ARMS = 8
_KINDS = 2
# Counted rows may gain this share, or move by this many standard errors, and still stand.
_NEGLIGIBLE_SHARE, _NEGLIGIBLE_ERRORS = 0.02, 0.2
_POLICY, ARMS = "policy", "arms"


@dataclass(frozen=True)
class Finding:
    # promoted, rejected, unchanged or unresolved.
    status: str
    reason: str
    # What the history keeps, and later looks go on from. None if nothing could be tested.
    look: dict[str, Any] | None = None
    # The candidate's gain over control, less what passing the gate adds to an estimate.
    promised: Estimate | None = None

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Finding":
        promised = stored["promised"] and Estimate(**stored["promised"])
        return cls(stored["status"], stored["reason"], stored["look"], promised)


@dataclass(frozen=True, eq=False)
class GateState:
    """What earlier runs left for the gate."""

    champion: Champion | None
    # The looks at this champion, or at what is done without one, in order.
    looks: Sequence[EarlierLook]
    # For each value of `Experiment.arrival`, the run that first read those rows; infinity for none.
    first_read: Sequence[float]

    def first_read_of(self, blocks: Blocks) -> Floats:
        arrivals, slices = blocks.shape
        # An experiment may know of more runs than this standing does. Their rows are new to it.
        return np.take(self.first_read, np.arange(arrivals), mode="clip").repeat(slices)


def arm_error(confidence: float, arms: int, series: int, against_control: bool) -> float:
    """The error that the claim of one fixed arm may spend in the series with this number."""
    return series_error((1 - confidence) / _KINDS, series) / max(arms - against_control, 1)


def challenge(
    evidence: Evidence,
    recipe: Recipe,
    state: GateState,
    read: Callable[[DataSettings], Experiment],
) -> Finding:
    """`read` gives the same rows under other settings, for features that only the champion has."""
    champion, policies, candidate = (
        state.champion,
        evidence.all_steps.policies,
        evidence.candidate,
    )
    if champion and champion.steps and champion.steps.recipe == policies.recipe:
        then, now = (each.steps[-1].trained_on.content for each in (champion.steps, policies))
        if agree(then, now):
            reason = f"Version {champion.number} was trained on these very rows and settings."
            return Finding("unchanged", reason)
    try:
        if champion and (wider := champion.reading(evidence.experiment.settings)):
            blocks = Blocks(read(wider))
            evidence = Evidence(blocks, fair_steps(policies, blocks), evidence.workers)
        return _Look(evidence, candidate, recipe, state).finding()
    except LiftgateError as error:
        if champion is None or isinstance(error, TransientError):
            raise
        reason = f"The new policy cannot be compared with version {champion.number}. {error}"
        return Finding("unresolved", reason)


@dataclass(frozen=True, eq=False)
class _Look:
    evidence: Evidence
    candidate: Candidate
    recipe: Recipe
    state: GateState

    @cached_property
    def first_read(self) -> Floats:
        return self.state.first_read_of(self.evidence.blocks)

    @cached_property
    def rival(self) -> Rival:
        incumbent = self.recipe.promote.incumbent
        return choose_rival(self.evidence, self.state.champion, incumbent, self.first_read)

    def _content(self, through: float = np.inf) -> tuple[float, ...]:
        """Sums over the rows that were first read by this run, or by an earlier one."""
        return self.evidence.blocks.signature(self.first_read <= through).content

    def _were_revised(self, series: Series) -> bool:
        """Whether the counted rows are still here, but with other outcomes or more of them."""
        if not series.content:
            return False
        (rows, *now), (counted, *then) = self._content(series.counted_through), series.content
        noise = self.evidence.experiment.outcome_spread * np.sqrt(counted)
        moved = np.abs(np.subtract(now, then)[:2]).max() > _NEGLIGIBLE_ERRORS * noise
        return bool(rows > (1 + _NEGLIGIBLE_SHARE) * counted or (moved and rows >= counted))

    def _series(self, kind: str, fair: Flags) -> tuple[Series, Flags]:
        """The series that this look belongs to, and the blocks that it adds. Old rows count again
        only in a new series, which has less error to spend."""
        key = self.recipe.series_key(self.evidence.experiment.arms, trained=kind == _POLICY)
        series = Series.resumed(kind, key, self.state.looks)
        following = Series.following(kind, key, self.state.looks)
        uncounted = fair & (self.first_read > series.counted_through)
        if uncounted.any() and not self._were_revised(series):
            return following if series.is_outdated else series, uncounted
        same_code = kind != _POLICY or series.recipe == self.evidence.all_steps.policies.recipe
        if not fair.any() or (same_code and agree(series.content, self._content())):
            return series, uncounted
        return following, fair

    def finding(self) -> Finding:
        evidence, settings, rival = self.evidence, self.recipe.promote, self.rival
        trained, margin = evidence.trained, settings.margin
        fair_to_policy = evidence.all_steps.judged & rival.fair_by_steps
        policy_series, policy_blocks = self._series(_POLICY, fair_to_policy)
        arm_series, arm_blocks = self._series(ARMS, rival.fair)
        alone = self.state.champion is None and settings.incumbent is None
        likeliest = self._likeliest_arms(alone)
        names = arm_series.followed if arm_series.looks else likeliest
        pairing, *pairings = Contest(rival, policy_blocks, names, arm_blocks).pairings(evidence)
        error = series_error((1 - settings.confidence) / _KINDS, policy_series.number)
        policy = Claim(policy_series.terms(_POLICY), pairing, error, margin)
        error = arm_error(settings.confidence, len(trained.arms), arm_series.number, alone)
        fixed = (
            Claim(arm_series.terms(arm), pairing, error, margin)
            for arm, pairing in zip(names, pairings, strict=True)
        )
        policy, *stepped = step_up([policy, *fixed])
        arms = dict(zip(names, stepped, strict=True))
        single = arms.get(trained.best_arm, Claim([], None, error, margin))
        own, other = (single, policy) if self.candidate.is_single_arm else (policy, single)
        if not (own.terms or other.terms):
            raise NotEstimableError(
                "No fair comparison exists: it may have been trained on all of these rows, and "
                "they are not dealt into steps as they were then. Rows that it never saw will "
                "settle this; data.id or data.time shows which those are."
            )

        def everybody(claim: Claim) -> Pairing | None:
            whole = Contest(rival, fair_to_policy, [trained.best_arm], rival.fair)
            if claim is policy:
                same = (policy_blocks == fair_to_policy).all()
                return claim.today if same else whole.of_policy(evidence.partition)
            same = (arm_blocks == rival.fair).all()
            return claim.today if same else whole.of_arms(evidence.partition)[0]

        shown = own if own.terms else other
        # The other claim's proof carries the candidate only if that does not trail it on the rows
        # behind the proof. An arm that stands in for the trained policy must even lead.
        allowed = 0.0 if self.candidate.fell_back else 1.0
        trails = other.is_proven and bool(own.terms) and own.trails(other, allowed)
        proven = [claim for claim in (own, other)[: 2 - trails] if claim.is_proven]
        adjusted = any(claim.rests_on_adjustment for claim in proven)
        objections = {claim: dict(claim.objections(everybody(claim), adjusted)) for claim in proven}
        proof = min(proven, key=lambda claim: len(objections[claim]), default=None)
        failed = {"gain": ""} if proof is None else objections[proof]
        if proof is None and trails and other is single:
            failed["recent_waves"] = (
                f"The rows that {rival.name} never saw do prove a gain for {trained.best_arm}, "
                "which the new policy has not learned from them."
            )
        failed |= self._broken_guardrails()
        series = {
            _POLICY: self._entry(policy_series, {_POLICY: policy}, ()),
            ARMS: self._entry(arm_series, arms, likeliest),
        }
        look = {
            "number": len(shown.terms),
            "rival": rival.name,
            "gain": asdict(shown.total.gain.estimate()),
            "lower_bound": shown.lower_bound,
            "margin": margin,
            "proven_by": proof and (_POLICY if proof is policy else "best_arm"),
            "failed": list(failed),
            "series": series,
        }
        reason = " ".join(filter(None, [self._reason(shown, proof, single), *failed.values()]))
        if proof is None or failed:
            return Finding("rejected", reason, look)
        return Finding("promoted", reason, look, self._promised(proof))

    def _likeliest_arms(self, against_control: bool) -> Sequence[str]:
        trained = self.evidence.trained
        effects = trained.economics.direction * np.array(trained.average_effects)
        likeliest = 1 + np.argsort(-effects[1:], kind="stable")[:_MOST_FOLLOWED_ARMS]
        places = [*likeliest] if against_control else [0, *likeliest]
        return list(dict.fromkeys([trained.best_arm, *(trained.arms[arm] for arm in places)]))

    def _entry(
        self, series: Series, claims: dict[str, Claim], joining: Sequence[str]
    ) -> dict[str, Any]:
        return {
            "key": series.key,
            "number": series.number,
            "content": list(self._content()),
            "followed": list(dict.fromkeys([*claims, *joining])),
            "recipe": self.evidence.all_steps.policies.recipe,
            "terms": {name: c.today.term.to_json() for name, c in claims.items() if c.today},
        }

    def _broken_guardrails(self) -> dict[str, str]:
        broken = [
            f"It is not proven to keep the {effect.direction} in {effect.outcome!r} within "
            f"{amount(1000 * effect.limit, signed=False)} per 1,000 people: the change is "
            f"{amount(1000 * effect.change.value)} ({interval(asdict(effect.change), 1000)})."
            for effect in self.candidate.valuation.guardrails
            if not effect.passed
        ]
        return {"guardrail": " ".join(broken)} if broken else {}

    def _promised(self, proof: Claim) -> Estimate:
        gain, promise = proof.total.gain, self.candidate.valuation.gain_over_control
        excess = without_selection(gain, gain.value - proof.lower_bound + proof.margin)
        excess = min(excess, promise.standard_error)
        return replace(
            promise,
            value=promise.value - excess,
            low=promise.low - excess,
            high=promise.high - excess,
        )

    def _reason(self, shown: Claim, proof: Claim | None, single: Claim) -> str:
        gain, rival, margin = shown.total.gain.estimate(), self.rival.name, shown.margin
        if gain.standard_error == 0 and gain.value == 0 and proof is None:
            return f"On the rows that can judge it, the new policy does just what {rival} does."
        figure = (
            f"Against {rival}, the new policy makes {amount(1000 * gain.value)} per 1,000 people "
            f"(95% interval {interval(asdict(gain), 1000)})"
        )
        if len(shown.terms) > 1:
            figure += f" over the rows of {len(shown.terms)} runs"
        goal = f"a gain above {amount(1000 * margin, signed=False)}" if margin else "a gain"
        if proof is shown:
            return f"{figure}, which proves {goal}."
        if proof is single:
            arm = self.evidence.trained.best_arm
            return f"{figure}. All rows prove {goal} for {arm}, and this policy does not trail it."
        if proof is not None:
            return f"{figure}. Targeting is proven to make {goal}, and this policy does as well."
        if gain.high < 0:
            return f"{figure}, so it loses."
        if gain.low > margin:
            return (
                f"{figure}. That does not yet prove {goal}, since every arm, setting and run "
                "tried so far had its own chance of a lucky result."
            )
        return f"{figure}, which does not prove {goal}."
