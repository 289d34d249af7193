"""What a batch came to, in figures and in words."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from liftgate.core.arrays import Flags, Floats, Integers, taken
from liftgate.decision import Economics
from liftgate.decision.batch import Assignment
from liftgate.decision.people import People
from liftgate.report.wording import amount


@dataclass
class ScoringSummary:
    # By arm, control first.
    people: Counter[str] = field(default_factory=Counter)
    # The expected cost of all assigned arms together, and of the dearest arm for any one person.
    spend: float = 0.0
    dearest: float = 0.0
    # People by column, for the columns that have any.
    missing: Counter[str] = field(default_factory=Counter)
    unseen: Counter[str] = field(default_factory=Counter)
    missing_eligibility: Counter[str] = field(default_factory=Counter)
    # By setting, the people who get control because of a contact rule.
    left_alone: Counter[str] = field(default_factory=Counter)
    # The last chunk of each side of a rollout, which says what the limits did to the whole.
    assignments: Sequence[Assignment] = ()
    # Fields that got an apostrophe, so that a spreadsheet does not run them.
    defused: int = 0

    @property
    def rows(self) -> int:
        return self.people.total()

    @property
    def repeats(self) -> int:
        return self.assignments[0].repeats

    def count_input(self, people: People) -> None:
        self.missing += Counter(people.missing)
        self.unseen += Counter(people.unseen)
        self.missing_eligibility += Counter(people.missing_eligibility)
        self.left_alone += Counter({rule: int(f.sum()) for rule, f in people.barred.items()})

    def count_arms(self, arms: Sequence[str], spend: Floats, arm: Integers, among: Flags) -> None:
        counts = np.bincount(arm[among], minlength=len(arms))
        self.people.update(dict(zip(arms, counts.tolist(), strict=True)))
        self.spend += float(taken(spend, arm)[among].sum())
        self.dearest = max(self.dearest, float(spend.max()))

    def lines(self, economics: Economics) -> list[str]:
        counted = {
            "Assigned": self.people,
            "Missing values": self.missing,
            "Categories unseen in training": self.unseen,
            "Missing eligibility, taken as not eligible": self.missing_eligibility,
            "Given control by a contact rule": self.left_alone,
        }
        lines = [
            f"{label}: {listed}."
            for label, counts in counted.items()
            if (listed := ", ".join(f"{name} {rows:,}" for name, rows in counts.items() if rows))
        ]
        if self.spend:
            label = "Expected cost" if any(economics.per_outcome) else "Cost"
            lines.append(f"{label}: {amount(self.spend, signed=False)}.")
        if self.repeats:
            lines.append(
                f"Rows that repeat an id or a cluster, and share its arm: {self.repeats:,}."
            )
        if self.defused:
            lines.append(f"Fields like formulas, given an apostrophe in front: {self.defused:,}.")
        return lines + self._on_limits(economics)

    def _on_limits(self, economics: Economics) -> list[str]:
        lines, sides, budget = [], self.assignments, economics.settings.budget
        if binding := dict.fromkeys(name for side in sides for name in side.binding):
            lines.append(f"Limits that changed who gets what: {', '.join(binding)}.")
        exceeded = dict.fromkeys(name for side in sides for name in side.exceeded)
        if exceeded and (moved := sum(side.moved for side in sides)):
            lines.append(
                f"Keeping {' and '.join(exceeded)} on this batch changed the arm of "
                f"{moved:,} rows. A limit per person holds on each batch, however small; for "
                "a total over a list, use policy.total_budget or policy.capacity."
            )
        if budget is not None and budget > self.dearest:
            lines.append(
                f"policy.budget is per person, and {budget:,.6g} is above the dearest arm's cost "
                f"of {self.dearest:,.6g}, so it limits nothing. If it is a total, use "
                "policy.total_budget."
            )
        if economics.has_totals and not economics.is_whole_list(self.rows):
            lines.append(
                f"This batch was decided as part of a list of {economics.people_in_list:,}, so it "
                "takes only its part of each total. If it is the whole list, set policy.list_size."
            )
        return lines
