"""What a run decided and what to do next, in plain words."""

from dataclasses import dataclass
from functools import cached_property

from liftgate.report.terms import DecisionTerms
from liftgate.report.wording import (
    NOBODY,
    PER,
    Json,
    amount,
    capital,
    interval,
    per_thousand,
    percent,
)

_SCORE = "liftgate score people.csv --output data/scored/next.csv --explore 0.1"
_RUN = "liftgate run"
_MOST_CHARTED_ARMS = 10
# An arm with this share is best described by the few who get another.
_NEARLY_EVERYBODY = 0.8
# From this share of the outcome's variation, one row is worth a warning.
_HEAVY_ROW = 0.1
# By the check of the gate that failed.
_REMEDIES = {
    "guardrail": "Add rows so that the guardrail can be proven, or allow more in policy.guardrails",
    "no_responders": "Add rows until every arm has people who responded",
}


@dataclass(frozen=True)
class NextStep:
    advice: str
    command: str


@dataclass(frozen=True)
class ArmPeople:
    arm: str
    share: float
    who: list[str]
    why: str


@dataclass(frozen=True)
class VersionView:
    """A version's record, with the terms that it was judged on."""

    record: Json
    terms: DecisionTerms

    @property
    def gain(self) -> Json:
        return dict(self.record["gain_over_control"])

    @property
    def earnings(self) -> str:
        """The words under the gain."""
        words = (
            f"{capital(self.terms.gain_unit)}, over control for all. "
            f"The 95% interval is {interval(self.gain, PER)}."
        )
        if self.gain["high"] < 0:
            words = f"It loses. {words}"
        if cost := self.record["cost"]:
            words += f" Its costs, {amount(PER * cost, signed=False)} per 1,000, are counted."
        if people := self.terms.policy.get("list_size"):
            words += f" On a list of {people:,.0f} that is {amount(people * self.gain['value'])}."
        return words

    @property
    def personalising(self) -> tuple[str, str]:
        """Whether personalising beats the best single arm: the answer, and the evidence."""
        metrics = self.record["metrics"]
        gain, arm = metrics["gain_over_best_arm"], metrics["best_arm"]
        if gain["standard_error"] == 0 and gain["value"] == 0:
            return "Not proven", f"The policy is the same as the best single arm, {arm}."
        evidence = f"Against the best single arm, {arm}, the trained policy makes "
        evidence += f"{per_thousand(gain)}."
        if self.record["fell_back"]:
            evidence += f" So {arm} stands in its place."
        if gain["high"] < 0:
            return "It loses", evidence
        is_proven = gain["low"] > 0 and not self.record["fell_back"]
        return "Proven" if is_proven else "Not proven", evidence

    @cached_property
    def people(self) -> list[ArmPeople]:
        """Every arm that anybody gets, largest share first."""
        shares = self.record["assigned"]
        given = sorted((arm for arm in shares if shares[arm] > NOBODY), key=lambda a: -shares[a])
        return [ArmPeople(arm, shares[arm], self._who(arm), self._why(arm)) for arm in given]

    @property
    def unused(self) -> list[str]:
        return [arm for arm, share in self.record["assigned"].items() if share <= NOBODY]

    def _portrait(self, arm: str) -> Json:
        return dict((self.record.get("who_gets_what") or {}).get(arm, {}))

    def _who(self, arm: str) -> list[str]:
        if self.record["assigned"][arm] > 1 - NOBODY:
            return ["Everybody."]
        if not self.record["personalised"]:
            return ["People chosen at random, as far as the terms allow."]
        if not (portrait := self._portrait(arm)):
            return []
        if portrait.get("too_few"):
            return ["Too few people to describe."]
        if not portrait["groups"] and self.record["assigned"][arm] > _NEARLY_EVERYBODY:
            return ["Everybody but the people below."]
        if wider := portrait.get("among"):
            return [
                f"{_holding(wider, 'among the')}. Which of those get it depends on finer detail."
            ]
        return [
            f"{_holding(group, 'other' * bool(number))} "
            f"({percent(round(group['given'], 2))} of such people get it)."
            for number, group in enumerate(portrait["groups"])
        ] or ["No short description fits: many features decide together."]

    def _why(self, arm: str) -> str:
        if not (self.record["personalised"] and (portrait := self._portrait(arm))):
            return ""
        if arm == next(iter(self.record["assigned"])):
            barred = ", or the terms rule it out" if self.terms.is_limited else ""
            return f"For them, no other arm is expected to pay{barred}."
        why = f"It is expected to change their {self.terms.outcome} by "
        why += f"{amount(PER * portrait['effect'])} per 1,000 people"
        if portrait["others"] is None:
            return f"{why}."
        return f"{why}, and everybody else's by {amount(PER * portrait['others'])}."


def _holding(group: Json, which: str) -> str:
    people = f"{which} people whose {', and whose '.join(group['conditions'])}".strip()
    return f"{percent(round(group['holds'], 2))} of them are {people}"


@dataclass(frozen=True)
class Run:
    """The stored results of one run. Each part but the decision may be absent."""

    decision: Json
    validation: Json | None = None
    # The records of this run's version and of the one in use, which may be the same.
    candidate: Json | None = None
    figures: Json | None = None
    champion: Json | None = None
    # False for `liftgate.learn`, whose user has no project to run commands in.
    in_project: bool = True

    @cached_property
    def judged(self) -> VersionView | None:
        """This run's version."""
        if self.candidate and self.figures:
            return VersionView(self.candidate, DecisionTerms.of_figures(self.figures))
        return None

    @cached_property
    def in_use(self) -> VersionView | None:
        decision = self.decision
        is_champion = decision["champion"] is not None and (
            decision["champion"] == decision.get("candidate")
        )
        if self.judged and (is_champion or decision["status"] == "promoted"):
            return self.judged
        if not self.champion:
            return None
        if "lineage" in self.champion:
            return VersionView(
                self.champion, DecisionTerms.of_settings(self.champion["lineage"]["settings"])
            )
        return VersionView(self.champion, self.judged.terms) if self.judged else None

    @property
    def challenger(self) -> VersionView | None:
        return None if self.judged is self.in_use else self.judged

    @property
    def terms(self) -> DecisionTerms | None:
        standing = self.judged or self.in_use
        return standing.terms if standing else None

    @property
    def charted_arms(self) -> list[str]:
        shares = self._metrics["assigned"]
        arms = sorted((self.figures or {})["curves"], key=lambda arm: -shares[arm])
        return arms[:_MOST_CHARTED_ARMS]

    @property
    def is_sequential(self) -> bool:
        """False for a locked holdout, where the policy that was judged is the final one."""
        return bool((self.figures or {}).get("sequential"))

    @property
    def heaviest_row(self) -> str:
        share = self._metrics.get("heaviest_row") or 0
        if share < _HEAVY_ROW and not self._metrics.get("heaviest_row_left_out"):
            return ""
        left_out = self._metrics.get("heaviest_row_left_out")
        return (
            f"One row holds {percent(share)} of all variation in the outcome. "
            + ("It flattered treatment, so the figures leave it out. " if left_out else "")
            + "Check that its value is real."
        )

    @property
    def _metrics(self) -> Json:
        return dict(self.candidate["metrics"]) if self.candidate else {}

    @property
    def headline(self) -> str:
        number, status = self.decision["champion"], self.decision["status"]
        stays = "No policy is in use." if number is None else f"Version {number} stays in use."
        now = stays if number is None else f"Version {number} is now in use."
        failed = "Validation" if self.decision.get("failed_stage") == "validate" else "The run"
        return {
            "promoted": f"Promoted. Version {number} is now the champion.",
            "rejected": f"Not promoted. {stays}",
            "unchanged": f"Nothing new. {stays}",
            "unresolved": f"Not promoted: this needs your decision. {stays}",
            "experiment": f"Not promoted. {stays}",
            "failed": f"{failed} failed. {stays}",
            "unfinished": f"This run has not finished. {stays}",
            "promoted by hand": f"Promoted by hand. {now}",
            "rolled back": f"Rolled back. {now}",
            "rolled out": f"A version now goes to a share of the ids. {stays}",
            "withdrawn": f"The version in use was withdrawn. {now}",
            "awaiting approval": f"Passed the gate, and awaits your approval. {stays}",
        }[status]

    @property
    def next_step(self) -> NextStep:
        decision = self.decision
        status, has_champion = decision["status"], decision["champion"] is not None
        again = _RUN if self.in_project else "liftgate.learn(experiment, after=result)"
        score = _SCORE if self.in_project else "result.champion.assign(people)"
        if status == "failed":
            if decision.get("retry"):
                return NextStep("This may not happen twice, so run again.", again)
            return NextStep("Put right what is named above, then run again.", again)
        if status in ("unfinished", "experiment"):
            return NextStep("Run the whole pipeline to get a decision.", again)
        if status == "unresolved" and self.in_project:
            return NextStep(
                "Add rows that neither version has seen and run again, or decide by hand.",
                f'liftgate registry promote {decision["candidate"]} --reason "..."',
            )
        if status == "awaiting approval" and self.in_project:
            return NextStep(
                "Approve it. With --share 0.1 it goes to a tenth of the ids first.",
                f"liftgate registry promote {decision['candidate']}",
            )
        if status == "rejected" and (step := self._after_rejection(again)):
            return step
        if not has_champion:
            return NextStep("Add a new wave of randomized rows to the data, then run again.", again)
        advice = f"Score your next list with version {decision['champion']}."
        if self.in_project:
            advice += " A tenth gets a random arm, to measure the gain and train the next version."
        return NextStep(advice, score)

    def _after_rejection(self, again: str) -> NextStep | None:
        """None where the best course is to carry on as before."""
        if not (look := self.decision.get("look")):
            return None
        failed, gain = look.get("failed", ()), look["gain"]
        for obstacle in filter(_REMEDIES.__contains__, failed):
            return NextStep(f"{_REMEDIES[obstacle]}, then run again.", again)
        if self.decision["champion"] is not None:
            return None
        if self._every_arm_harms:
            return NextStep(
                "Every arm does worse than control, and no group is shown to differ. Check the "
                "sign of policy.outcome_value, or test another offer, then run again.",
                again,
            )
        margin = self.terms.promote.get("margin", 0) if self.terms else 0
        # A policy that changes nothing has no interval, and says nothing of what more rows would.
        reach = (
            gain["high"]
            if gain["high"] > gain["low"]
            else margin + self._metrics["detectable_gain"] / 2
        )
        if reach <= margin:
            return NextStep(
                "More of the same rows will not help. Check the value and the costs, or test "
                "another offer, then run again.",
                again,
            )
        if not self.in_project:
            return None
        # Where the estimate is too small, the most that the rows leave possible is worth a test.
        hoped = gain["value"] if gain["value"] > margin else reach
        return NextStep(
            f"Find how many people the next test needs to prove a gain of "
            f"{amount(PER * hoped, signed=False)} per 1,000. Add its rows, and run again.",
            f"liftgate plan --gain {hoped:.3g}",
        )

    @property
    def _every_arm_harms(self) -> bool:
        """Proven on average, with no sign that it helps anybody. The policy then treats next to
        nobody, so its own interval stays around zero however many rows there are."""
        if not (self.validation and self.terms):
            return False
        _, *effects = (arm["effect"] for arm in self.validation["arms"].values())
        sign = self.terms.direction
        harms = (each and max(sign * each["low"], sign * each["high"]) < 0 for each in effects)
        return all(harms) and self._metrics["heterogeneity_p_value"] >= 0.05

    def summary(self) -> list[str]:
        """The lines that end a run on the terminal."""
        lines = []
        if (validation := self.validation) and self.judged:
            waived = validation["waived"]
            lines.append(
                f"Validated {validation['rows']:,} rows in {len(validation['arms'])} arms."
                + (f" Waived: {', '.join(waived)}." if waived else "")
            )
            if self.left_out:
                lines.append(f"Rows left out: {self.left_out}.")
        if judged := self.judged:
            answer, evidence = judged.personalising
            pays = "loses" if answer == "It loses" else f"is {answer.lower()} to pay"
            shares = ", ".join(f"{each.arm} {percent(each.share)}" for each in judged.people)
            whose = " under this run's policy" if self.challenger else ""
            lines += [
                f"Who gets what{whose}: {shares}.",
                f"Gain over control, as {judged.terms.gain_unit} per 1,000 people: "
                f"{amount(PER * judged.gain['value'])} (95% interval {interval(judged.gain, PER)})."
                + " It loses."
                * (judged.gain["high"] < 0),
                f"Personalising {pays}. {evidence}",
                *filter(None, [self.heaviest_row]),
            ]
        step = self.next_step
        lines += [self.headline, self.decision["reason"], f"Next: {step.advice} `{step.command}`"]
        return lines + ["Report: reports/report.html"] * self.in_project

    @property
    def left_out(self) -> str:
        counts = (self.validation or {}).get("left_out", {}).items()
        return ", ".join(f"{why.replace('_', ' ')} {rows:,}" for why, rows in counts if rows)
