"""What a run decided and what to do next, in plain words."""

from dataclasses import dataclass, replace
from functools import cached_property

from liftgate.core.storage import Json
from liftgate.report.changes import Changes
from liftgate.report.tables import Tone
from liftgate.report.terms import DecisionTerms
from liftgate.report.version import VersionView
from liftgate.report.wording import PER, amount, left_out, percent

_SCORE = "liftgate score people.csv --output data/scored/next.csv --explore auto"
_RUN = "liftgate run"
_CONTROL = "control for all"
_OWN_RUN = "These figures are from the run that made it, at that run's values, costs and limits."
_MOST_CHARTED_ARMS = 10
# From this share of the outcome's variation, one row is worth a warning.
_HEAVY_ROW = 0.1
# By the check of the gate that failed.
_REMEDIES = {
    "guardrail": "Add rows so that the guardrail can be proven, or allow more in policy.guardrails",
    "no_responders": "Add rows until every arm has people who responded",
}
# The colour of each decision.
TONES: dict[str, Tone] = {
    **dict.fromkeys(("promoted", "promoted by hand", "rolled out"), "good"),
    **dict.fromkeys(("failed", "withdrawn"), "bad"),
    **dict.fromkeys(("unresolved", "unfinished", "awaiting approval", "rolled back"), "warn"),
}


def rollout_in_words(version: int, share: float, champion: int | None) -> str:
    others = "control" if champion is None else f"version {champion}"
    return f"Version {version} is in use for {percent(share)}, and {others} for the rest."


@dataclass(frozen=True)
class NextStep:
    advice: str
    command: str


@dataclass(frozen=True)
class Run:
    """The stored results of one run. Each part but the decision may be absent."""

    decision: Json
    validation: Json | None = None
    # The records of this run's version and of the one in use, which may be the same.
    candidate: Json | None = None
    figures: Json | None = None
    champion: Json | None = None
    # The record of the champion that the candidate met, or else of the version before it.
    previous: Json | None = None
    # False for `liftgate.learn`, whose user has no project to run commands in.
    in_project: bool = True

    @cached_property
    def judged(self) -> VersionView | None:
        """This run's version, with the figures that decided."""
        if not (self.candidate and self.figures):
            return None
        number, look = self.decision.get("candidate"), self._look
        terms = DecisionTerms.of_figures(self.figures)
        name = f"version {number}" if number else "this run's policy"
        view = VersionView(name, self.candidate, terms, self._metrics)
        if self._is_by_hand:
            return replace(view, source=_OWN_RUN)
        if "gain" in look.get("failed", ()):
            bound = look.get("lower_bound") if look.get("rival") == _CONTROL else None
            view = replace(view, is_unproven=True, failed_bound=bound)
        if look.get("comparison") and number != self.decision["champion"]:
            return self._on_same_rows(view, "candidate")
        if look.get("test") == "launch" and look["rival"] == _CONTROL:
            view = replace(view, measured=self._metrics | {"gain_over_control": look["gain"]})
            is_trained = look["contender"] == "policy"
            if is_trained != self.candidate["personalised"]:
                whose = "the trained policy" if is_trained else f"{look['contender']} for all"
                source = f"The gate decided on this gain. It is that of {whose}."
                return replace(view, source=source)
        return view

    @cached_property
    def in_use(self) -> VersionView | None:
        number, record = self.decision["champion"], self.champion
        if self.judged and number is not None and number == self.decision.get("candidate"):
            return self.judged
        if record and "lineage" in record:
            terms = DecisionTerms.of_settings(record["lineage"]["settings"])
        elif record and self.judged:
            terms = self.judged.terms
        else:
            return None
        view = VersionView(f"version {number}", record, terms, record["metrics"], _OWN_RUN)
        if self.judged and (self._look.get("comparison") or {}).get("champion_version") == number:
            return self._on_same_rows(replace(view, terms=self.judged.terms), "champion")
        return view

    def _on_same_rows(self, view: VersionView, side: str) -> VersionView:
        comparison = self._look["comparison"]
        source = f"Both versions are measured on the same {comparison['rows']:,} rows."
        return replace(view, measured=comparison[side], source=source)

    @property
    def challenger(self) -> VersionView | None:
        return None if self.judged is self.in_use else self.judged

    @property
    def changes(self) -> Changes | None:
        if not (self.previous and self.candidate):
            return None
        comparison = self._look.get("comparison")
        is_theirs = comparison and comparison["champion_version"] == self.previous["version"]
        after = self.candidate | {"version": self.decision.get("candidate")}
        return Changes(self.previous, after, comparison if is_theirs else None)

    @property
    def terms(self) -> DecisionTerms | None:
        view = self.judged or self.in_use
        return view.terms if view else None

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
        left_out = self._metrics.get("heaviest_row_left_out")
        if share < _HEAVY_ROW and not left_out:
            return ""
        return (
            f"One row holds {percent(share)} of all variation in the outcome. "
            + ("It flattered treatment, so the figures leave it out. " if left_out else "")
            + "Check that its value is real."
        )

    @property
    def _metrics(self) -> Json:
        return dict(self.candidate["metrics"]) if self.candidate else {}

    @property
    def _is_by_hand(self) -> bool:
        return self.decision["status"] in ("promoted by hand", "rolled back")

    @property
    def _look(self) -> Json:
        return self.decision.get("look") or {}

    @property
    def tone(self) -> str:
        return TONES.get(self.decision["status"], "plain")

    @property
    def rollout(self) -> str:
        """What is in use, if that is two things."""
        if not (rollout := self.decision.get("rollout")):
            return ""
        return rollout_in_words(rollout["version"], rollout["share"], self.decision["champion"])

    @property
    def headline(self) -> str:
        number, candidate = self.decision["champion"], self.decision.get("candidate")
        stays = "No policy is in use." if number is None else f"Version {number} stays in use."
        now = stays if number is None else f"Version {number} is now in use."
        if self.rollout:
            stays = now = self.rollout
        failed = "Validation" if self.decision.get("failed_stage") == "validate" else "The run"
        promoted = f"Promoted. Version {number} is now the champion."
        if replaced := (self._look.get("comparison") or {}).get("champion_version"):
            promoted += f" It replaces version {replaced}."
        return {
            "promoted": promoted,
            "rejected": f"Not promoted. {stays}",
            "withdrawn": f"The rollout was withdrawn. {stays}"
            if self._look.get("contender") == "rollout"
            else f"The champion was withdrawn. {now}",
            "awaiting approval": f"Version {candidate} is awaiting approval. {stays}",
            "rolled out": f"Rolled out. {self.rollout}",
            "unchanged": f"Nothing new. {stays}",
            "unresolved": f"Not promoted: this needs your decision. {stays}",
            "experiment": f"Not promoted. {stays}",
            "failed": f"{failed} failed. {stays}",
            "unfinished": f"This run has not finished. {stays}",
            "promoted by hand": f"Promoted by hand. {now}",
            "rolled back": f"Rolled back. {now}",
        }[self.decision["status"]]

    @property
    def failed_checks(self) -> list[str]:
        """The checks that stopped this run, whose messages the page gives with the checks."""
        if self.decision["status"] != "failed" or not (self.validation or {}).get("arms"):
            return []
        checks = (self.validation or {})["checks"]
        return [check["name"] for check in checks if not (check["passed"] or check["waived"])]

    @property
    def next_step(self) -> NextStep:
        decision = self.decision
        status, champion = decision["status"], decision["champion"]
        again = _RUN if self.in_project else "liftgate.learn(experiment, after=result)"
        score = _SCORE if self.in_project else 'result.score(people, explore="auto")'
        promote = f"liftgate registry promote {decision.get('candidate')}"
        if status == "failed":
            if decision.get("retry"):
                return NextStep("This may not happen twice, so run again.", again)
            return NextStep("Put right what has failed, then run again.", again)
        if status in ("unfinished", "experiment"):
            return NextStep("Run the whole pipeline to get a decision.", again)
        if status == "unresolved" and self.in_project:
            advice = "Add rows that neither version has seen and run again, or decide by hand."
            return NextStep(advice, f'{promote} --reason "..."')
        if status == "awaiting approval" and self.in_project:
            advice = "Approve it. To give it to a tenth of people first, add --share 0.1."
            return NextStep(advice, promote)
        if self.rollout:
            return NextStep("Score your next list, and add its outcomes to compare the two.", score)
        if champion is None and (status == "withdrawn" or self._look.get("since")):
            return NextStep("Keep exploring, so that a new version can be proven.", score)
        if status == "rejected" and champion is None and (step := self._to_launch(again)):
            return step
        if champion is None:
            return NextStep("Add a new wave of randomized rows to the data, then run again.", again)
        return NextStep(
            f"Score your next list with version {champion}. It explores where the best arm is in "
            "doubt, to measure the gain and train the next version.",
            score,
        )

    def _to_launch(self, again: str) -> NextStep | None:
        """What might get a first version past the gate. None if only more rows can."""
        if not (look := self._look):
            return None
        failed, gain = look.get("failed", ()), look["gain"]
        for obstacle in filter(_REMEDIES.__contains__, failed):
            return NextStep(f"{_REMEDIES[obstacle]}, then run again.", again)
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
            lines += filter(None, [left_out(validation)])
            if in_doubt := validation.get("rows_in_doubt"):
                lines.append(
                    f"{in_doubt:,} rows count as seen before, because nothing shows which are new. "
                    "To test the champion on new rows, keep data.time or data.id set."
                )
        if judged := self.judged:
            answer, evidence = judged.personalising
            pays = {"It loses": "loses", "Ruled out": "is ruled out"}.get(
                answer, f"is {answer.lower()} to pay"
            )
            shares = ", ".join(f"{each.arm} {percent(each.share)}" for each in judged.people)
            whose = f" under {judged.name}" if self.challenger else ""
            lines += [
                f"Who gets what{whose}: {shares}.",
                f"Gain over control{whose}, as {judged.terms.gain_unit} per 1,000 people: "
                f"{amount(PER * judged.gain['value'])} ({judged.certainty})."
                + " It loses." * (judged.gain["high"] < 0)
                + f" {judged.source}" * bool(judged.source and not self._is_by_hand),
                f"Personalising {pays}. {evidence}",
                *filter(None, [self.heaviest_row]),
            ]
        step = self.next_step
        lines += [self.headline, self.decision["reason"], f"Next: {step.advice} `{step.command}`"]
        return lines + ["Report: reports/report.html"] * self.in_project
