"""The gate's rulings in words, and their figures as the history stores them."""

from dataclasses import asdict, dataclass
from typing import Any

from liftgate.core.estimate import Estimate
from liftgate.evaluation.evidence import Evidence
from liftgate.promotion.gate import Ruling
from liftgate.promotion.state import CONTROL, INCUMBENT, POLICY, ChangePoint, GateEvidence
from liftgate.report.wording import NOBODY, PER, amount, per_thousand, percent


@dataclass(frozen=True)
class Wording:
    ruling: Ruling
    evidence: GateEvidence
    since: ChangePoint | None
    # The arms among which the best single one was chosen.
    choices: int = 1

    @property
    def gain(self) -> Estimate | None:
        total, is_arm = self.ruling.total, self.ruling.contender in self.evidence.followed
        return total.contrast.estimate(self.choices if is_arm else 1) if total else None

    def look(self) -> dict[str, Any] | None:
        """None if no row could judge a launch."""
        ruling, total, gain = self.ruling, self.ruling.total, self.gain
        if ruling.test == "launch" and gain is None:
            return None
        return {
            "test": ruling.test,
            "contender": ruling.contender.removeprefix("arm "),
            "version": dict(self.evidence.in_use).get(ruling.contender),
            "rival": self._name(ruling.rival),
            "gain": asdict(gain) if gain else None,
            "rows": int(total.rows) if total else 0,
            "lower_bound": ruling.lower_bound,
            "margin": self.evidence.settings.margin,
            "guardrail": ruling.broken.outcome if ruling.broken else None,
            "since": _start(ruling.start or self.since),
            "failed": list(ruling.failed),
        }

    def reason(self) -> str:
        ruling, candidate = self.ruling, self.evidence.candidate
        openings = {"launch": self._launch, "replace": self._replace, "withdraw": self._withdraw}
        sentences = [openings[ruling.test]()]
        if self.evidence.change and ruling.test != "withdraw":
            sentences.append(
                f"The effects have changed, so only rows from {_start(self.since)} on count."
            )
        if candidate and "no_responders" in ruling.failed:
            sentences.append(
                f"Every outcome under {candidate.silent_arm!r} is 0, so nothing shows how large "
                "its rare ones are."
            )
        sentences += [
            f"It is not proven to keep the {effect.direction} in {effect.outcome!r} within "
            f"{amount(PER * effect.limit, signed=False)} per 1,000 people: the change is "
            f"{_per_thousand(effect.change)}."
            for effect in ruling.unproven
        ]
        return " ".join(sentences)

    def _withdraw(self) -> str:
        ruling, gain = self.ruling, self.gain
        assert gain is not None
        since = _start(ruling.start or self.since)
        opening = f"{self._name(ruling.contender).capitalize()} is withdrawn"
        rows = f"On the rows from {since} on" if since else "On the rows that judge it"
        if rail := ruling.broken:
            return (
                f"{opening}, because it breaks the guardrail on {rail.outcome!r}. {rows}, it "
                f"changes that by {_per_thousand(gain)}, and the guardrail allows a "
                f"{'rise' if rail.direction > 0 else 'fall'} of "
                f"{amount(PER * rail.limit, signed=False)}."
            )
        rival = self._name(ruling.rival)
        return f"{opening}, because it loses to {rival}. {rows}, it makes {_per_thousand(gain)}."

    def _replace(self) -> str:
        gain, rival = self.gain, self._name(self.ruling.rival)
        total = self.ruling.total
        if gain is None or total is None or total.reach < NOBODY:
            return (
                f"The new policy is more up to date than {rival}, and no row shows it to be worse."
            )
        figure = f"Against {rival}, the new policy makes {_per_thousand(gain)}."
        if "trails" in self.ruling.failed:
            return f"{figure} It is probably worse, and that is enough to keep {rival}."
        return f"{figure} It does not clearly trail, which is all that a replacement needs."

    def _launch(self) -> str:
        ruling, gain, margin = self.ruling, self.gain, self.evidence.settings.margin
        rival, candidate = self._name(ruling.rival), self.evidence.candidate
        goal = f"a gain above {amount(PER * margin, signed=False)}" if margin else "a gain"
        if gain is None:
            return f"No rows can compare the new policy with {rival} yet. Add a new wave of rows."
        if not (gain.value or gain.standard_error):
            return f"On the rows that can judge it, the new policy is the same as {rival}."
        is_own = candidate is not None and ruling.contender == candidate.contender
        subject = "the new policy" if is_own else self._name(ruling.contender)
        figure = f"Against {rival}, {subject} makes {_per_thousand(gain)}"
        if "gain" not in ruling.failed:
            carried = "" if is_own else " The new policy does not trail it."
            return f"{figure}, which proves {goal}.{carried}"
        if gain.high < 0:
            return f"{figure}, so it loses."
        if gain.low > margin and ruling.lower_bound is not None:
            return (
                f"{figure}. That does not yet prove {goal}: allowing for every arm, setting and "
                f"run that may be tried, the lower limit is {amount(PER * ruling.lower_bound)}."
            )
        return f"{figure}, which does not prove {goal}."

    def _name(self, contender: str) -> str:
        return name_of(contender, self.evidence)


def name_of(contender: str, evidence: GateEvidence) -> str:
    names = {CONTROL: "control for all", INCUMBENT: "what is done today", POLICY: "targeting"}
    names |= {role: f"version {number}" for role, number in evidence.in_use}
    return names.get(contender) or f"{contender.removeprefix('arm ')} for all"


def what_would_change(comparison: dict[str, Any] | None, evidence: Evidence) -> str:
    """For whoever approves a version. `comparison` is that of `side_by_side`, if there is one."""
    valuation = evidence.candidate.valuation

    def terms(assigned: dict[str, float], cost: float) -> str:
        shares = ", ".join(f"{arm} {percent(s)}" for arm, s in assigned.items() if s > NOBODY)
        return shares + f", at a cost of {amount(PER * cost, signed=False)} per 1,000" * bool(cost)

    if comparison is None:
        return f"If you approve it, people get {terms(valuation.assigned, valuation.cost)}."
    moved = 1 - sum(row.get(arm, 0) for arm, row in comparison["moves"].items())
    after, before = (
        terms(comparison[side]["assigned"], comparison[side]["cost"])
        for side in ("candidate", "champion")
    )
    return (
        f"If you approve it, {percent(moved if moved > NOBODY else 0)} of people get another arm. "
        f"They would get {after}. Today they get {before}."
    )


def _per_thousand(gain: Estimate) -> str:
    return per_thousand(asdict(gain))


def _start(point: ChangePoint | None) -> str | None:
    if point is None:
        return None
    if point.wave is None or point.wave == "all":
        return f"run {point.arrival + 1}"
    return f"wave {point.wave}" if point.wave.isdecimal() else point.wave
