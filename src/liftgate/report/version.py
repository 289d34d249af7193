"""What one version earns and who gets what, in plain words."""

from dataclasses import dataclass
from functools import cached_property

from liftgate.core.storage import Json
from liftgate.report.tables import TextTable, arm_segments, given
from liftgate.report.terms import DecisionTerms
from liftgate.report.wording import NOBODY, PER, amount, capital, interval, per_thousand

# An arm with this share is best described by the few who get another.
_NEARLY_EVERYBODY = 0.8


@dataclass(frozen=True)
class ArmPeople:
    arm: str
    share: float
    # A sentence on who they are, and the segments that hold them. Either may be empty.
    who: str
    segments: TextTable
    why: str


@dataclass(frozen=True)
class VersionView:
    """A version's record, with the terms that it was judged on."""

    name: str
    record: Json
    terms: DecisionTerms
    # The figures to show: `gain_over_control`, `cost` and `guardrails`.
    measured: Json
    # A sentence on the rows that they come from, where that is not plain.
    source: str = ""
    # Whether the gate refused it for want of a proven gain, and its lower bound over control.
    is_unproven: bool = False
    failed_bound: float | None = None

    @classmethod
    def of(cls, record: Json, source: str = "") -> "VersionView":
        """A registered version, as the run that made it measured it."""
        terms = DecisionTerms.of_settings(record["lineage"]["settings"])
        return cls(f"version {record['version']}", record, terms, record["metrics"], source)

    @property
    def gain(self) -> Json:
        return dict(self.measured["gain_over_control"])

    @property
    def certainty(self) -> str:
        """The gain's interval, unless that would suggest a proof which the gate did not find."""
        if self.failed_bound is None or self.gain["low"] <= max(self.failed_bound, 0):
            return f"95% interval {interval(self.gain, PER)}"
        bound = amount(PER * self.failed_bound)
        return f"allowing for every test so far, it may be as low as {bound}"

    @property
    def earnings(self) -> str:
        """The words under the gain."""
        words = f"{capital(self.terms.gain_unit)}, over control for all ({self.certainty})."
        if self.gain["high"] < 0:
            words = f"It loses. {words}"
        if cost := self.measured["cost"]:
            words += f" Its costs, {amount(PER * cost, signed=False)} per 1,000, are counted."
        if people := self.terms.policy.get("list_size"):
            free = ", with nobody in their cooldown," if self.terms.policy.get("cooldown") else ""
            total = amount(people * self.gain["value"])
            words += f" On a list of {people:,.0f}{free} that is {total}."
        return words

    @property
    def personalising(self) -> tuple[str, str]:
        """Whether personalising beats the best single arm: the answer, and the evidence."""
        metrics = self.record["metrics"]
        lead, arm = metrics["gain_over_best_arm"], metrics["best_arm"]
        if lead["standard_error"] == 0 and lead["value"] == 0:
            return "Not proven", f"The policy is the same as the best single arm, {arm}."
        evidence = f"Against the best single arm, {arm}, the trained policy makes"
        if lead["low"] > 0 and self.record["fell_back"]:
            return "Ruled out", (
                f"{evidence} {per_thousand(lead)}, but it is not proven to keep the guardrails. "
                f"So {arm} stands in its place."
            )
        if lead["low"] > 0 and self.is_unproven:
            figure = f"{amount(PER * lead['value'])} per 1,000 people"
            return "Not proven", f"{evidence} {figure}, but the gate needs more evidence."
        evidence += f" {per_thousand(lead)}."
        if self.record["fell_back"]:
            evidence += f" So {arm} stands in its place."
        if lead["high"] < 0:
            return "It loses", evidence
        return "Proven" if lead["low"] > 0 else "Not proven", evidence

    @cached_property
    def people(self) -> list[ArmPeople]:
        """Every arm that anybody gets, largest share first."""
        portraits, found = self.record.get("who_gets_what") or {}, []
        for arm, share in given(self.record["assigned"]):
            portrait = portraits.get(arm, {})
            who, segments = self._who(share, portrait)
            found.append(
                ArmPeople(arm, share, who, arm_segments(segments), self._why(arm, portrait))
            )
        return found

    @property
    def unused(self) -> list[str]:
        return [arm for arm, share in self.record["assigned"].items() if share <= NOBODY]

    def _who(self, share: float, portrait: Json) -> tuple[str, list[Json]]:
        if share > 1 - NOBODY:
            return "Everybody.", []
        if not self.record["personalised"]:
            return "People chosen at random, as far as the terms allow.", []
        if not portrait:
            return "", []
        if portrait.get("too_few"):
            return "Too few people to describe.", []
        if portrait["groups"]:
            return "", portrait["groups"]
        if share > _NEARLY_EVERYBODY:
            return "Everybody but the people below.", []
        if portrait.get("among"):
            return "Finer detail decides who in this segment gets it.", [portrait["among"]]
        return "No short description fits: many features decide together.", []

    def _why(self, arm: str, portrait: Json) -> str:
        if not (self.record["personalised"] and portrait):
            return ""
        if arm == next(iter(self.record["assigned"])):
            barred = ", or the terms rule it out" if self.terms.is_limited else ""
            return f"For them, no other arm is expected to pay{barred}."
        why = f"It is expected to change their {self.terms.outcome} by "
        why += f"{amount(PER * portrait['effect'])} per 1,000 people"
        if portrait["others"] is None:
            return f"{why}."
        return f"{why}, and everybody else's by {amount(PER * portrait['others'])}."
